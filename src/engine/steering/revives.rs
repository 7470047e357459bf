//! Sends the revives of a round together, at the moment when that costs the master least.
//!
//! Each REVIVE starts an allocation run, which offers every agent that has anything free. Right after a run
//! those are all on offer, so a REVIVE then only ends a suppression, and the master's next run does the rest.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::budget::ReviveBudget;
use super::runs::Runs;
use crate::engine::calls::pending::KeptOut;
use crate::engine::demand::Wants;
use crate::engine::ids::FrameworkKey;
use crate::engine::output::Effect;
use crate::engine::packing::choice::Choice;
use crate::engine::reason::Reason;
use crate::engine::shares::measure::{self, Fraction};
use crate::engine::shares::{Grant, Plan};
use crate::engine::state::{Framework, List, Member, MemberId, State};

/// The gate ends its own SUPPRESS after this long, in case it is wrong about what is free.
const LONGEST_GATE_SUPPRESSION: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Revives {
    /// Those that the master will not serve until they are revived.
    booked: Vec<(MemberId, Reason)>,
    booked_since: Option<Instant>,
    /// One whose REVIVE would start a run for room that lies idle, if that is worth a run.
    starter: Option<(MemberId, Reason)>,
}

impl Revives {
    pub(super) fn for_plan(
        state: &State,
        plan: &Plan,
        passed_over: &[FrameworkKey],
        runs: &Runs,
        before: &Self,
    ) -> Self {
        let mut revives = Self::default();
        let suppressed = state.listed(List::KeptOut).flat_map(Framework::members);
        for member in suppressed.filter(|member| member.is_kept_out()) {
            if let Some(reason) = reason_to_unsuppress(state, member, plan, runs) {
                revives.booked.push((member.id(), reason));
            }
        }
        for id in passed_over.iter().flat_map(|key| state[*key].members()).map(Member::id) {
            // A REVIVE would only bring back the agents that it is to do without.
            let has_better_agents =
                || Choice::of(state, &state[id.key], &plan.targets).is_some_and(Choice::leaves_any_out);
            if plan.grants.contains_key(&id)
                && state[id.key].calls.has_gate_filter(state.now())
                && !has_better_agents()
            {
                revives.booked.push((id, reason_for(plan, id)));
            }
        }
        let owed = state.listed(List::Eligible).filter(|framework| framework.calls.is_revive_owed());
        revives.booked.extend(owed.flat_map(Framework::members).map(|member| (member.id(), Reason::Turn)));
        if !revives.booked.is_empty() {
            revives.booked_since = before.booked_since.or(Some(state.now()));
        }
        revives.weigh_run(state, plan, passed_over);
        revives
    }

    pub(super) fn due(&self, state: &State, runs: &Runs, budget: &ReviveBudget) -> Option<Instant> {
        // A master that has made no offer for a whole interval has saved what this run costs.
        let saved = self.booked_since.map(|since| since.max(runs.last_offers()) + runs.longest_gap(state));
        let due = self.paid_at(budget).into_iter().chain(saved).min()?;
        Some(due.max(runs.next_own()))
    }

    pub(super) fn send_if_due(&mut self, state: &mut State, runs: &mut Runs, budget: &mut ReviveBudget) {
        let now = state.now();
        if self.due(state, runs, budget).is_none_or(|due| now < due) {
            return;
        }
        let is_paid = self.paid_at(budget).is_some_and(|at| at <= now);
        if is_paid {
            if self.booked.is_empty() {
                self.booked.extend(self.starter);
            }
            budget.spend(budget.price().offers);
        }
        let offers = if is_paid { budget.price().offers } else { 0.0 };
        self.send(state, budget, offers);
        runs.note_own(is_paid, now);
    }

    /// One of the master's runs has just begun.
    pub(super) fn send_along(&mut self, state: &mut State, runs: &mut Runs, budget: &mut ReviveBudget) {
        self.starter = None;
        if !self.booked.is_empty() && runs.next_own() <= state.now() {
            self.send(state, budget, 0.0);
            runs.note_own(false, state.now());
        }
    }

    fn paid_at(&self, budget: &ReviveBudget) -> Option<Instant> {
        self.starter?;
        Some(budget.affords_at(budget.price().total()))
    }

