//! Whether holding an offer keeps anything from anybody.

use super::resources::{AgentResources, visible};
use crate::engine::state::{Framework, Node, State, is_exhausted};
use crate::engine::tuning::ALLOCATION_WAIT;
use crate::model::{AgentId, Quantities};

/// The strongest interest that another framework has in an offer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::engine) enum Contention {
    None,
    /// It could use the offer, but gets to see others.
    Idle,
    /// It has seen nothing for a while, and may have new work.
    Turn,
    /// It has asked for offers, or takes all that it gets.
    Appetite,
}

/// The interest of those who might use the agent, or wait for the group headroom that `cost` takes up.
pub(in crate::engine) fn contention(
    state: &State,
    holder: &Framework,
    id: &AgentId,
    cost: &Quantities,
) -> Contention {
    let mut strongest = in_groups(state, holder, cost);
    if state.agents().get(id).is_some_and(|agent| agent.is_earmarked_against(holder.key)) {
        return Contention::Appetite;
    }
    for other in others(state, holder) {
        let interest = interest_of(state, other, holder);
        if interest > strongest && might_use(state, other, id) {
            strongest = interest;
        }
    }
    strongest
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
    let is_wanted = || {
        let own = &state.groups().node(framework.node()).load;
        let may_want = |other: &Framework| other.demand.is_present() || !other.takes_turns();
        tight_groups(state, framework, amounts).any(|group| group.load.with_demand > own.with_demand)
            || state.agents().get(id).is_some_and(|agent| agent.is_earmarked_against(framework.key))
            || others(state, framework).any(|other| may_want(other) && might_use(state, other, id))
    };
    framework.penalty.strikes() > 0 && is_scrap() || framework.is_restricted() && is_wanted()
}

fn others<'a>(state: &'a State, holder: &Framework) -> impl Iterator<Item = &'a Framework> {
    let keys = state.indexes().round_robin.iter().map(|(_, key)| key).chain(&state.indexes().unmanaged);
    let holder = holder.key;
    keys.map(|key| &state[*key]).filter(move |other| other.key != holder && !other.penalty.is_running())
}

fn interest_of(state: &State, other: &Framework, holder: &Framework) -> Contention {
    match other.session() {
        // Nothing is known of one that goes around the gate.
        None if holder.keeps_offers(state.now()) => Contention::Turn,
        None => Contention::Appetite,
        Some(_) if other.demand.has_appetite() => Contention::Appetite,
        Some(_) if other.turn.due().is_some_and(|due| due + ALLOCATION_WAIT <= state.now()) => {
            Contention::Turn
        }
        Some(_) => Contention::Idle,
    }
}

fn in_groups(state: &State, holder: &Framework, cost: &Quantities) -> Contention {
    let own = &state.groups().node(holder.node()).load;
    let interests = tight_groups(state, holder, cost).map(|group| match &group.load {
        load if load.candidates > own.candidates => Contention::Appetite,
        load if load.with_demand > own.with_demand => Contention::Turn,
        load if load.eligible > own.eligible && is_exhausted(&group.headroom()) => Contention::Turn,
        _ => Contention::None,
    });
    interests.max().unwrap_or(Contention::None)
}

/// The groups above the holder that have no headroom for `cost` twice over.
fn tight_groups<'a>(
    state: &'a State,
    holder: &Framework,
    cost: &Quantities,
) -> impl Iterator<Item = &'a Node> {
    let twice = cost * 2;
    state
        .groups()
        .ceilings(holder.node())
        .filter(move |node| node.is_group() && !twice.is_within(&node.headroom()))
}

/// Whether it has headroom for what no task uses on the agent, and has not just declined there.
fn might_use(state: &State, other: &Framework, id: &AgentId) -> bool {
    let Some(agent) = state.agents().get(id) else { return false };
    let resources = AgentResources { id, agent, supply: &agent.unused() };
    other.open_roles().any(|role| {
        let last = other.declines.get(id, role);
        visible(state, other, role, resources)
            .is_some_and(|amounts| last.is_none_or(|last| !last.refuses(&amounts, state.now())))
    })
}
