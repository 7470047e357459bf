//! What the last pouring gave each framework, and how much of an offer that lets it see.
//!
//! Frameworks run out of room at different points of the pouring, by their sizes and their reach. On an agent, a
//! framework's target is what it had when the first *rival* that could use that agent ran out.

use std::time::Duration;

use smallvec::SmallVec;

use super::pouring::{Leads, Pouring, VesselId};
use super::reach::Place;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::packing::choice::Plenty;
use crate::engine::state::{Framework, Member, MemberId, NodeKey, State};
use crate::engine::steering::waste::Cause;
use crate::engine::tuning::SAMPLE;
use crate::model::{AgentId, IndexMap, IndexSet, Name, Quantities, Supply};

#[derive(Default)]
pub(crate) struct Targets {
    /// When the pouring began.
    pub(super) as_of: Tick,
    pub(super) pouring: Option<Pouring>,
    pub(super) leads: Leads,
    /// Those that surely want more, in the order in which they ran out.
    pub(super) rivals: Vec<Rival>,
    /// Whether one of those ran out of room, and not of headroom.
    pub is_room_short: bool,
    /// For each of those, what it had after so many had run out.
    pub(super) steps: IndexMap<MemberId, SmallVec<[(usize, Quantities); 1]>>,
    /// Set with `pack`, unless a framework wants all that there is.
    pub plenty: Option<Plenty>,
}

pub(super) struct Rival {
    pub id: MemberId,
    pub leaf: VesselId,
    /// Its task, if that is the same on every agent.
    pub task: Option<Quantities>,
    /// Set if what it ran out of is the headroom of this group or user.
    pub limit: Option<NodeKey>,
}

/// How much of an offer is within its holder's target.
pub(crate) struct Allowed {
    pub tasks: u64,
    pub task: Quantities,
    /// What would be of use to the rival.
    pub rivals_task: Quantities,
    /// Whether the two compete for headroom, and not for this agent.
    pub is_about_headroom: bool,
    /// What the rest lies idle for.
    pub cause: Cause,
}

/// An offer, as it is judged against each rival in turn.
struct Case<'a> {
    place: Place<'a>,
    supply: &'a Supply,
    total: Quantities,
    task: Quantities,
    /// What the holder has, and is likely to launch on the offers that it has been shown.
    held: Quantities,
    band: f64,
}

impl Targets {
    /// Whether the pouring knew of what happened at `tick`.
    pub(crate) fn know_of(&self, tick: Tick) -> bool {
        tick < self.as_of
    }

    /// `None` if no rival stands in the holder's way. It may be `band` tasks above its target.
    pub(crate) fn allowed(&self, place: Place<'_>, supply: &Supply, band: f64) -> Option<Allowed> {
        let Place { state, framework: holder, .. } = place;
        let room = supply.usable_by(place.role);
        // An offer that it will decline takes it past no target.
        place.task_in(&room)?;
        // A gang that was stopped with some of its hosts could launch on none of them.
        let held = if holder.rule.settings.gang { holder.held() } else { holder.held() + &holder.expected() };
        let case = Case { place, supply, total: supply.total(), task: place.task(), held, band };
        let wanted = room.within(&state.offer_bound(holder)).count(&case.task).max(1);
        // Most offers are within the lowest target that the holder has anywhere, and need no search for a rival.
        if self.steps.contains_key(&holder.id()) && self.tasks_due(&case, 0, 0.0)? >= wanted {
            return None;
        }
        let allowed = (0..self.rivals.len()).find_map(|position| self.allowed_by(&case, position))?;
        (allowed.tasks < wanted).then_some(allowed)
    }

    /// Some sizes of task that have run out of room.
    pub(crate) fn waiting_tasks(&self) -> IndexSet<&Quantities> {
        let out_of_room = self.rivals.iter().filter(|rival| rival.limit.is_none());
        out_of_room.filter_map(|rival| rival.task.as_ref()).take(SAMPLE).collect()
    }

