//! Applies a config to a gate that is running.

use tracing::{error, info, warn};

use super::setup::Setup;
use super::{App, Shared};
use crate::api::ConfigStatus;
use crate::clock::unix_time;
use crate::config::ProxyConfig;
use crate::engine::Reason;
use crate::storage::usage;
use crate::util::text::safe;

impl App {
    pub(crate) fn reload(&self, setup: Setup) {
        let Shared { node, drivers, .. } = &*self.shared;
        let mut in_force = self.shared.setup.lock();
        node.master.set_access(setup.access.clone());
        drivers.configure(setup.drivers.clone());
        self.shared.configure_node(&setup, restart_notes(&self.started_with, &setup.config.proxy));
        node.count_reload(setup.faults.has_errors());
        self.last_good.send_replace(setup.last_good.clone());

        let changes = in_force.config.changes_in(&setup.config);
        let is_news = !setup.faults.has_errors() || !changes.is_empty();
        if is_news {
            info!(file = ?setup.file.clone().unwrap_or_default(), rules = setup.config.policy.rules.len(), "reloaded the config");
        }
        for change in &changes {
            info!("the config has changed: {}", safe(change));
        }
        if let Some(term) = &self.shared.serving_mode().term {
            if let Some(fault) = setup.faults.lines().next() {
                let action = format!("keep the last good text of a file: {fault}");
                term.gate.observers().note_change(Reason::ConfigRejected, &action);
            }
            if is_news {
                term.configure(&setup, &changes);
            }
            term.gate.timetable().set_policy(setup.config.policy.clone());
        }
        *in_force = setup;
    }
}

impl Shared {
    /// Also logs what is wrong with the config.
    pub(super) fn configure_node(&self, setup: &Setup, restart_notes: Vec<String>) {
        let warnings = Vec::from_iter(restart_notes.into_iter().chain(setup.warnings.clone()));
        for warning in &warnings {
            warn!("{warning}");
        }
        for fault in setup.faults.lines() {
            error!("{fault}");
        }
        if setup.faults.has_errors() {
            error!("for each file with an error, the last good one stays in force");
        }
        let status = ConfigStatus {
            file: setup.file.as_ref().map(|file| file.display().to_string()),
            loaded: unix_time(),
            policy: setup.digest.clone(),
            error: setup.faults.has_errors().then(|| setup.faults.to_string()),
            warnings,
        };
        self.node.configure(&setup.config.policy, status, setup.tokens.clone());
        let zone = setup.config.policy.sharing.time_zone.clone();
        self.node.usage.configure(usage::Settings { retention: setup.config.proxy.keep_usage, zone });
        if let Some(replication) = &self.node.replication {
            replication.set_access(setup.peers.clone());
        }
        self.node.recorder.configure(setup.config.proxy.recording);
        self.node.policy_files.lock().clone_from(&setup.policy_files);
    }
}

fn restart_notes(old: &ProxyConfig, new: &ProxyConfig) -> Vec<String> {
    let fixed = [
        ("listen", old.listen != new.listen),
        ("admin", old.admin != new.admin),
        ("state_dir", old.state_dir != new.state_dir),
        ("election", old.election != new.election),
        ("advertise", old.election.is_some() && old.advertise != new.advertise),
    ];
    let changed = fixed.into_iter().filter(|(_, has_changed)| *has_changed);
    changed.map(|(key, _)| format!("proxy.{key} has changed, which takes a restart")).collect()
}
