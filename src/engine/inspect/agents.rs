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
    let hold = agent.holds.for_launch().or(agent.holds.for_large_task());
    let earmark = hold.and_then(|(owner, amounts)| Some((state.get(owner)?.id.clone(), amounts.clone())));
    let kept_free = agent.holds.for_groups().map(|(group, amounts)| (group.clone(), amounts.clone()));
    AgentStatus { used, earmark, kept_free: kept_free.collect() }
}
