//! How far the search has come for a trial offer that a framework takes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::trial::Trial;
use super::tuning::{MOST_QUICK_TRIALS, TRIAL_GAP, TRIAL_WINDOW};
use crate::engine::tuning::MOST_REMEMBERED;
use crate::util::backoff::{Backoff, TimeRange};

/// After a round of all agents with nothing to show, the search rests this long for each, within the same span.
const REST_PER_AGENT: Duration = Duration::from_millis(10);
/// How often a REVIVE makes them quick again, since some frameworks revive all the time.
const SEARCH_RESTART: Duration = Duration::from_secs(60);
/// Where there is free room, a trial must follow the decline of a real offer this closely. Otherwise work that
/// has come since would kill for nothing.
const FRESH_DECLINE: Duration = Duration::from_millis(600);
/// How long a framework gets no trial after a launch that failed, since its tasks were killed for nothing.
const FAILURE_PAUSE: TimeRange = TimeRange::new(Duration::from_secs(5), Duration::from_secs(600));

#[derive(Default)]
pub(crate) struct Search {
    /// `None` while no preemption could be for it.
    next_review: Option<Instant>,
    /// It follows a launch that failed.
    failure_pause: Backoff,
    /// The first of the few agents that are being tried.
    cursor: usize,
    agents_since_trial: usize,
    agents_since_first_decline: usize,
    declines: u32,
    /// Set once it has declined all that could be freed. Each further decline makes the next trial later.
    slowdown: Option<Backoff>,
    refusals: VecDeque<Refusal>,
    last_revive: Option<Instant>,
    /// The last REVIVE that made the search quick again.
    last_restart: Option<Instant>,
    /// When it last declined a real offer that it could have used.
    declined_room_at: Option<Instant>,
}

/// A trial that was declined, or left unanswered.
struct Refusal {
    trial: Trial,
    /// The end of the framework's filter.
    until: Instant,
    /// Whether the search is still at that agent, so that it would repeat itself.
    is_current: bool,
}

impl Refusal {
    fn stands(&self, now: Instant) -> bool {
        self.is_current || now < self.until
    }
}

impl Search {
    pub(super) fn next_review(&self) -> Option<Instant> {
        self.next_review
    }

    pub(super) fn cursor(&self) -> usize {
        self.cursor
    }

    /// Whether it has declined all that could be freed for it.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.slowdown.is_some()
    }

    pub(crate) fn declines(&self) -> u32 {
        self.declines
    }

    pub(crate) fn last_refused(&self) -> Option<&Trial> {
        self.refusals.back().map(|refusal| &refusal.trial)
    }

    /// The trials that are not to be shown again for now.
    pub(super) fn refused(&self, now: Instant) -> impl Iterator<Item = &Trial> {
        self.refusals.iter().filter(move |refusal| refusal.stands(now)).map(|refusal| &refusal.trial)
    }

    pub(super) fn has_just_declined_room(&self, now: Instant) -> bool {
        self.declined_room_at.is_some_and(|at| now < at + FRESH_DECLINE)
    }

    pub(crate) fn paused_until(&self) -> Option<Instant> {
        self.failure_pause.until()
    }

    pub(super) fn set_reviewed(&mut self, is_reviewed: bool, now: Instant) {
        if is_reviewed {
            self.next_review.get_or_insert(now);
        } else {
            self.next_review = None;
        }
    }

    pub(super) fn review_at(&mut self, at: Instant) {
        if let Some(next) = &mut self.next_review {
            *next = self.failure_pause.until().map_or(at, |ends| ends.max(at));
        }
    }

    /// It may have work, so the search goes at full speed again.
    pub(crate) fn restart(&mut self, now: Instant) {
        self.agents_since_trial = 0;
        self.agents_since_first_decline = 0;
        self.declines = 0;
        self.slowdown = None;
        self.leave_agents();
        self.review_at(now);
    }

    /// Leaves these agents for the next few, and rests once it has been round all `agents`.
    pub(super) fn move_on(&mut self, agents: usize, now: Instant) {
        self.cursor = (self.cursor + TRIAL_WINDOW) % agents.max(1);
        self.leave_agents();
        self.agents_since_trial += TRIAL_WINDOW;
        if self.declines > 0 {
            self.agents_since_first_decline += TRIAL_WINDOW;
        }
        if self.agents_since_first_decline >= agents.max(1) {
            self.slow_down();
        }
        if self.agents_since_trial < agents {
            return self.review_at(now);
        }
        self.agents_since_trial = 0;
        let rest = TRIAL_GAP.clamp(REST_PER_AGENT * agents as u32);
        self.review_at(now + rest.max(self.slowdown.unwrap_or_default().pause(TRIAL_GAP)));
    }

    pub(super) fn slow_down(&mut self) {
        self.slowdown.get_or_insert_default();
    }

    pub(super) fn note_trial(&mut self) {
        self.agents_since_trial = 0;
    }

    /// The framework's filter lasts `until` then.
    pub(super) fn note_decline(&mut self, trial: Trial, until: Instant, now: Instant) {
        self.refusals.retain(|refusal| refusal.stands(now));
        self.refusals.drain(..self.refusals.len().saturating_sub(MOST_REMEMBERED));
        self.refusals.push_back(Refusal { trial, until, is_current: true });
        self.declines = self.declines.saturating_add(1);
        if let Some(slowdown) = &mut self.slowdown {
            slowdown.note_failure();
        } else if self.declines >= MOST_QUICK_TRIALS {
            self.slow_down();
        }
        self.review_at(now + self.slowdown.map_or(Duration::ZERO, |slowdown| slowdown.pause(TRIAL_GAP)));
    }

    pub(crate) fn note_declined_room(&mut self, now: Instant) {
        self.declined_room_at = Some(now);
    }

    /// The next losses are to fall elsewhere.
    pub(super) fn note_launch(&mut self, now: Instant) {
        self.cursor += TRIAL_WINDOW;
        self.restart(now);
    }

    pub(super) fn note_failed_launch(&mut self, now: Instant) {
        self.failure_pause.extend(FAILURE_PAUSE, now);
        self.review_at(now);
    }

    /// A pause that has begun runs on.
    pub(super) fn forget_failures(&mut self, now: Instant) {
        if !self.failure_pause.is_running(now) {
            self.failure_pause.clear();
        }
    }

    pub(super) fn forget_refusals(&mut self, is_outdated: impl Fn(&Trial) -> bool) {
        self.refusals.retain(|refusal| !is_outdated(&refusal.trial));
    }

    /// Returns whether it is the first for a while. Some frameworks revive all the time.
    pub(super) fn note_revive(&mut self, now: Instant) -> bool {
        let is_long_ago = |at: Option<Instant>| at.is_none_or(|at| at + SEARCH_RESTART <= now);
        for refusal in &mut self.refusals {
            refusal.until = now;
        }
        if is_long_ago(self.last_restart) {
            self.last_restart = Some(now);
            self.restart(now);
        }
        is_long_ago(self.last_revive.replace(now))
    }

    fn leave_agents(&mut self) {
        for refusal in &mut self.refusals {
            refusal.is_current = false;
        }
    }
}
