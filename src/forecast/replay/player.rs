//! A framework in a replay. It launches its work in order, and turns down other offers as the real one did.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::engine::SessionId;
use crate::forecast::workload::{Outcome, PlannedJob, Ran, Waited, Work};
use crate::model::{
    Action, AgentId, FrameworkId, Habits, Name, OfferResponse, Operation, Progress, Quantities, Request,
    Resource, Scalar, Task, TaskId, View,
};
use crate::sim::cluster::Cluster;
use crate::sim::job::timed_task_id;

/// In seconds. The gate's default for `max_refuse`.
const LONGEST_FILTER: f64 = 600.0;
/// How far down its queue it looks for a task that fits.
const LOOK_AHEAD: usize = 8;
/// So that tasks which take nothing cannot fill an offer without end.
const MOST_IN_A_LAUNCH: usize = 1000;

pub(super) struct Player<'w> {
    pub id: FrameworkId,
    pub session: Option<SessionId>,
    job: usize,
    plan: &'w PlannedJob,
    habits: Habits,
    /// How much of the plan's work has become ready, and how much of its backlog has been taken.
    released: usize,
    repeated: Option<usize>,
    queue: VecDeque<Work>,
    launched: u64,
    tasks: BTreeMap<TaskId, Launch>,
    answers: VecDeque<Request>,
    had_work: bool,
    has_left: bool,
    has_ended: bool,
    waiting_since: Option<f64>,
}

struct Launch {
    work: Work,
    started: Option<f64>,
    is_killed: bool,
}

impl<'w> Player<'w> {
    /// Without `keeps_habits`, it asks for offers only while it has work, which saves a long replay most offers.
    /// A hoarder keeps its habits in any case.
    pub(super) fn new(job: usize, plan: &'w PlannedJob, keeps_habits: bool) -> Self {
        let thrifty = Habits { suppresses: true, ..Habits::default() };
        let habits = match plan.habits {
            _ if plan.hoards => plan.habits.unwrap_or_default(),
            Some(habits) if keeps_habits => habits,
            _ => thrifty,
        };
        Self {
            habits,
            id: plan.info.id.clone().unwrap_or_default(),
            session: None,
            job,
            plan,
            released: 0,
            repeated: None,
            queue: VecDeque::new(),
            launched: 0,
            tasks: BTreeMap::new(),
            answers: VecDeque::new(),
            had_work: true,
            has_left: false,
            has_ended: false,
            waiting_since: None,
        }
    }

    /// Returns whether the agent had room for it.
    pub(super) fn place(&mut self, work: &Work, agent: &AgentId, cluster: &mut Cluster) -> bool {
        let fits = cluster.agents.get(agent).is_some_and(|agent| agent.free.contains(&work.shape));
        if fits {
            let task = self.launch(work.clone(), agent);
            cluster.place(&self.id, &task);
            self.tasks.entry(task.id).and_modify(|launch| launch.started = Some(0.0));
        }
        fits
    }

    pub(super) fn put_first(&mut self, work: &Work) {
        self.queue.push_front(work.clone());
    }

    /// Returns when it next has something new.
    pub(super) fn take_new_work(&mut self, time: f64) -> Option<f64> {
        // An instant counts nanoseconds.
        let is_due = |moment: f64| moment <= time + 1.0e-6;
        while let Some((_, work)) = self.plan.work.get(self.released).filter(|(ready, _)| is_due(*ready)) {
            self.queue.push_back(work.clone());
            self.released += 1;
        }
        let backlog = self.plan.backlog.as_ref().map(|(from, _)| *from);
        if backlog.is_some_and(is_due) {
            self.repeated.get_or_insert(0);
        }
        let next = [
            self.plan.work.get(self.released).map(|(ready, _)| *ready),
            backlog,
            Some(self.plan.present.end),
        ];
        next.into_iter().flatten().filter(|moment| !is_due(*moment)).reduce(f64::min)
    }

    pub(super) fn most_offers(&self) -> usize {
        if self.repeated.is_some() || self.plan.hoards { usize::MAX } else { self.queue.len() }
    }

    pub(super) fn answer(&mut self, views: &[View]) {
        let refuse = Duration::from_secs_f64(self.habits.refuse_seconds.clamp(0.0, LONGEST_FILTER));
        let mut declined = Vec::new();
        for view in views {
            let mut left = view.quantities().clone();
            let mut tasks = Vec::new();
            while tasks.len() < MOST_IN_A_LAUNCH
                && let Some(work) = self.next_that_fits(&left)
            {
                left -= &work.shape;
                tasks.push(self.launch(work, &view.offer.agent));
            }
            if tasks.is_empty() {
                declined.push(view.offer.id.clone());
                continue;
            }
            let offers = vec![view.offer.id.clone()];
            let operations = vec![Operation { id: None, action: Action::Launch(tasks) }];
            self.answers.push_back(Request::Respond(OfferResponse {
                offers,
                operations,
                refuse,
                ..OfferResponse::default()
            }));
        }
        if !declined.is_empty() && !self.plan.hoards {
            self.answers.push_back(Request::Respond(OfferResponse {
                offers: declined,
                refuse,
                ..OfferResponse::default()
            }));
        }
    }

