//! How the master has been serving one session since the gate began to mean room for it.

use std::time::Instant;

#[derive(Default)]
pub(in crate::engine) struct Attendance {
    /// Since when room has been meant for it, and it has been shown none.
    waiting_since: Option<Instant>,
    /// What it has done with offers since the last round.
    outcome: Outcome,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(in crate::engine) enum Outcome {
    #[default]
    NoOffer,
    Offered,
    /// An offer with room for a task went back, so that room lay idle for a run.
    Wasted,
}

impl Attendance {
    pub(in crate::engine) fn waiting_since(&self) -> Option<Instant> {
        self.waiting_since
    }

    pub(in crate::engine) fn note(&mut self, outcome: Outcome) {
        if outcome > self.outcome {
            self.outcome = outcome;
        }
    }

    pub(in crate::engine) fn note_shown(&mut self) {
        self.waiting_since = None;
        self.note(Outcome::Offered);
    }

    /// Returns what it has done since the round before.
    pub(in crate::engine) fn end_round(&mut self, is_waiting: bool, now: Instant) -> Outcome {
        self.waiting_since = is_waiting.then(|| self.waiting_since.unwrap_or(now));
        std::mem::take(&mut self.outcome)
    }
}
