//! How often the gate may make the master run its allocator.

use std::time::{Duration, Instant};

use crate::engine::tuning::{
    LEAST_REVIVE_TIMEOUT, REVIVE_BURST, REVIVE_REACH, SHORTEST_REVIVE_INTERVAL, SLOWEST_REVIVE, TURN_BURST,
};

pub(super) struct ReviveBudget {
    /// When the budget is whole again.
    spent_until: Instant,
    /// The same for turns, which may take up half of it.
    turns_until: Instant,
    /// The latest times from a REVIVE to its offers.
    samples: [Duration; 9],
    latency: Duration,
    last_sample: Instant,
}

impl ReviveBudget {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            spent_until: now,
            turns_until: now,
            samples: [Duration::ZERO; 9],
            latency: Duration::ZERO,
            last_sample: now,
        }
    }

    /// The time between revives, so that they take up at most half of the allocator's.
    pub(super) fn interval(&self) -> Duration {
        SHORTEST_REVIVE_INTERVAL.max(self.latency * 2)
    }

    /// How long to wait for offers after a REVIVE.
    pub(super) fn timeout(&self) -> Duration {
        LEAST_REVIVE_TIMEOUT + self.latency * 4
    }

    /// How many frameworks could be revived soon. Holding resources for more would leave them idle.
    pub(super) fn reach(&self) -> usize {
        (REVIVE_REACH.as_secs_f64() / self.interval().as_secs_f64()).ceil() as usize
    }

    pub(super) fn is_strained(&self, now: Instant) -> bool {
        self.spent_until > now + REVIVE_BURST * 3 / 4
    }

    pub(super) fn is_overbooked(&self, now: Instant) -> bool {
        self.spent_until > now + REVIVE_BURST * 2
    }

    /// Books a revive, and returns when it may go out.
    pub(super) fn book(&mut self, now: Instant) -> Instant {
        let wait = self.spent_until.saturating_duration_since(now + REVIVE_BURST);
        self.spent_until = self.spent_until.max(now) + self.interval();
        now + wait
    }

    pub(super) fn has_turn(&self, now: Instant) -> bool {
        self.turns_until <= now + TURN_BURST
    }

    pub(super) fn spend_turn(&mut self, now: Instant) {
        self.turns_until = self.turns_until.max(now) + self.interval() * 2;
    }

    /// With nothing to measure, the master is slowly taken to be fast again.
    pub(super) fn advance(&mut self, now: Instant) {
        if self.last_sample + SLOWEST_REVIVE * 2 <= now {
            self.note_latency(Duration::ZERO, now);
        }
    }

    /// Goes by the median, because an offer that comes very early or late often had another cause.
    pub(super) fn note_latency(&mut self, latency: Duration, now: Instant) {
        if latency > SLOWEST_REVIVE {
            return;
        }
        self.samples.rotate_right(1);
        self.samples[0] = latency;
        self.last_sample = now;
        let mut sorted = self.samples;
        sorted.sort();
        self.latency = sorted[sorted.len() / 2];
    }
}
