//! The gate as a whole.

use std::collections::BTreeMap;

use super::overview::{Overview, amounts};
use super::{Admin, Insight};
use crate::api::{Awaited, Cluster, Driver, Observed, Status};
use crate::clock::{unix_time, unix_time_of};
use crate::gate::{self, Health};
use crate::model::{FrameworkId, Name, Quantities};

const MOST_OBSERVED: usize = 200;

impl Admin {
    pub(super) fn health(&self) -> Health {
        let mut health = match &self.insight {
            Some(insight) => insight.gate.health(),
            None => {
                let warnings =
                    self.desk.master.leadership().obstacle().into_iter().chain(self.desk.store.trouble());
                Health { obstacle: Some(self.desk.standby_note()), warnings: warnings.collect() }
            }
        };
        if self.desk.policies_differ() {
            health.warnings.push("the gates' policies differ, so a takeover would change the rules".into());
        }
        health
    }

    /// Why what an operator has just set would not survive a restart.
    pub(super) fn unsaved(&self) -> Option<String> {
        let keeps_nothing = !self.desk.store.is_on_disk() && self.desk.election.is_none();
        self.desk
            .store
            .trouble()
            .or(keeps_nothing.then(|| "a restart forgets this, since proxy.state_dir is not set".into()))
    }

    pub(super) fn status(&self) -> Status {
        let (desk, Health { obstacle, warnings }) = (&self.desk, self.health());
        let mut status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            time: unix_time(),
            started: desk.started,
            active: self.insight.is_some(),
            obstacle,
            warnings,
            leader: desk.master.leadership().current().map(ToString::to_string),
            mode: "config".into(),
            config: desk.config.lock().clone(),
            gates: desk.election.as_ref().and_then(|election| election.peers().ok()).unwrap_or_default(),
            ..Status::default()
        };
        let Some(insight) = &self.insight else { return status };
        let overview = insight.overview();
        insight
            .gate
            .read(|engine| engine.switch())
            .into_iter()
            .for_each(|mode| status.mode = mode.to_string());
        status.cluster = insight.cluster(&overview);
        (status.frameworks, status.observed) = (overview.reasons(), insight.observed(&overview));
        let name_of = |id: &FrameworkId| {
            overview.index_of(id).map(|index| overview.standings[index].info.name.clone()).unwrap_or_default()
        };
        for (id, pid) in BTreeMap::from_iter(insight.drivers.dependents()) {
            status.drivers.push(Driver { id: id.text(), name: name_of(&id), pid });
        }
        for gate::Awaited { framework, since, removal } in insight.gate.failover.awaited() {
            let (since, removal) = (unix_time_of(since), removal.map(unix_time_of));
            status.awaited.push(Awaited { id: framework.text(), name: name_of(&framework), since, removal });
        }
        status.awaited.sort_by(|one, other| one.id.cmp(&other.id));
        status
    }
}

impl Insight {
    pub(super) fn cluster(&self, Overview { total, running, offered, .. }: &Overview) -> Cluster {
        let part = |of: &Quantities| amounts(&total.map(|name: &Name, _| of.get(name)));
        Cluster {
            agents: self.gate.directory().agent_count,
            total: amounts(total),
            running: part(running),
            offered: part(offered),
            free: amounts(&(total.clone() - running - offered)),
        }
    }

    /// As far back as the log goes. The most affected come first, and those now enforced are left out.
    fn observed(&self, overview: &Overview) -> Vec<Observed> {
        let mut by_id = BTreeMap::<&str, Observed>::new();
        let entries = self.gate.journal.entries();
        for entry in entries.iter().filter(|entry| entry.observed) {
            let Some((id, name)) = entry.framework.as_deref().zip(entry.name.as_deref()) else { continue };
            if overview.index_of(&id.into()).is_none_or(|index| !overview.standings[index].is_enforced) {
                let observed = by_id.entry(id).or_insert_with(|| Observed {
                    id: id.into(),
                    name: name.into(),
                    ..Observed::default()
                });
                *observed.would.entry(entry.reason.clone()).or_default() += entry.count;
            }
        }
        let mut observed: Vec<Observed> = by_id.into_values().collect();
        observed.sort_by_key(|framework| std::cmp::Reverse(framework.would.values().sum::<u64>()));
        observed.truncate(MOST_OBSERVED);
        observed
    }
}
