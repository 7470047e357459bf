//! The JSON of the admin API, which the commands print and read back.
//!
//! Times are seconds since 1970, and amounts are by resource name with `mem` and `disk` in MiB.

mod agents;
mod config;
mod requests;
mod status;
mod usage;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(crate) use agents::{
    Agent, AgentDetails, AgentsQuery, Capacity, Earmark, EmptyAgent, Maintenance, Reservation, Task, Tenant,
    Unplaced, Volume,
};
pub(crate) use config::{Change, CheckBody, Checked, ConfigFile, Override, OverrideBody, Replaced};
pub(crate) use requests::{
    FrameworksQuery, GroupQuery, HistoryQuery, LogQuery, ModeBody, OffersQuery, PauseBody, PriorityBody,
    RecordingQuery,
};
pub(crate) use status::{
    Awaited, Cluster, ConfigStatus, ConfiguredMode, Driver, Observed, Over, Peer, Status, TokenInUse,
    Unmeasured, Victim,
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
    /// Whether an operator has paused it, whatever its `reason`, and until when unless that is for good.
    pub paused: bool,
    pub paused_until: Option<f64>,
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
    /// How many entries the decision log has about it.
    pub log_entries: usize,
    /// Whose tasks were preempted for it, and for whom its own were, as far back as the log goes.
    pub preempted_from: Vec<Rival>,
    pub preempted_for: Vec<Rival>,
}

/// The other side of some preemptions.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Rival {
    pub id: String,
    pub name: String,
    /// With idle executors.
    pub tasks: u64,
    pub last_time: f64,
}

/// What the decision log has of one reason.
#[derive(Debug, Serialize)]
pub(crate) struct LoggedReason {
    pub reason: String,
    pub entries: usize,
    /// The time of the oldest.
    pub since: f64,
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
