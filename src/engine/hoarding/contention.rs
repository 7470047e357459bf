//! Whether holding an offer keeps anything from anybody.

use crate::engine::demand::Wants;
use crate::engine::shares::Place;
use crate::engine::state::{Framework, List, Member, Node, State, is_exhausted};
use crate::model::{AgentId, Quantities};

/// The strongest interest that another framework has in an offer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Contention {
    None,
    /// It could use the offer, but gets to see others.
    Idle,
    /// It has seen nothing for a while, and may have new work.
    Turn,
    /// It has asked for offers, or takes all that it gets.
    Demand,
}

/// The interest of those who might use the agent, or wait for the group headroom that `cost` takes up.
pub(crate) fn contention(state: &State, holder: Member<'_>, id: &AgentId, cost: &Quantities) -> Contention {
    let mut strongest = in_groups(state, holder, cost);
    if state.agents().get(id).is_some_and(|agent| agent.is_held_against(&holder)) {
        return Contention::Demand;
    }
    for other in others(state, holder) {
        let interest = interest_of(state, &other, holder);
        if interest > strongest && might_use(state, other, id) {
            strongest = interest;
        }
    }
    strongest
}

/// Whether `amounts`, not yet shown, is something that a framework with strikes must leave to
/// others. A scrap is too, since it strands what is freed beside it.
pub(crate) fn is_kept_from_hoarder(
    state: &State,
    framework: Member<'_>,
    id: &AgentId,
    amounts: &Quantities,
) -> bool {
    let is_scrap =
        || !amounts.can_run_a_task() && state.listed(List::Eligible).any(|other| other.key != framework.key);
    let is_wanted = || {
        let own = &state.groups().node(framework.node()).load;
        let may_want = |other: Member<'_>| other.demand.wants() != Wants::No || !other.is_eligible();
        tight_groups(state, framework, amounts).any(|group| group.load.with_demand > own.with_demand)
            || state.agents().get(id).is_some_and(|agent| agent.is_held_against(&framework))
            || others(state, framework).any(|other| may_want(other) && might_use(state, other, id))
    };
    framework.penalty.strikes() > 0 && is_scrap() || framework.is_restricted() && is_wanted()
}

fn others<'a>(state: &'a State, holder: Member<'_>) -> impl Iterator<Item = Member<'a>> {
    let holder = holder.key;
    let all = state.listed(List::Eligible).chain(state.listed(List::Unmanaged));
    let others = all.filter(move |other| other.key != holder && !other.penalty.is_running());
    others.flat_map(Framework::members)
}

fn interest_of(state: &State, other: &Framework, holder: Member<'_>) -> Contention {
    match other.session() {
        // Nothing is known of one that goes around the gate.
        None if holder.keeps_offers(state.now()) => Contention::Turn,
        None => Contention::Demand,
        Some(_) if other.demand.wants() == Wants::Surely || other.demand.is_searching() => Contention::Demand,
        Some(_) if has_waited_for_a_look(state, other) => Contention::Turn,
        Some(_) => Contention::Idle,
    }
}

fn has_waited_for_a_look(state: &State, framework: &Framework) -> bool {
    let due = framework.demand.waiting_since().into_iter().chain(framework.demand.next_look()).min();
    due.is_some_and(|due| due + state.flags().allocation_interval <= state.now())
}

fn in_groups(state: &State, holder: Member<'_>, cost: &Quantities) -> Contention {
    let own = &state.groups().node(holder.node()).load;
    let interests = tight_groups(state, holder, cost).map(|group| match &group.load {
        load if load.claiming > own.claiming => Contention::Demand,
        load if load.with_demand > own.with_demand => Contention::Turn,
        load if load.eligible > own.eligible && is_exhausted(&group.headroom()) => Contention::Turn,
        _ => Contention::None,
    });
    interests.max().unwrap_or(Contention::None)
}

/// The groups above the holder that have no headroom for `cost` twice over.
fn tight_groups<'a>(
    state: &'a State,
    holder: Member<'_>,
    cost: &Quantities,
) -> impl Iterator<Item = &'a Node> {
    let twice = cost * 2;
    state
        .groups()
        .ceilings(holder.node())
        .filter(move |node| node.is_group() && !twice.is_within(&node.headroom()))
}

/// Whether it has headroom for what no task uses on the agent, and has not just declined there.
fn might_use(state: &State, other: Member<'_>, id: &AgentId) -> bool {
    let bound = if other.is_enforced() { state.offer_bound(other) } else { Quantities::default() };
    other.fits_in(&bound)
        && Place::all(state, other, id).any(|place| {
            let Some(room) = place.visible(&place.agent.unused()) else { return false };
            let last = other.agent_notes.get(id, place.role);
            last.is_none_or(|last| !last.answer.refuses(&room.within(&bound), state.now()))
        })
}
