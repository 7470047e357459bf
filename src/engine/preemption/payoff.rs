//! Kills must pay. After a launch that failed, its framework gets no trial for a time that doubles.

use crate::engine::reason::Reason;
use crate::engine::state::{Edit, Payoff};
use crate::engine::tuning::SETBACK;
use crate::model::TaskUpdate;

pub(in crate::engine) fn note_task_end(edit: &mut Edit<'_>, update: &TaskUpdate) {
    let now = edit.now();
    match edit.framework_mut().winnings.note_end(update, now) {
        Some(Payoff::Failed) => {
            suffer_setback(edit);
            edit.decide(
                Reason::PreemptionFailed,
                "pause its trial offers, since a launch on one ended at once",
            );
        }
        Some(Payoff::Paid) => forget_setbacks(edit),
        None => {}
    }
}

pub(super) fn suffer_setback(edit: &mut Edit<'_>) {
    let now = edit.now();
    credit_lasting_launches(edit);
    let search = &mut edit.framework_mut().trials.search;
    search.setback.extend(SETBACK, now);
    search.review_at(now);
}

pub(super) fn credit_lasting_launches(edit: &mut Edit<'_>) {
    let now = edit.now();
    if edit.framework_mut().winnings.take_paid(now) {
        forget_setbacks(edit);
    }
}

/// A pause that has begun runs on.
fn forget_setbacks(edit: &mut Edit<'_>) {
    let now = edit.now();
    let setback = &mut edit.framework_mut().trials.search.setback;
    if !setback.is_running(now) {
        setback.clear();
    }
}
