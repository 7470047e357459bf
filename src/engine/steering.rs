//! Gets the master to offer free room to those that it is meant for.
//!
//! In each run the master spreads all that is free over all who listen, and mostly that is right. The gate works in
//! *rounds*: it pours what is free, and then changes who listens where the master would go wrong.

pub(super) mod attendance;
mod budget;
mod listeners;
mod revives;
mod runs;
mod send_back;
pub(super) mod waste;

use std::time::{Duration, Instant};

pub(super) use listeners::clear_the_way;
pub(super) use send_back::send_back;

use super::calls::pending::KeptOut;
use super::demand::Wants;
use super::holds;
use super::ids::FrameworkKey;
use super::offers::outstanding::ShownOffer;
use super::packing::choice::Choice;
use super::shares::measure::{self, cpus_and_memory};
use super::shares::{self, Allowed, Place, Plan, Planner, Targets};
use super::state::{Edit, Framework, List, State};
use super::tuning::{POURING_STRIDE, STEP_PAUSE};
use crate::model::{AgentId, Offer, Supply};
use crate::util::backoff::TimeRange;
use budget::ReviveBudget;
use revives::Revives;
use runs::Runs;
use waste::Cause;

/// The rest after a round, for each framework and agent that it looked at.
const ROUND_REST: TimeRange = TimeRange::new(Duration::from_micros(50), Duration::from_micros(200));
const ROUNDS_IN_AN_INTERVAL: u32 = 4;
/// The filter that the gate sets to let others have an agent, in allocation intervals.
const YIELD_FILTER: u32 = 3;

pub(super) struct Steering {
    targets: Targets,
    /// The pouring that is under way, with when it goes on.
    planner: Option<(Box<Planner>, Instant)>,
    last_round: Instant,
    /// The earliest time for the next round.
    rests_until: Instant,
    /// Those that have waited through a run for room that is meant for them.
    passed_over: Vec<FrameworkKey>,
    runs: Runs,
    budget: ReviveBudget,
    revives: Revives,
}

/// The budget as an operator sees it.
pub(crate) struct BudgetStatus {
    /// In what one offer costs the master.
    pub credit: f64,
    pub run_price: f64,
    pub latency: Duration,
}

impl Steering {
    pub(super) fn new(state: &State) -> Self {
        let now = state.now();
        Self {
            targets: Targets::default(),
            planner: None,
            last_round: now,
            rests_until: now,
            passed_over: Vec::new(),
            runs: Runs::new(state),
            budget: ReviveBudget::new(now),
            revives: Revives::default(),
        }
    }

    pub(super) fn budget(&self) -> BudgetStatus {
        BudgetStatus {
            credit: self.budget.credit(),
            run_price: self.budget.price().total(),
            latency: self.runs.latency(),
        }
    }

    pub(super) fn targets(&self) -> &Targets {
        &self.targets
    }

    /// About how long room that goes back to the master lies idle.
    pub(super) fn pace(&self) -> Duration {
        self.runs.pace()
    }

    /// How long it takes until the budget has paid for a run, or the master makes one anyway.
    pub(super) fn time_to_next_run(&self, now: Instant) -> Duration {
        let paid = self.budget.affords_at(self.budget.price().total()) - now;
        paid.min(self.pace()).max(self.rests_until - self.last_round) + self.runs.latency()
    }

    /// A filter that lets others have an agent first.
    pub(super) fn yield_filter(&self, state: &State) -> Duration {
        state.flags().allocation_interval * YIELD_FILTER
    }

    /// How much of an offer is within its holder's target, if not all.
    pub(super) fn allowed(&self, place: Place<'_>, supply: &Supply) -> Option<Allowed> {
        let Place { state, framework, .. } = place;
        self.targets.allowed(place, supply, shares::band(state, &framework, self.pace()))
    }

    /// Which agents the framework is to see first, if not all.
    pub(super) fn choice(&self, state: &State, framework: &Framework) -> Option<Choice> {
        Choice::of(state, framework, &self.targets)
    }

    /// A framework is declining an offer. If the gate had revived it just to look, that room was lost to the others.
    pub(super) fn charge_for_look(&self, edit: &mut Edit<'_>, shown: &ShownOffer) {
        let offer = &shown.view.offer;
        let framework = edit.framework();
        let is_idle = framework.demand.wants() == Wants::No;
        let is_look = framework.calls.revived_at().is_some()
            && (is_idle || shown.view.is_trimmed() && !framework.can_use(shown.view.quantities()));
        if is_look {
            self.charge_lost_run(edit, offer, shown.since);
        }
    }

    /// An offer that came at `since` goes back unused, since the gate has revived its holder. Even one with nothing
    /// but memory has kept the others from its agent.
    fn charge_lost_run(&self, edit: &mut Edit<'_>, offer: &Offer, since: Instant) {
        let Some(room) = self.wanted_room(edit, edit.key(), &offer.agent) else { return };
        let time = edit.now() - since + self.time_to_next_run(edit.now());
        let part = measure::part_of(&cpus_and_memory(edit.groups().total()), &room.total());
        edit.waste_mut().charge(Cause::Looks, part, time);
    }

    /// Whether another framework that has run out of room could use the agent.
    pub(super) fn is_in_short_supply(&self, state: &State, holder: FrameworkKey, id: &AgentId) -> bool {
        self.targets.is_room_short && self.wanted_room(state, holder, id).is_some()
    }

    /// What no task uses on the agent, if another framework wants it.
    fn wanted_room(&self, state: &State, holder: FrameworkKey, id: &AgentId) -> Option<Supply> {
        let room = state.agents().get(id)?.unused();
        self.targets.is_wanted(state, holder, id, &room).then_some(room)
    }

