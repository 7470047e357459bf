//! Strikes for hoarding: how they grow, what they cost and how they fade.

use std::time::{Duration, Instant};

use crate::model::StateRecord;
use crate::util::backoff::{Backoff, TimeRange};

/// Further strikes would shut a framework out for good.
const MOST_STRIKES: u32 = 5;
/// How long the first and the last strike keep a framework from what others want.
const PENALTY: TimeRange = TimeRange::new(Duration::from_secs(5), Duration::from_secs(80));
/// Strikes shorten a deadline no further, so that a framework which has recovered can meet it.
const SHORTEST_DEADLINE: Duration = Duration::from_secs(1);
/// A deadline leaves a slow framework this many times what its last answer took.
const ANSWER_MARGIN: f32 = 1.5;
/// How long a strike lasts for a framework that answers in time, and for one that is not put to the test.
const STRIKE_FADE: TimeRange = TimeRange::new(Duration::from_secs(15), Duration::from_secs(60));
/// For this long after a launch on an offer that it had held, a framework gets no strike.
const CACHE_MEMORY: Duration = Duration::from_secs(300);

#[derive(Default)]
pub(crate) struct Penalty {
    strikes: u32,
    persisted_strikes: u32,
    last_strike: Option<Instant>,
    ends_at: Option<Instant>,
    clean_since: Option<Instant>,
    has_answered: bool,
    /// How long it took over its last answer that came in time.
    answer_time: Duration,
    /// When it last launched on an offer that it had held for a while.
    last_late_launch: Option<Instant>,
}

impl Penalty {
    pub(crate) fn strikes(&self) -> u32 {
        self.strikes
    }

    pub(crate) fn is_running(&self) -> bool {
        self.ends_at.is_some()
    }

    /// Halves with each strike, but leaves a slow framework the time that it is known to need.
    pub(crate) fn deadline(&self, contended_hold: Duration) -> Duration {
        let halved = contended_hold / (1 << self.strikes);
        halved.max(SHORTEST_DEADLINE).max(self.answer_time.mul_f32(ANSWER_MARGIN)).min(contended_hold)
    }

    /// Offers that were out when the last strike fell belong to that episode. Sitting on what
    /// nobody wants earns one strike and no more.
    pub(crate) fn strike(&mut self, shown_at: Instant, was_contended: bool, now: Instant) {
        if self.last_strike.is_some_and(|last| shown_at < last) {
            return;
        }
        self.strikes = (self.strikes + u32::from(was_contended)).clamp(1, MOST_STRIKES);
        self.last_strike = Some(now);
        self.ends_at = Some(now + Backoff::after(self.strikes - 1).pause(PENALTY));
        self.clean_since = self.ends_at;
        self.has_answered = false;
    }

    pub(crate) fn note_answer(&mut self, took: Duration) {
        self.has_answered = true;
        self.answer_time = took;
    }

    /// Holding offers is how some schedulers work.
    pub(crate) fn note_launch(&mut self, held: Duration, now: Instant) {
        if held > SHORTEST_DEADLINE {
            self.forgive();
            self.last_late_launch = Some(now);
        }
    }

    /// Whether it launches from what it holds, and so is no hoarder.
    pub(crate) fn is_cache(&self, now: Instant) -> bool {
        self.last_late_launch.is_some_and(|at| now < at + CACHE_MEMORY)
    }

    pub(crate) fn has_launched_late(&self) -> bool {
        self.last_late_launch.is_some()
    }

    pub(crate) fn forgive(&mut self) {
        *self = Self { persisted_strikes: self.persisted_strikes, ..Self::default() };
    }

    pub(crate) fn restore(&mut self, strikes: u32, now: Instant) {
        self.strikes = strikes.min(MOST_STRIKES);
        self.persisted_strikes = strikes;
        self.clean_since = Some(now);
    }

    /// The number of strikes, if it has changed since this was last asked.
    pub(crate) fn take_record(&mut self) -> Option<StateRecord> {
        let persisted = std::mem::replace(&mut self.persisted_strikes, self.strikes);
        (persisted != self.strikes).then_some(StateRecord::Strikes(self.strikes))
    }

    pub(crate) fn advance(&mut self, now: Instant) {
        self.ends_at.take_if(|until| *until <= now);
        if self.fades_at().is_some_and(|at| at <= now) {
            self.strikes -= 1;
            self.clean_since = Some(now);
            self.has_answered = false;
        }
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.ends_at.or(self.fades_at())
    }

    fn fades_at(&self) -> Option<Instant> {
        if self.strikes == 0 {
            return None;
        }
        let since = self.clean_since?;
        Some(since + if self.has_answered { STRIKE_FADE.shortest } else { STRIKE_FADE.longest })
    }
}
