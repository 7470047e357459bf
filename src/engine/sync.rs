//! Takes in the master's own account of the cluster, step by step, to heal where the streams drift.

mod frameworks;
mod reservations;
pub(super) mod status;

use std::ops::Bound::{Excluded, Unbounded};

use super::accounting::unseen;
use super::ids::{FrameworkKey, Tick};
use super::lifecycle;
use super::lifecycle::reload::PolicyRollout;
use super::output::{Effect, Wanted};
use super::state::State;
use super::steering::Steering;
use super::stride::next_few;
use super::tuning::{FRAMEWORK_EFFORT, STRIDE};
use crate::model::{AgentId, FrameworkId, Resource, Snapshot};
use reservations::Asked;

#[derive(Default)]
pub(super) struct SnapshotSync {
    /// When the snapshot that is on its way was asked for.
    asked: Option<Tick>,
    /// When the last one that was taken in was asked for.
    asked_before: Tick,
    intake: Option<Box<Intake>>,
    /// Whether a snapshot has yet been taken while tasks ran, which shows whether ACLs hide them.
    has_tried_tasks: bool,
    dormant: reservations::Dormant,
}

struct Intake {
    snapshot: Box<Snapshot>,
    asked: Tick,
    phase: Phase,
    /// The agents that have reservations or volumes.
    with_reservations: Vec<AgentId>,
}

/// In order, each with what it has left to do.
enum Phase {
    Agents {
        done: usize,
    },
    UnlistedAgents {
        left: usize,
    },
    NewFrameworks {
        after: Option<FrameworkId>,
    },
    Frameworks(Vec<FrameworkKey>),
    Excess(Vec<FrameworkKey>),
    /// Even freeing a snapshot takes too long for one step.
    Free,
}

impl SnapshotSync {
    pub(super) fn is_pending(&self) -> bool {
        self.intake.is_some()
    }

    pub(super) fn expect(&mut self, state: &mut State) {
        self.asked = Some(state.tick());
        state.note_snapshot_requested();
    }

    pub(super) fn receive(&mut self, state: &mut State, snapshot: Option<Box<Snapshot>>) {
        let Some((asked, mut snapshot)) = self.asked.take().zip(snapshot) else {
            return state.note_snapshot_failed();
        };
        if !self.has_tried_tasks && snapshot.agents.values().any(|agent| agent.is_busy) {
            self.has_tried_tasks = !snapshot.is_survey;
            if snapshot.is_survey {
                state.emit(Effect::SnapshotWanted(Wanted::TasksSometime));
            }
        }
        state.set_allocator(snapshot.flags.clone(), std::mem::take(&mut snapshot.quotas));
        state.agents_mut().begin_snapshot();
        let phase = Phase::Agents { done: 0 };
        self.intake = Some(Intake { snapshot, asked, phase, with_reservations: Vec::new() }.into());
    }

    pub(super) fn step(&mut self, state: &mut State, steering: &Steering, rollout: &mut PolicyRollout) {
        let Some(intake) = &mut self.intake else { return };
        let Intake { snapshot, asked, phase, with_reservations } = &mut **intake;
        match phase {
            Phase::Agents { done } if *done < snapshot.agents.len() => {
                let policy = state.policy().clone();
                let now = state.now();
                for (id, listed) in snapshot.agents.as_slice()[*done..].iter().take(STRIDE) {
                    state.agents_mut().load(id, listed, snapshot.region.as_deref(), &policy, now);
                    if !listed.resources.iter().all(Resource::is_plain) {
                        with_reservations.push(id.clone());
                    }
                }
                *done += STRIDE;
            }
            Phase::Agents { .. } => *phase = Phase::UnlistedAgents { left: state.agents().size() },
            Phase::UnlistedAgents { left: left @ 1.. } => state.agents_mut().drop_unlisted(snapshot, left),
            Phase::UnlistedAgents { .. } => {
                state.agents_mut().end_snapshot();
                *phase = Phase::NewFrameworks { after: None };
            }
            Phase::NewFrameworks { after } => {
                let rest = snapshot.frameworks.range((after.take().map_or(Unbounded, Excluded), Unbounded));
                for (id, _) in rest.take(STRIDE / FRAMEWORK_EFFORT) {
                    if !state.was_just_removed(id) {
                        lifecycle::find_or_add(state, id);
                    }
                    *after = Some(id.clone());
                }
                if after.is_none() {
                    *phase = Phase::Frameworks(keys_to_pop(state));
                }
            }
            Phase::Frameworks(keys) if !keys.is_empty() => {
                let mut effort = 0;
                while effort < STRIDE
                    && let Some(key) = keys.pop()
                {
                    effort += FRAMEWORK_EFFORT + frameworks::merge(state, key, snapshot, *asked);
                }
            }
            Phase::Frameworks(_) => {
                let asked = Asked { this: *asked, before: std::mem::replace(&mut self.asked_before, *asked) };
                reservations::merge(state, snapshot, with_reservations, asked, &mut self.dormant);
                // What ran on an agent that has yet to come back is known only if the gate saw it start.
                state.note_snapshot(snapshot.is_complete());
                if snapshot.recovering.is_empty() {
                    state.blind_spots_mut().saw_all = Some(state.now());
                }
                if snapshot.recovering.is_empty() && !state.knows_all_agents() {
                    state.emit(Effect::SnapshotWanted(Wanted::Tasks));
                }
                if state.groups().total() != state.agents().in_service() {
                    rollout.resize(state);
                }
                lifecycle::admit_queued(state);
                *phase = Phase::Excess(keys_to_pop(state));
            }
            Phase::Excess(keys) if !keys.is_empty() => {
                for key in next_few(keys, STRIDE / FRAMEWORK_EFFORT) {
                    frameworks::deal_with_excess(state, steering, key);
                }
            }
            Phase::Excess(_) => *phase = Phase::Free,
            Phase::Free if snapshot.recovering.is_empty() && unseen::has_departed(state, snapshot) => {
                unseen::settle_next_departed(state, snapshot);
            }
            Phase::Free if snapshot.agents.is_empty() => self.intake = None,
            Phase::Free => snapshot.agents.truncate(snapshot.agents.len().saturating_sub(STRIDE)),
        }
    }
}

fn keys_to_pop(state: &State) -> Vec<FrameworkKey> {
    let mut keys = state.keys();
    keys.reverse();
    keys
}