    /// A run of the gate's own is worth its price if enough room would otherwise lie idle.
    fn weigh_run(&mut self, state: &State, plan: &Plan, passed_over: &[FrameworkKey]) {
        let tuning = state.tuning();
        let mut worth = 0.0;
        let mut takers = Vec::new();
        for (id, taker) in &plan.idle {
            let Some(taker) = taker.as_ref().and_then(|(key, role)| Some(state.get(*key)?.member_in(role)))
            else {
                continue;
            };
            let is_suppressed = taker.is_kept_out();
            if is_suppressed && self.booked.iter().all(|(id, _)| *id != taker.id()) {
                continue;
            }
            let has_gone_back = state.agents().get(id).is_some_and(|agent| agent.was_refused);
            let wants = taker.demand.wants();
            if is_suppressed || passed_over.contains(&taker.key) || wants == Wants::Surely && has_gone_back {
                worth += tuning.worth_of_blocked_room;
            } else if wants != Wants::No {
                worth += tuning.worth_of_freed_room;
            } else {
                continue;
            }
            takers.push(taker);
        }
        if state.agents().offerable() as f64 <= tuning.cheap_run + worth {
            let starter = least_harmed(state, takers);
            self.starter = starter.map(|starter| (starter.id(), reason_for(plan, starter.id())));
        }
    }

    fn send(&mut self, state: &mut State, budget: &mut ReviveBudget, offers: f64) {
        let now = state.now();
        let mut booked = std::mem::take(self).booked;
        booked.sort_by_key(|(id, _)| *id);
        booked.dedup_by_key(|(id, _)| *id);
        for (id, reason) in &booked {
            let subscribed = state.member(*id).filter(|member| member.session().is_some());
            let roles = BTreeSet::from_iter(subscribed.into_iter().flat_map(Member::open_roles).cloned());
            // No roles would mean all.
            if roles.is_empty() {
                continue;
            }
            let mut edit = state.edit(id.key);
            edit.framework_mut().calls.revive_in_round(roles, now);
            edit.decide(*reason, "revive");
        }
        // Each has had a SUPPRESS too, as a rule, and will answer in a call of its own.
        let calls = budget.price().overhead + 3.0 * booked.len() as f64;
        budget.spend(calls);
        state.emit(Effect::Steered { cost: calls + offers });
    }
}

/// A REVIVE clears filters, so its sender draws scraps, which count toward its share and put it last in that run.
/// The run is therefore started by the one with the largest share that can be revived, even if it is not for that one.
fn least_harmed<'a>(state: &'a State, takers: Vec<Member<'a>>) -> Option<Member<'a>> {
    if takers.is_empty() {
        return None;
    }
    let all = state.listed(List::Eligible).flat_map(Framework::members);
    let listening = all.filter(|member| member.is_claiming() && !member.is_kept_out());
    let harmless = listening
        .filter(|member| !member.demand.has_own_placement() && member.has_room_in(&state.headroom(*member)));
    takers
        .into_iter()
        .chain(harmless)
        .max_by_key(|member| Fraction::from(measure::dominant(member.ledger.usage(), state.groups().total())))
}

fn reason_for(plan: &Plan, id: MemberId) -> Reason {
    if plan.grants.get(&id) == Some(&Grant::Share) { Reason::HasClaim } else { Reason::Turn }
}

fn reason_to_unsuppress(state: &State, framework: Member<'_>, plan: &Plan, runs: &Runs) -> Option<Reason> {
    let since = framework.calls.kept_out_since()?;
    if plan.grants.contains_key(&framework.id()) {
        // The rival that it has just yielded to gets one run without it.
        let is_yielding = framework.calls.is_kept_out_for(KeptOut::Yielding)
            && runs.began() <= since
            && state.now() < since + runs.longest_gap(state);
        return (!is_yielding).then(|| reason_for(plan, framework.id()));
    }
    // The gate may be wrong about what is free, and cannot tell whether a reservation is. The next task may be smaller, too.
    let has_headroom = framework.is_eligible() && framework.fits_in(&state.headroom(framework));
    let has_reservations = framework.open_roles().any(|role| state.agents().has_reservations_of(role));
    let could_use_some = has_headroom && !framework.penalty.is_running() || has_reservations;
    (since + LONGEST_GATE_SUPPRESSION <= state.now() && could_use_some).then_some(Reason::Turn)
}
