//! The wall clock, which only reports and stored times go by.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

/// In seconds since 1970.
pub(crate) fn unix_time() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

pub(crate) fn unix_time_of(moment: Instant) -> f64 {
    let now = Instant::now();
    unix_time() - (now - moment).as_secs_f64() + (moment - now).as_secs_f64()
}
