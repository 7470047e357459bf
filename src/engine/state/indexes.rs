//! The orders and sets of frameworks that spare a decision from looking at them all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::framework::Framework;
use super::relist::relist;
use crate::engine::ids::{FrameworkKey, Tick};

#[derive(Debug, Default, PartialEq)]
pub(in crate::engine) struct Indexes {
    pub eligible: BTreeSet<FrameworkKey>,
    pub gate_suppressed: BTreeSet<FrameworkKey>,
    /// Observed and bypassing frameworks, which may want offers but cannot be steered.
    pub unmanaged: BTreeSet<FrameworkKey>,
    /// Frameworks that wait to be admitted to their group, by arrival.
    pub admission_queue: BTreeMap<Tick, FrameworkKey>,
    pub with_earmark: BTreeSet<FrameworkKey>,
    /// Those with a trial offer, a launch in hand, or a victim that has yet to end.
    pub in_preemption: BTreeSet<FrameworkKey>,
    /// Those that tasks may be preempted for, by their next review: those that want more, and the rest.
    reviews: [BTreeSet<(Instant, FrameworkKey)>; 2],
    deadlines: BTreeSet<(Instant, FrameworkKey)>,
}

impl Indexes {
    pub(super) fn update(&mut self, framework: &mut Framework) {
        let key = framework.key;
        set_membership(&mut self.eligible, key, framework.is_eligible());
        set_membership(&mut self.gate_suppressed, key, !framework.calls.gate_suppressed.is_empty());
        let deadline = framework.next_deadline();
        relist(&mut self.deadlines, key, &mut framework.listed_deadline, deadline);
        for (line, review) in framework.next_review().into_iter().enumerate() {
            relist(&mut self.reviews[line], key, &mut framework.listed_review[line], review);
        }
        set_membership(&mut self.in_preemption, key, framework.is_in_preemption());
        set_membership(&mut self.unmanaged, key, framework.is_unmanaged());
        set_membership(&mut self.with_earmark, key, !framework.earmarks.all().is_empty());
        if framework.is_queued() {
            self.admission_queue.insert(framework.arrived, key);
        } else {
            self.admission_queue.remove(&framework.arrived);
        }
    }

    /// A framework with no session is in no other index.
    pub(super) fn remove(&mut self, framework: &mut Framework) {
        relist(&mut self.deadlines, framework.key, &mut framework.listed_deadline, None);
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    pub(super) fn due_by(&self, now: Instant) -> impl Iterator<Item = FrameworkKey> {
        self.deadlines.iter().take_while(move |(at, _)| *at <= now).map(|(_, key)| *key)
    }

    pub(in crate::engine) fn has_any_to_steer(&self) -> bool {
        !self.eligible.is_empty() || !self.gate_suppressed.is_empty()
    }

    /// The first of each line.
    pub(in crate::engine) fn next_reviews(&self) -> impl DoubleEndedIterator<Item = (Instant, FrameworkKey)> {
        self.reviews.iter().filter_map(|line| line.first().copied())
    }

    /// Whether any other framework is eligible.
    pub(in crate::engine) fn has_other_than(&self, key: FrameworkKey) -> bool {
        self.eligible.iter().any(|other| *other != key)
    }

    /// From scratch, with eligibility as it was last seen.
    #[cfg(test)]
    pub(super) fn rebuild<'a>(frameworks: impl Iterator<Item = &'a Framework>) -> Self {
        let mut rebuilt = Self::default();
        for framework in frameworks {
            let key = framework.key;
            rebuilt.eligible.extend(framework.is_eligible().then_some(key));
            rebuilt.gate_suppressed.extend(framework.calls.gate_suppressed.first().map(|_| key));
            rebuilt.unmanaged.extend(framework.is_unmanaged().then_some(key));
            rebuilt.admission_queue.extend(framework.is_queued().then_some((framework.arrived, key)));
            rebuilt.with_earmark.extend(framework.earmarks.all().first().map(|_| key));
            rebuilt.in_preemption.extend(framework.is_in_preemption().then_some(key));
            for (line, review) in rebuilt.reviews.iter_mut().zip(framework.next_review()) {
                line.extend(review.map(|at| (at, key)));
            }
            rebuilt.deadlines.extend(framework.next_deadline().map(|deadline| (deadline, key)));
        }
        rebuilt
    }
}

fn set_membership(set: &mut BTreeSet<FrameworkKey>, key: FrameworkKey, is_member: bool) {
    if is_member {
        set.insert(key);
    } else {
        set.remove(&key);
    }
}
