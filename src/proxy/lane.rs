//! Takes one session's calls to the master, one at a time: the framework's and the gate's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method, Response, StatusCode};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::message::{Reply, SENDER_BUDGET, empty, whole};
use super::relay::{ANSWER_DEADLINE, is_not_leading};
use super::session::End;
use super::terms::Terms;
use super::{Cut, SCHEDULER_PATH, STREAM_ID, disown};
use crate::engine::{Outcome, SessionId, Verdict};
use crate::gate::{Gate, Outlet};
use crate::master::Outgoing;
use crate::model::{FrameworkId, Request, Rewrite};
use crate::policy::MasterAddress;
use crate::repeats::LastFault;
use crate::wire::call::{self, Call, Kind};
use crate::wire::{self, Encoding};

/// Each waiting call has a connection of its own, so a framework with this many is flooding.
const MOST_WAITING: usize = 1024;
const LARGEST_ANSWER: usize = 16 << 20;
/// A client may give up on an answer that takes this long.
pub(super) const SLOW: Duration = Duration::from_secs(4);

/// Where a session's calls go in.
#[derive(Clone)]
pub(super) struct Lane {
    jobs: mpsc::Sender<Box<Job>>,
    /// When one of its calls was last refused, cut or slow through no fault of its own.
    pub fault: Arc<LastFault>,
    /// Its part of the memory for large bodies.
    pub budget: Arc<Semaphore>,
}

/// Boxed, because a channel sets aside room for dozens.
pub(super) type Jobs = mpsc::Receiver<Box<Job>>;

pub(super) struct Job {
    outgoing: Outgoing,
    encoding: Encoding,
    call: Call,
    reply: oneshot::Sender<Reply>,
    arrived: Instant,
}

impl Lane {
    pub(super) fn new() -> (Self, Jobs) {
        let (jobs, receiver) = mpsc::channel(MOST_WAITING);
        (Self { jobs, fault: Arc::default(), budget: Semaphore::new(SENDER_BUDGET).into() }, receiver)
    }

    pub(super) async fn submit(
        &self,
        outgoing: Outgoing,
        encoding: Encoding,
        call: Call,
    ) -> Result<Reply, Cut> {
        let (reply, answer) = oneshot::channel();
        _ = self.jobs.try_send(Job { outgoing, encoding, call, reply, arrived: Instant::now() }.into());
        answer.await.inspect_err(|_| self.fault.note()).map_err(|_| Cut)
    }
}

/// The headers by which the master knows who calls.
pub(super) fn credentials(headers: &HeaderMap) -> HeaderMap {
    headers.get(AUTHORIZATION).and_then(detach).map(|value| (AUTHORIZATION, value)).into_iter().collect()
}

/// A copy, because the value would otherwise keep its connection's whole read buffer alive.
pub(super) fn detach(value: &HeaderValue) -> Option<HeaderValue> {
    HeaderValue::from_bytes(value.as_bytes()).ok()
}

pub(super) struct Caller<'a> {
    pub gate: &'a Gate,
    pub leader: &'a MasterAddress,
    pub framework: &'a FrameworkId,
    pub session: SessionId,
    pub stream_id: HeaderValue,
    /// The last that the master took.
    pub credentials: HeaderMap,
    pub terms: Terms,
    pub fault: &'a LastFault,
}

