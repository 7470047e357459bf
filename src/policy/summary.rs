//! A policy as it takes effect: to print it, and to compare it with another.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use md5::{Digest, Md5};

use super::group::{GroupPath, GroupSettings};
use super::place::Place;
use super::rule::Settings;
use super::units::show_duration;
use super::{Policy, Sharing};
use crate::model::FrameworkInfo;

/// Any other key counts toward the digest only once it is set, so that gates of different releases agree about one file.
const FIRST_RELEASES_KEYS: [&str; 14] = [
    "mode",
    "limits",
    "min_offer",
    "max_offer",
    "group",
    "weight",
    "hold",
    "contended_hold",
    "max_refuse",
    "keep_room",
    "preemptible",
    "frameworks",
    "guarantees",
    "preempt_after",
];

pub(crate) struct Section {
    pub title: String,
    pub place: Option<Place>,
    pub rows: Vec<(&'static str, String)>,
}

impl Section {
    pub(crate) fn changes_in(&self, new: &Self) -> Option<String> {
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
            ("pack", self.pack.to_string()),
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
            rows.retain(|row| FIRST_RELEASES_KEYS.contains(&row.0) || !defaults.contains(row));
            digest.update(title);
            rows.iter().for_each(|(key, value)| digest.update(format!("\n{key} {value}")));
        }
        hex::encode(&digest.finalize()[..4])
    }

    /// What would change for a framework under `new`. A rule that only moves to another line is no change.
    pub(crate) fn changes_for(&self, new: &Self, framework: &FrameworkInfo) -> Vec<String> {
        let before = self.described_for(framework);
        let after = new.described_for(framework);
        let changed = after.iter().filter_map(|(key, value)| {
            let (_, old) = before.iter().find(|(other, _)| other == key)?;
            (old != value).then(|| format!("{key}: {old} -> {value}"))
        });
        changed.collect()
    }

    fn described_for(&self, framework: &FrameworkInfo) -> Vec<(String, String)> {
        let rule = self.rule_for(framework).map_or("the defaults".into(), |rule| rule.matcher.to_string());
        let settings = self.settings_for(framework);
        let mut rows = vec![("rule".to_owned(), rule)];
        rows.extend(settings.describe().into_iter().map(|(key, value)| (key.into(), value)));
        rows.extend(self.sharing.describe().into_iter().map(|(key, value)| (key.into(), value)));
        let user = self.user(&framework.user).unwrap_or_default().describe().into_iter();
        rows.extend(user.map(|(key, value)| (format!("{key} of its user"), value)));
        for path in settings.groups_of(framework).keys().flat_map(GroupPath::lineage).collect::<IndexSet<_>>()
        {
            let group = self.group(&path).describe().into_iter();
            rows.extend(group.map(|(key, value)| (format!("{key} of group \"{path}\""), value)));
        }
        rows
    }
}
