//! Loads the master's own account of the cluster, again and again.

pub(super) mod absent_agents;
mod fetch;
mod hidden;
mod reader;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, sleep_until};
use tracing::{info, warn};

use super::books::Books;
use super::engine_lock::EngineLock;
use super::failover::Failover;
use super::observe::Observers;
use super::poll_schedule::PollWishes;
use super::records::Records;
use crate::clock::unix_time;
use crate::config::MasterAddress;
use crate::engine::{Decision, Input, Reason, Wanted};
use crate::model::{AgentId, Departure, FrameworkId, Mode, Snapshot};
use crate::net::master::Master;
use crate::storage::usage::Event;
use crate::util::throttle::Throttle;
use crate::wire::snapshot;
use absent_agents::Elected;
use fetch::{Fetch, PollError};
use hidden::Hidden;
use reader::Reader;

const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// The last try for a snapshot.
struct LastPoll {
    /// `None` after a single failure, which the next try is likely to make up for.
    asked: Option<Instant>,
    recovering: Arc<BTreeSet<AgentId>>,
    /// Why it failed, if it did.
    trouble: Option<String>,
}

pub(crate) struct Poller {
    /// `None` until the master has first been asked for a snapshot, whatever came of it.
    last_poll: watch::Sender<Option<LastPoll>>,
    hidden: Hidden,
    master: Arc<Master>,
    engine: Arc<EngineLock>,
    wishes: Arc<PollWishes>,
    books: Arc<Books>,
    failover: Arc<Failover>,
    records: Arc<Records>,
    observers: Arc<Observers>,
}

pub(super) struct PollerDeps {
    pub master: Arc<Master>,
    pub engine: Arc<EngineLock>,
    pub wishes: Arc<PollWishes>,
    pub books: Arc<Books>,
    pub failover: Arc<Failover>,
    pub records: Arc<Records>,
    pub observers: Arc<Observers>,
}

impl Poller {
    pub(super) fn new(deps: PollerDeps) -> Self {
        let PollerDeps { master, engine, wishes, books, failover, records, observers } = deps;
        Self {
            last_poll: watch::Sender::new(None),
            hidden: Hidden::default(),
            master,
            engine,
            wishes,
            books,
            failover,
            records,
            observers,
        }
    }

    /// What the master's ACLs keep from the gate.
    pub(super) fn hidden_from_gate(&self) -> BTreeSet<String> {
        self.hidden.warnings()
    }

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
            self.wishes.want(Wanted::Survey);
            _ = polls.changed().await;
        }
    }

    /// Why the last snapshot did not come.
    pub(super) fn trouble(&self) -> Option<String> {
        match &*self.last_poll.borrow() {
            Some(polled) => polled.trouble.clone(),
            None => Some("usage has not been loaded yet".into()),
        }
    }

    pub(super) async fn run(&self) -> Infallible {
        let refusals = Throttle::default();
        let mut reader = Reader::start(self.observers.clone());
        let mut followed = None;
        let mut last_fault = Instant::now();
        let mut term = None;
        loop {
            let leader = self.master.leader().await;
            if followed.replace(leader.clone()).is_some_and(|before| before != leader) {
                self.observers.metrics.leader_changes.inc();
                self.books.note_lost_sight();
                self.wishes.want(Wanted::Tasks);
            }
            if reader.has_died() {
                reader = Reader::start(self.observers.clone());
            }
            let asked = Instant::now();
            let with_tasks = self.wishes.begin(asked);
            self.engine.handle(Input::SnapshotRequested);
            let fetched = self.fetch(&leader, &reader, with_tasks, &mut term).await;
            if self.engine.had_fault() {
                last_fault = Instant::now();
            }
            let snapshot = match fetched {
                Ok(Some(snapshot)) => snapshot,
                Ok(None) => {
                    self.engine.handle(Input::Snapshot(None));
                    self.wishes.want(Wanted::Tasks);
                    continue;
                }
                Err(cause) => {
                    self.wishes.want(if with_tasks { Wanted::Tasks } else { Wanted::Survey });
                    self.note_failed_poll(format!("cannot load usage from {leader}: {cause}"), asked);
                    sleep(RETRY_PAUSE).await;
                    continue;
                }
            };
            self.wishes.note(with_tasks, asked);
            let serving = self.master.status().answering_since.unwrap_or_else(Instant::now).max(last_fault);
            self.books.note_sight(self.master.status().answering_since);
            let overdue = self.failover.review(&snapshot, asked, serving);
            let totals = self.hidden.totals_if_due(&snapshot);
            self.take_in(snapshot, asked).await;
            for framework in &overdue {
                if self.failover.is_still_away(framework, asked) && self.records.may_act() {
                    self.tear_down(&leader, framework, &refusals).await;
                }
            }
            if let Some(totals) = totals {
                self.hidden.review(&self.master, &leader, totals).await;
            }

            tokio::select! {
                () = self.wishes.next_poll() => {}
                () = self.master.deposed(&leader) => {}
            }
        }
    }

    async fn fetch(
        &self,
        leader: &MasterAddress,
        reader: &Reader,
        with_tasks: bool,
        term: &mut Elected,
    ) -> Result<Option<Snapshot>, PollError> {
        let fetch = Fetch { master: &self.master, leader, engine: &self.engine, observers: &self.observers };
        // The master answers in order, so this shows that it is done with a call that the gate gave up on.
        if self.trouble().is_some() {
            fetch.master_state().await?;
        }
        fetch.snapshot(reader, with_tasks, term).await
    }

    async fn take_in(&self, snapshot: Snapshot, asked: Instant) {
        let recovering = Arc::new(snapshot.recovering.clone());
        self.engine.handle(Input::Snapshot(Some(snapshot.into())));
        self.engine.finish_pending_work().await;
        if self.trouble().is_some() {
            info!("loaded usage from the master");
        }
        self.last_poll.send_replace(Some(LastPoll { asked: Some(asked), recovering, trouble: None }));
    }

    fn note_failed_poll(&self, trouble: String, asked: Instant) {
        self.engine.handle(Input::Snapshot(None));
        self.books.note_lost_sight();
        let before = self.trouble();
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
                self.books.note_event(Event::Departed(
                    framework.clone(),
                    Departure::NotReturned,
                    unix_time(),
                ));
                self.observers.note_decision(&Decision {
                    framework: framework.clone(),
                    name: self.engine.inspect(|engine| engine.name(framework)),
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
