//! A pause that doubles with each failure.

use std::time::Instant;

use crate::engine::tuning::Span;

#[derive(Clone, Copy, Debug, Default)]
pub(in crate::engine) struct Backoff {
    until: Option<Instant>,
    failures: u32,
}

impl Backoff {
    pub(in crate::engine) fn is_running(&self, now: Instant) -> bool {
        self.until.is_some_and(|until| now < until)
    }

    pub(in crate::engine) fn until(&self) -> Option<Instant> {
        self.until
    }

    pub(in crate::engine) fn failures(&self) -> u32 {
        self.failures
    }

    /// A failure during the pause belongs to the one that began it.
    pub(in crate::engine) fn extend(&mut self, pause: Span, now: Instant) {
        if !self.is_running(now) {
            self.until = Some(now + pause.doubled(self.failures));
            self.failures = self.failures.saturating_add(1);
        }
    }

    pub(in crate::engine) fn clear(&mut self) {
        *self = Self::default();
    }
}
