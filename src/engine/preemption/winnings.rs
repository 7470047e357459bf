//! The tasks for which others were preempted, and whether that has paid.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::model::{OfferResponse, Process, Progress, Quantities, Resource, TaskId, TaskUpdate};
use crate::util::backoff::TimeRange;

/// A launch has paid if a task of it lasts the shorter time, or the longer if it then crashes.
const PROBATION: TimeRange = TimeRange::new(Duration::from_secs(5), Duration::from_secs(60));

#[derive(Default)]
pub(crate) struct Winnings {
    tasks: BTreeMap<TaskId, Quantities>,
    total: Quantities,
    /// The launches that have yet to pay, the oldest first.
    on_probation: Vec<Launch>,
}

struct Launch {
    released: Instant,
    running: Vec<TaskId>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Payoff {
    Paid,
    Failed,
}

impl Winnings {
    /// What those that are live take.
    pub(crate) fn total(&self) -> &Quantities {
        &self.total
    }

    /// The launch goes to the master.
    pub(crate) fn note_release(&mut self, call: &OfferResponse, now: Instant) {
        for task in call.tasks() {
            let amounts = Resource::sum(&task.resources);
            self.total += &amounts;
            self.total -= &self.tasks.insert(task.id.clone(), amounts).unwrap_or_default();
        }
        self.on_probation
            .push(Launch { released: now, running: call.tasks().map(|task| task.id.clone()).collect() });
    }

    /// Returns whether a launch has outlasted its probation since this was last asked.
    pub(crate) fn take_paid(&mut self, now: Instant) -> bool {
        let before = self.on_probation.len();
        self.on_probation.retain(|launch| now < launch.released + PROBATION.longest);
        self.on_probation.len() < before
    }

    /// A launch has failed if its last task ends at once, or crashes soon. `None` while that is open.
    pub(crate) fn note_end(&mut self, update: &TaskUpdate, now: Instant) -> Option<Payoff> {
        let position = self.on_probation.iter().position(|launch| launch.running.contains(&update.task))?;
        let launch = &mut self.on_probation[position];
        launch.running.retain(|task| *task != update.task);
        if !launch.running.is_empty() {
            return None;
        }
        let has_crashed = update.failure.is_some() || update.progress != Progress::Ended;
        let least = if has_crashed { PROBATION.longest } else { PROBATION.shortest };
        let released = self.on_probation.remove(position).released;
        Some(if now < released + least { Payoff::Failed } else { Payoff::Paid })
    }

    /// The master has refused the call.
    pub(crate) fn note_refusal(&mut self) {
        self.on_probation.pop();
    }

    pub(crate) fn forget(&mut self, process: &Process) {
        if let Process::Task(task) = process
            && let Some(amounts) = self.tasks.remove(task)
        {
            self.total -= &amounts;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::{Action, Operation, Task};

    #[test]
    fn a_launch_fails_if_its_last_task_ends_at_once_or_crashes_soon() {
        let cases = [
            (1, false, Payoff::Failed),
            (9, false, Payoff::Paid),
            (9, true, Payoff::Failed),
            (90, true, Payoff::Paid),
        ];
        for (seconds, crashes, payoff) in cases {
            let start = Instant::now();
            let tasks = ["a", "b"].map(|id| Task { id: id.into(), ..Task::default() });
            let launch = Operation { id: None, action: Action::Launch(tasks.into()) };
            let mut winnings = Winnings::default();
            winnings
                .note_release(&OfferResponse { operations: vec![launch], ..OfferResponse::default() }, start);
            let end = |id: &str| TaskUpdate {
                task: id.into(),
                agent: None,
                progress: Progress::Ended,
                uuid: None,
                failure: crashes.then(|| "TASK_FAILED".into()),
            };
            assert_eq!(winnings.note_end(&end("a"), start), None);
            assert_eq!(winnings.note_end(&end("b"), start + Duration::from_secs(seconds)), Some(payoff));
        }
    }
}
