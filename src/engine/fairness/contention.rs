//! Whether holding an offer keeps anything from anybody.

use super::resources::{AgentResources, visible};
use crate::engine::ids::FrameworkKey;
use crate::engine::state::{Framework, State, is_exhausted};
use crate::model::{AgentId, Quantities};

/// Whose interest in an offer counts.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::engine) enum Rivals {
    All,
    /// Leaves out the idle, who have shown no sign of wanting anything.
    WithDemand,
}

/// Whether another framework might use the agent, or waits for the group headroom that `cost` takes up.
pub(in crate::engine) fn is_contended(
    state: &State,
    holder: &Framework,
    id: &AgentId,
    cost: &Quantities,
    rivals: Rivals,
) -> bool {
    holds_up_group(state, holder, cost, rivals)
        || state.agents().get(id).is_some_and(|agent| {
            agent.is_earmarked_against(holder.key)
                || might_be_used(
                    state,
                    holder.key,
                    AgentResources { id, agent, supply: &agent.unused() },
                    rivals,
                )
        })
}

/// Whether `amounts`, not yet shown, is something that a framework with strikes must leave to
/// others. A scrap is too, since it strands what is freed beside it.
pub(in crate::engine) fn is_kept_from_hoarder(
    state: &State,
    framework: &Framework,
    id: &AgentId,
    amounts: &Quantities,
) -> bool {
    let is_scrap = || !amounts.can_run_a_task() && state.indexes().has_other_than(framework.key);
    framework.penalty.strikes() > 0 && is_scrap()
        || framework.is_restricted() && is_contended(state, framework, id, amounts, Rivals::WithDemand)
}

fn holds_up_group(state: &State, holder: &Framework, cost: &Quantities, rivals: Rivals) -> bool {
    let own = &state.groups().node(holder.node()).load;
    state.groups().lineage(holder.node()).filter(|node| node.is_group()).any(|group| {
        let left = group.headroom();
        let has_idle_member = rivals == Rivals::All && group.load.eligible > own.eligible;
        (group.load.with_demand > own.with_demand || has_idle_member && is_exhausted(&left))
            && !(cost * 2).is_within(&left)
    })
}

/// Whether a framework other than `holder` has headroom for the resources, and has not just declined there.
fn might_be_used(state: &State, holder: FrameworkKey, resources: AgentResources<'_>, rivals: Rivals) -> bool {
    let (indexes, is_rival) =
        (state.indexes(), |other: &&Framework| other.key != holder && !other.penalty.is_running());
    let managed = indexes.round_robin.iter().map(|(_, key)| &state[*key]);
    let managed = managed.filter(|other| rivals == Rivals::All || other.demand.is_present());
    let mut others = managed.chain(indexes.unmanaged.iter().map(|key| &state[*key])).filter(is_rival);
    others.any(|other| {
        other.open_roles().any(|role| {
            visible(state, other, role, resources).is_some_and(|amounts| {
                other
                    .declines
                    .get(resources.id, role)
                    .is_none_or(|decline| !decline.refuses(&amounts, state.now()))
            })
        })
    })
}
