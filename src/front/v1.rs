//! The v1 HTTP front: what frameworks take for the master.

mod call_queue;
mod events;
mod failover_override;
mod forward;
mod leaving;
mod operator;
mod passthrough;
pub(crate) mod reply;
mod request;
mod session;
mod stream;
mod subscribe;

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use dashmap::DashMap;
use hyper::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Method, Request, StatusCode};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

pub(crate) use call_queue::{CallQueue, LARGEST_CALL, SESSION_BUDGET};
pub(crate) use reply::Reply;
pub(crate) use subscribe::Origin;

use crate::config::OperatorCalls;
use crate::gate::Gate;
use crate::model;
use crate::net::master::Outgoing;
use crate::net::server::{Connection, ConnectionAddrs, ipv4_of};
use crate::util::offload::in_proportion;
use crate::util::text::clip;
use crate::util::throttle::Throttle;
use crate::wire::Encoding;
use crate::wire::call::{self, Kind};
use crate::wire::leader::GateAddress;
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

/// What a reload may change.
#[derive(Default)]
pub(crate) struct Settings {
    pub advertise: Option<String>,
    pub operator_calls: OperatorCalls,
}

pub(crate) struct V1Front {
    gate: Arc<Gate>,
    /// By stream id.
    queues: DashMap<Box<[u8]>, Arc<CallQueue>>,
    settings: Mutex<Settings>,
    stop: CancellationToken,
    /// What must finish before the gate stops.
    sessions: TaskTracker,
    refusals: Throttle,
}

impl V1Front {
    /// Once `stop` is cancelled, each session finishes its calls and ends.
    pub(crate) fn new(gate: Arc<Gate>, stop: CancellationToken) -> Self {
        Self {
            gate,
            queues: DashMap::new(),
            settings: Mutex::default(),
            stop,
            sessions: TaskTracker::new(),
            refusals: Throttle::default(),
        }
    }

    pub(crate) fn configure(&self, settings: Settings) {
        *self.settings.lock() = settings;
    }

    pub(crate) fn gate(&self) -> &Arc<Gate> {
        &self.gate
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
        let reply = self.call(request::scheduler_call(request), connection.addrs).await?;
        self.keep_stream(&reply, connection);
        Ok(reply)
    }

    /// If `reply` opens a stream, its connection is never closed to make way for others.
    pub(crate) fn keep_stream(&self, reply: &Reply, connection: &Connection) {
        if let Some(opened) = self.queue_named_in(reply.headers()) {
            opened.connections.keep(connection);
        }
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
        let media_type =
            if outgoing.method == Method::POST { outgoing.headers.get(CONTENT_TYPE) } else { None };
        let Some(encoding) = media_type.and_then(|value| Encoding::from_media_type(value.as_bytes())) else {
            return Ok(passthrough::pass(&self.gate, Outgoing { body: Bytes::new(), ..outgoing }).await);
        };
        let queue = self.queue_named_in(&outgoing.headers);
        let body = outgoing.body.clone();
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
        let advertised = self.settings.lock().advertise.clone();
        let asked = request::host_in(request.headers()).map(|host| host.to_string());
        let address = advertised.or(asked).unwrap_or_else(|| addrs.local.to_string());
        reply::redirect(&format!("//{address}"))
    }

    /// `asked` is the host in the client's request. A PID has an IP address, and drivers hear only from theirs.
    async fn own_address(&self, asked: Option<Authority>, addrs: ConnectionAddrs) -> GateAddress {
        let advertised = self.settings.lock().advertise.clone();
        let local = SocketAddr::new(addrs.local.ip().to_canonical(), addrs.local.port());
        let socket = match &advertised {
            Some(advertised) => ipv4_of(advertised).await.map(SocketAddr::V4),
            None => asked.as_ref().and_then(|asked| asked.as_str().parse().ok()),
        };
        let socket = socket.unwrap_or(local);
        let named = advertised.and_then(|advertised| advertised.parse().ok()).or(asked);
        let named = named.filter(|named| named.port_u16() == Some(socket.port()));
        GateAddress { hostname: named.map_or(socket.ip().to_string(), |named| named.host().into()), socket }
    }

    /// For a request that no scheduler makes, so it says nothing of frameworks that stay away.
    fn forbid(&self, addrs: ConnectionAddrs, path: &str, cause: &str) -> Reply {
        self.refusals
            .then(|| warn!(peer = %addrs.peer, path = ?clip(path, 200), "refused a request: {cause}"));
        text(StatusCode::FORBIDDEN, cause)
    }

    pub(crate) fn refuse(&self, addrs: ConnectionAddrs, status: StatusCode, cause: &str) -> Reply {
        self.gate.failover().note_turned_away(addrs.host());
        self.refusals
            .then(|| warn!(peer = %addrs.peer, status = status.as_u16(), "refused a request: {cause}"));
        text(status, cause)
    }
}
