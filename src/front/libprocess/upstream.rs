//! A driver's subscription through a v1 front.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use tokio::time::timeout;

use super::LibprocessFront;
use super::active_gate::with_floor;
use super::session_state::{SessionState, registration_in};
use super::subscription::{SubscribeError, Subscription};
use super::uplink::Uplink;
use crate::front::v1::{CloseConnection, Reply, STREAM_ID};
use crate::gate::observe::{Attempt, RegistrationStep};
use crate::model::{FrameworkId, Registration};
use crate::net::server::ConnectionAddrs;
use crate::wire::event::{self, Event};
use crate::wire::{Encoding, recordio, snapshot, v0};

const ENDING: Duration = Duration::from_secs(1);
/// The active gate sends a heartbeat every few seconds.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// Dropping it tells the active gate that the framework has left.
pub(super) struct Upstream {
    pub uplink: Uplink,
    addrs: ConnectionAddrs,
    floor: Duration,
    headers: HeaderMap,
    stream: Reply,
    decoder: recordio::Decoder,
    /// A gate cuts a stream at its own front when a call fails. The active gate cannot know of that.
    has_lost_call: bool,
    last_heard: Instant,
}

impl Upstream {
    /// Returns with the framework's id and the SUBSCRIBED event.
    pub(super) async fn open(
        front: &LibprocessFront,
        uplink: Uplink,
        subscription: Subscription<'_>,
    ) -> Result<(Self, FrameworkId, Bytes), SubscribeError> {
        let Subscription { principal, addrs, floor, .. } = subscription;
        let registration =
            registration_in(&subscription.call).map_err(|error| SubscribeError::Denied(error.to_string()))?;
        let protobuf = HeaderValue::from_static(Encoding::Protobuf.media_type());
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, protobuf.clone()), (ACCEPT, protobuf)]);
        let attempt = front.begin_registration(&registration.info, addrs);
        let authorized = authorization(front, principal, attempt.as_ref()).await;
        if let (Err(cause), Some(attempt)) = (&authorized, &attempt) {
            attempt.reached(RegistrationStep::Refused(cause.to_string()));
        }
        headers.extend(authorized?.map(|value| (AUTHORIZATION, value)));
        // The v1 front's own attempt continues its timeline.
        drop(attempt);

        let stream = uplink.subscribe(&subscription, registration, headers.clone()).await?;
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
        let mut upstream = Self {
            uplink,
            addrs,
            floor,
            headers,
            stream,
            decoder: recordio::Decoder::default(),
            has_lost_call: false,
            last_heard: Instant::now(),
        };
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
            let frame = match &self.uplink {
                Uplink::Own(_) => self.stream.frame().await,
                Uplink::Relayed(_) if self.has_lost_call => None,
                Uplink::Relayed(active) => {
                    let patience = LONGEST_SILENCE.saturating_sub(self.last_heard.elapsed());
                    active.within(patience, self.stream.frame()).await?
                }
            };
            self.last_heard = Instant::now();
            if let Some(data) = frame?.ok()?.data_ref() {
                self.decoder.push(data);
            }
        }
    }

    /// For a stream that the master is ending. Hanging up first would be taken for leaving.
    pub(super) async fn await_end(mut self) {
        _ = timeout(ENDING, async { while self.next().await.is_some() {} }).await;
    }

    pub(super) async fn call(&mut self, body: Bytes) -> Result<Reply, CloseConnection> {
        let reply = self.uplink.call(self.headers.clone(), body, self.addrs).await;
        self.has_lost_call |= reply.is_err();
        reply
    }

    /// For an UPDATE_FRAMEWORK, which must leave the framework as safe as its SUBSCRIBE did.
    pub(super) async fn update(
        &mut self,
        body: Bytes,
        registration: &Registration,
    ) -> Result<Reply, CloseConnection> {
        let body = match self.uplink {
            Uplink::Own(_) => body,
            Uplink::Relayed(_) => with_floor(&body, registration, self.floor).unwrap_or(body),
        };
        self.call(body).await
    }

    /// For a driver that is gone. Returns whether the active gate now has its own `failover_timeout`.
    pub(super) async fn leave(mut self, state: &SessionState) -> bool {
        let Uplink::Relayed(_) = self.uplink else { return self.uplink.may_act() };
        let Ok(update) = v0::update(&state.subscribe, &state.framework, state.principal.as_deref()) else {
            return true;
        };
        self.call(update).await.is_ok()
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
    attempt: Option<&Attempt>,
) -> Result<Option<HeaderValue>, SubscribeError> {
    if let Some(credentials) = &front.settings().credentials {
        let known = principal.and_then(|principal| credentials.authorization(principal));
        return known.map(Some).ok_or(SubscribeError::Denied("Framework is not authenticated".into()));
    }
    let master = &front.master;
    let leader = master.leader().await;
    if let Some(attempt) = &attempt {
        attempt.reached(RegistrationStep::MasterTried(leader.clone()));
    }
    let flags = master.flags(&leader).await.map_err(|error| {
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
