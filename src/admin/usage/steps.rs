//! Cuts a stretch of time into the steps of a series.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::policy::Period;
use crate::policy::units::show_with_offset;
use crate::storage::usage::finest_span;

const USUAL_STEPS: usize = 24;
const MOST_STEPS: usize = 100;
const DAY: f64 = 86_400.0;
/// In seconds: each step of the clock, with the longest stretch that it is for. Each divides a day.
const CLOCK_STEPS: [(i64, f64); 2] = [(300, DAY / 6.0), (3600, 3.5 * DAY)];
const LONGEST_IN_DAYS: f64 = 95.0 * DAY;
const LONGEST_MONTH: f64 = 31.0 * DAY;

pub(super) fn equal(during: Range<f64>, count: Option<usize>) -> Vec<Range<f64>> {
    let count = count.unwrap_or(USUAL_STEPS).clamp(1, MOST_STEPS);
    let length = (during.end - during.start).max(0.0) / count as f64;
    let starts = (0..count).map(|index| during.start + length * index as f64);
    starts.map(|start| start..start + length).collect()
}

/// The shortest steps that are few enough, and that the records still have. The first and the last may be partial.
pub(super) fn by_calendar(during: Range<f64>, now: f64, zone: &TimeZone) -> Vec<Range<f64>> {
    let length = during.end - during.start;
    let finest = finest_span(now - during.start);
    match CLOCK_STEPS.into_iter().find(|(step, longest)| *step >= finest && length <= *longest) {
        Some((step, _)) => cut(during, |time| next_on_the_clock(time, step, zone)),
        None if length <= LONGEST_IN_DAYS => cut(during, |time| Period::Day.end_after(time, zone)),
        None => by_month(during, zone),
    }
}

/// Such as "2027-01", the latest first.
pub(super) fn months(during: Range<f64>, zone: &TimeZone) -> Vec<String> {
    let name =
        |month: Range<f64>| show_with_offset(month.start, zone).chars().take("2027-01".len()).collect();
    by_month(during, zone).into_iter().rev().map(name).collect()
}

/// Of too many, the latest.
fn by_month(during: Range<f64>, zone: &TimeZone) -> Vec<Range<f64>> {
    let start = during.start.max(during.end - MOST_STEPS as f64 * LONGEST_MONTH);
    let mut months = cut(start..during.end, |time| Period::Month.end_after(time, zone));
    months.split_off(months.len().saturating_sub(MOST_STEPS))
}

fn cut(mut rest: Range<f64>, end_after: impl Fn(f64) -> f64) -> Vec<Range<f64>> {
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let end =
            Some(end_after(rest.start)).filter(|end| *end > rest.start).unwrap_or(rest.end).min(rest.end);
        steps.push(rest.start..end);
        rest.start = end;
    }
    steps
}

fn next_on_the_clock(time: f64, step: i64, zone: &TimeZone) -> f64 {
    let second = time as i64;
    let offset = Timestamp::from_second(second).map_or(0, |time| zone.to_offset(time).seconds());
    (second + step - (second + i64::from(offset)).rem_euclid(step)) as f64
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::units::moment;

    /// Their number, and when the second begins.
    fn steps(zone: &str, [since, until, now]: [&str; 3]) -> (usize, String) {
        let zone = TimeZone::get(zone).unwrap();
        let [since, until, now] = [since, until, now].map(|time| moment(time, &zone).unwrap());
        let steps = by_calendar(since..until, now, &zone);
        assert!(steps.windows(2).all(|pair| pair[0].end == pair[1].start));
        assert_eq!(steps.last().unwrap().end, until);
        (steps.len(), show_with_offset(steps[1].start, &zone))
    }

    #[test]
    fn steps_follow_the_clock_and_the_calendar_of_the_zone_and_are_no_finer_than_the_records() {
        let now = "2027-03-29 10:07";
        let cases = [
            ("UTC", ["2027-03-29 09:07", now, now], 13, "2027-03-29T09:10:00+00:00"),
            ("Asia/Kathmandu", ["2027-03-28 10:07", now, now], 25, "2027-03-28T11:00:00+05:45"),
            ("Europe/Berlin", ["2027-03-28", "2027-03-29", now], 23, "2027-03-28T01:00:00+01:00"),
            ("Europe/Berlin", ["2027-03-01", now, now], 29, "2027-03-02T00:00:00+01:00"),
            ("UTC", ["2027-01-01", "2027-01-03", now], 2, "2027-01-02T00:00:00+00:00"),
            ("UTC", ["2026-03-15", now, now], 13, "2026-04-01T00:00:00+00:00"),
            ("UTC", ["1970-01-01", now, now], 100, "2019-01-01T00:00:00+00:00"),
        ];
        for (zone, times, count, second) in cases {
            assert_eq!(steps(zone, times), (count, second.into()), "{zone} {times:?}");
        }
    }

    #[test]
    fn months_are_those_of_the_zone() {
        let zone = TimeZone::get("Pacific/Auckland").unwrap();
        let [since, until] =
            ["2026-11-30T12:00Z", "2026-12-31T12:00Z"].map(|time| moment(time, &zone).unwrap());
        assert_eq!(months(since..until, &zone), ["2027-01", "2026-12"]);
    }
}
