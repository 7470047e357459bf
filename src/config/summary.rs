//! The settings of the process as they take effect, and what a new file changes.

use std::path::PathBuf;

use indexmap::IndexMap;

use super::address::Masters;
use super::{Config, StateDir};
use crate::policy::summary::Section;
use crate::policy::units::show_duration;

impl Config {
    /// The gate's own settings. No secret is among them, only the names of files.
    pub(crate) fn gate_sections(&self) -> Vec<Section> {
        let Self { proxy, mesos, .. } = self;
        let file = |file: Option<&PathBuf>| file.map(|file| file.display().to_string());
        let networks = Vec::from_iter(proxy.driver_networks.iter().map(ToString::to_string)).join(", ");
        let state_dir = match &proxy.state_dir {
            StateDir::Usual => "the system's folder for state".into(),
            StateDir::At(folder) => folder.display().to_string(),
            StateDir::Nowhere => "none, so a restart forgets everything".into(),
        };
        let own = [
            ("listen", Some(proxy.listen.to_string())),
            ("admin", Some(proxy.admin.to_string())),
            ("advertise", proxy.advertise.clone()),
            ("state_dir", Some(state_dir)),
            ("operator_calls", Some(proxy.operator_calls.as_str().into())),
            ("min_failover_timeout", Some(show_duration(proxy.failover.floor))),
            ("return_grace", Some(show_duration(proxy.failover.grace))),
            ("election", proxy.election.clone().map(|address| Masters::ZooKeeper(address).to_string())),
            ("driver_credentials", file(proxy.driver_credentials.as_ref())),
            ("driver_networks", Some(networks).filter(|networks| !networks.is_empty())),
            ("measure_interval", Some(show_duration(proxy.measure_interval))),
            ("keep_usage", Some(show_duration(proxy.keep_usage))),
            ("keep_recording", Some(show_duration(proxy.recording.keep))),
            ("recording_size", Some(format!("{} MiB", proxy.recording.size >> 20))),
            ("tls.cert_file", file(proxy.identity.as_ref().map(|identity| &identity.cert_file))),
            ("tls.key_file", file(proxy.identity.as_ref().map(|identity| &identity.key_file))),
            ("tls.client_ca_file", file(proxy.client_ca_file.as_ref())),
        ];
        let access = [
            ("masters", Some(mesos.masters.to_string())),
            ("principal", mesos.principal.clone()),
            ("secret_file", file(mesos.secret_file.as_ref())),
            ("ca_file", file(mesos.ca_file.as_ref())),
            ("cert_file", file(mesos.identity.as_ref().map(|identity| &identity.cert_file))),
            ("key_file", file(mesos.identity.as_ref().map(|identity| &identity.key_file))),
        ];
        let section = |title: String, rows: &[(&'static str, Option<String>)]| {
            let rows = rows.iter().filter_map(|(key, value)| Some((*key, value.clone()?)));
            Section { title, place: None, rows: rows.collect() }
        };
        let tokens = proxy.all_tokens().into_iter().map(|token| {
            section(
                format!("Token {:?}", token.name),
                &[("may", Some(token.may.as_str().into())), ("file", file(Some(&token.file)))],
            )
        });
        [section("Proxy".into(), &own), section("Mesos".into(), &access)].into_iter().chain(tokens).collect()
    }

    /// What is different in `new`, table by table.
    pub(crate) fn changes_in(&self, new: &Self) -> Vec<String> {
        let sections = |config: &Self| -> IndexMap<String, Section> {
            let all = config.gate_sections().into_iter().chain(config.policy.sections());
            // Of two with one title, only the first applies.
            all.rev().map(|section| (section.title.replace("All other", "All"), section)).collect()
        };
        let before = sections(self);
        let after = sections(new);
        let mut changes =
            Vec::from_iter(after.iter().rev().filter_map(|(title, section)| match before.get(title) {
                Some(old) => Some(format!("{title}: {}", old.changes_in(section)?)),
                None => Some(format!("added {title}")),
            }));
        changes.extend(
            before
                .keys()
                .rev()
                .filter(|title| !after.contains_key(*title))
                .map(|title| format!("removed {title}")),
        );
        let order = |of: &IndexMap<String, Section>, other: &IndexMap<String, Section>| {
            Vec::from_iter(of.keys().filter(|title| other.contains_key(*title)).cloned())
        };
        if order(&before, &after) != order(&after, &before) {
            changes.push("the order of rules".into());
        }
        changes
    }
}
