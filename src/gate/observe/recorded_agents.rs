//! Tells the recording which agents the master makes offers from.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::{AgentCondition, AgentId, Host, RecordedAgent, Resource, Snapshot, Subject, Supply};
use crate::storage::recording::Recorder;

#[derive(Default)]
pub(super) struct RecordedAgents(HashMap<AgentId, Open>);

struct Open {
    key: u64,
    host: Host,
    resources: Arc<[Resource]>,
}

impl RecordedAgents {
    pub(super) fn update(&mut self, snapshot: &Snapshot, recorder: &Recorder) {
        self.0.retain(|id, open| {
            let is_same = snapshot.agents.get(id).map_or(snapshot.recovering.contains(id), |agent| {
                agent.condition == AgentCondition::Active
                    && agent.host == open.host
                    && agent.resources == open.resources
            });
            if !is_same {
                recorder.end(open.key);
            }
            is_same
        });
        for (id, agent) in
            snapshot.agents.iter().filter(|(_, agent)| agent.condition == AgentCondition::Active)
        {
            if self.0.contains_key(id) {
                continue;
            }
            let recorded = RecordedAgent {
                id: id.text(),
                hostname: agent.host.name().into(),
                attributes: agent.host.masked_attributes().collect(),
                resources: Supply::of(agent.resources.iter()).total(),
            };
            let key = recorder.begin(Subject::Agent(recorded.into()));
            self.0.insert(
                id.clone(),
                Open { key, host: agent.host.clone(), resources: agent.resources.clone() },
            );
        }
    }
}
