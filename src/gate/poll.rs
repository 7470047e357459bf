//! Loads the master's own account of the cluster, again and again.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::Gate;
use super::reader::Reader;
use crate::engine::{Decision, Engine, Reason};
use crate::model::{FrameworkId, Mode, Snapshot};
use crate::policy::MasterAddress;
use crate::repeats::Throttle;
use crate::wire::snapshot;

/// The pause after a snapshot: when the engine wants another, and when it does not. Each is also a
/// multiple of the time that the last one took, so that a large cluster is asked less often.
const WANTED_PAUSE: (Duration, u32) = (Duration::from_millis(100), 4);
const ROUTINE_PAUSE: (Duration, u32) = (Duration::from_secs(2), 30);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

impl Gate {
    pub(super) async fn poll_snapshots(&self) -> Infallible {
        let start_reader = || Reader::start(self.commands.clone(), self.directory.clone());
        let (refusals, mut reader) = (Throttle::default(), start_reader());
        let (mut followed, mut last_leader, mut last_took) = (None, None, Duration::ZERO);
        loop {
            if self.master.leadership().current().is_none() {
                last_leader = None;
            }
            let leader = self.master.leader().await;
            if followed.replace(leader.clone()).is_some_and(|before| before != leader) {
                self.meters.leader_changes.inc();
            }
            if last_leader.replace(leader.clone()).as_ref() != Some(&leader) || self.had_fault() {
                self.leases.restart_grace(None);
            }
            if reader.has_died() {
                reader = start_reader();
            }
            let asked = Instant::now();
            self.with(Engine::expect_snapshot);
            let snapshot = self.fetch_snapshot(&leader, &reader).await;
            // One slow answer may have been a stall, and says nothing of the cluster's size.
            let took = asked.elapsed().min(std::mem::replace(&mut last_took, asked.elapsed()));
            let overdue =
                snapshot.as_ref().map(|snapshot| self.leases.review(snapshot, asked)).unwrap_or_default();
            if !self
                .apply_snapshot(snapshot.map_err(|cause| format!("cannot load usage from {leader}: {cause}")))
                .await
            {
                last_leader = None;
                sleep(RETRY_PAUSE).await;
                continue;
            }
            for framework in overdue
                .iter()
                .filter(|framework| self.leases.is_still_away(framework, asked) && self.may_act())
            {
                self.remove(&leader, framework, &refusals).await;
            }

            let pause = |(least, times): (Duration, u32)| least.max(took * times);
            let rest = async {
                sleep(pause(WANTED_PAUSE)).await;
                timeout(pause(ROUTINE_PAUSE), self.snapshot_wanted.notified()).await
            };
            tokio::select! {
                _ = rest => {}
                () = self.master.deposed(&leader) => {}
            }
        }
    }

    async fn fetch_snapshot(&self, leader: &MasterAddress, reader: &Reader) -> Result<Snapshot, String> {
        let (pieces, read) = reader.begin().await;
        self.master
            .operate_into(leader, snapshot::request(), pieces)
            .await
            .map_err(|error| error.to_string())?;
        read.await
            .map_err(|_| "the gate has no thread to read its answer on")?
            .map_err(|error| format!("its answer is unreadable: {error}"))
    }

    /// Returns whether there was one.
    async fn apply_snapshot(&self, snapshot: Result<Snapshot, String>) -> bool {
        let polled = snapshot.as_ref().map(drop).map_err(Clone::clone);
        self.with(|engine| engine.snapshot(snapshot.ok()));
        self.finish_chores().await;
        let before = self.with_core(|core| std::mem::replace(&mut core.polled, polled.clone()));
        self.first_poll.cancel();
        match &polled {
            _ if polled == before => {}
            Ok(()) => info!("loaded usage from the master"),
            Err(trouble) => warn!("{trouble}; a capped framework gets no offers while its usage is unknown"),
        }
        polled.is_ok()
    }

    async fn remove(&self, leader: &MasterAddress, framework: &FrameworkId, refusals: &Throttle) {
        match self.master.operate(leader, snapshot::teardown(framework)).await {
            Ok(_) => {
                let name = self.with(|engine| engine.name(framework));
                let action = "remove a framework that did not come back in time".into();
                self.decided(&Decision {
                    framework: framework.clone(),
                    name,
                    mode: Mode::Enforce,
                    reason: Reason::NotReturned,
                    action,
                });
            }
            Err(cause) => refusals
                .then(|| warn!(%framework, "cannot remove a framework that did not come back: {cause}")),
        }
    }
}
