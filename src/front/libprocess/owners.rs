//! Which driver has which framework id. A v1 SUBSCRIBE evicts whoever has it, so fencing is up to the gate.

use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::{Mutex, OwnedMutexGuard};

use crate::model::FrameworkId;
use crate::wire::libprocess::Pid;

#[derive(Default)]
pub(super) struct FrameworkOwners(DashMap<FrameworkId, Owner>);

struct Owner {
    pid: Pid,
    turn: Arc<Mutex<()>>,
}

impl FrameworkOwners {
    pub(super) fn of(&self, framework: &FrameworkId) -> Option<Pid> {
        self.0.get(framework).map(|owner| owner.pid.clone())
    }

    pub(super) fn list(&self) -> Vec<(FrameworkId, String)> {
        self.0.iter().map(|owner| (owner.key().clone(), owner.pid.to_string())).collect()
    }

    /// To be held during a SUBSCRIBE, so that one sent for the old driver cannot land after its successor's.
    pub(super) async fn turn(&self, framework: &FrameworkId) -> Option<OwnedMutexGuard<()>> {
        let turn = self.0.get(framework)?.turn.clone();
        Some(turn.lock_owned().await)
    }

    pub(super) fn give(&self, framework: &FrameworkId, pid: &Pid) {
        self.0
            .entry(framework.clone())
            .and_modify(|owner| owner.pid = pid.clone())
            .or_insert_with(|| Owner { pid: pid.clone(), turn: Arc::default() });
    }

    /// If `pid` still has the id, runs `last_act` before anyone else can get it.
    pub(super) fn release(&self, framework: &FrameworkId, pid: &Pid, last_act: impl FnOnce()) {
        self.0.remove_if(framework, |_, owner| (owner.pid == *pid).then(last_act).is_some());
    }
}
