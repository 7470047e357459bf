//! The v1 HTTP front: what frameworks take for the master.

mod caller;
mod events;
mod express;
mod lane;
mod message;
mod relay;
mod route;
mod session;
mod subscribe;
mod terms;

use std::sync::Arc;

use bytes::Bytes;
use dashmap::DashMap;
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HOST, HeaderName, HeaderValue, LOCATION};
use hyper::{HeaderMap, Method, Request, StatusCode};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

pub(crate) use message::Reply;

use crate::gate::Gate;
use crate::master::Outgoing;
use crate::model;
use crate::repeats::Throttle;
use crate::server::Ends;
use crate::wire::Encoding;
use crate::wire::call::{self, Kind};
use lane::Lane;
use message::{BodyError, text};
use route::Route;

pub(crate) const STREAM_ID: HeaderName = HeaderName::from_static("mesos-stream-id");
/// The master makes version 4 UUIDs, so it refuses a call with this stream id, in its own words.
const NO_STREAM: &str = "00000000-0000-0000-0000-000000000000";
/// Neither JSON nor protobuf.
const GARBAGE: Bytes = Bytes::from_static(b"\xff");

/// Closes the connection without an answer. Real clients subscribe again after that, where a 503
/// makes some of them tear their framework down.
#[derive(Debug, thiserror::Error)]
#[error("the gate cut the connection")]
pub(crate) struct Cut;

pub(crate) struct Proxy {
    gate: Arc<Gate>,
    /// By stream id.
    lanes: DashMap<Box<[u8]>, Arc<Lane>>,
    advertise: Mutex<Option<String>>,
    /// The memory for large bodies: of all requests, and of those that belong to no session.
    body_budgets: [Arc<Semaphore>; 2],
    stop: CancellationToken,
    /// What must finish before the gate stops.
    pub sessions: TaskTracker,
    refusals: Throttle,
}

