//! Gets the master to offer free resources to the frameworks with the best claims.
//!
//! Once a second the master spreads all that is free over all who listen, and mostly that is right. Where it
//! is not, the gate changes who listens: it suppresses those in the way, and revives them together later.

mod budget;
mod course;
mod earmarks;
mod rounds;
mod suppression;

use std::time::{Duration, Instant};

pub(super) use earmarks::{expire_earmarks, steer_earmarked_agents};

use super::fairness::{Claim, ClaimKind, Fairness, Pacing, is_behind};
use super::ids::FrameworkKey;
use super::reason::Reason;
use super::state::{Edit, PendingRevive, State};
use super::tuning::{
    GATHER, LEAD_REVIEW, LONGEST_GATE_SUPPRESSION, LONGEST_GATHER, MISSED_REVIVE_PAUSE, REST,
    REST_PER_FRAMEWORK, SCAN, SWEEP_INTERVAL, YIELD_FILTER, YIELD_FILTER_PER_FRAMEWORK,
};
use crate::model::{AgentId, Offer};
use course::Course;
use rounds::{Rounds, Urgency};

pub(super) struct Steering {
    rounds: Rounds,
    next_sweep: Instant,
    pub sweep_interval: Duration,
}

/// The budget as an operator sees it.
pub(crate) struct BudgetStatus {
    /// In what one offer costs the master.
    pub credit: f64,
    pub run_price: f64,
    pub latency: Duration,
}

impl Steering {
    pub(super) fn new(now: Instant) -> Self {
        Self { rounds: Rounds::new(now), next_sweep: now, sweep_interval: SWEEP_INTERVAL }
    }

