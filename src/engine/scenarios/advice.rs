//! `explain` gives one answer for as long as nothing changes, and following its advice gets the framework served.

use std::collections::BTreeSet;

use super::world::{World, agents, churning, rule};
use crate::model::Name;
use crate::sim::{Job, Otherwise};

const SIZES: [usize; 3] = [2, 8, 40];

/// The reasons that are given in 30 s.
fn reasons(world: &mut World, player: usize) -> Vec<&'static str> {
    world.pass(20.0);
    Vec::from_iter(BTreeSet::from_iter((0..300).map(|_| {
        world.pass(0.1);
        world.reason(player)
    })))
}

/// Takes out the line that the advice names, which must be that of its key.
fn follow_advice(world: &mut World, player: usize, config: &str) -> String {
    let advice = world.diagnosis(player).findings.remove(0).advice;
    let key = advice.key.unwrap();
    let line = advice.place.unwrap().line.unwrap();
    assert!(advice.sentence.ends_with(&format!("`{key}` at config:{line}.")), "{}", advice.sentence);
    let mut lines = Vec::from_iter(config.lines());
    let removed = lines.remove(line - 1);
    assert!(key.split('.').all(|part| removed.contains(part)), "{key} is not in {removed}");
    // An agent rule must say whom it is for.
    lines.insert(line - 1, if key == "only" { "only = ['team']" } else { "" });
    let config = lines.join("\n");
    world.set_policy(&config);
    config
}

#[test]
fn each_setting_that_shuts_a_job_out_is_named_with_its_line_and_changing_it_helps() {
    let cases = [
        ("min_offer = { cpus = 16 }", "below_min_offer"),
        ("max_offer = { cpus = 2 }", "max_offer"),
        ("limits = { cpus = 3 }", "at_limit"),
        ("limits.cpus = 100\nlimits.mem = '800MiB'", "at_limit"),
        ("limits = 'cpus:0'", "at_limit"),
        ("limits.mem = '100GiB'\n[defaults]\nlimits.cpus = 2", "at_limit"),
        ("[groups.team]\nweight = 2\n[groups.'t*']\nlimits.cpus = 3", "group_at_limit"),
        (
            "[groups.team]\nlimits.cpus = 100\n[[overrides]]\ngroup = 'team'\nwhen = 'Mon'\nlimits.cpus = 3\nweight = 2",
            "group_at_limit",
        ),
        ("[users.'*']\nlimits.cpus = 3", "user_at_limit"),
        ("[groups.team]\nlimits.frameworks = 0", "queued"),
        ("[[agents]]\nonly = []", "agent_kept"),
        ("[groups.web]\nkeep_free = { cpus = '100%' }", "room_kept"),
    ];
    for (seed, count) in (0..).zip(SIZES) {
        for (setting, reason) in cases {
            let config = rule("job", &format!("group = 'team'\n{setting}"));
            let mut world = World::new(&agents(count, 8.0, 16384.0), &config, seed);
            let job = world.join(Job::greedy("job", 4.0, 1024.0));
            let case = format!("{setting} on {count} agents");
            assert_eq!(
                (reasons(&mut world, job), world.cpus(job)),
                (vec![reason], 0.0),
                "{case}: {}",
                world.explain(job)
            );
            follow_advice(&mut world, job, &config);
            assert!(world.wait(10.0, |world| world.cpus(job) > 0.0).is_some(), "{case}");
        }
    }
}

#[test]
fn every_obstacle_is_listed_and_they_can_be_removed_in_turn() {
    let mut config = rule(
        "job",
        "group = 'team'\nlimits.cpus = 4\n[groups.team]\nlimits.cpus = 5\n[users.demo]\nlimits.cpus = 7",
    );
    let mut world = World::new(&agents(2, 8.0, 16384.0), &config, 1);
    let job = world.join(Job::greedy("job", 4.0, 1024.0));
    for left in [
        &["at_limit", "group_at_limit", "user_at_limit"][..],
        &["group_at_limit", "user_at_limit"],
        &["user_at_limit"],
    ] {
        world.pass(5.0);
        assert_eq!(Vec::from_iter(world.diagnosis(job).findings.iter().map(|finding| finding.reason)), left);
        config = follow_advice(&mut world, job, &config);
    }
    world.pass(5.0);
    assert_eq!((world.cpus(job), world.reason(job)), (16.0, "cluster_full"));
    assert!(
        world.explain(job).contains("This framework has the most, with 16 cpus"),
        "{}",
        world.explain(job)
    );
}

