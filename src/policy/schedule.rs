//! When an override is in force. Times are in seconds since 1970.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::units::{self, show_time};

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Schedule {
    /// With none, all the time between `from` and `until`.
    pub weekly: Vec<Window>,
    pub from: Option<f64>,
    pub until: Option<f64>,
}

/// Such as "Mon-Fri 20:00-06:00". The days are those on which it starts.
#[derive(Clone, Debug)]
pub(crate) struct Window {
    days: [bool; 7],
    start: Time,
    /// On the next day, unless it is after `start`.
    end: Time,
}

impl Schedule {
    /// If it is in force at `time`, when that ends. It is infinite for never.
    pub(crate) fn end_after(&self, time: f64, zone: &TimeZone) -> Option<f64> {
        let until = self.until.unwrap_or(f64::INFINITY);
        if !(self.from.unwrap_or(f64::NEG_INFINITY)..until).contains(&time) {
            return None;
        }
        if self.weekly.is_empty() {
            return Some(until);
        }
        let end_of_windows =
            |time| self.weekly.iter().filter_map(|window| window.end_after(time, zone)).reduce(f64::max);
        // Windows that adjoin are one, and those that fill a week never end.
        let mut end = end_of_windows(time)?;
        while let Some(later) = end_of_windows(end) {
            if later > time + 8.0 * 86_400.0 {
                return Some(until);
            }
            end = later;
        }
        Some(end.min(until))
    }

    /// When it next comes into force after `time`.
    pub(crate) fn next_start(&self, time: f64, zone: &TimeZone) -> Option<f64> {
        let earliest = self.from.map_or(time, |from| from.max(time));
        let first_day = zone.to_datetime(jiff::Timestamp::from_second(earliest as i64).ok()?).date();
        let mut starts = Vec::from_iter(self.from);
        for day in std::iter::successors(Some(first_day), |day| day.tomorrow().ok()).take(8) {
            let in_zone = self
                .weekly
                .iter()
                .filter_map(|window| day.to_datetime(window.start).to_zoned_datetime(zone.clone()).ok());
            starts.extend(in_zone.map(|start| start.timestamp().as_second() as f64));
        }
        starts
            .into_iter()
            .filter(|start| *start > time && self.end_after(*start, zone).is_some())
            .reduce(f64::min)
    }

    pub(crate) fn is_over(&self, time: f64) -> bool {
        self.until.is_some_and(|until| until <= time)
    }

    pub(crate) fn describe(&self, zone: &TimeZone) -> String {
        let bounds = [("from", self.from), ("until", self.until)].into_iter();
        let bounds = bounds.filter_map(|(word, time)| Some(format!("{word} {}", show_time(time?, zone))));
        Vec::from_iter(self.weekly.iter().map(ToString::to_string).chain(bounds)).join(", ")
    }
}

impl Window {
    fn end_after(&self, time: f64, zone: &TimeZone) -> Option<f64> {
        let today = date_at(time, zone)?;
        let stretches =
            [today.yesterday().ok()?, today].into_iter().filter_map(|day| self.starting_on(day, zone));
        stretches.filter(|stretch| stretch.contains(&time)).map(|stretch| stretch.end).next_back()
    }

    fn starting_on(&self, day: Date, zone: &TimeZone) -> Option<Range<f64>> {
        self.days[day.weekday().to_monday_zero_offset() as usize].then_some(())?;
        let last_day = if self.start < self.end { day } else { day.tomorrow().ok()? };
        Some(time_on(day, self.start, zone)?..time_on(last_day, self.end, zone)?)
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.replace(['–', '—'], "-");
        let (days, times) = plain.split_at(plain.find(|c: char| c.is_ascii_digit()).unwrap_or(plain.len()));
        let example = |cause: String| format!("{cause}; a window looks like \"Mon-Fri 20:00-06:00\"");
        let (start, end) = match times.split_once('-') {
            Some((start, end)) => (time_of_day(start).map_err(example)?, time_of_day(end).map_err(example)?),
            None if times.is_empty() && !days.trim().is_empty() => (Time::MIN, Time::MIN),
            None => return Err(example(format!("{text:?} has no start and end"))),
        };
        let mut window = Self { days: [days.trim().is_empty(); 7], start, end };
        for range in days.split(',').filter(|range| !range.trim().is_empty()) {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let first = weekday(first).map_err(example)?;
            let last = weekday(last).map_err(example)?;
            for day in first..=first + (last + 7 - first) % 7 {
                window.days[(day + days_later(times)) % 7] = true;
            }
        }
        Ok(window)
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let days = DAYS
            .iter()
            .zip(self.days)
            .filter(|(_, is_in)| *is_in)
            .map(|(day, _)| day[..1].to_uppercase() + &day[1..3]);
        write!(
            f,
            "{} {}-{}",
            Vec::from_iter(days).join(","),
            self.start.strftime("%R"),
            self.end.strftime("%R")
        )
    }
}

