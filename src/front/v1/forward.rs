//! Makes one session's calls at the master, and tells the engine of each before and after.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::failover_override::FailoverOverride;
use super::passthrough::ANSWER_DEADLINE;
use super::{NO_STREAM, STREAM_ID};
use crate::config::MasterAddress;
use crate::engine::{NextCall, Outcome, Verdict};
use crate::gate::{Deposed, Gate, SessionHandle};
use crate::model::{Request, Rewrite, Source};
use crate::net::master::{self, Outgoing};
use crate::util::offload::in_proportion;
use crate::wire::call::{self, Call, Kind};
use crate::wire::{self, Encoding};

const REDIAL_PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Forwarder {
    pub gate: Arc<Gate>,
    pub leader: MasterAddress,
    pub session: SessionHandle,
    pub stream_id: HeaderValue,
    /// The last Authorization that the master took.
    pub credentials: Option<HeaderValue>,
    pub failover: FailoverOverride,
    /// If so, a KILL or a RECONCILE may be about a task that the master does not know.
    pub has_held_calls: bool,
    /// Cancelled once the session is making its last calls.
    pub finish: CancellationToken,
}

/// A framework's call, as it came and as the gate has read it.
pub(super) struct ReadCall {
    pub outgoing: Outgoing,
    pub encoding: Encoding,
    pub call: Call,
}

