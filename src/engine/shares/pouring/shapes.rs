//! The shape of some room counts before a difference in shares that is small, or that can be mended elsewhere.
//!
//! A task on an agent that suits it badly displaces many of its rival's. The rival is then behind, and does the same in
//! return, until both have half of what they could.

use std::cmp::Ordering;

use super::{Path, Pouring, VesselId};
use crate::engine::packing::suit::{self, CLEARLY};
use crate::engine::shares::measure;
use crate::engine::shares::reach::Place;
use crate::engine::state::{Member, State};
use crate::engine::tuning::SAMPLE;
use crate::model::Quantities;

/// A framework and another, whose tasks are known to differ.
pub(in crate::engine::shares) struct Rivalry<'a> {
    pouring: &'a Pouring,
    state: &'a State,
    own: Side<'a>,
    other: Side<'a>,
}

struct Side<'a> {
    framework: Member<'a>,
    task: Quantities,
    branch: Path,
}

impl Pouring {
    pub(in crate::engine::shares) fn rivalry<'a>(
        &'a self,
        state: &'a State,
        framework: Member<'a>,
        other: Member<'a>,
    ) -> Option<Rivalry<'a>> {
        let task = framework.known_task()?;
        let others_task = other.known_task().filter(|others_task| *others_task != task)?;
        let (own, theirs) =
            self.branches(self.vessel_of(framework.node())?, self.vessel_of(other.node())?)?;
        Some(Rivalry {
            pouring: self,
            state,
            own: Side { framework, task, branch: own },
            other: Side { framework: other, task: others_task, branch: theirs },
        })
    }

    /// The share of the top of a branch, for its weight. If holds counted, it would give up its gaps and gather new ones.
    fn level(&self, branch: &[VesselId]) -> f64 {
        let top = &self.vessels[branch[branch.len() - 1]];
        measure::dominant(&(top.held.clone() - &top.gathering), &self.total) / top.weight
    }
}

impl Rivalry<'_> {
    /// Whether the framework sends `room` back for the other, whom it suits better. One that is well behind does so only
    /// in exchange for agents that suit itself. So it still reaches its share where that takes any agent.
    pub(in crate::engine::shares) fn gives_way(&self, room: &Quantities) -> bool {
        self.advantage(room) >= CLEARLY
            && self.can_wait(|| self.is_near(1.0) || self.has_room_cheaper_than(1.0))
    }

    /// Whether the other is to be kept off an agent with this capacity, for the framework's sake.
    pub(in crate::engine::shares) fn is_worth_displacing(&self, capacity: &Quantities) -> bool {
        let advantage = self.advantage(capacity);
        // A job's time goes with one over its share. From this gap on, displacing shortens the sum of the two times.
        let is_gap_small = || self.is_near(advantage.sqrt());
        if self.state.are_equals(self.own.framework, self.other.framework) && self.can_wait(is_gap_small) {
            return false;
        }
        advantage < CLEARLY || !self.can_wait(|| self.is_near(1.0) || self.has_room_cheaper_than(advantage))
    }

    /// How many times as much the other would make of the room.
    fn advantage(&self, room: &Quantities) -> f64 {
        suit::advantage(&self.other.task, &self.own.task, room, &self.pouring.total)
    }

    /// Guarantees, budgets and priorities decide this before `by_shares` does.
    fn can_wait(&self, by_shares: impl FnOnce() -> bool) -> bool {
        let class = |side: &Side<'_>| self.pouring.rank_of(&side.branch, &side.task, 0.0).class;
        match class(&self.own).cmp(&class(&self.other)) {
            Ordering::Less => false,
            Ordering::Equal => by_shares(),
            Ordering::Greater => true,
        }
    }

    /// Whether `factor` times the framework's share is about as much as the other's, or more.
    fn is_near(&self, factor: f64) -> bool {
        let enough = (1.0 - self.state.tuning().slack) * self.pouring.level(&self.other.branch);
        factor * self.pouring.level(&self.own.branch) >= enough
    }

    /// Whether tasks like the other's keep leaving the framework room, on agents where they have clearly less advantage.
    fn has_room_cheaper_than(&self, advantage: f64) -> bool {
        let Self { state, own, other, .. } = self;
        let ends = state.turnover().latest().take(SAMPLE);
        let useful = ends.filter(|end| end.supply.total() == other.task && end.room.contains(&own.task));
        useful.flat_map(|end| Place::all(state, own.framework, &end.agent)).any(|place| {
            let is_cheaper = CLEARLY * self.advantage(&place.agent.capacity().total()) <= advantage;
            is_cheaper && place.is_open() && place.is_liked()
        })
    }
}