impl Caller<'_> {
    /// Returns when `finish` is cancelled and no call is waiting, or when the outcome of one is unknown.
    pub(super) async fn run(&mut self, mut jobs: Jobs, outlet: &Outlet, finish: &CancellationToken) -> End {
        loop {
            let job = tokio::select! {
                biased;
                () = outlet.call_ready.notified(), if !finish.is_cancelled() => None,
                Some(job) = jobs.recv() => Some(*job),
                () = finish.cancelled() => return End::Shutdown,
            };
            let result = match job {
                Some(Job { outgoing, encoding, call, reply, arrived }) => {
                    let answer = self.forward(outgoing, encoding, call).await;
                    let took = arrived.elapsed();
                    self.gate.meters.calls.observe(took.as_secs_f64());
                    if took > SLOW {
                        self.fault.note();
                    }
                    answer.map(|answer| _ = reply.send(answer))
                }
                None => Box::pin(self.make_own_calls()).await,
            };
            if let Err(cause) = result {
                return End::Fault(cause);
            }
        }
    }

    async fn make_own_calls(&mut self) -> Result<(), String> {
        while let Some(own) = self.gate.with(|engine| engine.poll_call(self.session)) {
            let call = self.own(Encoding::Protobuf, call::encode(self.framework, &own));
            match self.send(call).await?.status() {
                StatusCode::ACCEPTED => self.gate.with(|engine| engine.settle(self.session, Outcome::Taken)),
                // The master is closing the stream, and the framework must get to read why.
                StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN => {
                    self.gate.with(|engine| engine.settle(self.session, Outcome::Refused));
                }
                status => return Err(format!("the master answers {status} to the gate's calls in its name")),
            }
        }
        Ok(())
    }

    async fn forward(
        &mut self,
        mut outgoing: Outgoing,
        encoding: Encoding,
        call: Call,
    ) -> Result<Reply, String> {
        // With another framework's id, the master refuses the call for its stream id.
        let (Kind::Request(mut request), true) = (call.kind, call.framework.as_ref() == Some(self.framework))
        else {
            return self.send_as_is(outgoing).await.map(whole);
        };
        let unwritable = |error: wire::Error| format!("cannot rewrite a call: {error}");
        if let Some(probe) = self.probe_for(&outgoing, encoding, &request).map_err(unwritable)? {
            let verdict = Box::pin(self.send_as_is(probe)).await?;
            if !verdict.status().is_success() {
                return Ok(whole(verdict));
            }
        }

        let makes_property = matches!(&request, Request::Answer(answer) if answer.makes_property());
        if let Request::Answer(answer) = &mut request {
            self.gate.commands.launched(self.framework, answer.take_commands());
        }
        let terms = match &request {
            Request::Update(update) => {
                Some(Terms::impose(self.gate, &mut outgoing, encoding, update).map_err(unwritable)?)
            }
            _ => None,
        };
        match self.gate.with(|engine| engine.request(self.session, request)) {
            Verdict::Absorb => return Ok(empty(StatusCode::ACCEPTED)),
            Verdict::Stale => disown(&mut outgoing),
            Verdict::Forward(changes) if changes == Rewrite::default() => {}
            Verdict::Forward(changes) => {
                outgoing.body = call::rewrite(encoding, &outgoing.body, &changes).map_err(unwritable)?.into();
            }
        }
        if makes_property {
            Box::pin(self.gate.commit()).await;
        }
        let response = self.send(outgoing).await?;
        let outcome = if response.status().is_success() { Outcome::Taken } else { Outcome::Refused };
        self.gate.with(|engine| engine.settle(self.session, outcome));
        if let Some(terms) = terms.filter(|_| outcome == Outcome::Taken) {
            Box::pin(self.gate.leases.hold(self.framework, self.session, terms.lease)).await;
            self.terms = terms;
        }
        Ok(whole(response))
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
            matches!(outgoing.target.as_str().strip_suffix(SCHEDULER_PATH), Some("" | "/master"));
        if matches!(request, Request::Revive(_))
            && let Some(body) = call::probe_for_revive(encoding, &outgoing.body, has_usual_path)?
        {
            return Ok(Some(Outgoing { body: body.into(), ..outgoing.clone() }));
        }
        Ok((outgoing.headers.get(AUTHORIZATION) != self.credentials.get(AUTHORIZATION)).then(|| {
            let mut probe = self.own(Encoding::Protobuf, call::probe(self.framework));
            probe.headers.remove(AUTHORIZATION);
            probe.headers.extend(credentials(&outgoing.headers));
            probe
        }))
    }

    /// Keeps up with a framework whose token changes.
    async fn send_as_is(&mut self, outgoing: Outgoing) -> Result<Response<Bytes>, String> {
        let is_other = outgoing.headers.get(AUTHORIZATION) != self.credentials.get(AUTHORIZATION);
        let other = is_other.then(|| credentials(&outgoing.headers));
        let response = self.send(outgoing).await?;
        if let Some(other) = other.filter(|_| response.status() == StatusCode::ACCEPTED) {
            self.credentials = other;
        }
        Ok(response)
    }

    /// An error means that the call may or may not have had its effect. It is never sent again.
    pub(super) async fn send(&self, outgoing: Outgoing) -> Result<Response<Bytes>, String> {
        if !self.gate.may_act() {
            return Err("this gate is no longer the active one".into());
        }
        let client = self.gate.master.client();
        match client.fetch(self.leader, outgoing, LARGEST_ANSWER, ANSWER_DEADLINE).await {
            Ok(response) if is_not_leading(&response, self.leader) => {
                Err("its master no longer leads".into())
            }
            Ok(response) => Ok(response),
            Err(cause) => Err(format!("a call to the master failed: {cause}")),
        }
    }

    pub(super) fn own(&self, encoding: Encoding, body: Vec<u8>) -> Outgoing {
        let mut headers = self.credentials.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(encoding.media_type()));
        headers.insert(STREAM_ID, self.stream_id.clone());
        Outgoing {
            method: Method::POST,
            target: PathAndQuery::from_static(SCHEDULER_PATH),
            headers,
            body: body.into(),
        }
    }
}
