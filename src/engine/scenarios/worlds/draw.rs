//! A cluster, its jobs and its policy, all from one seed.

use std::fmt;

use fastrand::Rng;

use crate::engine::scenarios::world::{Habit, churning, rule, seconds};
use crate::model::{Name, Quantities};
use crate::sim::{Job, Otherwise};

/// In cpus and GiB.
const AGENTS: [(f64, f64); 5] = [(8.0, 32.0), (16.0, 64.0), (32.0, 64.0), (64.0, 32.0), (8.0, 128.0)];
const TASKS: [(f64, f64); 7] =
    [(0.5, 1.0), (1.0, 0.5), (1.0, 4.0), (2.0, 2.0), (2.0, 8.0), (4.0, 4.0), (4.0, 16.0)];
/// These keep a world quick to play.
const MOST_ENDS_A_SECOND: f64 = 35.0;
const MOST_TASKS: u64 = 2500;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Policy {
    GroupWeights,
    Weights,
    GroupCaps,
    None,
}

/// What sets a world apart from a plain one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Twist {
    /// A fifth of the agents have GPUs, and only some jobs may be offered those.
    GpuPool,
    /// Some jobs launch on a third of the agents alone, and tell nobody so.
    OwnPlacement,
    IdleCrowd,
    Hoarder,
    SlowSchedulers,
    SlowAllocation,
    /// The master's quota limits one team.
    QuotaLimit,
    /// Agents are lost, streams break, the master fails over and the gate crashes.
    Faults,
    /// The master refuses some calls, and the schedulers send them again.
    RefusedCalls,
    /// The master's quota guarantees one team a third of the cpus.
    QuotaGuarantee,
    /// A fifth of the agents are reserved for one team's role.
    Reservations,
    /// One job answers its offers in rounds.
    Rounds,
    /// One job makes each task as large as its offer, as Spark does.
    Elastic,
    /// In one team's group, one job has a priority.
    Priority,
    /// One team's group goes by arrival.
    Arrival,
    /// One more job has a `max_run_time`.
    Ending,
}

pub(super) const ENDED_JOB: &str = "t0-ended";

const TWISTS: [Twist; 16] = [
    Twist::GpuPool,
    Twist::OwnPlacement,
    Twist::IdleCrowd,
    Twist::Hoarder,
    Twist::SlowSchedulers,
    Twist::SlowAllocation,
    Twist::QuotaLimit,
    Twist::Faults,
    Twist::RefusedCalls,
    Twist::QuotaGuarantee,
    Twist::Reservations,
    Twist::Rounds,
    Twist::Elastic,
    Twist::Priority,
    Twist::Arrival,
    Twist::Ending,
];

#[derive(Default)]
pub(super) struct Team {
    pub name: String,
    pub weight: f64,
    /// In cpus.
    pub cap: Option<f64>,
    /// In cpus, as a quota of the master's on both sides.
    pub quota_limit: Option<f64>,
    pub quota_guarantee: Option<f64>,
    /// The positions of the agents that are reserved for its role.
    pub reserved: Vec<usize>,
}

impl Team {
    /// If not, the master treats its role apart, on both sides.
    pub(super) fn is_plain(&self) -> bool {
        self.quota_limit.is_none() && self.quota_guarantee.is_none() && self.reserved.is_empty()
    }
}

pub(super) struct Member {
    pub team: usize,
    pub job: Job,
    pub habit: Habit,
}

pub(super) struct Drawn {
    pub seed: u64,
    pub agents: Vec<Quantities>,
    pub teams: Vec<Team>,
    pub members: Vec<Member>,
    pub policy: Policy,
    pub twists: Vec<Twist>,
    /// How long a task runs on average.
    pub run_time: f64,
}

