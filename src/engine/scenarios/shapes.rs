//! Greedy jobs with tasks of several shapes, on two kinds of agent: the gate against the master alone.

use super::packing::PACK;
use super::world::{ALONE, World, agents, churning, rule, seconds};
use crate::model::Name;
use crate::sim::Job;

/// In cpus and GiB.
type Shape = (f64, f64);

const AGENTS: [Shape; 6] =
    [(8.0, 32.0), (16.0, 64.0), (32.0, 32.0), (32.0, 64.0), (64.0, 32.0), (8.0, 128.0)];
const TASKS: [Shape; 6] = [(1.0, 4.0), (1.0, 16.0), (2.0, 2.0), (2.0, 8.0), (4.0, 4.0), (4.0, 16.0)];
/// Two runs of the same cluster differ by about this part of it.
const CHANCE: f64 = 0.01;

#[derive(Debug)]
struct Mix {
    agents: [(usize, Shape); 2],
    jobs: Vec<Shape>,
}

#[derive(Debug)]
struct Outcome {
    /// The mean of the parts of the cpus and of the memory that are in use.
    work: f64,
    shares: Vec<f64>,
}

impl Mix {
    fn draw(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let kinds = random.choose_multiple(AGENTS, 2);
        let agents = [0, 1].map(|kind| (random.usize(15..=40), kinds[kind]));
        let mut jobs = random.choose_multiple(TASKS, 2);
        let further = random.usize(..=2);
        jobs.extend((0..further).map(|_| TASKS[random.usize(..TASKS.len())]));
        Self { agents, jobs }
    }

    fn play(&self, config: &str) -> Outcome {
        let kinds = self.agents.map(|(count, (cpus, memory))| agents(count, cpus, memory * 1024.0));
        let mut world = World::new(&kinds.concat(), config, 1);
        for (number, (cpus, memory)) in self.jobs.iter().enumerate() {
            let player =
                world.join(churning(Job::greedy(&format!("job{number}"), *cpus, memory * 1024.0), 16.0));
            world.players[player].latency = seconds(0.01);
        }
        world.pass(50.0);
        world.measure(60.0);
        let total = &world.cluster.total;
        let part = |player, name| world.mean(player, name) / total.get(name).to_f64();
        let parts = (0..self.jobs.len()).map(|player| [part(player, &Name::Cpus), part(player, &Name::Mem)]);
        Outcome {
            work: parts.clone().flatten().sum::<f64>() / 2.0,
            shares: parts.map(|[cpus, memory]| cpus.max(memory)).collect(),
        }
    }
}

impl Outcome {
    fn least_share(&self) -> f64 {
        self.shares.iter().copied().fold(f64::INFINITY, f64::min)
    }
}

fn assert_no_worse_than_alone(mix: &Mix) {
    let alone = mix.play(ALONE);
    for config in ["", PACK] {
        let gated = mix.play(config);
        let more_work = gated.work - alone.work;
        let more_for_the_last = gated.least_share() - alone.least_share();
        // A fair division can use less of the cluster than an unfair one.
        let is_no_worse = more_for_the_last >= -CHANCE && more_work + more_for_the_last.max(0.0) >= -CHANCE;
        assert!(is_no_worse, "{mix:?} with {config:?}: {gated:?} for {alone:?}");
    }
}

#[test]
fn drawn_clusters_give_up_work_only_for_the_job_that_is_served_worst() {
    for seed in 0..12 {
        assert_no_worse_than_alone(&Mix::draw(seed));
    }
}

#[test]
fn no_room_is_gathered_among_small_tasks_while_agents_that_suit_both_alike_would_do() {
    let agents = [(28, (32.0, 32.0)), (30, (8.0, 128.0))];
    assert_no_worse_than_alone(&Mix { agents, jobs: [(1.0, 16.0), (4.0, 16.0)].repeat(2) });
}

#[test]
fn no_room_is_gathered_for_an_equal_that_is_hardly_behind() {
    let agents = [(30, (8.0, 32.0)), (38, (16.0, 64.0))];
    assert_no_worse_than_alone(&Mix { agents, jobs: vec![(1.0, 16.0), (2.0, 2.0)] });
}

#[test]
fn a_large_task_gets_room_where_it_fits_only_agents_that_suit_its_rival_better() {
    let mix = Mix { agents: [(10, (32.0, 32.0)), (10, (8.0, 128.0))], jobs: vec![(1.0, 16.0), (8.0, 40.0)] };
    assert!(mix.play(ALONE).shares[1] < 0.02);
    let large = |weight| rule("job1", &format!("weight = {weight}\nmin_offer = {{ cpus = 8, mem = 40960 }}"));
    for config in [large(1), large(2), format!("{PACK}{}", large(1))] {
        let Outcome { shares, .. } = mix.play(&config);
        assert!(shares[1] >= 0.1, "with {config:?}: {shares:?}");
    }
}
