//! Takes a driver's messages to the master.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Answered, Session, Stop};
use crate::driver::Post;
use crate::driver::upstream::{Upstream, describe};
use crate::model::{Answer, GateCall, Registration, Request};
use crate::wire::Encoding::Protobuf;
use crate::wire::call::{self, Kind};
use crate::wire::legacy::{self, CALL, DEACTIVATE};
use crate::wire::libprocess::Letter;

/// A SUBSCRIBE this long after its answer shows that the driver has ignored that answer.
const CROSSING: Duration = Duration::from_secs(1);

/// What a call is, its v1 bytes, and whether it has `force`.
pub(super) fn read(letter: &Letter) -> Option<(Kind, Bytes, bool)> {
    let (body, force) = legacy::to_v1(&letter.body).ok().filter(|_| letter.name == CALL)?;
    Some((call::read(Protobuf, &body).ok()?.kind, body, force))
}

impl Session {
    pub(super) async fn forward(&mut self, upstream: &mut Upstream, post: Post) -> ControlFlow<Stop> {
        // v1 cannot deactivate a framework, so it is kept without offers until its process ends.
        if post.letter.name == DEACTIVATE {
            self.is_aborted = true;
            let suppress = call::encode(&self.memory.framework, &GateCall::Suppress { roles: Vec::new() });
            self.send(upstream, post.with_call(suppress.into()), Some(Request::Suppress(Vec::new()))).await?;
            let offers = self.memory.take_offers();
            self.decline(upstream, offers).await;
            return Continue(());
        }
        let Some((kind, body, force)) = read(&post.letter) else {
            self.drivers.warnings.warn(&self.link.to, &format!("dropped an unreadable {}", post.letter.name));
            return Continue(());
        };
        let request = match kind {
            Kind::Subscribe(registration) => {
                return self.resubscribe(upstream, post.with_call(body), registration, force).await;
            }
            Kind::Request(request) => Some(request),
            Kind::Other | Kind::Unknown => None,
        };
        self.answered = None;
        match request {
            Some(Request::Answer(answer)) => self.send_answer(upstream, body, &answer).await,
            request => self.send(upstream, post, request).await?,
        }
        Continue(())
    }

    /// It is never sent twice. Unless the master takes it, reconciling finds out what became of its tasks.
    async fn send_answer(&mut self, upstream: &mut Upstream, body: Bytes, answer: &Answer) {
        self.memory.answer(answer);
        match upstream.call(body).await {
            Ok(reply) if reply.status().is_success() => return,
            Ok(reply) => self.warn_of_refusal(&describe(reply).await),
            Err(_) => {}
        }
        for task in answer.operations.iter().flat_map(|operation| operation.action.tasks()) {
            self.unheard.insert(task.id.clone());
            self.unsure_executors.extend(task.is_spark_executor.then(|| task.id.clone()));
        }
    }

    async fn send(
        &mut self,
        upstream: &mut Upstream,
        post: Post,
        request: Option<Request>,
    ) -> ControlFlow<Stop> {
        // Were a crash to lose it, the driver would stay suppressed for good.
        if let Some(revive @ Request::Revive(_)) = &request {
            self.memory.follow(revive, &post.letter.body).await;
        }
        let Ok(reply) = upstream.call(post.letter.body.clone()).await else {
            self.unsent = Some(post);
            return Continue(());
        };
        match (reply.status().is_success(), request) {
            (true, Some(Request::Teardown)) => return Break(Stop::TornDown),
            (true, Some(request)) => self.memory.follow(&request, &post.letter.body).await,
            (true, None) => {}
            (false, Some(Request::Update(_))) => self.link.send(&legacy::error(&describe(reply).await)).await,
            (false, _) => self.warn_of_refusal(&describe(reply).await),
        }
        Continue(())
    }

    fn warn_of_refusal(&self, cause: &str) {
        self.drivers.warnings.warn(&self.link.to, &format!("the master refused a call: {cause}"));
    }

    /// A driver repeats its SUBSCRIBE until it has heard, and sends a new one when ZooKeeper names a master.
    async fn resubscribe(
        &mut self,
        upstream: &mut Upstream,
        post: Post,
        registration: Registration,
        force: bool,
    ) -> ControlFlow<Stop> {
        let is_again = registration.info.id.is_some() && !force;
        let earlier = self.answered.filter(|answered| answered.is_again == is_again);
        // `proxy.advertise` may have been put right since the driver came.
        let signer = self.drivers.signer(post.ends).await.ok().filter(|signer| *signer != self.link.signer);
        let is_late = earlier.is_some_and(|answered| post.arrived > answered.at + CROSSING);
        let has_missed_events = signer.is_some() || is_again && (earlier.is_none() || is_late);
        if let Some(signer) = signer {
            (self.link.signer, self.memory.signer, self.answered) = (signer.clone(), signer, None);
            self.memory.save().await;
        } else if is_late {
            let text = format!(
                "a driver ignores the gate, which it reached at {} and which signs as {}; if its master URL \
                 resolves to another address, set proxy.advertise to that",
                post.ends.local, self.link.signer
            );
            self.drivers.warnings.warn(&self.link.to, &text);
        }
        self.confirm(is_again).await;
        if !has_missed_events {
            return Continue(());
        }
        self.catch_up(upstream).await;
        // While it took itself for disconnected, it may have changed its roles or which it suppresses.
        match legacy::update(&post.letter.body, &self.memory.framework, self.memory.principal.as_deref()) {
            Ok(update) => {
                self.send(upstream, post.with_call(update), Some(Request::Update(registration))).await
            }
            Err(_) => Continue(()),
        }
    }

    pub(super) async fn confirm(&mut self, is_again: bool) {
        if let Ok(letter) = legacy::registered(&self.subscribed, is_again) {
            self.link.send(&letter).await;
            self.answered.take_if(|answered| answered.is_again != is_again);
            self.answered.get_or_insert(Answered { at: Instant::now(), is_again });
        }
    }
}
