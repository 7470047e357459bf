//! The design's promises, checked after every step of random workloads with random faults.

use proptest::prelude::*;

use super::world::{World, agents, churning, rule, seconds};
use crate::model::{Name, Quantities, Request, Scalar};
use crate::sim::{Job, Otherwise};
use crate::util::seeded;

const HOLD: f64 = 6.0;

#[derive(Clone, Debug)]
struct Tenant {
    job: Job,
    cap: Quantities,
    tasks: Option<u64>,
    is_member: bool,
    latency: f64,
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    None,
    Revive,
    LoseMessages,
    CrashGate,
    FailOver,
    FailOverAndCrash,
}

fn tenant() -> impl Strategy<Value = Tenant> {
    let shape = (prop::sample::select(&[0.1, 0.5, 1.0, 3.0]), prop::sample::select(&[64.0, 1000.0, 3000.0]));
    let caps = (1..40u32, 1000..20_000u32, prop::option::weighted(0.2, 1..6u64));
    let habits = (
        prop::sample::select(&[0, 0, 0, 3]),
        prop::bool::weighted(0.2),
        prop::sample::select(&[0.0, 5.0, 3600.0]),
    );
    let latency = prop::sample::select(&[0.0, 0.0, 0.3, 5.5]);
    (shape, caps, habits, any::<bool>(), latency).prop_map(
        |((cpus, mem), caps, (overreach, hoards, refuse), is_member, latency)| {
            let otherwise = if hoards { Otherwise::Hoard } else { Otherwise::Decline };
            let job = Job {
                overreach,
                otherwise,
                refuse: seconds(refuse),
                ..churning(Job::greedy("", cpus, mem), 5.0)
            };
            let cap = [("cpus", f64::from(caps.0) * 0.3), ("mem", f64::from(caps.1))].into();
            Tenant { job, cap, tasks: caps.2, is_member, latency }
        },
    )
}

fn fault() -> impl Strategy<Value = Fault> {
    use Fault::*;
    prop::sample::select(&[None, Revive, LoseMessages, LoseMessages, CrashGate, FailOver, FailOverAndCrash])
}

fn play(tenants: Vec<Tenant>, faults: Vec<(Fault, f64)>, group_cpus: u32, machines: usize, seed: u64) {
    let mut config =
        format!("[defaults]\nhold = '{HOLD}s'\n[groups.team]\nlimits = {{ cpus = {group_cpus} }}\n");
    for (index, Tenant { cap, tasks, is_member, .. }) in tenants.iter().enumerate() {
        let tasks = tasks.map(|tasks| format!(";tasks:{tasks}")).unwrap_or_default();
        let group = if *is_member { "group = 'team/{name}'" } else { "" };
        config += &rule(&format!("job{index}"), &format!("limits = '{cap}{tasks}'\n{group}"));
    }
    let mut world = World::new(&agents(machines, 8.0, 16384.0), &config, seed);
    world.longest_delay = seconds([0.003, 0.05, 0.2][seed as usize % 3]);
    for (index, Tenant { job, latency, .. }) in tenants.iter().enumerate() {
        let player = world.join(job.clone());
        world.players[player].job.info.name = format!("job{index}");
        world.players[player].latency = seconds(*latency);
    }
    let check = |world: &World| {
        let mut team = Scalar::ZERO;
        for (player, Tenant { job, cap, tasks, is_member, .. }) in tenants.iter().enumerate() {
            let used = world.used(player);
            assert!(used.is_within(cap), "job{player} uses {used}, over {cap}");
            assert!(
                tasks.is_none_or(|most| used.count(&job.shape) <= most),
                "job{player} has too many tasks"
            );
            let may_be_cut = job.overreach > 0 || tasks.is_some();
            assert!(
                may_be_cut || !world.cut.contains_key(&player),
                "a launch of job{player} that fit was refused"
            );
            team = team + used.get(&Name::Cpus) * u64::from(*is_member);
        }
        assert!(team <= Scalar::ONE * group_cpus.into(), "the team uses {team} cpus");
        let is_stale = |made: &&std::time::Instant| world.now - **made > seconds(HOLD + 8.0);
        assert!(world.open_offers.values().find(is_stale).is_none(), "an offer was never answered");
        false
    };
    for (fault, pause) in faults {
        world.wait(pause, check);
        let player = world.random.usize(..tenants.len());
        match fault {
            Fault::None => {}
            Fault::Revive => world.request(player, Request::Revive(vec![])),
            Fault::LoseMessages => world.cut_off(player),
            Fault::CrashGate => world.crash_gate(),
            Fault::FailOver => world.fail_over(),
            Fault::FailOverAndCrash => {
                world.fail_over();
                world.crash_gate();
            }
        }
    }

    // Nothing has leaked: with the others gone, each in turn can still fill its cap.
    world.wait(20.0, check);
    world
        .players
        .iter_mut()
        .for_each(|player| (player.job.wanted, player.job.otherwise) = (0, Otherwise::Decline));
    world.wait(100.0, check);
    let player = &mut world.players[0];
    player.job.wanted = u64::MAX;
    player.job.run_time = None;
    player.job.overreach = 0;
    player.latency = seconds(0.0);
    world.request(0, Request::Revive(vec![]));
    let Tenant { job, cap, tasks, is_member, .. } = &tenants[0];
    let team = Quantities::of(Name::Cpus, Scalar::ONE * if *is_member { group_cpus.into() } else { 1000 });
    let room = agents(1, 8.0, 16384.0)[0].count(&job.shape) * machines as u64;
    let due = cap.within(&team).count(&job.shape).min(tasks.unwrap_or(u64::MAX)).min(room);
    let filled = world.wait(40.0, |world| check(world) || world.used(0).count(&job.shape) == due);
    assert!(filled.is_some(), "job0 has {} and could have {due} tasks", world.used(0));
}

proptest! {
    #![proptest_config(seeded::config(40))]

    #[test]
    fn caps_hold_offers_are_answered_once_and_no_fitting_launch_is_refused(
        tenants in prop::collection::vec(tenant(), 1..6),
        faults in prop::collection::vec((fault(), 0.0..6.0), 0..10),
        group_cpus in 2..12u32,
        machines in 1..5usize,
        seed in 0..1000u64,
    ) {
        play(tenants, faults, group_cpus, machines, seed);
    }
}
