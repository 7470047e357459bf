//! The offers that the master has made to one session: held back at the gate, or shown.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::by_role::ByRole;
use super::recent::push_recent;
use crate::engine::ids::Tick;
use crate::model::{IndexMap, Offer, OfferId, Quantities, Role, View};

#[derive(Clone)]
pub(in crate::engine) struct HeldBackOffer {
    pub offer: Arc<Offer>,
    pub arrival: Tick,
    pub since: Instant,
}

pub(in crate::engine) struct ShownOffer {
    pub view: View,
    pub role: Role,
    pub since: Instant,
    /// What accepting all of it would add to the framework's usage.
    pub cost: Quantities,
    /// The cost in whole tasks of the framework's usual shape.
    pub expected: Quantities,
    /// Whether it was cut down for a rival, not just for a limit.
    pub is_share: bool,
    /// Whether another view of the offer is yet to be tried.
    pub has_next_view: bool,
    /// Whether observe mode has already reported it as hoarded.
    pub is_reported: bool,
}

/// The last step of taking offers back bit by bit.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Reclaiming {
    /// How many went to a rival with an appetite.
    pub agents: usize,
    pub not_before: Instant,
}

/// What became of an offer that the framework may still name.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::engine) enum OfferOutcome {
    /// The master has forgotten it.
    Spent,
    Reclaimed,
}

#[derive(Default)]
pub(in crate::engine) struct OutstandingOffers {
    pub held_back: Vec<HeldBackOffer>,
    /// When the offers that are held back go back to the master.
    pub hold_back_ends: Option<Instant>,
    pub last_shown: Option<Instant>,
    /// When a shown offer may be overdue.
    pub next_expiry: Option<Instant>,
    pub reclaiming: Option<Reclaiming>,
    /// The part of an answered offer's cost that is kept until the master has taken the call.
    pub in_flight: Option<(Role, Quantities)>,
    shown: IndexMap<OfferId, ShownOffer>,
    cost: ByRole,
    expected: ByRole,
    outcomes: VecDeque<(OfferId, OfferOutcome)>,
}

impl OutstandingOffers {
    /// It goes on naming with 0 what it has named before, which the API and the metrics promise.
    pub(in crate::engine) fn cost(&self) -> Quantities {
        let costs = self.cost_by_role().map(|(_, cost)| cost.clone());
        costs.reduce(|sum, cost| sum + &cost).unwrap_or_default()
    }

    pub(super) fn cost_by_role(&self) -> impl Iterator<Item = (&Role, &Quantities)> {
        self.cost.iter().chain(self.in_flight.iter().map(|(role, cost)| (role, cost)))
    }

    pub(super) fn expected_by_role(&self) -> impl Iterator<Item = (&Role, &Quantities)> {
        self.expected.iter()
    }

    pub(in crate::engine) fn shown(&self) -> impl ExactSizeIterator<Item = &ShownOffer> {
        self.shown.values()
    }

    pub(in crate::engine) fn shown_mut(&mut self) -> impl Iterator<Item = &mut ShownOffer> {
        self.shown.values_mut()
    }

    pub(in crate::engine) fn has_shown(&self) -> bool {
        !self.shown.is_empty()
    }

    pub(in crate::engine) fn get(&self, id: &OfferId) -> Option<&ShownOffer> {
        self.shown.get(id)
    }

    pub(in crate::engine) fn held_back_until(&self) -> Option<Instant> {
        self.hold_back_ends.filter(|_| !self.held_back.is_empty())
    }

    pub(in crate::engine) fn hold_back(&mut self, held: HeldBackOffer, until: Instant) {
        self.hold_back_ends = Some(self.hold_back_ends.map_or(until, |earlier| earlier.min(until)));
        self.held_back.push(held);
    }

    /// Keeps capacity for about as many offers as are shown, and `more`.
    pub(in crate::engine) fn reserve(&mut self, more: usize) {
        self.shown.reserve(more);
        self.shown.shrink_to(4 + 2 * (self.shown.len() + more));
    }

    pub(in crate::engine) fn put(&mut self, shown: ShownOffer, due: Instant) {
        self.cost.add(&shown.role, &shown.cost);
        self.expected.add(&shown.role, &shown.expected);
        self.next_expiry = Some(self.next_expiry.map_or(due, |at| at.min(due)));
        if let Some(replaced) = self.shown.insert(shown.view.offer.id.clone(), shown) {
            self.cost.subtract(&replaced.role, &replaced.cost);
            self.expected.subtract(&replaced.role, &replaced.expected);
        }
    }

    pub(in crate::engine) fn take(&mut self, id: &OfferId) -> Option<ShownOffer> {
        let shown = self.shown.swap_remove(id)?;
        self.cost.subtract(&shown.role, &shown.cost);
        self.expected.subtract(&shown.role, &shown.expected);
        if self.shown.is_empty() {
            self.next_expiry = None;
            self.reclaiming = None;
            self.reserve(0);
        }
        Some(shown)
    }

    pub(in crate::engine) fn retire(&mut self, id: OfferId, outcome: OfferOutcome) {
        push_recent(&mut self.outcomes, (id, outcome));
    }

    pub(in crate::engine) fn outcome(&self, id: &OfferId) -> Option<OfferOutcome> {
        self.outcomes.iter().rfind(|(retired, _)| retired == id).map(|(_, outcome)| *outcome)
    }

    pub(in crate::engine) fn into_offers(self) -> impl Iterator<Item = Arc<Offer>> {
        let shown = self.shown.into_values().map(|shown| shown.view.offer);
        shown.chain(self.held_back.into_iter().map(|held| held.offer))
    }
}
