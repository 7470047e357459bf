//! A policy as it takes effect: to print it, and to compare it with another.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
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

/// A key with its value, for people to read.
pub(crate) type Row = (&'static str, String);

pub(crate) struct Section {
    pub title: String,
    pub place: Option<Place>,
    pub rows: Vec<Row>,
    /// Those of the rows that are not the defaults.
    pub unusual: Vec<Row>,
}

impl Section {
    pub(crate) fn new(title: String, place: Option<&Place>, rows: Vec<Row>, defaults: &[Row]) -> Self {
        let unusual = rows.iter().filter(|row| !defaults.contains(row)).cloned().collect();
        Self { title, place: place.cloned(), rows, unusual }
    }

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

    fn in_brief(&self) -> String {
        let rows = Vec::from_iter(self.unusual.iter().map(|(key, value)| format!("{key} {value}")));
        if rows.is_empty() { self.title.clone() } else { format!("{}: {}", self.title, rows.join(", ")) }
    }
}

/// What is different in the `new` sections, table by table.
pub(crate) fn changes_between(old: Vec<Section>, new: Vec<Section>) -> Vec<String> {
    // Of two with one title, only the first applies.
    let [before, after]: [IndexMap<String, Section>; 2] = [old, new].map(|sections| {
        sections
            .into_iter()
            .rev()
            .map(|section| (section.title.replace("All other", "All"), section))
            .collect()
    });
    let mut changes =
        Vec::from_iter(after.iter().rev().filter_map(|(title, section)| match before.get(title) {
            Some(old) => Some(format!("{title}: {}", old.changes_in(section)?)),
            None => Some(format!("added {}", section.in_brief())),
        }));
    let removed = before.iter().rev().filter(|(title, _)| !after.contains_key(*title));
    changes.extend(removed.map(|(_, section)| format!("removed {}", section.in_brief())));
    let order = |of: &IndexMap<String, Section>, other: &IndexMap<String, Section>| {
        Vec::from_iter(of.keys().filter(|title| other.contains_key(*title)).cloned())
    };
    if order(&before, &after) != order(&after, &before) {
        changes.push("the order of rules".into());
    }
    changes
}

impl Sharing {
    fn describe(&self) -> Vec<Row> {
        vec![
            ("half_life", self.half_life.map_or("none".into(), show_duration)),
            ("time_zone", self.time_zone.iana_name().unwrap_or("UTC").into()),
            ("pack", self.pack.to_string()),
        ]
    }
}

impl Policy {
    pub(crate) fn sections(&self) -> Vec<Section> {
        let of_frameworks = Settings::default().describe();
        let of_groups = GroupSettings::default().describe();
        // A rule that undoes a key of `[defaults]` says something too.
        let mut of_rules = self.defaults.describe();
        of_rules.retain(|row| of_frameworks.contains(row));
        let rules = self.rules.iter().map(|rule| {
            let title = format!("Frameworks where {}", rule.matcher);
            Section::new(title, Some(&rule.place), rule.settings.describe(), &of_rules)
        });
        let others = if self.rules.is_empty() { "All frameworks" } else { "All other frameworks" };
        let groups = self.declared_groups().into_iter().map(|path| {
            let place = self.table_named(path).map(|rule| &rule.place);
            Section::new(format!("Group \"{path}\""), place, self.group(path).describe(), &of_groups)
        });
        let agents = self.agents.iter().map(|rule| {
            let only = rule.only.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            let only = if only.is_empty() { "nobody".into() } else { only };
            Section::new(
                format!("Agents where {}", rule.matcher),
                Some(&rule.place),
                vec![("only", only)],
                &[],
            )
        });
        let users = self.users.iter().map(|rule| {
            let settings = rule.apply_to(self.user(rule.name.first()).unwrap_or_default());
            let mut rows = settings.describe();
            rows.retain(|(key, _)| ["limits", "frameworks"].contains(key));
            Section::new(format!("User {}", rule.name), Some(&rule.place), rows, &of_groups)
        });
        let overrides = self.overrides.iter().map(|one| {
            let title = format!(
                "Override of \"{}\" {}",
                one.rule.name.path,
                one.schedule.describe(&self.sharing.time_zone)
            );
            let rows = one.changes().into_iter().chain(one.note.clone().map(|note| ("note", note)));
            Section::new(title, Some(&one.rule.place), rows.collect(), &[])
        });
        let sharing = Some(&self.sharing).filter(|sharing| **sharing != Sharing::default());
        let sharing = sharing.map(|sharing| {
            Section::new("Sharing".into(), None, sharing.describe(), &Sharing::default().describe())
        });
        rules
            .chain([Section::new(others.into(), None, self.defaults.describe(), &of_frameworks)])
            .chain(groups)
            .chain(users)
            .chain(overrides)
            .chain(agents)
            .chain(sharing)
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