/// The call may or may not have had its effect, so the session must end.
#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error("its master no longer leads")]
    NotLeading,
    #[error("a call to the master failed: {0}")]
    Failed(master::Error),
    #[error("the master answers {0} to the gate's calls in its name")]
    OwnCallRefused(StatusCode),
    #[error("cannot rewrite a call: {0}")]
    Unwritable(#[from] wire::Error),
    #[error(transparent)]
    Deposed(#[from] Deposed),
}

impl From<master::Error> for CallError {
    fn from(error: master::Error) -> Self {
        if let master::Error::NotLeading(_) = error { Self::NotLeading } else { Self::Failed(error) }
    }
}

impl Forwarder {
    pub(super) async fn make_own_calls(&self) -> Result<(), CallError> {
        self.session.channels().calls_ready.clear();
        while let Some(next) = self.session.next_call() {
            let outgoing = match next {
                NextCall::Own(own) => {
                    self.own(Encoding::Protobuf, call::encode(self.session.framework(), &own))
                }
                NextCall::Held(Source { media_type, body }, changes) => {
                    let encoding =
                        Encoding::from_media_type(media_type.as_bytes()).unwrap_or(Encoding::Protobuf);
                    Box::pin(self.gate.records().commit()).await;
                    self.own(encoding, rewrite(encoding, body, changes).await?)
                }
            };
            let outcome = match self.send(outgoing).await?.status() {
                StatusCode::ACCEPTED => Outcome::Taken,
                // The master is closing the stream, and the framework must get to read why.
                StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN => Outcome::Refused,
                status => return Err(CallError::OwnCallRefused(status)),
            };
            self.session.complete_call(outcome);
        }
        Ok(())
    }

    pub(super) async fn forward(&mut self, read: ReadCall) -> Result<Response<Bytes>, CallError> {
        let ReadCall { mut outgoing, encoding, call } = read;
        // A DECLINE of the gate's that came after the framework's REVIVE would leave a filter behind.
        if self.session.channels().calls_ready.is_set() {
            Box::pin(self.make_own_calls()).await?;
        }
        // With another framework's id, the master refuses the call for its stream id.
        let is_own = call.framework.as_ref() == Some(self.session.framework());
        let is_about_tasks = matches!(call.kind, Kind::Kill(_) | Kind::Reconcile) && self.has_held_calls;
        if !is_own || !is_about_tasks && !matches!(call.kind, Kind::Request(_)) {
            return self.send_as_is(outgoing).await;
        }
        if let Some(probe) = self.probe_for(&outgoing, encoding, &call.kind)? {
            let verdict = Box::pin(self.send_as_is(probe)).await?;
            if !verdict.status().is_success() {
                return Ok(verdict);
            }
        }
        let Kind::Request(mut request) = call.kind else {
            return Box::pin(self.forward_about_tasks(outgoing, encoding, call.kind)).await;
        };

        let makes_reservations = matches!(&request, Request::Respond(answer) if answer.makes_reservations());
        let mut failover = None;
        match &mut request {
            Request::Respond(answer) => {
                if answer.accepts_trial() {
                    answer.source = Source { media_type: encoding.media_type(), body: outgoing.body.clone() };
                }
                self.gate.observers().task_commands.launched(self.session.framework(), answer.take_commands())
            }
            Request::Update(update) => {
                let (imposed, body) = FailoverOverride::impose(&self.gate, encoding, &outgoing.body, update)?;
                failover = Some(imposed);
                outgoing.body = body.into();
            }
            _ => {}
        }
        match self.session.request(request) {
            Verdict::Absorb => return Ok(accepted()),
            Verdict::Stale => _ = outgoing.headers.insert(STREAM_ID, NO_STREAM),
            Verdict::Forward(changes) if changes == Rewrite::default() => {}
            Verdict::Forward(changes) => {
                outgoing.body = rewrite(encoding, outgoing.body, changes).await?.into()
            }
            Verdict::Hold => {
                self.has_held_calls = true;
                Box::pin(self.gate.records().commit()).await;
                return Ok(accepted());
            }
        }
        if makes_reservations {
            Box::pin(self.gate.records().commit()).await;
        }
        let response = self.send(outgoing).await?;
        let outcome = if response.status().is_success() { Outcome::Taken } else { Outcome::Refused };
        self.session.complete_call(outcome);
        if outcome == Outcome::Taken
            && let Some(failover) = failover
        {
            Box::pin(self.session.update_lease(failover.lease)).await;
            self.failover = failover;
        }
        Ok(response)
    }

    /// The gate answers for the tasks whose launch it holds, and the master for the rest.
    async fn forward_about_tasks(
        &mut self,
        mut outgoing: Outgoing,
        encoding: Encoding,
        kind: Kind,
    ) -> Result<Response<Bytes>, CallError> {
        let body = outgoing.body.clone();
        let (count, answered) = match kind {
            Kind::Kill(task) => (1, self.session.kill(&task)),
            _ => match in_proportion(body.len(), move || call::reconciled_tasks(encoding, &body)).await {
                Ok(tasks) => (tasks.len(), self.session.reconcile(&tasks)),
                Err(_) => return self.send_as_is(outgoing).await,
            },
        };
        if count > 0 && answered.len() == count {
            return Ok(accepted());
        }
        if count > 0 && !answered.is_empty() {
            let body = outgoing.body;
            let rest = in_proportion(body.len(), move || call::reconcile_without(encoding, &body, &answered));
            outgoing.body = rest.await?.into();
        }
        self.send_as_is(outgoing).await
    }

    /// A call that changes nothing, to learn whether the master would take this one before the gate
    /// acts on it: for other credentials, and for a launch on a trial offer or an unusual REVIVE, which
    /// the gate may answer itself.
    fn probe_for(
        &self,
        outgoing: &Outgoing,
        encoding: Encoding,
        kind: &Kind,
    ) -> wire::Result<Option<Outgoing>> {
        let may_be_absorbed = match kind {
            Kind::Request(Request::Respond(answer)) => answer.accepts_trial(),
            kind => matches!(kind, Kind::Request(Request::Revive(_))),
        };
        let (encoding, body) =
            if may_be_absorbed && let Some(body) = call::probe_like(encoding, &outgoing.body)? {
                (encoding, body)
            } else if outgoing.headers.get(AUTHORIZATION) != self.credentials.as_ref() {
                (Encoding::Protobuf, call::probe(self.session.framework()))
            } else {
                return Ok(None);
            };
        let mut probe = Outgoing { body: body.into(), ..outgoing.clone() };
        probe.headers.insert(CONTENT_TYPE, HeaderValue::from_static(encoding.media_type()));
        Ok(Some(probe))
    }

    /// Keeps up with a framework whose token changes.
    async fn send_as_is(&mut self, outgoing: Outgoing) -> Result<Response<Bytes>, CallError> {
        let offered = outgoing.headers.get(AUTHORIZATION);
        let other_credentials = (offered != self.credentials.as_ref()).then(|| offered.map(detached));
        let response = self.send(outgoing).await?;
        if response.status() == StatusCode::ACCEPTED
            && let Some(credentials) = other_credentials
        {
            self.credentials = credentials;
        }
        Ok(response)
    }

    /// A call is never sent twice.
    pub(super) async fn send(&self, outgoing: Outgoing) -> Result<Response<Bytes>, CallError> {
        let master = &self.gate.master();
        let exchange = async {
            // Where no connection could be made, nothing was sent.
            let connection = loop {
                match master.client().connection(&self.leader).await {
                    Err(_) if !self.finish.is_cancelled() => Box::pin(sleep(REDIAL_PAUSE)).await,
                    connection => break connection?,
                }
            };
            self.gate.ensure_active()?;
            Ok(connection.call(outgoing).await?)
        };
        master.unless_ignored(ANSWER_DEADLINE, exchange).await?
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

async fn rewrite(encoding: Encoding, body: Bytes, changes: Rewrite) -> wire::Result<Vec<u8>> {
    in_proportion(body.len(), move || call::rewrite(encoding, &body, &changes)).await
}

fn accepted() -> Response<Bytes> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::ACCEPTED;
    response
}
