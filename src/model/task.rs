//! Tasks, executors and what becomes of them.

use super::command::Command;
use super::ids::{AgentId, ExecutorId, TaskId};
use super::ports::Ports;
use super::resource::Resource;

#[derive(Clone, Debug, Default)]
pub(crate) struct Task {
    pub id: TaskId,
    pub agent: AgentId,
    pub resources: Vec<Resource>,
    pub ports: Ports,
    pub executor: Option<Executor>,
    /// Spark bans an agent after two lost executors, so these fail in another way.
    pub is_spark_executor: bool,
    /// The framework has heard of its end while the gate held the call, so the master must not get it.
    pub is_withdrawn: bool,
    pub command: Option<Command>,
}

impl Task {
    pub(crate) fn failure(&self, failure: Failure, message: &str) -> TaskFailure {
        TaskFailure { task: self.id.clone(), agent: self.agent.clone(), failure, message: message.into() }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Executor {
    pub id: ExecutorId,
    pub resources: Vec<Resource>,
    pub ports: Ports,
    /// Whether it is the default executor, whose tasks die together, and it with them.
    pub runs_groups: bool,
    pub command: Option<Command>,
}

#[derive(Clone, Debug)]
pub(crate) struct TaskUpdate {
    pub task: TaskId,
    pub agent: Option<AgentId>,
    pub progress: Progress,
    /// Present on the updates that agents retry.
    pub uuid: Option<Vec<u8>>,
    /// The state and the message, if it has ended without finishing or being killed. Secrets are not yet masked.
    pub failure: Option<Box<str>>,
}

/// What a status update means for accounting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    Live,
    Ended,
    /// Its agent is out of reach. The master frees its resources, but it may return.
    Lost,
    /// The master turned a launch down. A running task with the same id is not affected.
    Rejected,
    /// A reconciliation says that it is gone, which may be about an earlier use of the id.
    Doubtful,
}

/// A terminal update that the gate sends for a task that it kept from the master.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TaskFailure {
    pub task: TaskId,
    pub agent: AgentId,
    pub failure: Failure,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    TaskInvalid,
    GroupInvalid,
    /// TASK_KILLED for an offer that is gone, in place of the master's TASK_LOST.
    KilledLate,
    /// The framework has killed it while the gate held its launch.
    KilledInHand,
}
