//! Applies a new policy, or the old one to a new size of cluster, step by step.

use super::chores::STRIDE;
use super::tree::{Node, NodeKey};
use super::{Engine, Key, Reason};
use crate::policy::Policy;

/// A framework or a group costs about as much as this many agents.
const FEW: usize = STRIDE / 8;

pub(super) struct Replant {
    /// If so, offers wait until all have moved, since a group that is half filled has too much headroom.
    may_regroup: bool,
    phase: Phase,
}

enum Phase {
    Agents(usize),
    Groups(Vec<NodeKey>),
    /// The first to arrive is last.
    Frameworks(Vec<Key>),
    Offers(Vec<Key>),
}

impl Engine {
    /// Takes effect as [`Self::work`] is called.
    pub(crate) fn set_policy(&mut self, policy: Policy) {
        let old = std::mem::replace(&mut self.policy, policy.into());
        self.replant(true);
        if !(old.agents.is_empty() && self.policy.agents.is_empty()) {
            self.chores.replant = Some(Replant { may_regroup: true, phase: Phase::Agents(0) });
        }
    }

    pub(super) fn replant(&mut self, may_regroup: bool) {
        self.tree.set_total(self.cluster.total().clone());
        self.chores.replant = Some(match self.chores.replant.take() {
            Some(earlier @ Replant { phase: Phase::Agents(_), .. }) => earlier,
            earlier => Replant {
                may_regroup: may_regroup || earlier.is_some_and(|earlier| earlier.may_regroup),
                phase: Phase::Groups(self.tree.group_keys()),
            },
        });
    }

    pub(super) fn is_regrouping(&self) -> bool {
        let replant = self.chores.replant.as_ref();
        replant.is_some_and(|replant| replant.may_regroup && !matches!(replant.phase, Phase::Offers(_)))
    }

    pub(super) fn replant_step(&mut self) {
        let Some(replant) = &mut self.chores.replant else { return };
        match &mut replant.phase {
            Phase::Agents(cursor) => {
                if !self.cluster.apply_policy(&self.policy, cursor) {
                    replant.phase = Phase::Groups(self.tree.group_keys());
                }
            }
            Phase::Groups(groups) if !groups.is_empty() => {
                next_few(groups).into_iter().for_each(|group| self.tree.retune(group, &self.policy));
            }
            Phase::Groups(_) => {
                let mut keys: Vec<_> = self.frameworks.iter().map(|(key, f)| (f.arrived, key)).collect();
                keys.sort_unstable();
                replant.phase = Phase::Frameworks(keys.into_iter().rev().map(|(_, key)| key).collect());
            }
            Phase::Frameworks(keys) if !keys.is_empty() => {
                for key in next_few(keys) {
                    self.frameworks.contains_key(key).then(|| self.place(key));
                }
            }
            Phase::Frameworks(_) => {
                replant.phase = Phase::Offers(self.frameworks.keys().collect());
                self.requeue_surplus();
                self.admit_queued();
            }
            Phase::Offers(keys) if !keys.is_empty() => {
                let reason = if replant.may_regroup { Reason::PolicyChanged } else { Reason::OverLimit };
                for key in next_few(keys) {
                    self.frameworks.contains_key(key).then(|| self.review_offers(key, reason));
                }
            }
            Phase::Offers(_) => (self.chores.replant, self.sweep_at) = (None, self.now),
        }
    }

    fn review_offers(&mut self, key: Key, reason: Reason) {
        let framework = &mut self.frameworks[key];
        framework.demand.tidy(self.now, framework.settings.max_refuse);
        framework.tray.inspect_at = framework.tray.inspect_at.and(Some(self.now));
        self.reclaim_excess(key, reason);
        self.present(key);
    }

    /// Where a group has more frameworks than it may, the last of those that run nothing line up again.
    fn requeue_surplus(&mut self) {
        let is_surplus = |engine: &Self, key: Key| {
            let framework = &engine.frameworks[key];
            framework.admitted
                && framework.ledger.usage().is_zero()
                && engine.tree.lineage(framework.node).any(Node::is_overfull)
        };
        let has_surplus = self.tree.groups().any(Node::is_overfull);
        let keys = self.frameworks.iter().filter(|(key, _)| has_surplus && is_surplus(self, *key));
        let mut keys: Vec<_> = keys.map(|(key, framework)| (framework.arrived, key)).collect();
        keys.sort_unstable();
        for (arrived, key) in keys.into_iter().rev() {
            if is_surplus(self, key) {
                self.frameworks[key].admitted = false;
                self.queue.insert(arrived, key);
                self.refresh(key);
            }
        }
    }
}

fn next_few<T>(rest: &mut Vec<T>) -> Vec<T> {
    std::iter::from_fn(|| rest.pop()).take(FEW).collect()
}
