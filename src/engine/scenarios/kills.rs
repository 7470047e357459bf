//! Preemption kills as little as will do, and gets the room.

use fastrand::Rng;

use super::world::{Habit, World, agents, churning, rule};
use crate::engine::{Input, Reason};
use crate::model::{
    Constraint, Name, OfferConstraints, Quantities, Quota, Registration, Request, Resource, Selector, Test,
};
use crate::sim::{Job, Otherwise};

fn policy(guarantees: &str, more: &str) -> String {
    let group = format!("[groups.prod]\nguarantees = {{ {guarantees} }}\npreempt_after = '1s'\n");
    format!("{more}\n{}{}{group}", rule("prod*", "group = 'prod'"), rule("batch*", "preemptible = true"))
}

/// Two agents of 8 cpus, which `batch` has filled as far as the master lets it.
fn filled(config: &str, prepare: impl FnOnce(&mut World)) -> (World, usize) {
    let mut world = World::new(&agents(2, 8.0, 16384.0), config, 1).with_accounting();
    prepare(&mut world);
    let batch = world.join(Job::greedy("batch", 1.0, 256.0));
    world.pass(5.0);
    (world, batch)
}

fn quota_for_another_role(cpus: f64) -> Quota {
    Quota { role: "other".into(), guarantees: [("cpus", cpus)].into(), limits: Quantities::default() }
}

fn drawn_shape(random: &mut Rng, name: &str) -> Job {
    Job::greedy(name, random.u32(1..=4).into(), f64::from(512 << random.u32(..4)))
}

/// The fewest of `tasks` whose end leaves room for `need`.
fn fewest(tasks: &[Quantities], free: &Quantities, need: &Quantities) -> Option<usize> {
    let sum = |chosen: u32| {
        let positions = (0..tasks.len()).filter(|position| chosen >> position & 1 == 1);
        positions.fold(free.clone(), |sum, position| sum + &tasks[position])
    };
    let enough = (0..1 << tasks.len()).filter(|chosen| sum(*chosen).contains(need));
    enough.map(|chosen| chosen.count_ones() as usize).min()
}

#[test]
fn in_drawn_clusters_no_smaller_choice_of_victims_would_have_done() {
    let mut launches = 0;
    for seed in 0..150 {
        let random = &mut Rng::with_seed(seed);
        let mut world =
            World::new(&agents(random.usize(1..5), 12.0, 16384.0), &policy("cpus = 12", ""), seed);
        let mut batches = Vec::new();
        for number in 0..4 {
            let job = drawn_shape(random, &format!("batch{number}"));
            batches.push(world.join(job.wanting(random.u64(1..6) * number.max(1))));
            world.pass(1.5);
        }
        batches.iter().for_each(|batch| world.players[*batch].job.wanted = 0);
        world.join(drawn_shape(random, "prod"));
        let mut seen = 0;
        let mut killed = 0;
        while world.wait(10.0, |world| world.front.held_calls.len() > seen).is_some() {
            let call = &world.front.held_calls[seen].1;
            let agent = call.tasks().next().unwrap().agent.clone();
            let need = Resource::sum(call.tasks().flat_map(|task| &task.resources));
            let on_agent = world.cluster.tasks_on(&agent).into_iter();
            let borrowed = on_agent.filter(|(owner, _)| owner.name != "prod");
            let tasks = Vec::from_iter(borrowed.map(|(_, amounts)| amounts.clone()));
            let least = fewest(&tasks, &world.cluster.unused()[&agent], &need).unwrap();
            let kills = world.count(Reason::Preempted) - killed;
            killed += kills;
            assert!(kills <= least, "seed {seed}: {kills} of {tasks:?} for {need}, where {least} would do");
            seen = world.front.held_calls.len();
            launches += 1;
        }
    }
    assert!(launches >= 100, "{launches}");
}

