//! How a job is ended by its rule or its budget, and when it must not be.

use super::world::{ALONE, World, agents, rule};
use crate::engine::Reason;
use crate::model::{Departure, Mode, Name};
use crate::sim::Job;

const QUIET: Option<f64> = Some(0.001);
const BUSY: Option<f64> = Some(0.9);

fn world(config: &str) -> World {
    let agents = agents(2, 8.0, 32_768.0);
    World::new(&agents, config, 1).with_accounting()
}

fn lasting(name: &str, wanted: u64) -> Job {
    Job::greedy(name, 1.0, 256.0).wanting(wanted)
}

/// Returns once its first task runs.
fn start(world: &mut World, job: Job) -> usize {
    let player = world.join(job);
    world.wait(10.0, |world| world.cpus(player) > 0.0).unwrap();
    player
}

fn departure(world: &World, player: usize) -> Option<Departure> {
    world.players[player].ended.map(|(_, departure)| departure)
}

fn measure_for(world: &mut World, readings: usize, busiest: impl Fn(usize) -> Option<f64>) {
    for _ in 0..readings {
        world.pass(10.0);
        world.report_use(10.0, &busiest);
    }
    world.pass(0.2);
}

#[test]
fn a_job_is_warned_and_then_ended_at_its_time_whatever_happens_on_the_way() {
    let faults: [fn(&mut World); 6] = [
        |_| {},
        World::crash_gate,
        |world| world.cut_off(0),
        World::fail_over,
        |world| world.epoch += 86_400.0,
        |world| world.epoch -= 86_400.0,
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let mut world = world(&rule("etl", "max_run_time = '100s'"));
        let etl = start(&mut world, lasting("etl", 2));
        let launched = world.now;
        let other = start(&mut world, lasting("other", 2));
        world.pass(30.0);
        fault(&mut world);
        world.pass(55.0);
        assert_eq!(world.count(Reason::EndingSoon), 1, "fault {number}");
        assert!(
            world.explain(etl).contains("Its max_run_time of 1m 40s ends it in"),
            "{}",
            world.explain(etl)
        );
        world.pass(30.0);
        let (at, departure) = world.players[etl].ended.unwrap();
        let ran = (at - launched).as_secs_f64();
        assert!((99.5..102.0).contains(&ran), "fault {number}: {ran}");
        assert_eq!((departure, world.cpus(etl), world.cpus(other)), (Departure::MaxRunTime, 0.0, 2.0));
    }
}

#[test]
fn a_limit_that_a_job_has_already_passed_still_gives_notice() {
    let mut world = world("");
    let job = start(&mut world, lasting("job", 2));
    world.pass(200.0);
    world.set_policy("[defaults]\nmax_run_time = '100s'");
    let delay = world.wait(30.0, |world| departure(world, job).is_some()).unwrap();
    assert!(delay >= 10.0 && world.count(Reason::EndingSoon) == 1, "{delay}");
}

#[test]
fn nothing_is_ended_while_the_gate_observes() {
    let limits = "max_run_time = '20s'\nmax_idle = '20s'\ngroup = 'team'\n\
                  [groups.team]\nbudget = { cpus = '10s', per = 'day', then = 'kill' }";
    for (defaults, switch) in [(ALONE, None), ("[defaults]\n", Some(Mode::Observe))] {
        let mut world = world(&format!("{defaults}{limits}"));
        world.set_mode_switch(switch);
        let job = start(&mut world, lasting("job", 2));
        measure_for(&mut world, 12, |_| QUIET);
        assert_eq!((departure(&world, job), world.cpus(job)), (None, 2.0));
        assert!(world.explain(job).contains("would end it"), "{}", world.explain(job));
    }
}

#[test]
fn only_a_job_that_is_measured_to_be_idle_is_ended() {
    let mut world = world("[defaults]\nmax_idle = '60s'");
    let [shell, busy, unmeasured] =
        ["shell", "busy", "unmeasured"].map(|name| start(&mut world, lasting(name, 2)));
    let readings = |player| [QUIET, BUSY, None][player];
    measure_for(&mut world, 4, readings);
    assert!(world.explain(shell).contains("It is idle."), "{}", world.explain(shell));
    assert_eq!(departure(&world, shell), None);
    measure_for(&mut world, 4, readings);
    assert_eq!(
        [shell, busy, unmeasured].map(|job| departure(&world, job)),
        [Some(Departure::MaxIdle), None, None]
    );
}

#[test]
fn work_a_gap_in_the_readings_or_their_end_saves_an_idle_job() {
    for interruption in [BUSY, None] {
        let mut world = world("[defaults]\nmax_idle = '60s'");
        let job = start(&mut world, lasting("job", 2));
        for _ in 0..4 {
            measure_for(&mut world, 5, |_| QUIET);
            measure_for(&mut world, 1, |_| interruption);
        }
        measure_for(&mut world, 5, |_| QUIET);
        world.pass(600.0);
        assert_eq!(departure(&world, job), None);
    }
}

#[test]
fn a_task_with_gpus_is_never_idle() {
    let agent = [("cpus", 8.0), ("mem", 8192.0), ("gpus", 2.0)].into();
    let mut world = World::new(&[agent], "[defaults]\nmax_idle = '60s'", 1).with_accounting();
    let mut training = lasting("training", 1);
    training.info.takes_gpus = true;
    training.shape += &[("gpus", 1.0)].into();
    let training = start(&mut world, training);
    measure_for(&mut world, 40, |_| QUIET);
    assert_eq!(departure(&world, training), None);
    assert!(world.explain(training).contains("while it has GPUs"), "{}", world.explain(training));
}

#[test]
fn with_no_key_an_idle_job_is_marked_and_its_tasks_are_the_first_victims() {
    let guarantee = "group = 'prod'\n[groups.prod]\nguarantees.cpus = 4\npreempt_after = '1s'";
    let mut world = world(&(rule("batch*", "preemptible = true") + &rule("prod", guarantee)));
    let shell = start(&mut world, lasting("batch-shell", 10));
    world.pass(5.0);
    let busy = start(&mut world, lasting("batch-busy", 6));
    measure_for(&mut world, 32, |player| if player == shell { QUIET } else { BUSY });
    assert!(world.explain(shell).contains("It is idle.") && !world.explain(busy).contains("It is idle."));

    world.players[shell].job.wanted = 0;
    let prod = start(&mut world, lasting("prod", 4));
    world.pass(20.0);
    assert_eq!([shell, busy, prod].map(|job| world.cpus(job)), [6.0, 6.0, 4.0]);
}

#[test]
fn a_budget_that_kills_ends_the_tasks_of_its_group_alone() {
    let budget = "group = 'team'\n[groups.team]\nbudget = { cpus = '400s', per = 'day', then = 'kill' }";
    let mut world = world(&rule("train", budget));
    let [train, other] = ["train", "other"].map(|name| start(&mut world, lasting(name, 8)));
    world.kills_to_lose = 1;
    world.pass(120.0);
    let spent = world.usage["train"].allocated.get(&Name::Cpus);
    assert!((400.0..440.0).contains(&spent), "{spent}");
    assert_eq!((world.cpus(train), world.cpus(other), world.reason(train)), (0.0, 8.0, "over_budget"));
}
