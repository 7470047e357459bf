//! The shape of some room counts before a difference in shares that can be mended elsewhere.
//!
//! A task on an agent that suits it badly displaces many of its rival's. The rival is then behind, and does the same in
//! return, until both have half of what they could.

use std::cmp::Ordering;

use super::{Pouring, VesselId};
use crate::engine::packing::suit;
use crate::engine::shares::measure;
use crate::engine::state::{Member, State};
use crate::engine::tuning::SAMPLE;
use crate::model::Quantities;

impl Pouring {
    /// Whether the framework leaves `room` to the other, whom it suits better. One that is well behind does so only
    /// while the other has agents to give it in exchange. So it still reaches its share where that takes any agent.
    pub(in crate::engine::shares) fn gives_way(
        &self,
        state: &State,
        framework: Member<'_>,
        other: Member<'_>,
        room: &Quantities,
    ) -> bool {
        let Some((task, others_task)) = framework.known_task().zip(other.known_task()) else { return false };
        let leaves = self.vessel_of(framework.node()).zip(self.vessel_of(other.node()));
        let Some((own, theirs)) = leaves.and_then(|(leaf, rival)| self.branches(leaf, rival)) else {
            return false;
        };
        if !suit::suits_better(&others_task, &task, room, &self.total) {
            return false;
        }
        let has_agents_to_give = || {
            let its_ends = state.turnover().latest().take(SAMPLE).filter(|end| end.owner == other.key);
            let mut agents = its_ends.filter_map(|end| state.agents().get(&end.agent));
            agents
                .any(|agent| suit::suits_better(&task, &others_task, &agent.capacity().total(), &self.total))
        };
        let is_near = self.level(&own) >= (1.0 - state.tuning().slack_for_shape) * self.level(&theirs);
        match self.rank_of(&own, &task, 0.0).class.cmp(&self.rank_of(&theirs, &others_task, 0.0).class) {
            Ordering::Less => false,
            Ordering::Equal => is_near || has_agents_to_give(),
            Ordering::Greater => true,
        }
    }

    /// The share of the top of a branch, for its weight. If holds counted, it would give up its gaps and gather new ones.
    fn level(&self, branch: &[VesselId]) -> f64 {
        let top = &self.vessels[branch[branch.len() - 1]];
        measure::dominant(&(top.held.clone() - &top.gathering), &self.total) / top.weight
    }
}
