//! Every scan of frameworks or agents for a decision. Each stops after [`SCAN`] entries.

use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::state::{Agent, Framework, ShownOffer, State};
use crate::engine::tuning::SCAN;
use crate::model::AgentId;

/// Roughly the best claim first.
pub(super) fn with_demand(state: &State) -> impl Iterator<Item = &Framework> {
    state.groups().candidates().iter().map(|key| &state[*key])
}

/// Those that have gone longest without a turn.
pub(super) fn longest_waiting(state: &State) -> impl Iterator<Item = &Framework> {
    state.indexes().round_robin.iter().take(SCAN).map(|(_, key)| &state[*key])
}

/// The head of the round robin, and a stretch from `cursor` on that covers the rest in time. Also
/// returns where the next stretch starts.
pub(super) fn next_turns(state: &State, cursor: Tick) -> (impl Iterator<Item = &Framework>, Tick) {
    let round_robin = &state.indexes().round_robin;
    let head = round_robin.iter().take(SCAN / 2);
    // Not `next_back`, which would walk in from the end of the whole round.
    let start = head.clone().max().map_or(cursor, |(position, _)| cursor.max(*position));
    let stretch = round_robin.range((start, FrameworkKey::default())..).take(SCAN / 2);
    let next = stretch.clone().nth(SCAN / 2 - 1).map(|(position, _)| *position).unwrap_or_default();
    (head.chain(stretch).map(|(_, key)| &state[*key]), next)
}

/// Those that have never launched, and have declined only small offers.
pub(in crate::engine) fn undecided(state: &State) -> impl Iterator<Item = &Framework> {
    longest_waiting(state).filter(|framework| framework.need().is_none() && framework.demand.is_undecided())
}

pub(super) fn unmanaged(state: &State) -> impl Iterator<Item = &Framework> {
    state.indexes().unmanaged.iter().take(SCAN).map(|key| &state[*key])
}

pub(in crate::engine) fn with_earmark(state: &State) -> impl Iterator<Item = &Framework> {
    state.indexes().with_earmark.iter().take(SCAN).map(|key| &state[*key])
}

pub(super) fn open_agents(state: &State) -> impl Iterator<Item = (&AgentId, &Agent)> {
    state.agents().open_agents().take(SCAN)
}

pub(super) fn shown_offers(framework: &Framework) -> impl Iterator<Item = &ShownOffer> {
    framework.offers.shown().take(SCAN)
}
