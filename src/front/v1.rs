//! The v1 HTTP front: what frameworks take for the master.

mod call_queue;
mod events;
mod failover_override;
mod forward;
mod leaving;
mod passthrough;
pub(crate) mod reply;
mod request;
mod session;
mod stream;
mod subscribe;

use std::sync::Arc;

use bytes::Bytes;
use dashmap::DashMap;
use hyper::header::{CONTENT_TYPE, HOST, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, Request, StatusCode};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

pub(crate) use call_queue::{CallQueue, LARGEST_CALL, SESSION_BUDGET};
pub(crate) use reply::Reply;

use crate::gate::Gate;
use crate::master::Outgoing;
use crate::model;
use crate::offload::in_proportion;
use crate::server::{Connection, ConnectionAddrs};
use crate::throttle::Throttle;
use crate::wire::Encoding;
use crate::wire::call::{self, Kind};
use forward::ReadCall;
use reply::text;

pub(crate) const STREAM_ID: HeaderName = HeaderName::from_static("mesos-stream-id");
/// The master makes version 4 UUIDs, so it refuses a call with this stream id, in its own words.
const NO_STREAM: HeaderValue = HeaderValue::from_static("00000000-0000-0000-0000-000000000000");
/// Neither JSON nor protobuf.
const GARBAGE: Bytes = Bytes::from_static(b"\xff");

/// Closes the connection without an answer. Real clients subscribe again after that, where a 503
/// makes some of them tear their framework down.
#[derive(Debug, thiserror::Error)]
#[error("the gate cut the connection")]
pub(crate) struct CloseConnection;

pub(crate) struct V1Front {
    gate: Arc<Gate>,
    /// By stream id.
    queues: DashMap<Box<[u8]>, Arc<CallQueue>>,
    advertise: Mutex<Option<String>>,
    stop: CancellationToken,
    /// What must finish before the gate stops.
    pub sessions: TaskTracker,
    refusals: Throttle,
}

impl V1Front {
    /// Once `stop` is cancelled, each session finishes its calls and ends.
    pub(crate) fn new(gate: Arc<Gate>, stop: CancellationToken) -> Self {
        Self {
            gate,
            queues: DashMap::new(),
            advertise: Mutex::default(),
            stop,
            sessions: TaskTracker::new(),
            refusals: Throttle::default(),
        }
    }

    pub(crate) fn set_advertise(&self, advertise: Option<String>) {
        *self.advertise.lock() = advertise;
    }

    pub(crate) async fn drained(&self) {
        self.sessions.close();
        self.sessions.wait().await;
    }

    /// Takes a request to the scheduler API.
    pub(crate) async fn schedule(
        self: &Arc<Self>,
        request: Request<Bytes>,
        connection: &Connection,
    ) -> Result<Reply, CloseConnection> {
        let reply = self.call(request::outgoing(request), connection.addrs).await?;
        if let Some(opened) = self.queue_named_in(reply.headers()) {
            opened.connections.keep(connection);
        }
        Ok(reply)
    }

    /// Takes a request that is of no concern to policy.
    pub(crate) async fn pass(&self, request: Request<Bytes>) -> Reply {
        passthrough::pass(&self.gate, request::outgoing(request)).await
    }

    pub(crate) fn queue_named_in(&self, headers: &HeaderMap) -> Option<Arc<CallQueue>> {
        let stream_id = headers.get_all(STREAM_ID).iter().next_back()?;
        self.queues.get(stream_id.as_bytes()).map(|queue| queue.clone())
    }

    /// Must be awaited to its end, or the engine never learns what became of the call.
    pub(crate) async fn call(
        self: &Arc<Self>,
        mut outgoing: Outgoing,
        addrs: ConnectionAddrs,
    ) -> Result<Reply, CloseConnection> {
        let media_type = outgoing.headers.get(CONTENT_TYPE).filter(|_| outgoing.method == Method::POST);
        let Some(encoding) = media_type.and_then(|value| Encoding::from_media_type(value.as_bytes())) else {
            return Ok(passthrough::pass(&self.gate, Outgoing { body: Bytes::new(), ..outgoing }).await);
        };
        let (queue, body) = (self.queue_named_in(&outgoing.headers), outgoing.body.clone());
        let call = match in_proportion(body.len(), move || call::read(encoding, &body)).await {
            Ok(call) => call,
            // The master still judges the credentials, and gets a body that it is sure to refuse.
            Err(cause) => {
                let reply = passthrough::call(&self.gate, Outgoing { body: GARBAGE, ..outgoing }).await?;
                let is_for_body = reply.status() == StatusCode::BAD_REQUEST;
                let cause = format!("cannot read the call: {cause}");
                return Ok(if is_for_body {
                    self.refuse(addrs, StatusCode::BAD_REQUEST, &cause)
                } else {
                    reply
                });
            }
        };
        if let Kind::Subscribe(registration) = call.kind {
            return Box::pin(self.subscribe(outgoing, encoding, registration, addrs)).await;
        }

        // This is the master's documented answer, but 1.11.0 aborts before it gets to give it.
        if let (Kind::Unknown, Some(_)) = (&call.kind, &queue) {
            return Ok(self.refuse(
                addrs,
                StatusCode::NOT_IMPLEMENTED,
                "a call cannot have the type UNKNOWN",
            ));
        }
        if let Some(queue) = queue {
            return queue.submit(ReadCall { outgoing, encoding, call }).await.map(reply::whole);
        }
        // The master may not have noticed yet that this stream is over, and nothing has checked the call.
        let is_awaited = call.framework.is_some_and(|framework| self.gate.failover().is_awaited(&framework));
        if (is_awaited || matches!(call.kind, Kind::Request(model::Request::Respond(_))))
            && let Some(stream_id) = outgoing.headers.get_mut(STREAM_ID)
        {
            *stream_id = NO_STREAM;
        }
        let reply = passthrough::call(&self.gate, outgoing).await?;
        if is_awaited && reply.status() != StatusCode::UNAUTHORIZED {
            Err(CloseConnection)
        } else {
            Ok(reply)
        }
    }

    /// Even the leading master redirects here, to itself.
    pub(crate) fn redirect(&self, request: &Request<Bytes>, addrs: ConnectionAddrs) -> Reply {
        let advertised = self.advertise.lock().clone();
        let asked =
            request.headers().get(HOST).and_then(|host| host.to_str().ok()).filter(|host| host.contains(':'));
        let address = advertised.or(asked.map(String::from)).unwrap_or_else(|| addrs.local.to_string());
        reply::redirect(&format!("//{address}"))
    }

    pub(crate) fn cut(&self, addrs: ConnectionAddrs, cause: &str) -> CloseConnection {
        self.refusals.then(|| warn!(peer = %addrs.peer, "cut a connection: {cause}"));
        CloseConnection
    }

    pub(crate) fn refuse(&self, addrs: ConnectionAddrs, status: StatusCode, cause: &str) -> Reply {
        self.gate.failover().note_turned_away(addrs.host());
        self.refusals
            .then(|| warn!(peer = %addrs.peer, status = status.as_u16(), "refused a request: {cause}"));
        text(status, cause)
    }
}
