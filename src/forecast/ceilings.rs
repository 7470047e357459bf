//! For how long frameworks were held at a limit in one run.

use std::collections::BTreeMap;

use super::workload::{Outcome, PlannedJob, Workload};
use crate::model::{Mode, Name, Quantities, Scalar};
use crate::policy::{GroupPath, Policy};

const SAMPLES: usize = 2000;

/// The limits of each framework, group and user under a policy.
pub(super) struct Ceilings<'a> {
    workload: &'a Workload,
    cluster: &'a Quantities,
    policy: Policy,
    /// For each job, the positions of those that hold for it.
    of_job: Vec<Vec<usize>>,
    owners: Vec<Owner>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Job(usize),
    Group(GroupPath),
    User(String),
}

impl<'a> Ceilings<'a> {
    pub(super) fn new(
        workload: &'a Workload,
        cluster: &'a Quantities,
        policy: &Policy,
        switch: Option<Mode>,
    ) -> Self {
        let mut positions = BTreeMap::new();
        let mut owners = Vec::new();
        let mut of_job = Vec::new();
        for (index, job) in workload.jobs.iter().enumerate() {
            let settings = policy.settings_for(&job.info);
            let is_enforced = !job.is_bypassing && switch.unwrap_or(settings.mode) == Mode::Enforce;
            if !is_enforced {
                of_job.push(Vec::new());
                continue;
            }
            let groups = Vec::from_iter(settings.group_of(&job.info).lineage().map(Owner::Group));
            let own = [Owner::Job(index), Owner::User(job.info.user.clone())].into_iter().chain(groups);
            let own = own.map(|owner| {
                *positions.entry(owner).or_insert_with_key(|owner| {
                    owners.push(owner.clone());
                    owners.len() - 1
                })
            });
            of_job.push(own.collect());
        }
        Self { workload, cluster, policy: policy.as_of(workload.start), of_job, owners }
    }

    fn limits(&self) -> Vec<Quantities> {
        let limits = self.owners.iter().map(|owner| match owner {
            Owner::Job(job) => self.policy.limits_for(&self.workload.jobs[*job].info, self.cluster),
            Owner::Group(path) => self.policy.group(path).limits.resolve(self.cluster),
            Owner::User(name) => self.policy.user(name).unwrap_or_default().limits.resolve(self.cluster),
        });
        limits.collect()
    }

    /// For each job, the seconds in which it was waiting and another task like its last would have passed a limit.
    pub(super) fn time_at_limits(mut self, outcome: &Outcome, changes: &[(f64, bool, usize)]) -> Vec<f64> {
        let step = self.workload.seconds / SAMPLES as f64;
        let jobs = &self.workload.jobs;
        let mut waiting = vec![Vec::new(); SAMPLES];
        for wait in &outcome.waits {
            let [from, to] = [wait.during.start, wait.during.end]
                .map(|time| ((time / step - 0.5).ceil() as usize).min(SAMPLES));
            waiting[from.min(to)..to].iter_mut().for_each(|jobs| jobs.push(wait.job));
        }
        let counted = |shape: &Quantities| shape.clone() + &Quantities::of(Name::Tasks, Scalar::ONE);
        let first = |job: &PlannedJob| {
            let backlog = job.backlog.as_ref().and_then(|(_, backlog)| backlog.first());
            let work = job.work.first().map(|(_, work)| work).or(backlog);
            work.map(|work| counted(&work.shape)).unwrap_or_default()
        };
        let mut next_tasks = Vec::from_iter(jobs.iter().map(first));
        let mut seconds = vec![0.0; jobs.len()];
        let mut limits = self.limits();
        let mut used = vec![Quantities::default(); self.owners.len()];
        let mut changes = changes.iter().peekable();
        for (sample, waiting) in waiting.into_iter().enumerate() {
            let time = (sample as f64 + 0.5) * step;
            if self.policy.is_outdated_at(self.workload.start + time) {
                self.policy = self.policy.as_of(self.workload.start + time);
                limits = self.limits();
            }
            while let Some((_, is_start, task)) = changes.next_if(|(at, ..)| *at <= time) {
                let job = outcome.tasks[*task].job;
                let amounts = counted(&outcome.tasks[*task].shape);
                for owner in &self.of_job[job] {
                    if *is_start { used[*owner] += &amounts } else { used[*owner] -= &amounts }
                }
                next_tasks[job] = amounts;
            }
            for job in waiting {
                let is_full =
                    |owner: &usize| !(used[*owner].clone() + &next_tasks[job]).is_within(&limits[*owner]);
                seconds[job] += if self.of_job[job].iter().any(is_full) { step } else { 0.0 };
            }
        }
        seconds
    }
}
