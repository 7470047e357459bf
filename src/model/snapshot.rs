//! The master's own account of the cluster at one moment.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use super::allocator_flags::AllocatorFlags;
use super::framework::FrameworkInfo;
use super::host::Host;
use super::ids::{AgentId, ExecutorId, FrameworkId, IndexMap, Role, TaskId};
use super::ports::Ports;
use super::quantities::{Name, Quantities};
use super::resource::Resource;
use super::task::Executor;
use super::trial::{AgentProfile, Unavailability};

#[derive(Debug, Default)]
pub(crate) struct Snapshot {
    /// A survey has no tasks or executors, only each framework's total.
    pub is_survey: bool,
    pub frameworks: BTreeMap<FrameworkId, FrameworkState>,
    /// The last few that the master has removed.
    pub completed: BTreeMap<FrameworkId, FrameworkState>,
    pub agents: IndexMap<AgentId, AgentState>,
    /// Agents that have yet to come back after a master failover. What runs on them is not listed.
    pub recovering: BTreeSet<AgentId>,
    /// The master's own.
    pub region: Option<Vec<u8>>,
    pub quotas: Vec<Quota>,
    pub flags: AllocatorFlags,
}

impl Snapshot {
    /// Whether it has every task of the cluster.
    pub(crate) fn is_complete(&self) -> bool {
        !self.is_survey && self.recovering.is_empty()
    }
}

/// What the master itself holds a role to, with the roles below it.
#[derive(Clone, Debug)]
pub(crate) struct Quota {
    pub role: Role,
    pub guarantees: Quantities,
    pub limits: Quantities,
}

impl Quota {
    pub(crate) fn covers(&self, role: &Role) -> bool {
        role.inherits(&self.role)
    }

    /// Whether it has a guarantee that is not a part of one for a role above it.
    pub(crate) fn is_outermost_guarantee(&self, all: &[Self]) -> bool {
        let is_above = |other: &Self| other.role != self.role && other.covers(&self.role);
        !self.guarantees.is_zero() && !all.iter().any(is_above)
    }
}

#[derive(Debug, Default)]
pub(crate) struct FrameworkState {
    pub info: FrameworkInfo,
    pub connected: bool,
    /// When it first subscribed at this leader, in seconds since 1970.
    pub registered: Option<f64>,
    /// When the master removed it.
    pub unregistered: Option<f64>,
    /// Known only from its agents, after a master failover. The master never times these out.
    pub recovered: bool,
    /// The master's own sum of its tasks and executors.
    pub allocated: Quantities,
    pub offered: Quantities,
    /// Live ones, oldest first.
    pub tasks: Vec<TaskState>,
    /// Whether they are named as Spark names its executors.
    pub has_spark_executors: bool,
    /// Tasks whose end it has not acknowledged, and may not have heard of.
    pub ended: Vec<TaskId>,
    pub executors: Vec<ExecutorState>,
    /// Its live tasks and the last that have ended, as far as their updates say when.
    pub runs: Vec<TaskRun>,
}

impl FrameworkState {
    /// Whether ACLs have silently left tasks or executors out.
    pub(crate) fn is_partial(&self) -> bool {
        let tasks = self.tasks.iter().flat_map(|task| task.resources.iter());
        let listed =
            Resource::sum(tasks.chain(self.executors.iter().flat_map(|entry| &entry.executor.resources)));
        [Name::Cpus, Name::Mem].iter().any(|name| listed.get(name) < self.allocated.get(name))
    }
}

#[derive(Debug)]
pub(crate) struct TaskState {
    pub id: TaskId,
    pub agent: AgentId,
    /// The role that its resources are allocated to.
    pub role: Role,
    pub executor: Option<ExecutorId>,
    pub resources: Arc<[Resource]>,
    pub ports: Ports,
    /// By its agent's clock, in seconds since 1970.
    pub started: Option<f64>,
}

/// When a task ran by its agent's clock, in seconds since 1970.
#[derive(Clone, Debug)]
pub(crate) struct TaskRun {
    pub resources: Arc<[Resource]>,
    pub started: f64,
    /// Infinite for one that is live.
    pub ended: f64,
}

#[derive(Debug)]
pub(crate) struct ExecutorState {
    pub agent: AgentId,
    /// The role that its resources are allocated to.
    pub role: Role,
    pub executor: Executor,
}

#[derive(Debug, Default)]
pub(crate) struct AgentState {
    pub host: Host,
    pub profile: Arc<AgentProfile>,
    pub address: Option<SocketAddr>,
    pub resources: Arc<[Resource]>,
    pub condition: AgentCondition,
    pub unavailability: Option<Unavailability>,
    /// Whether anything runs on it.
    pub is_busy: bool,
    /// To anyone, through the gate or not.
    pub offered: Quantities,
}

/// The master makes offers only from one that is active.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum AgentCondition {
    #[default]
    Active,
    /// Its connection to the master has broken.
    Disconnected,
    Deactivated,
    Draining,
    Drained,
    /// It has yet to come back after a failover of the master.
    Recovering,
    /// The master has stopped listing it.
    Unreachable,
}

impl AgentCondition {
    pub(crate) const ALL: [Self; 7] = [
        Self::Active,
        Self::Disconnected,
        Self::Deactivated,
        Self::Draining,
        Self::Drained,
        Self::Recovering,
        Self::Unreachable,
    ];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Active => "active",
            Self::Disconnected => "disconnected",
            Self::Deactivated => "deactivated",
            Self::Draining => "draining",
            Self::Drained => "drained",
            Self::Recovering => "recovering",
            Self::Unreachable => "unreachable",
        }
    }
}
