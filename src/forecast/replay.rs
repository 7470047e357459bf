//! Runs a workload through the engine and the simulated master, in virtual time. Messages take no time on their way.

mod player;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::sparing::Sparing;
use super::workload::{Outcome, Workload};
use crate::engine::{
    self, Effect, Engine, Input, SessionId, SessionInput, Teardown, Tuning, Verdict, Wanted,
};
use crate::model::{
    AgentId, FrameworkId, FrameworkInfo, IndexMap, Mode, Progress, Quantities, Registration, Request, View,
};
use crate::policy::Policy;
use crate::sim::cluster::{Cluster, Notice};
use crate::sim::driver::Driver;
use crate::sim::front::{Call, Front, rewrite, view_of};
use player::Player;

/// Whatever its length, a replay has about so many tallies, and at most as many snapshots.
const MOST_TICKS: f64 = 2000.0;
const MOST_POURINGS: f64 = 50_000.0;
const SHORTEST_TICK: f64 = 0.5;
const MOST_TRIED_AGENTS: usize = 1000;
/// A replay may launch each recorded task twice, and so many more. A framework with demand without limit would
/// otherwise fill a large cluster for as long as the stretch lasts.
const MOST_EXTRA_TASKS: f64 = 400_000.0;
/// So many moments in which something is due take about as long as one task.
const MOMENTS_FOR_A_TASK: f64 = 20.0;

/// The replay would take too long.
#[derive(Debug)]
pub(crate) struct TooLong {
    /// About how long a stretch could be replayed.
    pub affordable_seconds: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    AgentJoins(usize),
    AgentRetires(usize),
    JobJoins(usize),
    /// It has new work, or may be done.
    JobChanges(usize),
    Tick,
}

struct Replay<'w> {
    workload: &'w Workload,
    front: Front,
    policy: Policy,
    cluster: Cluster,
    players: Vec<Player<'w>>,
    by_id: IndexMap<FrameworkId, usize>,
    by_session: BTreeMap<SessionId, usize>,
    events: BTreeSet<(Instant, Event)>,
    /// The players that may have a call to make.
    may_call: VecDeque<usize>,
    wanted: Option<Wanted>,
    outcome: Outcome,
    started: Instant,
    now: Instant,
}

/// `progress` hears how far it has got, from 0 to 1. The same workload and policy give the same outcome.
pub(crate) fn replay(
    workload: &Workload,
    policy: &Policy,
    switch: Option<Mode>,
    progress: &dyn Fn(f64),
) -> Result<Outcome, TooLong> {
    let mut replay = Replay::new(workload, policy);
    replay.handle(Input::Clock(workload.start));
    replay.handle(Input::ModeSwitch(switch));
    replay.begin();
    let end = replay.at(workload.seconds);
    let planned: usize = workload.jobs.iter().map(|job| job.running.len() + job.work.len()).sum();
    let mut moments = 0.0;
    while let Some(next) = Some(replay.next_moment()).filter(|next| *next < end) {
        replay.move_to(next, progress);
        moments += 1.0;
        let extra = replay.cluster.spent.tasks as f64 + moments / MOMENTS_FOR_A_TASK - 2.0 * planned as f64;
        // It gives up as soon as the pace is clear.
        if extra > MOST_EXTRA_TASKS * (replay.elapsed() / workload.seconds).max(0.1) {
            return Err(TooLong { affordable_seconds: replay.elapsed() * MOST_EXTRA_TASKS / extra });
        }
    }
    for player in &mut replay.players {
        player.end(workload.seconds, &mut replay.outcome);
    }
    Ok(replay.outcome)
}

impl<'w> Replay<'w> {
    fn new(workload: &'w Workload, policy: &Policy) -> Self {
        let now = Instant::now();
        let policy = policy.as_of(workload.start);
        let mut cluster = Cluster::new(&[], 0, now);
        let sparing = Sparing::for_replay(
            least_task(workload),
            workload.seconds,
            workload.jobs.len(),
            workload.agents.len(),
        );
        let plans = workload.jobs.iter().enumerate();
        let players = Vec::from_iter(plans.map(|(job, plan)| Player::new(job, plan, sparing.is_none())));
        if let Some(sparing) = sparing {
            cluster.rationing = Some(Box::new(sparing));
        }
        let tuning = Tuning {
            quiet_round: Duration::from_secs_f64(workload.seconds / MOST_TICKS),
            shortest_round: Duration::from_secs_f64(workload.seconds / MOST_POURINGS),
            ..Tuning::default()
        };
        Self {
            workload,
            front: Front::new(Engine::tuned(policy.clone(), tuning, now)),
            policy,
            cluster,
            by_id: players.iter().map(|player| player.id.clone()).zip(0..).collect(),
            players,
            by_session: BTreeMap::new(),
            events: BTreeSet::new(),
            may_call: VecDeque::new(),
            wanted: None,
            outcome: Outcome::default(),
            started: now,
            now,
        }
    }

