//! Starvation, hoarding and the revive budget.

use super::world::{World, agents, churning, rule, seconds};
use crate::engine::Reason;
use crate::model::{Name, Request};
use crate::sim::{Job, Otherwise};

/// A job that already runs something, so that the master ranks it behind a crowd of idle ones.
fn behind_a_crowd(machines: usize, crowd: usize, refuse: f64, seed: u64) -> (World, usize) {
    let mut world = World::new(&agents(machines, 8.0, 16384.0), "", seed);
    let victim = world.join(Job::greedy("victim", 1.0, 256.0).wanting(1));
    world.pass(1.0);
    for _ in 0..crowd {
        world.join(Job { refuse: seconds(refuse), ..Job::idle("idle") });
    }
    let settling = 12.0 + crowd as f64 / 10.0 + world.random.f64() * 5.0;
    world.pass(settling);
    world.players[victim].job.wanted = 4;
    (world, victim)
}

const CROWDS: [(usize, usize, f64); 7] =
    [(1, 3, 0.0), (1, 20, 5.0), (1, 20, 0.0), (6, 20, 5.0), (6, 40, 1.0), (3, 100, 5.0), (1, 150, 0.0)];

#[test]
fn a_job_that_revives_is_served_within_two_seconds_behind_any_crowd() {
    for (seed, (machines, crowd, refuse)) in CROWDS.into_iter().enumerate() {
        let (mut world, victim) = behind_a_crowd(machines, crowd, refuse, seed as u64);
        world.request(victim, Request::Revive(vec![]));
        assert!(world.wait(2.0, |world| world.cpus(victim) == 4.0).is_some(), "behind {crowd} on {machines}");
    }
}

#[test]
fn a_silent_job_is_served_within_the_stated_wait() {
    for (machines, crowd, refuse) in CROWDS {
        let stated = 2.0 * 5f64.max(crowd as f64 / 10.0) + 3.5;
        let wait = |seed: u64, hosts: Vec<String>| {
            let (mut world, victim) = behind_a_crowd(machines, crowd, refuse, seed);
            world.players[victim].job.hosts = hosts;
            world.wait(90.0, |world| world.cpus(victim) == 4.0).expect("it is never served")
        };
        for seed in 0..5 {
            for hosts in [Vec::new(), vec![format!("agent{}", machines - 1)]] {
                let case = format!("for {hosts:?}, behind {crowd} on {machines}, with seed {seed}");
                assert!(wait(seed, hosts) <= stated, "{case}");
            }
        }
    }
}

#[test]
fn a_silent_job_gets_its_turn_in_a_full_cluster() {
    for seed in 0..4 {
        let (mut world, victim) = behind_a_crowd(3, 20, 5.0, seed);
        world.players[victim].job.wanted = 1;
        let greedy = world.join(churning(Job::greedy("greedy", 1.0, 256.0), 3.0));
        world.pass(10.0);
        world.measure(20.0);
        assert!(world.mean(greedy, &Name::Cpus) > 21.5, "{}", world.mean(greedy, &Name::Cpus));
        world.players[victim].job.wanted = 4;
        assert!(world.wait(10.0, |world| world.cpus(victim) == 4.0).is_some());
    }
}

#[test]
fn slow_idle_frameworks_cost_a_busy_one_little() {
    let (mut world, _) = behind_a_crowd(3, 20, 5.0, 1);
    world.players.iter_mut().for_each(|player| player.latency = seconds(1.5));
    let greedy = world.join(churning(Job::greedy("greedy", 1.0, 256.0), 3.0));
    world.pass(30.0);
    world.measure(60.0);
    assert!(world.mean(greedy, &Name::Cpus) > 18.0, "{}", world.mean(greedy, &Name::Cpus));
}

#[test]
fn capped_frameworks_do_not_stand_in_the_way() {
    let mut world = World::new(&agents(2, 32.0, 65536.0), &rule("capped", "limits = { cpus = 0.5 }"), 2);
    let victim = world.join(Job::greedy("victim", 1.0, 256.0).wanting(8));
    world.pass(1.0);
    for _ in 0..40 {
        world.join(Job { refuse: seconds(0.0), ..Job::greedy("capped", 0.5, 64.0) });
    }
    world.pass(15.0);
    world.players[victim].job.wanted = 20;
    assert!(world.wait(7.0, |world| world.cpus(victim) == 20.0).is_some());
}

fn revives_per_second(world: &mut World, time: f64) -> f64 {
    let before = world.cluster.spent.revives;
    world.pass(time);
    (world.cluster.spent.revives - before) as f64 / time
}

