//! Tasks are killed only for a launch in hand, and the kills come to an end.

use std::collections::BTreeSet;

use super::world::{World, agents, churning, rule, seconds};
use crate::engine::Reason;
use crate::model::{Name, OfferResponse, Request, TaskId};
use crate::sim::Job;

const GUARANTEE: &str = "[groups.prod]\nguarantees = { cpus = 8 }\npreempt_after = '5s'\n";
const FAIR: &str = "[defaults]\npreemptible = true\nshare_preempt_after = '2s'\n";

fn full_cluster(more: &str, seed: u64) -> (World, [usize; 2]) {
    let config = rule("prod", "group = 'prod'") + &rule("batch-*", "preemptible = true\ngroup = '{name}'");
    let mut world = World::new(&agents(3, 8.0, 16384.0), &(config + GUARANTEE + more), seed);
    let players = [("batch-large", 16), ("batch-small", 8)].map(|(name, tasks)| {
        let player = world.join(Job::greedy(name, 1.0, 256.0).wanting(tasks));
        world.pass(2.0);
        world.players[player].job.wanted = u64::MAX;
        player
    });
    (world, players)
}

/// A launch of one task is in hand, and its victims take 5 s to end.
fn launch_in_hand(seed: u64) -> (World, usize, TaskId) {
    let (mut world, _) = full_cluster("", seed);
    world.cluster.frameworks.values_mut().for_each(|framework| framework.kill_time = seconds(5.0));
    let prod = world.join(Job::greedy("prod", 2.0, 256.0).wanting(1));
    world.wait(10.0, |world| !world.front.held_calls.is_empty()).unwrap();
    let task = world.front.held_calls[0].1.tasks().next().unwrap().id.clone();
    (world, prod, task)
}

fn assert_each_kill_has_a_launch(world: &World) {
    for (at, agent) in &world.kills {
        let is_for_it = |(since, call): &(_, OfferResponse)| {
            (*since..*since + seconds(1.0)).contains(at) && call.tasks().any(|task| task.agent == *agent)
        };
        assert!(world.front.held_calls.iter().any(is_for_it), "a kill on {agent}");
    }
}

#[test]
fn a_guarantee_takes_just_its_amount_from_the_largest_share() {
    let (mut world, [large, small]) = full_cluster("", 8);
    let prod = world.join(Job::greedy("prod", 2.0, 256.0));
    world.pass(4.5);
    assert!(world.kills.is_empty() && world.explain(prod).contains("may be preempted for it in 1s"));
    world.pass(30.0);
    assert_eq!([prod, large, small].map(|player| world.cpus(player)), [8.0, 8.0, 8.0]);
    assert_eq!(world.kills.len(), 8);
    assert!(world.explain(large).contains("lost 8 tasks to preemption"));
}

#[test]
fn one_launch_kills_no_more_than_64_tasks() {
    for (cpus, kills) in [(6.0, 60), (7.0, 0)] {
        let config = rule("prod", "group = 'prod'") + &rule("batch", "preemptible = true") + GUARANTEE;
        let mut world = World::new(&agents(1, 8.0, 16384.0), &config, 1);
        world.join(Job::greedy("batch", 0.1, 32.0));
        world.pass(2.0);
        world.join(Job::greedy("prod", cpus, 256.0).wanting(1));
        world.pass(30.0);
        assert_eq!(world.kills.len(), kills, "for a task of {cpus} cpus");
    }
}

#[test]
fn it_stops_at_the_victims_own_guarantee() {
    let guarantees =
        "[groups.batch-large]\nguarantees = { cpus = 14 }\n[groups.batch-small]\nguarantees = { cpus = 8 }";
    let (mut world, [large, small]) = full_cluster(guarantees, 8);
    let prod = world.join(Job::greedy("prod", 1.0, 256.0));
    world.pass(60.0);
    assert_eq!([prod, large, small].map(|player| world.cpus(player)), [2.0, 14.0, 8.0]);
    assert_eq!(world.kills.len(), 2);
}

#[test]
fn an_idle_framework_costs_nothing_and_is_served_when_it_has_work() {
    let (mut world, _) = full_cluster("", 8);
    let prod = world.join(Job { refuse: seconds(0.0), ..Job::greedy("prod", 3.0, 256.0).wanting(0) });
    world.pass(30.0);
    let early = world.players[prod].trials;
    world.pass(60.0);
    assert!(world.kills.is_empty() && (5..=16).contains(&(world.players[prod].trials - early)));
    world.players[prod].job.wanted = 1;
    world.wait(9.0, |world| world.cpus(prod) == 3.0).unwrap();
    world.pass(30.0);
    assert_eq!(world.kills.len(), 3);
}

