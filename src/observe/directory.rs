//! What the last snapshot says that no decision depends on.

use std::collections::HashMap;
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
        let busy = snapshot.agents.iter().filter(|(_, state)| state.is_busy);
        let mut busy = Vec::from_iter(busy.map(|(id, state)| Site {
            agent: id.clone(),
            host: state.host.clone(),
            address: state.address,
        }));
        busy.sort_unstable_by(|one, other| one.agent.cmp(&other.agent));
        Self {
            agent_count: snapshot.agents.len(),
            busy,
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
