//! Hundreds of agents, frameworks and groups: the gate against the master alone, and against plain water-filling.

use super::reference::{Party, water_fill};
use super::world::{ALONE, World, agents, churning, rule, seconds};
use crate::model::{Name, Request};
use crate::sim::{Job, Otherwise};

struct Outcome {
    cpus: Vec<f64>,
    /// The part of a core that a real master would have needed.
    master: f64,
}

impl Outcome {
    fn work(&self) -> f64 {
        self.cpus.iter().sum()
    }

    fn least(&self) -> f64 {
        self.cpus.iter().copied().fold(f64::INFINITY, f64::min)
    }

    fn misplaced(&self, due: &[f64]) -> f64 {
        let all: f64 = due.iter().sum();
        self.cpus.iter().zip(due).map(|(got, due)| (got / self.work() - due / all).abs()).sum::<f64>() / 2.0
    }
}

fn cluster(machines: usize, config: &str) -> World {
    World::new(&agents(machines, 16.0, 65536.0), config, machines as u64)
}

fn job(number: usize, cpus: f64, run_time: f64) -> Job {
    churning(Job::greedy(&format!("job{number}"), cpus, 1024.0), run_time)
}

fn measure(world: &mut World, players: &[usize], settle: f64) -> Outcome {
    const WINDOW: f64 = 30.0;
    world.pass(settle);
    let before = world.cluster.spent.time();
    world.measure(WINDOW);
    let cpus = players.iter().map(|player| world.mean(*player, &Name::Cpus)).collect();
    Outcome { cpus, master: (world.cluster.spent.time() - before).as_secs_f64() / WINDOW }
}

fn play(machines: usize, config: &str, jobs: &[Job]) -> Outcome {
    play_in(cluster(machines, config), jobs)
}

fn play_in(mut world: World, jobs: &[Job]) -> Outcome {
    let players: Vec<usize> = jobs.iter().map(|job| world.join(job.clone())).collect();
    let longest = jobs.iter().filter_map(|job| job.run_time).max().unwrap_or_default();
    let outcome = measure(&mut world, &players, 5.0 + 2.0 * longest.as_secs_f64());
    assert!(world.task_polls <= 3, "the tasks were read {} times", world.task_polls);
    outcome
}

/// Which of several equal jobs the master favours is chance, so this takes the mean over some seeds.
fn play_often(machines: usize, config: &str, jobs: &[Job]) -> Outcome {
    const SEEDS: u64 = 3;
    let mut mean = Outcome { cpus: vec![0.0; jobs.len()], master: 0.0 };
    for seed in 0..SEEDS {
        let outcome = play_in(World::new(&agents(machines, 16.0, 65536.0), config, seed), jobs);
        for (sum, cpus) in mean.cpus.iter_mut().zip(outcome.cpus) {
            *sum += cpus / SEEDS as f64;
        }
        mean.master += outcome.master / SEEDS as f64;
    }
    mean
}

fn jobs(count: usize, make: impl Fn(usize) -> Job) -> Vec<Job> {
    (0..count).map(make).collect()
}

#[test]
fn with_no_policy_the_gate_costs_no_work_and_little_of_the_master() {
    let cases = [
        ("small jobs", 200, jobs(100, |n| job(n, 2.0, 10.0).wanting(4))),
        ("more jobs than agents", 60, jobs(100, |n| job(n, 2.0, 10.0).wanting(4))),
        ("few agents", 30, jobs(10, |n| job(n, 4.0, 20.0).wanting(8))),
        ("a full cluster", 200, jobs(30, |n| job(n, 4.0, 20.0))),
        ("a nearly full one", 100, jobs(30, |n| job(n, 4.0, 10.0).wanting(if n < 3 { 80 } else { 5 }))),
        ("a nearly empty one", 500, jobs(20, |n| job(n, 4.0, 20.0).wanting(20))),
        ("greedy beside modest", 100, jobs(40, |n| job(n, 4.0, 10.0).wanting(if n < 4 { 999 } else { 4 }))),
    ];
    let mut misses = Vec::new();
    for (name, machines, jobs) in cases {
        let alone = play_often(machines, ALONE, &jobs);
        let gated = play_often(machines, "", &jobs);
        let ratios @ [work, least, master] =
            [gated.work() / alone.work(), gated.least() / alone.least(), gated.master / alone.master];
        println!("figures: {name} {ratios:.3?}");
        if work < 0.99 || least < 0.9 || master > 1.45 * work.max(1.0) {
            misses.push((name, ratios));
        }
    }
    assert!(misses.is_empty(), "work, least served and the master's cost: {misses:.3?}");
}

