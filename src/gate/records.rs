//! What outlasts the gate: on its disk, and in an election also in ZooKeeper.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::observe::Observers;
use crate::model::{Entry, FrameworkId, StateRecord};
use crate::net::election::Leadership;
use crate::storage::state::Store;

const MOST_SHARED: usize = 5_000;

pub(crate) struct Records {
    store: Arc<Store>,
    /// `None` without an election.
    leadership: Option<Arc<Leadership>>,
    observers: Arc<Observers>,
    /// The keys of the operators' orders that are in ZooKeeper, so that the decision log of every later gate has them.
    shared_orders: Mutex<BTreeSet<u64>>,
}

impl Records {
    pub(super) fn new(
        store: Arc<Store>,
        leadership: Option<Arc<Leadership>>,
        observers: Arc<Observers>,
    ) -> Self {
        Self { store, leadership, observers, shared_orders: Mutex::default() }
    }

    pub(super) fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub(super) fn leadership(&self) -> Option<&Leadership> {
        self.leadership.as_deref()
    }

    pub(super) fn may_act(&self) -> bool {
        self.leadership().is_none_or(Leadership::is_held)
    }

    /// Completes when all records so far would survive a crash, or it is clear that they will not soon.
    pub(crate) async fn commit(&self) {
        let mirrored = async {
            if let Some(leadership) = &self.leadership {
                leadership.mirror.commit().await;
            }
        };
        tokio::join!(self.store.commit(), mirrored);
    }

    /// Also the log and the commands, which are otherwise saved each second.
    pub(crate) async fn commit_all(&self) {
        self.share_orders();
        self.observers.save().await;
        self.commit().await;
    }

    pub(super) fn persist(&self, framework: FrameworkId, record: StateRecord) {
        if let Some(leadership) = &self.leadership {
            leadership.mirror.persist(&framework, &record);
        }
        self.store.persist(framework, record);
    }

    /// Adds the orders in this gate's log that ZooKeeper lacks, and takes out the oldest.
    pub(crate) fn share_orders(&self) {
        let Some(leadership) = &self.leadership else { return };
        let share =
            |key, entry| leadership.mirror.persist(&FrameworkId::default(), &StateRecord::Order(key, entry));
        let mut shared = self.shared_orders.lock();
        for order in self.observers.decision_log.orders().into_iter().rev().take(MOST_SHARED) {
            if shared.insert(key_of(&order)) {
                share(key_of(&order), Some(order));
            }
        }
        while shared.len() > MOST_SHARED
            && let Some(oldest) = shared.pop_first()
        {
            share(oldest, None);
        }
    }

    /// Follows the gate's own log, so that those from other gates get ids that it has not given.
    pub(super) fn restore_orders(&self, records: &[(FrameworkId, StateRecord)]) {
        let mut shared = Vec::from_iter(records.iter().filter_map(|(_, record)| match record {
            StateRecord::Order(key, Some(order)) => Some((*key, order)),
            _ => None,
        }));
        if shared.is_empty() {
            return;
        }
        shared.sort_by_key(|(key, _)| *key);
        let log = &self.observers.decision_log;
        let known = BTreeSet::from_iter(log.orders().iter().map(key_of));
        for (key, order) in shared {
            self.shared_orders.lock().insert(key);
            if !known.contains(&key) {
                log.adopt(order);
            }
        }
    }
}

/// Its time in microseconds, since each gate numbers its own entries.
fn key_of(order: &Arc<Entry>) -> u64 {
    (order.time * 1.0e6) as u64
}
