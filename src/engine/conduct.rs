//! Strikes for hoarding: how they grow, what they cost and how they fade.

use std::time::{Duration, Instant};

use super::demand::backoff;
use crate::model::Memo;

const MOST_STRIKES: u32 = 5;
/// How long the first and the last strike keep a framework from what others want.
const PENALTY: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(80));
const SHORTEST_DEADLINE: Duration = Duration::from_secs(1);
/// How long a strike lasts for a framework that answers in time, and for one that is not put to the test.
const FADE_ANSWERING: Duration = Duration::from_secs(15);
const FADE_UNTESTED: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Conduct {
    strikes: u32,
    remembered: u32,
    last_strike: Option<Instant>,
    penalised_until: Option<Instant>,
    clean_since: Option<Instant>,
    has_answered: bool,
    /// How long it took over its last answer that came in time.
    answer_time: Duration,
}

impl Conduct {
    pub(super) fn strikes(&self) -> u32 {
        self.strikes
    }

    /// The number of strikes, if it has changed since this was last asked.
    pub(super) fn take_memo(&mut self) -> Option<Memo> {
        (std::mem::replace(&mut self.remembered, self.strikes) != self.strikes)
            .then_some(Memo::Strikes(self.strikes))
    }

    pub(super) fn recall(&mut self, strikes: u32, now: Instant) {
        (self.strikes, self.remembered, self.clean_since) = (strikes.min(MOST_STRIKES), strikes, Some(now));
    }

    pub(super) fn forgive(&mut self) {
        *self = Self { remembered: self.remembered, ..Self::default() };
    }

    pub(super) fn penalised_until(&self) -> Option<Instant> {
        self.penalised_until
    }

    pub(super) fn is_penalised(&self) -> bool {
        self.penalised_until.is_some()
    }

    /// Halves with each strike, but leaves a slow framework the time that it is known to need.
    pub(super) fn deadline(&self, contended_hold: Duration) -> Duration {
        let halved = contended_hold / (1 << self.strikes);
        halved.max(SHORTEST_DEADLINE).max(self.answer_time.mul_f32(1.5)).min(contended_hold)
    }

    /// Offers that were out when the last strike fell belong to that episode. Sitting on what
    /// nobody wants earns one strike and no more.
    pub(super) fn strike(&mut self, shown_at: Instant, was_contended: bool, now: Instant) {
        if self.last_strike.is_some_and(|last| shown_at < last) {
            return;
        }
        self.strikes = (self.strikes + u32::from(was_contended)).clamp(1, MOST_STRIKES);
        let until = now + backoff(PENALTY, self.strikes - 1);
        (self.last_strike, self.penalised_until, self.clean_since) = (Some(now), Some(until), Some(until));
        self.has_answered = false;
    }

    pub(super) fn answered(&mut self, took: Duration) {
        (self.has_answered, self.answer_time) = (true, took);
    }

    pub(super) fn advance(&mut self, now: Instant) {
        self.penalised_until.take_if(|until| *until <= now);
        if self.fades_at().is_some_and(|at| at <= now) {
            self.strikes -= 1;
            (self.clean_since, self.has_answered) = (Some(now), false);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.penalised_until.or(self.fades_at())
    }

    fn fades_at(&self) -> Option<Instant> {
        let since = self.clean_since.filter(|_| self.strikes > 0)?;
        Some(since + if self.has_answered { FADE_ANSWERING } else { FADE_UNTESTED })
    }
}
