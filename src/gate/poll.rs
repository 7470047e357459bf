//! Loads the master's own account of the cluster, again and again.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use tokio::time::{sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::Gate;
use super::reader::{Reader, Reading};
use crate::engine::{Decision, Engine, Reason};
use crate::master::Error;
use crate::model::{AgentId, FrameworkId, Mode, Snapshot};
use crate::policy::MasterAddress;
use crate::repeats::Throttle;
use crate::wire::snapshot;

/// The pause after a snapshot: when the engine wants another, and when it does not. Each is also a
/// multiple of the time that the last one took, so that a large cluster is asked less often.
const WANTED_PAUSE: (Duration, u32) = (Duration::from_millis(100), 4);
const ROUTINE_PAUSE: (Duration, u32) = (Duration::from_secs(2), 30);
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// The last try for a snapshot.
pub(super) struct Polled {
    /// `None` after a single failure, which the next try is likely to make up for.
    asked: Option<Instant>,
    recovering: Arc<BTreeSet<AgentId>>,
}

impl Gate {
    /// The agents that have yet to come back to the master, as of `moment` or later.
    pub(crate) async fn recovering_agents(&self, moment: Instant) -> Arc<BTreeSet<AgentId>> {
        sleep_until(moment.into()).await;
        let mut polls = self.last_poll.subscribe();
        loop {
            if let Some(polled) = polls.borrow_and_update().as_ref().filter(|last| last.asked >= Some(moment))
            {
                return polled.recovering.clone();
            }
            self.snapshot_wanted.notify_one();
            _ = polls.changed().await;
        }
    }

    pub(super) async fn poll_snapshots(&self) -> Infallible {
        let start_reader = || Reader::start(self.commands.clone(), self.directory.clone());
        let (refusals, mut reader) = (Throttle::default(), start_reader());
        let (mut followed, mut last_fault, mut last_took) = (None, Instant::now(), Duration::ZERO);
        loop {
            let leader = self.master.leader().await;
            if followed.replace(leader.clone()).is_some_and(|before| before != leader) {
                self.meters.leader_changes.inc();
            }
            if reader.has_died() {
                reader = start_reader();
            }
            let asked = Instant::now();
            self.with(Engine::expect_snapshot);
            let snapshot = self.fetch_snapshot(&leader, &reader).await;
            // One slow answer may have been a stall, and says nothing of the cluster's size.
            let took = asked.elapsed().min(std::mem::replace(&mut last_took, asked.elapsed()));
            let snapshot = snapshot.map_err(|cause| format!("cannot load usage from {leader}: {cause}"));
            if self.had_fault() {
                last_fault = Instant::now();
            }
            let serving =
                self.master.leadership().answering_since.unwrap_or_else(Instant::now).max(last_fault);
            let overdue = snapshot.as_ref().map(|snapshot| self.failover.review(snapshot, asked, serving));
            let overdue = overdue.unwrap_or_default();
            if !self.apply_snapshot(snapshot, asked).await {
                sleep(RETRY_PAUSE).await;
                continue;
            }
            for framework in &overdue {
                if self.failover.is_still_away(framework, asked) && self.may_act() {
                    self.remove(&leader, framework, &refusals).await;
                }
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
        let Reading { pieces, elected, read } = reader.begin().await;
        let fetched = async {
            self.master.operate_into(leader, snapshot::request(), pieces).await?;
            match self.master.operate(leader, snapshot::master_request()).await {
                Ok(answer) => Ok(snapshot::elected_time(&answer)),
                // Usage is worth having even from a master that will not tell this.
                Err(Error::Status(status) | Error::Denied(status))
                    if status != StatusCode::SERVICE_UNAVAILABLE =>
                {
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        };
        _ = elected.send(fetched.await.map_err(|error| error.to_string())?);
        read.await
            .map_err(|_| "the gate has no thread to read its answer on")?
            .map_err(|error| format!("its answer is unreadable: {error}"))
    }

    /// Returns whether there was one.
    async fn apply_snapshot(&self, snapshot: Result<Snapshot, String>, asked: Instant) -> bool {
        let polled = snapshot.as_ref().map(drop).map_err(Clone::clone);
        let recovering = snapshot.as_ref().ok().map(|snapshot| Arc::new(snapshot.recovering.clone()));
        self.with(|engine| engine.snapshot(snapshot.ok()));
        self.finish_chores().await;
        let before = self.with_core(|core| std::mem::replace(&mut core.polled, polled.clone()));
        self.last_poll.send_modify(|last| {
            let recovering = recovering.or(last.take().map(|last| last.recovering)).unwrap_or_default();
            *last = Some(Polled { asked: (polled.is_ok() || before.is_err()).then_some(asked), recovering });
        });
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
