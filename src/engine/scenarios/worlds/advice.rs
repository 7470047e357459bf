//! In each drawn world an operator asks `explain` about the job that has least, and does what it says first.

use super::draw::Drawn;
use super::play::{Side, is_greedy, set_up};
use super::seeds;
use crate::engine::scenarios::world::{World, rule};
use crate::engine::{Diagnosis, Finding, Tuning};
use crate::model::Quantities;

const SAMPLES: usize = 60;

#[test]
fn the_first_piece_of_advice_gets_a_waiting_job_more() {
    let mut in_vain = Vec::new();
    for drawn in seeds().map(Drawn::from_seed) {
        let mut world = set_up(&drawn, Side::Gate, Tuning::default());
        world.pass(2.0 * drawn.run_time.max(10.0));
        let job = neediest(&world, &drawn);
        let before = mean_tasks(&mut world, job);
        let is_hindered = |world: &World| world.reason(job) != Diagnosis::UNHINDERED;
        assert!(world.wait(30.0, is_hindered).is_some(), "seed {}: nothing is in its way", drawn.seed);

        let finding = world.diagnosis(job).findings.remove(0);
        follow(&mut world, &drawn, job, &finding);
        world.pass(2.0 * drawn.run_time.max(10.0));
        let after = mean_tasks(&mut world, job);
        let Finding { cause, advice, .. } = finding;
        println!("{} | {before:.1} to {after:.1} tasks | {drawn} | {cause} {}", drawn.seed, advice.sentence);
        if after <= 1.05 * before {
            in_vain.push(drawn.seed);
        }
    }
    assert!(in_vain.is_empty(), "the advice did nothing for these seeds: {in_vain:?}");
}

/// Of those that take all they can get on any agent.
fn neediest(world: &World, drawn: &Drawn) -> usize {
    let is_plain = |player: &usize| {
        let job = &drawn.members[*player].job;
        is_greedy(job) && job.hosts.is_empty()
    };
    let share = |player: &usize| world.used(*player).dominant_fraction(&world.cluster.total);
    (0..drawn.members.len())
        .filter(is_plain)
        .min_by(|one, other| share(one).total_cmp(&share(other)))
        .unwrap()
}

fn mean_tasks(world: &mut World, player: usize) -> f64 {
    let mut sum = 0;
    for _ in 0..SAMPLES {
        world.pass(0.37);
        sum += world.players[player].job.live;
    }
    sum as f64 / SAMPLES as f64
}

fn follow(world: &mut World, drawn: &Drawn, player: usize, Finding { advice, .. }: &Finding) {
    let says = |words| advice.sentence.contains(words);
    if says("raise the limit with the master's UPDATE_QUOTA") {
        world.cluster.quotas.iter_mut().for_each(|quota| quota.limits = Quantities::default());
    } else if says("lower that guarantee") {
        world.cluster.quotas.iter_mut().for_each(|quota| quota.guarantees = Quantities::default());
    } else if says("with a smaller task") {
        let job = &mut world.players[player].job;
        job.shape = job.shape.scaled(0.25);
    } else if let Some(key) = &advice.key {
        let line = advice.place.as_ref().and_then(|place| place.line);
        let config = raised(&drawn.config(), &world.players[player].job.info.name, key, line);
        world.set_policy(&config);
    }
}

/// `line` is that of the key or of its table. With none, the key belongs in a new rule for the job.
fn raised(config: &str, job: &str, key: &str, line: Option<usize>) -> String {
    let setting = format!("{key} = {}", if key.starts_with("limits") { 100_000 } else { 100 });
    let Some(line) = line else { return rule(job, &setting) + config };
    let mut lines = Vec::from_iter(config.lines());
    if lines[line - 1].starts_with(key) {
        lines[line - 1] = &setting;
    } else {
        lines.insert(line, &setting);
    }
    lines.join("\n")
}