    /// Sets the cluster up as it was at the start, and plans what comes later.
    fn begin(&mut self) {
        for (index, agent) in self.workload.agents.iter().enumerate() {
            self.plan(agent.present.start, Event::AgentJoins(index));
            self.plan(agent.present.end, Event::AgentRetires(index));
        }
        for (index, job) in self.workload.jobs.iter().enumerate() {
            self.plan(job.present.start, Event::JobJoins(index));
        }
        while let Some((_, event)) = self.events.first().copied().filter(|(at, _)| *at == self.started) {
            self.events.pop_first();
            self.take(event);
        }
        self.place_running();
        self.offer_the_rest_to_hoarders();
        self.wanted = Some(Wanted::Tasks);
        self.take(Event::Tick);
        self.run_until_quiet();
    }

    /// Puts each task where it really was. The others fill the agents in turn, and what finds no room waits.
    fn place_running(&mut self) {
        let mut unplaced = Vec::new();
        for (job, plan) in self.workload.jobs.iter().enumerate() {
            for (agent, work) in &plan.running {
                if !agent
                    .is_some_and(|agent| self.players[job].place(work, &agent_id(agent), &mut self.cluster))
                {
                    unplaced.push((job, work));
                }
            }
        }
        let mut agents = VecDeque::from_iter(self.cluster.agents.keys().cloned());
        for (job, work) in unplaced {
            let player = &mut self.players[job];
            match agents
                .iter()
                .take(MOST_TRIED_AGENTS)
                .position(|agent| player.place(work, agent, &mut self.cluster))
            {
                Some(skipped) => agents.rotate_left(skipped),
                None => player.put_first(work),
            }
        }
    }

    /// What was free at the start had long gone to them, since they never give an offer back.
    fn offer_the_rest_to_hoarders(&mut self) {
        let present =
            self.workload.jobs.iter().zip(&self.players).filter(|(job, _)| job.present.start <= 0.0);
        let (hoarders, others): (Vec<_>, Vec<_>) = present.partition(|(job, _)| job.hoards);
        if hoarders.is_empty() {
            return;
        }
        for (_, other) in &others {
            self.cluster.call(&other.id, Request::Suppress(Vec::new()));
        }
        self.cluster.advance(self.now);
        for (_, other) in &others {
            self.cluster.call(&other.id, Request::Revive(Vec::new()));
        }
    }

    fn next_moment(&self) -> Instant {
        let due = [self.events.first().map(|(at, _)| *at), self.front.engine.poll_timeout()];
        // Time must pass, also for a deadline that stays.
        due.into_iter()
            .flatten()
            .fold(self.cluster.next_deadline(), Instant::min)
            .max(self.now + Duration::from_micros(100))
    }

    fn move_to(&mut self, now: Instant, progress: &dyn Fn(f64)) {
        self.now = now;
        self.cluster.advance(now);
        if self.front.engine.poll_timeout().is_some_and(|due| due <= now) {
            self.handle(Input::Timeout);
        }
        while let Some((_, event)) = self.events.first().copied().filter(|(at, _)| *at <= now) {
            self.events.pop_first();
            self.take(event);
            if event == Event::Tick {
                progress(self.elapsed() / self.workload.seconds);
            }
        }
        self.run_until_quiet();
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::AgentJoins(index) => {
                let agent = &self.workload.agents[index];
                self.cluster.add_agent(agent_id(index), agent.host.clone(), agent.total.clone());
                self.want(Wanted::Survey);
            }
            Event::AgentRetires(index) => {
                self.cluster.retire_agent(&agent_id(index));
                self.want(Wanted::Survey);
            }
            Event::JobJoins(job) => self.subscribe(job),
            Event::JobChanges(job) => {
                let time = self.elapsed();
                if let Some(next) = self.players[job].take_new_work(time) {
                    self.plan(next, event);
                }
                self.may_call.push_back(job);
            }
            Event::Tick => self.tick(),
        }
    }

    fn subscribe(&mut self, job: usize) {
        let plan = &self.workload.jobs[job];
        let id = self.players[job].id.clone();
        self.cluster.subscribe(Registration { info: plan.info.clone(), ..Registration::default() });
        if !plan.is_bypassing {
            let registration = Registration {
                info: FrameworkInfo { id: None, ..plan.info.clone() },
                ..Registration::default()
            };
            let session = self.front.subscribe(self.now, &id, registration);
            self.by_session.insert(session, job);
            self.players[job].session = Some(session);
        }
        self.take(Event::JobChanges(job));
    }

    /// What the gate does by its own timers.
    fn tick(&mut self) {
        let time = self.workload.start + self.elapsed();
        self.handle(Input::Clock(time));
        if self.policy.is_outdated_at(time) {
            self.policy = self.policy.as_of(time);
            self.handle(Input::Policy(self.policy.clone().into()));
        }
        if self.workload.jobs.iter().any(|job| job.is_bypassing) {
            self.want(Wanted::Tasks);
        }
        if let Some(wanted) = self.wanted.take() {
            self.handle(Input::SnapshotRequested);
            self.handle(Input::Snapshot(Some(self.cluster.snapshot(wanted == Wanted::Survey).into())));
        }
        self.handle(Input::Tally { with_checkpoint: false });
        while self.front.engine.has_pending_work() {
            self.handle(Input::Work);
        }
        self.plan(self.elapsed() + SHORTEST_TICK.max(self.workload.seconds / MOST_TICKS), Event::Tick);
    }

    fn show(&mut self, job: usize, views: Vec<View>) {
        self.players[job].answer(&views);
        self.may_call.push_back(job);
    }

    /// What the master gets of the request, if anything.
    fn pass_gate(&mut self, session: Option<SessionId>, request: Request) -> Option<Request> {
        let Some(session) = session else { return Some(request) };
        match self.front.request(self.now, session, &request) {
            Verdict::Forward(changes) => Some(rewrite(request, changes)),
            _ => None,
        }
    }

    fn handle(&mut self, input: Input) {
        self.front.engine.handle(self.now, input);
    }

    fn want(&mut self, wanted: Wanted) {
        self.wanted = self.wanted.max(Some(wanted));
    }

    fn plan(&mut self, time: f64, event: Event) {
        if time < self.workload.seconds {
            self.events.insert((self.at(time), event));
        }
    }

    fn at(&self, time: f64) -> Instant {
        self.started + Duration::from_secs_f64(time.max(0.0))
    }

    fn elapsed(&self) -> f64 {
        (self.now - self.started).as_secs_f64()
    }
}

