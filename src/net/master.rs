//! The gate's side of the masters: which one leads, and how to reach it.

mod agents;
pub(crate) mod client;
mod flags;
mod idle;
mod leader;
pub(crate) mod zookeeper;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method, StatusCode};
use tokio::sync::{Notify, mpsc, watch};
use tokio::time::{sleep, timeout};

pub(crate) use client::{Client, Error, Outgoing, basic_authorization, from_leader};

use crate::config::{MasterAddress, Masters};
use crate::wire::Encoding;

pub(crate) const SCHEDULER_PATH: &str = "/api/v1/scheduler";
const LAST_LOOK: Duration = Duration::from_secs(1);
const OPERATOR_PATH: &str = "/api/v1";
const LARGEST_SNAPSHOT: usize = 2 << 30;
const LARGEST_JSON: usize = 64 << 20;
const JSON_DEADLINE: Duration = Duration::from_secs(5);
const OPERATOR_DEADLINE: Duration = Duration::from_secs(120);

/// The masters to ask, or why there are none.
type Candidates = Result<Vec<MasterAddress>, String>;

/// All that it takes to reach the masters. A reload replaces it.
#[derive(Clone)]
pub(crate) struct Access {
    pub masters: Masters,
    /// Whether masters found through ZooKeeper speak TLS.
    pub tls: bool,
    pub client: Client,
    /// The gate's own, for the operator API alone.
    pub authorization: Option<HeaderValue>,
}

/// What is known of the leader.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LeaderStatus {
    /// The last master that was seen to lead. A slow one stays here until another is found.
    pub last: Option<MasterAddress>,
    /// Why no leader is answering, if none is.
    pub trouble: Option<String>,
    /// Since when the leader has answered every probe, while it does.
    pub answering_since: Option<Instant>,
}

impl LeaderStatus {
    pub(crate) fn current(&self) -> Option<&MasterAddress> {
        if self.trouble.is_some() { None } else { self.last.as_ref() }
    }

    /// Why no framework can be served, if none can.
    pub(crate) fn obstacle(&self) -> Option<String> {
        let cause = self.trouble.as_deref().unwrap_or("still asking");
        self.current().is_none().then(|| format!("no leading master: {cause}"))
    }
}

pub(crate) struct Master {
    access: watch::Sender<Arc<Access>>,
    status: watch::Sender<LeaderStatus>,
    suspicion: Notify,
    flags: tokio::sync::Mutex<Option<flags::Flags>>,
}

impl Master {
    pub(crate) fn new(access: Access) -> Self {
        Self {
            access: watch::Sender::new(access.into()),
            status: watch::Sender::default(),
            suspicion: Notify::new(),
            flags: None.into(),
        }
    }

    pub(crate) fn set_access(&self, access: Access) {
        self.access.send_replace(access.into());
        self.suspect();
    }

    pub(crate) fn client(&self) -> Client {
        self.access.borrow().client.clone()
    }

    pub(crate) fn status(&self) -> LeaderStatus {
        self.status.borrow().clone()
    }

    /// Has the leader checked now, because a request suggests that it has changed.
    pub(crate) fn suspect(&self) {
        self.suspicion.notify_one();
    }

    pub(crate) async fn leader(&self) -> MasterAddress {
        let mut status = self.status.subscribe();
        loop {
            if let Some(leader) = status.borrow_and_update().current() {
                return leader.clone();
            }
            _ = status.changed().await;
        }
    }

    /// Completes when another master is known to lead.
    pub(crate) async fn deposed(&self, leader: &MasterAddress) {
        _ = self.status.subscribe().wait_for(|now| now.last.as_ref() != Some(leader)).await;
    }

    /// Completes with the cause when no leader is answering.
    pub(crate) async fn trouble(&self) -> String {
        let mut status = self.status.subscribe();
        let troubled = status.wait_for(|now| now.current().is_none()).await;
        troubled.ok().and_then(|now| now.trouble.clone()).unwrap_or_else(|| "none has answered yet".into())
    }

