//! What tasks and executors run. The master does not list the commands of tasks.

use super::ids::{AgentId, ExecutorId, TaskId};
use super::secrets;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Command {
    /// As a shell would take it.
    pub line: String,
    pub environment: Vec<(String, String)>,
    /// Of its task.
    pub labels: Vec<(String, String)>,
}

impl Command {
    pub(crate) fn masked(&self) -> Self {
        let masked = |pairs: &[(String, String)]| {
            pairs.iter().map(|(name, value)| (name.clone(), secrets::mask_value(name, value))).collect()
        };
        Self {
            line: secrets::mask(&self.line),
            environment: masked(&self.environment),
            labels: masked(&self.labels),
        }
    }

    pub(crate) fn is_spark_executor(&self) -> bool {
        self.line.contains("CoarseGrainedExecutorBackend")
    }

    /// About how many bytes it takes.
    pub(crate) fn size(&self) -> usize {
        self.line.len()
            + self
                .environment
                .iter()
                .chain(&self.labels)
                .map(|(name, value)| 64 + name.len() + value.len())
                .sum::<usize>()
    }
}

/// A task or an executor of some framework.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Process {
    Task(TaskId),
    Executor(AgentId, ExecutorId),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Launched {
    pub agent: AgentId,
    /// In seconds since 1970.
    pub time: f64,
    pub command: Command,
}
