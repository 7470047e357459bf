//! The JSON of the admin API, which the commands print and read back.
//!
//! Times are seconds since 1970, and amounts are by resource name with `mem` and `disk` in MiB.

mod agents;
mod config;
mod requests;
mod usage;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use agents::{Agent, AgentsQuery, Capacity, Earmark, EmptyAgent, Tenant, Unplaced};
pub(crate) use config::{Change, CheckBody, Checked, ConfigFile, Override, OverrideBody};
pub(crate) use requests::{
    FrameworksQuery, HistoryQuery, LogQuery, ModeBody, PauseBody, PriorityBody, RecordingQuery,
};
pub(crate) use usage::{
    Budget, By, Coverage, Elsewhere, Finished, Stretch, UsageQuery, UsageRow, UsageStep, Used, usage_csv,
};

/// The name of the row for frameworks that have no group, or no principal.
pub(crate) const NO_NAME: &str = "(none)";
/// The position of the mode switch in which the config decides.
pub(crate) const SWITCH_OFF: &str = "config";

pub(crate) type Amounts = BTreeMap<String, f64>;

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
    /// Why a pause, an override or the switch would not survive a restart.
    pub unsaved: Option<String>,
    pub config: ConfigStatus,
    pub cluster: Cluster,
    /// How many frameworks there are for each reason.
    pub frameworks: BTreeMap<String, usize>,
    /// What enforcement would have done.
    pub observed: Vec<Observed>,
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
    /// Of the key that it asks other gates with. A gate that has none answers no other.
    #[serde(skip_serializing)]
    pub key_digest: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Framework {
    /// `pending-N` until the master has given it one.
    pub id: String,
    pub name: String,
    /// What tells it from others of the same name.
    pub distinction: Option<String>,
    pub user: String,
    pub principal: Option<String>,
    pub roles: Vec<String>,
    pub group: Option<String>,
    pub mode: String,
    pub reason: String,
    pub used: Amounts,
    pub offered: Amounts,
    pub limits: Amounts,
    /// Those that it shares with the other frameworks of its user.
    pub user_limits: Amounts,
    pub measured: Option<Measured>,
    pub weight: f64,
    /// The same, lowered for past use.
    pub effective_weight: f64,
    /// The largest part of the cluster that it uses of any resource, from 0 to 1.
    pub share: f64,
    /// The part that weights and guarantees give it at present.
    pub fair_share: f64,
    /// Within its group, the higher goes first.
    pub priority: i32,
    /// Since its first launch.
    pub run_seconds: Option<f64>,
    /// Set once its tasks have used next to no cpu for long.
    pub idle_seconds: Option<f64>,
    /// Until its `max_run_time` or its `max_idle` ends it, or would if it were enforced.
    pub ends_in_seconds: Option<f64>,
    pub strikes: u32,
    /// The room that tasks may be preempted for on its behalf, now or once it has waited long enough.
    pub due: Amounts,
    /// How many of its tasks and idle executors this run of the gate has preempted.
    pub preempted: u64,
    pub offers: usize,
    pub oldest_offer_seconds: Option<f64>,
    /// For how long it has wanted more and been shown nothing.
    pub waiting_seconds: Option<f64>,
    pub finished: Option<Finished>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Measured {
    /// Missing until there are two samples.
    pub cpus: Option<f64>,
    pub mem: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Explanation {
    #[serde(flatten)]
    pub framework: Framework,
    /// Plain sentences: what is in the way, and what would change it.
    pub explanation: Vec<String>,
    /// The binding one first. Empty if nothing is in its way.
    pub obstacles: Vec<Obstacle>,
    /// `None` if the defaults apply.
    pub rule: Option<Rule>,
    pub labels: BTreeMap<String, String>,
    pub hostname: Option<String>,
    /// The address that it subscribed from.
    pub source: Option<String>,
    /// The framework's own word, which may be any text.
    pub webui_url: Option<String>,
    pub started: Option<f64>,
    pub subscribe_seconds: Option<f64>,
    pub timeline: Vec<Step>,
    pub commands: Vec<Command>,
    pub launched_by: Option<Parent>,
    pub held_offers: Vec<HeldOffer>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Obstacle {
    pub reason: String,
    pub cause: String,
    pub advice: String,
    /// The key of the config that the advice names, with its line or that of the table where it belongs.
    pub key: Option<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rule {
    pub file: Option<String>,
    pub line: usize,
    pub matches: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Step {
    /// `first_contact`, `master_tried`, `refused`, `subscribed`, `first_offer` or `first_launch`.
    pub stage: String,
    pub time: f64,
    pub detail: Option<String>,
}

/// What some tasks or executors run, with secrets masked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Command {
    /// `task` or `executor`.
    pub kind: String,
    /// One of those that run it.
    pub id: String,
    pub count: usize,
    pub command: String,
    pub environment: BTreeMap<String, String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

/// The task in which a framework's scheduler runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Parent {
    pub framework: String,
    pub name: String,
    pub task: String,
    pub command: Option<String>,
    /// Whether only the host speaks for it.
    pub guess: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct HeldOffer {
    pub id: String,
    pub framework: String,
    pub name: String,
    pub hostname: String,
    pub resources: Amounts,
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Group {
    pub name: String,
    pub frameworks: usize,
    pub queued: usize,
    pub used: Amounts,
    pub offered: Amounts,
    pub limits: Amounts,
    pub guarantees: Amounts,
    pub keep_free: Amounts,
    /// `fair` or `arrival`.
    pub order: String,
    pub budget: Option<Budget>,
    /// Those in force. The last wins.
    pub overrides: Vec<Override>,
    /// The share that its past use comes to, if `half_life` is set.
    pub past_share: Option<f64>,
    pub weight: f64,
    /// The same, lowered for past use.
    pub effective_weight: f64,
    pub share: f64,
    pub fair_share: f64,
}

/// One point of the recent past, of the cluster, a group or a framework. All are parts of the cluster.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Sample {
    pub time: f64,
    pub share: f32,
    /// With what it was offered on top.
    pub with_offers: f32,
    pub fair_share: f32,
    pub cap: Option<f32>,
}

/// The answer to an action.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Done {
    pub id: Option<String>,
    /// In the imperative, as in the log.
    pub message: String,
    pub warning: Option<String>,
}

/// The body of every status but 200.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Failure {
    pub error: String,
    /// The frameworks that an ambiguous name could mean.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Framework>,
}
