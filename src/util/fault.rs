//! Remembers a fault for a while, so that a framework is not blamed for what follows from it.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// When a fault last happened.
#[derive(Default)]
pub(crate) struct LastFault(Mutex<Option<Instant>>);

impl LastFault {
    /// For how long after a fault a framework's leaving is put down to it.
    const MEMORY: Duration = Duration::from_secs(30);

    pub(crate) fn note(&self) {
        *self.0.lock() = Some(Instant::now());
    }

    pub(crate) fn is_recent(&self) -> bool {
        self.0.lock().is_some_and(|at| at.elapsed() < Self::MEMORY)
    }
}
