//! Times on the command line.

use jiff::tz::TimeZone;

use crate::clock::unix_time;
use crate::policy::units;

/// An age or a moment, as seconds since 1970.
pub(super) fn parse_time(text: &str) -> Result<f64, String> {
    let age = || units::duration(text).map(|age| unix_time() - age.as_secs_f64());
    units::moment(text, &TimeZone::UTC)
        .or_else(|_| age())
        .map_err(|_| "give an age such as 10m, or a time in UTC such as 2026-01-31T09:00:00Z".into())
}
