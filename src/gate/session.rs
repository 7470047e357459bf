//! One subscription, as a front sees the engine.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::Gate;
use super::outbox::{Item, SessionChannels};
use crate::engine::{Input, NextCall, Outcome, SessionId, SessionInput, Verdict};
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
        let id = gate.engine.with_core(|core, now| {
            if let Some(leadership) = gate.records.leadership() {
                let served_by = standby.unwrap_or_else(|| leadership.address.clone());
                gate.records.persist(framework.clone(), StateRecord::Served(Some(served_by)));
            }
            let id = core.engine.ask(now).subscribe(&framework, registration);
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
        if self.gate.engine.ask(|engine| engine.rescind(self.id, &offer)) {
            self.channels.events.push(Item::Record(record));
        }
    }

    /// Returns which of them the framework is to see.
    pub(crate) fn inverse_offers(&self, offers: Vec<InverseOffer>) -> Vec<bool> {
        self.gate.engine.ask(|engine| engine.inverse_offers(self.id, offers))
    }

    /// The master's event goes out first, since what the engine does about it may refer to it.
    pub(crate) fn relay(&self, record: Bytes, input: SessionInput) {
        self.gate.engine.with_core(|core, now| {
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
        self.gate.engine.ask(|engine| engine.request(self.id, request))
    }

    /// Returns the task if the gate has answered for it.
    pub(crate) fn kill(&self, task: &TaskId) -> BTreeSet<TaskId> {
        self.gate.engine.ask(|engine| engine.kill(self.id, task))
    }

    /// Returns the tasks that the gate has answered for.
    pub(crate) fn reconcile(&self, tasks: &BTreeSet<TaskId>) -> BTreeSet<TaskId> {
        self.gate.engine.ask(|engine| engine.reconcile(self.id, tasks))
    }

    pub(crate) fn next_call(&self) -> Option<NextCall> {
        self.gate.engine.ask(|engine| engine.next_call(self.id))
    }

    pub(crate) fn complete_call(&self, outcome: Outcome) {
        self.handle(SessionInput::CallCompleted(outcome));
    }

    /// Completes once the lease would survive a crash.
    pub(crate) async fn hold_lease(&self, lease: Lease) {
        self.gate.failover.hold(&self.framework, self.id, lease, Instant::now());
        self.gate.store().commit().await;
    }

    /// The framework has changed its own timeout.
    pub(crate) async fn update_lease(&self, lease: Lease) {
        self.gate.failover.update(&self.framework, lease);
        self.gate.store().commit().await;
    }

    /// Follow it with [`Self::release_lease`] or [`Self::await_return`].
    pub(crate) fn close(&self) {
        self.gate.engine.with_core(|core, now| {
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

    fn handle(&self, input: SessionInput) {
        self.gate.engine.handle(Input::Session(self.id, input));
    }
}
