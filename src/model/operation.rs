//! A framework's answer to offers, and the changes that the gate makes to it.

use std::time::Duration;

use bytes::Bytes;

use super::command::{Command, Process};
use super::ids::{AgentId, OfferId, OperationId};
use super::resource::Resource;
use super::task::{Executor, Task};

/// An ACCEPT, or with no operations a DECLINE.
#[derive(Clone, Debug, Default)]
pub(crate) struct OfferResponse {
    pub offers: Vec<OfferId>,
    pub operations: Vec<Operation>,
    pub refuse: Duration,
    /// Filled in if the gate may have to hold the call.
    pub source: Source,
}

/// A call as it came. Only the front looks inside.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Source {
    pub media_type: &'static str,
    pub body: Bytes,
}

impl OfferResponse {
    pub(crate) fn accepts_trial(&self) -> bool {
        !self.operations.is_empty() && self.offers.iter().any(OfferId::is_trial)
    }

    /// Those that are not withdrawn.
    pub(crate) fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.operations
            .iter()
            .flat_map(|operation| operation.action.tasks())
            .filter(|task| !task.is_withdrawn)
    }

    /// The tasks that start or fail together, each with its executor: one of a LAUNCH, or a whole group.
    pub(crate) fn launches_mut(&mut self) -> impl Iterator<Item = (Option<Executor>, &mut [Task])> {
        self.operations.iter_mut().flat_map(|operation| {
            let (shared, size, tasks) = match &mut operation.action {
                Action::Launch(tasks) => (None, 1, tasks.as_mut_slice()),
                Action::LaunchGroup(executor, tasks) => (Some(&*executor), usize::MAX, tasks.as_mut_slice()),
                _ => (None, 1, Default::default()),
            };
            let live = tasks.chunks_mut(size).filter(|tasks| !tasks[0].is_withdrawn);
            live.map(move |tasks| (shared.or(tasks[0].executor.as_ref()).cloned(), tasks))
        })
    }

    /// Whether it makes a reservation or a volume, which the framework then owns.
    pub(crate) fn makes_reservations(&self) -> bool {
        let mut actions = self.operations.iter().map(|operation| &operation.action);
        actions.any(|action| matches!(action, Action::Reserve(_) | Action::Create(_) | Action::Grow(_)))
    }

    /// Takes out what its tasks and executors run, which no decision depends on.
    pub(crate) fn take_commands(&mut self) -> Vec<(Process, AgentId, Command)> {
        let mut commands = Vec::new();
        for operation in &mut self.operations {
            let (mut shared, tasks) = match &mut operation.action {
                Action::Launch(tasks) => (None, tasks),
                Action::LaunchGroup(executor, tasks) => (Some(executor), tasks),
                _ => continue,
            };
            for Task { id, agent, executor, command, .. } in tasks {
                commands.extend(
                    command.take().map(|command| (Process::Task(id.clone()), agent.clone(), command)),
                );
                for Executor { id, command, .. } in executor.iter_mut().chain(shared.take()) {
                    let process = || Process::Executor(agent.clone(), id.clone());
                    commands.extend(command.take().map(|command| (process(), agent.clone(), command)));
                }
            }
        }
        commands
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Operation {
    /// Set when the framework wants to hear how the operation ends.
    pub id: Option<OperationId>,
    pub action: Action,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Launch(Vec<Task>),
    LaunchGroup(Executor, Vec<Task>),
    Reserve(Vec<Resource>),
    Unreserve(Vec<Resource>),
    Create(Vec<Resource>),
    Destroy(Vec<Resource>),
    /// The volume at its new size.
    Grow(Resource),
    /// Known, and adds to no usage.
    Neutral,
    Unknown,
}

impl Action {
    pub(crate) fn tasks(&self) -> &[Task] {
        match self {
            Self::Launch(tasks) | Self::LaunchGroup(_, tasks) => tasks,
            _ => &[],
        }
    }
}

/// How an [`OfferResponse`] changes on its way to the master. The default changes nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Rewrite {
    pub offers: Option<Vec<OfferId>>,
    pub refuse: Option<Duration>,
    /// Sorted.
    pub cuts: Vec<Cut>,
}

/// An operation to leave out, or one task of a LAUNCH, by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cut {
    pub operation: usize,
    pub task: Option<usize>,
}

impl Rewrite {
    pub(crate) fn removes(&self, operation: usize, task: Option<usize>) -> bool {
        self.cuts.binary_search(&Cut { operation, task }).is_ok()
    }
}
