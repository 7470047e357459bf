//! Notices what the master's ACLs keep from the gate. The master just leaves it out of its answers, but its metrics
//! count everything.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::warn;

use crate::config::MasterAddress;
use crate::model::{Name, Resource, Snapshot};
use crate::net::master::Master;
use crate::util::offload::in_proportion;
use crate::wire::snapshot::{self, Query};

/// The metrics are large, since the master has dozens for each framework.
const INTERVAL: Duration = Duration::from_secs(300);
/// An agent may have come or gone between two answers, so a difference is looked at once more.
const SECOND_LOOK: Duration = Duration::from_secs(2);
const QUOTA_METRICS: &str = "allocator/mesos/quota/roles/";
const RESOURCES: [Name; 4] = [Name::Cpus, Name::Mem, Name::Disk, Name::Gpus];

#[derive(Default)]
pub(super) struct Hidden(Mutex<Findings>);

#[derive(Default)]
struct Findings {
    next_look: Option<Instant>,
    /// Those of the last look, and those of them that the one before had too.
    suspected: BTreeSet<String>,
    confirmed: BTreeSet<String>,
}

impl Hidden {
    pub(super) fn warnings(&self) -> BTreeSet<String> {
        self.0.lock().confirmed.clone()
    }

    /// What [`Self::review`] compares with, if it is time.
    pub(super) fn totals_if_due(&self, snapshot: &Snapshot) -> Option<[f64; 4]> {
        if snapshot.agents.is_empty() || self.0.lock().next_look.is_some_and(|due| Instant::now() < due) {
            return None;
        }
        let resources = snapshot.agents.values().flat_map(|agent| agent.resources.iter());
        let total = Resource::sum(resources.filter(|resource| !resource.revocable));
        Some(RESOURCES.map(|name| total.get(&name).to_f64()))
    }

    pub(super) async fn review(&self, master: &Master, leader: &MasterAddress, totals: [f64; 4]) {
        let found = look(master, leader, totals).await.unwrap_or_default();
        let mut findings = self.0.lock();
        let confirmed = BTreeSet::from_iter(found.intersection(&findings.suspected).cloned());
        for finding in confirmed.difference(&findings.confirmed) {
            warn!(reason = %"hidden", "{finding}");
        }
        let pause = if found == confirmed { INTERVAL } else { SECOND_LOOK };
        *findings = Findings { next_look: Some(Instant::now() + pause), suspected: found, confirmed };
    }
}

async fn look(master: &Master, leader: &MasterAddress, totals: [f64; 4]) -> Option<BTreeSet<String>> {
    let answer = master.operate(leader, snapshot::request(Query::GetMetrics)).await.ok()?;
    let is_wanted = |name: &str| name.starts_with(QUOTA_METRICS) || name.ends_with("_total");
    let metrics = in_proportion(answer.len(), move || snapshot::metrics(&answer, is_wanted)).await.ok()?;
    let mut found = BTreeSet::new();
    let is_short = |(name, seen): (&Name, f64)| {
        metrics.get(&format!("master/{name}_total")).is_some_and(|all| *all > seen + 0.01)
    };
    if RESOURCES.iter().zip(totals).any(is_short) {
        found.insert(
            "some reserved resources are hidden from the gate, so percentages and shares are of too little; allow its \
             principal view_roles in the master's --acls"
                .into(),
        );
    }
    if has_hidden_quota(master, leader, &metrics).await? {
        found.insert(
            "some quotas are hidden from the gate, so it may keep or free room for launches that the master will not allow; \
             allow its principal get_quotas in the master's --acls"
                .into(),
        );
    }
    Some(found)
}

async fn has_hidden_quota(
    master: &Master,
    leader: &MasterAddress,
    metrics: &BTreeMap<String, f64>,
) -> Option<bool> {
    let answer = master.operate(leader, snapshot::request(Query::GetQuota)).await.ok()?;
    let seen = BTreeSet::from_iter(snapshot::quotas(&answer).ok()?.iter().map(|quota| quota.role.text()));
    let set = metrics.keys().filter(|name| name.ends_with("/guarantee") || name.ends_with("/limit"));
    let mut roles =
        set.filter_map(|name| Some(name.strip_prefix(QUOTA_METRICS)?.rsplit_once("/resources/")?.0));
    Some(roles.any(|role| !seen.contains(role)))
}
