//! Makes one session's calls at the master, and tells the engine of each before and after.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::relay::ANSWER_DEADLINE;
use super::terms::Terms;
use super::{NO_STREAM, STREAM_ID};
use crate::engine::{Outcome, SessionId, Verdict};
use crate::gate::{Gate, Outlet};
use crate::master::{Error, Outgoing, SCHEDULER_PATH};
use crate::model::{FrameworkId, Request, Rewrite};
use crate::offload::in_proportion;
use crate::policy::MasterAddress;
use crate::wire::call::{self, Call, Kind};
use crate::wire::{self, Encoding};

const REDIAL_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Caller {
    pub gate: Arc<Gate>,
    pub leader: MasterAddress,
    pub framework: FrameworkId,
    pub session: SessionId,
    pub outlet: Arc<Outlet>,
    pub stream_id: HeaderValue,
    /// The last Authorization that the master took.
    pub credentials: Option<HeaderValue>,
    pub terms: Terms,
    /// Cancelled once the session is making its last calls.
    pub finish: CancellationToken,
}

/// A framework's call, as it came and as the gate has read it.
pub(super) struct ReadCall {
    pub outgoing: Outgoing,
    pub encoding: Encoding,
    pub call: Call,
}

impl Caller {
    pub(super) async fn make_own_calls(&self) -> Result<(), String> {
        self.outlet.own_calls.silence();
        while let Some(own) = self.gate.with(|engine| engine.poll_call(self.session)) {
            let outgoing = self.own(Encoding::Protobuf, call::encode(&self.framework, &own));
            let outcome = match self.send(outgoing).await?.status() {
                StatusCode::ACCEPTED => Outcome::Taken,
                // The master is closing the stream, and the framework must get to read why.
                StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN => Outcome::Refused,
                status => return Err(format!("the master answers {status} to the gate's calls in its name")),
            };
            self.gate.with(|engine| engine.settle(self.session, outcome));
        }
        Ok(())
    }

    pub(super) async fn forward(&mut self, read: ReadCall) -> Result<Response<Bytes>, String> {
        let ReadCall { mut outgoing, encoding, call } = read;
        // A DECLINE of the gate's that came after the framework's REVIVE would leave a filter behind.
        if self.outlet.own_calls.is_ringing() {
            Box::pin(self.make_own_calls()).await?;
        }
        // With another framework's id, the master refuses the call for its stream id.
        let (Kind::Request(mut request), true) =
            (call.kind, call.framework.as_ref() == Some(&self.framework))
        else {
            return self.send_as_is(outgoing).await;
        };
        let unwritable = |error: wire::Error| format!("cannot rewrite a call: {error}");
        if let Some(probe) = self.probe_for(&outgoing, encoding, &request).map_err(unwritable)? {
            let verdict = Box::pin(self.send_as_is(probe)).await?;
            if !verdict.status().is_success() {
                return Ok(verdict);
            }
        }

        let makes_property = matches!(&request, Request::Answer(answer) if answer.makes_property());
        let mut terms = None;
        match &mut request {
            Request::Answer(answer) => self.gate.commands.launched(&self.framework, answer.take_commands()),
            Request::Update(update) => {
                let (imposed, body) =
                    Terms::impose(&self.gate, encoding, &outgoing.body, update).map_err(unwritable)?;
                (terms, outgoing.body) = (Some(imposed), body.into());
            }
            _ => {}
        }
        match self.gate.with(|engine| engine.request(self.session, request)) {
            Verdict::Absorb => return Ok(accepted()),
            Verdict::Stale => _ = outgoing.headers.insert(STREAM_ID, NO_STREAM),
            Verdict::Forward(changes) if changes == Rewrite::default() => {}
            Verdict::Forward(changes) => {
                let body = outgoing.body;
                let rewritten = in_proportion(body.len(), move || call::rewrite(encoding, &body, &changes));
                outgoing.body = rewritten.await.map_err(unwritable)?.into();
            }
        }
        if makes_property {
            Box::pin(self.gate.commit()).await;
        }
        let response = self.send(outgoing).await?;
        let outcome = if response.status().is_success() { Outcome::Taken } else { Outcome::Refused };
        self.gate.with(|engine| engine.settle(self.session, outcome));
        if let Some(terms) = terms.filter(|_| outcome == Outcome::Taken) {
            self.gate.failover.update(&self.framework, terms.lease);
            Box::pin(self.gate.store.commit()).await;
            self.terms = terms;
        }
        Ok(response)
    }

