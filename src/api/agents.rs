//! Agents, and what is on them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Amounts, Rule};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentsQuery {
    /// Words that must each be in its hostname, its id, a role that it reserves for, or an attribute, as in `rack=r1`.
    pub search: Option<String>,
    pub state: Option<String>,
    pub offset: Option<usize>,
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Agent {
    pub id: String,
    pub hostname: String,
    pub attributes: BTreeMap<String, String>,
    /// `active`, `disconnected`, `deactivated`, `draining`, `drained`, `recovering` or `unreachable`.
    pub state: String,
    pub total: Amounts,
    pub used: Amounts,
    pub offered: Amounts,
    /// The part of that which frameworks hold that go around the gate, as of the last reading of the master.
    pub offered_elsewhere: Amounts,
    pub free: Amounts,
    pub stranded: Amounts,
    pub empty_since: Option<f64>,
    pub frameworks: Vec<Tenant>,
    pub earmarks: Vec<Earmark>,
    /// The groups that a rule keeps it for. `None` if no rule does.
    pub only: Option<Vec<String>>,
    pub rule: Option<Rule>,
    /// Plain sentences: who may use it, by all that Mesos and the gate hold against anyone.
    pub access: Vec<String>,
    pub reservations: Vec<Reservation>,
    pub volumes: Vec<Volume>,
    pub maintenance: Option<Maintenance>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct AgentDetails {
    #[serde(flatten)]
    pub agent: Agent,
    /// The oldest first.
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Task {
    /// `task` or `executor`.
    pub kind: String,
    pub id: String,
    /// The id and the name of its framework.
    pub framework: String,
    pub name: String,
    pub resources: Amounts,
    pub started: f64,
}

/// What Mesos keeps for a role, whether or not it is in use.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Reservation {
    pub role: String,
    /// A static one is in the agent's flags, and has no principal or labels.
    pub dynamic: bool,
    pub principal: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub resources: Amounts,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Volume {
    pub id: String,
    pub role: Option<String>,
    pub size: f64,
}

/// From the master's schedule.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Maintenance {
    pub start: f64,
    pub end: Option<f64>,
}

/// A framework's part of an agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Tenant {
    pub id: String,
    pub name: String,
    pub used: Amounts,
    pub offered: Amounts,
}

/// Room that is being gathered for a framework, or kept free for a group.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Earmark {
    /// The framework's id. `None` if `name` is that of a group.
    pub framework: Option<String>,
    pub name: String,
    pub resources: Amounts,
}

/// What an autoscaler goes by.
#[derive(Debug, Serialize)]
pub(crate) struct Capacity {
    /// Both with the longest time first.
    pub empty_agents: Vec<EmptyAgent>,
    pub unplaced: Vec<Unplaced>,
}

/// It is in service, and has no task, executor, dynamic reservation or volume.
#[derive(Debug, Serialize)]
pub(crate) struct EmptyAgent {
    pub id: String,
    pub hostname: String,
    pub since: f64,
}

/// A framework whose wait more agents would end.
#[derive(Debug, Serialize)]
pub(crate) struct Unplaced {
    pub id: String,
    pub name: String,
    /// Empty if its size is unknown.
    pub task: Amounts,
    pub waiting_seconds: f64,
}
