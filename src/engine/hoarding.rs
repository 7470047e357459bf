//! A framework that sits on offers loses them at a deadline, and gets a strike.
//!
//! `deadline` decides when, `contention` whether anybody else is kept waiting, and `penalty` what strikes cost.

mod backlog;
pub(super) mod contention;
mod deadline;
pub(super) mod penalty;
pub(super) mod watch;

pub(super) use backlog::note_backlog;
pub(super) use deadline::expire;
