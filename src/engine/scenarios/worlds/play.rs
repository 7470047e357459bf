//! Plays a drawn world on one side, and measures what is lost there.

use std::cmp::Reverse;

use super::draw::{Drawn, ENDED_JOB, Member, Policy, Team, Twist};
use crate::engine::Tuning;
use crate::engine::scenarios::world::{ALONE, World, seconds};
use crate::model::{AgentId, Name, Quantities, Quota, Request, Role};
use crate::sim::{Job, Otherwise};

const SAMPLES: usize = 150;
/// Out of step with the master's runs.
const SAMPLE_INTERVAL: f64 = 0.37;
/// For each job's first task once there is room for all. A hoarder's penalty may have to run out first.
const LONGEST_QUIET_WAIT: f64 = 120.0;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    /// Each team has a role, with the team's weight and its cap as a quota.
    TunedMesos,
    Gate,
    /// The gate with `pack = true`.
    Packing,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Score {
    /// The part of the cluster that no task uses, though a job wants it, may have it and fits.
    pub idle: f64,
    /// The part of what is used that is with the wrong team.
    pub misplaced: f64,
    /// The mean of the parts of the cluster's cpus and memory that tasks use.
    pub work: f64,
    /// The part of a core that a real master would have needed.
    pub master: f64,
    /// In seconds, until the last job had its task in the quiet phase. Infinite if one never had.
    pub wait: f64,
}

impl Score {
    pub(super) fn lost(self) -> f64 {
        self.idle + self.misplaced
    }
}

pub(super) fn play(drawn: &Drawn, side: Side, tuning: Tuning) -> Score {
    let mut world = set_up(drawn, side, tuning);
    if drawn.twists.contains(&Twist::Faults) {
        suffer_faults(&mut world, drawn, side);
    }
    pass(&mut world, drawn, (2.2 * drawn.run_time).max(30.0));
    let score = measure(&mut world, drawn);
    check_endings(&world, side);
    Score { wait: quiet_phase(&mut world, drawn), ..score }
}

fn check_endings(world: &World, side: Side) {
    for player in &world.players {
        let is_limited = side != Side::TunedMesos && player.job.info.name == ENDED_JOB;
        assert!(is_limited || player.ended.is_none(), "{} was ended", player.job.info.name);
        // The first task has run for at least half of the run time, and so has each after it.
        let is_overdue = is_limited && player.job.launched > 8;
        assert!(!is_overdue || player.ended.is_some(), "{ENDED_JOB} still runs");
    }
}

pub(super) fn set_up(drawn: &Drawn, side: Side, tuning: Tuning) -> World {
    let config = match side {
        Side::TunedMesos => ALONE.into(),
        Side::Gate => drawn.config(),
        Side::Packing => format!("sharing.pack = true\n{}", drawn.config()),
    };
    let mut world = World::tuned(&drawn.agents, &config, drawn.seed, tuning).quiet();
    let is_tuned = side == Side::TunedMesos && drawn.policy != Policy::None;
    if drawn.twists.contains(&Twist::SlowAllocation) {
        world.cluster.flags.allocation_interval = seconds(3.0);
    }
    if drawn.twists.contains(&Twist::RefusedCalls) {
        world.refusals = 0.03;
    }
    for team in &drawn.teams {
        set_up_role(&mut world, team, is_tuned);
    }
    // The gate's next survey shows it the master as it is now.
    world.pass(2.5);
    for Member { team, job, habit } in &drawn.members {
        let mut job = job.clone();
        if is_tuned || !drawn.teams[*team].is_plain() {
            job.info.roles = vec![drawn.teams[*team].name.as_str().into()];
        }
        let otherwise = job.otherwise;
        let player = world.join_with(job, *habit);
        world.players[player].job.otherwise = otherwise;
        let slowest = if drawn.twists.contains(&Twist::SlowSchedulers) { 0.5 } else { 0.02 };
        world.players[player].latency = seconds(slowest * world.random.f64());
        world.pass(0.05);
    }
    world
}