    /// Whether another framework that surely wants more could use `supply`.
    pub(crate) fn is_wanted(
        &self,
        state: &State,
        holder: FrameworkKey,
        id: &AgentId,
        supply: &Supply,
    ) -> bool {
        let total = supply.total();
        // Most of what goes back is scraps.
        if total.get(&Name::Cpus).is_zero() {
            return false;
        }
        let rivals = self
            .rivals
            .iter()
            .filter(|rival| rival.id.key != holder && rival.limit.is_none() && rival.may_fit(&total));
        rivals
            .filter_map(|rival| state.member(rival.id))
            .any(|other| task_on(state, other, id, supply).is_some())
    }

    /// Whether a rival that has run out of room would make clearly more of `supply`, and of its agent, than the holder.
    pub(crate) fn suits_a_rival(&self, place: Place<'_>, supply: &Supply, pace: Duration) -> bool {
        let Place { state, framework: holder, role, id, agent } = place;
        let Some(pouring) = &self.pouring else { return false };
        let room = supply.usable_by(role);
        if place.task_in(&room).is_none() || state.waste().is_spent(Cause::Packing) {
            return false;
        }
        let rivals = self.rivals.iter().filter(|rival| rival.limit.is_none() && rival.may_fit(&room));
        let mut others = rivals.take(SAMPLE).filter_map(|rival| state.member(rival.id));
        // If the room is beyond the rival's target, it would only go back and forth between the two.
        let would_launch = |other: Member<'_>| {
            let mut places = Place::all(state, other, id);
            task_on(state, other, id, supply).is_some()
                && places.any(|place| {
                    self.allowed(place, supply, band(state, &other, pace))
                        .is_none_or(|allowed| allowed.tasks > 0)
                })
        };
        // Among like agents, the shape of a gap is chance, and steering by it only leaves room idle.
        let capacity = agent.capacity().total();
        let is_suited_better = |other: Member<'_>| {
            let rivalry = pouring.rivalry(state, holder, other);
            rivalry.is_some_and(|rivalry| rivalry.gives_way(&room) && rivalry.gives_way(&capacity))
        };
        others.any(|other| other.is_claiming() && is_suited_better(other) && would_launch(other))
    }

    /// `None` if the rival at this position is not in the holder's way.
    fn allowed_by(&self, case: &Case<'_>, position: usize) -> Option<Allowed> {
        let Case { place, supply, task, .. } = case;
        let Place { state, framework: holder, id, .. } = *place;
        let rival = &self.rivals[position];
        if rival.limit.is_none() && !rival.may_fit(&case.total) {
            return None;
        }
        let other = state.member(rival.id).filter(|other| other.key != holder.key && other.is_claiming())?;
        let rivals_task = match rival.limit {
            Some(limit) if state.groups().ceiling_keys(holder.node()).any(|key| key == limit) => {
                Quantities::default()
            }
            None if is_protected(*place, other) && self.is_worth_displacing(*place, other) => {
                task_on(state, other, id, supply)?
            }
            _ => return None,
        };
        let cause = if needs_larger_gaps(&other, *place) { Cause::LargeTasks } else { Cause::Shares };
        if state.waste().is_spent(cause) {
            return None;
        }
        let band = match cause {
            // What the holder's tasks free would be of no use to the rival.
            Cause::LargeTasks => 0.0,
            // A target is never less than what is held, so without this the band would move up with the holder.
            _ => case.band + self.tasks_behind(case, rival).unwrap_or(0.0).min(0.0),
        };
        let mut tasks = self.tasks_due(case, position, band.max(0.0)).unwrap_or(0);
        if case.is_first_sight(other) {
            tasks = tasks.max(1);
        }
        Some(Allowed {
            tasks,
            task: task.clone(),
            rivals_task,
            is_about_headroom: rival.limit.is_some(),
            cause,
        })
    }

    /// The shape of one gap is chance, so this goes by the whole agent.
    fn is_worth_displacing(&self, holder: Place<'_>, rival: Member<'_>) -> bool {
        let rivalry =
            self.pouring.as_ref().and_then(|pouring| pouring.rivalry(holder.state, rival, holder.framework));
        rivalry.is_none_or(|rivalry| rivalry.is_worth_displacing(&holder.agent.capacity().total()))
    }

    fn tasks_due(&self, case: &Case<'_>, position: usize, band: f64) -> Option<u64> {
        let most = self.target(case, position)? + &(&case.task * band as u64);
        Some((most - &case.held).count(&case.task))
    }

    /// `None` if the holder is newer than the pouring.
    fn target(&self, case: &Case<'_>, position: usize) -> Option<Quantities> {
        let holder = case.place.framework;
        let rival = self.rivals.get(position)?;
        if let Some(steps) = self.steps.get(&holder.id())
            && case.place.is_liked()
        {
            return steps.iter().rfind(|(run_out, _)| *run_out <= position).map(|(_, target)| target.clone());
        }
        // The pouring did not expect it to want this agent, so it may rise as high as the rival has.
        let pouring = self.pouring.as_ref()?;
        let behind = self.tasks_behind(case, rival)?.clamp(0.0, f64::from(u32::MAX));
        Some(&case.task * behind.ceil() as u64 + pouring.held(pouring.vessel_of(holder.node())?))
    }

    fn tasks_behind(&self, case: &Case<'_>, rival: &Rival) -> Option<f64> {
        let pouring = self.pouring.as_ref()?;
        let leaf = pouring.vessel_of(case.place.framework.node())?;
        Some(pouring.tasks_behind(leaf, rival.leaf, &case.task))
    }
}