#[test]
fn short_tasks_do_not_wait_for_the_masters_next_run() {
    let jobs = jobs(5, |n| job(n, 8.0, 1.0));
    let gain = play(50, "", &jobs).work() / play(50, ALONE, &jobs).work();
    println!("figures: short {gain:.3}");
    assert!(gain >= 1.25, "{gain:.2}");
}

#[test]
fn capped_jobs_stay_at_their_caps() {
    for (machines, count) in [(200, 100), (80, 100), (400, 20)] {
        let capped = play(machines, "[defaults]\nlimits = { cpus = 8 }", &jobs(count, |n| job(n, 2.0, 10.0)));
        let mean = capped.work() / count as f64 / 8.0;
        let least = capped.least() / 8.0;
        println!("figures: capped {machines} {mean:.3} {least:.3} {:.3}", capped.master);
        assert!(mean >= 0.92 && least >= 0.85, "{mean:.3} and {least:.3} on {machines} agents");
    }
}

#[test]
fn capped_jobs_that_come_one_by_one_reach_their_caps_too() {
    let mut world = cluster(200, "[defaults]\nlimits = { cpus = 8 }");
    world.longest_delay = seconds(0.02);
    let players = Vec::from_iter((0..100).map(|number| {
        world.pass(0.03);
        world.join(job(number, 2.0, 10.0))
    }));
    let part = measure(&mut world, &players, 20.0).work() / 800.0;
    println!("figures: capped one by one {part:.3}");
    assert!(part >= 0.985, "{part:.3}");
}

#[test]
fn a_cap_that_it_never_reaches_hardly_slows_a_service_for_every_host() {
    for (machines, latency) in [(500, 0.004), (900, 0.0)] {
        let mut world = cluster(machines, &rule("daemon", &format!("limits.cpus = {}", machines / 8)));
        let daemon =
            world.join(Job { covered: Some(Default::default()), ..Job::greedy("daemon", 0.1, 64.0) });
        world.players[daemon].latency = seconds(latency);
        let mut live = 0;
        let mut longest_pause = 0.0_f64;
        while live < machines as u64 {
            let pause = world.wait(20.0, |world| world.players[daemon].job.live > live).unwrap();
            live = world.players[daemon].job.live;
            longest_pause = longest_pause.max(pause);
        }
        assert!(longest_pause < 1.3, "a pause of {longest_pause} s on {machines} agents");
    }
}

#[test]
fn weights_hold_in_a_busy_cluster_for_little_more_of_the_master() {
    let mut misses = Vec::new();
    for (machines, count, run_time) in [(200, 30, 20.0), (100, 9, 20.0), (300, 90, 30.0), (40, 6, 15.0)] {
        let weights: Vec<f64> = (0..count).map(|n| [1.0, 2.0, 4.0][n % 3]).collect();
        let config: String =
            (0..count).map(|n| rule(&format!("job{n}"), &format!("weight = {}", weights[n]))).collect();
        let jobs = jobs(count, |n| job(n, 4.0, run_time));
        let alone = play(machines, ALONE, &jobs);
        let gated = play(machines, &config, &jobs);
        let ratios @ [misplaced, work, master] =
            [gated.misplaced(&weights), gated.work() / alone.work(), gated.master / alone.master];
        println!("figures: weights {machines} {ratios:.3?}");
        if misplaced > 0.03 || work < 0.98 || master > 1.45 {
            misses.push((machines, ratios));
        }
    }
    assert!(misses.is_empty(), "misplaced, work and the master's cost: {misses:.3?}");
}

