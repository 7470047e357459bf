//! Shares, guarantees, placement and preemption.

use super::reference::{Party, RESOURCES, Vector, dominant_share, water_fill};
use super::world::{World, agents, churning, rule, seconds};
use crate::engine::Reason;
use crate::model::{Name, Quantities, Request, Scalar};
use crate::sim::Job;

fn quantities(vector: Vector) -> Quantities {
    RESOURCES
        .into_iter()
        .zip(vector)
        .filter(|(_, amount)| *amount > 0.0)
        .map(|(n, a)| (n.into(), Scalar::from_f64(a)))
        .collect()
}

/// How a random cluster of greedy jobs compares with the reference.
struct Comparison {
    /// The part of all dominant shares that is with the wrong job.
    misplaced: f64,
    utilisation: f64,
    longest_wait: f64,
}

fn compare(seed: u64) -> Comparison {
    let mut random = fastrand::Rng::with_seed(seed);
    let scarce = seed as usize % 4;
    let plenty = |index: usize| if index == scarce { 1.0 } else { 3.0 };
    let unit: Vector = [1.0, 1024.0, 1000.0, f64::from(scarce == 3)];
    let machines: Vec<Vector> = (0..random.usize(3..10))
        .map(|_| {
            let size = f64::from(random.u8(12..40));
            std::array::from_fn(|index| size * unit[index] * plenty(index))
        })
        .collect();
    let total: Vector = std::array::from_fn(|index| machines.iter().map(|machine| machine[index]).sum());

    let mut config = String::new();
    let mut top = Vec::new();
    let mut jobs = Vec::new();
    for group in 0..random.usize(2..5) {
        let size = random.usize(1..4);
        let weight = f64::from(random.u8(1..4));
        let members = (0..size).map(|_| {
            let shape: Vector = unit.map(|amount| amount * f64::from(random.u8(1..3)));
            let name = format!("job{}", jobs.len());
            let weight = f64::from(random.u8(1..4));
            config += &rule(&name, &format!("weight = {weight}\ngroup = 'team{group}'"));
            let mut job = Job {
                shape: quantities(shape),
                ..churning(Job::greedy(&name, 0.0, 0.0), 6.0 + 14.0 * random.f64())
            };
            job.refuse = seconds([0.0, 1.0, 5.0, 3600.0][random.usize(..4)]);
            job.info.takes_gpus = true;
            job.info.roles = vec![["a", "b"][random.usize(..2)].into()];
            jobs.push((job, shape));
            Party::Job(weight, jobs.len() - 1, shape)
        });
        top.push(Party::Group(weight, members.collect()));
        config += &format!("[groups.team{group}]\nweight = {weight}\n");
    }

    let mut world =
        World::new(&machines.iter().map(|machine| quantities(*machine)).collect::<Vec<_>>(), &config, seed);
    let mut longest_wait: f64 = 0.0;
    for (job, _) in &jobs {
        let player = world.join(job.clone());
        world.players[player].latency = seconds([0.0, 0.01, 0.1][random.usize(..3)]);
        longest_wait = longest_wait.max(world.wait(60.0, |world| world.cpus(player) > 0.0).unwrap_or(60.0));
    }
    world.pass(30.0);
    world.measure(40.0);

    let ideal = water_fill(&top, total, jobs.len());
    let shares = jobs.iter().enumerate().map(|(player, (_, shape))| {
        let one = dominant_share(*shape, total);
        (world.mean(player, &Name::Cpus) / shape[0] * one, ideal[player] * one)
    });
    let (got, due): (Vec<f64>, Vec<f64>) = shares.unzip();
    let all_got = got.iter().sum::<f64>();
    let all_due = due.iter().sum::<f64>();
    let misplaced =
        got.iter().zip(&due).map(|(got, due)| (got / all_got - due / all_due).abs()).sum::<f64>() / 2.0;
    assert!(world.players.iter().all(|player| player.job.refused == 0), "seed {seed}: a launch was refused");
    Comparison { misplaced, utilisation: all_got / all_due, longest_wait }
}

