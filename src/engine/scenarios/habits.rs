//! Frameworks that keep offers, collect hosts, change their tasks or have a fixed size of executor.

use super::world::{ALONE, Habit, World, agents, churning, rule, seconds};
use crate::engine::Reason;
use crate::model::{Name, Request};
use crate::sim::Job;

#[derive(Clone, Copy, Debug)]
enum Subject {
    Plain,
    Rounds,
    Gang,
    /// Its tasks become smaller, or larger.
    Changing(f64, f64),
}

#[derive(Clone, Copy, Debug)]
enum Neighbour {
    Idle,
    OneSmallTask,
    Modest,
    Greedy,
}

fn cron() -> Job {
    churning(Job::greedy("cron", 1.0, 256.0).wanting(1), 2.0)
}

/// The seconds until the subject has its three tasks.
fn wait_for_work(
    config: &str,
    subject: Subject,
    neighbour: Neighbour,
    machines: usize,
    seed: u64,
) -> Option<f64> {
    let mut world = World::new(&agents(machines, 4.0, 8192.0), config, seed);
    world.join(match neighbour {
        Neighbour::Idle => Job::idle("idle"),
        Neighbour::OneSmallTask => cron(),
        Neighbour::Modest => churning(Job::greedy("modest", 1.0, 256.0).wanting(3), 5.0),
        Neighbour::Greedy => churning(Job::greedy("greedy", 1.0, 256.0), 5.0),
    });
    world.pass(3.0);
    let (cpus, first, habit) = match subject {
        Subject::Plain => (1.0, Job::idle("subject"), Habit::AtOnce),
        Subject::Rounds => (1.0, Job::idle("subject"), Habit::Rounds(seconds(10.0))),
        Subject::Gang => (3.0, Job::greedy("subject", 3.0, 256.0).wanting(3), Habit::Gang(3)),
        Subject::Changing(before, after) => {
            (after, churning(Job::greedy("subject", before, 256.0).wanting(1), 2.0), Habit::AtOnce)
        }
    };
    let player = world.join_with(first, habit);
    if !matches!(subject, Subject::Gang) {
        world.wait(10.0, |world| world.cpus(player) > 0.0);
        world.players[player].job.wanted = 0;
        let quiet = 8.0 + seed as f64 * 2.3;
        world.pass(quiet);
        let job = &mut world.players[player].job;
        job.shape = [("cpus", cpus), ("mem", 256.0)].into();
        job.wanted = 3;
        job.run_time = None;
        world.request(player, Request::Revive(vec![]));
    }
    world.wait(90.0, |world| world.cpus(player) >= 3.0 * cpus)
}

#[test]
fn with_no_policy_a_framework_is_served_within_the_stated_margin_of_the_master_alone() {
    let subjects = [
        Subject::Plain,
        Subject::Rounds,
        Subject::Gang,
        Subject::Changing(4.0, 1.0),
        Subject::Changing(1.0, 2.0),
    ];
    let neighbours = [Neighbour::Idle, Neighbour::OneSmallTask, Neighbour::Modest, Neighbour::Greedy];
    let mut late = Vec::new();
    for (subject, neighbour) in
        subjects.into_iter().flat_map(|subject| neighbours.map(|other| (subject, other)))
    {
        for machines in [5, 30] {
            let mean = |config| {
                (0..4)
                    .map(|seed| wait_for_work(config, subject, neighbour, machines, seed).unwrap_or(90.0))
                    .sum::<f64>()
                    / 4.0
            };
            // Beside a greedy rival, keeping offers for long takes a rule.
            let needs_rule =
                matches!((subject, neighbour), (Subject::Rounds | Subject::Gang, Neighbour::Greedy));
            let config = if needs_rule { "[defaults]\nhold = '2m'\ncontended_hold = '1m'" } else { "" };
            let alone = mean(ALONE);
            let gated = mean(config);
            let margin = if matches!(subject, Subject::Rounds | Subject::Gang) { 10.0 } else { 4.0 };
            if gated > alone + margin {
                late.push((subject, neighbour, machines, alone, gated));
            }
        }
    }
    assert!(late.is_empty(), "{late:.1?}");
}

