//! Kills tasks, but only for a launch in hand.
//!
//! A framework that is due room is shown a trial offer: what one agent would have free without the victims
//! that the policy allows. If it accepts, the gate holds the call, kills the fewest that make room for just
//! those tasks, and sends the call on with the master's own offer.

mod accept;
mod due;
mod kills;
mod launch;
mod outlook;
mod payoff;
mod plan;
mod quotas;
mod search;
mod terms;
mod trials;
mod victims;

use std::time::Instant;

pub(super) use accept::answer;
pub(super) use launch::{
    begin_session, end_session, follow_up, kill, note_refused_launch, reconcile, release,
};
pub(super) use payoff::note_task_end;

use super::state::{Edit, State};
use super::steering::Steering;
use super::tuning::REVIEW_PAUSE;

/// Reviews one framework at a time, and then rests in proportion to what that took.
pub(super) struct Preemptor {
    rests_until: Instant,
    /// The two lines take turns, so that neither holds up the other.
    is_second_line_next: bool,
}

impl Preemptor {
    pub(super) fn new(now: Instant) -> Self {
        Self { rests_until: now, is_second_line_next: false }
    }

    pub(super) fn next_deadline(&self, state: &State) -> Option<Instant> {
        state.indexes().next_reviews().map(|(at, _)| at.max(self.rests_until)).min()
    }

    pub(super) fn review_if_due(&mut self, state: &mut State) {
        let now = state.now();
        let mut due = state.indexes().next_reviews().filter(|(at, _)| self.rests_until.max(*at) <= now);
        let next = if self.is_second_line_next { due.next_back() } else { due.next() };
        drop(due);
        if let Some((_, key)) = next {
            self.is_second_line_next = !self.is_second_line_next;
            self.rests_until = now + REVIEW_PAUSE * search::review(&mut state.edit(key));
        }
    }
}

/// One of the framework's deadlines has come.
pub(super) fn expire(edit: &mut Edit<'_>, steering: &Steering) {
    trials::expire(edit);
    kills::repeat(edit);
    launch::review(edit, steering);
}
