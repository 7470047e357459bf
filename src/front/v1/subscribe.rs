//! Opens a stream at the master for a framework.

use std::sync::Arc;
use std::time::Instant;

use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::call_queue::{CallQueue, SLOW};
use super::events::Events;
use super::failover_override::FailoverOverride;
use super::forward::detached;
use super::passthrough::{self, Repeat, Unanswered};
use super::reply::{Reply, relayed, text};
use super::session::Opening;
use super::stream::MasterStream;
use super::{CloseConnection, STREAM_ID, V1Front};
use crate::config::MasterAddress;
use crate::gate::SessionChannels;
use crate::gate::observe::RegistrationStep;
use crate::model::{Registration, Way};
use crate::net::master::{Client, Outgoing};
use crate::net::server::ConnectionAddrs;
use crate::wire::{self, Encoding};

/// Why there is no answer from the master to pass on.
#[derive(Debug, thiserror::Error)]
pub(crate) enum OpenError {
    #[error(transparent)]
    Unanswered(#[from] Unanswered),
    #[error(transparent)]
    Unwritable(#[from] wire::Error),
    #[error("{0} answered without a stream that the gate can read")]
    NoStream(MasterAddress),
}

/// Where a subscription comes from.
pub(crate) enum Origin {
    /// A v1 client, which must come back by itself.
    Client(Way),
    /// A driver that this gate serves.
    Driver,
    /// A driver that the standby with this address serves.
    Standby(String),
}

impl V1Front {
    /// A SUBSCRIBE that is on its way is seen through even if the client is not there for the
    /// answer. The master would not notice the closed connection, and make offers to nobody.
    pub(crate) fn start_subscribing(
        self: &Arc<Self>,
        outgoing: Outgoing,
        encoding: Encoding,
        registration: Registration,
        addrs: ConnectionAddrs,
        origin: Origin,
    ) -> JoinHandle<Result<Reply, OpenError>> {
        self.sessions.spawn(self.clone().open(outgoing, encoding, registration, addrs, origin))
    }

    pub(super) async fn subscribe(
        self: &Arc<Self>,
        outgoing: Outgoing,
        encoding: Encoding,
        registration: Registration,
        addrs: ConnectionAddrs,
    ) -> Result<Reply, CloseConnection> {
        let name = registration.info.name.clone();
        let way = Way { host: addrs.host(), gate: addrs.local };
        let opening = self.start_subscribing(outgoing, encoding, registration, addrs, Origin::Client(way));
        let cause = tokio::select! {
            opened = opening => match opened.map_err(|_| CloseConnection)? {
                Ok(reply) => return Ok(reply),
                Err(cause) => cause,
            },
            cause = passthrough::leader_timeout(self.gate.master(), passthrough::SUBSCRIBE_HOLD) => cause.into(),
            () = self.stop.cancelled() => return Err(CloseConnection),
        };
        self.gate.failover().note_turned_away(addrs.host());
        self.refusals.then(|| warn!(?name, peer = %addrs.peer, "cannot subscribe a framework: {cause}"));
        Ok(text(StatusCode::SERVICE_UNAVAILABLE, &cause.to_string()))
    }

    async fn open(
        self: Arc<Self>,
        mut outgoing: Outgoing,
        encoding: Encoding,
        registration: Registration,
        addrs: ConnectionAddrs,
        origin: Origin,
    ) -> Result<Reply, OpenError> {
        let started = Instant::now();
        let name = &registration.info.name;
        let attempt = self.gate.observers().registrations.begin(&registration.info, addrs.peer);
        let (mut failover, body) =
            FailoverOverride::impose(&self.gate, encoding, &outgoing.body, &registration)?;
        outgoing.body = body.into();
        let mut standby = None;
        match origin {
            Origin::Client(way) => failover.lease.way = Some(way),
            Origin::Driver => {}
            Origin::Standby(address) => standby = Some(address),
        }
        let own_address = self.own_address(None, addrs).await;
        let credentials = outgoing.headers.get(AUTHORIZATION).map(detached);
        let repeat = if registration.info.id.is_some() { Repeat::Safe } else { Repeat::Never };
        if registration.info.id.is_some() {
            self.gate.pace_broadcast().await;
        }
        let outgoing = &outgoing;
        let subscribe =
            |client: Client, leader| async move { client.subscribe(&leader, outgoing.clone()).await };
        let sent = passthrough::send(&self.gate, subscribe, passthrough::SUBSCRIBE_HOLD, repeat, |stage| {
            attempt.reached(stage)
        });
        let (leader, response) =
            sent.await.inspect_err(|cause| attempt.reached(RegistrationStep::Refused(cause.to_string())))?;
        if response.status() != StatusCode::OK {
            attempt.reached(RegistrationStep::Refused(format!("the master answers {}", response.status())));
            let status = response.status().as_u16();
            self.refusals.then(|| warn!(?name, peer = %addrs.peer, status, "the master refused a SUBSCRIBE"));
            self.gate.failover().note_turned_away(addrs.host());
            return Ok(relayed(response));
        }

        let (head, body) = response.into_parts();
        let stream_encoding =
            head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes).and_then(Encoding::from_media_type);
        let (Some(stream_id), Some(stream_encoding)) =
            (head.headers.get(STREAM_ID).map(detached), stream_encoding)
        else {
            return Err(OpenError::NoStream(leader));
        };
        let channels = Arc::<SessionChannels>::default();
        let hung_up = CancellationToken::new();
        let events = Events::new(channels.clone(), stream_encoding, hung_up.clone().drop_guard());
        let (queue, barrier) = CallQueue::new().await;
        // It may have given up on this attempt, and still have tasks to come back to.
        if repeat == Repeat::Safe && started.elapsed() > SLOW {
            queue.fault.note();
        }
        self.queues.insert(stream_id.as_bytes().into(), queue.clone());
        let upstream = MasterStream::new(self.gate.master().clone(), body, stream_encoding);
        let opening = Opening {
            leader,
            stream_id,
            credentials,
            failover,
            registration,
            upstream,
            channels,
            hung_up,
            queue,
            barrier,
            addrs,
            own_address,
            standby,
            attempt,
        };
        self.sessions.spawn(opening.run(self.clone()));
        Ok(relayed(Response::from_parts(head, events)))
    }
}
