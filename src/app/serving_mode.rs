//! What the ports do at present: serve a term, or stand by.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::StatusCode;
use hyper::header::{CONNECTION, HeaderValue};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::term::Term;
use crate::admin::{self, NodeState};
use crate::front::libprocess::LibprocessFront;
use crate::front::v1::{CloseConnection, Reply, STREAM_ID, reply};
use crate::front::{Front, Routed};

/// How long a request waits for a gate that is about to be active.
const TAKING_OVER: Duration = Duration::from_secs(8);

pub(super) struct ServingMode {
    /// `None` while the gate stands by.
    pub term: Option<Arc<Term>>,
    pub stop: CancellationToken,
    pub front: Arc<Front>,
    pub admin: Router,
    node: Arc<NodeState>,
}

impl ServingMode {
    pub(super) fn new(
        node: &Arc<NodeState>,
        drivers: &Arc<LibprocessFront>,
        term: Option<Arc<Term>>,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let front =
            Front::new(term.as_ref().map(|term| term.v1.clone()), drivers.clone(), node.replication.clone())
                .into();
        let admin =
            admin::router(node.clone(), drivers.clone(), term.as_ref().map(|term| term.active.clone()));
        Arc::new(Self { term, stop, node: node.clone(), front, admin })
    }

    /// A client that follows ZooKeeper can hear of a takeover before this gate does, and pymesos
    /// stays for good wherever it is redirected. So a standby looks afresh before it answers.
    pub(super) async fn catch_up(&self) {
        let Some(election) = &self.node.election else { return };
        let look = async {
            election.refresh().await;
            if election.peers().is_ok() && election.active().is_none() {
                sleep(TAKING_OVER).await;
            }
        };
        self.stop.run_until_cancelled(look).await;
    }

    /// As a standby master answers.
    pub(super) fn redirect<B>(&self, routed: &Routed<B>) -> Result<Reply, CloseConnection> {
        let request = &routed.request;
        let mut reply = match self.node.election.as_ref().and_then(|election| election.active()) {
            None if request.headers().contains_key(STREAM_ID) => return Err(CloseConnection),
            _ if routed.is_from_peer() => return Err(CloseConnection),
            None => reply::text(StatusCode::SERVICE_UNAVAILABLE, "no gate is active"),
            Some(active) => {
                let target = request.uri().path_and_query().map(|target| target.as_str());
                let target = target.filter(|target| target.starts_with('/') && !routed.is_redirect());
                reply::redirect(&format!("//{active}{}", target.unwrap_or_default()))
            }
        };
        reply.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        Ok(reply)
    }
}
