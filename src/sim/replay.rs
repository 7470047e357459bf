//! Runs a workload through the engine and the simulated master, in virtual time. Messages take no time on their way.

mod player;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::calls::{Call, position_of, rewrite, source_at, view_of};
use super::cluster::{Cluster, Notice, Sparing};
use super::workload::{Outcome, Workload};
use crate::engine::{
    self, Effect, Engine, Input, NextCall, Reply, SessionId, SessionInput, Tuning, Verdict, Wanted,
};
use crate::model::{
    AgentId, FrameworkId, FrameworkInfo, IndexMap, Mode, OfferResponse, Progress, Quantities, Registration,
    Request, View,
};
use crate::policy::Policy;
use player::Player;

/// Whatever its length, a replay has about so many rounds of accounting, and at most as many snapshots.
const MOST_ROUNDS: f64 = 2000.0;
const MOST_POURINGS: f64 = 50_000.0;
const SHORTEST_ROUND: f64 = 0.5;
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
    JobStirs(usize),
    Round,
}

struct Replay<'w> {
    workload: &'w Workload,
    engine: Engine,
    policy: Policy,
    cluster: Cluster,
    players: Vec<Player<'w>>,
    by_id: IndexMap<FrameworkId, usize>,
    by_session: BTreeMap<SessionId, usize>,
    events: BTreeSet<(Instant, Event)>,
    /// The players that may have a call to make.
    may_call: VecDeque<usize>,
    held_calls: Vec<OfferResponse>,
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
    for player in replay.players {
        player.finish(workload.seconds, &mut replay.outcome);
    }
    Ok(replay.outcome)
}