/// `SEEDS=200 cargo test --lib random_clusters -- --nocapture` plays more clusters, and prints their figures.
#[test]
fn random_clusters_settle_where_water_filling_does() {
    let seeds = std::env::var("SEEDS").map_or(12, |seeds| seeds.parse().unwrap());
    let results: Vec<Comparison> = (0..seeds).map(compare).collect();
    let summary = |figure: fn(&Comparison) -> f64| {
        let mut values: Vec<f64> = results.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        format!(
            "least {:.3}, median {:.3}, most {:.3}",
            values[0],
            values[values.len() / 2],
            values[values.len() - 1]
        )
    };
    println!("misplaced: {}", summary(|result| result.misplaced));
    println!("utilisation: {}", summary(|result| result.utilisation));
    println!("longest wait: {}", summary(|result| result.longest_wait));
    let mean = results.iter().map(|result| result.misplaced).sum::<f64>() / results.len() as f64;
    assert!(mean < 0.035, "{mean:.3} of the shares are misplaced on average");
    for (seed, Comparison { misplaced, utilisation, longest_wait }) in results.iter().enumerate() {
        assert!(*misplaced < 0.12, "seed {seed}: {misplaced:.3} of the shares are misplaced");
        assert!(*utilisation > 0.95, "seed {seed}: utilisation is {utilisation:.3} of the reference");
        assert!(*longest_wait < 20.0, "seed {seed}: a job waited {longest_wait:.1} s for its first task");
    }
}

fn mean_cpus<const N: usize>(world: &mut World, players: [usize; N]) -> [f64; N] {
    world.pass(30.0);
    world.measure(60.0);
    players.map(|player| world.mean(player, &Name::Cpus))
}

#[track_caller]
fn assert_near<const N: usize>(got: [f64; N], due: [f64; N], slack: f64) {
    assert!(
        got.iter().zip(due).all(|(got, due)| (got - due).abs() <= slack),
        "{got:.2?} is not near {due:?}"
    );
}

#[test]
fn the_drf_papers_example_settles_at_three_and_two_tasks() {
    for (seed, order) in [[0, 1], [1, 0]].into_iter().enumerate() {
        let mut world = World::new(&agents(1, 9.0, 18432.0), "", seed as u64);
        let jobs = [Job::greedy("a", 1.0, 4096.0), Job::greedy("b", 3.0, 1024.0)];
        let mut players = [0; 2];
        for index in order {
            players[index] = world.join(churning(jobs[index].clone(), 5.0));
            world.pass(2.0);
        }
        let [a, b] = mean_cpus(&mut world, players);
        assert_near([a, b / 3.0], [3.0, 2.0], 0.1);
    }
}

#[test]
fn large_tasks_get_their_share_beside_small_ones() {
    let mut world = World::new(&agents(4, 8.0, 32768.0), "", 1);
    let small = world.join(churning(Job::greedy("small", 1.0, 256.0), 4.0));
    let large = world.join(churning(Job::greedy("large", 4.0, 256.0), 4.0));
    world.set_policy(&rule("large", "min_offer = { cpus = 4 }"));
    assert_near(mean_cpus(&mut world, [small, large]), [16.0, 16.0], 1.0);
}

#[test]
fn a_job_with_no_min_offer_is_not_starved_by_its_size() {
    let mut world = World::new(&agents(4, 8.0, 32768.0), "", 1);
    let small = world.join(churning(Job::greedy("small", 1.0, 256.0), 4.0));
    world.pass(10.0);
    let large = world.join(churning(Job::greedy("large", 4.0, 256.0), 4.0));
    assert_near(mean_cpus(&mut world, [small, large]), [16.0, 16.0], 1.0);
}

