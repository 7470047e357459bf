//! A policy as it takes effect: to print it, and to compare it with another.

use md5::{Digest, Md5};

use super::group::GroupSettings;
use super::units::show_duration;
use super::{Policy, Settings, Sharing};
use crate::model::FrameworkInfo;

/// Keys that the first release lacked. They count toward the digest only once they are set, so that gates
/// of different releases agree about one file.
const LATER_KEYS: [&str; 5] = ["min_run_time", "preempt_grace", "share_preempt_after", "keep_free", "budget"];

pub(crate) struct Section {
    pub title: String,
    pub line: Option<usize>,
    pub rows: Vec<(&'static str, String)>,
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
        let section = |title, line, rows| Section { title, line, rows };
        let rules = self.rules.iter().map(|rule| {
            section(format!("Frameworks where {}", rule.matcher), Some(rule.line), rule.settings.describe())
        });
        let others = if self.rules.is_empty() { "All frameworks" } else { "All other frameworks" };
        let groups = self.groups.iter().map(|rule| {
            let path = &rule.name.path;
            section(format!("Group \"{path}\""), Some(rule.line), self.group(path).describe())
        });
        let agents = self.agents.iter().map(|rule| {
            let only = rule.only.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            section(format!("Agents where {}", rule.matcher), Some(rule.line), vec![("only", only)])
        });
        let sharing = Some(&self.sharing).filter(|sharing| **sharing != Sharing::default());
        rules
            .chain([section(others.into(), None, self.defaults.describe())])
            .chain(groups)
            .chain(agents)
            .chain(sharing.map(|sharing| section("Sharing".into(), None, sharing.describe())))
            .collect()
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
        for path in settings.group.iter().flat_map(|group| Vec::from_iter(group.expand(framework).lineage()))
        {
            let rows = self.group(&path).describe().into_iter();
            terms.extend(rows.map(|(key, value)| (format!("{key} of group \"{path}\""), value)));
        }
        terms
    }
}
