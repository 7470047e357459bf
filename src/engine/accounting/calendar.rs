//! The wall clock as the gate last gave it, and the day, week and month that budgets are spent in.
//!
//! Use is measured by the monotonic clock, so a wall clock that jumps spends nothing.

use std::ops::Range;
use std::time::Instant;

use jiff::tz::TimeZone;

use crate::policy::Period;

/// More than a change of time zone moves midnight by, as a rule, and less than any day.
const HALF_A_DAY: f64 = 12.0 * 3600.0;

/// Times are in seconds since 1970.
pub(crate) struct Calendar {
    reading: (Instant, f64),
    /// For each [`Period`].
    periods: [Running; 3],
}

#[derive(Clone, Copy, Default)]
struct Running {
    /// Counts renewals, so that what was spent in another period is known for it.
    number: u32,
    /// When the last one was to end, or when the gate first read the clock.
    began: f64,
    ends: f64,
}

impl Calendar {
    pub(super) fn new(now: Instant) -> Self {
        Self { reading: (now, 0.0), periods: Default::default() }
    }

    pub(crate) fn is_set(&self) -> bool {
        self.reading.1 > 0.0
    }

    pub(crate) fn time_at(&self, moment: Instant) -> f64 {
        let (read_at, time) = self.reading;
        time + (moment - read_at).as_secs_f64() - (read_at - moment).as_secs_f64()
    }

    pub(crate) fn periods(&self) -> [Range<f64>; 3] {
        self.periods.map(|period| period.began..period.ends)
    }

    pub(super) fn period_numbers(&self) -> [u32; 3] {
        self.periods.map(|period| period.number)
    }

    /// How much of the `seconds` up to `end` lies in each running period, from 0 to 1.
    pub(super) fn parts_in_periods(&self, end: f64, seconds: f64) -> [f64; 3] {
        self.periods
            .map(|period| if end > period.began { ((end - period.began) / seconds).min(1.0) } else { 1.0 })
    }

    /// Follow it with [`Self::set`].
    pub(crate) fn restore(&mut self, periods: &[Range<f64>; 3]) {
        for (running, period) in self.periods.iter_mut().zip(periods) {
            running.began = period.start;
            running.ends = period.end;
        }
    }

    /// A period is renewed only when the clock reaches its end, so one that goes back and forth renews it once.
    pub(crate) fn set(&mut self, now: Instant, time: f64, zone: &TimeZone) {
        self.reading = (now, time);
        for (running, period) in self.periods.iter_mut().zip(Period::ALL) {
            let by_the_clock = period.end_after(time, zone);
            if running.ends == 0.0 {
                running.began = time;
                running.ends = by_the_clock;
            }
            // The zone may have changed, or a jump far ahead been put right, whose renewal was then the next one.
            let latest = period.end_after(time.max(running.began + HALF_A_DAY), zone);
            running.ends = period.end_after(running.ends - HALF_A_DAY, zone).min(latest);
            if time >= running.ends {
                *running = Running { number: running.number + 1, began: running.ends, ends: by_the_clock };
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: f64 = 86_400.0;

    /// How often the day is renewed after the first reading.
    fn renewals(readings: &[(f64, &str)]) -> u32 {
        let now = Instant::now();
        let mut calendar = Calendar::new(now);
        for (day, zone) in readings {
            calendar.set(now, (20_000.0 + day) * DAY, &TimeZone::get(zone).unwrap());
        }
        calendar.period_numbers()[Period::Day as usize]
    }

    fn in_utc(days: &[f64]) -> u32 {
        renewals(&Vec::from_iter(days.iter().map(|day| (*day, "UTC"))))
    }

    #[test]
    fn a_clock_that_jumps_renews_each_day_once() {
        assert_eq!(in_utc(&[0.9, 1.1, 0.9, 1.1, 1.9]), 1);
        assert_eq!(in_utc(&[0.5, -0.5, 0.5]), 0);
        assert_eq!(in_utc(&[0.5, -400.0, 0.6, 0.9]), 0);
        assert_eq!(in_utc(&[0.5, 400.0, 0.6, 1.1]), 1);
        assert_eq!(in_utc(&[0.5, 400.0, 0.6, 1.1, 2.1]), 2);
    }

    #[test]
    fn a_change_of_zone_moves_the_renewal_and_adds_none() {
        let berlin = "Europe/Berlin";
        assert_eq!(renewals(&[(0.5, "UTC"), (0.6, berlin), (0.97, berlin)]), 1);
        assert_eq!(renewals(&[(0.5, berlin), (0.97, berlin), (0.98, "UTC"), (1.01, "UTC")]), 1);
    }
}
