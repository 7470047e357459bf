//! The two fronts that frameworks speak to, and the layers before them. `app::stack` has their order.

mod body;
mod layer;
pub(crate) mod libprocess;
mod route;
pub(crate) mod v1;

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{CONTENT_LENGTH, HeaderValue};
use hyper::{Request, Response, StatusCode, Version};
use tower::{Service, ServiceExt};
use tracing::{Instrument, debug_span, warn};

pub(crate) use body::read_body;
pub(crate) use layer::{around, see_through};

use crate::net::replication::{self, Replication};
use crate::net::server::{Connection, ConnectionAddrs, Inbound};
use crate::util::throttle::Throttle;
use body::Budgets;
use libprocess::LibprocessFront;
use route::Route;
use v1::{CloseConnection, Reply, V1Front, reply};

/// Where requests go. A standby serves only drivers, so it has no v1 front.
pub(crate) struct Front {
    v1: Option<Arc<V1Front>>,
    libprocess: Arc<LibprocessFront>,
    /// `None` without an election.
    replication: Option<Arc<Replication>>,
    budgets: Budgets,
    refusals: Throttle,
}

pub(crate) struct Routed<B> {
    pub request: Request<B>,
    connection: Arc<Connection>,
    route: Route,
}

impl<B> Routed<B> {
    /// Whether it asks for the leader's address.
    pub(crate) fn is_redirect(&self) -> bool {
        self.route == Route::Redirect
    }

    /// A driver follows no redirect, and a standby keeps the records of use too.
    pub(crate) fn is_for_any_gate(&self) -> bool {
        matches!(self.route, Route::Driver | Route::Records)
    }

    pub(crate) fn is_from_peer(&self) -> bool {
        self.route == Route::Peer
    }
}

/// The layers below one.
pub(crate) trait Inner<R>: Service<R, Response = Reply, Error = CloseConnection> {}
impl<R, S: Service<R, Response = Reply, Error = CloseConnection>> Inner<R> for S {}

impl Front {
    pub(crate) fn new(
        v1: Option<Arc<V1Front>>,
        libprocess: Arc<LibprocessFront>,
        replication: Option<Arc<Replication>>,
    ) -> Self {
        Self { v1, libprocess, replication, budgets: Budgets::default(), refusals: Throttle::default() }
    }

    async fn answer_about_records(&self, request: Request<Bytes>) -> Reply {
        let Some(replication) = &self.replication else { return reply::empty(StatusCode::NOT_FOUND) };
        let answer = async {
            replication.admit(request.headers()).await?;
            match &self.v1 {
                Some(v1) if request.uri().path() == replication::REFRESH => {
                    Ok(replication.refresh_standbys(v1.gate().accounts().save()).await)
                }
                _ => replication.answer(request).await,
            }
        };
        match answer.await {
            Ok(body) => reply::whole(Response::new(body)),
            Err(cause @ replication::Error::Stranger) => {
                reply::text(StatusCode::FORBIDDEN, &cause.to_string())
            }
            Err(cause) => reply::text(StatusCode::CONFLICT, &cause.to_string()),
        }
    }

    fn cut(&self, addrs: ConnectionAddrs, cause: &str) -> CloseConnection {
        self.refusals.then(|| warn!(peer = %addrs.peer, "cut a connection: {cause}"));
        CloseConnection
    }

    fn refuse(&self, addrs: ConnectionAddrs, status: StatusCode, cause: &str) -> Reply {
        match &self.v1 {
            Some(v1) => v1.refuse(addrs, status, cause),
            None => {
                self.refusals.then(|| warn!(peer = %addrs.peer, "refused a request: {cause}"));
                reply::text(status, cause)
            }
        }
    }
}

pub(crate) fn route<B>(Inbound { request, connection }: Inbound<B>) -> Routed<B> {
    let route = Route::of(&request);
    if route == Route::Driver {
        connection.note_driver();
    }
    Routed { request, connection, route }
}

/// The query is left out, since it may hold a secret.
pub(crate) fn trace<B>(
    routed: Routed<B>,
    inner: impl Inner<Routed<B>>,
) -> impl Future<Output = Result<Reply, CloseConnection>> {
    let peer = routed.connection.addrs.peer;
    let path = routed.request.uri().path();
    let span = debug_span!("request", %peer, path);
    inner.oneshot(routed).instrument(span)
}

/// nginx asks in HTTP/1.0 by default, and holds an answer without chunks back until its buffer is full.
pub(crate) async fn unbuffer<B>(
    routed: Routed<B>,
    inner: impl Inner<Routed<B>>,
) -> Result<Reply, CloseConnection> {
    let lacks_chunks = routed.request.version() == Version::HTTP_10;
    let mut reply = inner.oneshot(routed).await?;
    if lacks_chunks && !reply.headers().contains_key(CONTENT_LENGTH) {
        reply.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    }
    Ok(reply)
}

pub(crate) async fn dispatch((front, routed): (Arc<Front>, Routed<Bytes>)) -> Result<Reply, CloseConnection> {
    let Routed { request, connection, route } = routed;
    if route == Route::Driver {
        return Ok(match Box::pin(front.libprocess.receive(request, &connection)).await {
            Ok(()) => reply::empty(StatusCode::ACCEPTED),
            Err(cause) => front.refuse(connection.addrs, StatusCode::BAD_REQUEST, &cause.to_string()),
        });
    }
    if route == Route::Records {
        return Ok(Box::pin(front.answer_about_records(request)).await);
    }
    let v1 = front.v1.as_ref().ok_or(CloseConnection)?;
    match route {
        Route::Scheduler => v1.schedule(request, &connection).await,
        Route::Redirect => Ok(v1.redirect(&request, connection.addrs)),
        Route::Peer => Ok(Box::pin(front.libprocess.answer_standby(v1, request, &connection)).await),
        _ => Box::pin(v1.pass(request, route, connection.addrs)).await,
    }
}
