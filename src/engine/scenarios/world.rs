//! The engine between a simulated cluster and its jobs, as a test drives and reads it in virtual time.

mod driving;
mod messages;
mod queue;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::trace::Trace;
use crate::config::tests::policy;
use crate::engine::{
    AdminCommand, Decision, Diagnosis, Engine, Input, Question, Reason, SessionId, SessionInput, Tuning,
};
use crate::model::{
    AgentId, CpuReading, Departure, FrameworkId, IndexMap, Mark, Mode, Name, OfferId, Progress, Quantities,
    Request, StateRecord, TaskId, Usage, View,
};
use crate::policy::Policy;
use crate::sim::cluster::Cluster;
use crate::sim::driver::Driver;
use crate::sim::front::Front;
use crate::sim::{Job, Otherwise};
use messages::Step;
use queue::Queue;

/// Out of step with the master's runs.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(23);
const MONDAY_NOON: f64 = 1_799_064_000.0;
/// An observed framework gets from the gate just what the master gives it.
pub(super) const ALONE: &str = "[defaults]\nmode = 'observe'\n";

pub(super) fn seconds(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

pub(crate) fn agents(count: usize, cpus: f64, mem: f64) -> Vec<Quantities> {
    vec![[("cpus", cpus), ("mem", mem)].into(); count]
}

pub(super) fn rule(name: &str, settings: &str) -> String {
    format!("[[frameworks]]\nmatch = {{ name = '{name}' }}\n{settings}\n")
}

pub(crate) fn churning(job: Job, run_time: f64) -> Job {
    Job { run_time: Some(seconds(run_time)), ..job }
}

/// When a job answers its offers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Habit {
    #[default]
    AtOnce,
    /// It keeps them all, and launches from them so often.
    Rounds(Duration),
    /// It keeps those that fit until it has so many hosts.
    Gang(usize),
    /// It launches only what has been submitted to it.
    Queue,
}

pub(crate) struct Player {
    pub job: Job,
    pub habit: Habit,
    pub held: Vec<View>,
    pub queue: Queue,
    pub rescinds: usize,
    pub trials: usize,
    /// How often it has heard that each task has ended.
    pub ends: BTreeMap<TaskId, usize>,
    /// The tasks that the gate has told to end.
    pub killed: BTreeSet<TaskId>,
    /// When and why the gate has had it torn down.
    pub ended: Option<(Instant, Departure)>,
    /// How long it takes over an offer.
    pub latency: Duration,
    session: Option<SessionId>,
    calls: VecDeque<Request>,
    is_busy: bool,
    /// When the last event and the last offer on their way will arrive, since streams keep order.
    stream_clear: Instant,
    /// Of the samples of its usage since `World::measure`.
    sums: BTreeMap<Name, f64>,
}

impl Player {
    fn hear(&mut self, task: &TaskId, progress: Progress) {
        self.job.updated(progress);
        if progress != Progress::Live {
            *self.ends.entry(task.clone()).or_default() += 1;
        }
    }
}

pub(crate) struct World {
    pub cluster: Cluster,
    pub players: Vec<Player>,
    pub decisions: Vec<Decision>,
    /// What has been posted, by the name of the job.
    pub usage: BTreeMap<String, Usage>,
    pub marks: Vec<(Mark, f64)>,
    /// The wall clock at the start, which a test may move.
    pub epoch: f64,
    /// Tasks that the gate cut from an ACCEPT, by player.
    pub cut: BTreeMap<usize, u64>,
    /// When each offer that is out was made.
    pub open_offers: BTreeMap<OfferId, Instant>,
    pub longest_delay: Duration,
    /// The part of the jobs' calls that the master refuses. They send those again.
    pub refusals: f64,
    pub refuses_held_launches: bool,
    /// How many of the next KILLs never arrive.
    pub kills_to_lose: usize,
    pub random: fastrand::Rng,
    pub now: Instant,
    pub front: Front,
    tuning: Tuning,
    trace: Trace,
    policy: Policy,
    records: Vec<(FrameworkId, StateRecord)>,
    /// Counts the gate's restarts, so that one run does not get another's snapshot.
    run: u32,
    is_polling: bool,
    is_quiet: bool,
    wants_tasks: bool,
    /// How many snapshots had the tasks.
    pub task_polls: u32,
    pub gate_runs: u32,
    /// When the gate killed a task on which agent.
    pub kills: Vec<(Instant, AgentId)>,
    next_poll: Instant,
    answered: BTreeSet<OfferId>,
    /// The players that may have a call to make.
    may_call: BTreeSet<usize>,
    by_session: BTreeMap<SessionId, usize>,
    by_id: BTreeMap<FrameworkId, usize>,
    steps: BTreeMap<(Instant, u64), Step>,
    inputs: u64,
    serial: u64,
    started: Instant,
    measured_from: Instant,
    sampled: Instant,
}

