//! The gate as a whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::Admin;
use super::active_state::ActiveState;
use super::amounts::amounts;
use super::overview::Overview;
use crate::api::{Awaited, Cluster, ConfiguredMode, Driver, Observed, Over, SWITCH_OFF, Status, Victim};
use crate::clock::{self, unix_time, unix_time_of};
use crate::engine::{Excess, FrameworkStatus};
use crate::gate::{self, Health};
use crate::model::{Entry, Mode, Name, Quantities};

const MOST_OBSERVED: usize = 200;

impl Admin {
    pub(super) fn health(&self) -> Health {
        let mut health = match &self.active {
            Some(active) => active.gate.health(),
            None => {
                let warnings =
                    self.node.master.status().obstacle().into_iter().chain(self.node.store.trouble());
                Health { obstacle: Some(self.node.standby_note()), warnings: warnings.collect() }
            }
        };
        health.warnings.extend(clock::warnings());
        if self.active.is_some()
            && let Some(replication) = &self.node.replication
        {
            health.warnings.extend(replication.warnings());
        }
        if self.node.policies_differ() {
            health.warnings.push("the gates' policies differ, so a takeover would change the rules".into());
        }
        health
    }

    /// Why what an operator has just set would not survive a restart.
    pub(super) fn unsaved(&self) -> Option<String> {
        let keeps_nothing = !self.node.store.is_on_disk() && self.node.election.is_none();
        self.node
            .store
            .trouble()
            .or(keeps_nothing.then(|| "a restart forgets this, since proxy.state_dir is false".into()))
    }

    pub(super) fn status(&self) -> Status {
        let node = &self.node;
        let Health { obstacle, warnings } = self.health();
        let gates = node.election.as_ref().and_then(|election| election.peers().ok()).unwrap_or_default();
        let own = node.configured_mode.lock().clone();
        let (switch, configured) = match (&self.active, gates.iter().find(|gate| gate.active)) {
            (Some(active), _) => (active.gate.inspect(|engine| engine.mode_switch()), Some(own.clone())),
            (None, Some(gate)) => {
                (gate.mode_switch.as_deref().and_then(Mode::named), gate.configured_mode.clone())
            }
            (None, None) => (None, None),
        };
        let switched = switch.map(|mode| ConfiguredMode { mode: mode.to_string(), rules_in_other_mode: 0 });
        let in_force = switched.or(configured);
        let mode_unknown = in_force.is_none();
        let ConfiguredMode { mode: mode_in_force, rules_in_other_mode } = in_force.unwrap_or(own);
        let mut status = Status {
            version: env!("CARGO_PKG_VERSION").into(),
            time: unix_time(),
            started: unix_time_of(node.started),
            active: self.active.is_some(),
            obstacle,
            warnings,
            leader: node.master.status().current().map(ToString::to_string),
            mode: switch.map_or(SWITCH_OFF, Mode::as_str).into(),
            mode_in_force,
            mode_unknown,
            rules_in_other_mode,
            unsaved: self.unsaved(),
            config: node.config.lock().clone(),
            gates,
            ..Status::default()
        };
        for (id, pid) in BTreeMap::from_iter(self.drivers.dependents()) {
            status.drivers.push(Driver { id: id.text(), name: String::new(), pid });
        }
        let Some(active) = &self.active else { return status };
        let overview = active.overview();
        status.cluster = active.cluster(&overview, &active.spare().stranded);
        status.frameworks = overview.reasons();
        (status.unmeasured_agents, status.unmeasured) = active.gate.observers().agent_usage.unmeasured();
        let mut undone = active.gate.observers().decision_log.entries();
        undone.retain(|entry| entry.observed);
        status.left_undone = undone.iter().map(|entry| entry.count).sum();
        status.observed = observed(&undone, &overview);
        status.observed_frameworks = status.observed.len();
        status.observed.truncate(MOST_OBSERVED);
        for driver in &mut status.drivers {
            driver.name = overview.name_of(&driver.id.as_str().into());
        }
        for gate::Awaited { framework, since, removal } in active.gate.failover().awaited() {
            let since = unix_time_of(since);
            let removal = removal.map(unix_time_of);
            status.awaited.push(Awaited {
                id: framework.text(),
                name: overview.name_of(&framework),
                since,
                removal,
            });
        }
        status.awaited.sort_by(|one, other| one.id.cmp(&other.id));
        status
    }
}

impl ActiveState {
    pub(super) fn cluster(
        &self,
        Overview { total, running, offered, statuses, .. }: &Overview,
        stranded: &Quantities,
    ) -> Cluster {
        let part = |of: &Quantities| amounts(&total.map(|name: &Name, _| of.get(name)));
        let unavailable = self.gate.inspect(|engine| engine.unavailable());
        Cluster {
            agents: self.gate.observers().directory().agent_count,
            offers: statuses.iter().map(|status| status.offers).sum(),
            total: amounts(total),
            running: part(running),
            offered: part(offered),
            free: amounts(&(total.clone() - running - offered - &unavailable)),
            unavailable: part(&unavailable),
            stranded: part(stranded),
        }
    }
}

/// As far back as the log goes. The most affected come first, and those now enforced are left out.
fn observed(undone: &[Arc<Entry>], overview: &Overview) -> Vec<Observed> {
    let mut by_id = BTreeMap::<String, Observed>::new();
    for entry in undone {
        let Some((id, name)) = entry.framework.as_deref().zip(entry.name.as_deref()) else { continue };
        if overview.index_of(&id.into()).is_none_or(|index| !overview.statuses[index].is_enforced) {
            let observed = by_id.entry(id.into()).or_insert_with(|| Observed {
                id: id.into(),
                name: name.into(),
                ..Observed::default()
            });
            *observed.would.entry(entry.reason.clone()).or_default() += entry.count;
        }
    }
    let is_affected = |status: &&FrameworkStatus| !status.excesses.is_empty() || !status.spared.is_empty();
    for status in overview.statuses.iter().filter(|status| status.is_connected).filter(is_affected) {
        let observed = by_id.entry(status.id.text()).or_default();
        observed.id = status.id.text();
        observed.name = status.info.name.clone();
        observed.over = status.excesses.iter().map(|excess| over(excess, status)).collect();
        let victims = status.spared.iter().map(|task| Victim {
            framework: task.framework.text(),
            name: overview.name_of(&task.framework),
            task: task.id.clone(),
            resources: amounts(&task.amounts),
        });
        observed.would_preempt = victims.collect();
    }
    let mut observed: Vec<Observed> = by_id.into_values().collect();
    observed.sort_by_key(|one| {
        Reverse((one.over.len() + one.would_preempt.len() > 0, one.would.values().sum::<u64>()))
    });
    observed
}

fn over(Excess { whose, resource, used, limit }: &Excess, status: &FrameworkStatus) -> Over {
    Over {
        whose: whose.clone().unwrap_or("its own".into()),
        resource: resource.as_str().into(),
        limit: limit.to_f64(),
        by: (*used - *limit).to_f64(),
        own_use: status.used.get(resource).to_f64(),
    }
}
