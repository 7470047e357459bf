//! How the gate's knowledge of a framework stands to the master's snapshots.

use std::time::{Duration, Instant};

use crate::engine::ids::Tick;
use crate::model::Quantities;

/// Offers that every snapshot lists for this long are being sat on.
const HOARDING_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct SyncStatus {
    /// When its presence or info last changed. An older snapshot says nothing about them.
    pub(super) changed: Tick,
    /// When it last made or gave up a reservation or volume.
    pub(super) converted: Tick,
    /// Whether the gate has seen all that it ever launched.
    pub(super) is_new: bool,
    /// Whether it has ever subscribed through the gate. Its usage then stays with its group.
    pub(super) was_served: bool,
    pub(super) is_usage_known: bool,
    /// Whether the last survey found less at the master than in its ledger.
    pub(super) was_short: bool,
    pub(super) is_reported_over_limit: bool,
    /// How many snapshots in a row did not list it.
    pub(super) missed_snapshots: u32,
    /// Since when the master has not known it, if it is only kept for its reservations.
    pub(super) unlisted_since: Option<Instant>,
    /// Set while it has offers that did not come through the gate.
    direct_offers: Option<DirectOffers>,
}

#[derive(Clone)]
pub(crate) struct DirectOffers {
    pub amounts: Quantities,
    pub since: Instant,
    is_hoard: bool,
}

impl SyncStatus {
    pub(crate) fn was_served(&self) -> bool {
        self.was_served
    }

    pub(crate) fn is_usage_known(&self) -> bool {
        self.is_usage_known
    }

    /// What it has been sitting on at the master.
    pub(crate) fn hoard(&self) -> Option<&DirectOffers> {
        self.direct_offers.as_ref().filter(|offers| offers.is_hoard)
    }

    /// Returns whether they have just become a hoard.
    pub(super) fn note_direct_offers(&mut self, amounts: Quantities, now: Instant) -> bool {
        let was_hoard = self.hoard().is_some();
        let since = self.direct_offers.as_ref().map_or(now, |offers| offers.since);
        let is_hoard = since + HOARDING_TIME <= now;
        self.direct_offers = amounts.can_run_a_task().then_some(DirectOffers { amounts, since, is_hoard });
        !was_hoard && self.hoard().is_some()
    }

    pub(crate) fn note_served(&mut self) {
        self.was_served = true;
    }

    pub(crate) fn note_subscription(&mut self, is_new: bool, is_usage_known: bool) {
        self.was_served = true;
        self.unlisted_since = None;
        self.direct_offers = None;
        self.is_new = is_new;
        self.is_usage_known = is_usage_known;
    }

    pub(crate) fn note_change(&mut self, at: Tick) {
        self.changed = at;
    }

    pub(crate) fn note_conversion(&mut self, at: Tick) {
        self.converted = at;
    }
}
