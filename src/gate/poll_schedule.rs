//! When to read the master next, and how much of it.
//!
//! GET_STATE carries every ended task that the master remembers. So the routine check is a survey of agents
//! and frameworks, and the engine asks for the tasks when a framework's total is not what it expected.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep_until;

use crate::engine::Wanted;

/// It grows with the time that an answer takes, so that a large cluster is asked less often.
struct Pause {
    least: Duration,
    times_last_answer: u32,
}

const WANTED: Pause = Pause { least: Duration::from_millis(100), times_last_answer: 4 };
const ROUTINE_SURVEY: Pause = Pause { least: Duration::from_secs(2), times_last_answer: 100 };
/// For tasks that no cap depends on, such as those of a framework that goes around the gate.
const UNHURRIED_TASKS: Pause = Pause { least: Duration::from_secs(4), times_last_answer: 300 };
/// It heals drift that leaves the totals right.
const ROUTINE_TASKS: Pause = Pause { least: Duration::from_secs(900), times_last_answer: 3000 };

/// The schedule, shared between the engine, which has wishes, and the poller.
#[derive(Default)]
pub(super) struct PollWishes {
    schedule: Mutex<PollSchedule>,
    changed: Notify,
}

impl PollWishes {
    pub(super) fn want(&self, wanted: Wanted) {
        self.schedule.lock().want(wanted);
        self.changed.notify_one();
    }

    /// Returns whether the poll that begins now is for the tasks too.
    pub(super) fn begin(&self, now: Instant) -> bool {
        let mut schedule = self.schedule.lock();
        let (_, with_tasks) = schedule.next(now);
        schedule.begin(with_tasks);
        with_tasks
    }

    pub(super) fn note(&self, with_tasks: bool, asked: Instant) {
        self.schedule.lock().note(with_tasks, asked, Instant::now());
    }

    pub(super) async fn next_poll(&self) {
        loop {
            let (due, _) = self.schedule.lock().next(Instant::now());
            tokio::select! {
                biased;
                () = sleep_until(due.into()) => return,
                () = self.changed.notified() => {}
            }
        }
    }
}

#[derive(Default)]
struct PollSchedule {
    wanted: BTreeSet<Wanted>,
    survey: Option<Polled>,
    tasks: Option<Polled>,
}

#[derive(Clone, Copy)]
struct Polled {
    ended: Instant,
    /// How long the last two took.
    took: [Duration; 2],
}

impl Polled {
    /// One slow answer may have been a stall, and says nothing of the cluster's size.
    fn after(self, pause: &Pause) -> Instant {
        self.ended + pause.least.max(self.took[0].min(self.took[1]) * pause.times_last_answer)
    }
}

impl PollSchedule {
    fn note(&mut self, with_tasks: bool, asked: Instant, now: Instant) {
        let last = if with_tasks { &mut self.tasks } else { &mut self.survey };
        let before = last.map_or(Duration::ZERO, |last| last.took[0]);
        *last = Some(Polled { ended: now, took: [now - asked, before] });
    }

    fn want(&mut self, wanted: Wanted) {
        self.wanted.insert(wanted);
    }

    /// The poll that begins now meets the wishes so far.
    fn begin(&mut self, with_tasks: bool) {
        self.wanted.retain(|wanted| !with_tasks && *wanted != Wanted::Survey);
    }

    /// When the next poll is due, and whether it is for the tasks too.
    fn next(&self, now: Instant) -> (Instant, bool) {
        let Some(tasks) = self.tasks else { return (now, true) };
        if self.wanted.contains(&Wanted::Tasks) {
            return (tasks.after(&WANTED), true);
        }
        let pause = |wanted, if_so, routine| if self.wanted.contains(&wanted) { if_so } else { routine };
        let for_tasks = tasks.after(pause(Wanted::TasksSometime, &UNHURRIED_TASKS, &ROUTINE_TASKS));
        let survey = self.survey.unwrap_or(Polled { took: [Duration::ZERO; 2], ..tasks });
        let survey = Polled { ended: survey.ended.max(tasks.ended), ..survey };
        let for_survey = survey.after(pause(Wanted::Survey, &WANTED, &ROUTINE_SURVEY));
        (for_tasks.min(for_survey), for_tasks <= for_survey)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds after which GET_STATE is asked for in an hour, where it takes 1 s and a survey 50 ms.
    fn task_polls(wanted: Option<Wanted>) -> Vec<u64> {
        let mut schedule = PollSchedule::default();
        let start = Instant::now();
        let mut now = start;
        let mut polls = Vec::new();
        while now < start + Duration::from_secs(3600) {
            let (asked, with_tasks) = schedule.next(now);
            schedule.begin(with_tasks);
            now = asked.max(now) + Duration::from_millis(if with_tasks { 1000 } else { 50 });
            schedule.note(with_tasks, asked, now);
            if let Some(wanted) = &wanted {
                schedule.want(*wanted);
            }
            if with_tasks {
                polls.push((asked - start).as_secs());
            }
        }
        polls
    }

    #[test]
    fn tasks_are_read_rarely_unless_a_cap_depends_on_them() {
        assert_eq!(task_polls(None), [0, 901]);
        assert_eq!(task_polls(Some(Wanted::Survey)), [0, 901]);
        assert_eq!(task_polls(Some(Wanted::TasksSometime))[..4], [0, 5, 306, 607]);
        assert_eq!(task_polls(Some(Wanted::Tasks))[..4], [0, 1, 6, 11]);
    }
}
