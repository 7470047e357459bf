//! Which driver has which framework id. A v1 SUBSCRIBE evicts whoever has it, so fencing is up to the gate.

use std::sync::{Arc, Weak};

use dashmap::DashMap;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::model::FrameworkId;
use crate::wire::libprocess::Pid;

#[derive(Default)]
pub(super) struct FrameworkOwners {
    pids: DashMap<FrameworkId, Pid>,
    turns: DashMap<FrameworkId, Weak<Mutex<()>>>,
}

impl FrameworkOwners {
    pub(super) fn of(&self, framework: &FrameworkId) -> Option<Pid> {
        self.pids.get(framework).map(|pid| pid.clone())
    }

    pub(super) fn list(&self) -> Vec<(FrameworkId, String)> {
        self.pids.iter().map(|owner| (owner.key().clone(), owner.value().to_string())).collect()
    }

    /// To be held during a SUBSCRIBE, so that one sent for the old driver cannot land after its successor's.
    pub(super) async fn turn(&self, framework: &FrameworkId) -> OwnedMutexGuard<()> {
        self.turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = {
            let mut shared = self.turns.entry(framework.clone()).or_default();
            let turn = shared.upgrade().unwrap_or_default();
            *shared = Arc::downgrade(&turn);
            turn
        };
        turn.lock_owned().await
    }

    pub(super) fn give(&self, framework: &FrameworkId, pid: &Pid) {
        self.pids.insert(framework.clone(), pid.clone());
    }

    /// If `pid` still has the id, runs `last_act` before anyone else can get it.
    pub(super) fn release(&self, framework: &FrameworkId, pid: &Pid, last_act: impl FnOnce()) {
        self.pids.remove_if(framework, |_, owner| (owner == pid).then(last_act).is_some());
    }
}
