//! The simulated master's account of its cluster.

use super::Cluster;
use crate::model::{
    AgentCondition, AgentProfile, AgentState, FrameworkState, Ports, Quantities, Snapshot, Supply, TaskState,
};

impl Cluster {
    pub(crate) fn snapshot(&self, is_survey: bool) -> Snapshot {
        let (recovering, present): (Vec<_>, Vec<_>) = self
            .agents
            .iter()
            .filter(|(_, agent)| !agent.is_retired || agent.tasks > 0)
            .partition(|(_, agent)| agent.is_recovering);
        let agents = present.into_iter().map(|(id, agent)| {
            (
                id.clone(),
                AgentState {
                    address: None,
                    host: agent.host.clone(),
                    profile: AgentProfile {
                        stock: Supply::of(&agent.resources(&agent.total)),
                        ..AgentProfile::default()
                    }
                    .into(),
                    resources: agent.resources(&agent.total).into(),
                    condition: if agent.is_retired {
                        AgentCondition::Deactivated
                    } else {
                        AgentCondition::Active
                    },
                    is_busy: agent.tasks > 0,
                    ..AgentState::default()
                },
            )
        });
        let frameworks = self.frameworks.iter().map(|(id, framework)| {
            let known = framework.tasks.iter().filter(|(_, (agent, _))| !self.agents[agent].is_recovering);
            let allocated = known.clone().fold(Quantities::default(), |sum, (_, (_, amounts))| sum + amounts);
            let tasks = known.map(|(id, (agent, amounts))| TaskState {
                id: id.clone(),
                agent: agent.clone(),
                role: framework.info.roles.first().cloned().unwrap_or_default(),
                executor: None,
                resources: self.agents[agent].resources(amounts).into(),
                ports: Ports::default(),
                started: None,
            });
            let info = framework.info.clone();
            let connected = framework.is_connected;
            (
                id.clone(),
                FrameworkState {
                    info,
                    connected,
                    allocated,
                    tasks: if is_survey { Vec::new() } else { tasks.collect() },
                    ..FrameworkState::default()
                },
            )
        });
        let recovering = recovering.into_iter().map(|(id, _)| id.clone()).collect();
        Snapshot {
            is_survey,
            frameworks: frameworks.collect(),
            agents: agents.collect(),
            recovering,
            quotas: self.quotas.clone(),
            flags: self.flags.clone(),
            ..Snapshot::default()
        }
    }
}
