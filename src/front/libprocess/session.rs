//! One driver, from its registration until it leaves.
//!
//! A driver never notices that its master has gone, so a new subscription upstream is hidden from it.

mod calls;
mod events;

use std::collections::BTreeSet;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tracing::{info, warn};

use super::LibprocessFront;
use super::inbox::InboundMessage;
use super::link::Link;
use super::resubscribe::{FAILED_OVER, Resubscriber};
use super::session_state::SessionState;
use super::subscription::SubscribeError;
use super::uplink::Uplink;
use super::upstream::Upstream;
use crate::model::{AgentId, GateCall, OfferId, Request, TaskId};
use crate::wire::call::{self, Kind};
use crate::wire::v0;

/// How long the last messages of a driver that has exited may still be on their way.
const LAST_WORDS: Duration = Duration::from_millis(300);
/// Nothing is known of tasks on agents that have yet to come back, so the master is asked again.
const RECONCILE_INTERVAL: Duration = Duration::from_secs(15);

pub(super) struct Session {
    front: Arc<LibprocessFront>,
    link: Link,
    messages: mpsc::Receiver<InboundMessage>,
    state: SessionState,
    /// The last SUBSCRIBED event.
    subscribed: Bytes,
    answered: Option<Answered>,
    /// A call that may not have arrived, and is safe to send again.
    unsent: Option<InboundMessage>,
    /// Tasks that nothing has been heard of since the last break.
    unheard: BTreeSet<TaskId>,
    /// Spark executors whose launch may not have arrived.
    unsure_executors: BTreeSet<TaskId>,
    /// When to ask the master about the tasks in `unheard`.
    next_reconcile: Instant,
    /// Whether the last RECONCILE was the gate's, and not the driver's.
    is_catching_up: bool,
    is_aborted: bool,
}

/// An answer to a SUBSCRIBE, which the driver has not yet shown that it heard.
#[derive(Clone, Copy)]
struct Answered {
    at: Instant,
    is_again: bool,
}

/// Why relaying has stopped.
enum Stop {
    /// The stream broke, so the gate subscribes again.
    Upstream,
    /// The driver's process is gone.
    Died,
    TornDown,
    /// The framework has subscribed at another gate.
    Moved,
    /// The driver must abort with this message.
    Error(String),
}

impl Session {
    pub(super) fn new(
        front: Arc<LibprocessFront>,
        link: Link,
        messages: mpsc::Receiver<InboundMessage>,
        state: SessionState,
    ) -> Self {
        Self {
            front,
            link,
            messages,
            state,
            subscribed: Bytes::new(),
            answered: None,
            unsent: None,
            unheard: BTreeSet::new(),
            unsure_executors: BTreeSet::new(),
            next_reconcile: Instant::now(),
            is_catching_up: false,
            is_aborted: false,
        }
    }

    /// Answers the driver's first SUBSCRIBE, and goes on from there.
    pub(super) async fn begin(mut self, is_again: bool, upstream: Upstream, subscribed: Bytes) {
        self.subscribed = subscribed;
        self.confirm(is_again).await;
        self.run(Some(upstream)).await;
    }

    pub(super) async fn run(mut self, mut first: Option<Upstream>) {
        let stopping = self.front.stop.clone();
        let serve = async {
            loop {
                let mut upstream = match first.take() {
                    Some(upstream) => upstream,
                    None => self.subscribe_again().await?,
                };
                match self.relay(&mut upstream).await {
                    Break(Stop::Upstream) | Continue(()) => {}
                    Break(Stop::Died) => {
                        if upstream.leave(&self.state).await {
                            return Break(Stop::Died);
                        }
                    }
                    // A deposed gate hears "failed over" when the driver has moved on.
                    Break(Stop::Error(_)) if !upstream.uplink.may_act() => {}
                    Break(stop) => {
                        let stop = self.confirmed(stop, &upstream.uplink).await;
                        upstream.await_end().await;
                        return Break(stop);
                    }
                }
            }
        };
        let Some(Break::<_, ()>(stop)) = stopping.run_until_cancelled(serve).await else {
            return self.suspend().await;
        };
        let Self { front, link, state, .. } = self;
        info!(framework = %state.framework, driver = %link.to, "a driver's session has ended");
        state.forget(&front.owners);
        if let Stop::Error(cause) = stop {
            front.refuse(link, &cause).await;
        }
    }

    /// A driver that follows ZooKeeper fails over from its own session at a standby, and must not abort for it.
    async fn confirmed(&mut self, stop: Stop, uplink: &Uplink) -> Stop {
        let (Stop::Error(cause), Uplink::Relayed(active)) = (&stop, uplink) else { return stop };
        let SessionState { framework, pid, .. } = &self.state;
        if cause != FAILED_OVER || active.is_superseded(framework, pid).await { stop } else { Stop::Moved }
    }

    /// The gate is stopping. Of the calls that never got to the master, launches and revives are left
    /// for the next run.
    async fn suspend(mut self) {
        let had_offers = !self.state.offers.is_empty();
        _ = timeout(LAST_WORDS, self.rescind_all()).await;
        self.messages.close();
        let mut lost = 0;
        while let Some(inbound) = self.unsent.take().or_else(|| self.messages.try_recv().ok()) {
            match calls::read(&inbound.message).await {
                Ok((Kind::Request(Request::Respond(answer)), ..)) => self.state.answer(&answer),
                Ok((Kind::Request(revive @ Request::Revive(_)), body, _)) => {
                    self.state.follow(&revive, &body).await
                }
                _ => lost += 1,
            }
        }
        if lost > 0 {
            warn!(framework = %self.state.framework, lost, "stopping with calls of a driver that the master has not taken");
        }
        if self.front.unforwarded.is_empty() {
            self.state.persist_session(self.front.socket.clone());
        }
        if had_offers {
            self.link.close().await;
        }
    }