#[test]
fn in_drawn_clusters_each_kill_pays_or_backs_off_and_kills_come_to_an_end() {
    for seed in 0..60 {
        let random = &mut Rng::with_seed(seed);
        let conditions = ["", "[defaults]\nshare_preempt_after = '2s'", "[sharing]\nhalf_life = '1h'"];
        let gang = rule("batch0", &format!("preemptible = true\ngang = {}", random.bool()));
        let config =
            policy("cpus = 8, mem = '16GiB'", &format!("{}\n{gang}", random.choice(conditions).unwrap()));
        let mut world = World::new(&agents(random.usize(2..7), 8.0, 16384.0), &config, seed).quiet();
        if random.bool() {
            world.cluster.quotas.push(quota_for_another_role(3.0));
        }
        for number in 0..3 {
            let job = drawn_shape(random, &format!("batch{number}"));
            world.join(Job { is_elastic: random.u32(..4) == 0, ..job });
            world.pass(2.0 * random.f64());
        }
        world.kills_to_lose = random.usize(..3);
        let dies_at_once = random.u32(..3) == 0;
        let job = drawn_shape(random, "prod");
        let prod = world.join(if dies_at_once { churning(job, 0.5) } else { job });
        let mut failures_before = Vec::new();
        let mut note_failures = |world: &World| {
            failures_before.resize(world.front.held_calls.len(), world.count(Reason::PreemptionFailed));
            false
        };
        world.wait(120.0, &mut note_failures);
        let early = world.front.held_calls.len();
        world.wait(120.0, &mut note_failures);
        let launches = &world.front.held_calls;
        let late = &launches[early..];
        if dies_at_once {
            // One round of launches may begin before the first of them has failed.
            let rounds =
                (1..failures_before.len()).filter(|next| failures_before[*next] > failures_before[next - 1]);
            let gaps = rounds.map(|next| (launches[next].0 - launches[next - 1].0).as_secs_f64());
            let pauses = Vec::from_iter(gaps.filter(|gap| *gap >= 2.0));
            let has_doubled = (1..).zip(&pauses).all(|(round, pause)| *pause >= 2f64.powi(round));
            assert!(has_doubled && late.len() <= 8, "seed {seed}: {pauses:?}");
        } else {
            assert!(late.is_empty(), "seed {seed}: {} more launches", late.len());
            assert!(world.cut.is_empty() && world.cpus(prod) > 0.0, "seed {seed}: {:?}", world.cut);
        }
    }
}

#[test]
fn an_app_that_dies_as_it_starts_costs_few_victims_and_the_report_shows_it() {
    let (mut world, _) = filled(&policy("cpus = 4", ""), |_| {});
    let prod = world.join(churning(Job::greedy("prod", 4.0, 256.0), 0.2));
    // It takes only trial offers, so the borrower gets the room back each time.
    world.players[prod].job.takes_only_trials = true;
    world.pass(40.0);
    assert!((8..=16).contains(&world.kills.len()), "{}", world.kills.len());
    let lost = world.usage["batch"].preempted.get(&Name::Cpus);
    let gained = world.usage["prod"].made_room.get(&Name::Cpus);
    assert!(lost > 40.0 && (1.0..8.0).contains(&gained), "{lost} and {gained}");
}

#[test]
fn a_lost_kill_is_sent_again_in_time_for_the_launch() {
    for breaks_stream in [false, true] {
        let (mut world, batch) =
            filled(&policy("cpus = 4", ""), |world| world.kills_to_lose = usize::from(!breaks_stream));
        let prod = world.join(Job::greedy("prod", 4.0, 256.0).wanting(1));
        world.wait(5.0, |world| !world.kills.is_empty()).unwrap();
        if breaks_stream {
            world.cut_off(batch);
        }
        let limit = if breaks_stream { 4.0 } else { 7.0 };
        assert!(world.wait(limit, |world| world.cpus(prod) == 4.0).is_some() && world.cut.is_empty());
    }
}

