//! A driver's subscription through the v1 front.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use tokio::time::timeout;

use super::LibprocessFront;
use super::session_state::registration_in;
use crate::front::v1::{CloseConnection, Reply, STREAM_ID, V1Front};
use crate::master::Outgoing;
use crate::model::FrameworkId;
use crate::observe::{Attempt, RegistrationStep};
use crate::server::ConnectionAddrs;
use crate::wire::event::{self, Event};
use crate::wire::{Encoding, recordio, snapshot};

const ENDING: Duration = Duration::from_secs(1);

/// Why there is no subscription.
pub(super) enum SubscribeError {
    /// It is worth trying again.
    Passing(String),
    /// The gate or the master does not take these credentials, or this FrameworkInfo.
    Denied(String),
    /// The master's ERROR event or the gate's own, for the driver to abort with.
    Error(String),
}

/// Dropping it tells the gate that the framework has left.
pub(super) struct Upstream {
    v1: Arc<V1Front>,
    addrs: ConnectionAddrs,
    headers: HeaderMap,
    stream: Reply,
    decoder: recordio::Decoder,
}

impl Upstream {
    /// Returns with the framework's id and the SUBSCRIBED event.
    pub(super) async fn open(
        front: &LibprocessFront,
        subscribe: Bytes,
        principal: Option<&str>,
        addrs: ConnectionAddrs,
    ) -> Result<(Self, FrameworkId, Bytes), SubscribeError> {
        let registration =
            registration_in(&subscribe).map_err(|error| SubscribeError::Denied(error.to_string()))?;
        let protobuf = HeaderValue::from_static(Encoding::Protobuf.media_type());
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, protobuf.clone()), (ACCEPT, protobuf)]);
        let attempt = front.gate.observers().registrations.begin(&registration.info, addrs.peer);
        let authorized = authorization(front, principal, &attempt).await.inspect_err(|error| {
            let (SubscribeError::Passing(cause)
            | SubscribeError::Denied(cause)
            | SubscribeError::Error(cause)) = error;
            attempt.reached(RegistrationStep::Refused(cause.clone()));
        });
        headers.extend(authorized?.map(|value| (AUTHORIZATION, value)));
        // The v1 front's own attempt continues its timeline.
        drop(attempt);

        let v1 = front.v1.clone();
        let opening = v1.start_subscribing(
            Outgoing::call(headers.clone(), subscribe),
            Encoding::Protobuf,
            registration,
            addrs,
            None,
        );
        let passing = |cause: &dyn std::error::Error| SubscribeError::Passing(cause.to_string());
        let stream = opening.await.map_err(|error| passing(&error))?.map_err(|error| passing(&error))?;
        let Some(stream_id) = stream.headers().get(STREAM_ID).cloned() else {
            let hint = match stream.status() {
                StatusCode::UNAUTHORIZED => {
                    "; it needs a credential that is both in proxy.driver_credentials and at the master"
                }
                _ => "",
            };
            let error = if stream.status().is_server_error() {
                SubscribeError::Passing
            } else {
                SubscribeError::Denied
            };
            return Err(error(format!(
                "the master refuses this framework: {}{hint}",
                describe(stream).await
            )));
        };
        headers.insert(STREAM_ID, stream_id);
        let mut upstream = Self { v1, addrs, headers, stream, decoder: recordio::Decoder::default() };
        while let Some(record) = upstream.next().await {
            if let Ok(Event::Subscribed(framework, _)) = event::read(Encoding::Protobuf, &record) {
                return Ok((upstream, framework, record));
            }
            if let Some(message) = event::error_in(Encoding::Protobuf, &record) {
                return Err(SubscribeError::Error(message));
            }
        }
        Err(SubscribeError::Passing("the stream ended before SUBSCRIBED".into()))
    }

    /// `None` once the stream has ended, in whatever way.
    pub(super) async fn next(&mut self) -> Option<Bytes> {
        loop {
            if let Some(record) = self.decoder.next_record().ok()? {
                return Some(record);
            }
            self.stream.frame().await?.ok()?.data_ref().inspect(|data| self.decoder.push(data));
        }
    }

    /// For a stream that the master is ending. Hanging up first would be taken for leaving.
    pub(super) async fn await_end(mut self) {
        _ = timeout(ENDING, async { while self.next().await.is_some() {} }).await;
    }

    /// In a task of its own, since the v1 front needs each call seen through.
    pub(super) async fn call(&mut self, body: Bytes) -> Result<Reply, CloseConnection> {
        let (v1, addrs, outgoing) = (self.v1.clone(), self.addrs, Outgoing::call(self.headers.clone(), body));
        tokio::spawn(async move { v1.call(outgoing, addrs).await }).await.map_err(|_| CloseConnection)?
    }
}

pub(super) async fn describe(reply: Reply) -> String {
    let status = reply.status();
    let body = http_body_util::Limited::new(reply, 4096).collect().await.map(|body| body.to_bytes());
    format!("{status} {}", String::from_utf8_lossy(&body.unwrap_or_default())).trim().into()
}

/// The master's switches for drivers and for HTTP are apart, so the gate must apply the first itself.
async fn authorization(
    front: &LibprocessFront,
    principal: Option<&str>,
    attempt: &Attempt,
) -> Result<Option<HeaderValue>, SubscribeError> {
    if let Some(credentials) = &front.settings().credentials {
        let known = principal.and_then(|principal| credentials.authorization(principal));
        return known.map(Some).ok_or(SubscribeError::Denied("Framework is not authenticated".into()));
    }
    let master = &front.gate.master();
    let leader = master.leader().await;
    attempt.reached(RegistrationStep::MasterTried(leader.clone()));
    let flags = front.gate.master_flags(&leader).await.map_err(|error| {
        let cause = format!("cannot tell whether the master has --authenticate_frameworks: {error}");
        if error.is_denial() { SubscribeError::Denied(cause) } else { SubscribeError::Passing(cause) }
    })?;
    // The master lists a flag under the name that it was given.
    let mut names = ["authenticate_frameworks", "authenticate"].into_iter();
    match names.find_map(|name| snapshot::flag(&flags, name).ok()?).as_deref() {
        Some("false") => Ok(None),
        _ => Err(SubscribeError::Denied(
            "the master has --authenticate_frameworks, so the gate needs proxy.driver_credentials".into(),
        )),
    }
}
