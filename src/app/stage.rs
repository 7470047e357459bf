//! What the ports do at present. A connection ends with the stage that it began in.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::header::{CONNECTION, LOCATION};
use hyper::{Request, StatusCode};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tower::service_fn;

use super::term::Term;
use crate::admin::{self, Desk};
use crate::proxy::{Cut, STREAM_ID};
use crate::server::{Ends, Rewound, Stream, converse};

/// How long a request waits for a gate that is about to be active.
const TAKING_OVER: Duration = Duration::from_secs(8);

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

    /// A client that follows ZooKeeper can hear of a takeover before this gate does, and pymesos
    /// stays for good wherever it is redirected. So a standby looks afresh before it answers.
    pub(super) async fn catch_up(&self, stream: Box<dyn Stream>) -> Box<dyn Stream> {
        let Some(election) = self.desk.election.as_ref().filter(|_| self.term.is_none()) else {
            return stream;
        };
        let mut stream = BufReader::with_capacity(1, stream);
        let look = async {
            _ = stream.fill_buf().await;
            election.refresh().await;
            if election.peers().is_ok() && election.active().is_none() {
                sleep(TAKING_OVER).await;
            }
        };
        self.stop.run_until_cancelled(look).await;
        Box::new(stream)
    }

    /// The first request tells which front a connection is for.
    pub(super) async fn serve_front(self: Arc<Self>, mut stream: Box<dyn Stream>, ends: Ends) {
        let stop = self.stop.clone();
        let Some(term) = &self.term else {
            let redirect = move |request| {
                ready(self.redirect(&request).map(|reply| ([(CONNECTION, "close")], reply).into_response()))
            };
            return Box::pin(converse(stream, ends, service_fn(redirect), stop)).await;
        };
        let Some(start) = Box::pin(term.drivers.intercept(&mut stream, ends)).await else { return };
        let Some(start) = Box::pin(term.proxy.express(&mut stream, start)).await else { return };
        let proxy = term.proxy.clone();
        converse(
            Rewound { start, stream },
            ends,
            service_fn(move |request| proxy.clone().handle(request)),
            stop,
        )
        .await;
    }

    /// As a standby master answers.
    fn redirect(&self, request: &Request<Incoming>) -> Result<Response, Cut> {
        let Some(active) = self.desk.election.as_ref().and_then(|election| election.active()) else {
            let unavailable = (StatusCode::SERVICE_UNAVAILABLE, "offergate: no gate is active");
            return if request.headers().contains_key(STREAM_ID) {
                Err(Cut)
            } else {
                Ok(unavailable.into_response())
            };
        };
        let target = request.uri().path_and_query().map(|target| target.as_str());
        let target = target.filter(|target| target.starts_with('/') && !target.ends_with("/redirect"));
        let location = format!("//{active}{}", target.unwrap_or_default());
        Ok((StatusCode::TEMPORARY_REDIRECT, [(LOCATION, location)]).into_response())
    }
}
