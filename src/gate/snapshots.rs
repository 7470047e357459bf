//! Loads the master's own account of the cluster, again and again.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use tokio::time::{sleep, sleep_until, timeout};
use tracing::{info, warn};

use super::Gate;
use super::absent_agents::Elected;
use super::snapshot_reader::{Reader, Reading};
use crate::engine::{Decision, Input, Reason};
use crate::master;
use crate::model::{AgentId, FrameworkId, Mode, Snapshot};
use crate::policy::MasterAddress;
use crate::throttle::Throttle;
use crate::wire::{self, snapshot};

/// After a snapshot: when the engine wants another, and when it does not.
const WANTED_PAUSE: Pause = Pause { least: Duration::from_millis(100), times_last_answer: 4 };
const ROUTINE_PAUSE: Pause = Pause { least: Duration::from_secs(2), times_last_answer: 30 };
const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// It grows with the time that an answer takes, so that a large cluster is asked less often.
struct Pause {
    least: Duration,
    times_last_answer: u32,
}

/// The last try for a snapshot.
pub(super) struct Polled {
    /// `None` after a single failure, which the next try is likely to make up for.
    asked: Option<Instant>,
    recovering: Arc<BTreeSet<AgentId>>,
    /// Why it failed, if it did.
    trouble: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum PollError {
    #[error(transparent)]
    Master(#[from] master::Error),
    #[error("the gate has no thread to read its answer on")]
    NoReader,
    #[error("its answer is unreadable: {0}")]
    Unreadable(#[from] wire::Error),
}

impl Pause {
    fn after(&self, answer_time: Duration) -> Duration {
        self.least.max(answer_time * self.times_last_answer)
    }
}

impl Gate {
    /// Completes when the gate knows all that it is going to about who is connected.
    pub(crate) async fn first_poll(&self) {
        _ = self.last_poll.subscribe().wait_for(Option::is_some).await;
    }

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

    /// Why the last snapshot did not come.
    pub(super) fn usage_trouble(&self) -> Option<String> {
        match &*self.last_poll.borrow() {
            Some(polled) => polled.trouble.clone(),
            None => Some("usage has not been loaded yet".into()),
        }
    }

    pub(super) async fn poll_snapshots(&self) -> Infallible {
        let (refusals, mut reader) = (Throttle::default(), Reader::start(self.observers.clone()));
        let (mut followed, mut last_fault, mut last_took) = (None, Instant::now(), Duration::ZERO);
        loop {
            let leader = self.master.leader().await;
            if followed.replace(leader.clone()).is_some_and(|before| before != leader) {
                self.observers.metrics.leader_changes.inc();
            }
            if reader.has_died() {
                reader = Reader::start(self.observers.clone());
            }
            let asked = Instant::now();
            self.handle(Input::SnapshotRequested);
            let fetched = self.fetch_snapshot(&leader, &reader).await;
            // One slow answer may have been a stall, and says nothing of the cluster's size.
            let took = asked.elapsed().min(std::mem::replace(&mut last_took, asked.elapsed()));
            if self.had_fault() {
                last_fault = Instant::now();
            }
            let snapshot = match fetched {
                Ok(snapshot) => snapshot,
                Err(cause) => {
                    self.note_failed_poll(format!("cannot load usage from {leader}: {cause}"), asked);
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
            };
            let serving = self.master.status().answering_since.unwrap_or_else(Instant::now).max(last_fault);
            let overdue = self.failover.review(&snapshot, asked, serving);
            self.take_in(snapshot, asked).await;
            for framework in &overdue {
                if self.failover.is_still_away(framework, asked) && self.may_act() {
                    self.tear_down(&leader, framework, &refusals).await;
                }
            }

            let rest = async {
                sleep(WANTED_PAUSE.after(took)).await;
                timeout(ROUTINE_PAUSE.after(took), self.snapshot_wanted.notified()).await
            };
            tokio::select! {
                _ = rest => {}
                () = self.master.deposed(&leader) => {}
            }
        }
    }

    async fn fetch_snapshot(&self, leader: &MasterAddress, reader: &Reader) -> Result<Snapshot, PollError> {
        let Reading { pieces, elected, read } = reader.begin().await;
        self.master.operate_into(leader, snapshot::request(), pieces).await?;
        _ = elected.send(self.fetch_elected_time(leader).await?);
        Ok(read.await.map_err(|_| PollError::NoReader)??)
    }

    async fn fetch_elected_time(&self, leader: &MasterAddress) -> Result<Elected, master::Error> {
        match self.master.operate(leader, snapshot::master_request()).await {
            Ok(answer) => Ok(snapshot::elected_time(&answer)),
            // Usage is worth having even from a master that will not tell this.
            Err(master::Error::Status(status) | master::Error::Denied(status))
                if status != StatusCode::SERVICE_UNAVAILABLE =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    async fn take_in(&self, snapshot: Snapshot, asked: Instant) {
        let recovering = Arc::new(snapshot.recovering.clone());
        self.handle(Input::Snapshot(Some(snapshot.into())));
        self.finish_pending_work().await;
        if self.usage_trouble().is_some() {
            info!("loaded usage from the master");
        }
        self.last_poll.send_replace(Some(Polled { asked: Some(asked), recovering, trouble: None }));
    }

    fn note_failed_poll(&self, trouble: String, asked: Instant) {
        self.handle(Input::Snapshot(None));
        let before = self.usage_trouble();
        if before.as_ref() != Some(&trouble) {
            warn!("{trouble}; a capped framework gets no offers while its usage is unknown");
        }
        self.last_poll.send_modify(|last| {
            let recovering = last.take().map(|last| last.recovering).unwrap_or_default();
            *last = Some(Polled { asked: before.map(|_| asked), recovering, trouble: Some(trouble) });
        });
    }

    async fn tear_down(&self, leader: &MasterAddress, framework: &FrameworkId, refusals: &Throttle) {
        match self.master.operate(leader, snapshot::teardown(framework)).await {
            Ok(_) => self.observers.note_decision(&Decision {
                framework: framework.clone(),
                name: self.inspect(|engine| engine.name(framework)),
                mode: Mode::Enforce,
                reason: Reason::NotReturned,
                action: "remove a framework that did not come back in time".into(),
            }),
            Err(cause) => {
                refusals
                    .then(|| warn!(%framework, "cannot remove a framework that did not come back: {cause}"));
            }
        }
    }
}
