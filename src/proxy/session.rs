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

use super::Proxy;
use super::caller::Caller;
use super::lane::{Barrier, Lane};
use super::stream::MasterStream;
use super::terms::Terms;
use crate::engine::SessionId;
use crate::gate::{Attempt, Ending, Gate, Item, Outlet, Stage};
use crate::model::{FrameworkId, Process, Progress, Registration};
use crate::policy::MasterAddress;
use crate::server::ConnectionAddrs;
use crate::wire::Encoding;
use crate::wire::event::{self, Event};

/// Some clients give up after 10 s of silence. Without the gate they would be hearing of offers.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(4);
/// How long calls in flight get to finish when a stream ends.
const FINISH: Duration = Duration::from_secs(5);

pub(super) enum End {
    ByMaster,
    ByFramework,
    Shutdown,
    Fault(String),
}

/// A stream that the master has opened. It may still refuse the framework.
pub(super) struct Opening {
    pub leader: MasterAddress,
    pub stream_id: HeaderValue,
    pub credentials: Option<HeaderValue>,
    pub terms: Terms,
    pub registration: Registration,
    pub upstream: MasterStream,
    pub outlet: Arc<Outlet>,
    pub hung_up: CancellationToken,
    pub lane: Arc<Lane>,
    pub barrier: Barrier,
    pub addrs: ConnectionAddrs,
    pub attempt: Attempt,
}

impl Opening {
    pub(super) async fn run(mut self, proxy: Arc<Proxy>) {
        let (stream_id, outlet, hung_up) =
            (self.stream_id.clone(), self.outlet.clone(), self.hung_up.clone());
        let (mut served, mut refusal) = (None, None);
        let subscribed = tokio::select! {
            subscribed = Self::until_subscribed(&mut self.upstream, &outlet, &mut refusal) => subscribed,
            () = proxy.gate.master.deposed(&self.leader) => Err(End::Shutdown),
        };
        let end = match subscribed {
            Ok((record, framework)) => self.serve(&proxy, served.insert(framework).clone(), record).await,
            Err(end) => {
                let cause = refusal.map_or("the stream ended before SUBSCRIBED".into(), |message| {
                    format!("the master says {message:?}")
                });
                warn!(name = ?self.registration.info.name, peer = %self.addrs.peer, "cannot subscribe a framework: {cause}");
                self.attempt.reached(Stage::Refused(cause));
                proxy.gate.failover.note_turned_away(self.addrs.host());
                end
            }
        };
        proxy.lanes.remove(stream_id.as_bytes());
        outlet.events.end(if matches!(end, End::ByMaster) { Ending::Clean } else { Ending::Cut });
        // A framework that is not reading cannot know that it was cut off, so it cannot come back yet.
        while let Some(framework) = served.as_ref().filter(|_| !proxy.stop.is_cancelled())
            && timeout(Duration::from_millis(500), hung_up.cancelled()).await.is_err()
        {
            proxy.gate.failover.note_kept_out(framework);
        }
    }

    /// A refusal comes as an ERROR event, and must not disturb the session that the framework has.
    async fn until_subscribed(
        upstream: &mut MasterStream,
        outlet: &Outlet,
        refusal: &mut Option<String>,
    ) -> Result<(Bytes, FrameworkId), End> {
        loop {
            match upstream.next().await.map_err(End::Fault)?.ok_or(End::ByMaster)? {
                (record, Event::Subscribed(framework, heartbeat)) => {
                    upstream.expect_heartbeats(heartbeat);
                    return Ok((record, framework));
                }
                (_, Event::Offers(_)) => return Err(End::Fault("offers came before SUBSCRIBED".into())),
                (record, _) => {
                    *refusal = event::error_in(upstream.encoding, &record).or(refusal.take());
                    outlet.events.push(Item::Record(record));
                }
            }
        }
    }

