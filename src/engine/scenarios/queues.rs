//! Batch schedulers with bursts of work of mixed sizes: how long their tasks wait, against the master alone.

use super::world::{ALONE, Habit, World, agents, seconds};
use crate::sim::Job;

const TEAMS: usize = 11;
const BURSTS: usize = 600;
const SEEDS: u64 = 4;
/// In seconds. With room for all, tasks wait only for the master's next run, and the two sides differ by chance.
const MEAN_SLACK: f64 = 0.01;
const TAIL_SLACK: f64 = 0.25;

/// In seconds. Most tasks are small and short, and a few teams submit most of them, as in production traces.
fn waits(machines: usize, config: &str, seed: u64) -> Vec<f64> {
    let mut world = World::new(&agents(machines, 8.0, 65536.0), config, seed);
    let teams = Vec::from_iter((0..TEAMS).map(|_| world.join_with(Job::idle("team"), Habit::Queue)));
    let mut random = fastrand::Rng::with_seed(seed);
    world.pass(1.0);
    for _ in 0..BURSTS {
        world.pass(0.25 * random.f64());
        let team = teams[(random.f64().powi(2) * TEAMS as f64) as usize];
        let cpus = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 2.0, 4.0, 8.0][random.usize(..10)];
        for _ in 0..=(random.f64().powi(8) * 24.0 / cpus) as usize {
            let run_time = seconds(0.1 + 18.0 * random.f64().powi(2));
            world.submit(team, [("cpus", cpus), ("mem", cpus * 1024.0)].into(), run_time);
        }
    }
    world.wait(120.0, |world| world.players.iter().all(|player| player.queue.waiting.is_empty())).unwrap();
    world.players.into_iter().flat_map(|player| player.queue.waits).collect()
}

fn mean_and_tail(machines: usize, config: &str) -> [f64; 2] {
    let mut waits = Vec::from_iter((0..SEEDS).flat_map(|seed| waits(machines, config, seed)));
    waits.sort_by(f64::total_cmp);
    [waits.iter().sum::<f64>() / waits.len() as f64, waits[waits.len() * 99 / 100]]
}

#[test]
fn with_no_policy_queued_tasks_wait_no_longer_than_with_no_gate() {
    let mut misses = Vec::new();
    for machines in [35, 45, 60, 100] {
        let alone = mean_and_tail(machines, ALONE);
        let gated = mean_and_tail(machines, "");
        println!("figures: queues {machines} {gated:.2?} {alone:.2?}");
        let is_worse = gated[0] > alone[0] + MEAN_SLACK || gated[1] > alone[1] + TAIL_SLACK;
        if is_worse {
            misses.push((machines, gated, alone));
        }
    }
    assert!(misses.is_empty(), "the mean and the 99th percentile, gated and alone: {misses:.2?}");
}