#[test]
fn a_guarantee_comes_before_weights_and_is_lent_while_unused() {
    let config = rule("prod", "group = 'prod/web'") + &rule("batch", "weight = 20");
    let mut world = World::new(
        &agents(3, 8.0, 16384.0),
        &(config + "[groups.'prod/web']\nguarantees = { cpus = 10 }"),
        2,
    );
    let batch = world.join(churning(Job::greedy("batch", 1.0, 256.0), 4.0));
    let prod = world.join(churning(Job::idle("prod"), 4.0));
    assert_near(mean_cpus(&mut world, [batch, prod]), [24.0, 0.0], 0.7);
    world.players[prod].job.wanted = u64::MAX;
    assert_near(mean_cpus(&mut world, [batch, prod]), [14.0, 10.0], 0.7);
}

#[test]
fn members_of_a_group_at_its_limit_share_it_by_weight() {
    let config = rule("heavy", "group = 'g'\nweight = 3")
        + &rule("*", "group = 'g'")
        + "[groups.g]\nlimits = { cpus = 16 }";
    let mut world = World::new(&agents(6, 8.0, 16384.0), &config, 3);
    let light = world.join(churning(Job::greedy("light", 1.0, 256.0), 4.0));
    world.pass(3.0);
    let heavy = world.join(churning(Job::greedy("heavy", 1.0, 256.0), 4.0));
    assert_near(mean_cpus(&mut world, [light, heavy]), [4.0, 12.0], 0.6);
}

#[test]
fn a_member_that_needs_one_agent_gets_its_part_of_the_groups_limit() {
    let config = rule("*", "group = 'g'") + "[groups.g]\nlimits = { cpus = 8 }";
    let mut world = World::new(&agents(6, 8.0, 16384.0), &config, 3);
    let easy = world.join(churning(Job::greedy("easy", 1.0, 256.0), 4.0));
    world.pass(3.0);
    let picky =
        world.join(Job { hosts: vec!["agent4".into()], ..churning(Job::greedy("picky", 1.0, 256.0), 4.0) });
    assert_near(mean_cpus(&mut world, [easy, picky]), [4.0, 4.0], 0.8);
}

#[test]
fn a_group_at_its_limit_makes_room_for_a_members_large_task() {
    let config = rule("large", "group = 'g'\nmin_offer = { cpus = 4 }") + &rule("*", "group = 'g'");
    let mut world = World::new(&agents(6, 8.0, 16384.0), &(config + "[groups.g]\nlimits = { cpus = 16 }"), 3);
    let small = world.join(churning(Job::greedy("small", 1.0, 256.0), 4.0));
    world.pass(3.0);
    let large = world.join(churning(Job::greedy("large", 4.0, 256.0), 4.0));
    assert_near(mean_cpus(&mut world, [small, large]), [8.0, 8.0], 0.8);
}

#[test]
fn what_an_observed_framework_uses_is_not_there_to_be_shared() {
    let config = rule("watched", "mode = 'observe'") + &rule("heavy", "weight = 2");
    let mut world = World::new(&agents(3, 8.0, 16384.0), &config, 4);
    let watched = world.join(Job::greedy("watched", 1.0, 256.0).wanting(6));
    world.pass(1.0);
    let [light, heavy] =
        ["light", "heavy"].map(|name| world.join(churning(Job::greedy(name, 1.0, 256.0), 6.0)));
    assert_near(mean_cpus(&mut world, [watched, light, heavy]), [6.0, 6.0, 12.0], 0.8);
}

#[test]
fn a_large_free_cluster_is_divided_in_a_few_rounds() {
    let mut world = World::new(&agents(300, 8.0, 16384.0), &rule("heavy", "weight = 2"), 5);
    let players = ["one", "two", "heavy"].map(|name| world.join(Job::greedy(name, 2.0, 1024.0)));
    let used = |world: &World| players.iter().map(|player| world.cpus(*player)).sum::<f64>();
    world.wait(3.0, |world| used(world) >= 0.98 * 2400.0).unwrap();
    world.wait(2.0, |world| used(world) == 2400.0).unwrap();
    assert_near(players.map(|player| world.cpus(player)), [600.0, 600.0, 1200.0], 30.0);
}