    /// A call that changes nothing, to learn whether the master would take this one before the gate
    /// acts on it: for other credentials, and for an unusual REVIVE, which the gate may answer itself.
    fn probe_for(
        &self,
        outgoing: &Outgoing,
        encoding: Encoding,
        request: &Request,
    ) -> wire::Result<Option<Outgoing>> {
        let has_usual_path =
            || matches!(outgoing.target.as_str().strip_suffix(SCHEDULER_PATH), Some("" | "/master"));
        let (encoding, body) = if matches!(request, Request::Revive(_))
            && let Some(body) = call::probe_for_revive(encoding, &outgoing.body, has_usual_path())?
        {
            (encoding, body)
        } else if outgoing.headers.get(AUTHORIZATION) != self.credentials.as_ref() {
            (Encoding::Protobuf, call::probe(&self.framework))
        } else {
            return Ok(None);
        };
        let mut probe = Outgoing { body: body.into(), ..outgoing.clone() };
        probe.headers.insert(CONTENT_TYPE, HeaderValue::from_static(encoding.media_type()));
        Ok(Some(probe))
    }

    /// Keeps up with a framework whose token changes.
    async fn send_as_is(&mut self, outgoing: Outgoing) -> Result<Response<Bytes>, String> {
        let offered = outgoing.headers.get(AUTHORIZATION);
        let other_credentials = (offered != self.credentials.as_ref()).then(|| offered.map(detached));
        let response = self.send(outgoing).await?;
        if let Some(credentials) = other_credentials.filter(|_| response.status() == StatusCode::ACCEPTED) {
            self.credentials = credentials;
        }
        Ok(response)
    }

    /// An error means that the call may or may not have had its effect. It is never sent again.
    pub(super) async fn send(&self, outgoing: Outgoing) -> Result<Response<Bytes>, String> {
        let master = &self.gate.master;
        let exchange = async {
            // Where no connection could be made, nothing was sent.
            let connection = loop {
                match master.client().connection(&self.leader).await {
                    Err(_) if !self.finish.is_cancelled() => Box::pin(sleep(REDIAL_PAUSE)).await,
                    connection => break connection?,
                }
            };
            self.gate.ensure_active().map_err(|cause| Error::Connect(cause.into()))?;
            connection.call(outgoing).await
        };
        master.unless_ignored(ANSWER_DEADLINE, exchange).await.flatten().map_err(|cause| match cause {
            Error::NotLeading(_) => "its master no longer leads".into(),
            cause => format!("a call to the master failed: {cause}"),
        })
    }

    pub(super) fn own(&self, encoding: Encoding, body: Vec<u8>) -> Outgoing {
        let mut headers = HeaderMap::from_iter([
            (CONTENT_TYPE, HeaderValue::from_static(encoding.media_type())),
            (STREAM_ID, self.stream_id.clone()),
        ]);
        headers.extend(self.credentials.clone().map(|credentials| (AUTHORIZATION, credentials)));
        Outgoing::call(headers, body.into())
    }
}

/// A copy that does not keep the whole buffer of its connection alive.
pub(super) fn detached(value: &HeaderValue) -> HeaderValue {
    HeaderValue::from_bytes(value.as_bytes()).unwrap_or_else(|_| value.clone())
}

fn accepted() -> Response<Bytes> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::ACCEPTED;
    response
}
