//! Gets the master to offer free resources to the framework with the best claim.
//!
//! The master offers an agent to the first framework in its own order that has neither a filter nor
//! suppressed its role. So the gate moves those in the way aside, with a filter and a SUPPRESS, and sends
//! a REVIVE for the one whose claim is best, which also starts an allocation at once.

mod budget;
mod earmarks;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(super) use earmarks::{earmark, expire_earmark, steer_earmarked_agents};

use super::fairness::{AgentResources, Claim, ClaimKind, Fairness, Pacing};
use super::ids::{FrameworkKey, Tick};
use super::reason::Reason;
use super::state::{Edit, PendingRevive, State};
use super::tuning::{
    LONGEST_GATE_SUPPRESSION, MISSED_REVIVE_PAUSE, REST, REST_PER_FRAMEWORK, SCAN, SWEEP_INTERVAL,
    TURN_GATHER, YIELD_FILTER,
};
use crate::model::{AgentId, Offer, Role};
use budget::ReviveBudget;

pub(super) struct Steering {
    budget: ReviveBudget,
    next_sweep: Instant,
}

/// What is to be done about an agent's idle resources.
struct Course {
    claim: Option<Claim>,
    round_robin_cursor: Tick,
    /// Whether the same framework has been revived for them before.
    is_repeat: bool,
    delay: Duration,
}

impl Steering {
    pub(super) fn new(now: Instant) -> Self {
        Self { budget: ReviveBudget::new(now), next_sweep: now }
    }

