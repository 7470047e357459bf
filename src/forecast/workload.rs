//! The work that a replay is to do, and what came of it. Times are in seconds from the start.

use std::ops::Range;

use crate::model::{FrameworkInfo, Habits, Host, Quantities};

pub(crate) struct Workload {
    /// In seconds since 1970.
    pub start: f64,
    pub seconds: f64,
    pub agents: Vec<PlannedAgent>,
    pub jobs: Vec<PlannedJob>,
}

pub(crate) struct PlannedAgent {
    pub host: Host,
    pub total: Quantities,
    pub present: Range<f64>,
}

#[derive(Default)]
pub(crate) struct PlannedJob {
    pub info: FrameworkInfo,
    pub is_bypassing: bool,
    /// Whether it makes do with fewer cpus for a task, and runs the rest as another.
    pub is_elastic: bool,
    pub habits: Option<Habits>,
    /// Whether it sits on the offers that it has no use for.
    pub hoards: bool,
    /// After the end of this it leaves as soon as its work is done.
    pub present: Range<f64>,
    /// What is on the agents at the start, each with its position in [`Workload::agents`] if that is known.
    pub running: Vec<(Option<usize>, Work)>,
    /// Each with the time from which it is ready to run, in that order.
    pub work: Vec<(f64, Work)>,
    /// From that time on, it has these to do again and again when it has nothing else.
    pub backlog: Option<(f64, Vec<Work>)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Work {
    pub shape: Quantities,
    /// Infinite for a task that does not end.
    pub seconds: f64,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub tasks: Vec<Ran>,
    pub waits: Vec<Waited>,
}

/// `job` is a position in [`Workload::jobs`].
pub(crate) struct Ran {
    pub job: usize,
    pub during: Range<f64>,
    pub shape: Quantities,
    pub is_preempted: bool,
}

/// A job had work that was not running.
pub(crate) struct Waited {
    pub job: usize,
    pub during: Range<f64>,
}

impl Outcome {
    /// The time of each start and end, whether it is a start, and the task's position. At one time, ends come first.
    pub(crate) fn changes(&self) -> Vec<(f64, bool, usize)> {
        let tasks = self.tasks.iter().enumerate().filter(|(_, task)| !task.during.is_empty());
        let mut changes =
            Vec::from_iter(tasks.flat_map(|(index, task)| {
                [(task.during.start, true, index), (task.during.end, false, index)]
            }));
        changes.sort_unstable_by(|one, other| {
            one.0.total_cmp(&other.0).then((one.1, one.2).cmp(&(other.1, other.2)))
        });
        changes
    }
}
