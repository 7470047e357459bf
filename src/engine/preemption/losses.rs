//! The tasks of a framework that the gate has killed, for another framework or for a budget.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::engine::state::recent::push_recent;
use crate::model::{GateCall, Process, Quantities, Role};
use crate::util::backoff::{Backoff, TimeRange};

/// The pause before a KILL is sent again, beyond `preempt_grace`.
const KILL_REPEAT: TimeRange = TimeRange::new(Duration::from_secs(5), Duration::from_secs(60));

#[derive(Default)]
pub(crate) struct Losses {
    count: u64,
    last: Option<Loss>,
    /// What has been told to end, and has yet to.
    ending: BTreeMap<Process, Ending>,
    /// Its next tasks are taken to redo the work of those that it lost. How often each was lost.
    to_redo: VecDeque<u8>,
}

#[derive(Clone)]
pub(crate) struct Loss {
    pub kind: LossKind,
    pub at: Instant,
    pub role: Role,
    pub amounts: Quantities,
    /// Whom it was for, and why.
    pub cause: Arc<str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LossKind {
    Preempted,
    OverBudget,
}

struct Ending {
    loss: Loss,
    /// `None` for an executor that ends with its tasks.
    call: Option<GateCall>,
    /// Mesos does not promise to deliver a KILL, so it is sent again at this time.
    repeats_at: Instant,
    repeats: Backoff,
}

impl Losses {
    /// How many tasks and idle executors it has lost to preemption.
    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    pub(crate) fn last(&self) -> Option<&Loss> {
        self.last.as_ref()
    }

    pub(crate) fn of(&self, process: &Process) -> Option<&Loss> {
        self.ending.get(process).map(|ending| &ending.loss)
    }

    pub(crate) fn is_ending(&self, process: &Process) -> bool {
        self.ending.contains_key(process)
    }

    pub(crate) fn has_ending(&self) -> bool {
        !self.ending.is_empty()
    }

    pub(crate) fn ending(&self) -> impl Iterator<Item = &Loss> {
        self.ending.values().map(|ending| &ending.loss)
    }

    pub(crate) fn note_kill(
        &mut self,
        process: Process,
        loss: Loss,
        call: Option<GateCall>,
        grace: Duration,
    ) {
        if loss.kind == LossKind::Preempted {
            self.last = Some(loss.clone());
            self.count += u64::from(call.is_some());
        }
        let repeats_at = loss.at + grace + KILL_REPEAT.shortest;
        self.ending.insert(process, Ending { loss, call, repeats_at, repeats: Backoff::default() });
    }

    /// The calls that are due again.
    pub(crate) fn take_repeats(&mut self, now: Instant) -> Vec<(LossKind, GateCall)> {
        let mut calls = Vec::new();
        for ending in self.ending.values_mut().filter(|ending| ending.repeats_at <= now) {
            ending.repeats.note_failure();
            ending.repeats_at = now + ending.repeats.pause(KILL_REPEAT);
            calls.extend(ending.call.clone().map(|call| (ending.loss.kind, call)));
        }
        calls
    }

    /// The last subscription may have ended with the calls unsent.
    pub(crate) fn repeat_all(&mut self, now: Instant) {
        self.ending.values_mut().for_each(|ending| ending.repeats_at = now);
    }

    /// They count as running again. Returns how many those are.
    pub(crate) fn give_up(&mut self, is_hopeless: impl Fn(&Loss) -> bool) -> usize {
        self.ending.extract_if(.., |_, ending| is_hopeless(&ending.loss)).count()
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.ending.values().map(|ending| ending.repeats_at).min()
    }

    /// Returns how often the work of this new process has been lost.
    pub(crate) fn note_start(&mut self, process: &Process) -> u8 {
        match process {
            Process::Task(_) => self.to_redo.pop_front().unwrap_or_default(),
            Process::Executor(..) => 0,
        }
    }

    /// Returns whether it was preempted.
    pub(crate) fn note_end(&mut self, process: &Process, losses: u8) -> bool {
        let was_preempted =
            self.ending.remove(process).is_some_and(|ending| ending.loss.kind == LossKind::Preempted);
        if was_preempted && matches!(process, Process::Task(_)) {
            push_recent(&mut self.to_redo, losses.saturating_add(1));
        }
        was_preempted
    }
}
