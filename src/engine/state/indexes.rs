//! The sets and orders of frameworks that spare a decision from looking at them all.

use std::collections::BTreeSet;
use std::time::Instant;

use super::framework::{Framework, Listing};
use crate::engine::ids::FrameworkKey;

/// A set of frameworks, which `State::listed` gives.
#[derive(Clone, Copy)]
pub(crate) enum List {
    Eligible,
    /// The gate has suppressed one of their roles.
    KeptOut,
    /// Observed and bypassing frameworks, which may want offers but cannot be steered.
    Unmanaged,
    /// They wait for a place in a group that limits its number of frameworks.
    Queued,
    WithEarmark,
    /// They have a trial offer, a launch in hand, or a victim that has yet to end.
    InPreemption,
}

impl List {
    const ALL: [Self; 6] =
        [Self::Eligible, Self::KeptOut, Self::Unmanaged, Self::Queued, Self::WithEarmark, Self::InPreemption];

    pub(super) fn includes(self, framework: &Framework) -> bool {
        match self {
            Self::Eligible => framework.is_eligible(),
            Self::KeptOut => framework.calls.kept_out_since().is_some(),
            Self::Unmanaged => framework.is_unmanaged(),
            Self::Queued => !framework.standing.is_admitted() && framework.is_expected(),
            Self::WithEarmark => !framework.earmarks.all().is_empty(),
            Self::InPreemption => framework.trials.has_any() || framework.losses.has_ending(),
        }
    }
}

type Timetable = BTreeSet<(Instant, FrameworkKey)>;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Indexes {
    lists: [BTreeSet<FrameworkKey>; List::ALL.len()],
    /// Those that tasks may be preempted for, by their next review: those that want more, and the rest.
    reviews: [Timetable; 2],
    deadlines: Timetable,
}

impl Indexes {
    pub(super) fn listing_of(framework: &Framework) -> Listing {
        Listing {
            lists: List::ALL.map(|list| list.includes(framework)),
            reviews: framework.next_review(),
            deadline: framework.next_deadline(),
        }
    }

    pub(super) fn relist(&mut self, key: FrameworkKey, old: &Listing, new: &Listing) {
        for (position, list) in self.lists.iter_mut().enumerate() {
            match (old.lists[position], new.lists[position]) {
                (false, true) => _ = list.insert(key),
                (true, false) => _ = list.remove(&key),
                _ => {}
            }
        }
        for (line, reviews) in self.reviews.iter_mut().enumerate() {
            reschedule(reviews, key, old.reviews[line], new.reviews[line]);
        }
        reschedule(&mut self.deadlines, key, old.deadline, new.deadline);
    }

    pub(super) fn list(&self, list: List) -> &BTreeSet<FrameworkKey> {
        &self.lists[list as usize]
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    pub(super) fn due_by(&self, now: Instant) -> impl Iterator<Item = FrameworkKey> {
        self.deadlines.iter().take_while(move |(at, _)| *at <= now).map(|(_, key)| *key)
    }

    /// The first of each line.
    pub(super) fn next_reviews(&self) -> impl DoubleEndedIterator<Item = (Instant, FrameworkKey)> {
        self.reviews.iter().filter_map(|line| line.first().copied())
    }

    #[cfg(test)]
    pub(super) fn rebuild<'a>(frameworks: impl Iterator<Item = &'a Framework>) -> Self {
        let mut rebuilt = Self::default();
        for framework in frameworks {
            rebuilt.relist(framework.key, &Listing::default(), &Self::listing_of(framework));
        }
        rebuilt
    }
}

fn reschedule(timetable: &mut Timetable, key: FrameworkKey, old: Option<Instant>, new: Option<Instant>) {
    if old == new {
        return;
    }
    if let Some(at) = old {
        timetable.remove(&(at, key));
    }
    if let Some(at) = new {
        timetable.insert((at, key));
    }
}
