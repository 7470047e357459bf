//! The `match` tables of framework and agent rules.

use std::collections::BTreeMap;
use std::fmt;

use super::pattern::Pattern;
use crate::model::{FrameworkInfo, Host};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    Name,
    Role,
    Principal,
    User,
    Hostname,
    Id,
    Label(String),
    Attribute(String),
}

/// Patterns that must all match. A value that is missing matches none.
#[derive(Clone, Debug, Default)]
pub(crate) struct Conditions(pub BTreeMap<Subject, Pattern>);

impl Conditions {
    /// Whether this is sure to match all that `later` does. Nothing lacks the subjects in `always_there`.
    pub(crate) fn shadows(&self, later: &Self, always_there: &[Subject]) -> bool {
        self.narrowing(always_there)
            .all(|(subject, pattern)| later.0.get(subject).is_some_and(|other| pattern.includes(other)))
    }

    /// The conditions that something could fail.
    pub(crate) fn narrowing(&self, always_there: &[Subject]) -> impl Iterator<Item = (&Subject, &Pattern)> {
        let matches_all = |pattern: &Pattern| pattern.texts().iter().any(|text| text == "*");
        self.0
            .iter()
            .filter(move |(subject, pattern)| !(always_there.contains(subject) && matches_all(pattern)))
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("anything");
        }
        let describe = |(subject, pattern): (&Subject, &Pattern)| match subject {
            Subject::Label(key) => format!("label {key:?} is {pattern}"),
            Subject::Attribute(key) => format!("attribute {key:?} is {pattern}"),
            plain => format!("{} is {pattern}", format!("{plain:?}").to_lowercase()),
        };
        f.write_str(&self.0.iter().map(describe).collect::<Vec<_>>().join(" and "))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct FrameworkMatch(pub Conditions);

impl FrameworkMatch {
    pub(super) fn reads_principal(&self) -> bool {
        self.0.0.contains_key(&Subject::Principal)
    }

    pub(crate) fn matches(&self, framework: &FrameworkInfo) -> bool {
        self.0.0.iter().all(|(subject, pattern)| {
            let bytes = |value: &[u8]| pattern.matches(&String::from_utf8_lossy(value));
            let optional = |value: &Option<String>| value.as_ref().is_some_and(|v| pattern.matches(v));
            match subject {
                Subject::Name => pattern.matches(&framework.name),
                Subject::User => pattern.matches(&framework.user),
                Subject::Principal => optional(&framework.principal),
                Subject::Hostname => optional(&framework.hostname),
                Subject::Role => framework.roles.iter().any(|role| bytes(role.as_ref())),
                Subject::Id => framework.id.iter().any(|id| bytes(id.as_ref())),
                Subject::Label(key) => has_pair(&framework.labels, key, pattern),
                Subject::Attribute(_) => false,
            }
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct AgentMatch(pub Conditions);

impl AgentMatch {
    pub(crate) fn matches(&self, host: &Host) -> bool {
        self.0.0.iter().all(|(subject, pattern)| match subject {
            Subject::Hostname => pattern.matches(&host.name()),
            Subject::Attribute(key) => {
                host.attributes().any(|(name, value)| name == *key && pattern.matches(&value))
            }
            _ => false,
        })
    }
}

fn has_pair(pairs: &[(String, String)], wanted: &str, pattern: &Pattern) -> bool {
    pairs.iter().any(|(key, value)| key == wanted && pattern.matches(value))
}

impl fmt::Display for FrameworkMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for AgentMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
