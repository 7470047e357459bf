//! The settings of the process as they take effect, and what a new file changes.

use std::path::PathBuf;

use super::address::Masters;
use super::{Config, MesosConfig, ProxyConfig, StateDir};
use crate::policy::summary::{Row, Section, changes_between};
use crate::policy::units::show_duration;

impl Config {
    /// The gate's own settings, and then the policy. No secret is among them, only the names of files.
    pub(crate) fn sections(&self) -> Vec<Section> {
        let own = [
            Section::new("Proxy".into(), None, self.proxy.describe(), &ProxyConfig::default().describe()),
            Section::new("Mesos".into(), None, self.mesos.describe(), &[]),
        ];
        let tokens = self.proxy.all_tokens().into_iter().map(|token| {
            let rows = stated([("may", Some(token.may.as_str().into())), ("file", file(Some(&token.file)))]);
            Section::new(format!("Token {:?}", token.name), None, rows, &[])
        });
        own.into_iter().chain(tokens).chain(self.policy.sections()).collect()
    }

    /// What is different in `new`, table by table.
    pub(crate) fn changes_in(&self, new: &Self) -> Vec<String> {
        changes_between(self.sections(), new.sections())
    }
}

impl ProxyConfig {
    fn describe(&self) -> Vec<Row> {
        let networks = Vec::from_iter(self.driver_networks.iter().map(ToString::to_string)).join(", ");
        let state_dir = match &self.state_dir {
            StateDir::Usual => "the system's folder for state".into(),
            StateDir::At(folder) => folder.display().to_string(),
            StateDir::Nowhere => "none, so a restart forgets everything".into(),
        };
        stated([
            ("listen", Some(self.listen.to_string())),
            ("admin", Some(self.admin.to_string())),
            ("advertise", self.advertise.clone()),
            ("state_dir", Some(state_dir)),
            ("operator_calls", Some(self.operator_calls.as_str().into())),
            ("min_failover_timeout", Some(show_duration(self.failover.floor))),
            ("return_grace", Some(show_duration(self.failover.grace))),
            ("election", self.election.clone().map(|address| Masters::ZooKeeper(address).to_string())),
            ("driver_credentials", file(self.driver_credentials.as_ref())),
            ("driver_networks", Some(networks).filter(|networks| !networks.is_empty())),
            ("measure_interval", Some(show_duration(self.measure_interval))),
            ("keep_usage", Some(show_duration(self.keep_usage))),
            ("keep_recording", Some(show_duration(self.recording.keep))),
            ("recording_size", Some(format!("{} MiB", self.recording.size >> 20))),
            ("tls.cert_file", file(self.identity.as_ref().map(|identity| &identity.cert_file))),
            ("tls.key_file", file(self.identity.as_ref().map(|identity| &identity.key_file))),
            ("tls.client_ca_file", file(self.client_ca_file.as_ref())),
        ])
    }
}

impl MesosConfig {
    fn describe(&self) -> Vec<Row> {
        stated([
            ("masters", Some(self.masters.to_string())),
            ("principal", self.principal.clone()),
            ("secret_file", file(self.secret_file.as_ref())),
            ("ca_file", file(self.ca_file.as_ref())),
            ("cert_file", file(self.identity.as_ref().map(|identity| &identity.cert_file))),
            ("key_file", file(self.identity.as_ref().map(|identity| &identity.key_file))),
        ])
    }
}

fn stated<const N: usize>(rows: [(&'static str, Option<String>); N]) -> Vec<Row> {
    rows.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

fn file(file: Option<&PathBuf>) -> Option<String> {
    file.map(|file| file.display().to_string())
}
