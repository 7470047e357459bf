//! What the admin port knows whether or not this gate is the active one.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tracing::warn;

use super::guard::Token;
use super::lane::Lanes;
use crate::api::{ConfigStatus, ConfiguredMode};
use crate::config::RecordingConfig;
use crate::model::Mode;
use crate::net::election::Election;
use crate::net::master::Master;
use crate::net::peers::PeerAccess;
use crate::net::replication::Replication;
use crate::policy::Policy;
use crate::storage::recording::Recorder;
use crate::storage::state::Store;
use crate::storage::usage::UsageStore;

pub(crate) struct NodeState {
    pub master: Arc<Master>,
    pub store: Arc<Store>,
    pub usage: Arc<UsageStore>,
    pub recorder: Arc<Recorder>,
    /// The config files with their policy alone, for recordings.
    pub policy_files: Mutex<Vec<(String, String)>>,
    pub election: Option<Arc<Election>>,
    /// There is one if there is an election.
    pub replication: Option<Arc<Replication>>,
    pub(super) started: Instant,
    pub(super) config: Mutex<ConfigStatus>,
    pub(super) configured_mode: Mutex<ConfiguredMode>,
    pub(super) tokens: Mutex<Arc<[Token]>>,
    pub(super) reloads: Family<[(&'static str, &'static str); 1], Counter>,
    pub(super) lanes: Lanes,
    address: SocketAddr,
}

impl NodeState {
    pub(crate) fn new(
        master: Master,
        store: Store,
        election: Option<Election>,
        address: SocketAddr,
        state_dir: Option<&Path>,
        recording: RecordingConfig,
        peers: PeerAccess,
    ) -> Self {
        let reloads = Family::default();
        for result in ["ok", "error"] {
            reloads.get_or_create_owned(&[("result", result)]);
        }
        let usage = Arc::new(UsageStore::open(state_dir));
        let election = election.map(Arc::new);
        Self {
            replication: election
                .clone()
                .map(|election| Replication::new(usage.clone(), election, peers).into()),
            master: master.into(),
            store: store.into(),
            usage,
            recorder: Recorder::new(state_dir, recording).into(),
            policy_files: Mutex::default(),
            election,
            started: Instant::now(),
            config: Mutex::default(),
            configured_mode: Mutex::default(),
            tokens: Mutex::default(),
            reloads,
            lanes: Lanes::default(),
            address,
        }
    }

    pub(crate) fn configure(&self, policy: &Policy, status: ConfigStatus, tokens: Vec<Token>) {
        let mode = policy.defaults.mode;
        let configured = ConfiguredMode {
            mode: mode.to_string(),
            rules_in_other_mode: policy.rules.iter().filter(|rule| rule.settings.mode != mode).count(),
        };
        if let Some(election) = &self.election {
            election.set_policy(status.policy.clone(), configured.clone());
        }
        *self.configured_mode.lock() = configured;
        *self.config.lock() = status;
        if tokens.is_empty() && !self.address.ip().is_loopback() {
            warn!("the admin port keeps its tokens while it listens on {}", self.address);
        } else {
            *self.tokens.lock() = tokens.into();
        }
    }

    /// So that standbys can show it.
    pub(crate) fn publish_mode_switch(&self, switch: Option<Mode>) {
        if let Some(election) = &self.election {
            election.set_mode_switch(switch);
        }
    }

    pub(crate) fn count_reload(&self, has_faults: bool) {
        self.reloads.get_or_create(&[("result", if has_faults { "error" } else { "ok" })]).inc();
    }

    pub(super) fn standby_note(&self) -> String {
        match self.election.as_ref().map(|election| (election.active(), election.peers())) {
            Some((Some(active), _)) => format!("standing by; the active gate is {active}"),
            Some((_, Err(trouble))) => format!("standing by; {trouble}"),
            _ => "standing by, and no gate is active yet".into(),
        }
    }

    pub(super) fn policies_differ(&self) -> bool {
        let peers = self.election.as_ref().and_then(|election| election.peers().ok()).unwrap_or_default();
        peers.windows(2).any(|pair| pair[0].policy != pair[1].policy)
    }
}