#[test]
fn victims_that_outlive_every_kill_are_given_up() {
    let config = "[defaults]\npreemptible = true\nshare_preempt_after = '1s'";
    let (mut world, _) = filled(config, |world| world.kills_to_lose = usize::MAX);
    let prod = world.join(Job::greedy("prod", 8.0, 256.0).wanting(1));
    world.pass(299.0);
    world.kills_to_lose = 0;
    assert!(world.wait(90.0, |world| world.cpus(prod) == 8.0).is_some());
}

#[test]
fn only_an_owner_that_has_shown_that_it_shrinks_loses_more_than_it_can_spare() {
    for (is_elastic, kills) in [(false, 0), (true, 1)] {
        let config = "[defaults]\npreemptible = true\nshare_preempt_after = '1s'";
        let mut world = World::new(&agents(1, 8.0, 16384.0), config, 1);
        world.join(Job { is_elastic, ..Job::greedy("first", 8.0, 256.0) });
        world.pass(3.0);
        world.join(Job::greedy("late", 1.0, 256.0));
        world.pass(30.0);
        assert_eq!(world.kills.len(), kills);
    }
}

#[test]
fn what_the_master_keeps_for_a_quota_is_not_free() {
    for cpus in [2.0, 6.0] {
        let config = policy(&format!("cpus = {cpus}"), "");
        let (mut world, batch) =
            filled(&config, |world| world.cluster.quotas.push(quota_for_another_role(4.0)));
        assert_eq!(world.cpus(batch), 12.0);
        let prod = world.join(Job::greedy("prod", cpus, 256.0).wanting(1));
        assert!(world.wait(6.0, |world| world.cpus(prod) == cpus).is_some(), "for {cpus} cpus");
        assert!(world.kills.len() as f64 == cpus && world.cut.is_empty());
    }
}

#[test]
fn tasks_in_one_role_do_not_meet_the_quota_of_their_frameworks_other_role() {
    let mut world = World::new(&agents(2, 8.0, 16384.0), &policy("cpus = 6", ""), 1);
    world.cluster.quotas.push(quota_for_another_role(4.0));
    let mut job = Job::greedy("batch", 1.0, 256.0).wanting(0);
    job.info.roles = vec!["dev".into(), "other".into()];
    let batch = world.join(job);
    world.request(batch, Request::Suppress(vec!["other".into()]));
    world.pass(5.0);
    world.players[batch].job.wanted = u64::MAX;
    world.pass(15.0);
    assert_eq!(world.cpus(batch), 12.0);
    let prod = world.join(Job::greedy("prod", 6.0, 256.0).wanting(1));
    assert!(world.wait(6.0, |world| world.cpus(prod) == 6.0).is_some());
    assert_eq!(world.kills.len(), 6);
}

#[test]
fn enough_is_freed_for_the_master_to_offer_it() {
    let least = vec![[("cpus", 3.0), ("mem", 1.0)].into()];
    let (mut world, _) =
        filled(&policy("cpus = 4", ""), |world| world.cluster.flags.min_allocatable_resources = least);
    let prod = world.join(Job::greedy("prod", 1.0, 256.0).wanting(1));
    assert!(world.wait(6.0, |world| world.cpus(prod) == 1.0).is_some());
    assert_eq!(world.kills.len(), 3);
}

#[test]
fn one_failed_launch_teaches_that_the_master_will_not_offer_an_agent() {
    let mut world = World::new(&agents(1, 8.0, 16384.0), &policy("cpus = 4", ""), 1);
    world.join(Job::greedy("batch", 1.0, 256.0));
    world.pass(3.0);
    world.cluster.agents.values_mut().for_each(|agent| agent.is_off_whitelist = true);
    world.join(Job::greedy("prod", 2.0, 256.0).wanting(1));
    world.pass(600.0);
    assert_eq!(world.kills.len(), 2);
}

