//! A policy as it takes effect: to print it, and to compare it with another.

use std::collections::BTreeSet;
use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use md5::{Digest, Md5};

use super::group::GroupSettings;
use super::units::show_duration;
use super::{Config, GroupPath, Masters, Place, Policy, Settings, Sharing, StateDir};
use crate::model::FrameworkInfo;

/// Keys that the first release lacked. They count toward the digest only once they are set, so that gates
/// of different releases agree about one file.
const LATER_KEYS: [&str; 6] =
    ["gang", "min_run_time", "preempt_grace", "share_preempt_after", "keep_free", "budget"];

pub(crate) struct Section {
    pub title: String,
    pub place: Option<Place>,
    pub rows: Vec<(&'static str, String)>,
}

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
        let (before, after) = (sections(self), sections(new));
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
        changes
            .extend((order(&before, &after) != order(&after, &before)).then(|| "the order of rules".into()));
        changes
    }
}

impl Section {
    fn changes_in(&self, new: &Self) -> Option<String> {
        let value = |section: &Self, key| {
            section.rows.iter().find(|row| row.0 == key).map_or("none".into(), |row| row.1.clone())
        };
        let keys: IndexSet<&str> = self.rows.iter().chain(&new.rows).map(|(key, _)| *key).collect();
        let changed = keys.into_iter().filter(|key| value(self, *key) != value(new, *key));
        changed
            .map(|key| format!("{key} {} -> {}", value(self, key), value(new, key)))
            .reduce(|all, next| format!("{all}, {next}"))
    }
}

impl Sharing {
    fn describe(&self) -> Vec<(&'static str, String)> {
        vec![
            ("half_life", self.half_life.map_or("none".into(), show_duration)),
            ("time_zone", self.time_zone.iana_name().unwrap_or("UTC").into()),
        ]
    }
}

impl Policy {
    pub(crate) fn sections(&self) -> Vec<Section> {
        let section = |title, place: Option<&Place>, rows| Section { title, place: place.cloned(), rows };
        let rules = self.rules.iter().map(|rule| {
            section(format!("Frameworks where {}", rule.matcher), Some(&rule.place), rule.settings.describe())
        });
        let others = if self.rules.is_empty() { "All frameworks" } else { "All other frameworks" };
        let groups = self.declared_groups().into_iter().map(|path| {
            let place = self.table_named(path).map(|rule| &rule.place);
            section(format!("Group \"{path}\""), place, self.group(path).describe())
        });
        let agents = self.agents.iter().map(|rule| {
            let only = rule.only.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let only = if only.is_empty() { "nobody".into() } else { only };
            section(format!("Agents where {}", rule.matcher), Some(&rule.place), vec![("only", only)])
        });
        let users = self.users.iter().map(|rule| {
            let settings = rule.apply_to(self.user(rule.name.first()).unwrap_or_default());
            let mut rows = settings.describe();
            rows.retain(|(key, _)| ["limits", "frameworks"].contains(key));
            section(format!("User {}", rule.name), Some(&rule.place), rows)
        });
        let overrides = self.overrides.iter().map(|one| {
            let title = format!(
                "Override of \"{}\" {}",
                one.rule.name.path,
                one.schedule.describe(&self.sharing.time_zone)
            );
            section(
                title,
                Some(&one.rule.place),
                one.changes().into_iter().chain(one.note.clone().map(|note| ("note", note))).collect(),
            )
        });
        let sharing = Some(&self.sharing).filter(|sharing| **sharing != Sharing::default());
        rules
            .chain([section(others.into(), None, self.defaults.describe())])
            .chain(groups)
            .chain(users)
            .chain(overrides)
            .chain(agents)
            .chain(sharing.map(|sharing| section("Sharing".into(), None, sharing.describe())))
            .collect()
    }

    /// The names and patterns that have a table or an override, in file order.
    pub(crate) fn declared_groups(&self) -> Vec<&GroupPath> {
        let mut seen = BTreeSet::new();
        let rules = self.groups.iter().chain(self.overrides.iter().map(|one| &one.rule));
        rules.map(|rule| &rule.name.path).filter(|path| seen.insert(*path)).collect()
    }

    /// The same for files that differ only in comments, layout and spelling.
    pub(crate) fn digest(&self) -> String {
        let mut digest = Md5::new();
        let defaults = [Settings::default().describe(), GroupSettings::default().describe()].concat();
        for Section { title, mut rows, .. } in self.sections() {
            rows.retain(|row| !LATER_KEYS.contains(&row.0) || !defaults.contains(row));
            digest.update(title);
            rows.iter().for_each(|(key, value)| digest.update(format!("\n{key} {value}")));
        }
        hex::encode(&digest.finalize()[..4])
    }

    /// What would change for a framework under `new`. A rule that only moves to another line is no change.
    pub(crate) fn changes_for(&self, new: &Self, framework: &FrameworkInfo) -> Vec<String> {
        let (before, after) = (self.terms_for(framework), new.terms_for(framework));
        let changed = after.iter().filter_map(|(key, value)| {
            let (_, old) = before.iter().find(|(other, _)| other == key)?;
            (old != value).then(|| format!("{key}: {old} -> {value}"))
        });
        changed.collect()
    }

    fn terms_for(&self, framework: &FrameworkInfo) -> Vec<(String, String)> {
        let rule = self.rule_for(framework).map_or("the defaults".into(), |rule| rule.matcher.to_string());
        let settings = self.settings_for(framework);
        let mut terms = vec![("rule".to_owned(), rule)];
        terms.extend(settings.describe().into_iter().map(|(key, value)| (key.into(), value)));
        terms.extend(self.sharing.describe().into_iter().map(|(key, value)| (key.into(), value)));
        let user = self.user(&framework.user).unwrap_or_default().describe().into_iter();
        terms.extend(user.map(|(key, value)| (format!("{key} of its user"), value)));
        for path in settings.groups_of(framework).keys().flat_map(GroupPath::lineage).collect::<IndexSet<_>>()
        {
            let rows = self.group(&path).describe().into_iter();
            terms.extend(rows.map(|(key, value)| (format!("{key} of group \"{path}\""), value)));
        }
        terms
    }
}
