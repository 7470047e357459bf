//! The figures of one run, recorded or replayed. All runs are measured in the same way.

use serde::Serialize;

use super::ceilings::Ceilings;
use super::timeline::Timeline;
use super::workload::{Outcome, Workload};
use crate::model::{Mode, Quantities, ResourceTime, Scalar};
use crate::policy::{GroupPath, Policy};

/// As a part of the stretch, and in seconds.
const LONGEST_WARM_UP: (f64, f64) = (0.25, 60.0);

/// A framework or a group. `jobs` are positions in the workload.
pub(super) struct Party {
    pub name: String,
    pub id: Option<String>,
    pub group: Option<GroupPath>,
    pub jobs: Vec<usize>,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Figures {
    pub mean: Quantities,
    pub peak: Quantities,
    /// These two are summed over its frameworks.
    pub waiting_seconds: f64,
    pub at_limit_seconds: f64,
    pub preempted: u64,
    /// The largest part of its budget that this stretch spends, if it has one.
    pub budget_spent: Option<f64>,
    #[serde(skip)]
    pub(super) timeline: Timeline,
}

pub(super) fn measure(
    outcome: &Outcome,
    parties: &[Party],
    (workload, cluster): (&Workload, &Quantities),
    (policy, switch): (&Policy, Option<Mode>),
) -> Vec<Figures> {
    let mut parties_of = vec![Vec::new(); workload.jobs.len()];
    for (index, party) in parties.iter().enumerate() {
        party.jobs.iter().for_each(|job| parties_of[*job].push(index));
    }
    let mut figures = vec![Figures::default(); parties.len()];
    let mut used = vec![ResourceTime::default(); parties.len()];
    let measured = warm_up(workload)..workload.seconds;
    let mut means = used.clone();
    for task in &outcome.tasks {
        let part = (task.during.end - task.during.start.max(measured.start)).max(0.0)
            / (measured.end - measured.start);
        for party in &parties_of[task.job] {
            means[*party].accrue(&task.shape, part);
            used[*party].accrue(&task.shape, task.during.end - task.during.start);
            figures[*party].preempted += u64::from(task.is_preempted);
            figures[*party]
                .timeline
                .add(&task.shape, task.during.start / workload.seconds..task.during.end / workload.seconds);
        }
    }
    for wait in &outcome.waits {
        parties_of[wait.job]
            .iter()
            .for_each(|party| figures[*party].waiting_seconds += wait.during.end - wait.during.start);
    }

    let changes = outcome.changes();
    let mut levels = vec![Quantities::default(); parties.len()];
    for (_, is_start, task) in &changes {
        let task = &outcome.tasks[*task];
        for party in &parties_of[task.job] {
            let level = std::mem::take(&mut levels[*party]);
            levels[*party] = if *is_start { level + &task.shape } else { level - &task.shape };
            figures[*party].peak = figures[*party].peak.max(&levels[*party]);
        }
    }
    for (job, seconds) in Ceilings::new(workload, cluster, policy, switch)
        .time_at_limits(outcome, &changes)
        .into_iter()
        .enumerate()
    {
        parties_of[job].iter().for_each(|party| figures[*party].at_limit_seconds += seconds);
    }
    for (((figures, party), used), mean) in figures.iter_mut().zip(parties).zip(used).zip(means) {
        figures.peak = cluster.map(|name, _| figures.peak.get(name));
        figures.mean = cluster.map(|name, _| Scalar::from_f64(mean.get(name)));
        let budget = party.group.as_ref().and_then(|group| policy.group(group).budget);
        figures.budget_spent = budget.and_then(|budget| Some(budget.most_spent(&used)?.1));
    }
    figures
}

/// Until the tasks that were about to end at the start have done so. Means leave this out, so that a short forecast
/// is not mostly about how the old state drains.
fn warm_up(workload: &Workload) -> f64 {
    let longest = (LONGEST_WARM_UP.0 * workload.seconds).min(LONGEST_WARM_UP.1);
    let rests = workload.jobs.iter().flat_map(|job| &job.running).map(|(_, work)| work.seconds);
    rests.filter(|rest| *rest <= longest).fold(0.0, f64::max)
}
