//! What outlasts the gate: on its disk, and in an election also in ZooKeeper.

use std::time::{Duration, Instant};

use super::Gate;
use crate::clock::unix_time;
use crate::engine::Input;
use crate::model::{FrameworkId, StateRecord};
use crate::policy::units::NEVER;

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
            if let StateRecord::Override(_, Some(order)) = record {
                self.restore_override(order);
                continue;
            }
            if let StateRecord::Checkpoint(Some(checkpoint)) = record {
                self.carry_on_from(checkpoint);
            }
            self.handle(match record {
                StateRecord::Switch(mode) => Input::ModeSwitch(*mode),
                StateRecord::Pause(Some(until)) => {
                    let left = Duration::try_from_secs_f64(until - unix_time()).unwrap_or_default();
                    Input::RestorePause(framework.clone(), left.min(NEVER))
                }
                _ => Input::Restore(framework.clone(), record.clone()),
            });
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
        self.observers.save().await;
        self.commit().await;
    }

    pub(super) fn persist(&self, framework: FrameworkId, mut record: StateRecord) {
        if let StateRecord::Checkpoint(Some(checkpoint)) = &mut record {
            self.add_terms(checkpoint);
        }
        if let Some(leadership) = &self.leadership {
            leadership.mirror.persist(&framework, &record);
        }
        self.store.persist(framework, record);
    }
}