impl Rival {
    fn may_fit(&self, amounts: &Quantities) -> bool {
        self.task.as_ref().is_none_or(|task| amounts.contains(task))
    }
}

impl Case<'_> {
    /// Whether the holder has yet to show what it wants, and the rival has no better claim. If such frameworks waited
    /// in line, each idle one would hold up all that are behind it.
    fn is_first_sight(&self, rival: Member<'_>) -> bool {
        let Place { state, framework: holder, .. } = self.place;
        let is_new = holder.known_task().is_none() && self.held.is_zero();
        is_new && (state.are_equals(holder, rival) || rival.known_task().is_none())
    }
}

/// By how many tasks a framework may be above its target: those that it will end in the next few runs. That mends
/// itself, whereas an offer that goes back lies idle until the next run. Tasks that never end earn no band.
pub(crate) fn band(state: &State, framework: &Framework, pace: Duration) -> f64 {
    framework.demand.ends_within(pace.mul_f64(state.tuning().band), state.now())
}

/// Between equals the master's choice stands, unless the gate keeps one out of it, or the holder's small tasks would
/// break up room that takes long to gather again.
fn is_protected(place: Place<'_>, rival: Member<'_>) -> bool {
    let Place { state, framework: holder, .. } = place;
    let needs_help = rival.is_kept_out() || needs_larger_gaps(&rival, place);
    !state.are_equals(holder, rival) || needs_help && !state.is_left_to_roles(rival, holder)
}

/// The holder counts with its last task, though that might shrink. In a full cluster few jobs get to show that theirs
/// would not, and they would all yield to equals that have.
fn needs_larger_gaps(rival: &Framework, holder: Place<'_>) -> bool {
    let Place { state, framework, .. } = holder;
    let size = |task: Quantities| task.dominant_fraction(state.groups().total());
    let own = holder.task().max(&framework.need().unwrap_or_default());
    rival.known_task().is_some_and(|task| size(task) >= state.tuning().larger_task * size(own))
}

/// The task that a framework could launch on `supply` now.
fn task_on(state: &State, framework: Member<'_>, id: &AgentId, supply: &Supply) -> Option<Quantities> {
    let task = Place::all(state, framework, id).find_map(|place| place.task_in(&place.claim(supply)?))?;
    state.groups().has_room_for(framework.node(), &task).then_some(task)
}
