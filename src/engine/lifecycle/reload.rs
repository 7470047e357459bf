//! Applies a new policy, or the old one to a new size of cluster, step by step.

use crate::engine::ids::FrameworkKey;
use crate::engine::reason::Reason;
use crate::engine::state::{Framework, Node, NodeKey, State};
use crate::engine::steering::Steering;
use crate::engine::stride::next_few;
use crate::engine::tuning::FEW;
use crate::engine::{lifecycle, offers};
use crate::model::Mode;
use crate::policy::Policy;

#[derive(Default)]
pub(crate) struct PolicyRollout {
    phase: Option<Phase>,
    /// Whether frameworks may change their groups, which only the size of the cluster cannot cause.
    may_regroup: bool,
}

/// In order, each with what it has left to do.
enum Phase {
    Agents {
        done: usize,
    },
    Groups(Vec<NodeKey>),
    /// The first to arrive is last.
    Frameworks(Vec<FrameworkKey>),
    Offers(Vec<FrameworkKey>),
}

impl PolicyRollout {
    pub(crate) fn is_pending(&self) -> bool {
        self.phase.is_some()
    }

    pub(crate) fn set_policy(&mut self, state: &mut State, policy: Policy) {
        let old = state.set_policy(policy);
        self.start(state, true);
        if !(old.agents.is_empty() && state.policy().agents.is_empty()) {
            self.phase = Some(Phase::Agents { done: 0 });
        }
    }

    pub(crate) fn set_mode_switch(&mut self, state: &mut State, mode: Option<Mode>) {
        state.set_mode_switch(mode);
        self.start(state, true);
    }

    /// The cluster has grown or shrunk.
    pub(crate) fn resize(&mut self, state: &mut State) {
        self.start(state, false);
    }

    pub(crate) fn step(&mut self, state: &mut State, steering: &Steering) {
        let Some(phase) = &mut self.phase else { return };
        match phase {
            Phase::Agents { done } => {
                let policy = state.policy().clone();
                if !state.agents_mut().apply_policy(&policy, done) {
                    *phase = Phase::Groups(state.groups().group_keys());
                }
            }
            Phase::Groups(groups) if !groups.is_empty() => {
                for group in next_few(groups, FEW) {
                    state.apply_group_settings(group);
                }
            }
            Phase::Groups(_) => *phase = Phase::Frameworks(latest_first(state.frameworks())),
            Phase::Frameworks(keys) if !keys.is_empty() => {
                for key in next_few(keys, FEW) {
                    if state.get(key).is_some() {
                        lifecycle::apply_rule(&mut state.edit(key));
                    }
                }
            }
            Phase::Frameworks(_) => {
                *phase = Phase::Offers(state.keys());
                state.set_regrouping(false);
                requeue_surplus(state);
                lifecycle::admit_queued(state);
            }
            Phase::Offers(keys) if !keys.is_empty() => {
                let reason = if self.may_regroup { Reason::PolicyChanged } else { Reason::OverLimit };
                for key in next_few(keys, FEW) {
                    if state.get(key).is_some() {
                        review_offers(state, steering, key, reason);
                    }
                }
            }
            Phase::Offers(_) => {
                *self = Self::default();
                state.request_round();
            }
        }
    }

    fn start(&mut self, state: &mut State, may_regroup: bool) {
        state.adopt_cluster_total();
        self.may_regroup |= may_regroup;
        state.set_regrouping(self.may_regroup);
        if !matches!(self.phase, Some(Phase::Agents { .. })) {
            self.phase = Some(Phase::Groups(state.groups().group_keys()));
        }
    }
}

fn review_offers(state: &mut State, steering: &Steering, key: FrameworkKey, reason: Reason) {
    let now = state.now();
    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    framework.agent_notes.prune(now, framework.rule.settings.max_refuse);
    if framework.offers.has_shown() {
        framework.offers.watch.check_at(Some(now));
    }
    offers::reclaim_excess(&mut edit, key, reason);
    offers::dispatch(&mut edit, steering);
}

/// Where a group has more frameworks than it may, the last of those that run nothing queue up again.
fn requeue_surplus(state: &mut State) {
    if !state.groups().has_overfull() {
        return;
    }
    let is_surplus = |state: &State, framework: &Framework| {
        framework.standing.is_admitted()
            && framework.ledger.usage().is_zero()
            && state.groups().ceilings(framework.first_member().node()).any(Node::is_overfull)
    };
    for key in latest_first(state.frameworks().filter(|framework| is_surplus(state, framework))) {
        if is_surplus(state, &state[key]) {
            state.edit(key).framework_mut().standing.give_up_place();
        }
    }
}

fn latest_first<'a>(frameworks: impl Iterator<Item = &'a Framework>) -> Vec<FrameworkKey> {
    let mut by_arrival: Vec<_> = frameworks.map(|framework| (framework.arrived, framework.key)).collect();
    by_arrival.sort_unstable();
    by_arrival.into_iter().rev().map(|(_, key)| key).collect()
}
