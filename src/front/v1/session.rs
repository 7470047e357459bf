//! The life of one subscription: it reads the master's events until either side ends it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper::header::HeaderValue;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::V1Front;
use super::call_queue::{Barrier, CallQueue};
use super::failover_override::FailoverOverride;
use super::forward::{CallError, Forwarder};
use super::leaving::restore_timeout;
use super::stream::{MasterStream, StreamError};
use crate::config::MasterAddress;
use crate::engine::SessionInput;
use crate::gate::observe::{Attempt, RegistrationStep};
use crate::gate::{Ending, Gate, Item, SessionChannels, SessionHandle};
use crate::model::{FrameworkId, Process, Progress, Registration};
use crate::net::server::ConnectionAddrs;
use crate::wire::Encoding;
use crate::wire::event::{self, Event};
use crate::wire::leader::GateAddress;

/// Some clients give up after 10 s of silence. Without the gate they would be hearing of offers.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(4);
/// How long calls in flight get to finish when a stream ends.
const FINISH: Duration = Duration::from_secs(5);

pub(super) enum End {
    ByMaster,
    ByFramework,
    Shutdown,
    Fault(Fault),
}

/// Why the gate cuts a stream.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("a call did not finish")]
    UnfinishedCall,
    #[error("offers came before SUBSCRIBED")]
    EarlyOffers,
    #[error("it has stopped reading its events")]
    StalledReader,
    #[error("another master has taken over")]
    NewLeader,
}

/// A stream that the master has opened. It may still refuse the framework.
pub(super) struct Opening {
    pub leader: MasterAddress,
    pub stream_id: HeaderValue,
    pub credentials: Option<HeaderValue>,
    pub failover: FailoverOverride,
    pub registration: Registration,
    pub upstream: MasterStream,
    pub channels: Arc<SessionChannels>,
    pub hung_up: CancellationToken,
    pub queue: Arc<CallQueue>,
    pub barrier: Barrier,
    pub addrs: ConnectionAddrs,
    pub own_address: GateAddress,
    /// The gate that serves its driver, if that is another.
    pub standby: Option<String>,
    pub attempt: Attempt,
}

impl Opening {
    pub(super) async fn run(mut self, front: Arc<V1Front>) {
        let stream_id = self.stream_id.clone();
        let channels = self.channels.clone();
        let hung_up = self.hung_up.clone();
        let mut served = None;
        let mut refusal = None;
        let subscribed = tokio::select! {
            subscribed = Self::until_subscribed(&mut self.upstream, &channels, &mut refusal) => subscribed,
            () = front.gate.master().deposed(&self.leader) => Err(End::Shutdown),
        };
        let end = match subscribed {
            Ok((record, framework)) => self.serve(&front, served.insert(framework).clone(), record).await,
            Err(end) => {
                let cause = refusal.map_or("the stream ended before SUBSCRIBED".into(), |message| {
                    format!("the master says {message:?}")
                });
                warn!(name = ?self.registration.info.name, peer = %self.addrs.peer, "cannot subscribe a framework: {cause}");
                self.attempt.reached(RegistrationStep::Refused(cause));
                front.gate.failover().note_turned_away(self.addrs.host());
                end
            }
        };
        front.queues.remove(stream_id.as_bytes());
        channels.events.end(if matches!(end, End::ByMaster) { Ending::Clean } else { Ending::Cut });
        // A framework that is not reading cannot know that it was cut off, so it cannot come back yet.
        while let Some(framework) = &served
            && !front.stop.is_cancelled()
            && timeout(Duration::from_millis(500), hung_up.cancelled()).await.is_err()
        {
            front.gate.failover().note_kept_out(framework);
        }
    }

    /// A refusal comes as an ERROR event, and must not disturb the session that the framework has.
    async fn until_subscribed(
        upstream: &mut MasterStream,
        channels: &SessionChannels,
        refusal: &mut Option<String>,
    ) -> Result<(Bytes, FrameworkId), End> {
        loop {
            match upstream.next().await.map_err(|error| End::Fault(error.into()))?.ok_or(End::ByMaster)? {
                (record, Event::Subscribed(framework, heartbeat)) => {
                    upstream.expect_heartbeats(heartbeat);
                    return Ok((record, framework));
                }
                (_, Event::Offers(_)) => return Err(End::Fault(Fault::EarlyOffers)),
                (record, _) => {
                    *refusal = event::error_in(upstream.encoding, &record).or(refusal.take());
                    channels.events.push(Item::Record(record));
                }
            }
        }
    }