    pub(super) fn fairness<'a>(&self, state: &'a State) -> Fairness<'a> {
        let are_runs_cheap = self.rounds.budget.are_runs_cheap();
        let crowd = if are_runs_cheap { eligible_count(state) } else { 0 };
        Fairness { state, pacing: Pacing { are_runs_cheap, rest: REST.clamp(REST_PER_FRAMEWORK * crowd) } }
    }

    pub(super) fn budget(&self) -> BudgetStatus {
        let budget = &self.rounds.budget;
        BudgetStatus { credit: budget.credit(), run_price: budget.price().total(), latency: budget.latency() }
    }

    /// A filter that is long enough for everyone else to be asked.
    pub(super) fn yield_filter(&self, state: &State) -> Duration {
        YIELD_FILTER
            .clamp(YIELD_FILTER_PER_FRAMEWORK.max(self.rounds.budget.latency()) * eligible_count(state))
    }

    /// Until when the other offers of the run that made one at `arrival` may still be on their way.
    pub(super) fn run_ends(&self, arrival: Instant) -> Instant {
        (self.rounds.last_offers() + GATHER).min(arrival + LONGEST_GATHER)
    }

    pub(super) fn next_deadline(&self, state: &State) -> Option<Instant> {
        (eligible_count(state) > 0)
            .then_some(self.next_sweep)
            .into_iter()
            .chain(self.rounds.next(state))
            .min()
    }

    pub(super) fn advance(&mut self, state: &State) {
        self.rounds.budget.advance(state);
    }

    pub(super) fn sweep_soon(&mut self, now: Instant) {
        self.next_sweep = now;
    }

    /// Picks some idle agents to be steered, and returns whether it was time to.
    pub(super) fn sweep_if_due(&mut self, state: &mut State) -> bool {
        if eligible_count(state) == 0 || state.now() < self.next_sweep {
            return false;
        }
        self.next_sweep = state.now() + self.sweep_interval;
        let agents = state.agents_mut().next_to_sweep(SCAN / 2);
        state.note_freed(agents);
        true
    }

    /// A round revives for all agents at once, so a sample of them will do. The sweeps find the rest.
    pub(super) fn steer_freed(&mut self, state: &mut State) {
        while let Some(freed) = state.take_freed() {
            let mut steered = 0;
            for id in &freed {
                steered += usize::from(self.steer(state, id, steered < SCAN / 2));
            }
        }
        self.rounds.run_if_due(state);
    }

    pub(super) fn note_task_end(&mut self) {
        self.rounds.note_task_end();
    }

    /// The master has made offers to the framework.
    pub(super) fn note_offers(&mut self, state: &mut State, key: FrameworkKey, count: usize) {
        self.rounds.budget.note_offers(count, state[key].calls.revived_at, state.now());
        self.rounds.note_offers(state);
    }

    /// Sends the framework's deferred REVIVE, and reviews the gate's own SUPPRESS, if either is due.
    pub(super) fn send_due_revives(&mut self, edit: &mut Edit<'_>) {
        let (now, is_eligible) = (edit.now(), edit.is_eligible(edit.framework()));
        let framework = edit.framework_mut();
        if let Some(roles) = framework.calls.take_deferred(now) {
            framework.note_revive(&roles, now);
            framework.calls.revive(roles);
        }
        if framework.calls.gate_suppression_ends.is_none_or(|ends| now < ends) {
            return;
        }
        let (key, ahead_of) = (framework.key, framework.calls.ahead_of);
        let is_still_ahead = ahead_of.is_some_and(|rival| is_behind(edit, rival, key));
        let review = if is_still_ahead { LEAD_REVIEW } else { LONGEST_GATE_SUPPRESSION };
        edit.framework_mut().calls.gate_suppression_ends = Some(now + review);
        if is_still_ahead {
            return;
        }
        edit.framework_mut().calls.ahead_of = None;
        let framework = edit.framework();
        let has_headroom = is_eligible && framework.has_room_in(&edit.headroom(framework));
        let has_reservations =
            framework.calls.gate_suppressed.iter().any(|role| edit.agents().has_reservations_of(role));
        if has_headroom && !framework.penalty.is_running() || has_reservations {
            self.book_all_roles(
                edit,
                if ahead_of.is_some() { Reason::HasClaim } else { Reason::Turn },
                Urgency::None,
            );
        }
    }

    /// Undoes all that the gate has done to keep offers from a framework, with the next round.
    pub(super) fn revive_all_roles(&mut self, edit: &mut Edit<'_>) {
        self.book_all_roles(edit, Reason::PolicyChanged, Urgency::Claim);
    }

    /// An offer is going back for the sake of `rival`, so that one must listen.
    pub(super) fn recall(&self, state: &mut State, rival: &Claim) {
        if state[rival.key].calls.gate_suppressed.contains(&rival.role) {
            book(state, rival);
        }
    }

    fn book_all_roles(&mut self, edit: &mut Edit<'_>, reason: Reason, urgency: Urgency) {
        let now = edit.now();
        for role in Vec::from_iter(edit.framework().open_roles().cloned()) {
            edit.framework_mut().calls.book(role, reason, now);
        }
        self.rounds.ask(urgency, Duration::ZERO, now);
    }

    /// Returns whether it looked for claims, which it does for a task's end even unless `may_look`.
    fn steer(&mut self, state: &mut State, id: &AgentId, may_look: bool) -> bool {
        let Some(change) = state.agents_mut().get_mut(id).map(|agent| std::mem::take(&mut agent.change))
        else {
            return false;
        };
        if eligible_count(state) == 0 || !may_look && !change.has_churned {
            return false;
        }
        if self.awaits_offer(state, id) && !change.has_churned {
            return false;
        }
        let fairness = self.fairness(state);
        let (pacing, Some(course)) = (fairness.pacing, Course::of(fairness, id, change)) else {
            return false;
        };
        let Course { best, others, outranked, urgency, delay } = course;
        let is_earmarked =
            change.has_churned && earmarks::review_after_task_end(state, pacing, id, best.as_ref());
        let (now, best) = (state.now(), best.filter(|_| !is_earmarked));
        if outranked.len() == SCAN {
            for key in outranked {
                state.edit(key).framework_mut().turn.note_seen(now, Duration::ZERO, pacing.rest);
            }
        }
        if best.is_some() {
            best.iter().chain(&others).for_each(|claim| book(state, claim));
            self.rounds.ask(urgency, delay, now);
        }
        if let Some(agent) = state.agents_mut().get_mut(id) {
            agent.pending_revive =
                best.map(|Claim { key, role, .. }| PendingRevive { key, role, since: Some(now) });
        }
        true
    }

    /// Whether a REVIVE has gone out for the agent, and may yet bring an offer. Gives up on one that has not.
    fn awaits_offer(&self, state: &mut State, id: &AgentId) -> bool {
        let pending = state.agents().get(id).and_then(|agent| agent.pending_revive.as_ref());
        let sent = pending.and_then(|pending| {
            let since = pending.since?;
            state.get(pending.key)?.calls.revived_at.filter(|sent| since <= *sent)
        });
        let Some(sent) = sent else { return false };
        let is_in_time = state.now() < sent + self.rounds.budget.timeout();
        if !is_in_time {
            give_up_revive(state, id);
        }
        is_in_time
    }
}

fn book(state: &mut State, Claim { key, role, kind, .. }: &Claim) {
    if !state[*key].calls.is_reviving(role) {
        let (now, reason) =
            (state.now(), if *kind == ClaimKind::Turn { Reason::Turn } else { Reason::HasClaim });
        state.edit(*key).framework_mut().calls.book(role.clone(), reason, now);
    }
}

/// The offer is about to be shown, so steering has done its job there.
pub(super) fn note_shown(edit: &mut Edit<'_>, offer: &Offer) {
    let (key, now, role) = (edit.key(), edit.now(), edit.framework().role_of(offer));
    let framework = edit.framework_mut();
    if let Some(decline) = framework.declines.get_mut(&offer.agent, &role) {
        decline.missed_revives = 0;
        decline.barred_until = now;
    }
    if offer.resources.total().can_run_a_task() {
        framework.calls.cancel_needless_booking();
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
