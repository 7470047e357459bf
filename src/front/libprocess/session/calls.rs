//! Takes a driver's messages to the master.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{Answered, Session, Stop};
use crate::front::libprocess::inbox::InboundMessage;
use crate::front::libprocess::upstream::{Upstream, describe};
use crate::model::{GateCall, OfferResponse, Registration, Request};
use crate::util::offload::in_proportion;
use crate::wire;
use crate::wire::Encoding::Protobuf;
use crate::wire::call::{self, Kind};
use crate::wire::libprocess::DriverMessage;
use crate::wire::v0::{self, CALL, DEACTIVATE};

/// A SUBSCRIBE this long after its answer shows that the driver has ignored that answer.
const CROSSING: Duration = Duration::from_secs(1);

/// What a call is, its v1 bytes, and whether it has `force`.
pub(super) async fn read(message: &DriverMessage) -> Result<(Kind, Bytes, bool), String> {
    if message.name != CALL {
        return Err("it is no scheduler call".into());
    }
    let body = message.body.clone();
    let read = in_proportion(body.len(), move || {
        let (body, force) = v0::to_v1(&body)?;
        Ok((call::read(Protobuf, &body)?.kind, body, force))
    });
    read.await.map_err(|error: wire::Error| error.to_string())
}

impl Session {
    pub(super) async fn forward(
        &mut self,
        upstream: &mut Upstream,
        inbound: InboundMessage,
    ) -> ControlFlow<Stop> {
        // v1 cannot deactivate a framework, so it is kept without offers until its process ends.
        if inbound.message.name == DEACTIVATE {
            self.is_aborted = true;
            let suppress = call::encode(&self.state.framework, &GateCall::Suppress { roles: Vec::new() });
            self.send(upstream, inbound.with_call(suppress.into()), Some(Request::Suppress(Vec::new())))
                .await?;
            let offers = self.state.take_offers();
            self.decline(upstream, offers).await;
            return Continue(());
        }
        let (kind, body, force) = match read(&inbound.message).await {
            Ok(read) => read,
            Err(cause) => {
                self.front
                    .warnings
                    .warn(&self.link.to, &format!("dropped a {}: {cause}", inbound.message.name));
                return Continue(());
            }
        };
        self.is_catching_up &= !matches!(kind, Kind::Reconcile);
        let request = match kind {
            Kind::Subscribe(registration) => {
                return self.resubscribe(upstream, inbound.with_call(body), registration, force).await;
            }
            Kind::Request(request) => Some(request),
            Kind::Kill(_) | Kind::Reconcile | Kind::Other | Kind::Unknown => None,
        };
        self.answered = None;
        match request {
            Some(Request::Respond(answer)) => self.send_answer(upstream, body, &answer).await,
            request => self.send(upstream, inbound, request).await?,
        }
        Continue(())
    }

    /// It is never sent twice. Unless the master takes it, reconciling finds out what became of its tasks.
    async fn send_answer(&mut self, upstream: &mut Upstream, body: Bytes, answer: &OfferResponse) {
        self.state.answer(answer);
        let is_taken = match upstream.call(body).await {
            Ok(reply) if reply.status().is_success() => true,
            Ok(reply) => {
                self.warn_of_refusal(&describe(reply).await);
                false
            }
            Err(_) => false,
        };
        // A launch on a trial offer goes to the master only later.
        if !is_taken || answer.accepts_trial() {
            let executors = answer.tasks().filter(|task| task.is_spark_executor);
            self.unsure_executors.extend(executors.map(|task| task.id.clone()));
        }
        if !is_taken {
            self.unheard.extend(answer.tasks().map(|task| task.id.clone()));
        }
    }

    async fn send(
        &mut self,
        upstream: &mut Upstream,
        inbound: InboundMessage,
        request: Option<Request>,
    ) -> ControlFlow<Stop> {
        // It must outlast a stop of the gate that comes before the master's answer.
        if let Some(revive @ Request::Revive(_)) = &request {
            self.state.follow(revive, &inbound.message.body).await;
        }
        let body = inbound.message.body.clone();
        let reply = match &request {
            Some(Request::Update(registration)) => upstream.update(body, registration).await,
            _ => upstream.call(body).await,
        };
        let Ok(reply) = reply else {
            self.unsent = Some(inbound);
            return Continue(());
        };
        match (reply.status().is_success(), request) {
            (true, Some(Request::Teardown)) => return Break(Stop::TornDown),
            (true, Some(request)) => self.state.follow(&request, &inbound.message.body).await,
            (true, None) => {}
            (false, Some(Request::Update(_))) => self.link.send(&v0::error(&describe(reply).await)).await,
            (false, _) => self.warn_of_refusal(&describe(reply).await),
        }
        Continue(())
    }

    fn warn_of_refusal(&self, cause: &str) {
        self.front.warnings.warn(&self.link.to, &format!("the master refused a call: {cause}"));
    }

    /// A driver repeats its SUBSCRIBE until it has heard, and sends a new one when ZooKeeper names a master.
    async fn resubscribe(
        &mut self,
        upstream: &mut Upstream,
        inbound: InboundMessage,
        registration: Registration,
        force: bool,
    ) -> ControlFlow<Stop> {
        let is_again = registration.info.id.is_some() && !force;
        let earlier = self.answered.filter(|answered| answered.is_again == is_again);
        // `proxy.advertise` may have been put right since the driver came.
        let master_pid = self
            .front
            .master_pid(inbound.addrs)
            .await
            .ok()
            .filter(|master_pid| *master_pid != self.link.master_pid);
        let is_late = earlier.is_some_and(|answered| inbound.arrived > answered.at + CROSSING);
        let has_missed_events = master_pid.is_some() || is_again && (earlier.is_none() || is_late);
        if let Some(master_pid) = master_pid {
            self.link.master_pid = master_pid.clone();
            self.state.master_pid = master_pid;
            self.answered = None;
            self.state.save().await;
        } else if is_late {
            let text = format!(
                "a driver ignores the gate, which it reached at {} and which signs as {}; if its master URL \
                 resolves to another address, set proxy.advertise to that",
                inbound.addrs.local, self.link.master_pid
            );
            self.front.warnings.warn(&self.link.to, &text);
        }
        self.confirm(is_again).await;
        if !has_missed_events {
            return Continue(());
        }
        self.catch_up(upstream).await;
        // While it took itself for disconnected, it may have changed its roles or which it suppresses.
        match v0::update(&inbound.message.body, &self.state.framework, self.state.principal.as_deref()) {
            Ok(update) => {
                self.send(upstream, inbound.with_call(update), Some(Request::Update(registration))).await
            }
            Err(_) => Continue(()),
        }
    }

    pub(super) async fn confirm(&mut self, is_again: bool) {
        if let Ok(message) = v0::registered(&self.subscribed, is_again) {
            self.link.send(&message).await;
            self.answered.take_if(|answered| answered.is_again != is_again);
            self.answered.get_or_insert(Answered { at: Instant::now(), is_again });
        }
    }
}
