//! The offers that the master has made to one session: waiting at the gate, or shown.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::Tick;
use super::ledger::remember;
use crate::model::{IndexMap, Offer, OfferId, Quantities, View};

#[derive(Clone)]
pub(super) struct Waiting {
    pub offer: Arc<Offer>,
    pub arrival: Tick,
    pub since: Instant,
}

pub(super) struct Shown {
    pub view: View,
    pub since: Instant,
    /// What accepting all of it would add to the framework's usage.
    pub cost: Quantities,
    /// The cost in whole tasks of the framework's usual shape.
    pub expected: Quantities,
    /// Whether it was cut down for a rival, not just for a limit.
    pub is_share: bool,
    /// Whether observe mode has already reported it as hoarded.
    pub is_reported: bool,
}

/// What became of an offer that the framework may still name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    /// The master has forgotten it.
    Spent,
    Reclaimed,
}

#[derive(Default)]
pub(super) struct Tray {
    pub waiting: Vec<Waiting>,
    /// When the waiting offers go back to the master.
    pub wait_ends: Option<Instant>,
    pub last_shown: Option<Instant>,
    /// When a shown offer may be overdue.
    pub inspect_at: Option<Instant>,
    /// The part of an answered offer's cost that is kept until the master has taken the call.
    pub in_flight: Quantities,
    shown: IndexMap<OfferId, Shown>,
    cost: Quantities,
    expected: Quantities,
    fates: VecDeque<(OfferId, Fate)>,
}

impl Tray {
    pub(super) fn cost(&self) -> Quantities {
        self.cost.clone() + &self.in_flight
    }

    pub(super) fn expected(&self) -> &Quantities {
        &self.expected
    }

    pub(super) fn shown(&self) -> impl ExactSizeIterator<Item = &Shown> {
        self.shown.values()
    }

    pub(super) fn shown_mut(&mut self) -> impl Iterator<Item = &mut Shown> {
        self.shown.values_mut()
    }

    pub(super) fn get(&self, id: &OfferId) -> Option<&Shown> {
        self.shown.get(id)
    }

    pub(super) fn waits_until(&self) -> Option<Instant> {
        self.wait_ends.filter(|_| !self.waiting.is_empty())
    }

    /// Keeps room for about as many offers as are shown, and `more`.
    pub(super) fn make_room(&mut self, more: usize) {
        self.shown.reserve(more);
        self.shown.shrink_to(4 + 2 * (self.shown.len() + more));
    }

    pub(super) fn put(&mut self, shown: Shown, due: Instant) {
        self.cost += &shown.cost;
        self.expected += &shown.expected;
        self.inspect_at = Some(self.inspect_at.map_or(due, |at| at.min(due)));
        if let Some(replaced) = self.shown.insert(shown.view.offer.id.clone(), shown) {
            self.cost -= &replaced.cost;
            self.expected -= &replaced.expected;
        }
    }

    pub(super) fn take(&mut self, id: &OfferId) -> Option<Shown> {
        let shown = self.shown.swap_remove(id)?;
        self.cost -= &shown.cost;
        self.expected -= &shown.expected;
        if self.shown.is_empty() {
            self.inspect_at = None;
            self.make_room(0);
        }
        Some(shown)
    }

    pub(super) fn retire(&mut self, id: OfferId, fate: Fate) {
        remember(&mut self.fates, (id, fate));
    }

    pub(super) fn fate(&self, id: &OfferId) -> Option<Fate> {
        self.fates.iter().rfind(|(retired, _)| retired == id).map(|(_, fate)| *fate)
    }

    pub(super) fn into_offers(self) -> impl Iterator<Item = Arc<Offer>> {
        let shown = self.shown.into_values().map(|shown| shown.view.offer);
        shown.chain(self.waiting.into_iter().map(|waiting| waiting.offer))
    }
}