#[test]
fn the_wait_counts_from_the_revive_of_one_that_was_idle() {
    let (mut world, _) = full_cluster("", 8);
    let prod = world.join(Job::greedy("prod", 2.0, 256.0).wanting(0));
    world.pass(100.0);
    world.players[prod].job.wanted = 1;
    world.request(prod, Request::Revive(Vec::new()));
    assert!((5.0..6.0).contains(&world.wait(9.0, |world| world.cpus(prod) == 2.0).unwrap()));
}

#[test]
fn new_work_takes_free_room_and_kills_nobody() {
    for seed in 0..20 {
        let config = rule("prod", "group = 'prod'") + &rule("batch", "preemptible = true") + GUARANTEE;
        let mut world = World::new(&agents(3, 8.0, 16384.0), &config, seed);
        world.join(Job::greedy("batch", 1.0, 256.0).wanting(16));
        let prod = world.join(Job::greedy("prod", 2.0, 256.0).wanting(0));
        world.pass(20.0 + seed as f64 * 0.37);
        world.players[prod].job.wanted = 2;
        world.wait(10.0, |world| world.cpus(prod) == 4.0).unwrap();
        assert!(world.kills.is_empty(), "seed {seed}");
    }
}

#[test]
fn a_framework_that_takes_one_host_gets_it_among_hundreds_and_behind_a_crowd() {
    for free_agents in [0, 10] {
        let config = rule("prod", "group = 'prod'") + &rule("batch", "preemptible = true") + GUARANTEE;
        let mut world = World::new(&agents(200, 8.0, 16384.0), &config, 1);
        let hosts = (free_agents..200).map(|index| format!("agent{index}"));
        world.join(Job { hosts: hosts.collect(), ..Job::greedy("batch", 1.0, 256.0) });
        world.pass(3.0);
        (0..40).for_each(|_| _ = world.join(Job::idle("idle")));
        let prod =
            world.join(Job { hosts: vec!["agent177".into()], ..Job::greedy("prod", 2.0, 256.0).wanting(1) });
        let wait = world.wait(90.0, |world| world.cpus(prod) == 2.0);
        println!("figures: one host of 200 after {wait:.1?}");
        assert!(wait.is_some() && world.kills.len() == 2 && world.count(Reason::PreemptionFailed) == 0);
    }
}

#[test]
fn a_guarantee_is_met_from_siblings_in_a_full_group_wherever_they_run() {
    for hosts in [vec![], vec!["agent2".into()]] {
        let groups = "[groups.team]\nlimits = { cpus = 12 }\n[groups.'team/*']\nguarantees = { cpus = 4 }\npreempt_after = '2s'";
        let mut world = World::new(
            &agents(3, 8.0, 16384.0),
            &(rule("*", "group = 'team/{name}'\npreemptible = true") + groups),
            3,
        );
        let first = world
            .join(Job { hosts: vec!["agent0".into(), "agent1".into()], ..Job::greedy("first", 1.0, 256.0) });
        world.pass(8.0);
        let second = world.join(Job { hosts, ..Job::greedy("second", 1.0, 256.0) });
        assert!(world.wait(30.0, |world| world.cpus(first) + world.cpus(second) > 12.0).is_none());
        assert_eq!(([first, second].map(|player| world.cpus(player)), world.kills.len()), ([8.0, 4.0], 4));
    }
}

#[test]
fn jobs_as_large_as_their_offers_get_a_third_each() {
    for (cluster, seed) in
        [(3, 4.0), (1, 12.0)].into_iter().flat_map(|cluster| (0..10).map(move |seed| (cluster, seed)))
    {
        let mut world = World::new(&agents(cluster.0, cluster.1, 8192.0), FAIR, seed);
        let jobs = ["a", "b", "c"].map(|name| {
            world.pass(seed as f64);
            world.join(Job { is_elastic: true, ..Job::greedy(name, 1.0, 1024.0) })
        });
        world.pass(30.0);
        let kills = world.kills.len();
        world.pass(60.0);
        assert_eq!(
            (jobs.map(|job| world.cpus(job)), world.kills.len()),
            ([4.0; 3], kills),
            "{cluster:?}, seed {seed}"
        );
    }
}

#[test]
fn an_owner_has_its_due_back_before_the_launch_goes_on() {
    for seed in 0..10 {
        let mut world = World::new(&agents(1, 12.0, 8192.0), FAIR, seed);
        let [first, second] = ["first", "second"].map(|name| {
            world.pass(2.0);
            world.join(Job { is_elastic: true, ..Job::greedy(name, 1.0, 1024.0) })
        });
        world.wait(3.0, |world| world.cpus(second) > 0.0).unwrap();
        assert_eq!([first, second].map(|job| world.cpus(job)), [6.0, 6.0], "seed {seed}");
    }
}

