//! The offers that the master has made to one session: held back at the gate, or shown.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use crate::engine::hoarding::watch::Watch;
use crate::engine::ids::Tick;
use crate::engine::state::by_role::ByRole;
use crate::engine::state::recent::push_recent;
use crate::model::{IndexMap, Offer, OfferId, Quantities, Role, View};

#[derive(Clone)]
pub(crate) struct HeldBackOffer {
    pub offer: Arc<Offer>,
    pub arrival: Tick,
    pub since: Instant,
}

pub(crate) struct ShownOffer {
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

/// What became of an offer that the framework may still name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OfferOutcome {
    /// The master has forgotten it.
    Spent,
    Reclaimed,
}

#[derive(Default)]
pub(crate) struct OutstandingOffers {
    pub watch: Watch,
    held_back: Vec<HeldBackOffer>,
    /// When the offers that are held back go back to the master.
    hold_back_ends: Option<Instant>,
    last_shown: Option<Instant>,
    /// The part of an answered offer's cost that is kept until the master has taken the call.
    in_flight: Option<(Role, Quantities)>,
    shown: IndexMap<OfferId, ShownOffer>,
    cost: ByRole,
    expected: ByRole,
    outcomes: VecDeque<(OfferId, OfferOutcome)>,
}

impl OutstandingOffers {
    /// It goes on naming with 0 what it has named before, which the API and the metrics promise.
    pub(crate) fn cost(&self) -> Quantities {
        let costs = self.cost_by_role().map(|(_, cost)| cost.clone());
        costs.reduce(|sum, cost| sum + &cost).unwrap_or_default()
    }

    pub(crate) fn cost_by_role(&self) -> impl Iterator<Item = (&Role, &Quantities)> {
        self.cost.iter().chain(self.in_flight.iter().map(|(role, cost)| (role, cost)))
    }

    pub(crate) fn expected_by_role(&self) -> impl Iterator<Item = (&Role, &Quantities)> {
        self.expected.iter()
    }

    pub(crate) fn shown(&self) -> impl ExactSizeIterator<Item = &ShownOffer> {
        self.shown.values()
    }

    pub(crate) fn shown_mut(&mut self) -> impl Iterator<Item = &mut ShownOffer> {
        self.shown.values_mut()
    }

    pub(crate) fn has_shown(&self) -> bool {
        !self.shown.is_empty()
    }

    pub(crate) fn get(&self, id: &OfferId) -> Option<&ShownOffer> {
        self.shown.get(id)
    }

    pub(crate) fn last_shown(&self) -> Option<Instant> {
        self.last_shown
    }

    pub(super) fn note_shown(&mut self, now: Instant) {
        self.last_shown = Some(now);
    }

    pub(crate) fn set_in_flight(&mut self, cost: Option<(Role, Quantities)>) {
        self.in_flight = cost;
    }

    pub(crate) fn held_back(&self) -> &[HeldBackOffer] {
        &self.held_back
    }

    /// It waits for the next dispatch.
    pub(super) fn receive(&mut self, held: HeldBackOffer) {
        self.held_back.push(held);
    }

    /// They wait for the next dispatch, whenever that is.
    pub(super) fn stop_hold_back_timer(&mut self) {
        self.hold_back_ends = None;
    }

    pub(super) fn take_all_held_back(&mut self) -> Vec<HeldBackOffer> {
        std::mem::take(&mut self.held_back)
    }

    pub(crate) fn take_held_back(&mut self, id: &OfferId) -> Option<HeldBackOffer> {
        self.held_back.extract_if(.., |held| held.offer.id == *id).next()
    }

    pub(crate) fn held_back_until(&self) -> Option<Instant> {
        if self.held_back.is_empty() { None } else { self.hold_back_ends }
    }

    pub(crate) fn hold_back(&mut self, held: HeldBackOffer, until: Instant) {
        self.hold_back_ends = Some(self.hold_back_ends.map_or(until, |earlier| earlier.min(until)));
        self.held_back.push(held);
    }

    /// Keeps capacity for about as many offers as are shown, and `more`.
    pub(crate) fn reserve(&mut self, more: usize) {
        self.shown.reserve(more);
        self.shown.shrink_to(4 + 2 * (self.shown.len() + more));
    }

    pub(crate) fn put(&mut self, shown: ShownOffer, due: Instant) {
        self.cost.add(&shown.role, &shown.cost);
        self.expected.add(&shown.role, &shown.expected);
        self.watch.check_by(due);
        if let Some(replaced) = self.shown.insert(shown.view.offer.id.clone(), shown) {
            self.cost.subtract(&replaced.role, &replaced.cost);
            self.expected.subtract(&replaced.role, &replaced.expected);
        }
    }

    pub(crate) fn take(&mut self, id: &OfferId) -> Option<ShownOffer> {
        let shown = self.shown.swap_remove(id)?;
        self.cost.subtract(&shown.role, &shown.cost);
        self.expected.subtract(&shown.role, &shown.expected);
        if self.shown.is_empty() {
            self.watch = Watch::default();
            self.reserve(0);
        }
        Some(shown)
    }

    pub(crate) fn retire(&mut self, id: OfferId, outcome: OfferOutcome) {
        push_recent(&mut self.outcomes, (id, outcome));
    }

    pub(crate) fn outcome(&self, id: &OfferId) -> Option<OfferOutcome> {
        self.outcomes.iter().rfind(|(retired, _)| retired == id).map(|(_, outcome)| *outcome)
    }

    pub(crate) fn into_offers(self) -> impl Iterator<Item = Arc<Offer>> {
        let shown = self.shown.into_values().map(|shown| shown.view.offer);
        shown.chain(self.held_back.into_iter().map(|held| held.offer))
    }
}