    async fn serve(self, front: &V1Front, framework: FrameworkId, subscribed: Bytes) -> End {
        let Self {
            leader,
            stream_id,
            credentials,
            failover,
            registration,
            mut upstream,
            channels,
            hung_up,
            queue,
            mut barrier,
            addrs,
            own_address,
            standby,
            attempt,
        } = self;
        let gate = &*front.gate;
        let name = registration.info.name.clone();
        let session = SessionHandle::open(
            front.gate.clone(),
            framework.clone(),
            registration,
            channels.clone(),
            standby,
        );
        let seconds = attempt.subscribed(&framework).as_secs_f64();
        gate.observers().metrics.subscriptions.observe(seconds);
        session.hold_lease(failover.lease).await;
        let subscribed =
            own_address.in_subscribed(upstream.encoding, &subscribed).map_or(subscribed, Bytes::from);
        session.relay(subscribed, SessionInput::Ready);
        info!(%framework, ?name, peer = %addrs.peer, seconds = (seconds * 1e3).round() / 1e3, "subscribed");

        let finish = front.stop.child_token();
        let encoding = upstream.encoding;
        *barrier = Some(Forwarder {
            gate: front.gate.clone(),
            leader: leader.clone(),
            session: session.clone(),
            stream_id,
            credentials,
            failover,
            has_held_calls: false,
            finish: finish.clone(),
        });
        drop(barrier);
        let (end, forwarder) = {
            // These seldom wake. With wakers of their own, they are not polled for each event.
            let mut calls = FuturesUnordered::from_iter([queue.run_gate_calls(&channels, &finish)]);
            let mut interruption = FuturesUnordered::from_iter([async {
                tokio::select! {
                    () = hung_up.cancelled() => Ok(End::ByFramework),
                    () = channels.events.overflow.cancelled() => Ok(End::Fault(Fault::StalledReader)),
                    never = send_heartbeats(&session, encoding) => match never {},
                    () = deposed(front) => Err(End::Shutdown),
                    () = gate.master().deposed(&leader) => Err(End::Fault(Fault::NewLeader)),
                }
            }]);
            let interrupted = tokio::select! {
                end = pump(gate, &session, &mut upstream) => Ok(end),
                Some(interrupted) = interruption.next() => interrupted,
                Some(finished) = calls.next() => Err(match finished {
                    Ok(_) => End::Shutdown,
                    Err(cause) => End::Fault(cause.map_or(Fault::UnfinishedCall, Fault::Call)),
                }),
            };
            // A TEARDOWN ends the stream before it is answered, and a client may hang up on its last call.
            finish.cancel();
            match interrupted {
                Ok(end) => match timeout(FINISH, calls.next()).await {
                    Ok(finished) => (end, finished.and_then(Result::ok)),
                    Err(_) => (End::Fault(Fault::UnfinishedCall), None),
                },
                Err(end) => (end, None),
            }
        };
        queue.ended.cancel();
        session.close();

        let has_left = matches!(end, End::ByFramework)
            && !(queue.fault.is_recent()
                || gate.had_fault()
                || front.stop.is_cancelled()
                || channels.events.overflow.is_cancelled());
        let restored = async { Some(Box::pin(restore_timeout(forwarder.as_ref()?)).await) };
        if gate.may_act() && (matches!(end, End::ByMaster) || has_left && restored.await == Some(true)) {
            session.release_lease();
            info!(%framework, ?name, "{}", if has_left { "the framework has left" } else { "the master has ended its stream" });
            return end;
        }
        session.await_return();
        match &end {
            End::Fault(cause) => {
                gate.master().suspect();
                warn!(%framework, ?name, "cut its stream, so that it subscribes again: {cause}");
            }
            End::ByFramework if !front.stop.is_cancelled() => {
                gate.failover().note_hang_up(&framework, Instant::now());
                warn!(%framework, ?name, "it hung up, perhaps for a fault of the gate's; it has time to return")
            }
            End::ByFramework | End::Shutdown | End::ByMaster => {}
        }
        end
    }
}

/// Completes if the gate stops because another may be active. No call is then worth waiting for.
async fn deposed(front: &V1Front) {
    front.stop.cancelled().await;
    if front.gate.may_act() {
        std::future::pending().await
    }
}

async fn send_heartbeats(session: &SessionHandle, encoding: Encoding) -> Infallible {
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        session.channels().events.push(Item::Heartbeat(event::heartbeat(encoding).into()));
        session.review_backlog();
    }
}

async fn pump(gate: &Gate, session: &SessionHandle, upstream: &mut MasterStream) -> End {
    let channels = session.channels();
    loop {
        session.review_backlog();
        channels.events.room().await;
        let (record, event) = match upstream.next().await {
            Ok(Some(next)) => next,
            Ok(None) => return End::ByMaster,
            Err(cause) => return End::Fault(cause.into()),
        };
        match event {
            Event::Offers(offers) => session.offers(offers),
            Event::Rescind(offer) => session.rescind(offer, record),
            Event::InverseOffers(offers) => {
                let kept = session.inverse_offers(offers);
                if kept.contains(&true) {
                    let rest = event::keep_inverse_offers(upstream.encoding, &record, &kept);
                    channels.events.push(Item::Record(rest.map_or(record, Bytes::from)));
                }
            }
            Event::Update(update) => {
                if matches!(update.progress, Progress::Ended | Progress::Rejected) {
                    gate.observers()
                        .task_commands
                        .ended(session.framework(), &Process::Task(update.task.clone()));
                }
                session.relay(record, SessionInput::Update(update));
            }
            Event::Failure(agent, executor) => session.relay(record, SessionInput::Failure(agent, executor)),
            Event::Heartbeat => channels.events.push(Item::Heartbeat(record)),
            Event::Subscribed(..) | Event::Other => channels.events.push(Item::Record(record)),
        }
    }
}