    pub(super) fn fairness<'a>(&self, state: &'a State) -> Fairness<'a> {
        let pacing = Pacing {
            reach: self.budget.reach(),
            rest: rest(state),
            has_turn: self.budget.has_turn(state.now()),
            is_strained: self.budget.is_strained(state.now()),
        };
        Fairness { state, pacing }
    }

    /// A filter that is long enough for everyone else to be asked.
    pub(super) fn yield_filter(&self, state: &State) -> Duration {
        YIELD_FILTER.clamp(self.budget.interval() * 2 * eligible_count(state))
    }

    pub(super) fn next_sweep(&self, state: &State) -> Option<Instant> {
        (eligible_count(state) > 0).then_some(self.next_sweep)
    }

    pub(super) fn sweep_soon(&mut self, now: Instant) {
        self.next_sweep = now;
    }

    /// Picks some idle agents to be steered, and returns whether it was time to.
    pub(super) fn sweep_if_due(&mut self, state: &mut State) -> bool {
        if self.next_sweep(state).is_none_or(|due| state.now() < due) {
            return false;
        }
        self.next_sweep = state.now() + SWEEP_INTERVAL;
        self.budget.advance(state.now());
        let agents = state.agents_mut().next_to_sweep(SCAN / 2);
        state.note_freed(agents);
        true
    }

    pub(super) fn steer_freed(&mut self, state: &mut State) {
        while let Some(freed) = state.take_freed() {
            for id in &freed {
                self.steer(state, id);
            }
        }
    }

    /// Sends the booked and deferred revives that are due, and reviews the gate's own SUPPRESS.
    pub(super) fn send_due_revives(&mut self, edit: &mut Edit<'_>) {
        let (now, is_eligible) = (edit.now(), edit.is_eligible(edit.framework()));
        let framework = edit.framework_mut();
        if let Some(booked) = framework.calls.booked.take_if(|booked| booked.at <= now) {
            framework.calls.revive(booked.roles);
        }
        if let Some(roles) = framework.calls.take_deferred(now) {
            framework.note_revive(&roles, now);
            framework.calls.revive(roles);
        }
        if framework.calls.gate_suppression_ends.is_none_or(|ends| now < ends) {
            return;
        }
        framework.calls.gate_suppression_ends = Some(now + LONGEST_GATE_SUPPRESSION);
        let framework = edit.framework();
        let has_headroom = is_eligible && framework.fits_in(&edit.headroom(framework));
        let has_reservations =
            framework.calls.gate_suppressed.iter().any(|role| edit.agents().has_reservations_of(role));
        if (has_headroom || has_reservations) && self.budget.has_turn(now) {
            self.budget.spend_turn(now);
            self.revive_all_roles(edit);
        }
    }

    /// Undoes all that the gate has done to keep offers from a framework, when the budget allows.
    pub(super) fn revive_all_roles(&mut self, edit: &mut Edit<'_>) {
        let now = edit.now();
        let roles: Vec<Role> = edit.framework().open_roles().cloned().collect();
        edit.framework_mut().calls.booking(|| self.budget.book(now)).roles.extend(roles);
    }

    /// Learns how fast the master is from the slowest of some offers that a revive has brought.
    pub(super) fn note_latency(&mut self, latency: Duration, now: Instant) {
        self.budget.note_latency(latency, now);
    }

    /// Declines an offer that the framework never saw.
    pub(super) fn send_back(&self, edit: &mut Edit<'_>, offer: Arc<Offer>, reason: Reason) {
        let (key, role) = (edit.key(), edit.framework().role_of(&offer));
        let revived = edit.agents().get(&offer.agent).and_then(|agent| agent.reviving());
        let is_about_this_offer =
            matches!(reason, Reason::Filtered | Reason::BelowMinOffer | Reason::RoomKept | Reason::Penalised);
        // Reviving it again for what it cannot be shown would spin.
        if revived == Some(key) && is_about_this_offer {
            give_up_revive(edit, &offer.agent);
        }
        let own_filter = edit.framework().declines.get(&offer.agent, &role).filter(|decline| {
            reason == Reason::Filtered
                && revived.is_none()
                && decline.amounts.contains(offer.resources.total())
        });
        let refuse = match own_filter {
            Some(decline) => decline.refused_until.saturating_duration_since(edit.now()),
            None => self.yield_filter(edit),
        };
        edit.framework_mut().calls.decline(offer, refuse);
        let may_use_other_agents = is_about_this_offer || reason == Reason::AgentKept;
        if !may_use_other_agents || revived.is_some_and(|other| other != key) {
            self.suppress(edit, &role);
        }
    }

    /// Leaves alone a role with reservations or volumes, whose owner must always get to see them,
    /// and anyone that the budget could not bring back soon.
    pub(super) fn suppress(&self, edit: &mut Edit<'_>, role: &Role) {
        let now = edit.now();
        if !edit.agents().has_reservations_of(role) && !self.budget.is_overbooked(now) {
            edit.framework_mut().calls.suppress_by_gate(role, now);
        }
    }

    fn steer(&mut self, state: &mut State, id: &AgentId) {
        let now = state.now();
        let Some(agent) = state.agents_mut().get_mut(id) else { return };
        let has_churned = std::mem::take(&mut agent.has_churned);
        match agent.pending_revive.as_ref().and_then(|revive| revive.deadline) {
            Some(deadline) if now < deadline => return,
            Some(_) => give_up_revive(state, id),
            None => {}
        }
        let Some(Course { claim, round_robin_cursor, is_repeat, delay }) = self.course_for(state, id) else {
            return;
        };
        let pacing = self.fairness(state).pacing;
        let is_earmarked = has_churned && earmarks::review_after_task_end(state, pacing, id, claim.as_ref());
        let revive =
            claim.filter(|_| !is_earmarked).and_then(|claim| self.revive_for(state, claim, is_repeat, delay));
        if let Some(agent) = state.agents_mut().get_mut(id) {
            agent.last_revive = revive.as_ref().map(|revive| (revive.key, revive.sent)).or(agent.last_revive);
            agent.pending_revive = revive;
            agent.round_robin_cursor = round_robin_cursor;
        }
    }

    /// `None` if there is nothing there to steer, or nobody to steer it to.
    fn course_for(&self, state: &State, id: &AgentId) -> Option<Course> {
        let agent = state.agents().get(id).filter(|agent| agent.is_active() && eligible_count(state) > 0)?;
        let idle = Some(agent.idle()).filter(|idle| idle.total().can_run_a_task())?;
        let (fairness, resources) = (self.fairness(state), AgentResources { id, agent, supply: &idle });
        // An idle framework keeps its turn while others are moved out of its way.
        let pending_turn =
            |key| fairness.claim(key, resources, ClaimKind::Turn).filter(|_| !state[key].demand.is_present());
        let (claim, round_robin_cursor) = if let Some(key) = agent.earmarked_for() {
            (fairness.earmark_claim(key, resources), agent.round_robin_cursor)
        } else if let Some(turn) = agent.reviving().and_then(pending_turn) {
            (Some(turn), agent.round_robin_cursor)
        } else {
            fairness.next_claim(resources, None)
        };
        let is_repeat = claim.as_ref().is_some_and(|claim| agent.reviving() == Some(claim.key));
        let can_wait = claim.as_ref().is_some_and(|claim| claim.kind == ClaimKind::Turn)
            && !fairness.is_in_demand(resources, None);
        let delay = if can_wait { TURN_GATHER } else { Duration::ZERO };
        Some(Course { claim, round_robin_cursor, is_repeat, delay })
    }

    /// `None` if the budget does not allow it.
    fn revive_for(
        &mut self,
        state: &mut State,
        claim: Claim,
        is_repeat: bool,
        delay: Duration,
    ) -> Option<PendingRevive> {
        let (Claim { key, role, kind, .. }, now) = (claim, state.now());
        let needs_booking = state[key].calls.booked.is_none() && !state[key].calls.is_reviving(&role);
        let takes_turn = kind == ClaimKind::Turn && !is_repeat;
        if needs_booking && (self.budget.is_overbooked(now) || takes_turn && !self.budget.has_turn(now)) {
            return None;
        }
        let mut edit = state.edit(key);
        if needs_booking {
            if takes_turn {
                self.budget.spend_turn(now);
            }
            edit.framework_mut().calls.booking(|| self.budget.book(now) + delay);
            edit.decide(if kind == ClaimKind::Turn { Reason::Turn } else { Reason::HasClaim }, "revive");
        }
        let mut sent = now;
        if let Some(booked) = &mut edit.framework_mut().calls.booked {
            booked.roles.insert(role.clone());
            sent = booked.at;
        }
        self.send_due_revives(&mut edit);
        Some(PendingRevive { key, role, sent, deadline: Some(sent + self.budget.timeout()) })
    }
}