#[test]
fn the_answer_does_not_flicker_while_tasks_come_and_go() {
    for (seed, count) in (0..).zip(SIZES) {
        let config = rule("capped", "limits.cpus = 3")
            + &rule("member*", "group = 'team'")
            + "[groups.team]\nlimits.cpus = 4";
        let mut world = World::new(&agents(count, 8.0, 16384.0), &config, seed);
        let busy = |name| churning(Job::greedy(name, 1.0, 512.0), 3.0);
        let [capped, member, _, content, idle] =
            [busy("capped"), busy("member1"), busy("member2"), busy("content").wanting(2), Job::idle("idle")]
                .map(|job| world.join(job));
        for (player, reason) in
            [(capped, "at_limit"), (member, "group_at_limit"), (content, "filtered"), (idle, "filtered")]
        {
            assert_eq!(reasons(&mut world, player), [reason], "on {count} agents: {}", world.explain(player));
        }

        let mut world = World::new(&agents(count, 8.0, 16384.0), &rule("heavy", "weight = 3"), seed);
        for player in [busy("light"), busy("heavy")].map(|job| world.join(job)) {
            assert_eq!(
                reasons(&mut world, player),
                ["cluster_full"],
                "on {count} agents: {}",
                world.explain(player)
            );
        }
    }
}

#[test]
fn the_weight_that_is_advised_is_the_one_that_counts_against_the_largest_rival() {
    let config = rule("job", "group = 'a/b'")
        + &rule("rival", "group = 'a/c'")
        + "[groups.a]\nweight = 1\n[groups.'a/b']\nweight = 0.2";
    let mut world = World::new(&agents(4, 8.0, 16384.0), &config, 1);
    let [job, _] = ["job", "rival"].map(|name| world.join(churning(Job::greedy(name, 1.0, 512.0), 3.0)));
    world.pass(20.0);
    world.measure(20.0);
    let before = world.mean(job, &Name::Cpus);
    follow_advice(&mut world, job, &config);
    world.pass(10.0);
    world.measure(20.0);
    assert!(world.mean(job, &Name::Cpus) > 2.0 * before);
}

#[test]
fn a_hoarder_is_not_said_to_decline_and_those_that_do_are_told_apart() {
    let mut world = World::new(&agents(4, 8.0, 16384.0), &rule("hoarder", "limits.cpus = 2\nhold = '2s'"), 1);
    let hoarder = world.join(Job { otherwise: Otherwise::Hoard, ..Job::idle("hoarder") });
    let content = world.join(Job::greedy("content", 1.0, 512.0).wanting(1));
    let huge = world.join(Job::greedy("huge", 1.0, 65536.0));
    assert_eq!(reasons(&mut world, hoarder), ["penalised"]);
    for (player, words) in [
        (hoarder, "expire since it last answered"),
        (content, "all that it wants"),
        (huge, "tasks that fit no agent"),
    ] {
        let said = world.explain(player);
        assert!(said.contains(words) && said.contains("declined") == (player != hoarder), "{said}");
    }
}

#[test]
fn a_job_that_sees_only_fragments_is_advised_a_min_offer_which_gets_it_served() {
    let mut world = World::new(&agents(2, 8.0, 16384.0), &rule("large", ""), 1);
    world.join(churning(Job::greedy("small", 1.0, 512.0), 4.0));
    world.pass(5.0);
    let large = world.join(Job::greedy("large", 8.0, 512.0).wanting(1));
    let advises_it = |world: &World| {
        world.players[large].job.info.id.is_some()
            && world.diagnosis(large).findings[0].advice.key.as_deref() == Some("min_offer")
    };
    assert!(world.wait(30.0, advises_it).is_some() && world.cpus(large) == 0.0);
    world.set_policy(&rule("large", "min_offer = { cpus = 8 }"));
    assert!(world.wait(60.0, |world| world.cpus(large) == 8.0).is_some());
}
