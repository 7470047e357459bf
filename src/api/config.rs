//! Overrides, and trying a config out.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Amounts;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Override {
    /// One that was given by command has an id and an actor. One in the config has a `place`, as `file:line`.
    pub id: Option<u64>,
    pub actor: Option<String>,
    pub place: Option<String>,
    pub group: String,
    /// Each key that it sets, in words.
    pub changes: BTreeMap<String, String>,
    pub when: String,
    /// The parts of `when`: its weekly windows with their zone, and its bounds.
    pub weekly: Option<String>,
    pub from: Option<f64>,
    pub until: Option<f64>,
    pub note: Option<String>,
    /// Whether its time has come. Later ones may still replace what it sets.
    pub in_force: bool,
    pub replaced: Vec<Replaced>,
    /// Whether those leave it without any effect.
    pub superseded: bool,
    /// When it will next come into force, if it is not and will.
    pub starts: Option<f64>,
    /// When it will stop being in force, if it is and will.
    pub ends: Option<f64>,
}

/// What an override sets in vain, since a later one that is in force sets it too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Replaced {
    /// Such as `limits.cpus` or `weight`.
    pub keys: Vec<String>,
    /// Such as `override 7`, or `the override at gate.toml:12`.
    pub by: String,
    /// Set if this holds for only some of the groups that its pattern covers.
    pub only_for: Option<String>,
}

impl fmt::Display for Replaced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} replaces its {}", self.by, self.keys.join(" and "))?;
        self.only_for.iter().try_for_each(|group| write!(f, " for {group:?}"))
    }
}

/// Amounts are in Mesos's spelling, as in `cpus:40;mem:64GiB`. It needs `seconds` or `until`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OverrideBody {
    pub group: String,
    pub limits: Option<String>,
    pub guarantees: Option<String>,
    pub weight: Option<f64>,
    pub keep_free: Option<String>,
    pub seconds: Option<f64>,
    /// As in the config, or such as `Fri 18:00`.
    pub from: Option<String>,
    pub until: Option<String>,
    pub note: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CheckBody {
    /// The config file, and then those that it includes.
    pub files: Vec<ConfigFile>,
    pub at: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ConfigFile {
    pub name: String,
    pub base64: String,
}

/// What a running gate makes of a config.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Checked {
    pub changes: Vec<Change>,
    /// Of what matches nothing there.
    pub warnings: Vec<String>,
    /// What the cluster has, which percentages are of.
    pub total: Amounts,
}

/// A framework that a config file would treat differently.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Change {
    pub id: String,
    pub name: String,
    pub changes: Vec<String>,
    /// Why the file would end the framework or its tasks, as things stand.
    pub would_end: Option<String>,
}