/// How long a framework that has seen an agent waits for its next turn there.
pub(super) fn rest(state: &State) -> Duration {
    REST.clamp(REST_PER_FRAMEWORK * eligible_count(state))
}

/// The master has offered the agent to `key`, so it is not keeping it from whoever was revived.
/// Returns how long that took, if `key` was revived for it.
pub(super) fn note_offered(state: &mut State, key: FrameworkKey, id: &AgentId) -> Option<Duration> {
    let now = state.now();
    let agent = state.agents_mut().get_mut(id)?;
    if let Some(revive) = &mut agent.pending_revive {
        revive.deadline = None;
    }
    let (_, sent) = agent.last_revive.take().filter(|(revived, _)| *revived == key)?;
    now.checked_duration_since(sent)
}

/// The offer is about to be shown, so steering has done its job there.
pub(super) fn note_shown(edit: &mut Edit<'_>, offer: &Offer) {
    let (key, now, role) = (edit.key(), edit.now(), edit.framework().role_of(offer));
    if let Some(decline) = edit.framework_mut().declines.get_mut(&offer.agent, &role) {
        decline.missed_revives = 0;
        decline.barred_until = now;
    }
    let Some(agent) = edit.agents_mut().get_mut(&offer.agent) else { return };
    agent.pending_revive.take_if(|revive| revive.key == key);
    if agent.earmarked_for() == Some(key) {
        earmarks::note_shown(edit, offer);
    }
}

/// A framework whose launches all fail would otherwise be revived as fast as the budget allows.
pub(super) fn note_rejected_launch(edit: &mut Edit<'_>, id: &AgentId) {
    if edit.agents().get(id).is_none() {
        return;
    }
    let now = edit.now();
    let framework = edit.framework_mut();
    for role in &framework.info.roles {
        framework.declines.entry(id, role, now).barred_until = now + MISSED_REVIVE_PAUSE.shortest;
    }
}

/// The master does not offer the agent to the framework that was revived for it: a quota, an offer
/// constraint or a framework that the gate cannot steer is in the way.
pub(super) fn give_up_revive(state: &mut State, id: &AgentId) {
    let revive = state.agents_mut().get_mut(id).and_then(|agent| agent.pending_revive.take());
    let Some(PendingRevive { key, role, .. }) = revive else { return };
    if state.get(key).is_some_and(|framework| !framework.calls.gate_suppressed.contains(&role)) {
        let now = state.now();
        let decline = state.declines_mut(key).entry(id, &role, now);
        decline.barred_until = now + MISSED_REVIVE_PAUSE.doubled(decline.missed_revives);
        decline.missed_revives += 1;
    }
}

fn eligible_count(state: &State) -> u32 {
    state.indexes().round_robin.len() as u32
}