impl Drawn {
    pub(super) fn from_seed(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed.wrapping_mul(0x9E37_79B9_7F4A_7C15));
        let policy =
            [Policy::GroupWeights, Policy::Weights, Policy::GroupCaps, Policy::None][seed as usize % 4];
        let (agents, tasks) = draw_hardware(&mut random);
        let slots = most_tasks(&agents, &tasks);
        let counts = [2, 4, 12, 30, 60, 100].into_iter().filter(|count| *count <= (slots / 6).max(2));
        let count = random.choice(Vec::from_iter(counts)).unwrap() as usize;
        let teams = match policy {
            Policy::Weights | Policy::None => count,
            _ => random.choice([2, 5, 10]).unwrap().min(count / 2).max(2),
        };
        let run_time = (slots as f64 / MOST_ENDS_A_SECOND).max(8.0);
        let mut world = Self {
            seed,
            agents,
            teams: Vec::new(),
            members: Vec::new(),
            policy,
            twists: Vec::new(),
            run_time,
        };
        world.draw_teams(&mut random, teams, &tasks);
        world.draw_members(&mut random, count, &tasks);
        for twist in TWISTS {
            if random.f64() < 0.1 {
                world.twist(twist, &mut random);
            }
        }
        world
    }

    pub(super) fn config(&self) -> String {
        let mut config = String::new();
        let has_groups = matches!(self.policy, Policy::GroupWeights | Policy::GroupCaps);
        let first_group = if has_groups { "group = 't0'" } else { "" };
        if self.twists.contains(&Twist::Ending) {
            config += &rule(ENDED_JOB, &format!("max_run_time = '15s'\n{first_group}"));
        }
        // Only within a group does an order leave the shares of the teams as they are.
        if has_groups && self.twists.contains(&Twist::Priority) {
            config += &rule("t0-0", &format!("priority = 1\n{first_group}"));
        }
        for Team { name, weight, cap, .. } in &self.teams {
            let members = format!("{name}-*");
            let conditions = cap.map_or(format!("weight = {weight}"), |cpus| format!("limits.cpus = {cpus}"));
            config += &match self.policy {
                Policy::None => String::new(),
                Policy::Weights => rule(&members, &conditions),
                _ => rule(&members, &format!("group = '{name}'\n[groups.{name}]\n{conditions}")),
            };
        }
        if has_groups && self.twists.contains(&Twist::Arrival) {
            config += "order = 'arrival'\n";
        }
        config
    }

    fn draw_teams(&mut self, random: &mut Rng, count: usize, tasks: &[Quantities]) {
        let has_weights = matches!(self.policy, Policy::Weights | Policy::GroupWeights);
        let usable_cpus =
            |task: &Quantities| slots(&self.agents, task) as f64 * task.get(&Name::Cpus).to_f64();
        let cpus = tasks.iter().map(usable_cpus).fold(f64::INFINITY, f64::min);
        for number in 0..count {
            let weight = if has_weights { random.choice([1.0, 2.0, 3.0, 6.0]).unwrap() } else { 1.0 };
            let part = (0.4 + 0.4 * random.f64()) * cpus / count as f64;
            let cap = (self.policy == Policy::GroupCaps).then(|| (4.0 * (part / 4.0).floor()).max(4.0));
            self.teams.push(Team { name: format!("t{number}"), weight, cap, ..Team::default() });
        }
    }

    fn draw_members(&mut self, random: &mut Rng, count: usize, tasks: &[Quantities]) {
        let refuse = seconds(random.choice([1.0, 5.0, 5.0]).unwrap());
        for number in 0..count {
            let team = number % self.teams.len();
            let is_greedy = number < (self.teams.len() / 2).max(2) || random.f64() < 0.75;
            let job = Job {
                shape: random.choice(tasks).unwrap().clone(),
                wanted: if is_greedy { u64::MAX } else { random.u64(..3) },
                refuse,
                ..churning(Job::idle(&format!("t{team}-{number}")), self.run_time)
            };
            self.members.push(Member { team, job, habit: Habit::AtOnce });
        }
    }

    fn twist(&mut self, twist: Twist, random: &mut Rng) {
        self.twists.push(twist);
        let cpus: f64 = self.agents.iter().map(|agent| agent.get(&Name::Cpus).to_f64()).sum();
        match twist {
            Twist::GpuPool => {
                for agent in self.agents.iter_mut().skip(1).step_by(5) {
                    *agent += &[("gpus", 4.0)].into();
                }
                for member in self.members.iter_mut().step_by(2) {
                    member.job.info.takes_gpus = true;
                }
            }
            Twist::OwnPlacement => {
                let hosts = (0..self.agents.len()).step_by(3).map(|number| format!("agent{number}"));
                for member in self.members.iter_mut().step_by(4) {
                    member.job.hosts = hosts.clone().collect();
                }
            }
            Twist::IdleCrowd => {
                for _ in 0..random.usize(5..40) {
                    self.members.push(Member { team: 0, job: Job::idle("t0-idle"), habit: Habit::AtOnce });
                }
            }
            Twist::Hoarder => {
                let job = Job { otherwise: Otherwise::Hoard, ..Job::idle("t0-hoarder") };
                self.members.push(Member { team: 0, job, habit: Habit::AtOnce });
            }
            Twist::QuotaLimit => self.teams[1].quota_limit = Some((cpus / 20.0).ceil().max(4.0)),
            Twist::QuotaGuarantee => self.teams[0].quota_guarantee = Some((cpus / 3.0).floor()),
            Twist::Reservations => self.teams[0].reserved = (2..self.agents.len()).step_by(5).collect(),
            Twist::Rounds => self.members[1].habit = Habit::Rounds(seconds(2.0)),
            Twist::Elastic => self.members[0].job.is_elastic = true,
            Twist::Ending => {
                let job = Job { shape: self.members[0].job.shape.clone(), ..Job::idle(ENDED_JOB).wanting(1) };
                self.members.push(Member {
                    team: 0,
                    job: churning(job, self.run_time),
                    habit: Habit::AtOnce,
                });
            }
            Twist::SlowSchedulers | Twist::SlowAllocation | Twist::Faults | Twist::RefusedCalls => {}
            Twist::Priority | Twist::Arrival => {}
        }
    }
}

