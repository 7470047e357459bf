//! The `match` tables of framework and agent rules.

use std::collections::BTreeMap;
use std::fmt;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::model::{FrameworkInfo, Host};

/// One or more globs, of which any may match. `*` also matches `/`.
#[derive(Clone, Debug)]
pub(super) struct Pattern {
    texts: Vec<String>,
    globs: GlobSet,
}

impl Pattern {
    pub(super) fn new(texts: Vec<String>) -> Result<Self, String> {
        let mut globs = GlobSetBuilder::new();
        for text in &texts {
            let glob = GlobBuilder::new(text).backslash_escape(true).empty_alternates(true).build();
            globs.add(glob.map_err(|error| format!("{text:?} is not a valid glob: {}", error.kind()))?);
        }
        Ok(Self { globs: globs.build().map_err(|error| error.to_string())?, texts })
    }

    pub(super) fn matches(&self, text: &str) -> bool {
        self.globs.is_match(text)
    }

    pub(super) fn first(&self) -> &str {
        self.texts.first().map_or("", String::as_str)
    }

    pub(super) fn is_literal(&self) -> bool {
        self.texts.iter().all(|text| !text.contains(['*', '?', '[', '{', '\\']))
    }

    /// Why it may not match what its author meant.
    pub(super) fn doubt(&self) -> Option<String> {
        self.texts.iter().find_map(|text| {
            let outside_braces = || text.split('{').enumerate().map(|(index, part)| match index {
                0 => part,
                _ => part.split_once('}').map_or("", |(_, after)| after),
            });
            // In a name such as com.example.* the last dot is like the others.
            let is_any_text = text.matches('.').count() == text.matches(".*").count() && text.replace("\\.", "").contains(".*")
                || text.contains("-.*") || text.contains("_.*");
            let is_regex = is_any_text
                || text.starts_with('^')
                || text.ends_with('$')
                || [".+", "]+", "\\d", "\\w"].iter().any(|sign| text.contains(sign))
                || text.replace("\\|", "").contains('|');
            if is_regex {
                Some(format!("{text:?} is read as a glob, and not as a regular expression; write * for any text, and {{a,b}} for either"))
            } else if outside_braces().any(|part| part.replace("\\,", "").contains(',')) {
                let names = Vec::from_iter(text.split(',').map(str::trim));
                Some(format!("{text:?} is read as one name with a comma in it; for several write {names:?}"))
            } else {
                text.starts_with('$').then(|| format!("{text:?} is read as it stands, since the gate fills in no shell variables"))
            }
        })
    }

    /// Whether this is sure to match all that `other` does. With no wildcard but `*`, it does
    /// if it matches the text of `other`, since only a `*` can stand where that has a wildcard.
    fn includes(&self, other: &Self) -> bool {
        let is_simple = |text: &String| !text.contains(['[', '{', '\\']);
        let only_stars = self.texts.iter().all(|text| is_simple(text) && !text.contains('?'));
        other.texts.iter().all(|text| {
            self.texts.contains(text)
                || (other.is_literal() || only_stars && is_simple(text)) && self.matches(text)
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted: Vec<_> = self.texts.iter().map(|text| format!("{text:?}")).collect();
        f.write_str(&quoted.join(" or "))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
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
pub(super) struct Conditions(pub(super) BTreeMap<Subject, Pattern>);

impl Conditions {
    /// Whether this is sure to match all that `later` does. Nothing lacks the subjects in `always_there`.
    pub(super) fn shadows(&self, later: &Self, always_there: &[Subject]) -> bool {
        self.0.iter().all(|(subject, pattern)| {
            always_there.contains(subject) && pattern.texts.iter().any(|text| text == "*")
                || later.0.get(subject).is_some_and(|other| pattern.includes(other))
        })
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
pub(crate) struct FrameworkMatch(pub(super) Conditions);

impl FrameworkMatch {
    pub(super) fn reads_principal(&self) -> bool {
        self.0.0.contains_key(&Subject::Principal)
    }

    pub(super) fn matches(&self, framework: &FrameworkInfo) -> bool {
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
pub(crate) struct AgentMatch(pub(super) Conditions);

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
