//! Sends the booked revives together, at the moment when that costs the master least.
//!
//! Each REVIVE starts an allocation run, which offers every agent that has anything free. Right after a run
//! those are all on offer, so a REVIVE then only ends a suppression, and the master's next run does the rest.

use std::time::{Duration, Instant};

use super::budget::Budget;
use crate::engine::ids::FrameworkKey;
use crate::engine::output::Effect;
use crate::engine::state::{Booking, State};
use crate::engine::tuning::{
    ALLOCATION_WAIT, ALLOWANCE_PER_TASK, CALL_COST, CHEAP_RUN, LONGEST_GATHER, RESERVE_FROM_PROMPTS,
    RESERVE_FROM_TURNS, RUN_GAP, WORTH_OF_AN_AGENT,
};

/// How much a run of the gate's own is needed. The master's next run does for the least.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Urgency {
    #[default]
    None,
    /// A task has ended, and its successor could start before the master's next run.
    Prompt,
    /// An idle framework is being kept from its turn.
    Turn,
    /// A framework that wants more is being kept from what is free.
    Claim,
}

pub(super) struct Rounds {
    pub budget: Budget,
    urgency: Urgency,
    /// When the first booking was made, and until when more are expected.
    gathering: Option<(Instant, Instant)>,
    /// What a run at once would gain over the master's next, in the units of the budget.
    worth: f64,
    last_offers: Instant,
    /// When the offers of the master's latest run began to arrive.
    run_began: Instant,
}

impl Rounds {
    pub(super) fn new(now: Instant) -> Self {
        let (budget, urgency) = (Budget::new(now), Urgency::None);
        Self { budget, urgency, gathering: None, worth: 0.0, last_offers: now, run_began: now }
    }

    pub(super) fn last_offers(&self) -> Instant {
        self.last_offers
    }

    /// A revive has been booked. It waits for `delay`, in which the rest of a batch of offers may come back.
    pub(super) fn ask(&mut self, urgency: Urgency, delay: Duration, now: Instant) {
        let since = self.gathering.filter(|_| urgency <= self.urgency).map_or(now, |(since, _)| since);
        if urgency >= Urgency::Turn {
            self.worth += WORTH_OF_AN_AGENT;
        }
        if urgency >= self.urgency {
            self.urgency = urgency;
            self.gathering = Some((since, (now + delay).min(since + LONGEST_GATHER)));
        }
    }

    pub(super) fn note_task_end(&mut self) {
        self.worth += ALLOWANCE_PER_TASK;
        self.budget.note_task_end();
    }

    /// The first offers of a run take the booked revives along.
    pub(super) fn note_offers(&mut self, state: &mut State) {
        let now = state.now();
        let last_offers = std::mem::replace(&mut self.last_offers, now);
        if now < last_offers + RUN_GAP && now < self.run_began + ALLOCATION_WAIT {
            return;
        }
        self.worth = 0.0;
        let previous_run = std::mem::replace(&mut self.run_began, now);
        self.budget.note_run_gap(now - previous_run);
        if self.budget.next_run() <= now {
            let revived = revive(state, |_, booking| booking.is_needed(previous_run));
            self.finish(state, revived, 0.0);
        }
    }

    pub(super) fn next(&self, state: &State) -> Option<Instant> {
        let (since, gathered) = self.gathering.filter(|_| !state.indexes().booked.is_empty())?;
        let price = self.budget.price().total();
        // Only a claim may take the last of the budget.
        let reserve = match self.urgency {
            Urgency::Claim => Some(0.0),
            Urgency::Turn => Some(RESERVE_FROM_TURNS),
            Urgency::Prompt => Some(RESERVE_FROM_PROMPTS),
            Urgency::None => None,
        };
        let reserve = reserve.filter(|_| price <= CHEAP_RUN + self.worth);
        let paid = reserve.map(|part| self.budget.affords_at(price + part * self.budget.capacity()));
        // A master that has made no offer for a whole interval has saved what this run costs.
        let saved = self.last_offers.max(since) + ALLOCATION_WAIT;
        Some(paid.map_or(saved, |paid| paid.max(gathered).min(saved)).max(self.budget.next_run()))
    }

    pub(super) fn run_if_due(&mut self, state: &mut State) {
        if state.indexes().booked.is_empty() {
            (self.urgency, self.gathering) = (Urgency::None, None);
            return;
        }
        self.gathering.get_or_insert((state.now(), state.now()));
        if self.next(state).is_some_and(|due| due <= state.now()) {
            // For those that listen, any one REVIVE starts the run.
            let (is_cheap, first) = (self.budget.are_runs_cheap(), state.indexes().booked.first().copied());
            let revived = revive(state, |key, booking| {
                is_cheap || booking.is_needed(self.run_began) || Some(key) == first
            });
            for key in Vec::from_iter(state.indexes().booked.iter().copied()) {
                state.edit(key).framework_mut().calls.cancel_needless_booking();
            }
            let offers = if self.urgency == Urgency::None { 0.0 } else { self.budget.price().offers };
            self.worth = 0.0;
            self.finish(state, revived, offers);
        }
    }

    fn finish(&mut self, state: &mut State, revived: usize, offers: f64) {
        let now = state.now();
        self.urgency = Urgency::None;
        self.gathering = (!state.indexes().booked.is_empty()).then_some((now, now));
        if revived > 0 {
            // Each has had a SUPPRESS too, as a rule.
            let cost = self.budget.price().overhead + offers + 2.0 * CALL_COST * revived as f64;
            self.budget.spend(cost, offers > 0.0, now);
            state.emit(Effect::Steered { cost });
        }
    }
}

/// Sends the revives that are `chosen`, and returns how many.
fn revive(state: &mut State, chosen: impl Fn(FrameworkKey, &Booking) -> bool) -> usize {
    let (now, booked) = (state.now(), state.indexes().booked.iter().copied());
    let keys = Vec::from_iter(
        booked.filter(|key| state[*key].calls.booking().is_some_and(|booking| chosen(*key, booking))),
    );
    for key in &keys {
        let mut edit = state.edit(*key);
        if let Some(reason) = edit.framework_mut().calls.send_booked(now) {
            edit.decide(reason, "revive");
        }
    }
    keys.len()
}