#[test]
fn fair_shares_settle_whatever_the_shapes_and_groups() {
    for seed in 0..40 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let rules = (0..5).map(|job| {
            let group = ["", "group = 'x'", "group = 'y'", "group = 'y/z'"][random.usize(..4)];
            rule(&format!("job{job}"), &format!("weight = {}\n{group}", random.u32(1..4)))
        });
        let config = FAIR.to_owned()
            + &String::from_iter(rules)
            + "[groups.x]\nguarantees = { cpus = 5 }\npreempt_after = '1s'";
        let mut world = World::new(&agents(random.usize(2..8), 8.0, 8192.0), &config, seed);
        for job in 0..5 {
            let shape =
                Job::greedy(&format!("job{job}"), random.u32(1..4).into(), f64::from(256 << random.u32(..5)));
            world.join(Job { is_elastic: random.u32(..4) == 0, ..shape });
            world.pass(random.f64() * 5.0);
        }
        world.pass(120.0);
        let kills = world.kills.len();
        world.pass(120.0);
        assert_eq!(world.kills.len(), kills, "seed {seed}");
        assert_each_kill_has_a_launch(&world);
    }
}

#[test]
fn weights_are_reached_with_no_kill_to_spare() {
    let mut world =
        World::new(&agents(2, 8.0, 16384.0), &(FAIR.to_owned() + &rule("heavy", "weight = 2")), 2);
    let jobs = [("first", 1.0), ("second", 1.0), ("heavy", 2.0)].map(|(name, cpus)| {
        let job = world.join(Job::greedy(name, cpus, 256.0));
        world.pass(10.0);
        job
    });
    assert_eq!((jobs.map(|job| world.cpus(job)), world.kills.len()), ([4.0, 4.0, 8.0], 16));
}

#[test]
fn young_tasks_are_safe_and_losses_are_spread() {
    let config = rule("prod", "group = 'prod'")
        + &rule("batch", "preemptible = true\nmin_run_time = '10s'")
        + GUARANTEE;
    let mut world = World::new(&agents(1, 6.0, 16384.0), &config, 4);
    let batch = world.join(Job::greedy("batch", 2.0, 256.0));
    world.pass(1.0);
    for visit in 0..3 {
        let prod = world.join(Job::greedy("prod", 2.0, 256.0).wanting(1));
        let wait = world.wait(15.0, |world| world.cpus(prod) == 2.0).unwrap();
        assert!(visit > 0 || wait > 9.0);
        world.request(prod, Request::Teardown);
        world.pass(12.0);
    }
    assert_eq!(Vec::from_iter(world.players[batch].ends.keys().map(TaskId::text)), ["1", "2", "3"]);
}

#[test]
fn whatever_fails_the_framework_hears_of_its_task_once_and_nothing_stays_promised() {
    type Fault = fn(&mut World, usize, &TaskId);
    let faults: [(&str, Fault); 7] = [
        ("ignored kill", |world, _, _| {
            world.cluster.endings.clear();
            world.kills_to_lose = usize::MAX;
        }),
        ("lost agent", |world, _, _| {
            let agent = world.front.held_calls[0].1.tasks().next().unwrap().agent.clone();
            world.cluster.agents.get_mut(&agent).unwrap().is_recovering = true;
        }),
        ("failover", |world, _, _| world.fail_over()),
        ("restart", |world, _, _| world.crash_gate()),
        ("broken stream", |world, prod, _| world.cut_off(prod)),
        ("room taken", |world, _, _| {
            let config = rule("prod", "group = 'prod'") + &rule("batch-*", "preemptible = true");
            world.set_policy(&(config + &rule("thief", "mode = 'observe'") + GUARANTEE));
            // Of equal shares, the master prefers the one that has had fewer offers.
            world.cluster.frameworks.values_mut().for_each(|framework| framework.allocations += 100);
            world.join(Job::greedy("thief", 1.0, 256.0).wanting(2));
        }),
        ("own kill", |world, prod, task| {
            assert!(world.ask_about_tasks(prod, |engine, session| engine.kill(session, task)))
        }),
    ];
    for ((fault, happen), seed) in faults.into_iter().flat_map(|fault| (0..6).map(move |seed| (fault, seed)))
    {
        let (mut world, prod, task) = launch_in_hand(seed);
        world.pass(0.1 + seed as f64 * 0.7);
        happen(&mut world, prod, &task);
        world.players[prod].job.wanted = 0;
        let heard = world.wait(21.0, |world| world.players[prod].ends.contains_key(&task));
        world.pass(60.0);
        assert!(
            heard.is_some() && world.players[prod].ends[&task] == 1 && world.cpus(prod) == 0.0,
            "{fault}, seed {seed}"
        );
        assert!(
            world
                .cluster
                .agents
                .values()
                .all(|agent| agent.is_recovering || agent.free.get(&Name::Cpus).is_zero())
        );
        assert!(!world.explain(prod).contains("launch waits"), "{fault}, seed {seed}");
        assert_each_kill_has_a_launch(&world);
    }
}

