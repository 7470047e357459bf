//! How often the gate may make the master run its allocator.

use std::time::{Duration, Instant};

/// Twenty revives a second, on a master that is fast enough.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(50);
/// How far ahead of its rate the budget may run, and how far behind a revive may be booked.
const BURST: Duration = Duration::from_secs(1);
const TURN_BURST: Duration = Duration::from_millis(400);
const SLOWEST_SAMPLE: Duration = Duration::from_secs(15);
const LEAST_PATIENCE: Duration = Duration::from_millis(750);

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
        SHORTEST_INTERVAL.max(self.latency * 2)
    }

    /// How long to wait for offers after a REVIVE.
    pub(super) fn patience(&self) -> Duration {
        LEAST_PATIENCE + self.latency * 4
    }

    /// How many frameworks could be revived soon. Holding resources for more would leave them idle.
    pub(super) fn reach(&self) -> usize {
        (1.6 / self.interval().as_secs_f64()).ceil() as usize
    }

    pub(super) fn is_strained(&self, now: Instant) -> bool {
        self.spent_until > now + BURST * 3 / 4
    }

    pub(super) fn is_overbooked(&self, now: Instant) -> bool {
        self.spent_until > now + BURST * 2
    }

    /// Books a revive, and returns when it may go out.
    pub(super) fn book(&mut self, now: Instant) -> Instant {
        let wait = self.spent_until.saturating_duration_since(now + BURST);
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
        if self.last_sample + SLOWEST_SAMPLE * 2 <= now {
            self.measured(Duration::ZERO, now);
        }
    }

    /// Goes by the median, because an offer that comes very early or late often had another cause.
    pub(super) fn measured(&mut self, latency: Duration, now: Instant) {
        if latency > SLOWEST_SAMPLE {
            return;
        }
        self.samples.rotate_right(1);
        (self.samples[0], self.last_sample) = (latency, now);
        let mut sorted = self.samples;
        sorted.sort();
        self.latency = sorted[4];
    }
}
