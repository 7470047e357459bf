//! The gate as a whole, and its cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Amounts;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub version: String,
    pub time: f64,
    pub started: f64,
    /// False while it stands by, when it knows nothing of frameworks.
    pub active: bool,
    /// Why the gate is not ready, if it is not.
    pub obstacle: Option<String>,
    pub warnings: Vec<String>,
    pub leader: Option<String>,
    /// The emergency switch: `observe`, `enforce`, or `config` while it is off.
    pub mode: String,
    /// `observe` or `enforce`: the switch, or else the config's mode for a framework whose rule sets none.
    pub mode_in_force: String,
    /// How many rules give their frameworks the other mode. None does while the switch is on.
    pub rules_in_other_mode: usize,
    /// Set on a standby that cannot tell the mode of the active gate. Those three fields are then its own.
    pub mode_unknown: bool,
    /// The one that the request came with. `None` on a gate without tokens.
    pub token: Option<TokenInUse>,
    /// Why a pause, an override or the switch would not survive a restart.
    pub unsaved: Option<String>,
    pub config: ConfigStatus,
    pub cluster: Cluster,
    /// How many frameworks there are for each reason.
    pub frameworks: BTreeMap<String, usize>,
    /// What enforcement would have done, to those that it would affect most, and how many it would affect.
    pub observed: Vec<Observed>,
    pub observed_frameworks: usize,
    /// How many decisions in the log were left undone in observe mode, whatever the mode is now.
    pub left_undone: u64,
    /// Drivers that depend on this gate.
    pub drivers: Vec<Driver>,
    /// Frameworks that were cut off, and have yet to subscribe again.
    pub awaited: Vec<Awaited>,
    /// All gates of an election, the active one first.
    pub gates: Vec<Peer>,
    /// How many agents do not tell what their tasks really use, and the first of them.
    pub unmeasured_agents: usize,
    pub unmeasured: Vec<Unmeasured>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TokenInUse {
    pub name: String,
    /// `read` or `operate`.
    pub may: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Unmeasured {
    pub id: String,
    pub hostname: String,
    pub cause: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ConfigStatus {
    pub file: Option<String>,
    pub loaded: f64,
    /// A digest of the rules as they take effect.
    pub policy: String,
    /// Why the last save of some file is not in force.
    pub error: Option<String>,
    /// What is in force but cannot be meant, and what has changed but takes a restart.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cluster {
    pub agents: usize,
    /// How many offers frameworks hold that they got through the gate.
    pub offers: usize,
    pub total: Amounts,
    pub running: Amounts,
    pub offered: Amounts,
    pub free: Amounts,
    /// What no task uses on agents that are deactivated, draining or disconnected.
    pub unavailable: Amounts,
    /// What no task uses, in pieces that no framework which wants more could use.
    pub stranded: Amounts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Observed {
    pub id: String,
    pub name: String,
    /// How often, by reason.
    pub would: BTreeMap<String, u64>,
    /// The limits that are passed at present, and that its use counts toward.
    pub over: Vec<Over>,
    /// What would be preempted for it at present.
    pub would_preempt: Vec<Victim>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Over {
    /// `its own`, or such as `group "ml"` or `user "ana"`.
    pub whose: String,
    pub resource: String,
    pub limit: f64,
    /// By how much all under that limit are over it, and what this framework uses.
    pub by: f64,
    pub own_use: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Victim {
    pub framework: String,
    pub name: String,
    pub task: String,
    pub resources: Amounts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Driver {
    pub id: String,
    pub name: String,
    pub pid: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Awaited {
    pub id: String,
    pub name: String,
    pub since: f64,
    /// When the gate will remove it. `None` while that is left to the master.
    pub removal: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Peer {
    pub address: String,
    pub active: bool,
    pub version: String,
    pub policy: String,
    /// The emergency switch, if it is on. Only that of the active gate counts.
    pub mode_switch: Option<String>,
    /// Gates of earlier releases do not tell it.
    pub configured_mode: Option<ConfiguredMode>,
    /// Of the key that it asks other gates with. A gate that has none answers no other.
    #[serde(skip_serializing)]
    pub key_digest: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ConfiguredMode {
    /// That of a framework whose rule sets none.
    pub mode: String,
    pub rules_in_other_mode: usize,
}
