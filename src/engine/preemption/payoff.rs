//! Kills must pay. After a launch that failed, its framework gets no trial for a time that doubles.

use super::winnings::Payoff;
use crate::engine::reason::Reason;
use crate::engine::state::Edit;
use crate::model::TaskUpdate;

pub(crate) fn note_task_end(edit: &mut Edit<'_>, update: &TaskUpdate) {
    let now = edit.now();
    match edit.framework_mut().winnings.note_end(update, now) {
        Some(Payoff::Failed) => {
            note_failed_launch(edit);
            edit.decide(
                Reason::PreemptionFailed,
                "pause its trial offers, since a launch on one ended at once",
            );
        }
        Some(Payoff::Paid) => edit.framework_mut().trials.search.forget_failures(now),
        None => {}
    }
}

pub(super) fn note_failed_launch(edit: &mut Edit<'_>) {
    let now = edit.now();
    credit_lasting_launches(edit);
    edit.framework_mut().trials.search.note_failed_launch(now);
}

pub(super) fn credit_lasting_launches(edit: &mut Edit<'_>) {
    let now = edit.now();
    if edit.framework_mut().winnings.take_paid(now) {
        edit.framework_mut().trials.search.forget_failures(now);
    }
}
