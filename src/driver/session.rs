//! One driver, from its registration until it leaves.
//!
//! A driver never notices that its master has gone, so a new subscription upstream is hidden from it.

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::{interval, timeout};
use tracing::{info, warn};

use super::link::Link;
use super::memory::Memory;
use super::register::reopen;
use super::upstream::{Upstream, describe};
use super::{Drivers, Post, Trouble};
use crate::model::{Failure, GateCall, Progress, Request, TaskFailure, TaskId};
use crate::server::Ends;
use crate::wire::Encoding::Protobuf;
use crate::wire::call::{self, Call, Kind};
use crate::wire::event::{self, Event};
use crate::wire::legacy::{self, CALL};
use crate::wire::libprocess::Letter;

/// How long the last messages of a driver that has exited may still be on their way.
const LAST_WORDS: Duration = Duration::from_millis(300);
/// The master says nothing of tasks on agents that have yet to come back, so it is asked again.
const RECONCILE_INTERVAL: Duration = Duration::from_secs(15);
/// A SUBSCRIBE this long after its answer shows that the driver has ignored that answer.
const CROSSING: Duration = Duration::from_millis(300);

pub(super) struct Session {
    drivers: Arc<Drivers>,
    link: Link,
    posts: mpsc::Receiver<Post>,
    memory: Memory,
    ends: Ends,
    /// The last SUBSCRIBED event, and when the driver was last told of it.
    subscribed: Bytes,
    answered: Option<Instant>,
    /// A call that may not have arrived, and is safe to send again.
    unsent: Option<Letter>,
    /// Tasks that nothing has been heard of since the last break.
    unheard: BTreeSet<TaskId>,
    /// Spark executors whose launch may not have arrived.
    unsure_executors: BTreeSet<TaskId>,
    is_aborted: bool,
}

/// Why relaying has stopped.
enum Stop {
    /// The stream broke, so the gate subscribes again.
    Upstream,
    /// The driver's process is gone.
    Died,
    TornDown,
    /// The driver must abort with this message.
    Error(String),
}

pub(super) fn dismiss(drivers: &Drivers, memory: Memory) {
    let is_holder = drivers.holders.remove_if(&memory.framework, |_, holder| *holder == memory.pid).is_some();
    memory.forget(is_holder);
}

impl Session {
    pub(super) fn new(
        drivers: Arc<Drivers>,
        link: Link,
        posts: mpsc::Receiver<Post>,
        memory: Memory,
        ends: Ends,
    ) -> Self {
        Self {
            drivers,
            link,
            posts,
            memory,
            ends,
            subscribed: Bytes::new(),
            answered: None,
            unsent: None,
            unheard: BTreeSet::new(),
            unsure_executors: BTreeSet::new(),
            is_aborted: false,
        }
    }

    /// Answers the driver's first SUBSCRIBE, and goes on from there.
    pub(super) async fn begin(self, subscribe: Letter, upstream: Upstream, subscribed: Bytes) {
        Self { subscribed, unsent: Some(subscribe), ..self }.run(Some(upstream)).await;
    }

    pub(super) async fn run(mut self, mut first: Option<Upstream>) {
        let stopping = self.drivers.stop.clone();
        let serve = async {
            loop {
                let mut upstream = match first.take() {
                    Some(upstream) => upstream,
                    None => self.subscribe_again().await?,
                };
                match self.relay(&mut upstream).await {
                    Break(Stop::Upstream) | Continue(()) => {}
                    stop => return stop,
                }
            }
        };
        let stop = stopping.run_until_cancelled(serve).await.and_then(ControlFlow::break_value);
        let Self { drivers, link, memory, .. } = self;
        let Some(stop) = stop else { return };
        info!(framework = %memory.framework, driver = %link.to, "a driver's session has ended");
        dismiss(&drivers, memory);
        if let Stop::Error(cause) = stop {
            drivers.refuse(link, &cause).await;
        }
    }

