//! What the last snapshot says that no decision depends on.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddr;
use std::sync::Arc;

use crate::model::{AgentCondition, AgentId, FrameworkId, Host, Quantities, Resource, Snapshot};

/// For how many seconds an agent is listed after the master has stopped doing so.
const UNREACHABLE_FOR: f64 = 86_400.0;
const MOST_UNREACHABLE: usize = 50_000;

#[derive(Default)]
pub(crate) struct Directory {
    pub agent_count: usize,
    /// The agents that run anything, in order of id.
    pub busy: Vec<Site>,
    /// The rest, with those that the master has lately stopped listing.
    others: Vec<Site>,
    pub registered: HashMap<FrameworkId, Option<f64>>,
}

#[derive(Clone)]
pub(crate) struct Site {
    pub agent: AgentId,
    pub host: Host,
    pub address: Option<SocketAddr>,
    pub resources: Arc<[Resource]>,
    pub offered: Quantities,
    pub condition: AgentCondition,
    /// When the master last listed it, in seconds since 1970.
    pub listed: f64,
}

impl Directory {
    pub(super) fn updated_by(&self, snapshot: &Snapshot, time: f64) -> Self {
        let mut busy = Vec::new();
        let mut others = Vec::new();
        for (id, state) in &snapshot.agents {
            if state.is_busy { &mut busy } else { &mut others }.push(Site {
                agent: id.clone(),
                host: state.host.clone(),
                address: state.address,
                resources: state.resources.clone(),
                offered: state.offered.clone(),
                condition: state.condition,
                listed: time,
            });
        }
        busy.sort_unstable_by(|one, other| one.agent.cmp(&other.agent));
        others.extend(self.unlisted_in(snapshot, time));
        let registered = snapshot.frameworks.iter().map(|(id, state)| (id.clone(), state.registered));
        Self { agent_count: snapshot.agents.len(), busy, others, registered: registered.collect() }
    }

    pub(crate) fn agents(&self) -> impl Iterator<Item = &Site> {
        self.busy.iter().chain(&self.others)
    }

    /// Leaves out an agent that is back at the same address with a new id.
    fn unlisted_in(&self, snapshot: &Snapshot, time: f64) -> Vec<Site> {
        let is_missed =
            |site: &&Site| !snapshot.agents.contains_key(&site.agent) && time < site.listed + UNREACHABLE_FOR;
        let mut unlisted = Vec::from_iter(self.agents().filter(is_missed).take(MOST_UNREACHABLE).cloned());
        if !unlisted.is_empty() {
            let taken: HashSet<SocketAddr> =
                snapshot.agents.values().filter_map(|state| state.address).collect();
            unlisted.retain(|site| site.address.is_none_or(|address| !taken.contains(&address)));
        }
        for site in &mut unlisted {
            let is_recovering = snapshot.recovering.contains(&site.agent);
            site.condition =
                if is_recovering { AgentCondition::Recovering } else { AgentCondition::Unreachable };
        }
        unlisted
    }

    pub(crate) fn site(&self, agent: &AgentId) -> Option<&Site> {
        self.busy.get(self.busy.binary_search_by(|site| site.agent.cmp(agent)).ok()?)
    }
}
