//! Kills tasks, but only for a launch in hand.
//!
//! A framework that is due room is shown a trial offer: what one agent would have free without the victims
//! that the policy allows. If it accepts, the gate holds the call, kills the fewest that make room for just
//! those tasks, and sends the call on with the master's own offer.

mod accept;
mod conditions;
mod due;
mod kills;
mod launch;
pub(super) mod losses;
pub(crate) mod open_trials;
mod payoff;
mod plan;
mod progress;
mod projection;
mod quotas;
mod search;
pub(super) mod trial;
pub(super) mod trials;
mod tuning;
mod victims;
pub(super) mod winnings;

use std::time::{Duration, Instant};

pub(super) use accept::answer;
pub(super) use launch::{
    begin_session, end_session, follow_up, kill, note_refused_launch, reconcile, release,
};
pub(super) use payoff::note_task_end;

use super::ids::FrameworkKey;
use super::state::{Edit, State};
use super::steering::Steering;
use super::tuning::{POURING_STRIDE, STEP_PAUSE};
use search::Divisions;

/// The pause after a review, for each framework and task that it looked at. It keeps reviews to a small part of a core.
const REVIEW_PAUSE: Duration = Duration::from_micros(10);

/// Reviews one framework at a time, and then rests in proportion to what that took.
pub(super) struct Reviews {
    rests_until: Instant,
    /// The two lines take turns, so that neither holds up the other.
    is_second_line_next: bool,
    /// The framework whose review waits for its fair shares, which are poured in steps.
    pending: Option<(FrameworkKey, Divisions)>,
}

impl Reviews {
    pub(super) fn new(now: Instant) -> Self {
        Self { rests_until: now, is_second_line_next: false, pending: None }
    }

    pub(super) fn next_deadline(&self, state: &State) -> Option<Instant> {
        if self.pending.is_some() {
            return Some(self.rests_until);
        }
        state.next_reviews().map(|(at, _)| at.max(self.rests_until)).min()
    }

    pub(super) fn review_if_due(&mut self, state: &mut State) {
        let now = state.now();
        if now < self.rests_until {
            return;
        }
        let Some((key, mut divisions)) = self.pending.take().or_else(|| self.begin_review(state)) else {
            return;
        };
        if !divisions.values_mut().all(|division| division.pour(POURING_STRIDE)) {
            self.pending = Some((key, divisions));
            self.rests_until = now + STEP_PAUSE;
        } else if state.get(key).is_some() {
            let effort = search::review(&mut state.edit(key), divisions);
            self.rests_until = now + REVIEW_PAUSE * effort;
        }
    }

    fn begin_review(&mut self, state: &State) -> Option<(FrameworkKey, Divisions)> {
        let mut due = state.next_reviews().filter(|(at, _)| *at <= state.now());
        let (_, key) = if self.is_second_line_next { due.next_back() } else { due.next() }?;
        self.is_second_line_next = !self.is_second_line_next;
        Some((key, search::divisions_for(state, &state[key])))
    }
}

/// One of the framework's deadlines has come.
pub(super) fn expire(edit: &mut Edit<'_>, steering: &Steering) {
    open_trials::expire(edit);
    kills::repeat(edit);
    launch::review(edit, steering);
}