    /// The driver's calls wait meanwhile. An ACCEPT among them then fails as any late one does.
    async fn subscribe_again(&mut self) -> ControlFlow<Stop, Upstream> {
        for offer in self.memory.offers.clone() {
            self.link.send(&legacy::rescinded(&offer)).await;
            self.memory.set_offer(&offer, false);
        }
        let (drivers, framework) = (self.drivers.clone(), self.memory.framework.clone());
        let (subscribe, principal, ends) =
            (self.memory.subscribe.clone(), self.memory.principal.clone(), self.ends);
        let reopening = reopen(&drivers, &framework, subscribe, principal.as_deref(), ends);
        let mut reopening = std::pin::pin!(reopening);
        let (mut upstream, subscribed) = loop {
            tokio::select! {
                opened = &mut reopening => match opened {
                    Ok(opened) => break opened,
                    Err(cause) => return Break(Stop::Error(cause)),
                },
                () = self.link.broken() => if !self.link.mend().await {
                    drivers.gate.leases.waive_grace(&framework);
                    return Break(Stop::Died);
                },
            }
        };
        info!(%framework, driver = %self.link.to, "subscribed again for a driver");
        (self.subscribed, self.unheard) = (subscribed, self.memory.tasks.keys().cloned().collect());
        _ = upstream.call(legacy::reconcile(&framework, []).into()).await;
        Continue(upstream)
    }

    async fn relay(&mut self, upstream: &mut Upstream) -> ControlFlow<Stop> {
        if let Some(letter) = self.unsent.take() {
            self.forward(upstream, Post { letter, arrived: Instant::now() }).await?;
        }
        let mut reconciliation = interval(RECONCILE_INTERVAL);
        loop {
            tokio::select! {
                record = upstream.next() => match record {
                    Some(record) => self.tell(upstream, record).await?,
                    None => return Break(Stop::Upstream),
                },
                Some(post) = self.posts.recv(), if self.unsent.is_none() => self.forward(upstream, post).await?,
                _ = reconciliation.tick(), if !self.unheard.is_empty() => {
                    let tasks = self.unheard.iter().filter_map(|task| self.memory.tasks.get_key_value(task));
                    _ = upstream.call(legacy::reconcile(&self.memory.framework, tasks).into()).await;
                }
                () = self.link.broken() => if !self.link.mend().await {
                    while let Ok(Some(post)) = timeout(LAST_WORDS, self.posts.recv()).await {
                        self.forward(upstream, post).await?;
                    }
                    return Break(Stop::Died);
                },
            }
        }
    }

    /// Takes a message of the driver's to the master.
    async fn forward(
        &mut self,
        upstream: &mut Upstream,
        Post { letter, arrived }: Post,
    ) -> ControlFlow<Stop> {
        if letter.name.ends_with(".DeactivateFrameworkMessage") {
            self.is_aborted = true;
            let body = call::encode(&self.memory.framework, &GateCall::Suppress { roles: Vec::new() }).into();
            Box::pin(self.forward(upstream, Post { letter: Letter { name: CALL.into(), body }, arrived }))
                .await?;
            self.decline_all(upstream).await;
            return Continue(());
        }
        let read = legacy::to_v1(&letter.body)
            .and_then(|(body, force)| Ok((call::read(Protobuf, &body)?, body, force)));
        let (Call { kind, .. }, body, force) = match read {
            Ok(read) if letter.name == CALL => read,
            _ => {
                self.drivers.warn(
                    Trouble::Message,
                    || warn!(driver = %self.link.to, "dropped an unreadable {:?}", letter.name),
                );
                return Continue(());
            }
        };
        let request = match kind {
            Kind::Subscribe(registration) => {
                self.confirm(registration.info.id.is_some() && !force, arrived).await;
                return Continue(());
            }
            Kind::Request(request) => Some(request),
            Kind::Other | Kind::Unknown => None,
        };
        let outcome = upstream.call(body.clone()).await;
        if let Some(Request::Answer(answer)) = &request {
            answer.offers.iter().for_each(|offer| self.memory.set_offer(offer, false));
            for task in answer.operations.iter().flat_map(|operation| operation.action.tasks()) {
                if !outcome.as_ref().is_ok_and(|reply| reply.status() == hyper::StatusCode::BAD_REQUEST) {
                    self.memory.task_lives(&task.id, &task.agent);
                }
                self.unsure_executors
                    .extend((task.is_spark_executor && outcome.is_err()).then(|| task.id.clone()));
            }
        }
        match (outcome, request) {
            // It is never sent twice. Reconciling finds out what became of its tasks.
            (Err(_), Some(Request::Answer(_))) => {}
            (Err(_), _) => self.unsent = Some(letter),
            (Ok(reply), Some(Request::Teardown)) if reply.status().is_success() => {
                return Break(Stop::TornDown);
            }
            (Ok(reply), Some(request)) if reply.status().is_success() => {
                let before = self.memory.subscribe.clone();
                if self.memory.follow(&request, &body).is_ok() && self.memory.subscribe != before {
                    self.memory.save().await;
                }
            }
            (Ok(reply), _) if reply.status().is_success() => {}
            (Ok(reply), Some(Request::Update(_))) => {
                let cause = describe(reply).await;
                self.link.send(&legacy::error(&cause)).await;
            }
            (Ok(reply), _) => {
                let cause = describe(reply).await;
                self.drivers.warn(
                    Trouble::Refusal,
                    || warn!(driver = %self.link.to, "the master refused a call: {cause:?}"),
                );
            }
        }
        Continue(())
    }

