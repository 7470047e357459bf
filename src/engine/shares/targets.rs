//! What the last pouring gave each framework, and how much of an offer that lets it see.
//!
//! Frameworks run out of room at different points of the pouring, by their sizes and their reach. On an agent, a
//! framework's target is what it had when the first *rival* that could use that agent ran out.

use std::time::Duration;

use smallvec::SmallVec;

use super::pouring::{Pouring, VesselId};
use super::reach::Place;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::state::{Framework, Member, MemberId, NodeKey, State};
use crate::model::{AgentId, IndexMap, Quantities, Supply};

#[derive(Default)]
pub(in crate::engine) struct Targets {
    /// When the pouring began.
    pub(super) as_of: Tick,
    pub(super) pouring: Option<Pouring>,
    /// Those that surely want more, in the order in which they ran out.
    pub(super) rivals: Vec<Rival>,
    /// Whether one of those ran out of room, and not of headroom.
    pub is_room_short: bool,
    /// For each of those, what it had after so many had run out.
    pub(super) steps: IndexMap<MemberId, SmallVec<[(usize, Quantities); 1]>>,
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
pub(in crate::engine) struct Allowed {
    pub tasks: u64,
    pub task: Quantities,
    /// What would be of use to the rival.
    pub rivals_task: Quantities,
    /// Whether the two compete for headroom, and not for this agent.
    pub is_about_headroom: bool,
}

impl Targets {
    /// Whether the pouring knew of what happened at `tick`.
    pub(in crate::engine) fn know_of(&self, tick: Tick) -> bool {
        tick < self.as_of
    }

    /// `None` if no rival stands in the holder's way. It may be `band` tasks above its target.
    pub(in crate::engine) fn allowed(&self, place: Place<'_>, supply: &Supply, band: f64) -> Option<Allowed> {
        let Place { state, framework: holder, id, .. } = place;
        let task = place.task();
        let held = holder.held() + &holder.expected();
        let wanted = supply.usable_by(place.role).within(&state.offer_bound(holder)).count(&task).max(1);
        let tasks_due = |position: usize, rival: &Rival, band: f64| {
            let target = self.target(place, position, rival, &task)?;
            Some((target + &(&task * band as u64) - &held).count(&task))
        };
        // Most offers are within the lowest target that the holder has anywhere, and need no search for a rival.
        if self.steps.contains_key(&holder.id()) && tasks_due(0, self.rivals.first()?, 0.0)? >= wanted {
            return None;
        }
        let total = supply.total();
        self.rivals.iter().enumerate().find_map(|(position, rival)| {
            if rival.limit.is_none() && rival.task.as_ref().is_some_and(|task| !total.contains(task)) {
                return None;
            }
            let other =
                state.member(rival.id).filter(|other| other.key != holder.key && other.is_claiming())?;
            let rivals_task = match rival.limit {
                Some(limit) if state.groups().ceiling_keys(holder.node()).any(|key| key == limit) => {
                    Quantities::default()
                }
                None if is_protected(place, &task, other) => task_on(state, other, id, supply)?,
                _ => return None,
            };
            let is_repaid = self.is_repaid(state, holder, &task, position, other);
            let tasks = tasks_due(position, rival, if is_repaid { band } else { 0.0 }).unwrap_or(0);
            let is_about_headroom = rival.limit.is_some();
            Some((tasks < wanted).then(|| Allowed {
                tasks,
                task: task.clone(),
                rivals_task,
                is_about_headroom,
            }))
        })?
    }

    /// Whether another framework that surely wants more could use `supply`.
    pub(in crate::engine) fn is_wanted(
        &self,
        state: &State,
        holder: FrameworkKey,
        id: &AgentId,
        supply: &Supply,
    ) -> bool {
        let rivals = self.rivals.iter().filter(|rival| rival.id.key != holder && rival.limit.is_none());
        rivals
            .filter_map(|rival| state.member(rival.id))
            .any(|other| task_on(state, other, id, supply).is_some())
    }

    /// Whether what the holder takes beyond its target will go back to the rival. That needs the holder to stop
    /// listening for a time, and what its tasks free to be of use to the rival.
    fn is_repaid(
        &self,
        state: &State,
        holder: Member<'_>,
        task: &Quantities,
        position: usize,
        rival: Member<'_>,
    ) -> bool {
        let last_step = self.steps.get(&holder.id()).and_then(|steps| steps.last());
        let has_room_elsewhere = last_step.is_some_and(|(run_out, _)| *run_out > position);
        !has_room_elsewhere && !rival.demand.is_choosy() && !is_larger(state, &rival, task)
    }

    /// `None` if the holder is newer than the pouring.
    fn target(
        &self,
        place: Place<'_>,
        position: usize,
        rival: &Rival,
        task: &Quantities,
    ) -> Option<Quantities> {
        let holder = place.framework;
        if let Some(steps) = self.steps.get(&holder.id()).filter(|_| place.is_liked()) {
            return steps.iter().rfind(|(run_out, _)| *run_out <= position).map(|(_, target)| target.clone());
        }
        // The pouring did not expect it to want this agent, so it may rise as high as the rival has.
        let pouring = self.pouring.as_ref()?;
        let leaf = pouring.vessel_of(holder.node())?;
        let behind = pouring.tasks_behind(leaf, rival.leaf, task).min(f64::from(u32::MAX));
        Some(task * behind.ceil() as u64 + pouring.held(leaf))
    }
}

/// By how many tasks a framework may be above its target: those that it will end in the next few runs. That mends
/// itself, whereas an offer that goes back lies idle until the next run. Tasks that never end earn no band.
pub(in crate::engine) fn band(state: &State, framework: &Framework, pace: Duration) -> f64 {
    framework.demand.ends_within(pace.mul_f64(state.tuning().band), state.now())
}

/// Between equals the master's choice stands, unless the gate keeps one out of it, or the holder's small tasks would
/// break up room that takes long to gather again.
fn is_protected(holder: Place<'_>, task: &Quantities, rival: Member<'_>) -> bool {
    !holder.state.are_equals(holder.framework, rival)
        || rival.is_kept_out()
        || holder.framework.roles() == rival.roles() && is_larger(holder.state, &rival, task)
}

fn is_larger(state: &State, framework: &Framework, than: &Quantities) -> bool {
    let size = |task: &Quantities| task.dominant_fraction(state.groups().total());
    framework.known_task().is_some_and(|task| size(&task) >= state.tuning().larger_task * size(than))
}

/// The task that a framework could launch on `supply` now.
fn task_on(state: &State, framework: Member<'_>, id: &AgentId, supply: &Supply) -> Option<Quantities> {
    let task = Place::all(state, framework, id).find_map(|place| place.task_in(&place.claim(supply)?))?;
    state.groups().has_room_for(framework.node(), &task).then_some(task)
}
