//! The way from this gate's drivers to the master: its own v1 front, or that of the active gate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use hyper::HeaderMap;

use super::active_gate::ActiveGate;
use super::subscription::{SubscribeError, Subscription};
use crate::front::v1::{CloseConnection, Origin, Reply, V1Front};
use crate::gate::Gate;
use crate::model::{AgentId, FrameworkId, Registration, TaskId};
use crate::net::master::Outgoing;
use crate::net::server::ConnectionAddrs;
use crate::wire::Encoding;

#[derive(Clone)]
pub(crate) enum Uplink {
    Own(Arc<V1Front>),
    Relayed(Arc<ActiveGate>),
}

impl Uplink {
    /// False once another gate may be the active one.
    pub(super) fn may_act(&self) -> bool {
        match self {
            Self::Own(v1) => v1.gate().may_act(),
            Self::Relayed(active) => !active.is_given_up(),
        }
    }

    /// Completes when the gate knows all that it is going to about who is connected.
    pub(super) async fn first_poll(&self) {
        if let Self::Own(v1) = self {
            v1.gate().poller().first_poll().await;
        }
    }

    pub(super) async fn subscribe(
        &self,
        subscription: &Subscription<'_>,
        registration: Registration,
        headers: HeaderMap,
    ) -> Result<Reply, SubscribeError> {
        match self {
            Self::Own(v1) => {
                let outgoing = Outgoing::call(headers, subscription.call.clone());
                subscribe_at(v1, outgoing, registration, subscription.addrs, subscription.is_unasked, None)
                    .await
            }
            Self::Relayed(active) => active.subscribe(subscription, &registration, headers).await,
        }
    }

    /// At the gate's own front it has a task of its own, since each call must be seen through there.
    pub(super) async fn call(
        &self,
        headers: HeaderMap,
        body: Bytes,
        addrs: ConnectionAddrs,
    ) -> Result<Reply, CloseConnection> {
        let outgoing = Outgoing::call(headers, body);
        match self.clone() {
            Self::Own(v1) => tokio::spawn(async move { v1.call(outgoing, addrs).await })
                .await
                .map_err(|_| CloseConnection)?,
            Self::Relayed(active) => active.call(outgoing).await,
        }
    }

    /// At least those agents of `tasks` that have yet to come back to the master, as of `moment` or later.
    pub(super) async fn recovering_agents(
        &self,
        tasks: &BTreeMap<TaskId, AgentId>,
        moment: Instant,
    ) -> Arc<BTreeSet<AgentId>> {
        match self {
            Self::Own(v1) => v1.gate().poller().recovering_agents(moment).await,
            Self::Relayed(active) => active.recovering_agents(tasks.values(), moment).await.into(),
        }
    }
}

/// At the active gate, for a driver of its own or of `standby`. The caller holds the framework's turn.
pub(super) async fn subscribe_at(
    v1: &Arc<V1Front>,
    outgoing: Outgoing,
    registration: Registration,
    addrs: ConnectionAddrs,
    is_unasked: bool,
    standby: Option<String>,
) -> Result<Reply, SubscribeError> {
    if is_unasked && let Some(framework) = &registration.info.id {
        ensure_vacant(v1.gate(), framework, standby.as_deref())?;
    }
    let origin = standby.map_or(Origin::Driver, Origin::Standby);
    let opening = v1.start_subscribing(outgoing, Encoding::Protobuf, registration, addrs, origin);
    opening.await.map_err(SubscribeError::passing)?.map_err(SubscribeError::passing)
}

/// A v1 SUBSCRIBE evicts whoever has the id, so one that the driver did not ask for is sent only while nobody does.
fn ensure_vacant(gate: &Gate, framework: &FrameworkId, standby: Option<&str>) -> Result<(), SubscribeError> {
    if gate.has_moved(framework, standby) {
        return Err(SubscribeError::Moved);
    }
    gate.failover().note_kept_out(framework);
    if gate.inspect(|engine| engine.is_connected(framework)) {
        return Err(SubscribeError::Connected);
    }
    Ok(())
}
