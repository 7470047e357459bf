//! An operator steps in, and edits the policy, at random moments of a busy cluster.

use super::world::{World, agents, churning, rule, seconds};
use crate::engine::AdminCommand;
use crate::model::{Mode, Request};
use crate::sim::{Job, Otherwise};

const JOBS: usize = 8;

fn random_policy(random: &mut fastrand::Rng) -> String {
    let settings = [
        "",
        "limits = { cpus = '20%' }",
        "limits = { tasks = 3 }",
        "group = 'queue'",
        "group = 'sure'",
        "group = 'queue/{name}'\npreemptible = true",
        "preemptible = true\nweight = 3",
        "min_offer = { cpus = 4 }",
        "max_offer = { cpus = 2 }",
        "mode = 'observe'\nlimits = { cpus = 2 }",
    ];
    let rules = (0..JOBS).map(|job| rule(&format!("job{job}"), random.choice(settings).unwrap()));
    let groups = "[groups.sure]\nguarantees = { cpus = 10 }\npreempt_after = '2s'\n[groups.queue]\n";
    let rules = String::from_iter(rules);
    let kept = if random.bool() { "[[agents]]\nmatch = { hostname = '*1' }\nonly = ['sure']\n" } else { "" };
    format!("{groups}limits = {{ cpus = 12, frameworks = {} }}\n{rules}{kept}", random.usize(1..3))
}

fn meddle(world: &mut World) {
    let job = world.random.usize(..JOBS);
    match world.random.usize(..10) {
        0 => _ = world.command(job, AdminCommand::Reclaim),
        1 => _ = world.command(job, AdminCommand::Revive),
        2 => _ = world.command(job, AdminCommand::Pause(seconds(8.0))),
        3 => _ = world.command(job, AdminCommand::Resume),
        4 => _ = world.command(job, AdminCommand::Forgive),
        5 => {
            let mode = world.random.choice([None, None, Some(Mode::Observe), Some(Mode::Enforce)]).unwrap();
            world.set_mode_switch(mode);
        }
        6 => world.request(job, Request::Suppress(vec![])),
        7 => world.request(job, Request::Revive(vec![])),
        8 => world.cut_off(job),
        _ => {
            let policy = random_policy(&mut world.random);
            world.set_policy(&policy);
        }
    }
}

#[test]
fn whatever_an_operator_did_leaves_nothing_behind_once_it_is_undone() {
    for seed in 0..20 {
        let policy = random_policy(&mut fastrand::Rng::with_seed(seed));
        let mut world = World::new(&agents(4, 8.0, 16384.0), &policy, seed);
        for number in 0..JOBS {
            let job =
                Job::greedy(&format!("job{number}"), world.random.choice([0.5, 1.0, 4.0]).unwrap(), 512.0);
            let otherwise = if number == 1 { Otherwise::Hoard } else { Otherwise::Decline };
            let wanted = world.random.choice([0, 2, 6, 100]).unwrap();
            world.join(Job { otherwise, ..churning(job.wanting(wanted), 2.0 + number as f64) });
        }
        for _ in 0..40 {
            let pause = world.random.f64().powi(2) * 6.0;
            world.pass(pause);
            meddle(&mut world);
        }

        world.set_policy("");
        world.set_mode_switch(None);
        for player in &mut world.players {
            player.job.wanted = 0;
            player.job.otherwise = Otherwise::Decline;
        }
        world.pass(20.0);
        world.players[0].job.wanted = u64::MAX;
        world.players[0].job.run_time = None;
        world.request(0, Request::Revive(vec![]));
        assert!(world.wait(60.0, |world| world.cpus(0) == 32.0).is_some(), "seed {seed}: {}", world.cpus(0));
    }
}
