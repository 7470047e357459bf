//! How the master has been serving one session since the gate began to mean room for it.

use std::time::Instant;

#[derive(Default)]
pub(crate) struct Attendance {
    /// Since when room has been meant for it, and it has been shown none.
    waiting_since: Option<Instant>,
    /// What it has done with offers since the last round.
    outcome: Service,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) enum Service {
    #[default]
    NoOffer,
    Offered,
    /// An offer with room for a task went back, so that room lay idle for a run.
    Wasted,
}

impl Attendance {
    pub(crate) fn waiting_since(&self) -> Option<Instant> {
        self.waiting_since
    }

    pub(crate) fn note(&mut self, outcome: Service) {
        if outcome > self.outcome {
            self.outcome = outcome;
        }
    }

    pub(crate) fn note_shown(&mut self) {
        self.waiting_since = None;
        self.note(Service::Offered);
    }

    /// Returns what it has done since the round before.
    pub(crate) fn end_round(&mut self, is_waiting: bool, now: Instant) -> Service {
        self.waiting_since = is_waiting.then(|| self.waiting_since.unwrap_or(now));
        std::mem::take(&mut self.outcome)
    }
}
