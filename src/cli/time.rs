//! Times on the command line.

use std::time::UNIX_EPOCH;

use jiff::Timestamp;

use crate::clock::unix_time;
use crate::policy::units;

/// An age or a moment, as seconds since 1970.
pub(super) fn parse_time(text: &str) -> Result<f64, String> {
    let age = || units::duration(text).map(|age| unix_time() - age.as_secs_f64());
    parse_moment(text)
        .or_else(|_| age())
        .map_err(|_| "give an age such as 10m, or a time in UTC such as 2026-01-31T09:00:00Z".into())
}

/// It is in UTC unless it has an offset.
pub(super) fn parse_moment(text: &str) -> Result<f64, String> {
    if let Ok(moment) = text.parse::<Timestamp>() {
        return Ok(moment.as_duration().as_secs_f64());
    }
    let moment = humantime::parse_rfc3339_weak(text)
        .or_else(|_| humantime::parse_rfc3339_weak(&format!("{text} 00:00:00")));
    let moment =
        moment.map_err(|_| "give a time such as 2026-01-31T09:00:00Z or 2026-01-31T10:00:00+01:00")?;
    Ok(moment.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64())
}
