//! What the recording has been told about a framework, so that it hears only of changes.

use crate::engine::ids::Tick;
use crate::model::{Habits, Request};

/// What the recording was last told.
#[derive(Default)]
pub(crate) struct Marked {
    /// `None` while the framework's identity is yet to be recorded, or has changed.
    pub(super) has_fixed_size: Option<bool>,
    pub(super) demand: Option<Tick>,
    pub(super) habits: Option<Habits>,
    pub(super) hoards: bool,
    has_answered: bool,
    has_declined: bool,
    has_held_too_long: bool,
    is_ignoring_offers: bool,
}

impl Marked {
    /// Has it recorded anew.
    pub(super) fn forget_identity(&mut self) {
        self.has_fixed_size = None;
    }

    /// Whether it has let offers pass their deadline and has answered nothing since. Scraps count only against one
    /// that has never answered, since any other may be waiting for more.
    pub(super) fn is_ignoring_offers(&self) -> bool {
        self.is_ignoring_offers
    }

    pub(super) fn holds_instead_of_declining(&self) -> bool {
        self.has_held_too_long && !self.has_declined
    }

    /// It has held offers past their deadline. `had_room` says that its task would have fitted one.
    pub(crate) fn note_hoard(&mut self, had_room: bool) {
        self.has_held_too_long = true;
        self.is_ignoring_offers |= had_room || !self.has_answered;
    }

    /// Learns its habits from one of its calls.
    pub(crate) fn note_request(&mut self, request: &Request) {
        if matches!(request, Request::Respond(_)) {
            self.has_answered = true;
            self.is_ignoring_offers = false;
        }
        let mut habits = self.habits.unwrap_or_default();
        match request {
            Request::Respond(response) if response.operations.is_empty() => {
                // It only ever falls, so that one which varies it is not recorded anew with each call.
                let seconds = response.refuse.as_secs_f64();
                if !std::mem::replace(&mut self.has_declined, true) || seconds < habits.refuse_seconds / 2.0 {
                    habits.refuse_seconds = seconds;
                }
            }
            Request::Suppress(_) => habits.suppresses = true,
            Request::Revive(_) => habits.revives = true,
            _ => return,
        }
        if self.habits.replace(habits) != Some(habits) {
            self.has_fixed_size = None;
        }
    }
}
