//! Times on the command line.

use jiff::tz::TimeZone;

use crate::clock::unix_time;
use crate::policy::{budget, units};

/// An age or a moment, as seconds since 1970.
pub(super) fn parse_time(text: &str) -> Result<f64, String> {
    units::moment_or_age(text, &TimeZone::UTC, unix_time())
}

/// For a time that the gate is to read, by its own clock and zone.
pub(super) fn check_time(text: &str) -> Result<String, String> {
    parse_time(text).map(|_| text.into())
}

pub(super) fn check_month(text: &str) -> Result<String, String> {
    budget::month(text, &TimeZone::UTC).map(|_| text.into())
}