impl Driver for Replay<'_> {
    fn front(&mut self) -> &mut Front {
        &mut self.front
    }

    fn cluster(&mut self) -> &mut Cluster {
        &mut self.cluster
    }

    fn next_caller(&mut self) -> Option<usize> {
        self.may_call.pop_front()
    }

    /// Makes the next call of the gate in the job's name, or else of the job itself.
    fn make_call(&mut self, job: usize) {
        let session = self.players[job].session;
        let time = self.elapsed();
        let call = match session.and_then(|session| self.front.engine.ask(self.now).next_call(session)) {
            Some(own) => self.front.for_master(own),
            None => {
                let player = &mut self.players[job];
                let request = player.next_request(time, &mut self.outcome);
                if let Some(rationing) = &mut self.cluster.rationing {
                    rationing.set_most_offers(&player.id, player.most_offers());
                }
                let Some(request) = request else { return };
                let Some(request) = self.pass_gate(session, request) else {
                    return self.may_call.push_back(job);
                };
                Some(Call::Request(request))
            }
        };
        let player = &mut self.players[job];
        match call {
            Some(Call::Request(request)) => self.cluster.call(&player.id, request),
            Some(Call::Kill(task)) => {
                player.note_kill(&task);
                self.cluster.kill(&player.id, &task);
            }
            None => {}
        }
        if let Some(session) = session {
            self.handle(Input::Session(session, SessionInput::CallCompleted(engine::Outcome::Taken)));
        }
        self.may_call.push_back(job);
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Show(session, views) => self.show(self.by_session[&session], views),
            Effect::ShowTrial(session, trial) => self.show(self.by_session[&session], vec![view_of(*trial)]),
            Effect::TaskFailed(session, failed) => {
                let job = self.by_session[&session];
                let time = self.elapsed();
                self.players[job].hear(&failed.task, Progress::Rejected, time, &mut self.outcome);
                self.may_call.push_back(job);
            }
            Effect::TearDown(Teardown { framework, departure, .. }) => {
                let time = self.elapsed();
                self.players[self.by_id[&framework]].end(time, &mut self.outcome);
                self.cluster.remove(&framework);
                self.handle(Input::TornDown(framework, departure));
            }
            Effect::CallReady(session) => self.may_call.push_back(self.by_session[&session]),
            Effect::SnapshotWanted(wanted) => self.want(wanted),
            _ => {}
        }
    }

    fn notify(&mut self, id: &FrameworkId, notice: Notice) {
        let job = self.by_id[id];
        if let Notice::Update(update) = &notice {
            let time = self.elapsed();
            self.players[job].hear(&update.task, update.progress, time, &mut self.outcome);
            if update.progress != Progress::Live {
                self.may_call.push_back(job);
            }
        }
        match (notice, self.players[job].session) {
            (Notice::Removed, _) => self.players[job].session = None,
            (notice, Some(session)) => self.front.hear(self.now, session, notice),
            (Notice::Offers(offers), None) => {
                self.show(job, offers.into_iter().map(|offer| View::whole(&offer.into())).collect());
            }
            (Notice::Update(_), None) => {}
        }
    }
}

fn agent_id(index: usize) -> AgentId {
    format!("agent{index}").as_str().into()
}

/// The least of each resource that any task has.
fn least_task(workload: &Workload) -> Quantities {
    let shapes = workload.jobs.iter().flat_map(|job| {
        let backlog = job.backlog.iter().flat_map(|(_, backlog)| backlog);
        job.running
            .iter()
            .map(|(_, work)| work)
            .chain(job.work.iter().map(|(_, work)| work))
            .chain(backlog)
            .map(|work| player::least_for(job, work))
    });
    shapes.reduce(|least, shape| least.map(|name, amount| amount.min(shape.get(name)))).unwrap_or_default()
}
