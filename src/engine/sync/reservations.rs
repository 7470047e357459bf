//! Checks who owns which reservations and volumes against what the agents have.

use std::collections::BTreeMap;
use std::time::Instant;

use crate::engine::calls::in_flight::InFlightCall;
use crate::engine::ids::Tick;
use crate::engine::state::{Framework, Holdings, State};
use crate::engine::tuning::LONGEST_ABSENCE;
use crate::model::{AgentId, FrameworkId, Resource, Snapshot};

/// By agent, the reservations and volumes that have no owner yet.
type Unowned<'a> = BTreeMap<&'a AgentId, Holdings>;

/// What frameworks owned on agents that the master has given up. It costs them nothing, unless the agent comes back.
#[derive(Default)]
pub(super) struct Dormant(Vec<Lost>);

struct Lost {
    owner: FrameworkId,
    agent: AgentId,
    owned: Vec<Resource>,
    since: Instant,
}

/// When this snapshot was asked for, and when the one before it was.
pub(super) struct Asked {
    pub this: Tick,
    pub before: Tick,
}

/// Drops the reservations and volumes that are gone, and adopts those that a label assigns.
pub(super) fn merge(
    state: &mut State,
    snapshot: &Snapshot,
    with_reservations: &[AgentId],
    asked: Asked,
    dormant: &mut Dormant,
) {
    let mut unowned: Unowned<'_> =
        with_reservations.iter().map(|id| (id, Holdings::existing(&snapshot.agents[id].resources))).collect();
    dormant.wake(state, snapshot);
    // The master answers an ACCEPT before it has authorized it, so the first snapshot after that may lack its outcome.
    confirm_owners(state, snapshot, &mut unowned, asked.before, dormant);
    adopt_by_label(state, snapshot, &mut unowned, asked.this);
}

impl Dormant {
    fn wake(&mut self, state: &mut State, snapshot: &Snapshot) {
        for lost in std::mem::take(&mut self.0) {
            match state.by_id().get(&lost.owner).copied() {
                Some(key) if snapshot.agents.contains_key(&lost.agent) => {
                    let own_again = |held: &mut Holdings| lost.owned.iter().for_each(|part| held.own(part));
                    state.edit(key).framework_mut().ledger.alter_reservations(&lost.agent, own_again);
                }
                _ if state.now() < lost.since + LONGEST_ABSENCE => self.0.push(lost),
                _ => {}
            }
        }
    }
}

fn confirm_owners(
    state: &mut State,
    snapshot: &Snapshot,
    unowned: &mut Unowned<'_>,
    asked: Tick,
    dormant: &mut Dormant,
) {
    let now = state.now();
    let owners =
        state.frameworks().filter(|owner| owner.ledger.has_reservations() && is_settled(owner, asked));
    let mut owners: Vec<_> = owners.map(|owner| owner.key).collect();
    // Where two share a reservation, the one that acted last is the one whose call failed or gave it up.
    owners.sort_by_key(|key| state[*key].sync.converted);
    for key in owners {
        let mut edit = state.edit(key);
        for id in &edit.framework().ledger.agents_with_reservations() {
            if snapshot.recovering.contains(id) {
                continue;
            }
            if !snapshot.agents.contains_key(id) {
                let owned = edit.framework().ledger.holdings(id).map(Holdings::owned).unwrap_or_default();
                dormant.0.push(Lost {
                    owner: edit.framework().id.clone(),
                    agent: id.clone(),
                    owned,
                    since: now,
                });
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
