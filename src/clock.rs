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

/// The wall clock, but never ahead of where it would be had it run steadily since this was made. Old records
/// are dropped by it, so that a clock which jumps ahead wipes none.
pub(crate) struct CautiousClock(pub Instant, pub f64);

impl CautiousClock {
    pub(crate) fn new() -> Self {
        Self(Instant::now(), unix_time())
    }

    pub(crate) fn at(&self, wall: f64) -> f64 {
        wall.min(self.1 + self.0.elapsed().as_secs_f64())
    }
}
