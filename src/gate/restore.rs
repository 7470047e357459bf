//! Hands what an earlier run persisted to the parts that it belongs to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Gate;
use crate::clock::unix_time;
use crate::engine::Input;
use crate::model::{Checkpoint, FrameworkId, StateRecord};
use crate::policy::units::NEVER;

/// What means nothing until the gate knows the time.
#[derive(Default)]
pub(super) struct Undated {
    checkpoint: Option<Arc<Checkpoint>>,
    /// Each with its end.
    pauses: Vec<(FrameworkId, f64)>,
}

impl Gate {
    /// Takes in what an earlier run persisted.
    pub(crate) fn restore(&self, records: &[(FrameworkId, StateRecord)]) {
        for (framework, record) in records {
            if self.observers.restore(framework, record) {
                continue;
            }
            if let StateRecord::Lease(Some(lease)) = record {
                self.failover.restore(framework, *lease, Instant::now());
            }
            match record {
                StateRecord::Override(_, Some(order)) => self.timetable.restore(order),
                StateRecord::Order(..) => {}
                // It comes from a disk that was unusable at the start, and meters have been running since.
                StateRecord::Checkpoint(Some(_)) if self.accounts.began_afresh() => {
                    self.engine.handle(Input::Restore(framework.clone(), record.clone()));
                }
                StateRecord::Checkpoint(checkpoint) => self.undated.lock().checkpoint.clone_from(checkpoint),
                StateRecord::Pause(Some(until)) => {
                    self.undated.lock().pauses.push((framework.clone(), *until))
                }
                StateRecord::Switch(mode) => self.engine.handle(Input::ModeSwitch(*mode)),
                _ => self.engine.handle(Input::Restore(framework.clone(), record.clone())),
            }
        }
        self.records.restore_orders(records);
        if self.accounts.are_open() {
            self.restore_pauses();
        }
    }

    pub(super) fn restore_dated(&self) {
        self.observers.recorder.begin_term();
        let checkpoint = self.undated.lock().checkpoint.take();
        self.accounts.open(checkpoint);
        self.restore_pauses();
        self.timetable.review();
    }

    fn restore_pauses(&self) {
        let pauses = std::mem::take(&mut self.undated.lock().pauses);
        for (framework, until) in pauses {
            let left = Duration::try_from_secs_f64(until - unix_time()).unwrap_or_default();
            self.engine.handle(Input::RestorePause(framework, left.min(NEVER)));
        }
    }
}