#[test]
fn a_launch_in_hand_outlasts_a_reconcile_and_a_suppress() {
    let (mut world, prod, task) = launch_in_hand(1);
    assert!(world.ask_about_tasks(prod, |engine, session| engine.reconcile(session, &BTreeSet::new())));
    assert!(
        !world.ask_about_tasks(prod, |engine, session| engine.reconcile(session, &["other".into()].into()))
    );
    world.request(prod, Request::Suppress(Vec::new()));
    world.wait(7.0, |world| world.cpus(prod) == 2.0).unwrap();
    world.pass(1.0);
    let id = world.players[prod].job.info.id.clone().unwrap();
    assert!(!world.cluster.frameworks[&id].suppressed.is_empty());
    assert!(
        !world.ask_about_tasks(prod, |engine, session| engine.kill(session, &task))
            && world.players[prod].ends.is_empty()
    );
}

#[test]
fn observe_mode_says_what_it_would_free_and_does_nothing() {
    let (mut world, _) = full_cluster("[defaults]\nmode = 'observe'", 8);
    let prod = world.join(Job::greedy("prod", 2.0, 256.0));
    world.pass(20.0);
    assert_eq!((world.players[prod].trials, world.kills.len(), world.count(Reason::TrialOffer)), (0, 0, 1));
}

#[test]
fn room_is_kept_free_on_one_agent_while_small_tasks_churn() {
    let config =
        rule("web", "group = 'web'") + "[groups.web]\nkeep_free = { cpus = 4 }\nlimits = { cpus = 8 }";
    let mut world = World::new(&agents(6, 8.0, 16384.0), &config, 5);
    let batch = world.join(churning(Job::greedy("batch", 1.0, 256.0), 8.0));
    let web = world.join(Job::greedy("web", 4.0, 256.0).wanting(0));
    for (tasks, left) in [(1, 44.0), (2, 40.0), (2, 40.0)] {
        world.pass(60.0);
        world.measure(20.0);
        assert!(
            (left - 4.0..=left).contains(&world.mean(batch, &Name::Cpus)),
            "{}",
            world.mean(batch, &Name::Cpus)
        );
        world.players[web].job.wanted = tasks;
        world.request(web, Request::Revive(Vec::new()));
        world.wait(2.0, |world| world.cpus(web) == 4.0 * tasks as f64).unwrap();
    }
}

#[test]
fn room_is_kept_free_under_a_parents_limit_too() {
    let groups = "[groups.team]\nlimits = { cpus = 12 }\n[groups.'team/web']\nkeep_free = { cpus = 4 }";
    let mut world = World::new(&agents(3, 8.0, 16384.0), &(rule("*", "group = 'team/{name}'") + groups), 5);
    let batch = world.join(Job::greedy("batch", 1.0, 256.0));
    world.pass(10.0);
    let web = world.join(Job::greedy("web", 4.0, 256.0));
    world.pass(2.0);
    assert_eq!([batch, web].map(|player| world.cpus(player)), [8.0, 4.0]);
}

#[test]
fn victims_that_outlast_their_launch_still_count_against_their_guarantee() {
    let (mut world, [large, small]) = full_cluster(
        "[groups.batch-large]\nguarantees = { cpus = 14 }\n[groups.batch-small]\nguarantees = { cpus = 8 }",
        8,
    );
    world.cluster.frameworks.values_mut().for_each(|framework| framework.kill_time = seconds(100.0));
    let prod = world.join(Job::greedy("prod", 2.0, 256.0));
    world.pass(200.0);
    assert_eq!(
        ([prod, large, small].map(|player| world.cpus(player)), world.kills.len()),
        ([2.0, 14.0, 8.0], 2)
    );
}

#[test]
fn launches_in_hand_share_a_limit_on_tasks() {
    let groups = "[groups.team]\nlimits = { tasks = 4 }\n[groups.'team/new']\nguarantees = { cpus = 16 }\npreempt_after = '1s'";
    let config = rule("*", "group = 'team/{name}'\npreemptible = true") + groups;
    let mut world = World::new(&agents(4, 8.0, 16384.0), &config, 3);
    world.join(Job::greedy("old", 8.0, 256.0));
    world.pass(3.0);
    world.cluster.frameworks.values_mut().for_each(|framework| framework.kill_time = seconds(2.0));
    let new = world.join(Job::greedy("new", 8.0, 256.0));
    world.pass(20.0);
    assert_eq!((world.cpus(new), world.kills.len(), world.players[new].job.refused), (16.0, 2, 0));
}