#[test]
fn large_tasks_win_their_share_from_small_ones_on_many_agents_at_once() {
    let mut world = cluster(200, &rule("job1", "weight = 3\nmin_offer.cpus = 8"));
    let small = world.join(job(0, 1.0, 30.0));
    world.pass(60.0);
    let large = world.join(job(1, 8.0, 90.0));
    let outcome = measure(&mut world, &[small, large], 210.0);
    println!("figures: {:.1}% is idle", 100.0 - outcome.work() / 32.0);
    assert!(outcome.misplaced(&[1.0, 3.0]) < 0.05 && outcome.work() > 0.92 * 3200.0, "{:?}", outcome.cpus);
}

#[test]
fn hundreds_of_frameworks_in_a_hundred_groups_settle_where_water_filling_does() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut config = String::new();
    let mut top = Vec::new();
    let mut all = Vec::new();
    for group in 0..100 {
        let weight = f64::from(random.u8(1..4));
        config += &format!("[groups.team{group}]\nweight = {weight}\n");
        let members = (0..random.usize(1..4)).map(|_| {
            config += &rule(&format!("job{}", all.len()), &format!("group = 'team{group}'"));
            all.push(job(all.len(), 2.0, 30.0));
            Party::Job(1.0, all.len() - 1, [2.0, 1024.0, 0.0, 0.0])
        });
        top.push(Party::Group(weight, members.collect()));
    }
    let due = water_fill(&top, [200.0 * 16.0, 200.0 * 65536.0, 0.0, 0.0], all.len());
    let gated = play(200, &config, &all);
    println!("figures: groups {:.3} {:.3}", gated.misplaced(&due), gated.work() / 3200.0);
    // A framework is due eight tasks on average, so one task is an eighth of its share.
    assert!(gated.misplaced(&due) <= 0.08 && gated.work() >= 0.94 * 3200.0);
}

#[test]
fn any_number_of_users_at_their_caps_leaves_the_order_of_the_others_alone() {
    for (users, cap) in [(70, 1.0), (200, 1.0), (200, 1.5)] {
        let rules = rule("adhoc", "group = '{user}'") + &rule("job1", "weight = 3");
        let mut world =
            cluster(16 + users / 16, &format!("{rules}[groups.'user*']\nlimits = {{ cpus = {cap} }}"));
        for user in 0..users {
            let mut job = Job::greedy("adhoc", 1.0, 1024.0);
            job.info.user = format!("user{user}");
            world.join(job);
        }
        world.pass(10.0);
        let teams = [0, 1].map(|n| world.join(job(n, 2.0, 10.0)));
        let teams = measure(&mut world, &teams, 25.0);
        println!("figures: users {users} {:.3} {:.0}", teams.misplaced(&[1.0, 3.0]), teams.work());
        assert!(teams.misplaced(&[1.0, 3.0]) <= 0.03 && teams.work() >= 0.7 * 248.0, "{:.0?}", teams.cpus);
    }
}

#[test]
fn a_silent_job_is_served_within_the_stated_wait_behind_hundreds() {
    for (machines, crowd, stated) in [(100, 100, 10.0), (100, 300, 16.0), (25, 300, 43.0)] {
        for offset in [0.0, 1.7, 3.4] {
            let mut world = cluster(machines, "");
            let victim = world.join(Job::greedy("victim", 4.0, 1024.0).wanting(machines as u64 / 4));
            world.pass(1.0);
            (0..crowd).for_each(|_| _ = world.join(Job::idle("idle")));
            world.pass(20.0 + offset);
            let before = world.cpus(victim);
            let wanted = 2 * machines as u64;
            world.players[victim].job.wanted = wanted;
            let first = world.wait(60.0, |world| world.cpus(victim) > before);
            let rest = world.wait(60.0, |world| world.cpus(victim) == wanted as f64 * 4.0);
            println!("figures: silent {machines} {crowd} {first:.1?} {rest:.1?}");
            assert!(first.is_some_and(|wait| wait <= stated), "{first:?} behind {crowd} on {machines}");
            assert!(rest.is_some_and(|wait| wait <= stated), "{rest:?} more behind {crowd} on {machines}");
        }
    }
}

#[test]
fn a_job_that_revives_is_served_within_the_stated_wait_behind_hundreds() {
    let mut world = cluster(50, "");
    let victim = world.join(Job::greedy("victim", 4.0, 1024.0).wanting(40));
    world.pass(1.0);
    (0..200).for_each(|_| _ = world.join(Job::idle("idle")));
    world.pass(20.0);
    world.players[victim].job.wanted = 41;
    world.request(victim, Request::Revive(vec![]));
    assert!(world.wait(3.0 + 200.0 / 40.0, |world| world.cpus(victim) > 160.0).is_some());
}