/// A moment, or as in "Fri 18:00" the next such time after `now`.
pub(crate) fn coming_moment(text: &str, now: f64, zone: &TimeZone) -> Result<f64, String> {
    let (day, time) = text.trim().split_once(' ').unwrap_or((text, ""));
    let Ok(day) = weekday(day) else { return units::moment(text, zone) };
    let day = (day + days_later(time)) % 7;
    let time =
        time_of_day(time).map_err(|_| format!("give a time of day too, as in \"{} 18:00\"", text.trim()))?;
    let week = date_at(now, zone).into_iter().flat_map(|today| today.series(1.day())).take(8);
    let times = week.filter(|date| date.weekday().to_monday_zero_offset() as usize == day);
    let next = times.filter_map(|date| time_on(date, time, zone)).find(|moment| *moment > now);
    next.ok_or_else(|| format!("{text:?} is out of range"))
}

fn weekday(text: &str) -> Result<usize, String> {
    let name = text.trim().to_lowercase();
    let day = DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(&name));
    day.ok_or_else(|| format!("{:?} is not a day of the week", text.trim()))
}

fn time_of_day(text: &str) -> Result<Time, String> {
    match text.trim() {
        "24:00" => Ok(Time::MIN),
        text => Time::strptime("%H:%M", text).map_err(|_| format!("{text:?} is not a time of day")),
    }
}

/// "Fri 24:00" is the start of Saturday.
fn days_later(time: &str) -> usize {
    time.trim().starts_with("24:00").into()
}

fn date_at(time: f64, zone: &TimeZone) -> Option<Date> {
    Some(zone.to_datetime(Timestamp::from_second(time as i64).ok()?).date())
}

/// A time that daylight saving skips is taken an hour later, and one that it repeats at its first.
fn time_on(day: Date, time: Time, zone: &TimeZone) -> Option<f64> {
    Some(zone.to_timestamp(day.to_datetime(time)).ok()?.as_second() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> TimeZone {
        TimeZone::get("Europe/Berlin").unwrap()
    }

    fn end(windows: &[&str], at: &str) -> Option<String> {
        let schedule = Schedule {
            weekly: windows.iter().map(|text| text.parse().unwrap()).collect(),
            ..Schedule::default()
        };
        schedule
            .end_after(units::moment(at, &berlin()).unwrap(), &berlin())
            .map(|end| show_time(end, &berlin()))
    }

    #[test]
    fn a_window_runs_past_midnight_and_follows_daylight_saving() {
        let nights = ["Mon-Fri 20:00-06:00"];
        assert_eq!(end(&nights, "2027-01-04T18:59:59Z"), None);
        assert_eq!(end(&nights, "2027-07-05T18:00:00Z").unwrap(), "Tue 2027-07-06 06:00 CEST");
        assert_eq!(end(&nights, "2027-01-09 05:59").unwrap(), "Sat 2027-01-09 06:00 CET");
        assert_eq!(end(&nights, "2027-01-11 05:00"), None);
        assert_eq!(end(&["sat 22:00 – 6:00"], "2027-03-27 23:00").unwrap(), "Sun 2027-03-28 06:00 CEST");
        assert_eq!(end(&["Fri 24:00-06:00"], "2027-01-09 01:00").unwrap(), "Sat 2027-01-09 06:00 CET");
        assert_eq!(end(&["22:00-02:30"], "2027-03-28 01:00").unwrap(), "Sun 2027-03-28 03:30 CEST");
    }

    #[test]
    fn windows_that_adjoin_end_together() {
        let weekend = ["Mon-Fri 20:00-06:00", "Saturday, Sunday"];
        assert_eq!(end(&weekend, "2027-01-08 21:00").unwrap(), "Mon 2027-01-11 00:00 CET");
        assert_eq!(end(&["Fri-Thu 00:00-24:00"], "2027-01-08 21:00").unwrap(), "never");
    }

    #[test]
    fn what_is_no_window_is_refused() {
        for bad in ["", "Mo-Fr 20:00-06:00", "Mon 20:00", "Mon 8-17", "25:00-26:00", "nights"] {
            assert!(bad.parse::<Window>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_weekday_with_a_time_is_the_next_such() {
        let now = units::moment("2027-01-08 19:00", &berlin()).unwrap();
        let coming = |text| coming_moment(text, now, &berlin()).map(|moment| show_time(moment, &berlin()));
        assert_eq!(coming("Friday 18:00").unwrap(), "Fri 2027-01-15 18:00 CET");
        assert_eq!(coming("fri 20:00").unwrap(), "Fri 2027-01-08 20:00 CET");
        assert_eq!(coming("Fri 24:00").unwrap(), "Sat 2027-01-09 00:00 CET");
        assert!(coming("Friday").unwrap_err().contains("a time of day"));
    }
}