impl World {
    pub(crate) fn new(agents: &[Quantities], config: &str, seed: u64) -> Self {
        Self::tuned(agents, config, seed, Tuning::default())
    }

    pub(super) fn tuned(agents: &[Quantities], config: &str, seed: u64, tuning: Tuning) -> Self {
        let now = Instant::now();
        let policy = policy(config).as_of(MONDAY_NOON);
        let mut world = Self {
            cluster: Cluster::new(agents, seed, now),
            players: Vec::new(),
            decisions: Vec::new(),
            usage: BTreeMap::new(),
            marks: Vec::new(),
            epoch: MONDAY_NOON,
            cut: BTreeMap::new(),
            open_offers: BTreeMap::new(),
            longest_delay: Duration::from_millis(3),
            random: fastrand::Rng::with_seed(seed),
            now,
            refusals: 0.0,
            refuses_held_launches: false,
            kills_to_lose: 0,
            front: Front::new(Engine::tuned(policy.clone(), tuning.clone(), now)),
            tuning,
            trace: Trace::open(now),
            policy,
            records: Vec::new(),
            run: 0,
            is_polling: false,
            is_quiet: false,
            wants_tasks: true,
            task_polls: 0,
            gate_runs: 0,
            kills: Vec::new(),
            next_poll: now,
            answered: BTreeSet::new(),
            may_call: BTreeSet::new(),
            by_session: BTreeMap::new(),
            by_id: BTreeMap::new(),
            steps: BTreeMap::new(),
            inputs: 0,
            serial: 0,
            started: now,
            measured_from: now,
            sampled: now,
        };
        world.handle(Input::Clock(world.time()));
        world.pass(0.05);
        world
    }

    /// Has the engine tally from now on, as the gate does.
    pub(crate) fn with_accounting(mut self) -> Self {
        self.at(self.now, Step::Tally);
        self
    }

    /// For a long run of many: it keeps no means, marks or decisions, unless `DECISIONS` is set.
    pub(super) fn quiet(mut self) -> Self {
        self.is_quiet = std::env::var_os("DECISIONS").is_none();
        self
    }

    pub(crate) fn time(&self) -> f64 {
        self.epoch + (self.now - self.started).as_secs_f64()
    }