#[test]
fn jobs_beyond_a_groups_number_start_in_order_of_arrival() {
    let mut world = World::new(
        &agents(2, 8.0, 16384.0),
        &(rule("*", "group = 'q'") + "[groups.q]\nlimits = { frameworks = 2 }"),
        6,
    );
    let jobs = [0; 4].map(|_| world.join(Job::greedy("job", 1.0, 256.0).wanting(2)));
    world.pass(5.0);
    assert_eq!(jobs.map(|job| world.cpus(job)), [2.0, 2.0, 0.0, 0.0]);
    world.request(jobs[1], Request::Teardown);
    world.pass(1.0);
    assert_eq!(jobs.map(|job| world.cpus(job)), [2.0, 0.0, 2.0, 0.0]);
}

#[test]
fn a_capped_job_goes_to_the_agents_that_fit_its_shape() {
    let machines = [agents(3, 2.0, 16384.0), agents(1, 12.0, 4096.0), agents(3, 2.0, 16384.0)].concat();
    for seed in 0..5 {
        let mut world = World::new(&machines, &rule("cpu", "limits = { cpus = 12, mem = '3GiB' }"), seed);
        world.join(Job::greedy("cpu", 2.0, 512.0));
        world.pass(2.0);
        let memory = world.join(Job::greedy("memory", 2.0, 16384.0));
        world.pass(2.0);
        assert_eq!(world.cpus(memory), 12.0);
    }
}

#[test]
fn a_room_whose_tasks_never_end_is_given_up() {
    let mut world = World::new(&agents(1, 8.0, 16384.0), &rule("large", "min_offer = { cpus = 6 }"), 7);
    world.join(Job::greedy("service", 4.0, 256.0).wanting(1));
    world.pass(1.0);
    let small = world.join(churning(Job::greedy("small", 1.0, 256.0), 2.0));
    world.pass(1.0);
    world.join(Job::greedy("large", 6.0, 256.0));
    assert!(world.wait(5.0, |world| world.cpus(small) == 0.0).is_some());
    assert!(world.wait(25.0, |world| world.cpus(small) == 4.0).is_some());
    world.measure(600.0);
    assert!(world.mean(small, &Name::Cpus) > 3.3, "{}", world.mean(small, &Name::Cpus));
}

#[test]
fn the_example_in_the_docs_holds() {
    let rules =
        rule("prod", "group = 'prod'") + &rule("loose", "") + &rule("*", "group = 'analytics/{name}'");
    let groups = "[groups.prod]\nguarantees = { cpus = 10 }\n[groups.analytics]\nweight = 2";
    let mut world = World::new(&agents(3, 8.0, 16384.0), &(rules + groups), 9);
    let players = ["prod", "ana", "ana", "bo", "loose"]
        .map(|name| world.join(churning(Job::greedy(name, 1.0, 256.0), 8.0)));
    assert_near(mean_cpus(&mut world, players), [10.0, 2.5, 2.0, 4.5, 5.0], 0.7);
    world.players[players[0]].job.wanted = 0;
    assert_near(mean_cpus(&mut world, players), [0.0, 4.0, 4.0, 8.0, 8.0], 0.5);
}

#[test]
fn equals_whose_tasks_each_fill_a_gap_do_not_yield_to_one_that_has_launched_two_at_once() {
    for seed in 0..4 {
        let mut world = World::new(&agents(60, 8.0, 131_072.0), "", seed);
        for number in 0..12 {
            world.join(churning(Job::greedy(&format!("job{number}"), 4.0, 4096.0), 30.0));
            world.pass(2.0);
        }
        world.pass(60.0);
        let yielded_before = world.count(Reason::Yielding);
        world.pass(60.0);
        assert_eq!(world.count(Reason::Yielding), yielded_before, "seed {seed}");
    }
}
