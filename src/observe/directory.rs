//! What the last snapshot says that no decision depends on.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;

use crate::model::{AgentId, FrameworkId, Host, Snapshot};

#[derive(Default)]
pub(crate) struct Directory {
    pub agent_count: usize,
    /// The agents that run anything, in order of id.
    pub busy: Vec<Site>,
    pub registered: HashMap<FrameworkId, Option<f64>>,
}

pub(crate) struct Site {
    pub agent: AgentId,
    pub host: Host,
    pub address: Option<SocketAddr>,
}

impl Directory {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let mut busy = BTreeSet::new();
        for state in snapshot.frameworks.values() {
            busy.extend(
                state.tasks.iter().map(|task| &task.agent).chain(state.executors.iter().map(|e| &e.agent)),
            );
        }
        let sites = busy.into_iter().filter_map(|id| {
            let state = snapshot.agents.get(id)?;
            Some(Site { agent: id.clone(), host: state.host.clone(), address: state.address })
        });
        Self {
            agent_count: snapshot.agents.len(),
            busy: sites.collect(),
            registered: snapshot
                .frameworks
                .iter()
                .map(|(id, state)| (id.clone(), state.registered))
                .collect(),
        }
    }

    pub(crate) fn site(&self, agent: &AgentId) -> Option<&Site> {
        self.busy.get(self.busy.binary_search_by(|site| site.agent.cmp(agent)).ok()?)
    }
}