impl<'w> Replay<'w> {
    fn new(workload: &'w Workload, policy: &Policy) -> Self {
        let (now, policy) = (Instant::now(), policy.as_of(workload.start));
        let mut cluster = Cluster::new(&[], 0, now);
        cluster.sparing = Sparing::for_replay(
            least_task(workload),
            workload.seconds,
            workload.jobs.len(),
            workload.agents.len(),
        );
        let players = Vec::from_iter(
            workload
                .jobs
                .iter()
                .enumerate()
                .map(|(job, plan)| Player::new(job, plan, cluster.sparing.is_none())),
        );
        let tuning = Tuning {
            quiet_round: Duration::from_secs_f64(workload.seconds / MOST_ROUNDS),
            shortest_round: Duration::from_secs_f64(workload.seconds / MOST_POURINGS),
            ..Tuning::default()
        };
        Self {
            workload,
            engine: Engine::tuned(policy.clone(), tuning, now),
            policy,
            cluster,
            by_id: players.iter().map(|player| player.id.clone()).zip(0..).collect(),
            players,
            by_session: BTreeMap::new(),
            events: BTreeSet::new(),
            may_call: VecDeque::new(),
            held_calls: Vec::new(),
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
        self.wanted = Some(Wanted::Tasks);
        self.take(Event::Round);
        self.deliver();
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

    fn next_moment(&self) -> Instant {
        let due = [self.events.first().map(|(at, _)| *at), self.engine.poll_timeout()];
        // Time must pass, also for a deadline that stays.
        due.into_iter()
            .flatten()
            .fold(self.cluster.next_deadline(), Instant::min)
            .max(self.now + Duration::from_micros(100))
    }

    fn move_to(&mut self, now: Instant, progress: &dyn Fn(f64)) {
        self.now = now;
        self.cluster.advance(now);
        if self.engine.poll_timeout().is_some_and(|due| due <= now) {
            self.handle(Input::Timeout);
        }
        while let Some((_, event)) = self.events.first().copied().filter(|(at, _)| *at <= now) {
            self.events.pop_first();
            self.take(event);
            if event == Event::Round {
                progress(self.elapsed() / self.workload.seconds);
            }
        }
        self.deliver();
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
            Event::JobStirs(job) => {
                let time = self.elapsed();
                if let Some(next) = self.players[job].take_new_work(time) {
                    self.plan(next, event);
                }
                self.may_call.push_back(job);
            }
            Event::Round => self.round(),
        }
    }

    fn subscribe(&mut self, job: usize) {
        let (plan, id) = (&self.workload.jobs[job], self.players[job].id.clone());
        self.cluster.subscribe(Registration { info: plan.info.clone(), ..Registration::default() });
        if !plan.is_bypassing {
            let registration = Registration {
                info: FrameworkInfo { id: None, ..plan.info.clone() },
                ..Registration::default()
            };
            let session = self.handle(Input::Subscribed(id, registration.into())).session();
            self.by_session.insert(session, job);
            self.players[job].session = Some(session);
            self.tell(session, SessionInput::Ready);
        }
        self.take(Event::JobStirs(job));
    }

    /// What the gate does by its own timers.
    fn round(&mut self) {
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
        while self.engine.has_pending_work() {
            self.handle(Input::Work);
        }
        self.plan(self.elapsed() + SHORTEST_ROUND.max(self.workload.seconds / MOST_ROUNDS), Event::Round);
    }

    /// Passes on all that the engine, the master and the jobs have to say, until nobody has more.
    fn deliver(&mut self) {
        loop {
            if let Some(effect) = self.engine.poll_effect() {
                self.carry_out(effect);
            } else if let Some(job) = self.may_call.pop_front() {
                self.make_call(job);
            } else if self.cluster.notices.is_empty() {
                return;
            } else {
                for (id, notice) in std::mem::take(&mut self.cluster.notices) {
                    self.notify(self.by_id[&id], notice);
                }
            }
        }
    }

    fn notify(&mut self, job: usize, notice: Notice) {
        match (notice, self.players[job].session) {
            (Notice::Offers(offers), Some(session)) => {
                self.tell(session, SessionInput::Offers(offers.into_iter().map(Into::into).collect()));
            }
            (Notice::Offers(offers), None) => {
                self.show(job, offers.into_iter().map(|offer| View::whole(&offer.into())).collect());
            }
            (Notice::Update(update), session) => {
                let time = self.elapsed();
                self.players[job].hear(&update.task, update.progress, time, &mut self.outcome);
                self.may_call.extend((update.progress != Progress::Live).then_some(job));
                session.inspect(|session| _ = self.tell(*session, SessionInput::Update(update)));
            }
            (Notice::Removed, _) => self.players[job].session = None,
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::Show(session, views) => self.show(self.by_session[&session], views),
            Effect::ShowTrial(session, trial) => self.show(self.by_session[&session], vec![view_of(*trial)]),
            Effect::TaskFailed(session, failed) => {
                let (job, time) = (self.by_session[&session], self.elapsed());
                self.players[job].hear(&failed.task, Progress::Rejected, time, &mut self.outcome);
                self.may_call.push_back(job);
            }
            Effect::CallReady(session) => self.may_call.push_back(self.by_session[&session]),
            Effect::SnapshotWanted(wanted) => self.want(wanted),
            _ => {}
        }
    }

    fn show(&mut self, job: usize, views: Vec<View>) {
        self.players[job].answer(&views);
        self.may_call.push_back(job);
    }

    /// Makes the next call of the gate in the job's name, or else of the job itself.
    fn make_call(&mut self, job: usize) {
        let (session, time) = (self.players[job].session, self.elapsed());
        let call = match session.and_then(|session| self.tell(session, SessionInput::NextCall).call()) {
            Some(NextCall::Own(own)) => Call::of_gate(own),
            Some(NextCall::Held(source, changes)) => {
                let held = position_of(&source).and_then(|position| self.held_calls.get(position));
                held.map(|held| Call::Request(rewrite(Request::Respond(held.clone()), changes)))
            }
            None => {
                let player = &mut self.players[job];
                let request = player.next_request(time, &mut self.outcome);
                if let Some(framework) = self.cluster.frameworks.get_mut(&player.id) {
                    framework.most_offers = player.most_offers();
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
            self.tell(session, SessionInput::CallCompleted(engine::Outcome::Taken));
        }
        self.may_call.push_back(job);
    }

    /// What the master gets of the request, if anything.
    fn pass_gate(&mut self, session: Option<SessionId>, mut request: Request) -> Option<Request> {
        let Some(session) = session else { return Some(request) };
        if let Request::Respond(answer) = &mut request {
            answer.source = source_at(self.held_calls.len());
        }
        match (self.tell(session, SessionInput::Request(request.clone())).verdict(), request) {
            (Verdict::Forward(changes), request) => Some(rewrite(request, changes)),
            (Verdict::Hold, Request::Respond(answer)) => {
                self.held_calls.push(answer);
                None
            }
            _ => None,
        }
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

    fn handle(&mut self, input: Input) -> Reply {
        self.engine.handle(self.now, input)
    }

    fn tell(&mut self, session: SessionId, input: SessionInput) -> Reply {
        self.handle(Input::Session(session, input))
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