    /// Answers a SUBSCRIBE, which a driver repeats until it has heard.
    async fn confirm(&mut self, is_again: bool, arrived: Instant) {
        if self.answered.is_some_and(|at| arrived > at + CROSSING) {
            self.drivers.warn(Trouble::Address, || {
                warn!(
                    "the driver {} ignores the gate, which it reached at {} and which signs as {}; if its master URL \
                     resolves to another address, set proxy.advertise to that",
                    self.link.to, self.ends.local, self.link.signer
                );
            });
        }
        if let Ok(letter) = legacy::registered(&self.subscribed, is_again) {
            self.link.send(&letter).await;
            self.answered.get_or_insert_with(Instant::now);
        }
    }

    /// Takes an event to the driver.
    async fn tell(&mut self, upstream: &mut Upstream, mut record: Bytes) -> ControlFlow<Stop> {
        match event::read(Protobuf, &record) {
            Ok(Event::Offers(offers)) => {
                offers.iter().for_each(|offer| self.memory.set_offer(&offer.id, true))
            }
            Ok(Event::Rescind(offer)) => self.memory.set_offer(&offer, false),
            Ok(Event::Update(update)) => {
                self.unheard.remove(&update.task);
                let never_started =
                    self.unsure_executors.remove(&update.task) && update.progress == Progress::Doubtful;
                match (update.progress, update.agent) {
                    (Progress::Live, Some(agent)) => self.memory.task_lives(&update.task, &agent),
                    (Progress::Live, None) => {}
                    (_, agent) => {
                        self.memory.task_ended(&update.task);
                        if let Some(agent) = agent.filter(|_| never_started) {
                            let message =
                                "offergate: the launch was lost with the connection to the master".into();
                            let failure = TaskFailure {
                                task: update.task,
                                agent,
                                failure: Failure::KilledLate,
                                message,
                            };
                            record =
                                event::task_failure(Protobuf, &failure, crate::clock::unix_time()).into();
                        }
                    }
                }
            }
            _ => {
                if let Ok(Some(message)) = legacy::error_in(&record) {
                    return Break(Stop::Error(message));
                }
            }
        }
        if self.is_aborted {
            self.decline_all(upstream).await;
            return Continue(());
        }
        for letter in legacy::from_v1(&record, &self.memory.framework, &self.link.signer).unwrap_or_default()
        {
            self.link.send(&letter).await;
        }
        Continue(())
    }

    async fn decline_all(&mut self, upstream: &mut Upstream) {
        let offers: Vec<_> = self.memory.offers.iter().cloned().collect();
        if !offers.is_empty() {
            offers.iter().for_each(|offer| self.memory.set_offer(offer, false));
            let decline = GateCall::Decline { offers, refuse: Duration::ZERO };
            _ = upstream.call(call::encode(&self.memory.framework, &decline).into()).await;
        }
    }
}
