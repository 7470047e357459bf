//! Turns what frameworks did into the work that they had. `docs/whatif.md` says what is assumed, and why.

use std::collections::VecDeque;

use super::traffic::{History, RecordedTask, Stretch, Traffic};
use super::workload::{Outcome, PlannedJob, Ran, Waited, Work, Workload};
use crate::model::{Ending, Role};

/// As a part of the stretch. One that has wanted more for so long at the end is taken to have work without limit.
const LASTING_DEMAND: f64 = 0.1;
const MOST_IN_A_BACKLOG: usize = 1000;

/// Also returns what really happened.
pub(super) fn infer(traffic: Traffic) -> (Workload, Outcome) {
    let Traffic { start, seconds, agents, frameworks, .. } = traffic;
    let mut jobs = Vec::new();
    let mut recorded = Outcome::default();
    let usual = usual_task(&frameworks, seconds);
    for (job, history) in frameworks.into_iter().enumerate() {
        jobs.push(plan(&history, seconds, usual.as_ref()));
        let during = |stretch: &Stretch| stretch.since.max(0.0)..stretch.until;
        recorded.waits.extend(history.demands.iter().map(|demand| Waited { job, during: during(demand) }));
        recorded.tasks.extend(history.tasks.into_iter().map(|RecordedTask { stretch, shape, .. }| Ran {
            job,
            during: during(&stretch),
            shape,
            is_preempted: stretch.ending == Ending::Preempted,
        }));
    }
    (Workload { start, seconds, agents, jobs }, recorded)
}

fn plan(history: &History, seconds: f64, usual: Option<&Work>) -> PlannedJob {
    let History { identity, present, tasks, demands } = history;
    let mut job = PlannedJob {
        info: identity.info(),
        is_bypassing: identity.is_bypassing,
        is_elastic: identity.is_elastic,
        habits: identity.habits,
        hoards: identity.hoards,
        present: present.since.max(0.0)..if present.until < seconds { present.until } else { f64::INFINITY },
        ..PlannedJob::default()
    };
    if job.info.roles.is_empty() {
        job.info.roles.push(Role::DEFAULT.into());
    }
    let lengths = known_lengths(history);
    let whole = |RecordedTask { stretch, shape, .. }: &RecordedTask| Work {
        shape: shape.clone(),
        seconds: length_of(stretch, &lengths, seconds),
    };
    // The next launch after a preemption does that task's work again.
    let mut to_redo = VecDeque::<&RecordedTask>::new();
    for task in tasks {
        if task.stretch.ending == Ending::Preempted {
            to_redo.push_back(task);
            continue;
        }
        let first_try = to_redo.pop_front_if(|lost| lost.stretch.until <= task.stretch.since).unwrap_or(task);
        add(&mut job, first_try, whole(task), demands);
    }
    for lost in to_redo {
        add(&mut job, lost, Work { shape: lost.shape.clone(), seconds: f64::INFINITY }, demands);
    }
    job.work.sort_by(|one, other| one.0.total_cmp(&other.0));

    let last = demands
        .last()
        .filter(|last| last.until >= seconds && last.until - last.since >= LASTING_DEMAND * seconds);
    job.backlog = last.and_then(|last| {
        let own = Vec::from_iter(tasks.iter().rev().take(MOST_IN_A_BACKLOG).rev().map(whole));
        Some((last.since.max(0.0), if own.is_empty() { vec![usual?.clone()] } else { own }))
    });
    job
}

/// Work was ready when the demand began that it was launched in.
fn add(job: &mut PlannedJob, first_try: &RecordedTask, mut work: Work, demands: &[Stretch]) {
    let launched = first_try.stretch.since;
    if launched < 0.0 {
        work.seconds = (work.seconds + launched).max(0.0);
        return job.running.push((first_try.agent, work));
    }
    let demand = demands[..demands.partition_point(|demand| demand.since <= launched)].last();
    let ready = demand.filter(|demand| launched <= demand.until).map_or(launched, |demand| demand.since);
    job.work.push((ready.max(job.present.start), work));
}

/// Of its tasks that ended by themselves, in order.
fn known_lengths(history: &History) -> Vec<f64> {
    let ended =
        history.tasks.iter().map(|task| task.stretch).filter(|stretch| stretch.ending == Ending::Ended);
    let mut lengths = Vec::from_iter(ended.map(|stretch| stretch.until - stretch.since));
    lengths.sort_by(f64::total_cmp);
    lengths
}

/// A task that runs on at the end lasts as long as the middle one of those that lasted longer, or for good.
fn length_of(stretch: &Stretch, known: &[f64], seconds: f64) -> f64 {
    let so_far = stretch.until - stretch.since;
    if stretch.until < seconds && stretch.ending != Ending::Preempted {
        return so_far;
    }
    let longer = &known[known.partition_point(|length| *length < so_far)..];
    longer.get(longer.len() / 2).copied().unwrap_or(f64::INFINITY)
}

/// For a framework that never got to launch anything: a task of the framework that has launched most.
fn usual_task(frameworks: &[History], seconds: f64) -> Option<Work> {
    let busiest = frameworks.iter().max_by_key(|history| history.tasks.len())?;
    let RecordedTask { stretch, shape, .. } = busiest.tasks.get(busiest.tasks.len() / 2)?;
    Some(Work { shape: shape.clone(), seconds: length_of(stretch, &known_lengths(busiest), seconds) })
}
