//! Checks who owns which reservations and volumes against what the agents have.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::engine::ids::Tick;
use crate::engine::state::{Framework, Holdings, InFlightCall, State};
use crate::engine::tuning::LONGEST_ABSENCE;
use crate::model::{AgentId, FrameworkId, Snapshot};

/// By agent, the reservations and volumes that have no owner yet.
type Unowned<'a> = BTreeMap<&'a AgentId, Holdings>;

/// Drops the reservations and volumes that are gone, and adopts those that a label assigns.
pub(super) fn merge(
    state: &mut State,
    snapshot: &Snapshot,
    with_reservations: &[AgentId],
    asked: Tick,
    absent_agents: &mut BTreeMap<AgentId, Instant>,
) {
    let mut unowned: Unowned<'_> =
        with_reservations.iter().map(|id| (id, Holdings::existing(&snapshot.agents[id].resources))).collect();
    confirm_owners(state, snapshot, &mut unowned, asked, absent_agents);
    adopt_by_label(state, snapshot, &mut unowned, asked);
}

fn confirm_owners(
    state: &mut State,
    snapshot: &Snapshot,
    unowned: &mut Unowned<'_>,
    asked: Tick,
    absent_agents: &mut BTreeMap<AgentId, Instant>,
) {
    let (now, absent_before) = (state.now(), std::mem::take(absent_agents));
    let owners =
        state.frameworks().filter(|owner| owner.ledger.has_reservations() && is_settled(owner, asked));
    let mut owners: Vec<_> = owners.map(|owner| owner.key).collect();
    // Where two share a reservation, the one that acted last is the one whose call failed or gave it up.
    owners.sort_by_key(|key| state[*key].sync.converted);
    for key in owners {
        let mut edit = state.edit(key);
        for id in &edit.framework().ledger.agents_with_reservations() {
            if !snapshot.agents.contains_key(id) {
                let since = absent_before.get(id).copied().unwrap_or(now);
                absent_agents.insert(id.clone(), since);
                if now < since + LONGEST_ABSENCE {
                    continue;
                }
            }
            let mut nothing = Holdings::default();
            let there = unowned.get_mut(id).unwrap_or(&mut nothing);
            edit.framework_mut().ledger.alter_reservations(id, |held| held.keep_owned_within(there));
        }
    }
}

fn adopt_by_label(state: &mut State, snapshot: &Snapshot, unowned: &mut Unowned<'_>, asked: Tick) {
    for (id, there) in unowned {
        let reservations = snapshot.agents[*id].resources.iter().filter_map(|part| part.reservation.as_ref());
        for (_, value) in reservations.flat_map(|reservation| &reservation.labels) {
            let named = state.by_id().get(&FrameworkId::from(value.as_str())).copied();
            let Some(key) = named.filter(|key| is_settled(&state[*key], asked)) else { continue };
            state.edit(key).framework_mut().ledger.alter_reservations(id, |held| {
                held.adopt(there, |reservation| reservation.labels.iter().any(|(_, other)| other == value));
            });
        }
    }
}

/// Whether the snapshot shows the outcome of all that the framework has asked for.
fn is_settled(framework: &Framework, asked: Tick) -> bool {
    framework.sync.converted < asked && !matches!(framework.in_flight, Some(InFlightCall::Response(_)))
}