#[test]
fn the_turns_of_hundreds_do_not_keep_a_free_cluster_from_a_job_that_wants_more() {
    for seed in 40..48 {
        let mut world = World::new(&agents(40, 16.0, 65536.0), "", seed);
        (0..200).for_each(|_| _ = world.join(Job::idle("idle")));
        world.pass(20.0);
        let job = world.join(Job::greedy("greedy", 4.0, 1024.0));
        let is_done = |world: &World| {
            let is_half_free = (16.0..320.0).contains(&world.cpus(job));
            assert!(!is_half_free || world.reason(job) != "cluster_full", "{}", world.explain(job));
            world.cpus(job) >= 0.95 * 640.0
        };
        let wait = world.wait(30.0, is_done);
        println!("figures: growth {wait:.1?}");
        assert!(wait.is_some(), "it has {} of 640 cpus with seed {seed}", world.cpus(job));
    }
}

#[test]
fn a_job_that_can_use_few_agents_gets_those_and_wastes_none_of_the_rest() {
    for weight in [1, 3] {
        let mut world = cluster(100, &rule("job1", &format!("weight = {weight}")));
        let anywhere = world.join(job(0, 4.0, 15.0));
        // A fifth of the agents for a weight of 1, and three fifths for 3.
        let hosts = (0..20 * weight).map(|number| format!("agent{number}")).collect();
        let picky = world.join(Job { hosts, ..job(1, 4.0, 15.0) });
        let outcome = measure(&mut world, &[anywhere, picky], 35.0);
        let own = outcome.cpus[1] / (320.0 * f64::from(weight));
        let busy = outcome.work() / 1600.0;
        println!("figures: picky {weight} {own:.3} {busy:.3}");
        assert!(own >= 0.92 && busy >= 0.95, "{own:.3} of its agents, and {busy:.3} busy");
    }
}

#[test]
fn jobs_with_placement_rules_of_their_own_get_as_much_as_without_the_gate() {
    let hosts = || (0..200).step_by(3).map(|number| format!("agent{number}")).collect();
    let all =
        jobs(20, |n| if n < 5 { Job { hosts: hosts(), ..job(n, 4.0, 40.0) } } else { job(n, 4.0, 40.0) });
    let [alone, gated] =
        [ALONE, ""].map(|config| play_often(200, config, &all).cpus[..5].iter().sum::<f64>());
    println!("figures: own placement {gated:.0} {alone:.0}");
    assert!(gated >= 0.9 * alone, "{gated:.0} cpus against {alone:.0}");
}

#[test]
fn a_master_with_a_long_allocation_interval_gets_few_revives() {
    let mut world = World::new(&agents(200, 4.0, 65536.0), &rule("*", "limits.cpus = 100"), 1);
    world.cluster.flags.allocation_interval = seconds(10.0);
    let players =
        Vec::from_iter((0..6).map(|n| world.join(job(n, 1.0, 20.0).wanting(50 + 50 * (n as u64 % 2)))));
    (0..4).for_each(|_| _ = world.join(Job::idle("idle")));
    world.pass(8.0);
    let before = world.cluster.spent.revives;
    let work = measure(&mut world, &players, 30.0).work();
    let revives = world.cluster.spent.revives - before;
    println!("figures: long interval {revives} {work:.0}");
    assert!(revives <= 12 && work >= 0.75 * 450.0, "{revives} revives in a minute, and {work:.0} cpus");
}