    pub(super) fn reason(&self, player: usize) -> &'static str {
        self.diagnosis(player).findings[0].reason
    }

    pub(crate) fn join(&mut self, mut job: Job) -> usize {
        job.info.failover_timeout = 1e6;
        self.players.push(Player {
            job,
            habit: Habit::default(),
            held: Vec::new(),
            queue: Queue::default(),
            rescinds: 0,
            trials: 0,
            ends: BTreeMap::new(),
            killed: BTreeSet::new(),
            ended: None,
            latency: Duration::ZERO,
            session: None,
            calls: VecDeque::new(),
            is_busy: false,
            stream_clear: self.now,
            sums: BTreeMap::new(),
        });
        self.at(self.now, Step::Subscribe(self.players.len() - 1));
        self.players.len() - 1
    }

    pub(super) fn join_with(&mut self, job: Job, habit: Habit) -> usize {
        let player = self.join(job);
        self.players[player].habit = habit;
        if let Habit::Rounds(period) = habit {
            self.players[player].job.otherwise = Otherwise::Hoard;
            self.at(self.now + period, Step::Assign(player));
        }
        player
    }

    pub(super) fn request(&mut self, player: usize, request: Request) {
        self.players[player].calls.push_back(request);
        self.may_call.insert(player);
        self.run_until_quiet();
    }

    /// Returns whether the gate has answered for a task itself.
    pub(super) fn ask_about_tasks(
        &mut self,
        player: usize,
        put: impl FnOnce(Question<'_>, SessionId) -> BTreeSet<TaskId>,
    ) -> bool {
        let answered =
            self.players[player].session.map(|session| put(self.front.engine.ask(self.now), session));
        self.run_until_quiet();
        answered.is_some_and(|answered| !answered.is_empty())
    }

    pub(super) fn diagnosis(&self, player: usize) -> Diagnosis {
        self.front
            .engine
            .inspect()
            .explain(self.players[player].job.info.id.as_ref().unwrap(), "config".as_ref())
            .unwrap()
    }

    pub(crate) fn explain(&self, player: usize) -> String {
        self.diagnosis(player).sentences().join(" ")
    }

    pub(crate) fn set_policy(&mut self, config: &str) {
        self.policy = policy(config).as_of(self.time());
        self.handle(Input::Policy(self.policy.clone().into()));
        self.work_soon();
        self.run_until_quiet();
    }

    /// Returns whether it was carried out.
    pub(super) fn command(&mut self, player: usize, command: AdminCommand) -> bool {
        let id = self.players[player].job.info.id.clone().unwrap_or_default();
        let action =
            self.front.engine.ask(self.now).command(&id, command).map_err(|refusal| refusal.to_string());
        self.trace.note(self.now, format_args!("command {action:?}"));
        self.run_until_quiet();
        action.is_ok()
    }

    pub(super) fn set_mode_switch(&mut self, mode: Option<Mode>) {
        self.handle(Input::ModeSwitch(mode));
        self.work_soon();
        self.run_until_quiet();
    }

    /// Each agent reports on the last `seconds`, with the cpus that `busiest` gives for a player.
    pub(super) fn report_use(&mut self, seconds: f64, busiest: impl Fn(usize) -> Option<f64>) {
        let busiest = IndexMap::from_iter(
            self.by_id.iter().filter_map(|(id, player)| Some((id.clone(), busiest(*player)?))),
        );
        for agent in Vec::from_iter(self.cluster.agents.keys().cloned()) {
            let since = self.now - Duration::from_secs_f64(seconds);
            self.handle(Input::Measured(CpuReading { agent, since, busiest: busiest.clone() }));
        }
        self.run_until_quiet();
    }

    pub(super) fn used(&self, player: usize) -> Quantities {
        let framework =
            self.players[player].job.info.id.as_ref().and_then(|id| self.cluster.frameworks.get(id));
        framework.map(|framework| framework.used.clone()).unwrap_or_default()
    }

    pub(super) fn cpus(&self, player: usize) -> f64 {
        self.used(player).get(&Name::Cpus).to_f64()
    }

    pub(super) fn count(&self, reason: Reason) -> usize {
        self.decisions.iter().filter(|decision| decision.reason == reason).count()
    }

    /// Lets time pass, and keeps the means of usage over it.
    pub(crate) fn measure(&mut self, time: f64) {
        self.measured_from = self.now;
        self.sampled = self.now;
        self.players.iter_mut().for_each(|player| player.sums.clear());
        self.pass(time);
    }

    pub(crate) fn mean(&self, player: usize, name: &Name) -> f64 {
        let samples = (self.sampled - self.measured_from).div_duration_f64(SAMPLE_INTERVAL);
        self.players[player].sums.get(name).unwrap_or(&0.0) / samples
    }

    pub(crate) fn pass(&mut self, time: f64) {
        self.wait(time, |_| false);
    }

    /// The seconds until `holds` was true after a step, or `None`.
    pub(super) fn wait(&mut self, limit: f64, mut holds: impl FnMut(&Self) -> bool) -> Option<f64> {
        let start = self.now;
        let end = self.now + seconds(limit);
        let mut steps_at_once = 0;
        while !holds(self) {
            let poll = (!self.is_polling && !self.front.engine.has_pending_work()).then_some(self.next_poll);
            let due = [self.steps.keys().next().map(|(at, _)| *at), self.front.engine.poll_timeout(), poll];
            let next =
                due.into_iter().flatten().fold(self.cluster.next_deadline(), Instant::min).max(self.now);
            steps_at_once = if next == self.now { steps_at_once + 1 } else { 0 };
            assert!(steps_at_once < 100_000, "time has stopped");
            self.move_to(next.min(end));
            if next > end {
                return None;
            }
        }
        Some((self.now - start).as_secs_f64())
    }

    /// Ends a session with its messages lost. A call that was on its way may still arrive.
    pub(super) fn cut_off(&mut self, player: usize) {
        let Some(session) = self.players[player].session.take() else { return };
        let in_flight =
            self.steps.extract_if(.., |_, step| matches!(step, Step::Arrive(of, _) if *of == session)).next();
        let id = self.players[player].job.info.id.clone().unwrap();
        if let Some((_, Step::Arrive(_, call))) = in_flight
            && self.random.bool()
        {
            self.deliver(&id, call);
        }
        self.cluster.frameworks[&id].offers.keys().for_each(|offer| _ = self.open_offers.remove(offer));
        self.cluster.disconnect(&id);
        self.cluster.notices.retain(|(to, _)| *to != id);
        self.tell(session, SessionInput::Closed);
        self.players[player].calls.clear();
        self.players[player].held.clear();
        self.players[player].is_busy = false;
        let back = self.now + seconds(self.random.f64() * 2.0);
        self.at(back, Step::Subscribe(player));
    }

    pub(super) fn crash_gate(&mut self) {
        (0..self.players.len()).for_each(|player| self.cut_off(player));
        self.steps.retain(|_, step| {
            matches!(step, Step::Subscribe(_) | Step::Assign(_) | Step::AgentsReturn | Step::Tally)
        });
        self.front.engine = Engine::tuned(self.policy.clone(), self.tuning.clone(), self.now);
        self.handle(Input::Clock(self.time()));
        self.is_polling = false;
        self.wants_tasks = true;
        self.run += 1;
        for (framework, record) in self.records.clone() {
            self.handle(Input::Restore(framework, record));
        }
    }

    /// Some agents take a while to find the new leader, which meanwhile knows nothing of their tasks.
    pub(super) fn fail_over(&mut self) {
        (0..self.players.len()).for_each(|player| self.cut_off(player));
        self.cluster.agents.values_mut().for_each(|agent| agent.is_recovering = self.random.bool());
        let back = self.now + seconds(self.random.f64() * 5.0);
        self.at(back, Step::AgentsReturn);
    }

    fn handle(&mut self, input: Input) {
        self.front.engine.handle(self.now, input);
        self.inputs += 1;
        // Not after each, which would take most of the time.
        if self.inputs.is_multiple_of(5 + 5 * self.cluster.agents.len() as u64) {
            self.front.engine.check_invariants();
        }
    }

    fn tell(&mut self, session: SessionId, input: SessionInput) {
        self.handle(Input::Session(session, input));
    }

    fn move_to(&mut self, now: Instant) {
        while !self.is_quiet && self.sampled + SAMPLE_INTERVAL <= now {
            self.sampled += SAMPLE_INTERVAL;
            for player in 0..self.players.len() {
                for (name, amount) in self.used(player).iter() {
                    *self.players[player].sums.entry(name.clone()).or_default() += amount.to_f64();
                }
            }
        }
        self.now = now;
        self.cluster.advance(now);
        self.handle(Input::Timeout);
        if let Some(entry) = self.steps.first_entry().filter(|entry| entry.key().0 <= now) {
            let step = entry.remove();
            self.take(step);
        } else if !self.is_polling && !self.front.engine.has_pending_work() && self.next_poll <= now {
            self.take(Step::AskSnapshot);
        }
        self.run_until_quiet();
    }
}
