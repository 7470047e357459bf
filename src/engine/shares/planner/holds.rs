//! Where room is to be gathered for a task that fits nowhere, while smaller ones refill each gap.

use super::{NewHold, Planner, with_count};
use crate::engine::shares::measure::{Fraction, part_of};
use crate::engine::shares::pouring::VesselId;
use crate::engine::shares::reach::Place;
use crate::engine::state::{End, Framework, List, Member, MemberId, NodeKey, State};
use crate::engine::steering::waste::Cause;
use crate::engine::tuning::SAMPLE;
use crate::model::{Quantities, Supply};

/// What is being gathered for the framework counts as its own. A hold that has filled is poured like any room.
pub(super) fn unfilled(state: &State, framework: Member<'_>) -> Quantities {
    let own = framework.earmarks.all().iter().filter(|hold| framework.answers_for(&hold.role));
    let unfilled = own.filter(|hold| !hold.is_filled(state));
    unfilled.fold(Quantities::default(), |sum, hold| sum + &with_count(hold.need.clone(), 1))
}

impl Planner {
    /// Returns whether the framework, whose turn it is, has been given a hold.
    pub(super) fn hold_agent(&mut self, state: &State, leaf: VesselId, framework: Member<'_>) -> bool {
        if !self.may_hold(state, framework) || !self.is_size_short(state, leaf, framework) {
            return false;
        }
        // Those with most room are the last.
        let candidates = self
            .sites
            .iter()
            .rev()
            .filter(|site| self.plan.holds.iter().all(|hold| hold.agent != site.agent));
        let places = candidates.take(2 * SAMPLE).flat_map(|site| Place::all(state, framework, &site.agent));
        let progress = |place: &Place<'_>| {
            Fraction::from(part_of(&place.task(), &place.agent.unused().usable_by(place.role)))
        };
        let Some(best) = places.filter(|place| self.is_worth_holding(leaf, *place)).max_by_key(progress)
        else {
            return false;
        };
        let hold = NewHold {
            key: framework.key,
            role: best.role.clone(),
            agent: best.id.clone(),
            need: best.task(),
        };
        for site in self.sites.iter_mut().filter(|site| site.agent == hold.agent) {
            site.left = Supply::default();
            site.supply = Supply::default();
            site.taker = None;
        }
        self.effort += SAMPLE + self.sites.len() / 16;
        self.give_held_room(leaf, framework.id(), &with_count(hold.need.clone(), 1));
        self.plan.holds.push(hold);
        true
    }

    pub(super) fn give_held_room(&mut self, leaf: VesselId, id: MemberId, amounts: &Quantities) {
        self.pouring.note_gathering(leaf, amounts);
        self.give(leaf, id, amounts);
    }

    /// Whether the others under a limit are to leave it the headroom that they free, until its task fits.
    pub(super) fn may_gather_headroom(
        &mut self,
        state: &State,
        framework: Member<'_>,
        limit: NodeKey,
    ) -> bool {
        let last_end = state.groups().get(limit).and_then(|node| node.last_end);
        if last_end.is_none_or(|last| last + framework.rule.settings.keep_room <= state.now()) {
            self.plan.stalled.push(framework.key);
            return false;
        }
        let is_affordable =
            framework.earmarks.is_gathering_headroom() || state.waste().has_much_left(Cause::Headroom);
        is_affordable && !framework.earmarks.is_headroom_paused(state.now())
    }

    /// What is there so far is poured on nobody else, who would only be revived to be sent back.
    pub(super) fn gather_headroom(&mut self, leaf: VesselId, framework: Member<'_>, task: &Quantities) {
        let so_far = task.within(&self.pouring.headroom(leaf));
        self.pouring.count(leaf, &so_far);
        self.plan.gathered += &task.scaled(part_of(task, &so_far));
        self.plan.gathering.push(framework.key);
    }

    /// Held room lies idle until the task fits, so holds take only a part of the allowance for waste.
    fn may_hold(&self, state: &State, framework: Member<'_>) -> bool {
        if framework.rule.settings.keep_room.is_zero() || framework.over_budget().is_some() {
            return false;
        }
        let new = self.plan.holds.iter().filter_map(|hold| Some((state.get(hold.key)?, hold.need.clone())));
        let all =
            || state.listed(List::WithEarmark).map(|owner| (owner, owner.earmarks.need())).chain(new.clone());
        // Most of those whose size is a guess are idle, and one hold shows that of them all.
        let is_guess = |framework: &Framework| framework.known_task().is_none();
        if is_guess(&framework) {
            return state.waste().has_much_left(Cause::Looks) && !all().any(|(owner, _)| is_guess(owner));
        }
        let held = all().fold(Quantities::default(), |sum, (_, need)| sum + &need);
        let most = state.tuning().most_held * (1.0 - state.waste().spent(Cause::LargeTasks));
        held.dominant_fraction(state.groups().total()) < most
    }

    /// Among many frameworks one is always behind by chance, and the end of another's large task will serve it. So room
    /// is gathered only while the owners of smaller tasks are further ahead than the owners of large ones.
    fn is_size_short(&mut self, state: &State, leaf: VesselId, framework: Member<'_>) -> bool {
        let Some(task) = framework.known_task() else { return true };
        if self.sizes_served.contains(&task) {
            return false;
        }
        let mut leads = [Vec::new(), Vec::new()];
        for end in state.turnover().latest().take(2 * SAMPLE) {
            let owner = self.competitor(state, framework, end);
            let is_large = end.supply.total().contains(&task);
            leads[usize::from(is_large)]
                .extend(owner.map(|owner| self.pouring.tasks_behind(leaf, owner, &task).max(0.0)));
        }
        self.effort += SAMPLE / 4;
        if leads[1].is_empty() {
            return true;
        }
        let [smaller, large] = leads.map(|leads| leads.iter().sum::<f64>() / leads.len().max(1) as f64);
        let is_short = smaller.is_infinite() || smaller - large >= state.tuning().size_lead;
        if !is_short {
            self.sizes_served.push(task);
        }
        is_short
    }

    /// The owner of a task that has ended, if the gate is to weigh it against the framework.
    fn competitor(&self, state: &State, framework: Member<'_>, end: &End) -> Option<VesselId> {
        let owner = state.get(end.owner)?.member_in(&end.role);
        if state.is_left_to_roles(framework, owner) { None } else { self.pouring.vessel_of(owner.node()) }
    }

    fn is_worth_holding(&self, leaf: VesselId, place: Place<'_>) -> bool {
        let Place { state, framework, role, id, agent } = place;
        let task = place.task();
        let mut ends = agent.last_end.iter().chain(&agent.smallest_end);
        if agent.earmarked_for().is_some() || !ends.any(|end| self.shows_smaller_tasks(leaf, place, end)) {
            return false;
        }
        let own = framework.ledger.holdings(id).map(|held| held.usage()).unwrap_or_default();
        let attainable = agent.capacity().usable_by(role) - &own - &agent.kept_free_from(framework.group());
        let is_ruled_out = framework.agent_notes.get(id, role).is_some_and(|note| {
            note.hold_pause.is_running(state.now()) || note.rules_out(&task, state.now())
        });
        place.is_open()
            && place.is_liked()
            && !is_ruled_out
            && !agent.unused().usable_by(role).contains(&task)
            && attainable.within(&framework.rule.max_offer).contains(&task)
            && with_count(task, 1).is_within(&self.pouring.headroom(leaf))
    }

    /// Whether the end shows that smaller tasks end there, of one that comes after this framework.
    fn shows_smaller_tasks(&self, leaf: VesselId, place: Place<'_>, end: &End) -> bool {
        let Place { state, framework, agent, .. } = place;
        let task = place.task();
        let is_recent = state.now() < end.at + framework.rule.settings.keep_room;
        // A task is not smaller for using less of a resource that the agent has to spare.
        let is_as_large = end.supply.total().max(&agent.unused().total()).contains(&task);
        if !is_recent || is_as_large {
            return false;
        }
        let Some(owner) = state.get(end.owner).map(|owner| owner.member_in(&end.role)) else { return false };
        let comes_after = |vessel| self.pouring.precedes(leaf, vessel, &task);
        if !self.competitor(state, framework, end).is_some_and(comes_after) {
            return false;
        }
        let rivalry = self.pouring.rivalry(state, framework, owner);
        rivalry.is_none_or(|rivalry| rivalry.is_worth_displacing(&agent.capacity().total()))
    }
}
