//! Which job of a group goes first: priorities, the order of arrival, the line, and Spark's dispatcher.

use super::world::{World, agents, churning, rule, seconds};
use crate::engine::{AdminCommand, Reason};
use crate::model::{Name, Request};
use crate::policy::units::NEVER;
use crate::sim::Job;

const TEAM: &str = "[defaults]\ngroup = 'team'\n";
const ONE_AT_A_TIME: &str = "[groups.team]\nlimits.frameworks = 1\n";

fn world(count: usize, config: &str, seed: u64) -> World {
    World::new(&agents(count, 8.0, 32_768.0), &format!("{TEAM}{config}"), seed).with_accounting()
}

fn job(name: &str, wanted: u64) -> Job {
    churning(Job::greedy(name, 1.0, 256.0).wanting(wanted), 8.0)
}

fn join_in_turn<const N: usize>(world: &mut World, jobs: [Job; N]) -> [usize; N] {
    jobs.map(|job| {
        let player = world.join(job);
        world.pass(1.0);
        player
    })
}

/// What each uses once the shares have settled, as a part of all cpus.
fn parts<const N: usize>(world: &mut World, players: [usize; N]) -> [f64; N] {
    world.pass(25.0);
    world.measure(30.0);
    let all = world.cluster.total.get(&Name::Cpus).to_f64();
    players.map(|player| world.mean(player, &Name::Cpus) / all)
}

#[test]
fn a_higher_priority_gets_all_that_it_wants_and_takes_nothing_from_another_group() {
    let config = rule("urgent", "priority = 10") + &rule("other", "group = 'other'");
    for (seed, count) in [4, 9, 20, 40].into_iter().enumerate() {
        let mut world = world(count, &config, seed as u64);
        let jobs = [job("other", u64::MAX), job("usual", u64::MAX), job("urgent", 3 * count as u64)];
        let players = join_in_turn(&mut world, jobs);
        let [other, usual, urgent] = parts(&mut world, players);
        println!("figures: {count} {urgent:.3}");
        assert!(urgent > 0.34 && other > 0.44 && usual > 0.07, "{count}: {other} {usual} {urgent}");
    }
}

#[test]
fn earlier_jobs_get_all_that_they_want_and_later_ones_the_rest_also_after_a_crash() {
    for (seed, count) in [4, 12, 40].into_iter().enumerate() {
        let mut world = world(count, "[groups.team]\norder = 'arrival'", seed as u64);
        let most = 6 * count as u64;
        let jobs = [job("shell", 1), job("first", most), job("second", most), job("third", most)];
        let players = join_in_turn(&mut world, jobs);
        for _ in 0..2 {
            let [shell, first, second, third] = parts(&mut world, players);
            let all = shell + first + second + third;
            println!("figures: {count} {first:.3}");
            assert!(first > 0.69 && third < 0.05 && all > 0.9, "{count}: {first} {second} {third}");
            world.crash_gate();
        }
    }
}

#[test]
fn the_line_and_an_operators_priority_outlive_a_crash() {
    for seed in 0..8 {
        let mut world = world(2, ONE_AT_A_TIME, seed);
        let jobs = ["running", "chore", "later", "release"].map(|name| job(name, 2));
        let [running, chore, later, release] = join_in_turn(&mut world, jobs);
        assert!(world.command(release, AdminCommand::Priority(Some(10), NEVER)));
        world.crash_gate();
        world.pass(8.0);
        for next in [running, release, chore, later] {
            assert!(world.wait(10.0, |world| world.cpus(next) > 0.0).is_some(), "seed {seed}: {next}");
            let all: f64 = [running, chore, later, release].map(|player| world.cpus(player)).iter().sum();
            assert_eq!(all, world.cpus(next), "seed {seed}");
            world.request(next, Request::Teardown);
        }
    }
}

#[test]
fn a_priority_that_was_given_for_a_time_ends() {
    let mut world = world(4, "", 1);
    let [usual, urgent] = join_in_turn(&mut world, [job("usual", u64::MAX), job("urgent", u64::MAX)]);
    assert!(world.command(urgent, AdminCommand::Priority(Some(1), seconds(60.0))));
    assert!(parts(&mut world, [usual])[0] < 0.08);
    world.crash_gate();
    world.pass(10.0);
    assert!(parts(&mut world, [usual])[0] > 0.4);
}

#[test]
fn a_higher_priority_preempts_in_its_own_group_alone() {
    let preemption = "preemptible = true\nshare_preempt_after = '2s'\n";
    let rules = rule("urgent", "priority = 1") + &rule("other", "group = 'other'");
    let mut world = world(4, &format!("{preemption}{rules}"), 1);
    let lasting = |name, wanted| Job::greedy(name, 1.0, 256.0).wanting(wanted);
    let [other, usual, urgent] =
        join_in_turn(&mut world, [lasting("other", 16), lasting("usual", 16), lasting("urgent", 24)]);
    world.pass(90.0);
    assert_eq!([other, usual, urgent].map(|player| world.cpus(player)), [16.0, 0.0, 16.0]);
    assert_eq!(world.count(Reason::Preempted), 16);
}

#[test]
fn a_job_in_line_is_told_who_is_ahead_and_a_time_only_on_grounds() {
    let mut world = world(2, ONE_AT_A_TIME, 1);
    let [.., last] = join_in_turn(&mut world, ["running", "next", "last"].map(|name| job(name, 2)));
    let said = world.explain(last);
    assert!(said.contains("In line it comes after \"next\"") && said.contains("no grounds"), "{said}");

    world.set_policy(&format!("{TEAM}max_run_time = '10m'\n{ONE_AT_A_TIME}"));
    world.pass(1.0);
    let said = world.explain(last - 1);
    assert!(said.contains("By the max_run_time of those that run, it has a place in 9m"), "{said}");
}

#[test]
fn sparks_dispatcher_gets_half_of_a_limit_that_it_shares_unless_its_rule_says() {
    let own_rule = rule("Spark Cluster", "limits.cpus = '75% of parent'");
    for (rules, expected) in [("", 4.0), (own_rule.as_str(), 6.0)] {
        let mut world = world(2, &format!("{rules}[groups.team]\nlimits.cpus = 8"), 1);
        let jobs = ["Spark Cluster", "job"].map(|name| Job::greedy(name, 1.0, 256.0));
        let [dispatcher, job] = join_in_turn(&mut world, jobs);
        world.pass(8.0);
        assert_eq!([world.cpus(dispatcher), world.cpus(job)], [expected, 8.0 - expected]);
    }
}
