//! A driver's subscription through the v1 front.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use tokio::time::timeout;

use super::Drivers;
use super::memory::registration_in;
use crate::gate::{Attempt, Stage};
use crate::master::Outgoing;
use crate::model::FrameworkId;
use crate::proxy::{Cut, Proxy, Reply, STREAM_ID};
use crate::server::ConnectionAddrs;
use crate::wire::event::{self, Event};
use crate::wire::{Encoding, recordio, snapshot};

const ENDING: Duration = Duration::from_secs(1);

/// Why there is no subscription.
pub(super) enum Setback {
    /// It is worth trying again.
    Passing(String),
    /// The gate or the master does not take these credentials, or this FrameworkInfo.
    Denied(String),
    /// The master's ERROR event or the gate's own, for the driver to abort with.
    Error(String),
}

/// Dropping it tells the gate that the framework has left.
pub(super) struct Upstream {
    proxy: Arc<Proxy>,
    addrs: ConnectionAddrs,
    headers: HeaderMap,
    stream: Reply,
    decoder: recordio::Decoder,
}

impl Upstream {
    /// Returns with the framework's id and the SUBSCRIBED event.
    pub(super) async fn open(
        drivers: &Drivers,
        subscribe: Bytes,
        principal: Option<&str>,
        addrs: ConnectionAddrs,
    ) -> Result<(Self, FrameworkId, Bytes), Setback> {
        let registration = registration_in(&subscribe).map_err(|error| Setback::Denied(error.to_string()))?;
        let protobuf = HeaderValue::from_static(Encoding::Protobuf.media_type());
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, protobuf.clone()), (ACCEPT, protobuf)]);
        let attempt = drivers.gate.arrivals.begin(&registration.info, addrs.peer);
        let authorized = authorization(drivers, principal, &attempt).await.inspect_err(|setback| {
            let (Setback::Passing(cause) | Setback::Denied(cause) | Setback::Error(cause)) = setback;
            attempt.reached(Stage::Refused(cause.clone()));
        });
        headers.extend(authorized?.map(|value| (AUTHORIZATION, value)));
        // The proxy's own attempt continues its timeline.
        drop(attempt);

        let proxy = drivers.proxy.clone();
        let opening = proxy.start_subscribing(
            Outgoing::call(headers.clone(), subscribe),
            Encoding::Protobuf,
            registration,
            addrs,
            None,
        );
        let stream = opening.await.map_err(|error| error.to_string()).flatten().map_err(Setback::Passing)?;
        let Some(stream_id) = stream.headers().get(STREAM_ID).cloned() else {
            let hint = match stream.status() {
                StatusCode::UNAUTHORIZED => {
                    "; it needs a credential that is both in proxy.driver_credentials and at the master"
                }
                _ => "",
            };
            let setback = if stream.status().is_server_error() { Setback::Passing } else { Setback::Denied };
            return Err(setback(format!(
                "the master refuses this framework: {}{hint}",
                describe(stream).await
            )));
        };
        headers.insert(STREAM_ID, stream_id);
        let mut upstream = Self { proxy, addrs, headers, stream, decoder: recordio::Decoder::default() };
        while let Some(record) = upstream.next().await {
            if let Ok(Event::Subscribed(framework, _)) = event::read(Encoding::Protobuf, &record) {
                return Ok((upstream, framework, record));
            }
            if let Some(message) = event::error_in(Encoding::Protobuf, &record) {
                return Err(Setback::Error(message));
            }
        }
        Err(Setback::Passing("the stream ended before SUBSCRIBED".into()))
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

    /// In a task of its own, since the proxy needs each call seen through.
    pub(super) async fn call(&mut self, body: Bytes) -> Result<Reply, Cut> {
        let (proxy, addrs, outgoing) =
            (self.proxy.clone(), self.addrs, Outgoing::call(self.headers.clone(), body));
        tokio::spawn(async move { proxy.call(outgoing, addrs).await }).await.map_err(|_| Cut)?
    }
}

pub(super) async fn describe(reply: Reply) -> String {
    let status = reply.status();
    let body = http_body_util::Limited::new(reply, 4096).collect().await.map(|body| body.to_bytes());
    format!("{status} {}", String::from_utf8_lossy(&body.unwrap_or_default())).trim().into()
}

/// The master's switches for drivers and for HTTP are apart, so the gate must apply the first itself.
async fn authorization(
    drivers: &Drivers,
    principal: Option<&str>,
    attempt: &Attempt,
) -> Result<Option<HeaderValue>, Setback> {
    if let Some(credentials) = &drivers.settings().credentials {
        let known = principal.and_then(|principal| credentials.authorization(principal));
        return known.map(Some).ok_or(Setback::Denied("Framework is not authenticated".into()));
    }
    let master = &drivers.gate.master;
    let leader = master.leader().await;
    attempt.reached(Stage::MasterTried(leader.clone()));
    let flags = master.operate(&leader, snapshot::flags_request()).await.map_err(|error| {
        let cause = format!("cannot tell whether the master has --authenticate_frameworks: {error}");
        if error.is_denial() { Setback::Denied(cause) } else { Setback::Passing(cause) }
    })?;
    // The master lists a flag under the name that it was given.
    let mut names = ["authenticate_frameworks", "authenticate"].into_iter();
    match names.find_map(|name| snapshot::flag(&flags, name).ok()?).as_deref() {
        Some("false") => Ok(None),
        _ => Err(Setback::Denied(
            "the master has --authenticate_frameworks, so the gate needs proxy.driver_credentials".into(),
        )),
    }
}
