//! What a framework has lost to preemption.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::recent::push_recent;
use crate::engine::tuning::KILL_REPEAT;
use crate::model::{GateCall, Process, Quantities, Role};

#[derive(Default)]
pub(in crate::engine) struct Losses {
    pub count: u64,
    pub last: Option<Loss>,
    /// What has been told to end, and has yet to.
    ending: BTreeMap<Process, Ending>,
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

struct Ending {
    loss: Loss,
    /// `None` for an executor that ends with its tasks.
    call: Option<GateCall>,
    /// Mesos does not promise to deliver a KILL, so it is sent again at this time.
    repeats_at: Instant,
    repeats: u32,
}

impl Losses {
    pub(in crate::engine) fn cause_of(&self, process: &Process) -> Option<&Arc<str>> {
        self.ending.get(process).map(|ending| &ending.loss.cause)
    }

    pub(in crate::engine) fn is_ending(&self, process: &Process) -> bool {
        self.ending.contains_key(process)
    }

    pub(in crate::engine) fn has_ending(&self) -> bool {
        !self.ending.is_empty()
    }

    pub(in crate::engine) fn ending(&self) -> impl Iterator<Item = &Loss> {
        self.ending.values().map(|ending| &ending.loss)
    }

    pub(in crate::engine) fn note_kill(
        &mut self,
        process: Process,
        loss: Loss,
        call: Option<GateCall>,
        grace: Duration,
    ) {
        self.last = Some(loss.clone());
        let repeats_at = loss.at + grace + KILL_REPEAT.shortest;
        self.ending.insert(process, Ending { loss, call, repeats_at, repeats: 0 });
    }

    /// The calls that are due again.
    pub(in crate::engine) fn take_repeats(&mut self, now: Instant) -> Vec<GateCall> {
        let mut calls = Vec::new();
        for ending in self.ending.values_mut().filter(|ending| ending.repeats_at <= now) {
            ending.repeats += 1;
            ending.repeats_at = now + KILL_REPEAT.doubled(ending.repeats);
            calls.extend(ending.call.clone());
        }
        calls
    }

    /// The last subscription may have ended with the calls unsent.
    pub(in crate::engine) fn repeat_all(&mut self, now: Instant) {
        self.ending.values_mut().for_each(|ending| ending.repeats_at = now);
    }

    /// They count as running again. Returns how many those are.
    pub(in crate::engine) fn give_up(&mut self, is_hopeless: impl Fn(&Loss) -> bool) -> usize {
        self.ending.extract_if(.., |_, ending| is_hopeless(&ending.loss)).count()
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.ending.values().map(|ending| ending.repeats_at).min()
    }

    /// Returns how often the work of this new process has been lost.
    pub(super) fn note_start(&mut self, process: &Process) -> u8 {
        self.to_redo.pop_front_if(|_| matches!(process, Process::Task(_))).unwrap_or_default()
    }

    /// Returns whether it was preempted.
    pub(super) fn note_end(&mut self, process: &Process, losses: u8) -> bool {
        let was_preempted = self.ending.remove(process).is_some();
        if was_preempted && matches!(process, Process::Task(_)) {
            push_recent(&mut self.to_redo, losses.saturating_add(1));
        }
        was_preempted
    }
}