    async fn serve(self, proxy: &Proxy, framework: FrameworkId, subscribed: Bytes) -> End {
        let Self {
            leader,
            stream_id,
            credentials,
            terms,
            registration,
            mut upstream,
            outlet,
            hung_up,
            lane,
            mut barrier,
            addrs,
            attempt,
        } = self;
        let (gate, name) = (&*proxy.gate, registration.info.name.clone());
        let session = gate.open(framework.clone(), registration, outlet.clone());
        let seconds = attempt.subscribed(&framework).as_secs_f64();
        gate.meters.subscriptions.observe(seconds);
        gate.failover.hold(&framework, session, terms.lease, Instant::now());
        gate.store.commit().await;
        outlet.events.push(Item::Record(subscribed));
        info!(%framework, ?name, peer = %addrs.peer, seconds = (seconds * 1e3).round() / 1e3, "subscribed");

        let (finish, encoding) = (proxy.stop.child_token(), upstream.encoding);
        *barrier = Some(Caller {
            gate: proxy.gate.clone(),
            leader: leader.clone(),
            framework: framework.clone(),
            session,
            outlet: outlet.clone(),
            stream_id,
            credentials,
            terms,
            finish: finish.clone(),
        });
        drop(barrier);
        let (end, caller) = {
            // These seldom wake. With wakers of their own, they are not polled for each event.
            let mut calls = FuturesUnordered::from_iter([lane.attend(&outlet, &finish)]);
            let mut interruption = FuturesUnordered::from_iter([async {
                tokio::select! {
                    () = hung_up.cancelled() => Ok(End::ByFramework),
                    () = outlet.events.overflow.cancelled() => Ok(End::Fault("it has stopped reading its events".into())),
                    never = send_heartbeats(&outlet, encoding) => match never {},
                    () = unseated(proxy) => Err(End::Shutdown),
                    () = gate.master.deposed(&leader) => Err(End::Fault("another master has taken over".into())),
                }
            }]);
            let interrupted = tokio::select! {
                end = pump(gate, &framework, session, &mut upstream, &outlet) => Ok(end),
                Some(interrupted) = interruption.next() => interrupted,
                Some(attended) = calls.next() => Err(attended.map_or_else(End::Fault, |_| End::Shutdown)),
            };
            // A TEARDOWN ends the stream before it is answered, and a client may hang up on its last call.
            finish.cancel();
            match interrupted {
                Ok(end) => match timeout(FINISH, calls.next()).await {
                    Ok(attended) => (end, attended.and_then(Result::ok)),
                    Err(_) => (End::Fault("a call did not finish".into()), None),
                },
                Err(end) => (end, None),
            }
        };
        lane.ended.cancel();
        gate.close(session);

        let has_left = matches!(end, End::ByFramework)
            && !(lane.fault.is_recent()
                || gate.had_fault()
                || proxy.stop.is_cancelled()
                || outlet.events.overflow.is_cancelled());
        let restored = async { Some(Box::pin(caller.as_ref()?.restore_timeout()).await) };
        if gate.may_act() && (matches!(end, End::ByMaster) || has_left && restored.await == Some(true)) {
            gate.failover.release(&framework, session);
            info!(%framework, ?name, "{}", if has_left { "the framework has left" } else { "the master has ended its stream" });
            return end;
        }
        gate.failover.interrupt(&framework, session, Instant::now());
        match &end {
            End::Fault(cause) => {
                gate.master.suspect();
                warn!(%framework, ?name, "cut its stream, so that it subscribes again: {cause}");
            }
            End::ByFramework if !proxy.stop.is_cancelled() => {
                gate.failover.note_hang_up(&framework, Instant::now());
                warn!(%framework, ?name, "it hung up, perhaps for a fault of the gate's; it has time to return")
            }
            End::ByFramework | End::Shutdown | End::ByMaster => {}
        }
        end
    }
}

/// Completes if the gate stops because another may be active. No call is then worth waiting for.
async fn unseated(proxy: &Proxy) {
    proxy.stop.cancelled().await;
    if proxy.gate.may_act() {
        std::future::pending().await
    }
}

async fn send_heartbeats(outlet: &Outlet, encoding: Encoding) -> Infallible {
    loop {
        sleep(HEARTBEAT_INTERVAL).await;
        outlet.events.push(Item::Heartbeat(event::heartbeat(encoding).into()));
    }
}

async fn pump(
    gate: &Gate,
    framework: &FrameworkId,
    session: SessionId,
    upstream: &mut MasterStream,
    outlet: &Outlet,
) -> End {
    loop {
        outlet.events.room().await;
        let (record, event) = match upstream.next().await {
            Ok(Some(next)) => next,
            Ok(None) => return End::ByMaster,
            Err(cause) => return End::Fault(cause),
        };
        // The event goes out first, since what the engine does about it may refer to it.
        let relay = || outlet.events.push(Item::Record(record.clone()));
        match event {
            Event::Offers(offers) => gate.with(|engine| engine.offers(session, offers)),
            Event::Rescind(offer) => _ = gate.with(|engine| engine.rescinded(session, &offer)).then(relay),
            Event::Update(update) => {
                if matches!(update.progress, Progress::Ended | Progress::Rejected) {
                    gate.commands.ended(framework, &Process::Task(update.task.clone()));
                }
                gate.with(|engine| {
                    relay();
                    engine.task_updated(session, &update);
                });
            }
            Event::Failure(agent, executor) => gate.with(|engine| {
                relay();
                engine.failed(session, &agent, executor.as_ref());
            }),
            Event::Heartbeat => outlet.events.push(Item::Heartbeat(record)),
            Event::Subscribed(..) | Event::Other => relay(),
        }
    }
}
