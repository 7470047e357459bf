//! The active gate, as a standby reaches it for its own drivers. `standbys` is the other end.
//!
//! The standby is to that gate what a gate is to the master. It raises each framework's `failover_timeout`, so that
//! its own outage kills nothing, and puts it back when the driver leaves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::header::HeaderValue;
use hyper::{HeaderMap, StatusCode};
use tokio::sync::Mutex;
use tokio::time::{sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use super::relay_protocol::{CONNECTED, DRIVER, MOVED, MOVED_PATH, SUBSCRIBE_PATH, UNASKED};
use super::subscription::{RETRY_PAUSE, SubscribeError, Subscription};
use crate::clock::unix_time;
use crate::front::v1::{CloseConnection, Reply, reply};
use crate::gate::REREGISTER_TIMEOUT;
use crate::model::{AgentId, FrameworkId, Lease, Registration};
use crate::net::master::{Master, Outgoing};
use crate::net::peers::Peer;
use crate::util::offload::in_proportion;
use crate::wire::libprocess::Pid;
use crate::wire::snapshot::{self, Query};
use crate::wire::{self, Encoding, call};

/// Longer than the active gate itself waits for the master.
const DEADLINE: Duration = Duration::from_secs(90);

pub(crate) struct ActiveGate {
    peer: Peer,
    master: Arc<Master>,
    given_up: CancellationToken,
    /// One reading of the master does for all drivers, since they all come back at once.
    agents: Mutex<Option<Arc<Agents>>>,
}

struct Agents {
    asked: Instant,
    registered: BTreeSet<AgentId>,
    /// Whether the master may still be waiting for others, in its registry or not.
    is_master_new: bool,
}

/// A SUBSCRIBE or UPDATE_FRAMEWORK with a `failover_timeout` of at least `floor`.
pub(super) fn with_floor(call: &Bytes, registration: &Registration, floor: Duration) -> wire::Result<Bytes> {
    let lease = Lease::new(registration.info.failover_timeout, floor.as_secs_f64());
    if !lease.is_raised() {
        return Ok(call.clone());
    }
    call::with_failover_timeout(Encoding::Protobuf, call, lease.timeout).map(Bytes::from)
}

impl ActiveGate {
    pub(crate) fn new(peer: Peer, master: Arc<Master>) -> Self {
        Self { peer, master, given_up: CancellationToken::new(), agents: None.into() }
    }

    /// It is no longer the active one, and may be frozen.
    pub(super) fn give_up(&self) {
        self.given_up.cancel();
    }

    pub(super) fn is_given_up(&self) -> bool {
        self.given_up.is_cancelled()
    }

    /// `None` if it takes longer than `deadline`, or the gate is given up first.
    pub(super) async fn within<T>(&self, deadline: Duration, work: impl Future<Output = T>) -> Option<T> {
        self.given_up.run_until_cancelled(timeout(deadline, work)).await?.ok()
    }

    pub(super) async fn subscribe(
        &self,
        subscription: &Subscription<'_>,
        registration: &Registration,
        mut headers: HeaderMap,
    ) -> Result<Reply, SubscribeError> {
        let call = with_floor(&subscription.call, registration, subscription.floor);
        let call = call.map_err(|error| SubscribeError::Denied(error.to_string()))?;
        headers.extend(name_of(subscription.driver));
        if subscription.is_unasked {
            headers.insert(UNASKED, HeaderValue::from_static("true"));
        }
        let Peer { address, client, .. } = &self.peer;
        let unreached = |cause: &dyn std::fmt::Display| {
            SubscribeError::Passing(format!("the active gate, {address}: {cause}"))
        };
        let sent = self
            .within(DEADLINE, client.subscribe(address, self.peer.request(SUBSCRIBE_PATH, headers, call)));
        let response =
            sent.await.ok_or_else(|| unreached(&"no answer"))?.map_err(|error| unreached(&error))?;
        match response.status() {
            MOVED => Err(SubscribeError::Moved),
            CONNECTED => Err(SubscribeError::Connected),
            _ => Ok(reply::relayed(response)),
        }
    }

    pub(super) async fn call(&self, outgoing: Outgoing) -> Result<Reply, CloseConnection> {
        let exchange = async { self.peer.client.connection(&self.peer.address).await?.call(outgoing).await };
        self.within(DEADLINE, exchange).await.and_then(Result::ok).map(reply::whole).ok_or(CloseConnection)
    }

    /// Whether it was another scheduler that took the framework, and not this driver by finding that gate itself.
    pub(super) async fn is_superseded(&self, framework: &FrameworkId, driver: &Pid) -> bool {
        let question = self.peer.request(MOVED_PATH, name_of(driver), framework.as_ref().to_vec());
        let answer = self.within(DEADLINE, self.peer.client.send(&self.peer.address, question)).await;
        matches!(answer, Some(Ok(answer)) if answer.status() == StatusCode::NO_CONTENT)
    }

    pub(super) async fn recovering_agents(
        &self,
        among: impl Iterator<Item = &AgentId>,
        moment: Instant,
    ) -> BTreeSet<AgentId> {
        sleep_until(moment.into()).await;
        let mut last = self.agents.lock().await;
        loop {
            if let Some(agents) = last.as_ref().filter(|agents| agents.asked >= moment) {
                return among
                    .filter(|agent| agents.is_master_new && !agents.registered.contains(agent))
                    .cloned()
                    .collect();
            }
            // Those who come meanwhile share the reading.
            sleep(RETRY_PAUSE).await;
            *last = self.read_agents().await.map(Arc::new);
        }
    }

    async fn read_agents(&self) -> Option<Agents> {
        let asked = Instant::now();
        let leader = self.master.leader().await;
        let answer = self.master.operate(&leader, snapshot::request(Query::GetMaster)).await.ok()?;
        let elected = snapshot::master_state(&answer).ok()?.elected?;
        if unix_time() - elected > REREGISTER_TIMEOUT.as_secs_f64() {
            return Some(Agents { asked, registered: BTreeSet::new(), is_master_new: false });
        }
        let answer = self.master.operate(&leader, snapshot::request(Query::GetAgents)).await.ok()?;
        let registered =
            in_proportion(answer.len(), move || snapshot::registered_agents(&answer)).await.ok()?;
        Some(Agents { asked, registered, is_master_new: true })
    }
}

fn name_of(driver: &Pid) -> HeaderMap {
    HeaderValue::try_from(driver.to_string()).map(|pid| (DRIVER, pid)).into_iter().collect()
}
