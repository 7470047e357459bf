//! Makes one session's calls at the master, and tells the engine of each before and after.

use std::sync::Arc;

use hyper::StatusCode;
use smallvec::SmallVec;

use super::NO_STREAM;
use super::relay::ANSWER_DEADLINE;
use super::terms::Terms;
use crate::engine::{Outcome, SessionId, Verdict};
use crate::gate::{Gate, Outlet};
use crate::master::Error;
use crate::model::{FrameworkId, Request, Rewrite};
use crate::policy::MasterAddress;
use crate::wire::call::{self, Call, Kind};
use crate::wire::http::{self, Post, Response, SCHEDULER_PATH};
use crate::wire::{self, Encoding};

pub(super) struct Caller {
    pub gate: Arc<Gate>,
    pub leader: MasterAddress,
    pub framework: FrameworkId,
    pub session: SessionId,
    pub outlet: Arc<Outlet>,
    pub stream_id: Box<[u8]>,
    /// The last Authorization that the master took.
    pub credentials: Option<Box<[u8]>>,
    pub terms: Terms,
}

impl Caller {
    pub(super) async fn make_own_calls(&self) -> Result<(), String> {
        self.outlet.own_calls.silence();
        while let Some(own) = self.gate.with(|engine| engine.poll_call(self.session)) {
            let post = self.own(Encoding::Protobuf, call::encode(&self.framework, &own));
            let outcome = match self.send(&post).await?.status {
                StatusCode::ACCEPTED => Outcome::Taken,
                // The master is closing the stream, and the framework must get to read why.
                StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN => Outcome::Refused,
                status => return Err(format!("the master answers {status} to the gate's calls in its name")),
            };
            self.gate.with(|engine| engine.settle(self.session, outcome));
        }
        Ok(())
    }

    pub(super) async fn forward(&mut self, mut post: Post<'_>, call: Call) -> Result<Response, String> {
        // A DECLINE of the gate's that came after the framework's REVIVE would leave a filter behind.
        if self.outlet.own_calls.is_ringing() {
            Box::pin(self.make_own_calls()).await?;
        }
        // With another framework's id, the master refuses the call for its stream id.
        let (Kind::Request(mut request), true) =
            (call.kind, call.framework.as_ref() == Some(&self.framework))
        else {
            return self.send_as_is(&post).await;
        };
        let unwritable = |error: wire::Error| format!("cannot rewrite a call: {error}");
        if let Some(probe) = self.probe_for(&post, &request).map_err(unwritable)? {
            let verdict = Box::pin(self.send_as_is(&probe)).await?;
            if !verdict.status.is_success() {
                return Ok(verdict);
            }
        }

        let makes_property = matches!(&request, Request::Answer(answer) if answer.makes_property());
        let mut terms = None;
        match &mut request {
            Request::Answer(answer) => self.gate.commands.launched(&self.framework, answer.take_commands()),
            Request::Update(update) => {
                let (imposed, body) =
                    Terms::impose(&self.gate, post.encoding, &post.body, update).map_err(unwritable)?;
                (terms, post.body) = (Some(imposed), body.into());
            }
            _ => {}
        }
        match self.gate.with(|engine| engine.request(self.session, request)) {
            Verdict::Absorb => return Ok(Response::accepted()),
            Verdict::Stale => post.stream_id = Some(NO_STREAM.as_bytes()),
            Verdict::Forward(changes) if changes == Rewrite::default() => {}
            Verdict::Forward(changes) => {
                post.body = call::rewrite(post.encoding, &post.body, &changes).map_err(unwritable)?.into();
            }
        }
        if makes_property {
            Box::pin(self.gate.commit()).await;
        }
        let response = self.send(&post).await?;
        let outcome = if response.status.is_success() { Outcome::Taken } else { Outcome::Refused };
        self.gate.with(|engine| engine.settle(self.session, outcome));
        if let Some(terms) = terms.filter(|_| outcome == Outcome::Taken) {
            Box::pin(self.gate.leases.hold(&self.framework, self.session, terms.lease)).await;
            self.terms = terms;
        }
        Ok(response)
    }

    /// A call that changes nothing, to learn whether the master would take this one before the gate
    /// acts on it: for other credentials, and for an unusual REVIVE, which the gate may answer itself.
    fn probe_for<'a>(&self, post: &Post<'a>, request: &Request) -> wire::Result<Option<Post<'a>>> {
        let (encoding, body) = if matches!(request, Request::Revive(_))
            && let Some(body) =
                call::probe_for_revive(post.encoding, &post.body, http::is_usual_path(post.target))?
        {
            (post.encoding, body)
        } else if post.authorization != self.credentials.as_deref() {
            (Encoding::Protobuf, call::probe(&self.framework))
        } else {
            return Ok(None);
        };
        Ok(Some(Post { encoding, body: body.into(), others: post.others.clone(), ..*post }))
    }

    /// Keeps up with a framework whose token changes.
    async fn send_as_is(&mut self, post: &Post<'_>) -> Result<Response, String> {
        let response = self.send(post).await?;
        if response.status == StatusCode::ACCEPTED && post.authorization != self.credentials.as_deref() {
            self.credentials = post.authorization.map(Into::into);
        }
        Ok(response)
    }

    /// An error means that the call may or may not have had its effect. It is never sent again.
    pub(super) async fn send(&self, post: &Post<'_>) -> Result<Response, String> {
        self.gate.ensure_active()?;
        let response = self.gate.master.client().call(&self.leader, post, ANSWER_DEADLINE).await;
        response.map_err(|cause| match cause {
            Error::NotLeading(_) => "its master no longer leads".into(),
            cause => format!("a call to the master failed: {cause}"),
        })
    }

    pub(super) fn own(&self, encoding: Encoding, body: Vec<u8>) -> Post<'_> {
        Post {
            target: SCHEDULER_PATH,
            encoding,
            stream_id: Some(&self.stream_id),
            authorization: self.credentials.as_deref(),
            others: SmallVec::new(),
            body: body.into(),
        }
    }
}
