//! The master's allocation runs, as the gate sees them by their offers.

use std::time::{Duration, Instant};

use crate::engine::ids::FrameworkKey;
use crate::engine::state::State;
use crate::engine::tuning::{RUN_GAP, RUN_SPACING};
use crate::util::backoff::{Backoff, TimeRange};

/// The pause between runs that bring no offer.
const UNANSWERED_PAUSE: TimeRange = TimeRange::new(Duration::from_millis(250), Duration::from_secs(4));

pub(super) struct Runs {
    /// When the offers of the latest run began to arrive, and when the last came.
    began: Instant,
    last_offers: Instant,
    /// The usual time between runs, the gate's own included.
    pace: Duration,
    /// When the gate last started a run.
    last_own: Instant,
    /// When the first run was started that has brought no offer yet, and how many such there are.
    unanswered: Option<(Instant, u32)>,
    /// The latest times from a REVIVE to its offers.
    samples: [Duration; 5],
    latency: Duration,
}

impl Runs {
    pub(super) fn new(state: &State) -> Self {
        let now = state.now();
        Self {
            began: now,
            last_offers: now,
            pace: state.flags().allocation_interval,
            last_own: now,
            unanswered: None,
            samples: [Duration::ZERO; 5],
            latency: Duration::ZERO,
        }
    }

    pub(super) fn began(&self) -> Instant {
        self.began
    }

    pub(super) fn last_offers(&self) -> Instant {
        self.last_offers
    }

    pub(super) fn pace(&self) -> Duration {
        self.pace
    }

    pub(super) fn latency(&self) -> Duration {
        self.latency
    }

    /// The longest time between two of the master's own runs.
    pub(super) fn longest_gap(&self, state: &State) -> Duration {
        state.flags().allocation_interval + RUN_GAP + self.latency
    }

    /// The earliest time for a run of the gate's, so that those take up only a part of the allocator's time.
    pub(super) fn next_own(&self) -> Instant {
        let repeats = self.unanswered.and_then(|(_, count)| count.checked_sub(2));
        let pause = repeats.map_or(Duration::ZERO, |count| Backoff::after(count).pause(UNANSWERED_PAUSE));
        self.last_own + self.latency * RUN_SPACING + pause
    }

    /// `is_awaited` says whether offers are to come of it.
    pub(super) fn note_own(&mut self, is_awaited: bool, now: Instant) {
        self.last_own = now;
        if is_awaited {
            self.unanswered.get_or_insert((now, 0)).1 += 1;
        }
    }

    /// Returns whether these are the first offers of a run that the gate did not start.
    pub(super) fn note_offers(&mut self, state: &State, key: FrameworkKey) -> bool {
        let now = state.now();
        let interval = state.flags().allocation_interval;
        let own = self.unanswered.take().map(|(since, _)| since);
        let is_after_pause = std::mem::replace(&mut self.last_offers, now) + RUN_GAP <= now;
        if own.is_none() && !is_after_pause && now < self.began + interval {
            return false;
        }
        let gap = now - std::mem::replace(&mut self.began, now);
        self.pace = (self.pace * 3 + gap.min(interval + self.latency)) / 4;
        match own {
            // A run that has nothing for those who were revived is probably not theirs.
            Some(since) if Some(since) <= state[key].calls.revived_at() => self.note_latency(now - since),
            // Runs that follow each other closely show that a slow master has recovered.
            _ if gap >= interval && gap - interval < self.latency / 2 => self.note_latency(gap - interval),
            _ => {}
        }
        own.is_none()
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