#[test]
fn an_idle_cluster_stays_well_within_the_budget() {
    for (crowd, refuse, most) in
        [(0, 5.0, 0.0), (1, 5.0, 1.0), (5, 3600.0, 0.3), (5, 0.0, 5.0), (20, 5.0, 6.0), (150, 0.0, 25.0)]
    {
        let (mut world, victim) = behind_a_crowd(4, crowd, refuse, 3);
        world.players[victim].job.wanted = 0;
        let rate = revives_per_second(&mut world, 40.0);
        assert!(rate <= most, "{rate} a second with {crowd} frameworks that refuse for {refuse} s");
    }
}

#[test]
fn a_slow_master_of_a_small_cluster_still_shares_it_out() {
    let mut world = World::new(&agents(10, 16.0, 16384.0), "", 4);
    let jobs = [0; 6].map(|_| world.join(churning(Job::greedy("job", 1.0, 256.0), 20.0)));
    world.pass(20.0);
    let fast = revives_per_second(&mut world, 20.0);
    world.cluster.allocation_time = seconds(0.8);
    world.pass(30.0);
    let before = world.cluster.spent.revives;
    world.measure(60.0);
    let slow = (world.cluster.spent.revives - before) as f64 / 60.0;
    assert!(fast > 5.0 && slow < 1.5, "{fast} and then {slow} a second");
    let means = jobs.map(|job| world.mean(job, &Name::Cpus));
    assert!(means.iter().sum::<f64>() > 130.0 && means.iter().all(|mean| *mean > 19.0), "{means:.1?}");
}

#[test]
fn a_suppressed_role_is_never_revived() {
    let mut world = World::new(&agents(2, 8.0, 16384.0), "[defaults]\nmax_refuse = '2s'", 5);
    let mut job = Job::idle("quiet");
    job.info.roles = vec!["on".into(), "off".into()];
    let quiet = world.join(job);
    (0..10).for_each(|_| _ = world.join(Job::idle("idle")));
    world.pass(3.0);
    world.request(quiet, Request::Suppress(vec!["off".into()]));
    world.pass(0.1);
    let id = world.players[quiet].job.info.id.clone().unwrap();
    let seen = world.players[quiet].job.offers_seen;
    assert_eq!(
        world.wait(90.0, |world| !world.cluster.frameworks[&id].suppressed.contains(&"off".into())),
        None
    );
    assert!(world.players[quiet].job.offers_seen > seen + 10);
}

#[test]
fn a_revive_storm_is_thinned_out_and_its_last_revive_counts() {
    let mut world = World::new(&agents(2, 8.0, 16384.0), "", 6);
    let noisy = world.join(Job { refuse: seconds(3600.0), ..Job::idle("noisy") });
    for _ in 0..500 {
        world.pass(0.02);
        world.request(noisy, Request::Revive(vec![]));
    }
    world.players[noisy].job.wanted = 1;
    assert!(world.wait(1.1, |world| world.cpus(noisy) == 1.0).is_some());
    assert!(world.cluster.spent.revives <= 13, "{}", world.cluster.spent.revives);
}

#[test]
fn the_gates_revives_do_not_undo_a_frameworks_own_filters() {
    let mut world = World::new(&agents(4, 8.0, 16384.0), "", 7);
    let job = Job {
        hosts: vec!["agent2".into()],
        refuse: seconds(300.0),
        ..churning(Job::greedy("picky", 8.0, 256.0), 2.0)
    };
    let picky = world.join(job);
    world.pass(60.0);
    let Job { offers_seen, launched, .. } = world.players[picky].job;
    assert!(launched > 25 && offers_seen <= launched * 2 + 3, "{offers_seen} offers for {launched} tasks");
}

#[test]
fn freed_resources_are_offered_again_at_once() {
    let mut world = World::new(&agents(2, 4.0, 16384.0), "", 8);
    let job = world.join(churning(Job::greedy("stream", 1.0, 256.0), 1.0));
    world.measure(30.0);
    assert!(world.mean(job, &Name::Cpus) > 7.6, "{}", world.mean(job, &Name::Cpus));
}

fn hoarder(tasks: u64) -> Job {
    Job { otherwise: Otherwise::Hoard, ..Job::greedy("hoarder", 1.0, 256.0).wanting(tasks) }
}

#[test]
fn repeat_hoarders_cost_a_neighbour_little_even_if_they_revive() {
    for hoarders in [1, 4] {
        let mut world = World::new(&agents(3, 8.0, 16384.0), "", 9);
        let mutes: Vec<usize> = (0..hoarders).map(|_| world.join(hoarder(0))).collect();
        let victim = world.join(churning(Job::greedy("victim", 4.0, 256.0), 2.0));
        world.pass(40.0);
        let mut sum = 0.0;
        for _ in 0..30 {
            mutes.iter().for_each(|mute| world.request(*mute, Request::Revive(vec![])));
            world.measure(2.0);
            sum += world.mean(victim, &Name::Cpus);
        }
        assert!(sum / 30.0 > 21.5, "{} cpus beside {hoarders}", sum / 30.0);
    }
}

