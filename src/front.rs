//! The two fronts that frameworks speak to, and the layers before them. `app::stack` has their order.

mod body;
mod layer;
pub(crate) mod libprocess;
mod route;
pub(crate) mod v1;

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{CONTENT_LENGTH, HeaderValue};
use hyper::{Request, StatusCode, Version};
use tower::{Service, ServiceExt};
use tracing::{Instrument, debug_span};

pub(crate) use body::read_body;
pub(crate) use layer::{around, see_through};

use crate::server::{Connection, Inbound};
use body::Budgets;
use libprocess::LibprocessFront;
use route::Route;
use v1::{CloseConnection, Reply, V1Front, reply};

/// Where the requests of an active gate go.
pub(crate) struct Front {
    pub v1: Arc<V1Front>,
    pub libprocess: Arc<LibprocessFront>,
    budgets: Budgets,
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
}

/// The layers below one.
pub(crate) trait Inner<R>: Service<R, Response = Reply, Error = CloseConnection> {}
impl<R, S: Service<R, Response = Reply, Error = CloseConnection>> Inner<R> for S {}

impl Front {
    pub(crate) fn new(v1: Arc<V1Front>, libprocess: Arc<LibprocessFront>) -> Self {
        Self { v1, libprocess, budgets: Budgets::default() }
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
    let (peer, path) = (routed.connection.addrs.peer, routed.request.uri().path());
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
    match route {
        Route::Scheduler => front.v1.schedule(request, &connection).await,
        Route::Redirect => Ok(front.v1.redirect(&request, connection.addrs)),
        Route::Other => Ok(front.v1.pass(request).await),
        Route::Driver => Ok(match Box::pin(front.libprocess.receive(request, &connection)).await {
            Ok(()) => reply::empty(StatusCode::ACCEPTED),
            Err(cause) => front.v1.refuse(connection.addrs, StatusCode::BAD_REQUEST, &cause.to_string()),
        }),
    }
}