fn set_up_role(world: &mut World, team: &Team, is_tuned: bool) {
    let role = Role::from(team.name.as_str());
    let limit = if is_tuned { most_cpus(team) } else { team.quota_limit };
    // The master takes no guarantee above a limit.
    let guarantee = team.quota_guarantee.map(|cpus| cpus.min(most_cpus(team).unwrap_or(cpus)));
    if limit.is_some() || guarantee.is_some() {
        world.cluster.quotas.push(Quota {
            role: role.clone(),
            guarantees: cpus(guarantee),
            limits: cpus(limit),
        });
    }
    if is_tuned {
        world.cluster.weights.insert(role.clone(), team.weight);
    }
    for number in &team.reserved {
        let id = AgentId::from(format!("agent{number}").as_str());
        world.cluster.agents.get_mut(&id).unwrap().reserved_for = Some(role.clone());
    }
}

fn most_cpus(team: &Team) -> Option<f64> {
    team.cap.into_iter().chain(team.quota_limit).reduce(f64::min)
}

fn cpus(amount: Option<f64>) -> Quantities {
    amount.map(|amount| [("cpus", amount)].into()).unwrap_or_default()
}

fn suffer_faults(world: &mut World, drawn: &Drawn, side: Side) {
    let mut random = fastrand::Rng::with_seed(drawn.seed);
    for _ in 0..6 {
        pass(world, drawn, 5.0 * random.f64());
        let player = random.usize(..world.players.len());
        let agent = format!("agent{}", random.usize(..drawn.agents.len()));
        match random.usize(..4) {
            0 => world.cut_off(player),
            1 => world.fail_over(),
            2 if side != Side::TunedMesos => world.crash_gate(),
            3 if drawn.agents.len() >= 12 => world.cluster.lose_agent(&agent.as_str().into()),
            _ => {}
        }
    }
}

/// Lets time pass, and checks after each step that caps hold and that the gate has refused no launch.
fn pass(world: &mut World, drawn: &Drawn, time: f64) {
    world.wait(time, |world| {
        assert!(world.cut.is_empty(), "seed {}: a launch that fit its offer was refused", drawn.seed);
        if drawn.policy == Policy::GroupCaps {
            for (team, used) in drawn.teams.iter().zip(use_by_team(world, drawn)) {
                let cpus = used.get(&Name::Cpus).to_f64();
                assert!(
                    team.cap.is_none_or(|cap| cpus <= cap),
                    "seed {}: {} is over its cap",
                    drawn.seed,
                    team.name
                );
            }
        }
        false
    });
}

fn measure(world: &mut World, drawn: &Drawn) -> Score {
    let spent_before = world.cluster.spent.time();
    let mut idle = 0.0;
    let mut sums = vec![Quantities::default(); drawn.teams.len()];
    for _ in 0..SAMPLES {
        pass(world, drawn, SAMPLE_INTERVAL);
        let used = use_by_team(world, drawn);
        idle += idle_part(world, drawn, &used) / SAMPLES as f64;
        for (sum, used) in sums.iter_mut().zip(&used) {
            *sum += used;
        }
    }
    let master =
        (world.cluster.spent.time() - spent_before).as_secs_f64() / (SAMPLES as f64 * SAMPLE_INTERVAL);
    let used = sums.iter().fold(Quantities::default(), |all, sum| all + sum);
    let parts =
        [Name::Cpus, Name::Mem].map(|name| used.get(&name).fraction_of(world.cluster.total.get(&name)));
    let work = (parts[0] + parts[1]) / 2.0 / SAMPLES as f64;
    Score { idle, work, misplaced: misplaced(drawn, &sums, &world.cluster.total), master, wait: 0.0 }
}

