//! One stretch as the active gate. Without an election it lasts as long as the process.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::setup::Setup;
use crate::admin::ActiveState;
use crate::engine::Reason;
use crate::front::libprocess::LibprocessFront;
use crate::front::v1::{self, V1Front};
use crate::gate::Gate;
use crate::net::election;
use crate::util::text::counted;

/// How long calls in flight get when the gate stops.
pub(super) const DRAIN: Duration = Duration::from_secs(6);
const LATE_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Term {
    pub gate: Arc<Gate>,
    pub v1: Arc<V1Front>,
    pub drivers: Arc<LibprocessFront>,
    pub active: Arc<ActiveState>,
    pub stop: CancellationToken,
}

impl Term {
    /// Returns once it has been told to stop, and has drained.
    pub(super) async fn run(&self) {
        let drained = async {
            self.stop.cancelled().await;
            if tokio::time::timeout(DRAIN, self.v1.drained()).await.is_err() {
                warn!("stopping with requests still open after {DRAIN:?}");
            }
        };
        tokio::select! {
            () = drained => {}
            never = self.restore_late() => match never {},
            never = self.gate.run() => match never {},
            never = self.active.keep_history() => match never {},
        }
        self.gate.accounts().save().await;
        self.gate.records().commit_all().await;
    }

    /// For a disk that could not be used at the start.
    async fn restore_late(&self) -> Infallible {
        loop {
            sleep(LATE_INTERVAL).await;
            let mut records = self.gate.store().take_late();
            records.retain(|(_, record)| !(self.gate.is_elected() && election::is_shared(record)));
            self.gate.restore(&records);
            self.drivers.restore(&records);
        }
    }

    pub(super) fn configure(&self, Setup { config, digest, .. }: &Setup, changes: &[String]) {
        let advertise = config.proxy.advertise.clone();
        self.v1.configure(v1::Settings { advertise, operator_calls: config.proxy.operator_calls });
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
