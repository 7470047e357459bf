//! Which framework of a group goes first, and how a framework is ended.
//!
//! `order` has priorities and the line. `idle` takes in the measurements, and `endings` acts on the limits of time.

mod budget_kills;
mod endings;
mod idle;
pub(super) mod idleness;
pub(super) mod job;
pub(super) mod order;

pub(super) use budget_kills::kill_over_budget;
pub(super) use endings::{Countdown, countdowns, may_end};
pub(super) use idle::note_reading;
pub(super) use order::keep_place;

use super::reason::Reason;
use super::state::{Edit, State};

/// In seconds. The wall clock has jumped if it is this far from where the time that has passed puts it.
const CLOCK_JUMP: f64 = 5.0;

/// Comes before the engine goes by `time`. What is stored by the old clock would be wrong by the new one.
pub(super) fn has_clock_jumped(state: &State, time: f64) -> bool {
    (state.time() - time).abs() > CLOCK_JUMP
}

pub(super) fn store_all_anew(state: &mut State) {
    for key in state.keys() {
        state.edit(key).framework_mut().job.store_anew();
    }
}

/// Does what has come due. Returns whether that may have changed who is next in a line.
pub(super) fn expire(edit: &mut Edit<'_>) -> bool {
    let now = edit.now();
    let job = &mut edit.framework_mut().job;
    let has_lost_priority = job.expire_priority(now);
    let has_stayed_away = job.expire_awaited(now);
    let is_review_due = job.take_due_review(now);
    if has_lost_priority {
        edit.decide(
            Reason::Prioritised,
            "give it the priority of its rule again, since the time of the order is up",
        );
    }
    if has_stayed_away && edit.framework().session().is_none() {
        edit.framework_mut().give_up_unused_place();
    }
    if is_review_due {
        idle::review(edit);
        endings::review(edit);
    }
    has_lost_priority || has_stayed_away
}
