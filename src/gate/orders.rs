//! Keeps in ZooKeeper who gave which order, so that the decision log of every later gate has it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Gate;
use crate::model::{Entry, FrameworkId, StateRecord};

const MOST_SHARED: usize = 5_000;

impl Gate {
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