    /// Whether another framework waits for what no task uses on the agent.
    pub(super) fn is_awaited(&self, state: &State, holder: FrameworkKey, id: &AgentId) -> bool {
        self.passed_over.iter().any(|key| *key != holder) || self.wanted_room(state, holder, id).is_some()
    }

    /// Whether another framework would go without, were an offer from the agent kept at the gate. Among many, one
    /// always waits for the next run, which has enough for it.
    pub(super) fn is_missed(&self, state: &State, holder: FrameworkKey, id: &AgentId) -> bool {
        self.passed_over.iter().any(|key| *key != holder) || self.is_in_short_supply(state, holder, id)
    }

    /// Suppresses all roles of a framework that may have no offers.
    pub(super) fn keep_out(&self, edit: &mut Edit<'_>) {
        listeners::suppress_all_roles(edit, KeptOut::InTheWay, &self.runs);
    }

    /// When there will be newer targets.
    pub(super) fn next_targets(&self, now: Instant) -> Instant {
        self.rests_until.max(now + STEP_PAUSE)
    }

    pub(super) fn next_deadline(&self, state: &State) -> Option<Instant> {
        let revives = self.revives.due(state, &self.runs, &self.budget);
        self.next_step(state).into_iter().chain(revives).min()
    }

    /// Does what has come due, and returns whether that ended a round.
    pub(super) fn advance(&mut self, state: &mut State) -> bool {
        self.budget.advance(state);
        let plan = self.plan_if_due(state);
        let has_ended = plan.is_some();
        if let Some(plan) = plan {
            self.follow(state, plan);
        }
        self.revives.send_if_due(state, &mut self.runs, &mut self.budget);
        has_ended
    }

    pub(super) fn note_task_end(&mut self, state: &State) {
        self.budget.note_task_end(state);
    }

    /// The master has made offers to the framework.
    pub(super) fn note_offers(&mut self, state: &mut State, key: FrameworkKey, count: usize) {
        let is_masters_run = self.runs.note_offers(state, key);
        self.budget.note_offers(state, count);
        if is_masters_run {
            self.revives.send_along(state, &mut self.runs, &mut self.budget);
        }
    }

    fn next_step(&self, state: &State) -> Option<Instant> {
        if let Some((_, resumes)) = &self.planner {
            return Some(*resumes);
        }
        let has_any_to_steer = state.count(List::Eligible) + state.count(List::KeptOut) > 0;
        if !has_any_to_steer || state.is_regrouping() {
            return None;
        }
        // Claims also lapse with time, and looks come due.
        let quiet =
            (state.flags().allocation_interval / ROUNDS_IN_AN_INTERVAL).max(state.tuning().quiet_round);
        Some(if state.wants_round() {
            self.rests_until
        } else {
            self.rests_until.max(self.last_round + quiet)
        })
    }

    fn plan_if_due(&mut self, state: &mut State) -> Option<Plan> {
        let now = state.now();
        if now < self.next_step(state)? {
            return None;
        }
        let mut planner = self.planner.take().map(|(planner, _)| planner).unwrap_or_else(|| {
            state.clear_round_request();
            let as_of = state.tick();
            Planner::new(state, as_of, self.pace(), &self.targets, now - self.last_round).into()
        });
        if !planner.step(state, POURING_STRIDE) {
            self.planner = Some((planner, now + STEP_PAUSE));
            return None;
        }
        self.rests_until = now + rest_after(state, planner.effort());
        Some(planner.into_plan())
    }

    fn follow(&mut self, state: &mut State, plan: Plan) {
        let wanted_round = state.wants_round();
        let since_last = state.now() - std::mem::replace(&mut self.last_round, state.now());
        holds::follow(state, &plan, since_last);
        self.passed_over = listeners::follow(state, &plan, &self.runs);
        self.revives = Revives::for_plan(state, &plan, &self.passed_over, &self.runs, &self.revives);
        self.targets = plan.targets;
        // The round's own edits are no reason for another.
        if !wanted_round {
            state.clear_round_request();
        }
    }
}

/// A small cluster gets a round for each event, and a large one a few in each interval, as long as they stay cheap.
fn rest_after(state: &State, effort: usize) -> Duration {
    let effort = effort as u32;
    let often = state.flags().allocation_interval / ROUNDS_IN_AN_INTERVAL;
    let rest = (ROUND_REST.longest * effort).min(often).max(ROUND_REST.shortest * effort);
    rest.max(state.tuning().shortest_round)
}

/// Sends the framework's deferred REVIVE if it is due.
pub(super) fn send_deferred_revive(edit: &mut Edit<'_>) {
    let now = edit.now();
    let framework = edit.framework_mut();
    if let Some(roles) = framework.calls.take_deferred(now) {
        framework.note_revive(&roles, now);
        framework.calls.revive(roles);
    }
}

/// The offer is about to be shown, so steering has done its job there.
pub(super) fn note_shown(edit: &mut Edit<'_>, offer: &Offer) {
    let role = edit.framework().role_of(offer);
    let framework = edit.framework_mut();
    if let Some(note) = framework.agent_notes.get_mut(&offer.agent, &role) {
        note.bar.clear();
    }
    if offer.resources.total().can_run_a_task() {
        framework.attendance.note_shown();
    }
    if let Some(agent) = edit.agents_mut().get_mut(&offer.agent) {
        agent.meant = None;
    }
    holds::note_shown(edit, offer);
}

/// A framework whose launches all fail would otherwise be revived as fast as the budget allows.
pub(super) fn note_rejected_launch(edit: &mut Edit<'_>, id: &AgentId) {
    if edit.agents().get(id).is_none() {
        return;
    }
    for role in edit.framework().info.roles.clone() {
        listeners::bar(edit, id, &role);
    }
}
