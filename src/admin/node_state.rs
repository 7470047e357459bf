//! What the admin port knows whether or not this gate is the active one.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tokio::sync::Semaphore;
use tracing::warn;

use super::Token;
use crate::api::ConfigStatus;
use crate::clock::unix_time;
use crate::election::Election;
use crate::master::Master;
use crate::model::Mode;
use crate::policy::{Policy, ProxyConfig};
use crate::recording::Recorder;
use crate::store::Store;
use crate::usage::UsageStore;

const WORKERS: usize = 2;

pub(crate) struct NodeState {
    pub master: Arc<Master>,
    pub store: Arc<Store>,
    pub usage: Arc<UsageStore>,
    pub recorder: Arc<Recorder>,
    /// The config files with their policy alone, for recordings.
    pub policy_files: Mutex<Vec<(String, String)>>,
    pub election: Option<Election>,
    pub(super) started: f64,
    pub(super) config: Mutex<ConfigStatus>,
    /// The mode of a framework whose rule sets none, and how many rules set the other.
    pub(super) configured_mode: Mutex<(Mode, usize)>,
    pub(super) tokens: Mutex<Arc<[Token]>>,
    pub(super) reloads: Family<[(&'static str, &'static str); 1], Counter>,
    pub(super) workers: Arc<Semaphore>,
    address: SocketAddr,
}

impl NodeState {
    pub(crate) fn new(
        master: Master,
        store: Store,
        election: Option<Election>,
        address: SocketAddr,
        config: &ProxyConfig,
    ) -> Self {
        let reloads = Family::default();
        for result in ["ok", "error"] {
            reloads.get_or_create_owned(&[("result", result)]);
        }
        Self {
            master: master.into(),
            store: store.into(),
            usage: UsageStore::new(config.state_dir.as_deref()).into(),
            recorder: Recorder::new(config.state_dir.as_deref(), config.recording).into(),
            policy_files: Mutex::default(),
            election,
            started: unix_time(),
            config: Mutex::default(),
            configured_mode: Mutex::new((Mode::Enforce, 0)),
            tokens: Mutex::default(),
            reloads,
            workers: Semaphore::new(WORKERS).into(),
            address,
        }
    }

    pub(crate) fn configure(&self, file: Option<&Path>, policy: &Policy, digest: String, tokens: Vec<Token>) {
        let mode = policy.defaults.mode;
        *self.configured_mode.lock() =
            (mode, policy.rules.iter().filter(|rule| rule.settings.mode != mode).count());
        let file = file.map(|file| file.display().to_string());
        if let Some(election) = &self.election {
            election.set_policy(digest.clone());
        }
        *self.config.lock() = ConfigStatus { file, loaded: unix_time(), policy: digest, error: None };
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

    pub(crate) fn note_reload(&self, error: Option<String>) {
        self.reloads.get_or_create(&[("result", if error.is_some() { "error" } else { "ok" })]).inc();
        self.config.lock().error = error;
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
