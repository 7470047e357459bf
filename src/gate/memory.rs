//! What outlasts the gate: on its disk, and in an election also in ZooKeeper.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::Gate;
use crate::clock::unix_time;
use crate::model::{FrameworkId, Memo};
use crate::policy::units::NEVER;

const SAVE_INTERVAL: Duration = Duration::from_secs(1);

impl Gate {
    /// Takes in what an earlier run remembered.
    pub(crate) fn recall(&self, memos: &[(FrameworkId, Memo)]) {
        for (framework, memo) in memos {
            match memo {
                Memo::Entry(_, Some(entry)) => self.journal.recall(entry),
                Memo::Command(process, Some(launched)) => self.commands.recall(framework, process, launched),
                Memo::Switch(mode) => self.with(|engine| engine.set_switch(*mode)),
                Memo::Pause(Some(until)) => {
                    let left = Duration::try_from_secs_f64(until - unix_time()).unwrap_or_default();
                    self.with(|engine| engine.pause(framework, left.min(NEVER)));
                }
                _ => self.with(|engine| engine.recall(framework, memo)),
            }
            if let Memo::Lease(Some(lease)) = memo {
                self.failover.recall(framework, *lease, Instant::now());
            }
        }
    }

    pub(super) fn remember(&self, framework: FrameworkId, memo: Memo) {
        self.seat.iter().for_each(|seat| seat.mirror.remember(&framework, &memo));
        self.store.remember(framework, memo);
    }

    /// Completes when all memos so far would survive a crash, or it is clear that they will not soon.
    pub(crate) async fn commit(&self) {
        let mirrored = async {
            if let Some(seat) = &self.seat {
                seat.mirror.commit().await;
            }
        };
        tokio::join!(self.store.commit(), mirrored);
    }

    /// Also the log and the commands, which are otherwise saved each second.
    pub(crate) async fn commit_all(&self) {
        self.save_records().await;
        self.commit().await;
    }

    pub(super) async fn keep_records(&self) -> Infallible {
        loop {
            sleep(SAVE_INTERVAL).await;
            self.arrivals.review();
            self.save_records().await;
        }
    }

    async fn save_records(&self) {
        self.journal.save(&self.store);
        if self.commands.has_unsaved() {
            let commands = self.commands.clone();
            _ = spawn_blocking(move || commands.save()).await;
        }
    }
}