#[test]
fn trials_keep_to_offer_constraints_only_if_the_master_does() {
    for (is_ignored, cpus) in [(false, 0.0), (true, 2.0)] {
        // With no memory left either, no real offer shows the gate what the master does.
        let mut world = World::new(&agents(2, 8.0, 2048.0), &policy("cpus = 4", ""), 1);
        world.cluster.flags.ignores_offer_constraints = is_ignored;
        world.join(Job::greedy("batch", 1.0, 256.0));
        world.pass(5.0);
        let prod = world.join(Job::greedy("prod", 2.0, 256.0).wanting(1));
        world.pass(0.2);
        let info = world.players[prod].job.info.clone();
        let nowhere = Constraint { selector: Selector::Hostname, test: Test::Exists, is_negated: true };
        let constraints = OfferConstraints([(info.roles[0].clone(), vec![vec![nowhere]])].into());
        world.request(prod, Request::Update(Registration { info, constraints, ..Registration::default() }));
        world.pass(10.0);
        assert_eq!(world.cpus(prod), cpus);
    }
}

#[test]
fn a_launch_that_ends_at_once_has_failed_even_if_a_snapshot_shows_that_first() {
    let (mut world, _) = filled(&policy("cpus = 4", ""), |_| {});
    let prod = world.join(Job::greedy("prod", 2.0, 256.0).wanting(1));
    world.wait(10.0, |world| world.cpus(prod) == 2.0).unwrap();
    world.pass(0.2);

    let id = world.players[prod].job.info.id.clone().unwrap();
    let mut snapshot = world.cluster.snapshot(false);
    let listed = snapshot.frameworks.get_mut(&id).unwrap();
    let task = listed.tasks.pop().unwrap();
    listed.allocated = Quantities::default();
    let engine = &mut world.front.engine;
    engine.handle(world.now, Input::SnapshotRequested);
    engine.handle(world.now, Input::Snapshot(Some(snapshot.into())));
    while engine.has_pending_work() {
        engine.handle(world.now, Input::Work);
    }
    assert!(engine.inspect().frameworks(None).iter().any(|status| status.id == id && status.used.is_zero()));

    world.cluster.kill(&id, &task.id);
    assert!(world.wait(1.0, |world| world.count(Reason::PreemptionFailed) == 1).is_some());
}

#[test]
fn a_trial_is_rescinded_once_its_victims_cannot_be_killed() {
    let (mut world, _) = filled(&policy("cpus = 4", ""), |_| {});
    let prod = world.join(Job { otherwise: Otherwise::Hoard, ..Job::idle("prod") });
    world.wait(5.0, |world| world.players[prod].trials == 1).unwrap();
    let before = world.players[prod].rescinds;
    world.set_policy(&policy("cpus = 4", &rule("batch", "preemptible = false")));
    assert!(world.wait(0.6, |world| world.players[prod].rescinds > before).is_some());
}

#[test]
fn a_held_launch_that_the_master_refuses_is_reported_and_costs_no_strike() {
    let (mut world, batch) = filled(&policy("cpus = 4", ""), |world| world.refuses_held_launches = true);
    let prod = world.join(Job { takes_only_trials: true, ..Job::greedy("prod", 4.0, 256.0).wanting(1) });
    world.pass(30.0);
    assert_eq!((world.front.held_calls.len(), world.players[prod].ends.len()), (3, 3));
    assert_eq!((world.count(Reason::Hoarding), world.cpus(batch)), (0, 16.0));
}