impl Proxy {
    /// Once `stop` is cancelled, each session finishes its calls and ends.
    pub(crate) fn new(gate: Arc<Gate>, stop: CancellationToken) -> Self {
        Self {
            gate,
            lanes: DashMap::new(),
            advertise: Mutex::default(),
            body_budgets: [message::BODY_BUDGET, message::SENDER_BUDGET]
                .map(|bytes| Semaphore::new(bytes).into()),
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

    pub(crate) async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Reply, Cut> {
        let ends = *request.extensions().get::<Ends>().ok_or(Cut)?;
        let route = Route::of(&request);
        match route {
            Route::Redirect => return Ok(self.redirect(&request, ends)),
            Route::Driver => {
                let cause = "a libprocess message must not share a connection with other requests";
                return Ok(self.refuse(ends, StatusCode::BAD_REQUEST, cause));
            }
            Route::Scheduler | Route::Other => {}
        }
        let lane = self.lane_named_in(request.headers());
        let [all, strangers] = &self.body_budgets;
        let budgets = || [all.clone(), lane.as_ref().map_or(strangers, |lane| &lane.budget).clone()];
        let outgoing = match message::read(request, route == Route::Scheduler, budgets).await {
            Ok(read) => read,
            Err(error) => {
                // A client may drop its subscription over this, which is not the same as leaving.
                lane.inspect(|lane| lane.fault.note());
                return self.refuse_body(ends, error);
            }
        };
        match route {
            Route::Scheduler => self.schedule(outgoing, lane, ends).await,
            _ => Ok(relay::pass(&self.gate, outgoing).await),
        }
    }

    /// Takes a scheduler call that the gate has made up itself.
    pub(crate) async fn call(self: Arc<Self>, outgoing: Outgoing, ends: Ends) -> Result<Reply, Cut> {
        let lane = self.lane_named_in(&outgoing.headers);
        self.schedule(outgoing, lane, ends).await
    }

    fn lane(&self, stream_id: &[u8]) -> Option<Arc<Lane>> {
        self.lanes.get(stream_id).map(|lane| lane.clone())
    }

    fn lane_named_in(&self, headers: &HeaderMap) -> Option<Arc<Lane>> {
        self.lane(headers.get_all(STREAM_ID).iter().next_back()?.as_bytes())
    }

    async fn schedule(
        self: Arc<Self>,
        mut outgoing: Outgoing,
        lane: Option<Arc<Lane>>,
        ends: Ends,
    ) -> Result<Reply, Cut> {
        let media_type = outgoing.headers.get(CONTENT_TYPE).filter(|_| outgoing.method == Method::POST);
        let Some(encoding) = media_type.and_then(|value| Encoding::from_media_type(value.as_bytes())) else {
            return Ok(relay::pass(&self.gate, Outgoing { body: Bytes::new(), ..outgoing }).await);
        };
        let call = match call::read(encoding, &outgoing.body) {
            Ok(call) => call,
            // The master still judges the credentials, and gets a body that it is sure to refuse.
            Err(cause) => {
                let reply = relay::call(&self.gate, Outgoing { body: GARBAGE, ..outgoing }).await?;
                let is_for_body = reply.status() == StatusCode::BAD_REQUEST;
                let cause = format!("cannot read the call: {cause}");
                return Ok(if is_for_body {
                    self.refuse(ends, StatusCode::BAD_REQUEST, &cause)
                } else {
                    reply
                });
            }
        };
        if let Kind::Subscribe(registration) = call.kind {
            return Box::pin(self.subscribe(outgoing, encoding, registration, ends)).await;
        }

        // This is the master's documented answer, but 1.11.0 aborts before it gets to give it.
        if let (Kind::Unknown, Some(_)) = (&call.kind, &lane) {
            return Ok(self.refuse(ends, StatusCode::NOT_IMPLEMENTED, "a call cannot have the type UNKNOWN"));
        }
        if let Some(lane) = lane {
            return lane.submit_apart(outgoing, call).await;
        }
        // The master may not have noticed yet that this stream is over, and nothing has checked the call.
        let is_awaited = call.framework.is_some_and(|framework| self.gate.leases.is_awaited(&framework));
        if (is_awaited || matches!(call.kind, Kind::Request(model::Request::Answer(_))))
            && let Some(stream_id) = outgoing.headers.get_mut(STREAM_ID)
        {
            *stream_id = HeaderValue::from_static(NO_STREAM);
        }
        let reply = relay::call(&self.gate, outgoing).await?;
        if is_awaited && reply.status() != StatusCode::UNAUTHORIZED { Err(Cut) } else { Ok(reply) }
    }

    /// Even the leading master redirects here, to itself.
    fn redirect(&self, request: &Request<Incoming>, ends: Ends) -> Reply {
        let advertised = self.advertise.lock().clone();
        let asked =
            request.headers().get(HOST).and_then(|host| host.to_str().ok()).filter(|host| host.contains(':'));
        let address = advertised.or(asked.map(String::from)).unwrap_or_else(|| ends.local.to_string());
        let mut reply = message::empty(StatusCode::TEMPORARY_REDIRECT);
        reply
            .headers_mut()
            .extend(HeaderValue::try_from(format!("//{address}")).map(|value| (LOCATION, value)));
        reply
    }

    fn refuse_body(&self, ends: Ends, error: BodyError) -> Result<Reply, Cut> {
        let status = match error {
            BodyError::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            BodyError::BadGzip => StatusCode::BAD_REQUEST,
            BodyError::Broken => return Err(Cut),
            BodyError::Slow | BodyError::Busy => {
                self.refusals.then(|| warn!(peer = %ends.peer, "cut a connection: {error}"));
                return Err(Cut);
            }
        };
        Ok(self.refuse(ends, status, &error.to_string()))
    }

    fn refuse(&self, ends: Ends, status: StatusCode, cause: &str) -> Reply {
        self.refusals
            .then(|| warn!(peer = %ends.peer, status = status.as_u16(), "refused a request: {cause}"));
        text(status, cause)
    }
}
