//! The time by which records grow old. It is stored with them, and gains on the clock only as time really passes.
//! So even if every clock is years ahead, a gate drops in a day no more than it would in two.

use std::time::Instant;

use parking_lot::Mutex;
use rusqlite::Connection;

pub(crate) struct Aging {
    /// Above 1, so that it catches up after an outage.
    pace: f64,
    advanced: Mutex<Instant>,
}

impl Default for Aging {
    fn default() -> Self {
        Self { pace: 2.0, advanced: Instant::now().into() }
    }
}

impl Aging {
    /// For tests whose clock runs far ahead of the time that they take.
    #[cfg(test)]
    pub(crate) fn at_any_pace() -> Self {
        Self { pace: 1.0e20, ..Self::default() }
    }

    /// Moves the time in the table `aged` toward `now`, and returns it.
    pub(crate) fn advance(&self, connection: &Connection, now: f64) -> rusqlite::Result<f64> {
        let passed = std::mem::replace(&mut *self.advanced.lock(), Instant::now()).elapsed();
        let advance = "UPDATE aged SET time = min(?1, coalesce(time + ?2, ?1)) RETURNING time";
        connection
            .prepare_cached(advance)?
            .query_one((now, self.pace * passed.as_secs_f64()), |row| row.get(0))
    }
}