#[test]
fn guaranteed_gpus_come_back_beyond_the_guaranteed_cpus_only_if_nobody_wants_those() {
    for (others_want_cpus, gpus) in [(false, 2.0), (true, 0.0)] {
        let machines = vec![[("cpus", 16.0), ("mem", 65536.0), ("gpus", 2.0)].into(); 2];
        let mut world = World::new(&machines, &policy("cpus = 4, gpus = 2", ""), 1);
        let mut join = |name: &str, gpus: f64, wanted: u64| {
            let mut job = Job::greedy(name, 1.0, 256.0).wanting(wanted);
            job.shape += &[("gpus", gpus)].into();
            job.info.takes_gpus = true;
            let player = world.join(job);
            world.pass(8.0);
            player
        };
        join("batch-gpu", 1.0, 4);
        join("prod-etl", 0.0, 6);
        join("batch-cpu", 0.0, if others_want_cpus { u64::MAX } else { 0 });
        let train = join("prod-train", 1.0, 2);
        world.pass(60.0);
        assert_eq!((world.used(train).get(&Name::Gpus).to_f64(), world.kills.len() as f64), (gpus, gpus));
    }
}

#[test]
fn a_spent_budget_ends_the_shield_of_a_guarantee_and_its_tasks_go_first() {
    let spender = rule("batch-spender", "preemptible = true\ngroup = 'trial'");
    let trial = "[groups.trial]\nguarantees = { cpus = 4 }\nbudget = { cpus = '20s', per = 'month' }";
    let mut world =
        World::new(&agents(1, 16.0, 16384.0), &policy("cpus = 3", &(spender + trial)), 1).with_accounting();
    let spender = world.join(Job::greedy("batch-spender", 1.0, 256.0).wanting(4));
    world.pass(1.5);
    let batch = world.join(Job::greedy("batch", 1.0, 256.0));
    world.pass(10.0);
    let prod = world.join(Job::greedy("prod", 1.0, 256.0));
    world.pass(10.0);
    assert_eq!([prod, spender, batch].map(|player| world.cpus(player)), [3.0, 1.0, 12.0]);
}

#[test]
fn a_gang_collects_trial_offers_for_all_its_hosts() {
    let config = policy(
        "cpus = 12",
        &rule("prod", "group = 'prod'\ngang = true\nmin_offer = { cpus = 6 }\nmax_offer = { cpus = 6 }"),
    );
    let (mut world, _) = filled(&config, |_| {});
    let gang = world.join_with(Job::greedy("prod", 6.0, 256.0).wanting(2), Habit::Gang(2));
    assert!(world.wait(8.0, |world| world.cpus(gang) == 12.0).is_some());
    assert_eq!(world.kills.len(), 12);
}

#[test]
fn one_gang_is_lost_and_not_two() {
    for seed in 0..10 {
        let config =
            policy("cpus = 4", &rule("batch*", "preemptible = true\ngang = true\nmax_offer = { cpus = 2 }"));
        let mut world = World::new(&agents(2, 4.0, 16384.0), &config, seed);
        let gangs = ["batch0", "batch1"].map(|name| {
            let gang = world.join(Job { covered: Some(Default::default()), ..Job::greedy(name, 2.0, 256.0) });
            world.pass(8.0);
            gang
        });
        let prod = world.join(Job::greedy("prod", 1.0, 256.0).wanting(4));
        world.pass(20.0);
        let mut left = gangs.map(|gang| world.cpus(gang));
        left.sort_by(f64::total_cmp);
        assert_eq!((world.cpus(prod), left), (4.0, [0.0, 4.0]), "seed {seed}");
    }
}

#[test]
fn a_gang_needs_no_other_key_to_collect_its_hosts_under_a_cap() {
    for (cpus, hosts) in [(3.0, 3), (2.5, 4), (1.0, 5)] {
        let total = cpus * hosts as f64;
        let config = rule("mpi", &format!("gang = true\nlimits = {{ cpus = {total} }}"));
        let mut world = World::new(&agents(6, 8.0, 8192.0), &config, 3);
        world.join(churning(Job::greedy("cron", 1.0, 256.0).wanting(1), 2.0));
        let gang = world.join_with(Job::greedy("mpi", cpus, 256.0).wanting(hosts as u64), Habit::Gang(hosts));
        assert!(world.wait(30.0, |world| world.cpus(gang) == total).is_some(), "{hosts} of {cpus} cpus");
    }
}
