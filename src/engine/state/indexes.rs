//! The orders and sets of frameworks that spare a decision from looking at them all.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::framework::Framework;
use super::relist::relist;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::tuning::SCAN;

#[derive(Debug, Default, PartialEq)]
pub(in crate::engine) struct Indexes {
    /// The eligible frameworks. By when their turn is due.
    pub round_robin: BTreeSet<(Instant, FrameworkKey)>,
    /// Those of them that only a turn brings to some agents.
    depending_on_turns: BTreeSet<(Instant, FrameworkKey)>,
    /// Observed and bypassing frameworks, which may want offers but cannot be steered.
    pub unmanaged: BTreeSet<FrameworkKey>,
    /// Frameworks that wait to be admitted to their group, by arrival.
    pub admission_queue: BTreeMap<Tick, FrameworkKey>,
    pub with_earmark: BTreeSet<FrameworkKey>,
    /// Eligible frameworks whose tasks' size is unknown, and that have declined only small offers.
    pub undecided: BTreeSet<FrameworkKey>,
    /// Those that are to be revived in the next round.
    pub booked: BTreeSet<FrameworkKey>,
    /// Those with a trial offer, a launch in hand, or a victim that has yet to end.
    pub in_preemption: BTreeSet<FrameworkKey>,
    /// Those that tasks may be preempted for, by their next review: those that want more, and the rest.
    reviews: [BTreeSet<(Instant, FrameworkKey)>; 2],
    deadlines: BTreeSet<(Instant, FrameworkKey)>,
}

impl Indexes {
    pub(super) fn update(&mut self, framework: &mut Framework, is_eligible: bool) {
        let key = framework.key;
        let position = framework.turn.due().filter(|_| is_eligible);
        relist(&mut self.round_robin, key, &mut framework.listed_position, position);
        let position = position.filter(|_| framework.depends_on_turns());
        relist(&mut self.depending_on_turns, key, &mut framework.listed_turn, position);
        let deadline = framework.next_deadline();
        relist(&mut self.deadlines, key, &mut framework.listed_deadline, deadline);
        for (line, review) in framework.next_review().into_iter().enumerate() {
            relist(&mut self.reviews[line], key, &mut framework.listed_review[line], review);
        }
        set_membership(&mut self.in_preemption, key, framework.is_in_preemption());
        set_membership(&mut self.unmanaged, key, framework.is_unmanaged());
        set_membership(&mut self.with_earmark, key, !framework.earmarks.all().is_empty());
        set_membership(&mut self.undecided, key, framework.is_undecided());
        set_membership(&mut self.booked, key, framework.calls.booking().is_some());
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

    /// Those whose turn is due, the longest due first. To one that is ranked on every agent a turn adds only a
    /// look at what is too small for it, so a crowd of those is not searched to its end.
    pub(in crate::engine) fn turns_due_by(&self, now: Instant) -> impl Iterator<Item = FrameworkKey> {
        let beyond = self.round_robin.iter().skip(SCAN).take(1);
        let beyond = beyond.flat_map(|from| self.depending_on_turns.range(from..));
        let line = self.round_robin.iter().take(SCAN).chain(beyond);
        line.take_while(move |(due, _)| *due <= now).map(|(_, key)| *key)
    }

    /// The first of each line.
    pub(in crate::engine) fn next_reviews(&self) -> impl DoubleEndedIterator<Item = (Instant, FrameworkKey)> {
        self.reviews.iter().filter_map(|line| line.first().copied())
    }

    /// Whether any other framework is eligible.
    pub(in crate::engine) fn has_other_than(&self, key: FrameworkKey) -> bool {
        self.round_robin.iter().any(|(_, other)| *other != key)
    }

    /// From scratch, with eligibility as it was last seen.
    #[cfg(test)]
    pub(super) fn rebuild<'a>(frameworks: impl Iterator<Item = &'a Framework>) -> Self {
        let mut rebuilt = Self::default();
        for framework in frameworks {
            let key = framework.key;
            let position = framework.turn.due().filter(|_| framework.takes_turns()).map(|due| (due, key));
            rebuilt.round_robin.extend(position);
            rebuilt.depending_on_turns.extend(position.filter(|_| framework.depends_on_turns()));
            rebuilt.undecided.extend(framework.is_undecided().then_some(key));
            rebuilt.booked.extend(framework.calls.booking().map(|_| key));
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
