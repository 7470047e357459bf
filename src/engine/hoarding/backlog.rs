//! Offers that are stuck behind a scheduler that has stopped reading are hoarded too.

use crate::engine::demand::Event;
use crate::engine::reason::Reason;
use crate::engine::state::Edit;
use crate::engine::steering::Steering;

/// The gate may soon have to stop reading the framework's stream, so no more offers are to go into that.
pub(crate) fn note_backlog(edit: &mut Edit<'_>, steering: &Steering, is_behind: bool) {
    let now = edit.now();
    edit.framework_mut().standing.set_backlog(is_behind);
    if !is_behind {
        edit.framework_mut().demand.observe(Event::Released, now);
    } else if edit.framework().is_enforced() {
        steering.keep_out(edit);
        edit.decide(Reason::Hoarding, "show it no offers until it has read its events");
    }
}
