//! What the ports do at present. A connection ends with the stage that it began in.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::header::LOCATION;
use hyper::{Request, StatusCode};
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;
use tower::service_fn;

use super::term::Term;
use crate::admin::{self, Desk};
use crate::server::{Ends, Stream, converse};

pub(super) struct Stage {
    /// `None` while the gate stands by.
    pub term: Option<Arc<Term>>,
    pub stop: CancellationToken,
    desk: Arc<Desk>,
    admin: Router,
}

impl Stage {
    pub(super) fn new(desk: &Arc<Desk>, term: Option<Arc<Term>>, stop: CancellationToken) -> Arc<Self> {
        let admin = admin::router(desk.clone(), term.as_ref().map(|term| term.insight.clone()));
        Arc::new(Self { term, stop, desk: desk.clone(), admin })
    }

    pub(super) async fn serve_admin(self: Arc<Self>, stream: Box<dyn Stream>, ends: Ends) {
        converse(stream, ends, self.admin.clone(), self.stop.clone()).await;
    }

    /// The first request tells which front a connection is for.
    pub(super) async fn serve_front(self: Arc<Self>, mut stream: Box<dyn Stream>, ends: Ends) {
        let stop = self.stop.clone();
        let Some(term) = &self.term else {
            let redirect = move |request| std::future::ready(Ok::<_, Infallible>(self.redirect(&request)));
            return converse(stream, ends, service_fn(redirect), stop).await;
        };
        let Some(start) = term.drivers.intercept(&mut stream, ends).await else { return };
        let ((reader, writer), proxy) = (tokio::io::split(stream), term.proxy.clone());
        let rewound = tokio::io::join(std::io::Cursor::new(start).chain(reader), writer);
        converse(rewound, ends, service_fn(move |request| proxy.clone().handle(request)), stop).await;
    }

    /// As a standby master answers.
    fn redirect(&self, request: &Request<Incoming>) -> Response {
        let Some(active) = self.desk.election.as_ref().and_then(|election| election.active()) else {
            return (StatusCode::SERVICE_UNAVAILABLE, "offergate: no gate is active").into_response();
        };
        let target = request.uri().path_and_query().map(|target| target.as_str());
        let target = target.filter(|target| target.starts_with('/') && !target.ends_with("/redirect"));
        (StatusCode::TEMPORARY_REDIRECT, [(LOCATION, format!("//{active}{}", target.unwrap_or_default()))])
            .into_response()
    }
}
