//! How much work the gate may make the master do, counted in what one offer costs it.
//!
//! docs/performance.md has the measurements behind these costs.

use std::time::{Duration, Instant};

use crate::engine::state::{List, State};
use crate::engine::tuning::Tuning;

/// An allocation run with nothing to offer costs one, and one more for so many agents.
const AGENTS_PER_OFFER_COST: f64 = 40.0;
/// What it costs on top that a framework answers in a call of its own.
const ANSWER_COST: f64 = 0.5;
const TASK_COST: f64 = 7.0;
/// How many runs the allowance can be saved up for.
const SAVED_RUNS: f64 = 4.0;

pub(super) struct ReviveBudget {
    /// What has been spent and not yet earned back.
    debt: f64,
    credited_at: Instant,
    /// What it earns in a second even while the master does nothing.
    allowance: f64,
    /// How many runs it can save up for.
    saved_runs: f64,
    price: Price,
}

/// What an allocation run costs the master.
#[derive(Clone, Copy)]
pub(super) struct Price {
    /// Even with nothing to offer.
    pub overhead: f64,
    /// It offers every agent that has anything left, if only memory, and each listener may answer in a call.
    pub offers: f64,
}

impl Price {
    fn of(state: &State) -> Self {
        let agents = state.agents();
        let answers = agents.offerable().min(state.count(List::Eligible));
        Self {
            overhead: 1.0 + agents.size() as f64 / AGENTS_PER_OFFER_COST,
            offers: agents.offerable() as f64 + answers as f64 * ANSWER_COST,
        }
    }

    pub(super) fn total(self) -> f64 {
        self.overhead + self.offers
    }
}

impl ReviveBudget {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            debt: 0.0,
            credited_at: now,
            allowance: 1.0,
            saved_runs: 1.0,
            price: Price { overhead: 1.0, offers: 0.0 },
        }
    }

    pub(super) fn price(&self) -> Price {
        self.price
    }

    /// It is negative after calls that could not wait.
    pub(super) fn credit(&self) -> f64 {
        self.capacity() - self.debt
    }

    /// The most that can be saved up.
    fn capacity(&self) -> f64 {
        self.saved_runs * self.price.total()
    }

    /// When the allowance alone will have brought the credit up to `needed`.
    pub(super) fn affords_at(&self, needed: f64) -> Instant {
        let lacking = (needed.min(self.capacity()) - self.credit()).max(0.0);
        self.credited_at + Duration::from_secs_f64(lacking / self.allowance)
    }

    pub(super) fn advance(&mut self, state: &State) {
        let elapsed = state.now() - std::mem::replace(&mut self.credited_at, state.now());
        self.price = Price::of(state);
        let Tuning { allowance, halving_price, .. } = *state.tuning();
        self.allowance = allowance * thrift(state) * halving_price / (halving_price + self.price.total());
        self.saved_runs = (SAVED_RUNS * thrift(state)).max(1.0);
        self.earn(self.allowance * elapsed.as_secs_f64());
    }

    pub(super) fn spend(&mut self, cost: f64) {
        self.debt = (self.debt + cost).min(1.5 * self.capacity());
    }

    pub(super) fn note_task_end(&mut self, state: &State) {
        self.earn(TASK_COST * state.tuning().surcharge * thrift(state));
    }

    pub(super) fn note_offers(&mut self, state: &State, count: usize) {
        self.earn(count as f64 * state.tuning().surcharge * thrift(state));
    }

    fn earn(&mut self, amount: f64) {
        self.debt = (self.debt - amount).max(0.0);
    }
}

/// An operator who makes the allocation interval longer wants to spare the master, so the gate does too.
fn thrift(state: &State) -> f64 {
    state.flags().allocation_interval.as_secs_f64().max(1.0).recip()
}