    pub(super) fn next_request(&mut self, time: f64, outcome: &mut Outcome) -> Option<Request> {
        if self.has_ended {
            return None;
        }
        let has_work = self.repeated.is_some() || !self.queue.is_empty();
        if has_work {
            self.waiting_since.get_or_insert(time);
        } else {
            outcome
                .waits
                .extend(self.waiting_since.take().map(|since| Waited { job: self.job, during: since..time }));
        }
        if let Some(answer) = self.answers.pop_front() {
            return Some(answer);
        }
        let is_done = !has_work && self.tasks.is_empty() && self.released == self.plan.work.len();
        if is_done && time + 1.0e-6 >= self.plan.present.end {
            return (!std::mem::replace(&mut self.has_left, true)).then_some(Request::Teardown);
        }
        match (std::mem::replace(&mut self.had_work, has_work), has_work) {
            (false, true) if self.habits.suppresses || self.habits.revives => {
                Some(Request::Revive(Vec::new()))
            }
            (true, false) if self.habits.suppresses => Some(Request::Suppress(Vec::new())),
            _ => None,
        }
    }

    pub(super) fn note_kill(&mut self, task: &TaskId) {
        self.tasks.entry(task.clone()).and_modify(|launch| launch.is_killed = true);
    }

    /// A task that is turned down or killed is done again from its start.
    pub(super) fn hear(&mut self, task: &TaskId, progress: Progress, time: f64, outcome: &mut Outcome) {
        if progress == Progress::Live {
            self.tasks.entry(task.clone()).and_modify(|launch| _ = launch.started.get_or_insert(time));
            return;
        }
        let Some(launch) = self.tasks.remove(task) else { return };
        outcome.tasks.extend(launch.ran_until(time, self.job));
        if launch.is_killed || launch.started.is_none() {
            self.queue.push_front(launch.work);
        }
    }

    /// The replay is over, or the gate has torn the job down. It does none of its remaining work.
    pub(super) fn end(&mut self, time: f64, outcome: &mut Outcome) {
        outcome.tasks.extend(self.tasks.values().filter_map(|launch| launch.ran_until(time, self.job)));
        outcome
            .waits
            .extend(self.waiting_since.take().map(|since| Waited { job: self.job, during: since..time }));
        self.tasks.clear();
        self.has_ended = true;
    }

    fn next_that_fits(&mut self, room: &Quantities) -> Option<Work> {
        if let Some(((_, backlog), taken)) = self.plan.backlog.as_ref().zip(self.repeated.as_mut())
            && self.queue.is_empty()
        {
            self.queue.extend(backlog.iter().cycle().nth(*taken % backlog.len().max(1)).cloned());
            *taken += 1;
        }
        let position =
            self.queue.iter().take(LOOK_AHEAD).position(|work| room.contains(&least_for(self.plan, work)))?;
        let wanted = self.queue[position].shape.get(&Name::Cpus);
        let free = room.get(&Name::Cpus);
        if wanted <= free {
            return self.queue.remove(position);
        }
        let mut part = self.queue[position].clone();
        part.shape.set(&Name::Cpus, free.floor());
        self.queue[position].shape.set(&Name::Cpus, wanted - free.floor());
        Some(part)
    }

    fn launch(&mut self, work: Work, agent: &AgentId) -> Task {
        self.launched += 1;
        let id = timed_task_id(self.launched, Duration::try_from_secs_f64(work.seconds).ok());
        let task = Task {
            id: id.clone(),
            agent: agent.clone(),
            resources: Resource::list(&work.shape),
            is_spark_executor: self.plan.is_elastic,
            ..Task::default()
        };
        self.tasks.insert(id, Launch { work, started: None, is_killed: false });
        task
    }
}

impl Launch {
    fn ran_until(&self, time: f64, job: usize) -> Option<Ran> {
        Some(Ran {
            job,
            during: self.started?..time,
            shape: self.work.shape.clone(),
            is_preempted: self.is_killed,
        })
    }
}

/// The smallest offer that the job would start the work on.
pub(super) fn least_for(job: &PlannedJob, work: &Work) -> Quantities {
    if job.is_elastic {
        work.shape.within(&Quantities::of(Name::Cpus, Scalar::ONE))
    } else {
        work.shape.clone()
    }
}
