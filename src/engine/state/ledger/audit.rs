//! Checks a ledger against a snapshot.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use super::{Charge, ChargeState, Ledger, Released, is_alike};
use crate::engine::ids::Tick;
use crate::model::{
    AgentId, Executor, ExecutorState, FrameworkState, Name, Process, Quantities, Resource, TaskId, TaskState,
};

impl Ledger {
    /// Starts noting what a snapshot that is asked for now could be out of date about.
    pub(crate) fn expect_snapshot(&mut self) {
        self.released = Some(Released::default());
    }

    /// Stops noting releases for a snapshot that will not come.
    pub(crate) fn forget_snapshot(&mut self) {
        self.released = None;
    }

    /// How the master's total stands to the charges, allowing for those that came or went since it was `asked`.
    pub(crate) fn compare(
        &self,
        allocated: &Quantities,
        recovering: &BTreeSet<AgentId>,
        asked: Tick,
    ) -> Ordering {
        let mut most = self.released.as_ref().map(|released| released.amounts.clone()).unwrap_or_default();
        let mut least = Quantities::default();
        for (_, charge) in self.charges() {
            let amounts = Resource::sum(charge.resources.iter());
            if charge.settled.is_some_and(|at| at < asked) && !recovering.contains(&charge.agent) {
                least += &amounts;
            }
            most += &amounts;
        }
        // The master counts a shared volume once, and disk that an operation is converting too.
        let exceeds = |one: &Quantities, other: &Quantities| {
            one.iter()
                .any(|(name, amount)| !matches!(name, Name::Disk | Name::Tasks) && amount > other.get(name))
        };
        match (exceeds(allocated, &most), exceeds(&least, allocated)) {
            (true, _) => Ordering::Greater,
            (false, true) => Ordering::Less,
            (false, false) => Ordering::Equal,
        }
    }

    /// Takes the master's word for all that was settled before the snapshot was `asked` for.
    pub(crate) fn audit(
        &mut self,
        listed: FrameworkState,
        recovering: &BTreeSet<AgentId>,
        asked: Tick,
        last_tick: &mut Tick,
    ) {
        let released = self.released.take().unwrap_or_default().processes;
        let running = |agent, role, resources, ports| Charge {
            role,
            ports,
            state: ChargeState::Running,
            ..Charge::launching(agent, resources, asked)
        };
        let first_tasks = first_task_of_each_executor(&listed.tasks);
        let tasks = listed.tasks.into_iter().map(|task| {
            let TaskState { id, agent, role, executor, resources, ports, started } = task;
            let charge =
                Charge { executor, running_since: started, ..running(agent, role, resources, ports) };
            (Process::Task(id), charge)
        });
        let executors = listed.executors.into_iter().map(|ExecutorState { agent, role, executor }| {
            let Executor { id, resources, ports, runs_groups, .. } = executor;
            let process = Process::Executor(agent.clone(), id);
            let running_since = first_tasks.get(&process).copied();
            (process, Charge { runs_groups, running_since, ..running(agent, role, resources.into(), ports) })
        });

        let mut confirmed = Vec::new();
        for (process, found) in tasks.chain(executors) {
            let is_same = |charge: &&mut Charge| {
                charge.state != ChargeState::Invalid
                    && charge.agent == found.agent
                    && is_alike(&charge.resources, &found.resources)
            };
            if let Some(charge) = self.charges.get_mut(&process).into_iter().flatten().find(is_same) {
                if charge.settled.is_some_and(|at| at < asked) {
                    charge.state = ChargeState::Running;
                }
                confirmed.push(charge.started);
            } else if !released.contains(&process) {
                let started = last_tick.next();
                self.add(process, Charge { started, settled: Some(started), ..found });
            }
        }
        if listed.connected {
            for task in listed.ended {
                self.await_end(task, asked, &mut confirmed);
            }
        }
        confirmed.sort_unstable();
        self.release_all(|_, charge| {
            charge.settled.is_some_and(|at| at < asked)
                && confirmed.binary_search(&charge.started).is_err()
                && !recovering.contains(&charge.agent)
        });
    }

    /// The master can know of an end before its streams tell, and a launch in between would look like excess.
    fn await_end(&mut self, task: TaskId, asked: Tick, kept: &mut Vec<Tick>) {
        for charge in self.charges.get_mut(&Process::Task(task)).into_iter().flatten() {
            let is_live = matches!(charge.state, ChargeState::Launching | ChargeState::Running);
            if is_live && charge.settled.is_some_and(|at| at < asked) {
                charge.state = ChargeState::Ending;
                kept.push(charge.started);
            }
        }
    }
}

/// The master does not say when an executor started. The oldest of its tasks comes first.
fn first_task_of_each_executor(tasks: &[TaskState]) -> BTreeMap<Process, f64> {
    let mut first = BTreeMap::new();
    for task in tasks {
        if let Some((executor, started)) = task.executor.clone().zip(task.started) {
            first.entry(Process::Executor(task.agent.clone(), executor)).or_insert(started);
        }
    }
    first
}