    /// The driver's calls wait meanwhile. An ACCEPT among them then fails as any late one does.
    async fn subscribe_again(&mut self) -> ControlFlow<Stop, Upstream> {
        self.rescind_all().await;
        let front = self.front.clone();
        let mut resubscriber = Resubscriber::new(&front);
        let mut is_dead = false;
        let (mut upstream, subscribed) = loop {
            tokio::select! {
                biased;
                () = self.link.broken(), if !is_dead => {
                    is_dead = !self.link.mend().await;
                    if is_dead && !self.keep_teardown().await {
                        resubscriber.report_death(&self.state).await;
                        return Break(Stop::Died);
                    }
                }
                uplink = resubscriber.due() => match resubscriber.attempt(uplink, &self.state).await {
                    Ok(opened) => break opened,
                    Err(SubscribeError::Error(cause)) => return Break(Stop::Error(cause)),
                    Err(SubscribeError::Moved) => return Break(Stop::Moved),
                    Err(SubscribeError::Denied(_)) if is_dead => {
                        resubscriber.report_death(&self.state).await;
                        return Break(Stop::Died);
                    }
                    // Aborting it would cost its tasks, and an operator may yet mend the credentials.
                    Err(cause) => {
                        front.warnings.warn(&self.link.to, &format!("cannot subscribe again yet: {cause}"));
                    }
                },
            }
        };
        info!(framework = %self.state.framework, driver = %self.link.to, "subscribed again for a driver");
        self.subscribed = subscribed;
        self.catch_up(&mut upstream).await;
        Continue(upstream)
    }

    /// Whether a driver that has exited sent a TEARDOWN, which is then the next call to go.
    async fn keep_teardown(&mut self) -> bool {
        let is_teardown = async |inbound: Option<&InboundMessage>| match inbound {
            Some(inbound) => {
                matches!(calls::read(&inbound.message).await, Ok((Kind::Request(Request::Teardown), ..)))
            }
            None => false,
        };
        while !is_teardown(self.unsent.as_ref()).await {
            let Ok(Some(inbound)) = timeout(LAST_WORDS, self.messages.recv()).await else { return false };
            self.unsent = Some(inbound);
        }
        true
    }

    async fn relay(&mut self, upstream: &mut Upstream) -> ControlFlow<Stop> {
        if let Some(inbound) = self.unsent.take() {
            self.forward(upstream, inbound).await?;
        }
        let front = self.front.clone();
        let uplink = upstream.uplink.clone();
        loop {
            tokio::select! {
                record = upstream.next() => match record {
                    Some(record) => self.tell(upstream, record).await?,
                    None => return Break(Stop::Upstream),
                },
                Some(inbound) = self.messages.recv(), if self.unsent.is_none() => self.forward(upstream, inbound).await?,
                recovering = uplink.recovering_agents(&self.state.tasks, self.next_reconcile), if !self.unheard.is_empty() => {
                    self.reconcile_unheard(upstream, &recovering).await;
                }
                // A launch sent while the port is closed would vanish.
                () = front.closing.cancelled(), if !self.state.offers.is_empty() => {
                    self.rescind_all().await;
                }
                () = self.link.broken() => match self.link.mend().await {
                    true => self.catch_up(upstream).await,
                    false => return self.forward_last_words(upstream).await,
                },
            }
        }
    }

    async fn forward_last_words(&mut self, upstream: &mut Upstream) -> ControlFlow<Stop> {
        while self.unsent.is_none() {
            let Ok(Some(inbound)) = timeout(LAST_WORDS, self.messages.recv()).await else {
                return Break(Stop::Died);
            };
            self.forward(upstream, inbound).await?;
        }
        Break(Stop::Upstream)
    }

    /// Puts a driver right that may have missed events.
    async fn catch_up(&mut self, upstream: &mut Upstream) {
        let offers = self.rescind_all().await;
        self.decline(upstream, offers).await;
        self.unheard = self.state.tasks.keys().cloned().collect();
        self.is_catching_up = true;
        _ = upstream.call(v0::reconcile(&self.state.framework, []).into()).await;
        self.next_reconcile = Instant::now();
    }

    /// A master with an empty registry would call the tasks on `recovering` agents lost.
    async fn reconcile_unheard(&mut self, upstream: &mut Upstream, recovering: &BTreeSet<AgentId>) {
        self.next_reconcile = Instant::now() + RECONCILE_INTERVAL;
        let unheard = self.unheard.iter().filter_map(|task| self.state.tasks.get_key_value(task));
        let tasks: Vec<_> = unheard.filter(|(_, agent)| !recovering.contains(agent)).collect();
        if !tasks.is_empty() {
            self.is_catching_up = true;
            _ = upstream.call(v0::reconcile(&self.state.framework, tasks).into()).await;
        }
    }

    async fn rescind_all(&mut self) -> Vec<OfferId> {
        for offer in &self.state.offers {
            self.link.send(&v0::rescinded(offer)).await;
        }
        self.state.take_offers()
    }

    async fn decline(&self, upstream: &mut Upstream, offers: Vec<OfferId>) {
        if !offers.is_empty() {
            let decline = GateCall::Decline { offers, refuse: Duration::ZERO };
            _ = upstream.call(call::encode(&self.state.framework, &decline).into()).await;
        }
    }
}
