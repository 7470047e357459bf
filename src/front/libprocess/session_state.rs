//! What a driver believes, kept so that the gate can put it right after a failover or a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;

use super::owners::FrameworkOwners;
use crate::model::{
    AgentId, DriverRecord, FrameworkId, OfferId, OfferResponse, Registration, Request, StateRecord, TaskId,
};
use crate::storage::state::Store;
use crate::wire::call::{self, Call, Kind};
use crate::wire::libprocess::Pid;
use crate::wire::{self, Encoding, v0};

pub(super) struct SessionState {
    pub framework: FrameworkId,
    pub pid: Pid,
    pub peer: IpAddr,
    pub master_pid: Pid,
    /// The principal that it authenticated as.
    pub principal: Option<String>,
    /// The v1 SUBSCRIBE that would put the master where the driver thinks it is.
    pub subscribe: Bytes,
    pub offers: BTreeSet<OfferId>,
    pub tasks: BTreeMap<TaskId, AgentId>,
    pub store: Arc<Store>,
}

pub(super) fn registration_in(subscribe: &[u8]) -> wire::Result<Registration> {
    match call::read(Encoding::Protobuf, subscribe)? {
        Call { kind: Kind::Subscribe(registration), .. } => Ok(registration),
        _ => Err(wire::Error::Missing("subscribe")),
    }
}

impl SessionState {
    /// `socket` is the one that the gate now listens on.
    pub(super) fn restore(
        store: &Arc<Store>,
        records: &[(FrameworkId, StateRecord)],
        socket: Option<&str>,
    ) -> Vec<Self> {
        let sessions = records.iter().filter_map(|(framework, record)| {
            let StateRecord::Driver(Some(stored)) = record else { return None };
            // A REVIVE may have been lost, and a driver never repeats one. Offers it can always decline.
            let subscribe = match socket.is_some() && stored.socket.as_deref() == socket {
                true => stored.subscribe.clone().into(),
                false => v0::subscribe(&stored.subscribe, Some(framework), None, &BTreeSet::new()).ok()?,
            };
            let state = Self {
                framework: framework.clone(),
                pid: stored.pid.parse().ok()?,
                peer: stored.peer.parse().ok()?,
                master_pid: stored.signer.parse().ok()?,
                principal: stored.principal.clone(),
                subscribe,
                offers: BTreeSet::new(),
                tasks: BTreeMap::new(),
                store: store.clone(),
            };
            Some((framework, state))
        });
        let mut states: BTreeMap<&FrameworkId, Self> = sessions.collect();
        for (framework, record) in records {
            match (states.get_mut(framework), record) {
                (Some(state), StateRecord::DriverOffer(offer, true)) => {
                    _ = state.offers.insert(offer.clone())
                }
                (Some(state), StateRecord::DriverTask(task, Some(agent))) => {
                    _ = state.tasks.insert(task.clone(), agent.clone())
                }
                _ => {}
            }
        }
        states.into_values().collect()
    }

    /// Completes once the session would survive a crash.
    pub(super) async fn save(&self) {
        self.persist_session(None);
        self.store.commit().await;
    }

    /// `socket` is where the driver's next calls wait, if the gate is stopping and has lost none.
    pub(super) fn persist_session(&self, socket: Option<String>) {
        self.persist(StateRecord::Driver(Some(DriverRecord {
            pid: self.pid.to_string(),
            peer: self.peer.to_string(),
            signer: self.master_pid.to_string(),
            principal: self.principal.clone(),
            subscribe: self.subscribe.to_vec(),
            socket,
        })));
    }

    /// Keeps up with a call, whose bytes are `body`.
    pub(super) async fn follow(&mut self, request: &Request, body: &[u8]) {
        if let Some(subscribe) = self.subscribe_after(request, body).ok().filter(|new| *new != self.subscribe)
        {
            self.subscribe = subscribe;
            self.save().await;
        }
    }

    fn subscribe_after(&self, request: &Request, body: &[u8]) -> wire::Result<Bytes> {
        let Registration { info, mut suppressed, .. } = registration_in(&self.subscribe)?;
        let mut source = &self.subscribe[..];
        match request {
            Request::Revive(named) => {
                info.roles_named(named).iter().for_each(|role| _ = suppressed.remove(role))
            }
            Request::Suppress(named) => suppressed.extend(info.roles_named(named)),
            Request::Update(update) => (source, suppressed) = (body, update.suppressed.clone()),
            Request::Respond(_) | Request::AnswerInverse(_) | Request::Teardown => {}
        }
        v0::subscribe(source, Some(&self.framework), self.principal.as_deref(), &suppressed)
    }

    pub(super) fn set_offer(&mut self, offer: &OfferId, is_held: bool) {
        if if is_held { self.offers.insert(offer.clone()) } else { self.offers.remove(offer) } {
            self.persist(StateRecord::DriverOffer(offer.clone(), is_held));
        }
    }

    pub(super) fn take_offers(&mut self) -> Vec<OfferId> {
        let offers: Vec<OfferId> = self.offers.iter().cloned().collect();
        offers.iter().for_each(|offer| self.set_offer(offer, false));
        offers
    }

    /// The driver believes in its launches whether or not they reach the master.
    pub(super) fn answer(&mut self, answer: &OfferResponse) {
        answer.offers.iter().for_each(|offer| self.set_offer(offer, false));
        for task in answer.operations.iter().flat_map(|operation| operation.action.tasks()) {
            self.task_lives(&task.id, &task.agent);
        }
        if !answer.operations.is_empty() {
            self.store.hurry();
        }
    }

    pub(super) fn task_lives(&mut self, task: &TaskId, agent: &AgentId) {
        if self.tasks.insert(task.clone(), agent.clone()).as_ref() != Some(agent) {
            self.persist(StateRecord::DriverTask(task.clone(), Some(agent.clone())));
        }
    }

    /// Goes to disk at once: asked about a task that it has forgotten, the master calls it lost.
    pub(super) fn task_ended(&mut self, task: &TaskId) {
        if self.tasks.remove(task).is_some() {
            self.persist(StateRecord::DriverTask(task.clone(), None));
            self.store.hurry();
        }
    }

    /// The record of a driver that has taken over stays.
    pub(super) fn forget(self, owners: &FrameworkOwners) {
        let offers = self.offers.iter().map(|offer| StateRecord::DriverOffer(offer.clone(), false));
        let tasks = self.tasks.keys().map(|task| StateRecord::DriverTask(task.clone(), None));
        offers.chain(tasks).for_each(|record| self.persist(record));
        owners.release(&self.framework, &self.pid, || self.persist(StateRecord::Driver(None)));
        self.store.hurry();
    }

    fn persist(&self, record: StateRecord) {
        self.store.persist(self.framework.clone(), record);
    }
}
