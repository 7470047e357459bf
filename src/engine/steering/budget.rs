//! How much work the gate may make the master do, counted in what one offer costs it.

use std::time::{Duration, Instant};

use crate::engine::state::State;
use crate::engine::tuning::{
    AGENTS_PER_OFFER_COST, ALLOCATION_INTERVAL, ALLOWANCE, ALLOWANCE_PER_OFFER, ALLOWANCE_PER_TASK,
    CALL_COST, CHEAP_RUN, LEAST_REVIVE_TIMEOUT, LONGEST_GATHER, RUN_COST, RUN_SPACING, SAVED_RUNS, SAVINGS,
    SLOW_MASTER, SMALL_CLUSTER_ALLOWANCE, UNANSWERED_PAUSE,
};

pub(super) struct Budget {
    /// What has been spent and not yet earned back.
    debt: f64,
    credited_at: Instant,
    price: Price,
    last_run: Instant,
    /// When the first run was started that has brought no offer yet, and how many such there are.
    unanswered: Option<(Instant, u32)>,
    /// When that was, and when the first offers then came to anyone.
    answered: Option<(Instant, Instant)>,
    /// The latest times from a REVIVE to its offers.
    samples: [Duration; 5],
    latency: Duration,
}

/// What an allocation run costs the master.
#[derive(Clone, Copy)]
pub(super) struct Price {
    /// Even with nothing to offer.
    pub overhead: f64,
    /// It offers every agent that has anything left, if only memory. A crowd answers in many calls.
    pub offers: f64,
}

impl Price {
    fn of(state: &State) -> Self {
        let (agents, listeners) = (state.agents(), state.indexes().round_robin.len());
        let answers = agents.offerable().min(listeners).saturating_sub(CHEAP_RUN as usize);
        Self {
            overhead: RUN_COST + agents.size() as f64 / AGENTS_PER_OFFER_COST,
            offers: agents.offerable() as f64 + CALL_COST * answers as f64,
        }
    }

    pub(super) fn total(self) -> f64 {
        self.overhead + self.offers
    }
}

impl Budget {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            debt: 0.0,
            credited_at: now,
            price: Price { overhead: RUN_COST, offers: 0.0 },
            last_run: now,
            unanswered: None,
            answered: None,
            samples: [Duration::ZERO; 5],
            latency: Duration::ZERO,
        }
    }

    pub(super) fn price(&self) -> Price {
        self.price
    }

    /// It is negative after calls that could not wait.
    pub(super) fn credit(&self) -> f64 {
        self.capacity() - self.debt
    }

    pub(super) fn latency(&self) -> Duration {
        self.latency
    }

    /// The most that can be saved up.
    pub(super) fn capacity(&self) -> f64 {
        (self.allowance() * SAVINGS.as_secs_f64()).max(SAVED_RUNS * self.price.total())
    }

    /// Whether a run for each single correction is affordable.
    pub(super) fn are_runs_cheap(&self) -> bool {
        self.price.total() <= CHEAP_RUN.min(self.credit()) && self.latency < SLOW_MASTER.shortest
    }

    /// Whether a framework that is suppressed now could be brought back in reasonable time.
    pub(super) fn can_revive_soon(&self) -> bool {
        self.latency < SLOW_MASTER.longest
    }

    /// How long to wait for offers after a REVIVE.
    pub(super) fn timeout(&self) -> Duration {
        LEAST_REVIVE_TIMEOUT + self.latency * 4
    }

    /// The earliest time for any run, so that the gate's take up at most a third of the allocator's.
    pub(super) fn next_run(&self) -> Instant {
        let repeats = self.unanswered.and_then(|(_, count)| count.checked_sub(2));
        self.last_run
            + self.latency * RUN_SPACING
            + repeats.map_or(Duration::ZERO, |count| UNANSWERED_PAUSE.doubled(count))
    }

    /// When the allowance alone will have brought the credit up to `needed`.
    pub(super) fn affords_at(&self, needed: f64) -> Instant {
        let lacking = (needed.min(self.capacity()) - self.credit()).max(0.0);
        self.credited_at + Duration::from_secs_f64(lacking / self.allowance())
    }

    pub(super) fn advance(&mut self, state: &State) {
        let now = state.now();
        self.price = Price::of(state);
        let elapsed = now - std::mem::replace(&mut self.credited_at, now);
        self.earn(self.allowance() * elapsed.as_secs_f64());
    }

    /// `is_awaited` says whether offers are to come of it.
    pub(super) fn spend(&mut self, cost: f64, is_awaited: bool, now: Instant) {
        self.debt = (self.debt + cost).min(1.5 * self.capacity());
        self.last_run = now;
        if is_awaited {
            self.unanswered.get_or_insert((now, 0)).1 += 1;
        }
    }

    pub(super) fn note_task_end(&mut self) {
        self.earn(ALLOWANCE_PER_TASK);
    }

    /// `revived_at` is when the gate last revived the framework that got them.
    pub(super) fn note_offers(&mut self, count: usize, revived_at: Option<Instant>, now: Instant) {
        self.earn(ALLOWANCE_PER_OFFER * count as f64);
        self.answered = self.unanswered.take().map(|(since, _)| (since, now)).or(self.answered);
        // A run that has nothing for those who were revived is probably not theirs.
        let is_theirs =
            |(since, at): &mut (Instant, Instant)| Some(*since) <= revived_at && now <= *at + LONGEST_GATHER;
        if let Some((since, at)) = self.answered.take_if(is_theirs) {
            self.note_latency(at - since);
        }
    }

    /// Runs that follow each other closely show that a slow master has recovered.
    pub(super) fn note_run_gap(&mut self, gap: Duration) {
        let took = gap.saturating_sub(ALLOCATION_INTERVAL);
        if gap >= ALLOCATION_INTERVAL && took < self.latency / 2 {
            self.note_latency(took);
        }
    }

    fn allowance(&self) -> f64 {
        if self.price.total() <= CHEAP_RUN { SMALL_CLUSTER_ALLOWANCE } else { ALLOWANCE }
    }

    fn earn(&mut self, amount: f64) {
        self.debt = (self.debt - amount).max(0.0);
    }

    /// Goes by the median, because an offer that comes very early or late often had another cause.
    fn note_latency(&mut self, latency: Duration) {
        self.samples.rotate_right(1);
        self.samples[0] = latency;
        let mut sorted = self.samples;
        sorted.sort();
        self.latency = sorted[sorted.len() / 2];
    }
}