#[test]
fn a_neighbour_with_one_small_task_leaves_a_cache_most_of_its_offers_and_no_strike() {
    for config in [String::new(), rule("cache", "hold = '3m'\ncontended_hold = '15s'")] {
        let mut world = World::new(&agents(8, 4.0, 8192.0), &config, 1);
        let cache = world.join_with(Job::idle("cache"), Habit::Rounds(seconds(10.0)));
        world.pass(16.0);
        let cron = world.join(cron());
        for round in 1..=6 {
            world.players[cache].job.wanted = round;
            assert!(world.wait(21.0, |world| world.cpus(cache) == round as f64).is_some(), "round {round}");
        }
        assert!(world.players[cron].job.launched > 10, "{}", world.players[cron].job.launched);
        assert!(world.decisions.iter().all(|decision| !decision.action.contains("strike")));
        let most_at_once = world.decisions.iter().filter(|decision| decision.reason == Reason::Hoarding);
        assert!(config.is_empty() || most_at_once.count() <= 12 && world.players[cache].rescinds <= 24);
    }
}

#[test]
fn a_greedy_rival_gets_all_of_a_caches_offers_in_a_few_steps() {
    let mut world =
        World::new(&agents(12, 4.0, 8192.0), &rule("cache", "hold = '5m'\ncontended_hold = '15s'"), 2);
    world.join_with(Job::idle("cache"), Habit::Rounds(seconds(10.0)));
    world.pass(14.0);
    let greedy = world.join(Job::greedy("greedy", 1.0, 256.0));
    assert_eq!(world.wait(0.9, |world| world.cpus(greedy) > 0.0), None);
    assert!(world.wait(4.0, |world| world.cpus(greedy) == 48.0).is_some());
}

#[test]
fn a_gang_that_fits_its_cap_collects_its_hosts() {
    let conditions = "hold = '10m'\ncontended_hold = '10m'\nmin_offer = { cpus = 3 }\nlimits = { cpus = 9 }";
    let mut world = World::new(&agents(5, 4.0, 8192.0), &rule("mpi", conditions), 3);
    world.join(cron());
    let gang = world.join_with(Job::greedy("mpi", 3.0, 256.0).wanting(3), Habit::Gang(3));
    assert!(world.wait(10.0, |world| world.cpus(gang) == 9.0).is_some());
}

#[test]
fn executors_of_any_size_get_their_weights_with_no_min_offer() {
    let cases = [(1.0, 3), (1.0, 6), (2.0, 3), (2.0, 6), (4.0, 6)];
    for ((cores, machines), seed) in cases.into_iter().flat_map(|case| (0..12).map(move |seed| (case, seed)))
    {
        let config = rule("b", "weight = 2") + &rule("c", "weight = 3");
        let mut world = World::new(&agents(machines, 4.0, 8192.0), &config, seed);
        let blocker = world.join(Job::greedy("blocker", 4.0, 2048.0));
        world.pass(2.0);
        let jobs = ["a", "b", "c"]
            .map(|name| world.join(Job { is_elastic: cores == 1.0, ..Job::greedy(name, cores, 896.0) }));
        jobs.iter().for_each(|job| world.players[*job].latency = seconds(0.15 * world.random.f64()));
        world.pass(3.0);
        world.request(blocker, Request::Teardown);
        world.pass(8.0);
        world.measure(1.0);
        let unit = machines as f64 * 4.0 / 6.0;
        assert_eq!(
            jobs.map(|job| world.mean(job, &Name::Cpus).round()),
            [unit, 2.0 * unit, 3.0 * unit],
            "{cores} cores, seed {seed}"
        );
    }
}
