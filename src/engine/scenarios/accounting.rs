//! Use over time: what is posted, shares that remember, and budgets.

use std::time::Duration;

use super::world::{World, agents, churning, rule};
use crate::engine::Reason;
use crate::model::{Name, Request};
use crate::sim::{Job, Otherwise};

const BY_NAME: &str = "[[frameworks]]\ngroup = '{name}'\n";
const HALF_LIFE: &str = "[sharing]\nhalf_life = '60s'\n";

fn world(count: usize, config: &str) -> World {
    World::new(&agents(count, 16.0, 65_536.0), config, 1).with_accounting()
}

fn greedy(name: &str) -> Job {
    churning(Job::greedy(name, 2.0, 1024.0), 3.0)
}

fn allocated(world: &World, name: &str) -> f64 {
    world.usage[name].allocated.get(&Name::Cpus)
}

/// The part that `player` has of what both use in the next `time`, and how many cpus that is together.
fn split(world: &mut World, player: usize, other: usize, time: f64) -> (f64, f64) {
    world.measure(time);
    let [own, others] = [player, other].map(|player| world.mean(player, &Name::Cpus));
    (own / (own + others), own + others)
}

#[test]
fn what_is_posted_is_what_ran_and_what_was_held() {
    let mut world = world(
        4,
        &format!(
            "{HALF_LIFE}{}",
            rule("hoarder", "limits = { cpus = 4 }\nhold = '1h'\ncontended_hold = '1h'")
        ),
    );
    world.join(Job { otherwise: Otherwise::Hoard, ..Job::idle("hoarder") });
    let job = world.join(greedy("job").wanting(5));
    let capped = world.join(greedy("other"));
    world.measure(100.0);
    for (player, name) in [(job, "job"), (capped, "other")] {
        let error = allocated(&world, name) / (world.mean(player, &Name::Cpus) * 100.0) - 1.0;
        assert!(error.abs() < 0.02, "{name} is off by {error}");
    }
    assert!((390.0..=400.0).contains(&world.usage["hoarder"].held.get(&Name::Cpus)));
    assert_eq!(allocated(&world, "hoarder"), 0.0);
    assert!(world.usage["other"].waiting > 90.0);
}

#[test]
fn past_use_lowers_a_share_for_a_while_also_after_a_crash() {
    for (count, groups) in [(5, BY_NAME), (5, ""), (100, BY_NAME)] {
        let mut world = world(count, &format!("{HALF_LIFE}{groups}"));
        let early = world.join(greedy("early"));
        world.pass(120.0);
        world.crash_gate();
        let late = world.join(greedy("late"));
        world.pass(8.0);
        let (soon, busy) = split(&mut world, late, early, 10.0);
        assert!(world.explain(early).contains("the weight of 1 counts as 0."), "{}", world.explain(early));
        world.pass(150.0);
        let (later, _) = split(&mut world, late, early, 30.0);
        assert!(
            (0.65..0.9).contains(&soon) && (0.46..0.56).contains(&later),
            "{soon}, then {later} on {count}"
        );
        assert!(busy > 0.85 * 16.0 * count as f64, "{busy}");
    }
}

#[test]
fn a_job_keeps_its_past_when_it_subscribes_anew_and_a_guarantee_is_untouched() {
    for (groups, range) in [("", 0.1..0.35), ("[groups.team]\nguarantees = { cpus = 48 }", 0.55..0.65)] {
        let mut world = world(
            5,
            &format!(
                "{HALF_LIFE}{}{groups}",
                rule(if groups.is_empty() { "*" } else { "job" }, "group = 'team'")
            ),
        );
        let first = world.join(greedy("job"));
        world.pass(120.0);
        world.request(first, Request::Teardown);
        let again = world.join(greedy("job"));
        let other = world.join(greedy("other"));
        world.pass(8.0);
        let (part, _) = split(&mut world, again, other, 10.0);
        assert!(range.contains(&part), "{part} with {groups:?}");
    }
}

#[test]
fn a_spent_budget_stops_a_group_until_it_is_renewed() {
    let mut world = world(2, &format!("{BY_NAME}[groups.'*']\nbudget = {{ cpus = '10m', per = 'day' }}"));
    let job = world.join(greedy("job"));
    world.pass(10.0);
    world.crash_gate();
    world.pass(50.0);
    assert!((600.0..720.0).contains(&allocated(&world, "job")), "{}", allocated(&world, "job"));
    assert_eq!((world.cpus(job), world.reason(job), world.count(Reason::BudgetLow)), (0.0, "over_budget", 1));
    assert!(world.explain(job).contains("renewed on Tue 2027-01-05 00:00 UTC"), "{}", world.explain(job));

    world.epoch += 12.0 * 3600.0;
    assert!(world.wait(5.0, |world| world.cpus(job) > 0.0).is_some());
    world.pass(40.0);
    for jump in [-1.0, 1.0] {
        world.epoch += jump * 3600.0;
        assert_eq!(world.wait(20.0, |world| world.cpus(job) > 0.0), None);
    }
    assert!(world.kills.is_empty());
}

#[test]
fn observing_says_when_a_budget_would_stop_a_job_and_when_no_longer() {
    let budget = "[groups.'*']\nbudget = { cpus = '10m', per = 'day' }";
    let mut world = world(2, &format!("proxy.mode = 'observe'\n{BY_NAME}{budget}"));
    let job = world.join(greedy("job"));
    world.pass(40.0);
    assert!(world.cpus(job) > 0.0 && world.explain(job).contains("over_budget"), "{}", world.explain(job));
    world.epoch += 12.0 * 3600.0;
    world.pass(5.0);
    assert!(!world.explain(job).contains("over_budget"), "{}", world.explain(job));
}

#[test]
fn a_group_that_yields_gets_only_what_nobody_else_wants() {
    for count in [4, 100] {
        let cpus = 16.0 * count as f64;
        let budget = "[groups.spent]\nguarantees = { cpus = 16 }\nbudget = { cpus = '1m', per = 'week', then = 'yield' }";
        let mut world = world(count, &format!("{BY_NAME}{budget}"));
        let spent = world.join(greedy("spent"));
        world.pass(10.0);
        let other = world.join(Job { refuse: Duration::ZERO, ..greedy("other").wanting(count as u64 * 4) });
        world.pass(10.0);
        let (part, busy) = split(&mut world, spent, other, 20.0);
        assert!((0.4..0.6).contains(&part) && busy > 0.8 * cpus, "{part} of {busy}");
        world.players[other].job.wanted = u64::MAX;
        world.pass(15.0);
        let (part, busy) = split(&mut world, spent, other, 20.0);
        assert!(part < 0.03 && busy > 0.8 * cpus, "{part} of {busy}");
    }
}
