//! Budgets of resource-time, and the days, weeks and months that they are for.

use std::fmt;
use std::ops::Range;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::amounts::Amount;
use super::units;
use crate::model::{Name, ResourceTime};

/// What may stand between an amount and a time.
pub(crate) const TIMES: [char; 3] = ['x', '*', '×'];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Budget {
    pub allowed: ResourceTime,
    pub per: Period,
    pub then: WhenSpent,
}

/// The numbers are positions in a checkpoint's arrays.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Period {
    Day = 0,
    /// From Monday.
    Week = 1,
    Month = 2,
}

/// The stricter comes last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum WhenSpent {
    Yield,
    Stop,
    /// As `Stop`, and its tasks are killed.
    Kill,
}

impl Budget {
    /// The resource of which the largest part is spent, with that part.
    pub(crate) fn most_spent(&self, spent: &ResourceTime) -> Option<(&Name, f64)> {
        let parts = self.allowed.iter().map(|(name, allowed)| (name, spent.get(name).max(0.0) / allowed));
        parts.max_by(|one, other| one.1.total_cmp(&other.1))
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amounts = self.allowed.iter().map(|(name, seconds)| units::show_resource_time(name, seconds));
        write!(
            f,
            "{} each {}, then {}",
            Vec::from_iter(amounts).join(" and "),
            self.per.as_str(),
            self.then.as_str()
        )
    }
}

impl Period {
    pub(crate) const ALL: [Self; 3] = [Self::Day, Self::Week, Self::Month];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
        }
    }

    /// When the period that `time` is in ends. Both are in seconds since 1970.
    pub(crate) fn end_after(self, time: f64, zone: &TimeZone) -> f64 {
        let end = || {
            let today = zone.to_datetime(Timestamp::from_second(time as i64)?).date();
            self.next_first_day(today)?.to_zoned_datetime(zone.clone())
        };
        end().map_or(f64::INFINITY, |end| end.timestamp().as_second() as f64)
    }

    fn next_first_day(self, today: Date) -> Result<Date, jiff::Error> {
        match self {
            Self::Day => today.tomorrow(),
            Self::Week => today.checked_add((7 - today.weekday().to_monday_zero_offset()).days()),
            Self::Month => today.last_of_month().tomorrow(),
        }
    }
}

impl WhenSpent {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Yield => "yield",
            Self::Stop => "stop",
            Self::Kill => "kill",
        }
    }
}

/// From the first midnight of a month such as "2027-01" to that of the next.
pub(crate) fn month(text: &str, zone: &TimeZone) -> Result<Range<f64>, String> {
    let start =
        units::moment(&format!("{}-01", text.trim()), zone).map_err(|_| "give a month such as 2027-01")?;
    Ok(start..Period::Month.end_after(start, zone))
}

/// The resource-seconds in "500h", which is for one unit, or in "64GiB x 30d".
pub(crate) fn resource_seconds(name: &Name, text: &str) -> Result<f64, String> {
    let (amount, time) = text.split_once(TIMES).unwrap_or(("1", text));
    let Amount::Absolute(amount) = units::amount(name, amount)? else {
        return Err(format!("{text:?} must be a fixed amount, such as \"500h\" or \"16 x 30d\""));
    };
    let seconds = amount.to_f64() * units::any_duration(time)?.as_secs_f64();
    if seconds > 0.0 {
        Ok(seconds)
    } else {
        Err("a budget must be more than 0; a limit of 0 allows nothing".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end(period: Period, time: &str) -> String {
        let time = time.parse::<Timestamp>().unwrap().as_second() as f64;
        let end = period.end_after(time, &TimeZone::get("Europe/Berlin").unwrap());
        Timestamp::from_second(end as i64).unwrap().to_string()
    }

    #[test]
    fn periods_end_at_local_midnight_also_when_the_clocks_change() {
        assert_eq!(end(Period::Day, "2027-03-27T23:00:00Z"), "2027-03-28T22:00:00Z");
        assert_eq!(end(Period::Week, "2027-01-03T22:59:59Z"), "2027-01-03T23:00:00Z");
        assert_eq!(end(Period::Week, "2027-01-03T23:00:00Z"), "2027-01-10T23:00:00Z");
        assert_eq!(end(Period::Month, "2027-10-15T00:00:00Z"), "2027-10-31T23:00:00Z");
    }

    #[test]
    fn a_budget_is_a_time_or_an_amount_times_a_time() {
        assert_eq!(resource_seconds(&Name::Cpus, "7200000h"), Ok(7.2e6 * 3600.0));
        assert_eq!(resource_seconds(&Name::Mem, "2GiB x 1d"), Ok(2048.0 * 86_400.0));
        for bad in ["500", "0h", "50% x 1d", "never"] {
            assert!(resource_seconds(&Name::Cpus, bad).is_err(), "{bad}");
        }
    }
}
