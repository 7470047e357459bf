//! What the active gate does for the drivers of standbys. `active_gate` is the other end.

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use hyper::{HeaderMap, Request, StatusCode};

use super::LibprocessFront;
use super::relay_protocol::{CONNECTED, DRIVER, MOVED, MOVED_PATH, SUBSCRIBE_PATH, UNASKED};
use super::session_state::registration_in;
use super::subscription::SubscribeError;
use super::uplink::subscribe_at;
use crate::front::v1::{Reply, V1Front, reply};
use crate::net::master::Outgoing;
use crate::net::server::{Connection, ConnectionAddrs};
use crate::util::offload::in_proportion;
use crate::wire::libprocess::Pid;

impl LibprocessFront {
    pub(in crate::front) async fn answer_standby(
        &self,
        v1: &Arc<V1Front>,
        request: Request<Bytes>,
        connection: &Connection,
    ) -> Reply {
        let Some(election) = &self.election else { return reply::empty(StatusCode::NOT_FOUND) };
        let driver = request.headers().get(DRIVER).and_then(|pid| pid.to_str().ok()?.parse().ok());
        let (Some(standby), Some(driver)) = (election.identify(request.headers()).await, driver) else {
            return reply::text(
                StatusCode::SERVICE_UNAVAILABLE,
                "this is only for the gates of the election",
            );
        };
        let reply = match request.uri().path() {
            SUBSCRIBE_PATH => self.subscribe_for(standby, driver, v1, request, connection.addrs).await,
            MOVED_PATH => {
                let framework = request.body().as_ref().into();
                let _turn = self.owners.turn(&framework).await;
                let is_here = self.owners.of(&framework) == Some(driver);
                reply::empty(if is_here { StatusCode::OK } else { StatusCode::NO_CONTENT })
            }
            _ => reply::empty(StatusCode::NOT_FOUND),
        };
        v1.keep_stream(&reply, connection);
        reply
    }

    async fn subscribe_for(
        &self,
        standby: String,
        driver: Pid,
        v1: &Arc<V1Front>,
        request: Request<Bytes>,
        addrs: ConnectionAddrs,
    ) -> Reply {
        let (head, body) = request.into_parts();
        let call = body.clone();
        let registration = match in_proportion(call.len(), move || registration_in(&call)).await {
            Ok(registration) => registration,
            Err(cause) => return reply::text(StatusCode::BAD_REQUEST, &cause.to_string()),
        };
        v1.gate().poller().first_poll().await;
        let _turn = match &registration.info.id {
            Some(framework) => Some(self.owners.turn(framework).await),
            None => None,
        };
        let passed_on = [CONTENT_TYPE, ACCEPT, AUTHORIZATION].into_iter();
        let headers = HeaderMap::from_iter(
            passed_on.filter_map(|name| Some((name.clone(), head.headers.get(name)?.clone()))),
        );
        let addrs = ConnectionAddrs { peer: driver.address, ..addrs };
        let is_unasked = head.headers.contains_key(UNASKED);
        match subscribe_at(v1, Outgoing::call(headers, body), registration, addrs, is_unasked, Some(standby))
            .await
        {
            Ok(stream) => stream,
            Err(SubscribeError::Moved) => reply::empty(MOVED),
            Err(SubscribeError::Connected) => reply::empty(CONNECTED),
            Err(cause) => reply::text(StatusCode::BAD_GATEWAY, &cause.to_string()),
        }
    }
}