#[test]
fn capped_jobs_beside_weighted_ones_cost_those_little() {
    let weights = [1.0, 2.0, 4.0].repeat(3);
    let rules =
        weights.iter().enumerate().map(|(n, weight)| rule(&format!("job{n}"), &format!("weight = {weight}")));
    let mut world = cluster(200, &(rules.collect::<String>() + &rule("capped", "limits.cpus = 16")));
    let capped = [0; 10].map(|_| world.join(churning(Job::greedy("capped", 4.0, 1024.0), 20.0)));
    let players = Vec::from_iter((0..9).map(|n| world.join(job(n, 8.0, 15.0))));
    let outcome = measure(&mut world, &players, 30.0);
    let misplaced = outcome.misplaced(&weights);
    let busy = outcome.work() / 3040.0;
    let of_caps = capped.iter().map(|job| world.mean(*job, &Name::Cpus)).sum::<f64>() / 160.0;
    println!("figures: capped beside weighted {misplaced:.3} {busy:.3} {of_caps:.3}");
    assert!(misplaced <= 0.04 && busy >= 0.88 && of_caps >= 0.8, "{misplaced:.3} {busy:.3} {of_caps:.3}");
}

#[test]
fn a_guarantee_is_nearly_met_for_large_tasks_among_small_and_short_ones() {
    let groups = "[groups.job1]\nguarantees.cpus = 100\n[groups.job0]\nlimits.cpus = 16";
    let all = [job(0, 2.0, 3.0), job(1, 4.0, 6.0), job(2, 2.0, 3.0)];
    let by_name = rule("*", "group = '{name}'");
    let machine = [("cpus", 16.0), ("mem", 65536.0), ("disk", 100_000.0)];
    let mut world = World::new(&vec![machine.into(); 10], &by_name, 1);
    let players = all.map(|job| world.join(job));
    world.pass(28.0);
    world.set_policy(&(by_name + groups));
    let outcome = measure(&mut world, &players, 9.0);
    println!("figures: guarantee {:.1?}", outcome.cpus);
    assert!(outcome.cpus[1] >= 85.0 && outcome.work() >= 0.88 * 160.0, "{:.1?}", outcome.cpus);
}

#[test]
fn hoarders_cost_a_large_cluster_little() {
    let mut world = cluster(200, "");
    (0..10).for_each(|_| _ = world.join(Job { otherwise: Otherwise::Hoard, ..Job::idle("hoarder") }));
    world.pass(2.0);
    let workers: Vec<usize> = (0..10).map(|n| world.join(job(n, 4.0, 20.0))).collect();
    let busy = measure(&mut world, &workers, 30.0).work() / 3200.0;
    println!("figures: hoarders {busy:.3}");
    assert!(busy >= 0.95, "{busy:.3}");
}

#[test]
fn a_slower_master_gets_fewer_runs_from_the_gate_and_caps_still_hold() {
    let runs = [0.0, 0.5, 4.0, 20.0].map(|slowness| {
        let mut world = cluster(40, &(rule("job0", "limits = { cpus = 40 }") + &rule("job1", "weight = 3")));
        let players = [0, 1, 2, 3].map(|n| world.join(job(n, 4.0, 5.0)));
        world.pass(10.0);
        world.cluster.allocation_time = seconds(slowness);
        world.pass(20.0 + 15.0 * slowness);
        let before = world.gate_runs;
        assert_eq!(world.wait(120.0, |world| world.cpus(players[0]) > 40.0), None);
        world.gate_runs - before
    });
    println!("figures: slow {runs:?}");
    assert!(runs.is_sorted_by(|fast, slow| slow <= fast) && runs[3] <= 8, "{runs:?}");
}

/// `AGENTS=50000 cargo test --lib largest_cluster -- --nocapture` prints the figures in docs/performance.md.
#[test]
fn the_largest_cluster_costs_the_master_little_more_than_it_spends_alone() {
    let machines: usize = std::env::var("AGENTS").map_or(500, |agents| agents.parse().unwrap());
    let jobs = jobs(30, |n| job(n, 16.0, 60.0));
    let config: String =
        (0..30).map(|n| rule(&format!("job{n}"), &format!("weight = {}", 1 << (n % 3)))).collect();
    let weights: Vec<f64> = (0..30).map(|n| f64::from(1 << (n % 3))).collect();
    let alone = play(machines, ALONE, &jobs);
    let gated = play(machines, &config, &jobs);
    let work = gated.work() / alone.work();
    let misplaced = gated.misplaced(&weights);
    println!(
        "figures: cores {:.2} and {:.2}, work {work:.3}, misplaced {misplaced:.3}",
        alone.master, gated.master
    );
    assert!(gated.master <= 1.5 * alone.master && work >= 0.98 && misplaced <= 0.05);
}
