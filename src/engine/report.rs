//! Copies of the engine's state for the operator. A caller reads frameworks a few at a time.

use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::framework::Framework;
use super::{Engine, Key, SCAN};
use crate::model::{FrameworkId, FrameworkInfo, Mode, OfferId, Quantities};
use crate::policy::{GroupPath, Policy};

/// Where a framework stands.
#[derive(Clone)]
pub(crate) struct Standing {
    pub id: FrameworkId,
    pub info: FrameworkInfo,
    pub group: GroupPath,
    pub mode: Mode,
    /// Whether it takes part in fair shares.
    pub is_enforced: bool,
    pub is_connected: bool,
    pub wants_more: bool,
    pub reason: &'static str,
    pub used: Quantities,
    pub offered: Quantities,
    pub limits: Quantities,
    pub weight: f64,
    pub strikes: u32,
    pub offers: usize,
    pub oldest_offer: Option<Duration>,
    pub waiting: Option<Duration>,
    pub has_had_offer: bool,
}

pub(crate) struct Details {
    pub first_offer: Option<Instant>,
    pub first_launch: Option<Instant>,
}

pub(crate) struct GroupStanding {
    pub path: GroupPath,
    pub limits: Quantities,
    pub guarantees: Quantities,
    pub weight: f64,
}

pub(crate) struct HeldOffer {
    pub id: OfferId,
    pub hostname: String,
    pub amounts: Quantities,
    pub age: Duration,
}

impl Engine {
    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.policy.clone()
    }

    /// What the cluster has, and what of it is running.
    pub(crate) fn totals(&self) -> (Quantities, Quantities) {
        let [shared, outside] = self.tree.loads();
        (self.cluster.total().clone(), shared.used.clone() + &outside.used)
    }

    /// The next few frameworks in order of id. Empty at the end.
    pub(crate) fn standings(&self, after: Option<&FrameworkId>) -> Vec<Standing> {
        let rest = self.by_id.range::<FrameworkId, _>((after.map_or(Unbounded, Excluded), Unbounded));
        rest.take(SCAN / 2).map(|(_, key)| self.standing(*key)).collect()
    }

    pub(crate) fn has_limits(&self) -> bool {
        self.policy.has_limits()
    }

    pub(crate) fn name(&self, id: &FrameworkId) -> String {
        self.framework(id).map(|framework| framework.info.name.clone()).unwrap_or_default()
    }

    pub(crate) fn details(&self, id: &FrameworkId) -> Option<Details> {
        let record = &self.framework(id)?.record;
        Some(Details { first_offer: record.first_offer, first_launch: record.first_launch })
    }

    /// The oldest first.
    pub(crate) fn held_offers(&self, id: &FrameworkId, most: usize) -> Vec<HeldOffer> {
        let mut shown: Vec<_> =
            self.framework(id).iter().flat_map(|framework| framework.tray.shown()).collect();
        shown.sort_by_key(|shown| shown.since);
        let held = shown.into_iter().take(most).map(|shown| HeldOffer {
            id: shown.view.offer.id.clone(),
            hostname: shown.view.offer.host.name().into(),
            amounts: shown.view.quantities().clone(),
            age: self.now - shown.since,
        });
        held.collect()
    }

    fn framework(&self, id: &FrameworkId) -> Option<&Framework> {
        self.frameworks.get(*self.by_id.get(id)?)
    }

    fn standing(&self, key: Key) -> Standing {
        let framework = &self.frameworks[key];
        let (tray, record) = (&framework.tray, &framework.record);
        let wants_more = framework.is_listening() && framework.demand.is_hungry();
        let waiting = tray.last_shown.or(record.subscribed).filter(|_| wants_more && tray.shown().len() == 0);
        Standing {
            id: framework.id.clone(),
            info: framework.info.clone(),
            group: framework.group.clone(),
            mode: framework.settings.mode,
            is_enforced: framework.is_enforced(),
            is_connected: framework.session(key).is_some(),
            wants_more: wants_more && self.exclusion(key).is_none(),
            reason: self.diagnose(key, SCAN).as_str(),
            used: framework.ledger.usage().clone(),
            offered: tray.cost(),
            limits: framework.limits.clone(),
            weight: framework.settings.weight,
            strikes: framework.conduct.strikes(),
            offers: tray.shown().len(),
            oldest_offer: tray.shown().map(|shown| self.now - shown.since).max(),
            waiting: waiting.map(|since| self.now - since),
            has_had_offer: record.first_offer.is_some(),
        }
    }
}

impl GroupStanding {
    pub(crate) fn new(path: GroupPath, policy: &Policy, total: &Quantities) -> Self {
        let settings = policy.group(&path);
        let (limits, guarantees) = (settings.limits.resolve(total), settings.guarantees.resolve(total));
        Self { path, limits, guarantees, weight: settings.weight }
    }
}