/// All work ends, and then each job has one new task. Half of them revive for it.
fn quiet_phase(world: &mut World, drawn: &Drawn) -> f64 {
    for player in &mut world.players {
        player.job.wanted = 0;
        player.job.otherwise = Otherwise::Decline;
    }
    pass(world, drawn, 1.5 * drawn.run_time + 5.0);
    let launched_before = Vec::from_iter(world.players.iter().map(|player| player.job.launched));
    for player in 0..world.players.len() {
        let job = &mut world.players[player].job;
        job.wanted = job.live + 1;
        job.hosts.clear();
        job.is_elastic = false;
        job.shape = [("cpus", 0.01), ("mem", 1.0)].into();
        if player % 2 == 0 {
            world.request(player, Request::Revive(Vec::new()));
        }
    }
    let are_served = |world: &World| {
        let mut players = world.players.iter().zip(&launched_before);
        players.all(|(player, before)| player.job.launched > *before || player.ended.is_some())
    };
    world.wait(LONGEST_QUIET_WAIT, are_served).unwrap_or(f64::INFINITY)
}

fn use_by_team(world: &World, drawn: &Drawn) -> Vec<Quantities> {
    let mut used = vec![Quantities::default(); drawn.teams.len()];
    for (player, member) in drawn.members.iter().enumerate().take(world.players.len()) {
        used[member.team] += &world.used(player);
    }
    used
}

/// Fills each agent with tasks of the greedy jobs, the largest first.
fn idle_part(world: &World, drawn: &Drawn, used: &[Quantities]) -> f64 {
    let headroom = drawn.teams.iter().zip(used).map(|(team, used)| cpus(most_cpus(team)) - used);
    let mut headroom = Vec::from_iter(headroom);
    let mut greedy = Vec::from_iter(drawn.members.iter().filter(|member| is_greedy(&member.job)));
    greedy.sort_by_key(|member| Reverse(member.job.shape.get(&Name::Cpus)));
    let mut idle = Quantities::default();
    for (id, mut room) in world.cluster.unused().into_iter().filter(|(_, room)| room.can_run_a_task()) {
        let agent = &world.cluster.agents[id];
        for Member { team, job, .. } in &greedy {
            let count = room.within(&headroom[*team]).count(&job.shape);
            let is_offered = job.info.takes_gpus || agent.total.get(&Name::Gpus).is_zero();
            let is_open = agent.is_open_to(&drawn.teams[*team].name.as_str().into());
            if count > 0 && is_offered && is_open && job.likes(&agent.host) {
                let tasks = &job.shape * count;
                room -= &tasks;
                headroom[*team] -= &tasks;
                idle += &tasks;
            }
        }
    }
    idle.dominant_fraction(&world.cluster.total)
}

/// Among the teams that could use any share: those with a greedy job that takes any agent, and a plain role.
fn misplaced(drawn: &Drawn, used: &[Quantities], total: &Quantities) -> f64 {
    let mut got_and_due = Vec::new();
    for (number, team) in drawn.teams.iter().enumerate() {
        let mut jobs = drawn.members.iter().filter(|member| member.team == number).map(|member| &member.job);
        if team.is_plain() && jobs.any(|job| is_greedy(job) && job.hosts.is_empty()) {
            got_and_due.push(match team.cap {
                Some(cap) => (used[number].get(&Name::Cpus).to_f64(), cap),
                None => (used[number].dominant_fraction(total), team.weight),
            });
        }
    }
    let all_got = got_and_due.iter().map(|(got, _)| got).sum::<f64>().max(f64::MIN_POSITIVE);
    let all_due = got_and_due.iter().map(|(_, due)| due).sum::<f64>();
    got_and_due.iter().map(|(got, due)| (got / all_got - due / all_due).abs()).sum::<f64>() / 2.0
        * part_in_plain_roles(drawn, used, total)
}

/// What the master gives to a role apart is not among what can be misplaced.
fn part_in_plain_roles(drawn: &Drawn, used: &[Quantities], total: &Quantities) -> f64 {
    let mut all = f64::MIN_POSITIVE;
    let mut plain = 0.0;
    for (team, used) in drawn.teams.iter().zip(used) {
        let share = used.dominant_fraction(total);
        all += share;
        if team.is_plain() {
            plain += share;
        }
    }
    plain / all
}

pub(super) fn is_greedy(job: &Job) -> bool {
    job.wanted == u64::MAX
}
