//! Where there is room for all, a framework sees the best agents first, and few at a time.
//!
//! It sees all of them as soon as it declines one, since it may need a certain host, or once it has wanted more for long.

use super::suit;
use crate::engine::shares::measure::{self, Fraction};
use crate::engine::shares::{Place, Targets};
use crate::engine::state::{Framework, State};
use crate::engine::steering::waste::Cause;
use crate::engine::tuning::SAMPLE;
use crate::model::{AgentId, IndexSet};

/// What a pouring has found, where there is room for all.
pub(crate) struct Plenty {
    /// Those with room, the fullest first.
    pub agents: IndexSet<AgentId>,
    /// How many frameworks seem to want more.
    pub waiting: usize,
}

/// What a framework is to see now.
#[derive(Clone, Copy)]
pub(crate) struct Choice {
    /// Of the worst agent that it is shown. `None` if it had room on none.
    worst: Option<Merit>,
    /// Whether it has room on worse ones.
    leaves_any_out: bool,
    /// Spark spreads its executors over all offers that it holds. Each launch earns one more.
    most_offers: usize,
}

/// The lower is the better agent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Merit {
    grade: u8,
    is_empty: bool,
    room: Fraction,
}

impl Choice {
    /// `None` if it is to see everything.
    pub(crate) fn of(state: &State, framework: &Framework, targets: &Targets) -> Option<Self> {
        let Plenty { agents, waiting } = targets.plenty.as_ref()?;
        if agents.is_empty() || !is_steered(state, framework) {
            return None;
        }
        let stride = agents.len().div_ceil(2 * SAMPLE).max(1);
        let usable = agents.iter().step_by(stride).filter_map(|id| {
            let mut places = framework.members().flat_map(|member| Place::all(state, member, id));
            places.find(|place| place.room_for_task(&place.agent.unused()).is_some())
        });
        let mut merits = Vec::from_iter(usable.map(Merit::of));
        merits.sort();
        // The master gives each agent to one framework, so there must be one for each that waits, and some choice.
        let good = &merits[..merits.len().min(1 + (1 + waiting) / stride)];
        // No empty agent is begun while there is a gap.
        let gaps = good.iter().take_while(|merit| !merit.is_empty);
        let worst = gaps.last().or(good.last()).copied();
        Some(Self {
            worst,
            leaves_any_out: merits.last().copied() > worst,
            most_offers: 1 + framework.demand.launches_in_a_row(),
        })
    }

    pub(crate) fn has_better_than(self, place: Place<'_>) -> bool {
        self.worst.is_some_and(|worst| Merit::of(place) > worst)
    }

    pub(crate) fn is_shown_enough(self, framework: &Framework) -> bool {
        framework.offers.shown().len() >= self.most_offers
    }

    pub(crate) fn leaves_any_out(self) -> bool {
        self.leaves_any_out
    }
}

impl Merit {
    pub(crate) fn of(place: Place<'_>) -> Self {
        let Place { state, agent, role, .. } = place;
        let largest = measure::cpus_and_memory(state.agents().largest());
        Self {
            is_empty: agent.occupants().is_empty(),
            room: measure::part_of(&largest, &agent.unused().usable_by(role)).into(),
            ..Self::by_shape_alone(place)
        }
    }

    pub(crate) fn by_shape_alone(place: Place<'_>) -> Self {
        let Place { state, agent, role, .. } = place;
        let grade = suit::grade(&place.task(), &agent.capacity().usable_by(role), state.groups().total());
        Self { grade, is_empty: false, room: 0.0.into() }
    }
}

fn is_steered(state: &State, framework: &Framework) -> bool {
    let demand = &framework.demand;
    let has_waited_long = demand.steered_since().is_some_and(|since| since + state.patience() <= state.now())
        || demand.has_grown_for(state.patience(), state.now());
    let is_choosy = demand.has_declined_room() || demand.has_own_placement() || framework.rule.settings.gang;
    // The master offers such a role only the few agents that its quota has room for.
    let mut limits = state.quotas().iter().filter(|quota| !quota.limits.is_unbounded());
    let has_no_choice = limits.any(|quota| framework.info.roles.iter().any(|role| quota.covers(role)));
    !has_no_choice && !is_choosy && !has_waited_long && !state.waste().is_spent(Cause::Packing)
}