    /// Gives up on `work` once the leader has answered probes for all of `allowed`, and not this.
    /// A leader that answers nobody is waited for, since there is nowhere else to go.
    pub(crate) async fn unless_ignored<T>(
        &self,
        allowed: Duration,
        work: impl Future<Output = T>,
    ) -> Result<T, Error> {
        let mut work = pin!(work);
        let mut left = allowed;
        while !left.is_zero() {
            if let Ok(done) = timeout(left, &mut work).await {
                return Ok(done);
            }
            let answering_for = self.status.borrow().answering_since.map(|since| since.elapsed());
            left = allowed.saturating_sub(answering_for.unwrap_or_default());
        }
        // After a freeze of the gate, timers fire before the sockets are read.
        timeout(LAST_LOOK, work).await.map_err(|_| Error::Timeout(allowed))
    }

    /// The leader's version of Mesos, if it tells.
    pub(crate) async fn version(&self) -> Option<String> {
        let leader = self.leader().await;
        let access = self.access.borrow().clone();
        let response = access.get(&leader, "/version", access.headers()).await.ok()?;
        Some(
            serde_json::from_slice::<serde_json::Value>(response.body())
                .ok()?
                .get("version")?
                .as_str()?
                .into(),
        )
    }

    /// Makes a protobuf call to the operator API as the gate's own principal.
    pub(crate) async fn operate(&self, leader: &MasterAddress, call: Vec<u8>) -> Result<Bytes, Error> {
        let (pieces, mut received) = mpsc::channel::<Bytes>(1);
        let mut whole = Vec::new();
        let gather = async {
            while let Some(piece) = received.recv().await {
                whole.extend_from_slice(&piece);
            }
        };
        tokio::join!(self.operate_into(leader, call, pieces), gather).0.map(|()| whole.into())
    }

    /// Asks one of the master's older JSON endpoints.
    pub(crate) async fn get(&self, leader: &MasterAddress, target: PathAndQuery) -> Result<Bytes, Error> {
        let access = self.access.borrow().clone();
        let headers = access.headers();
        let request = Outgoing { method: Method::GET, target, headers, body: Bytes::new() };
        let response = access.client.fetch(leader, request, LARGEST_JSON, JSON_DEADLINE).await?;
        if response.status().is_success() {
            Ok(response.into_body())
        } else {
            Err(Error::Status(response.status()))
        }
    }

    /// Hands over the answer as it arrives, for as long as anyone takes it.
    pub(crate) async fn operate_into(
        &self,
        leader: &MasterAddress,
        call: Vec<u8>,
        pieces: mpsc::Sender<Bytes>,
    ) -> Result<(), Error> {
        let access = self.access.borrow().clone();
        let outcome = tokio::select! {
            outcome = access.operate(leader, call, pieces) => outcome,
            () = sleep(OPERATOR_DEADLINE) => Err(Error::Timeout(OPERATOR_DEADLINE)),
            () = self.deposed(leader) => Err(Error::Deposed),
        };
        outcome.inspect_err(|error| _ = (!error.is_denial()).then(|| self.suspect()))
    }
}

impl Access {
    async fn operate(
        &self,
        leader: &MasterAddress,
        call: Vec<u8>,
        pieces: mpsc::Sender<Bytes>,
    ) -> Result<(), Error> {
        let mut headers = self.headers();
        let protobuf = HeaderValue::from_static(Encoding::Protobuf.media_type());
        headers.extend([(CONTENT_TYPE, protobuf.clone()), (ACCEPT, protobuf)]);
        let request = Outgoing {
            method: Method::POST,
            target: PathAndQuery::from_static(OPERATOR_PATH),
            headers,
            body: call.into(),
        };
        let response = self.client.send(leader, request).await?;
        let mut body = match response.status() {
            StatusCode::OK => Limited::new(response.into_body(), LARGEST_SNAPSHOT),
            StatusCode::UNAUTHORIZED if self.authorization.is_none() => return Err(Error::NoCredentials),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => return Err(Error::Denied(status)),
            status => return Err(Error::Status(status)),
        };
        while let Some(frame) = body.frame().await {
            let piece =
                frame.map_err(|error| Error::Exchange(error.to_string()))?.into_data().unwrap_or_default();
            if pieces.send(piece).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    fn headers(&self) -> HeaderMap {
        self.authorization.iter().map(|value| (AUTHORIZATION, value.clone())).collect()
    }
}
