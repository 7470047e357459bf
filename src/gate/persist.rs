//! What outlasts the gate: on its disk, and in an election also in ZooKeeper.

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
                StateRecord::Override(_, Some(order)) => self.restore_override(order),
                StateRecord::Order(..) => {}
                // It comes from a disk that was unusable at the start, and meters have been running since.
                StateRecord::Checkpoint(Some(_)) if self.began_afresh() => {
                    self.handle(Input::Restore(framework.clone(), record.clone()));
                }
                StateRecord::Checkpoint(checkpoint) => self.undated.lock().checkpoint.clone_from(checkpoint),
                StateRecord::Pause(Some(until)) => {
                    self.undated.lock().pauses.push((framework.clone(), *until))
                }
                StateRecord::Switch(mode) => _ = self.handle(Input::ModeSwitch(*mode)),
                _ => _ = self.handle(Input::Restore(framework.clone(), record.clone())),
            }
        }
        self.restore_orders(records);
        if self.knows_the_time() {
            self.restore_pauses();
        }
    }

    pub(super) fn restore_dated(&self) {
        self.observers.recorder.begin_term();
        let checkpoint = self.undated.lock().checkpoint.take();
        self.open_accounts(checkpoint);
        self.restore_pauses();
        self.review_timetable();
    }

    fn restore_pauses(&self) {
        let pauses = std::mem::take(&mut self.undated.lock().pauses);
        for (framework, until) in pauses {
            let left = Duration::try_from_secs_f64(until - unix_time()).unwrap_or_default();
            self.handle(Input::RestorePause(framework, left.min(NEVER)));
        }
    }

    /// Completes when all records so far would survive a crash, or it is clear that they will not soon.
    pub(crate) async fn commit(&self) {
        let mirrored = async {
            if let Some(leadership) = &self.leadership {
                leadership.mirror.commit().await;
            }
        };
        tokio::join!(self.store.commit(), mirrored);
    }

    /// Also the log and the commands, which are otherwise saved each second.
    pub(crate) async fn commit_all(&self) {
        self.share_orders();
        self.observers.save().await;
        self.commit().await;
    }

    pub(super) fn persist(&self, framework: FrameworkId, record: StateRecord) {
        if let Some(leadership) = &self.leadership {
            leadership.mirror.persist(&framework, &record);
        }
        self.store.persist(framework, record);
    }
}
