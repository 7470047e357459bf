//! Limits for a user, across groups.

use super::world::{World, agents, churning};
use crate::engine::Reason;
use crate::model::Name;
use crate::sim::Job;

const BY_NAME: &str = "[[frameworks]]\ngroup = '{name}'\n";

fn job(name: &str, user: &str, cpus: f64) -> Job {
    let mut job = churning(Job::greedy(name, cpus, 512.0), 3.0);
    job.info.user = user.into();
    job
}

/// The mean cpus of three jobs of a capped user and one of another, after a fault.
fn run(config: &str, count: usize, seed: u64) -> (World, [f64; 4]) {
    let mut world = World::new(&agents(count, 16.0, 65_536.0), config, seed);
    let jobs = [("a", "plain", 1.0), ("b", "plain", 2.0), ("c", "plain", 1.0), ("d", "trusted", 1.0)];
    let players = jobs.map(|(name, user, cpus)| world.join(job(name, user, cpus)));
    let is_over = |world: &World| {
        players[..3].iter().map(|player| world.cpus(*player)).sum::<f64>() > 4.0 * count as f64
    };
    assert_eq!(world.wait(10.0, is_over), None);
    if seed.is_multiple_of(2) {
        world.crash_gate();
    } else {
        world.fail_over();
    }
    assert_eq!(world.wait(15.0, is_over), None);
    world.measure(20.0);
    let means = players.map(|player| world.mean(player, &Name::Cpus));
    (world, means)
}

#[test]
fn a_users_limit_holds_across_groups_and_wastes_no_more_than_that_of_a_group() {
    for (seed, count) in (0..).zip([2, 2, 8, 8, 60, 60]) {
        let by_user =
            format!("{BY_NAME}[users.'*']\nlimits.cpus = '25%'\n[users.trusted]\nlimits.cpus = 'unlimited'");
        let (world, means) = run(&by_user, count, seed);
        let (_, peer) = run("[defaults]\ngroup = '{user}'\n[groups.plain]\nlimits.cpus = '25%'", count, seed);
        let capped = |means: [f64; 4]| means[..3].iter().sum::<f64>();
        assert!(capped(means) > 0.9 * capped(peer) && means[3] > 0.9 * peer[3], "{means:?} against {peer:?}");
        assert!(means.iter().all(|mean| *mean > 0.15 * capped(means)), "{means:?}");
        assert!(world.cut.is_empty() && world.count(Reason::UserAtLimit) > 0);
    }
}

#[test]
fn a_limit_on_a_user_comes_with_a_reload_and_can_put_its_frameworks_in_line() {
    let mut world = World::new(&agents(2, 16.0, 65_536.0), BY_NAME, 1);
    let first = world.join(job("a", "ana", 1.0));
    world.pass(5.0);
    world.set_policy(&format!("{BY_NAME}[users.ana]\nlimits = {{ cpus = 4, frameworks = 1 }}"));
    world.pass(1.0);
    let second = world.join(job("b", "ana", 1.0));
    world.pass(10.0);
    world.wait(5.0, |world| world.cpus(first) == 4.0).unwrap();
    assert_eq!((world.reason(first), world.reason(second)), ("user_at_limit", "queued"));
    assert!(
        world.explain(first).contains("Its user \"ana\" uses 4 of its limit of 4 cpus"),
        "{}",
        world.explain(first)
    );
}