impl fmt::Display for Drawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let agents = kinds(self.agents.iter());
        let tasks =
            kinds(self.members.iter().filter(|member| member.job.wanted > 0).map(|member| &member.job.shape));
        write!(f, "{} agents of {agents}, {} jobs of {tasks}, ", self.agents.len(), self.members.len())?;
        write!(f, "{:.0} s, {:?} {:?}", self.run_time, self.policy, self.twists)
    }
}

/// In cpus and GiB.
fn kinds<'a>(shapes: impl Iterator<Item = &'a Quantities>) -> String {
    let name =
        |shape: &Quantities| format!("{}/{}", shape.get(&Name::Cpus), shape.get(&Name::Mem).split(1024));
    let distinct = std::collections::BTreeSet::from_iter(shapes.map(name));
    Vec::from_iter(distinct).join(" ")
}

/// The agents, and the shapes that tasks may have.
fn draw_hardware(random: &mut Rng) -> (Vec<Quantities>, Vec<Quantities>) {
    let size = random.choice([1, 3, 12, 12, 30, 30, 60, 60, 120, 200, 1000]).unwrap();
    let shape = |(cpus, mem): (f64, f64)| Quantities::from([("cpus", cpus), ("mem", mem * 1024.0)]);
    let unused_disk = Quantities::from([("disk", 100_000.0)]);
    loop {
        let kinds = random.usize(1..=2);
        let kinds = random.choose_multiple(AGENTS.map(shape), kinds);
        let sizes = random.usize(1..=3);
        let tasks = random.choose_multiple(TASKS.map(shape), sizes);
        let agents = Vec::from_iter((0..size).map(|_| random.choice(&kinds).unwrap().clone() + &unused_disk));
        if (8..=MOST_TASKS).contains(&most_tasks(&agents, &tasks)) {
            return (agents, tasks);
        }
    }
}

fn most_tasks(agents: &[Quantities], tasks: &[Quantities]) -> u64 {
    tasks.iter().map(|task| slots(agents, task)).max().unwrap_or_default()
}

fn slots(agents: &[Quantities], task: &Quantities) -> u64 {
    agents.iter().map(|agent| agent.count(task)).sum()
}
