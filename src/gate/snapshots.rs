//! Loads the master's own account of the cluster, again and again.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::StatusCode;
use tokio::time::{sleep, sleep_until};
use tracing::{info, warn};

use super::Gate;
use super::absent_agents::Elected;
use super::snapshot_reader::{Reader, Reading};
use crate::clock::unix_time;
use crate::engine::{Decision, Input, Reason, Wanted};
use crate::model::{AgentId, Departure, FrameworkId, Mode, Quota, Snapshot, TaskRun};
use crate::policy::MasterAddress;
use crate::throttle::Throttle;
use crate::usage::Event;
use crate::wire::snapshot::{MasterState, Query, departed};
use crate::wire::{self, snapshot};
use crate::{master, offload};

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// The last try for a snapshot.
pub(super) struct LastPoll {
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
            self.want_snapshot(Wanted::Survey);
            _ = polls.changed().await;
        }
    }

    pub(super) fn want_snapshot(&self, wanted: Wanted) {
        self.poll_schedule.lock().want(wanted);
        self.snapshot_wanted.notify_one();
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
        let (mut followed, mut last_fault, mut term) = (None, Instant::now(), None);
        loop {
            let leader = self.master.leader().await;
            if followed.replace(leader.clone()).is_some_and(|before| before != leader) {
                self.observers.metrics.leader_changes.inc();
                self.note_lost_sight();
                self.want_snapshot(Wanted::Tasks);
            }
            if reader.has_died() {
                reader = Reader::start(self.observers.clone());
            }
            let asked = Instant::now();
            let (_, with_tasks) = self.poll_schedule.lock().next(asked);
            self.poll_schedule.lock().begin(with_tasks);
            self.handle(Input::SnapshotRequested);
            let fetched = self.fetch_snapshot(&leader, &reader, with_tasks, &mut term).await;
            if self.had_fault() {
                last_fault = Instant::now();
            }
            let snapshot = match fetched {
                Ok(Some(snapshot)) => snapshot,
                Ok(None) => {
                    self.handle(Input::Snapshot(None));
                    self.want_snapshot(Wanted::Tasks);
                    continue;
                }
                Err(cause) => {
                    self.want_snapshot(if with_tasks { Wanted::Tasks } else { Wanted::Survey });
                    self.note_failed_poll(format!("cannot load usage from {leader}: {cause}"), asked);
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
            };
            self.poll_schedule.lock().note(with_tasks, asked, Instant::now());
            let serving = self.master.status().answering_since.unwrap_or_else(Instant::now).max(last_fault);
            self.note_sight(self.master.status().answering_since);
            let overdue = self.failover.review(&snapshot, asked, serving);
            let totals = self.hidden.totals_if_due(&snapshot);
            self.take_in(snapshot, asked).await;
            for framework in &overdue {
                if self.failover.is_still_away(framework, asked) && self.may_act() {
                    self.tear_down(&leader, framework, &refusals).await;
                }
            }
            if let Some(totals) = totals {
                self.hidden.review(&self.master, &leader, totals).await;
            }

            tokio::select! {
                () = self.next_poll() => {}
                () = self.master.deposed(&leader) => {}
            }
        }
    }

    async fn next_poll(&self) {
        loop {
            let (due, _) = self.poll_schedule.lock().next(Instant::now());
            tokio::select! {
                biased;
                () = sleep_until(due.into()) => return,
                () = self.snapshot_wanted.notified() => {}
            }
        }
    }

    /// `None` for a survey whose parts may be from two terms of the master.
    async fn fetch_snapshot(
        &self,
        leader: &MasterAddress,
        reader: &Reader,
        with_tasks: bool,
        term: &mut Elected,
    ) -> Result<Option<Snapshot>, PollError> {
        // The master answers in order, so this shows that it is done with a call that the gate gave up on.
        if self.usage_trouble().is_some() {
            self.fetch_master_state(leader).await?;
        }
        // Agents first: once none is recovering, the frameworks are complete.
        let (label, queries): (_, &[Query]) = if with_tasks {
            ("tasks", &[Query::GetState])
        } else {
            ("survey", &[Query::GetAgents, Query::GetFrameworks])
        };
        self.observers.metrics.polls.get_or_create(&[("kind", label)]).inc();
        let Reading { pieces, elected, read } = reader.begin().await;
        for query in queries {
            self.master.operate_into(leader, snapshot::request(*query), pieces.clone()).await?;
        }
        drop(pieces);
        let MasterState { elected: elected_time, region } = self.fetch_master_state(leader).await?;
        if std::mem::replace(term, elected_time) != elected_time {
            self.master.forget_flags().await;
            if !with_tasks {
                return Ok(None);
            }
        }
        _ = elected.send(elected_time);
        let quotas = self.fetch_quotas(leader).await;
        let flags = self.master.allocator_flags(leader).await;
        let mut snapshot =
            Snapshot { region, quotas, flags, ..read.await.map_err(|_| PollError::NoReader)?? };
        let maintenance = self.fetch_maintenance(leader).await;
        if !maintenance.is_empty() {
            snapshot.agents.values_mut().for_each(|agent| agent.unavailability = maintenance.of(agent));
        }
        for (id, gone) in &mut snapshot.completed {
            if self.inspect(|engine| engine.wants_tasks_of(id, gone)) {
                // Without them its last use is estimated. A master that fails once is not asked again.
                let Some(runs) = self.fetch_runs(leader, id).await else { break };
                gone.runs = runs;
            }
        }
        Ok(Some(snapshot))
    }

    async fn fetch_runs(&self, leader: &MasterAddress, framework: &FrameworkId) -> Option<Vec<TaskRun>> {
        let answer = self.master.get(leader, departed::target(framework).parse().ok()?).await.ok()?;
        offload::in_proportion(answer.len(), move || departed::read(&answer).ok()).await
    }

    /// Without them a trial offer may fail, or room be meant for a role in vain, which the gate survives.
    async fn fetch_quotas(&self, leader: &MasterAddress) -> Vec<Quota> {
        let answer = self.master.operate(leader, snapshot::request(Query::GetQuota)).await;
        answer.ok().and_then(|answer| snapshot::quotas(&answer).ok()).unwrap_or_default()
    }

    /// Only trial offers need it.
    async fn fetch_maintenance(&self, leader: &MasterAddress) -> snapshot::Maintenance {
        if !self.inspect(|engine| engine.policy().may_preempt()) {
            return snapshot::Maintenance::default();
        }
        let answer = self.master.operate(leader, snapshot::request(Query::GetMaintenanceSchedule)).await;
        answer.ok().and_then(|answer| snapshot::Maintenance::read(&answer).ok()).unwrap_or_default()
    }

    async fn fetch_master_state(&self, leader: &MasterAddress) -> Result<MasterState, master::Error> {
        match self.master.operate(leader, snapshot::request(Query::GetMaster)).await {
            Ok(answer) => Ok(snapshot::master_state(&answer).unwrap_or_default()),
            // Usage is worth having even from a master that will not tell this.
            Err(master::Error::Status(status) | master::Error::Denied(status))
                if status != StatusCode::SERVICE_UNAVAILABLE =>
            {
                Ok(MasterState::default())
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
        self.last_poll.send_replace(Some(LastPoll { asked: Some(asked), recovering, trouble: None }));
    }

    fn note_failed_poll(&self, trouble: String, asked: Instant) {
        self.handle(Input::Snapshot(None));
        self.note_lost_sight();
        let before = self.usage_trouble();
        if before.as_ref() != Some(&trouble) {
            warn!("{trouble}; a capped framework gets no offers while its usage is unknown");
        }
        self.last_poll.send_modify(|last| {
            let recovering = last.take().map(|last| last.recovering).unwrap_or_default();
            *last = Some(LastPoll { asked: before.map(|_| asked), recovering, trouble: Some(trouble) });
        });
    }

    async fn tear_down(&self, leader: &MasterAddress, framework: &FrameworkId, refusals: &Throttle) {
        match self.master.operate(leader, snapshot::teardown(framework)).await {
            Ok(_) => {
                self.note_event(Event::Departed(framework.clone(), Departure::NotReturned, unix_time()));
                self.observers.note_decision(&Decision {
                    framework: framework.clone(),
                    name: self.inspect(|engine| engine.name(framework)),
                    mode: Mode::Enforce,
                    reason: Reason::NotReturned,
                    action: "remove a framework that did not come back in time".into(),
                });
            }
            Err(cause) => {
                refusals
                    .then(|| warn!(%framework, "cannot remove a framework that did not come back: {cause}"));
            }
        }
    }
}
