//! What is on one agent.

use std::collections::BTreeMap;

use crate::engine::state::State;
use crate::model::{AgentId, FrameworkId, Name, Process, Quantities, Scalar};
use crate::policy::GroupPath;

#[derive(Default)]
pub(crate) struct AgentStatus {
    pub used: BTreeMap<FrameworkId, Quantities>,
    /// The framework that room is being gathered or made for there, and how much.
    pub earmark: Option<(FrameworkId, Quantities)>,
    pub kept_free: Vec<(GroupPath, Quantities)>,
}

pub(super) fn status(state: &State, id: &AgentId) -> AgentStatus {
    let Some(agent) = state.agents().get(id) else { return AgentStatus::default() };
    let mut used = BTreeMap::<FrameworkId, Quantities>::new();
    for occupant in agent.occupants().values() {
        let Some(owner) = state.get(occupant.owner) else { continue };
        let holdings = || owner.ledger.holdings(id).map(|held| held.usage()).unwrap_or_default();
        let is_task = matches!(occupant.process, Process::Task(_));
        used.entry(owner.id.clone())
            .or_insert_with(holdings)
            .add_to(&Name::Tasks, Scalar::ONE * is_task.into());
    }
    let earmark = agent.promised_to().or(agent.earmarked_for()).and_then(|key| state.get(key)).map(|owner| {
        let launch = state.launch_on(id).map(|launch| launch.need.pools.total());
        (
            owner.id.clone(),
            launch.or(owner.earmarks.on(id).map(|earmark| earmark.need.clone())).unwrap_or_default(),
        )
    });
    AgentStatus { used, earmark, kept_free: agent.kept_free.clone() }
}
