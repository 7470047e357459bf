//! A framework's last word on one agent.
//!
//! The gate keeps this copy of its filter because a REVIVE wipes the master's, and because the
//! master's also covers what was trimmed off.

use std::time::{Duration, Instant};

use crate::engine::tuning::LOOK_INTERVAL;
use crate::model::{Quantities, View};

pub(crate) struct LastAnswer {
    at: Instant,
    /// What it declined, or left over when it launched.
    amounts: Quantities,
    /// Stands for what else the offer had, such as its ports.
    extras: u64,
    /// Whether it has declined an offer since its last launch there.
    has_declined: bool,
    /// Whether it has launched there, and declined nothing of use since.
    was_launch: bool,
    /// The end of the framework's own filter.
    refused_until: Instant,
    /// Until when that much is not meant for it again, even with a shorter filter.
    rests_until: Instant,
}

impl LastAnswer {
    pub(super) fn none(now: Instant) -> Self {
        Self {
            at: now,
            amounts: Quantities::default(),
            extras: 0,
            has_declined: false,
            was_launch: false,
            refused_until: now,
            rests_until: now,
        }
    }

    pub(crate) fn at(&self) -> Instant {
        self.at
    }

    pub(crate) fn amounts(&self) -> &Quantities {
        &self.amounts
    }

    pub(crate) fn was_launch(&self) -> bool {
        self.was_launch
    }

    pub(super) fn declined_at(&self) -> Option<Instant> {
        self.has_declined.then_some(self.at)
    }

    pub(crate) fn refused_until(&self) -> Instant {
        self.refused_until
    }

    /// As in Mesos, a filter covers what was refused and any part of that.
    pub(crate) fn refuses(&self, amounts: &Quantities, now: Instant) -> bool {
        now < self.refused_until && self.amounts.contains(amounts)
    }

    pub(super) fn refuses_view(&self, view: &View, now: Instant) -> bool {
        self.extras == view.offer.extras && self.refuses(view.quantities(), now)
    }

    pub(super) fn is_too_soon_for(&self, amounts: &Quantities, now: Instant) -> bool {
        now < self.refused_until.max(self.rests_until) && self.amounts.contains(amounts)
    }

    pub(crate) fn note_launch(&mut self, left: Quantities, extras: u64, refuse: Duration, now: Instant) {
        *self =
            Self { amounts: left, extras, was_launch: true, refused_until: now + refuse, ..Self::none(now) };
    }

    /// It has no filter until [`Self::set_filter`].
    pub(crate) fn note_decline(&mut self, amounts: Quantities, extras: u64, now: Instant) {
        *self = Self { amounts, extras, has_declined: true, was_launch: self.was_launch, ..Self::none(now) };
    }

    /// The decline was the framework's own choice, and not the result of a wrong guess.
    pub(crate) fn set_filter(&mut self, refuse: Duration, was_of_use: bool) {
        self.was_launch &= !was_of_use;
        self.refused_until = self.at + refuse;
        self.rests_until = self.at + LOOK_INTERVAL.shortest;
    }

    pub(super) fn shorten_filter(&mut self, max_refuse: Duration) {
        self.refused_until = self.refused_until.min(self.at + max_refuse);
    }

    /// Returns when it would have ended.
    pub(super) fn clear_filter(&mut self, now: Instant) -> Instant {
        self.rests_until = now;
        self.amounts = Quantities::default();
        std::mem::replace(&mut self.refused_until, now)
    }
}
