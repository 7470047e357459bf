//! One stretch as the active gate. Without an election it lasts as long as the process.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::setup::Setup;
use crate::admin::ActiveState;
use crate::election;
use crate::engine::Reason;
use crate::front::Front;
use crate::gate::Gate;
use crate::text::counted;

/// How long calls in flight get when the gate stops.
pub(super) const DRAIN: Duration = Duration::from_secs(6);
const LATE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Term {
    pub gate: Arc<Gate>,
    pub front: Arc<Front>,
    pub active: Arc<ActiveState>,
    pub stop: CancellationToken,
}

impl Term {
    pub(super) fn reconfigure(&self, setup: &Setup, changes: &[String]) {
        self.configure(setup, changes);
        self.gate.set_policy(setup.config.policy.clone());
    }

    /// Returns once it has been told to stop, and has drained.
    pub(super) async fn run(&self) {
        let drained = async {
            self.stop.cancelled().await;
            if tokio::time::timeout(DRAIN, self.front.v1.drained()).await.is_err() {
                warn!("stopping with requests still open after {DRAIN:?}");
            }
        };
        tokio::select! {
                    () = drained => {
        self.gate.save_accounts().await;
        self.gate.commit_all().await;
        }
                    never = self.restore_late() => match never {},
                    never = self.gate.run() => match never {},
                    never = self.active.keep_history() => match never {},
                }
    }

    /// For a disk that could not be used at the start.
    async fn restore_late(&self) -> Infallible {
        loop {
            sleep(LATE_INTERVAL).await;
            let mut records = self.gate.store().take_late();
            records.retain(|(_, record)| !(self.gate.is_elected() && election::is_shared(record)));
            self.gate.restore(&records);
            self.front.libprocess.restore(&records);
        }
    }

    pub(super) fn configure(&self, Setup { config, drivers, digest, .. }: &Setup, changes: &[String]) {
        self.front.v1.set_advertise(config.proxy.advertise.clone());
        self.front.libprocess.configure(drivers.clone());
        self.gate.failover().configure(config.proxy.failover);
        self.gate.observers().agent_usage.set_interval(config.proxy.measure_interval);
        self.gate.observers().recorder.note_policy(digest.clone());
        let rules = counted(config.policy.rules.len(), "rule");
        let changed: String = changes.iter().map(|change| format!("; {change}")).collect();
        self.gate
            .observers()
            .note_change(Reason::ConfigLoaded, &format!("apply policy {digest}, with {rules}{changed}"));
    }
}
