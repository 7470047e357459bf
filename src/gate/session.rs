//! One subscription, as a front sees the engine.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::Gate;
use super::outbox::{Item, SessionChannels};
use crate::engine::{Input, NextCall, Outcome, Reply, SessionId, SessionInput, Verdict};
use crate::model::{
    FrameworkId, InverseOffer, Lease, Offer, OfferId, Progress, Registration, Request, StateRecord, TaskId,
};

#[derive(Clone)]
pub(crate) struct SessionHandle {
    gate: Arc<Gate>,
    id: SessionId,
    framework: FrameworkId,
    channels: Arc<SessionChannels>,
}

impl SessionHandle {
    /// The master has sent SUBSCRIBED. `standby` is the gate that serves its driver, if that is another.
    pub(crate) fn open(
        gate: Arc<Gate>,
        framework: FrameworkId,
        registration: Registration,
        channels: Arc<SessionChannels>,
        standby: Option<String>,
    ) -> Self {
        let id = gate.with_core(|core, now| {
            if let Some(leadership) = &gate.leadership {
                let served_by = standby.unwrap_or_else(|| leadership.address.clone());
                gate.persist(framework.clone(), StateRecord::Served(Some(served_by)));
            }
            let id =
                core.engine.handle(now, Input::Subscribed(framework.clone(), registration.into())).session();
            core.channels.insert(id, channels.clone());
            id
        });
        Self { gate, id, framework, channels }
    }

    pub(crate) fn framework(&self) -> &FrameworkId {
        &self.framework
    }

    pub(crate) fn channels(&self) -> &SessionChannels {
        &self.channels
    }

    pub(crate) fn offers(&self, offers: Vec<Arc<Offer>>) {
        self.handle(SessionInput::Offers(offers));
    }

    /// Tells the engine when the framework falls far behind in reading its events, and when it has caught up.
    pub(crate) fn review_backlog(&self) {
        if let Some(is_behind) = self.channels.events.take_backlog_change() {
            self.handle(SessionInput::Backlog(is_behind));
        }
    }

    /// `record` is the master's RESCIND, which the framework gets only if it holds the offer.
    pub(crate) fn rescind(&self, offer: OfferId, record: Bytes) {
        if self.handle(SessionInput::Rescind(offer)).is_relayed() {
            self.channels.events.push(Item::Record(record));
        }
    }

    /// Returns which of them the framework is to see.
    pub(crate) fn inverse_offers(&self, offers: Vec<InverseOffer>) -> Vec<bool> {
        if let Reply::RelayEach(kept) = self.handle(SessionInput::InverseOffers(offers)) {
            kept
        } else {
            Vec::new()
        }
    }

    /// The master's event goes out first, since what the engine does about it may refer to it.
    pub(crate) fn relay(&self, record: Bytes, input: SessionInput) {
        self.gate.with_core(|core, now| {
            let cause = match &input {
                SessionInput::Update(update) if update.progress == Progress::Ended => {
                    core.engine.inspect().cause_of_end(self.id, &update.task)
                }
                _ => None,
            };
            self.channels.events.push(match cause {
                Some(cause) => Item::Preempted(record, cause),
                None => Item::Record(record),
            });
            core.engine.handle(now, Input::Session(self.id, input));
        });
    }

    pub(crate) fn request(&self, request: Request) -> Verdict {
        self.handle(SessionInput::Request(request)).verdict()
    }

    /// For a KILL or a RECONCILE. Returns the tasks that the gate has answered for.
    pub(crate) fn ask_about_tasks(&self, input: SessionInput) -> BTreeSet<TaskId> {
        self.handle(input).answered()
    }

    pub(crate) fn next_call(&self) -> Option<NextCall> {
        self.handle(SessionInput::NextCall).call()
    }

    pub(crate) fn complete_call(&self, outcome: Outcome) {
        self.handle(SessionInput::CallCompleted(outcome));
    }

    /// Completes once the lease would survive a crash.
    pub(crate) async fn hold_lease(&self, lease: Lease) {
        self.gate.failover.hold(&self.framework, self.id, lease, Instant::now());
        self.gate.store.commit().await;
    }

    /// The framework has changed its own timeout.
    pub(crate) async fn update_lease(&self, lease: Lease) {
        self.gate.failover.update(&self.framework, lease);
        self.gate.store.commit().await;
    }

    /// Follow it with [`Self::release_lease`] or [`Self::await_return`].
    pub(crate) fn close(&self) {
        self.gate.with_core(|core, now| {
            core.channels.remove(&self.id);
            core.engine.handle(now, Input::Session(self.id, SessionInput::Closed));
        });
    }

    /// The master has the framework's own timeout again, or is done with the framework.
    pub(crate) fn release_lease(&self) {
        self.gate.failover.release(&self.framework, self.id);
    }

    pub(crate) fn await_return(&self) {
        self.gate.failover.interrupt(&self.framework, self.id, Instant::now());
    }

    fn handle(&self, input: SessionInput) -> Reply {
        self.gate.handle(Input::Session(self.id, input))
    }
}
