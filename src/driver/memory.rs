//! What a driver believes, kept so that the gate can put it right after a failover or a restart.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use bytes::Bytes;

use super::holders::Holders;
use crate::model::{
    AgentId, Answer, DriverRecord, FrameworkId, Memo, OfferId, Registration, Request, TaskId,
};
use crate::store::Store;
use crate::wire::call::{self, Call, Kind};
use crate::wire::libprocess::Pid;
use crate::wire::{self, Encoding, legacy};

pub(super) struct Memory {
    pub framework: FrameworkId,
    pub pid: Pid,
    pub peer: IpAddr,
    pub signer: Pid,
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

impl Memory {
    /// `socket` is the one that the gate now listens on.
    pub(super) fn recall(
        store: &Arc<Store>,
        memos: &[(FrameworkId, Memo)],
        socket: Option<&str>,
    ) -> Vec<Self> {
        let records = memos.iter().filter_map(|(framework, memo)| {
            let Memo::Driver(Some(record)) = memo else { return None };
            // A REVIVE may have been lost, and a driver never repeats one. Offers it can always decline.
            let subscribe = match socket.is_some() && record.socket.as_deref() == socket {
                true => record.subscribe.clone().into(),
                false => {
                    legacy::subscribe(&record.subscribe, Some(framework), None, &BTreeSet::new()).ok()?
                }
            };
            let memory = Self {
                framework: framework.clone(),
                pid: record.pid.parse().ok()?,
                peer: record.peer.parse().ok()?,
                signer: record.signer.parse().ok()?,
                principal: record.principal.clone(),
                subscribe,
                offers: BTreeSet::new(),
                tasks: BTreeMap::new(),
                store: store.clone(),
            };
            Some((framework, memory))
        });
        let mut memories: BTreeMap<&FrameworkId, Self> = records.collect();
        for (framework, memo) in memos {
            match (memories.get_mut(framework), memo) {
                (Some(memory), Memo::DriverOffer(offer, true)) => _ = memory.offers.insert(offer.clone()),
                (Some(memory), Memo::DriverTask(task, Some(agent))) => {
                    _ = memory.tasks.insert(task.clone(), agent.clone())
                }
                _ => {}
            }
        }
        memories.into_values().collect()
    }

    /// Completes once the session would survive a crash.
    pub(super) async fn save(&self) {
        self.record(None);
        self.store.commit().await;
    }

    /// `socket` is where the driver's next calls wait, if the gate is stopping and has lost none.
    pub(super) fn record(&self, socket: Option<String>) {
        self.remember(Memo::Driver(Some(DriverRecord {
            pid: self.pid.to_string(),
            peer: self.peer.to_string(),
            signer: self.signer.to_string(),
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
        let Registration { info, mut suppressed } = registration_in(&self.subscribe)?;
        let mut source = &self.subscribe[..];
        match request {
            Request::Revive(named) => {
                info.roles_named(named).iter().for_each(|role| _ = suppressed.remove(role))
            }
            Request::Suppress(named) => suppressed.extend(info.roles_named(named)),
            Request::Update(update) => (source, suppressed) = (body, update.suppressed.clone()),
            Request::Answer(_) | Request::Teardown => {}
        }
        legacy::subscribe(source, Some(&self.framework), self.principal.as_deref(), &suppressed)
    }

    pub(super) fn set_offer(&mut self, offer: &OfferId, is_held: bool) {
        if if is_held { self.offers.insert(offer.clone()) } else { self.offers.remove(offer) } {
            self.remember(Memo::DriverOffer(offer.clone(), is_held));
        }
    }

    pub(super) fn take_offers(&mut self) -> Vec<OfferId> {
        let offers: Vec<OfferId> = self.offers.iter().cloned().collect();
        offers.iter().for_each(|offer| self.set_offer(offer, false));
        offers
    }

    /// The driver believes in its launches whether or not they reach the master.
    pub(super) fn answer(&mut self, answer: &Answer) {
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
            self.remember(Memo::DriverTask(task.clone(), Some(agent.clone())));
        }
    }

    /// Goes to disk at once: asked about a task that it has forgotten, the master calls it lost.
    pub(super) fn task_ended(&mut self, task: &TaskId) {
        if self.tasks.remove(task).is_some() {
            self.remember(Memo::DriverTask(task.clone(), None));
            self.store.hurry();
        }
    }

    /// The record of a driver that has taken over stays.
    pub(super) fn forget(self, holders: &Holders) {
        let offers = self.offers.iter().map(|offer| Memo::DriverOffer(offer.clone(), false));
        let tasks = self.tasks.keys().map(|task| Memo::DriverTask(task.clone(), None));
        offers.chain(tasks).for_each(|memo| self.remember(memo));
        holders.release(&self.framework, &self.pid, || self.remember(Memo::Driver(None)));
        self.store.hurry();
    }

    fn remember(&self, memo: Memo) {
        self.store.remember(self.framework.clone(), memo);
    }
}
