//! Serves a simulated cluster over loopback, with the scheduler and operator APIs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE};
use hyper::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::sleep_until;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::encode;
use crate::front::v1::STREAM_ID;
use crate::model::{FrameworkId, Quantities, Registration, Request};
use crate::net::server::{Capacity, Server, listen};
use crate::sim::cluster::{Cluster, Notice};
use crate::wire::call::{self, Call, Kind};
use crate::wire::schema::{operator_call, teardown};
use crate::wire::snapshot::{self, Query};
use crate::wire::{Encoding, Message, event, recordio};

const STEP: Duration = Duration::from_millis(10);
const HEARTBEAT: Duration = Duration::from_secs(15);
const BACKLOG: usize = 65_536;

/// Stops when it is dropped.
pub(crate) struct SimulatedMaster {
    pub address: SocketAddr,
    pub inner: Arc<Mutex<Inner>>,
    _running: DropGuard,
}

pub(crate) struct Inner {
    pub cluster: Cluster,
    pub streams: BTreeMap<FrameworkId, Stream>,
    next_heartbeat: Instant,
    /// The last scheduler call, byte for byte.
    pub last_call: Bytes,
}

pub(crate) struct Stream {
    id: String,
    encoding: Encoding,
    records: mpsc::Sender<Bytes>,
}

impl Stream {
    pub(crate) fn send(&self, record: &[u8]) {
        _ = self.records.try_send(recordio::frame(record));
    }
}

impl SimulatedMaster {
    pub(crate) fn start(agents: &[Quantities]) -> io::Result<Self> {
        let now = Instant::now();
        let cluster = Cluster::new(agents, 0, now);
        let inner = Inner {
            cluster,
            streams: BTreeMap::new(),
            next_heartbeat: now + HEARTBEAT,
            last_call: Bytes::new(),
        };
        let inner = Arc::new(Mutex::new(inner));
        let stop = CancellationToken::new();
        let server = Server::new(listen((Ipv4Addr::LOCALHOST, 0).into())?, Capacity::FRAMEWORKS)?;
        let master =
            Self { address: server.address(), inner: inner.clone(), _running: stop.clone().drop_guard() };
        let routes = Router::new().route("/api/v1/scheduler", post(schedule)).route("/api/v1", post(operate));
        let routes = routes.with_state(inner.clone());
        tokio::spawn(server.serve(move || routes.clone(), stop.clone()));
        tokio::spawn(async move {
            while !stop.is_cancelled() {
                let due = inner.lock().step();
                sleep_until(due.into()).await;
            }
            inner.lock().streams.clear();
        });
        Ok(master)
    }

    pub(crate) fn inspect<T>(&self, look: impl FnOnce(&Cluster) -> T) -> T {
        look(&self.inner.lock().cluster)
    }
}

impl Inner {
    /// Returns when to do so again.
    fn step(&mut self) -> Instant {
        let now = Instant::now();
        for (framework, _) in self.streams.extract_if(.., |_, stream| stream.records.is_closed()) {
            self.cluster.disconnect(&framework);
        }
        self.cluster.advance(now);
        for (framework, notice) in std::mem::take(&mut self.cluster.notices) {
            let Some(stream) = self.streams.get(&framework) else { continue };
            match notice {
                Notice::Offers(offers) => stream.send(&encode::offers(stream.encoding, &framework, &offers)),
                Notice::Update(update) => stream.send(&encode::update(stream.encoding, &update)),
                Notice::Removed => _ = self.streams.remove(&framework),
            }
        }
        if self.next_heartbeat <= now {
            self.next_heartbeat = now + HEARTBEAT;
            self.streams.values().for_each(|stream| stream.send(&event::heartbeat(stream.encoding)));
        }
        self.cluster.next_deadline().min(now + STEP)
    }

    fn subscribe(&mut self, registration: Registration, encoding: Encoding) -> Response {
        let framework = self.cluster.subscribe(registration);
        let (records, mut receiver) = mpsc::channel(BACKLOG);
        let stream =
            Stream { id: format!("00000000-0000-4000-8000-{:012}", self.cluster.last_id), encoding, records };
        stream.send(&encode::subscribed(encoding, &framework));
        let headers = [(CONTENT_TYPE, encoding.media_type()), (STREAM_ID, &stream.id)];
        let body = futures_util::stream::poll_fn(move |cx| {
            receiver.poll_recv(cx).map(|r| r.map(Ok::<_, Infallible>))
        });
        let response = (headers, Body::from_stream(body)).into_response();
        self.streams.insert(framework, stream);
        response
    }
}

async fn schedule(State(inner): State<Arc<Mutex<Inner>>>, headers: HeaderMap, body: Bytes) -> Response {
    let named = |header| Encoding::from_media_type(headers.get(header)?.as_bytes());
    let Some(encoding) = named(CONTENT_TYPE) else {
        return StatusCode::UNSUPPORTED_MEDIA_TYPE.into_response();
    };
    let Ok(Call { framework, kind }) = call::read(encoding, &body) else {
        return StatusCode::BAD_REQUEST.into_response();
    };
    let mut inner = inner.lock();
    inner.step();
    inner.last_call = body;
    let framework = framework.unwrap_or_default();
    let is_own = |stream: &Stream| headers.get(STREAM_ID).is_some_and(|id| *id == stream.id);
    let status = match (kind, inner.streams.get(&framework).map(is_own)) {
        (Kind::Subscribe(registration), _) => {
            return inner.subscribe(registration, named(ACCEPT).unwrap_or(Encoding::Json));
        }
        (_, None) => StatusCode::FORBIDDEN,
        (_, Some(false)) => StatusCode::BAD_REQUEST,
        (Kind::Reconcile | Kind::Other | Kind::Unknown, _) => StatusCode::ACCEPTED,
        (Kind::Kill(task), _) => {
            inner.cluster.kill(&framework, &task);
            StatusCode::ACCEPTED
        }
        (Kind::Request(request), _) => {
            let status =
                if matches!(request, Request::Update(_)) { StatusCode::OK } else { StatusCode::ACCEPTED };
            inner.cluster.call(&framework, request);
            status
        }
    };
    status.into_response()
}

async fn operate(State(inner): State<Arc<Mutex<Inner>>>, body: Bytes) -> Vec<u8> {
    let mut inner = inner.lock();
    inner.step();
    let payload =
        Message::parse(Encoding::Protobuf, &body).and_then(|call| call.required(operator_call::TEARDOWN));
    match payload.and_then(|payload| payload.required_id(teardown::FRAMEWORK_ID)) {
        Ok(framework) => inner.cluster.remove(&framework),
        Err(_) => {
            let mut queries = [Query::GetState, Query::GetAgents, Query::GetFrameworks].into_iter();
            if let Some(query) = queries.find(|query| body == snapshot::request(*query)) {
                return encode::state(&inner.cluster.snapshot(false), query);
            }
        }
    }
    Vec::new()
}