#[test]
fn a_hoarder_that_reforms_gets_its_share_back() {
    let mut world = World::new(&agents(3, 8.0, 16384.0), "", 10);
    let sinner = world.join(churning(hoarder(0), 3.0));
    world.join(churning(Job::greedy("other", 1.0, 256.0), 3.0));
    world.pass(200.0);
    assert!(world.decisions.iter().any(|decision| decision.action.ends_with("strike 5")));
    world.players[sinner].job.otherwise = Otherwise::Decline;
    world.players[sinner].job.wanted = u64::MAX;
    assert!(world.wait(90.0, |world| world.cpus(sinner) >= 11.0).is_some());

    world.pass(100.0);
    world.players[sinner].job.otherwise = Otherwise::Hoard;
    world.players[sinner].job.wanted = 0;
    world.decisions.clear();
    world
        .wait(30.0, |world| world.decisions.iter().any(|decision| decision.action.contains("strike")))
        .unwrap();
    assert!(world.decisions.iter().any(|decision| decision.action.ends_with("strike 1")));
}

#[test]
fn a_hoarder_keeps_getting_what_nobody_else_wants() {
    let mut world = World::new(&agents(2, 8.0, 16384.0), "[defaults]\nhold = '2s'", 11);
    let alone = world.join(hoarder(0));
    world.pass(60.0);
    assert!(world.count(Reason::Hoarding) > 10);
    world.players[alone].job.wanted = 16;
    assert!(world.wait(4.5, |world| world.cpus(alone) == 16.0).is_some());
}

#[test]
fn a_held_offer_does_not_keep_a_groups_headroom_from_its_other_members() {
    let mut world = World::new(
        &agents(6, 8.0, 16384.0),
        &(rule("*", "group = 'g'") + "[groups.g]\nlimits = { cpus = 6 }"),
        12,
    );
    world.join(hoarder(0));
    world.pass(1.0);
    let mate = world.join(Job::greedy("mate", 1.0, 256.0));
    assert!(world.wait(5.0, |world| world.cpus(mate) == 6.0).is_some());
}

#[test]
fn a_small_cap_does_not_hide_the_one_usable_agent_of_many() {
    for (machines, latency, limit) in [(8, 0.0, 1.0), (400, 0.0, 8.0), (8, 0.8, 9.0)] {
        let mut world = World::new(&agents(machines, 8.0, 16384.0), "[defaults]\nlimits = { cpus = 1 }", 13);
        let picky = world.join(Job { hosts: vec!["agent5".into()], ..Job::greedy("picky", 1.0, 256.0) });
        world.players[picky].latency = seconds(latency);
        assert!(world.wait(limit, |world| world.cpus(picky) == 1.0).is_some(), "among {machines}");
    }
}

#[test]
fn switching_to_observe_lets_a_parked_framework_go() {
    let cap = "[defaults]\nlimits = { cpus = 2 }\n";
    let mut world = World::new(&agents(2, 8.0, 16384.0), cap, 14);
    let job = world.join(Job::greedy("job", 1.0, 256.0));
    world.pass(10.0);
    assert_eq!(world.cpus(job), 2.0);
    world.set_policy(&format!("{cap}mode = 'observe'"));
    assert!(world.wait(1.0, |world| world.cpus(job) == 16.0).is_some());
}

#[test]
fn a_long_time_with_nothing_free_does_not_pass_for_a_slow_master() {
    let (mut world, victim) = behind_a_crowd(1, 10, 5.0, 15);
    world.players[victim].job.wanted = 1;
    let filler = world.join(Job::greedy("filler", 1.0, 256.0));
    world.pass(70.0);
    world.request(filler, Request::Teardown);
    world.players[victim].job.wanted = 4;
    assert!(world.wait(3.0, |world| world.cpus(victim) == 4.0).is_some());
}

#[test]
fn observe_mode_reports_group_limits_and_queues() {
    let config =
        "defaults = { mode = 'observe', group = 'g' }\n[groups.g]\nlimits = { cpus = 4, frameworks = 1 }";
    let mut world = World::new(&agents(1, 8.0, 16384.0), config, 16);
    let jobs = [0; 2].map(|_| world.join(Job::greedy("job", 1.0, 256.0).wanting(3)));
    world.pass(5.0);
    assert_eq!(jobs.map(|job| world.cpus(job)), [3.0, 3.0]);
    assert!(world.count(Reason::GroupAtLimit) > 0 && world.count(Reason::Queued) > 0);
}
