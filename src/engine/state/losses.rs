//! What a framework has lost to preemption.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::recent::push_recent;
use crate::engine::tuning::STUBBORN_VICTIM_PAUSE;
use crate::model::{Process, Quantities, Role};

#[derive(Default)]
pub(in crate::engine) struct Losses {
    pub count: u64,
    pub last: Option<Loss>,
    /// What has been told to end, and has yet to.
    ending: BTreeMap<Process, Loss>,
    /// Its next tasks are taken to redo the work of those that it lost. How often each was lost.
    to_redo: VecDeque<u8>,
}

#[derive(Clone)]
pub(in crate::engine) struct Loss {
    pub at: Instant,
    pub role: Role,
    pub amounts: Quantities,
    /// Whom it was for, and why.
    pub cause: Arc<str>,
}

impl Losses {
    pub(in crate::engine) fn cause_of(&self, process: &Process) -> Option<&Arc<str>> {
        self.ending.get(process).map(|loss| &loss.cause)
    }

    /// One that ignores its KILL is no use as a victim.
    pub(in crate::engine) fn is_ending(&self, process: &Process, now: Instant) -> bool {
        self.ending.get(process).is_some_and(|loss| now < loss.at + STUBBORN_VICTIM_PAUSE)
    }

    pub(super) fn has_ending(&self) -> bool {
        !self.ending.is_empty()
    }

    pub(in crate::engine) fn ending(&self) -> impl Iterator<Item = &Loss> {
        self.ending.values()
    }

    pub(in crate::engine) fn note_kill(&mut self, process: Process, loss: Loss) {
        self.last = Some(loss.clone());
        self.ending.insert(process, loss);
    }

    /// Returns how often the work of this new process has been lost.
    pub(super) fn note_start(&mut self, process: &Process) -> u8 {
        self.to_redo.pop_front_if(|_| matches!(process, Process::Task(_))).unwrap_or_default()
    }

    pub(super) fn note_end(&mut self, process: &Process, losses: u8) {
        if self.ending.remove(process).is_some() && matches!(process, Process::Task(_)) {
            push_recent(&mut self.to_redo, losses.saturating_add(1));
        }
    }
}
