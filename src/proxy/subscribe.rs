//! Opens a stream at the master for a framework.

use std::sync::Arc;
use std::time::Instant;

use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::caller::detached;
use super::events::Events;
use super::lane::{Lane, SLOW};
use super::relay::Repeat;
use super::reply::{Reply, relayed, text};
use super::session::Opening;
use super::stream::MasterStream;
use super::terms::Terms;
use super::{Cut, Proxy, STREAM_ID, relay};
use crate::gate::{Outlet, Stage};
use crate::master::{Client, Outgoing};
use crate::model::{Registration, Way};
use crate::server::ConnectionAddrs;
use crate::wire::Encoding;

impl Proxy {
    /// A SUBSCRIBE that is on its way is seen through even if the client is not there for the
    /// answer. The master would not notice the closed connection, and make offers to nobody.
    pub(crate) fn start_subscribing(
        self: &Arc<Self>,
        outgoing: Outgoing,
        encoding: Encoding,
        registration: Registration,
        addrs: ConnectionAddrs,
        way: Option<Way>,
    ) -> JoinHandle<Result<Reply, String>> {
        self.sessions.spawn(self.clone().open(outgoing, encoding, registration, addrs, way))
    }

    pub(super) async fn subscribe(
        self: &Arc<Self>,
        outgoing: Outgoing,
        encoding: Encoding,
        registration: Registration,
        addrs: ConnectionAddrs,
    ) -> Result<Reply, Cut> {
        let name = registration.info.name.clone();
        let way = Way { host: addrs.host(), gate: addrs.local };
        let opening = self.start_subscribing(outgoing, encoding, registration, addrs, Some(way));
        let cause = tokio::select! {
            opened = opening => match opened.map_err(|_| Cut)? {
                Ok(reply) => return Ok(reply),
                Err(cause) => cause,
            },
            cause = relay::despair(&self.gate.master, relay::SUBSCRIBE_HOLD) => cause,
            () = self.stop.cancelled() => return Err(Cut),
        };
        self.gate.failover.note_turned_away(addrs.host());
        self.refusals.then(|| warn!(?name, peer = %addrs.peer, "cannot subscribe a framework: {cause}"));
        Ok(text(StatusCode::SERVICE_UNAVAILABLE, &cause))
    }

    async fn open(
        self: Arc<Self>,
        mut outgoing: Outgoing,
        encoding: Encoding,
        registration: Registration,
        addrs: ConnectionAddrs,
        way: Option<Way>,
    ) -> Result<Reply, String> {
        let (started, name) = (Instant::now(), &registration.info.name);
        let attempt = self.gate.arrivals.begin(&registration.info, addrs.peer);
        let (mut terms, body) = Terms::impose(&self.gate, encoding, &outgoing.body, &registration)
            .map_err(|error| error.to_string())?;
        outgoing.body = body.into();
        terms.lease.way = way;
        let credentials = outgoing.headers.get(AUTHORIZATION).map(detached);
        let repeat = if registration.info.id.is_some() { Repeat::Safe } else { Repeat::Never };
        let outgoing = &outgoing;
        let subscribe =
            |client: Client, leader| async move { client.subscribe(&leader, outgoing.clone()).await };
        let sent =
            relay::send(&self.gate, subscribe, relay::SUBSCRIBE_HOLD, repeat, |stage| attempt.reached(stage));
        let (leader, response) =
            sent.await.inspect_err(|cause| attempt.reached(Stage::Refused(cause.clone())))?;
        if response.status() != StatusCode::OK {
            attempt.reached(Stage::Refused(format!("the master answers {}", response.status())));
            let status = response.status().as_u16();
            self.refusals.then(|| warn!(?name, peer = %addrs.peer, status, "the master refused a SUBSCRIBE"));
            self.gate.failover.note_turned_away(addrs.host());
            return Ok(relayed(response));
        }

        let (head, body) = response.into_parts();
        let stream_encoding =
            head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes).and_then(Encoding::from_media_type);
        let (Some(stream_id), Some(stream_encoding)) =
            (head.headers.get(STREAM_ID).map(detached), stream_encoding)
        else {
            return Err(format!("{leader} answered without a stream that the gate can read"));
        };
        let (outlet, hung_up) = (Arc::<Outlet>::default(), CancellationToken::new());
        let events = Events::new(outlet.clone(), stream_encoding, hung_up.clone().drop_guard());
        let (lane, barrier) = Lane::new().await;
        // It may have given up on this attempt, and still have tasks to come back to.
        if repeat == Repeat::Safe && started.elapsed() > SLOW {
            lane.fault.note();
        }
        self.lanes.insert(stream_id.as_bytes().into(), lane.clone());
        let upstream = MasterStream::new(self.gate.master.clone(), body, stream_encoding);
        let opening = Opening {
            leader,
            stream_id,
            credentials,
            terms,
            registration,
            upstream,
            outlet,
            hung_up,
            lane,
            barrier,
            addrs,
            attempt,
        };
        self.sessions.spawn(opening.run(self.clone()));
        Ok(relayed(Response::from_parts(head, events)))
    }
}
