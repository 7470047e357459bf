//! Unequal agents and unequal tasks: what is stranded, and what `pack` does about it.

use super::world::{ALONE, World, agents, churning, rule};
use crate::engine::Spare;
use crate::model::{Name, Quantities};
use crate::sim::Job;

pub(super) const PACK: &str = "sharing.pack = true\n";
const SEEDS: u64 = 3;

/// First come the agents with many cpus, and then those with much memory.
fn unequal(each: usize, config: &str, seed: u64) -> World {
    World::new(&[agents(each, 32.0, 32_768.0), agents(each, 8.0, 131_072.0)].concat(), config, seed)
}

fn wide() -> Job {
    Job::greedy("wide", 2.0, 2048.0)
}

fn deep() -> Job {
    Job::greedy("deep", 1.0, 16_384.0)
}

/// The part of the cpus that the wide job has, and of the memory that the deep one has. Both can be 0.8.
fn shares_of_opposites(each: usize, config: &str, seed: u64) -> [f64; 2] {
    let mut world = unequal(each, config, seed);
    let [wide, deep] = [wide(), deep()].map(|job| world.join(churning(job, 16.0)));
    world.pass(45.0);
    world.measure(25.0);
    let part = |player, name| world.mean(player, name) / world.cluster.total.get(name).to_f64();
    [part(wide, &Name::Cpus), part(deep, &Name::Mem)]
}

fn empty_agents(world: &World) -> usize {
    world.cluster.agents.keys().filter(|id| world.cluster.tasks_on(id).is_empty()).count()
}

fn spare(world: &World) -> Spare {
    let engine = world.front.engine.inspect();
    let mut spare = Spare::default();
    while engine.add_spare(&mut spare, &engine.needs()) {}
    spare
}

fn unplaced(world: &World) -> Vec<(String, Quantities)> {
    let statuses = world.front.engine.inspect().frameworks(None).into_iter();
    statuses.filter_map(|status| Some((status.info.name, status.unplaced?))).collect()
}

#[test]
fn opposite_shapes_fill_the_cluster_and_with_no_key_do_no_worse_than_alone() {
    // On few agents, one or two tasks that have just ended put a job well behind its rival.
    for (seed, each) in (0..).zip([20, 20, 4, 4, 4, 2]) {
        let [alone, plain, packed] = [ALONE, "", PACK].map(|config| shares_of_opposites(each, config, seed));
        assert!(packed.iter().all(|share| *share >= 0.95 * 0.8), "seed {seed}: {packed:?}");
        assert!(plain[0] + plain[1] >= alone[0] + alone[1], "seed {seed}: {plain:?} for {alone:?}");
    }
}

#[test]
fn a_weight_holds_where_it_takes_agents_that_suit_badly() {
    let [wide, deep] = shares_of_opposites(20, &format!("{PACK}{}", rule("deep", "weight = 2")), 1);
    assert!((1.8..2.2).contains(&(deep / wide)), "{wide} {deep}");
}

#[test]
fn offers_that_arrive_together_come_best_fit_first() {
    for seed in 0..SEEDS {
        let mut world = unequal(4, &rule("wide", "min_offer = { cpus = 2, mem = 2048 }"), seed);
        world.join(wide().wanting(48));
        world.pass(3.0);
        let deep = world.join(deep().wanting(32));
        world.pass(5.0);
        assert_eq!(world.cpus(deep), 32.0, "seed {seed}");
    }
}

/// `TIMES=4 cargo test --lib a_third_of_the_load -- --nocapture` prints the figures in docs/performance.md.
#[test]
fn at_a_third_of_the_load_nine_tenths_of_the_agents_that_could_be_empty_are() {
    let times: usize = std::env::var("TIMES").map_or(1, |times| times.parse().unwrap());
    let wanted = 84.0 * times as f64;
    let mut empty = 0.0;
    for seed in 0..SEEDS {
        let mut world = World::new(&agents(30 * times, 8.0, 32_768.0), PACK, seed);
        let job = |number: u64| churning(Job::greedy("job", 2.0, 1024.0).wanting(3 + number % 2), 8.0);
        let jobs = Vec::from_iter((0..12 * times as u64).map(|number| world.join(job(number))));
        world.pass(25.0);
        world.measure(20.0);
        let cpus: f64 = jobs.iter().map(|job| world.mean(*job, &Name::Cpus)).sum();
        println!("figures: work {:.3}", cpus / wanted);
        assert!(cpus >= 0.9 * wanted, "seed {seed}: {cpus}");
        for _ in 0..20 {
            world.pass(1.0);
            empty += empty_agents(&world) as f64 / 20.0 / SEEDS as f64;
        }
    }
    println!("figures: empty {empty:.1}");
    assert!(empty >= 0.9 * 19.0 * times as f64, "{empty}");
}

#[test]
fn a_job_that_needs_a_certain_host_or_one_task_on_each_still_gets_them() {
    for seed in 0..SEEDS {
        let mut world = World::new(&agents(30, 8.0, 32_768.0), PACK, seed);
        world.join(churning(Job::greedy("other", 1.0, 256.0).wanting(20), 8.0));
        world.pass(10.0);
        let choosy =
            world.join(Job { hosts: vec!["agent29".into()], ..Job::greedy("choosy", 1.0, 256.0).wanting(1) });
        assert!(world.wait(8.0, |world| world.cpus(choosy) == 1.0).is_some(), "seed {seed}");
        let daemon = world.join(Job { covered: Some([].into()), ..Job::greedy("daemon", 1.0, 256.0) });
        assert!(
            world.wait(20.0, |world| world.cpus(daemon) == 30.0).is_some(),
            "seed {seed}: {}",
            world.cpus(daemon)
        );
    }
}

#[test]
fn a_job_whose_short_tasks_need_an_empty_host_is_not_kept_from_it_for_long() {
    let work = |config: &str, seed: u64| {
        let mut world = World::new(&agents(30, 8.0, 32_768.0), config, seed);
        world.join(churning(Job::greedy("other", 1.0, 256.0).wanting(20), 8.0));
        world.pass(10.0);
        let choosy = Job { hosts: vec!["agent29".into()], ..Job::greedy("choosy", 1.0, 256.0).wanting(1) };
        let choosy = world.join(churning(choosy, 8.0));
        world.measure(110.0);
        world.mean(choosy, &Name::Cpus)
    };
    let [plain, packed] = ["", PACK].map(|config| (0..6).map(|seed| work(config, seed)).sum::<f64>());
    assert!(packed >= 0.9 * plain, "{packed} for {plain}");
}

#[test]
fn a_greedy_job_still_fills_an_empty_cluster_at_once() {
    let mut world = World::new(&agents(200, 8.0, 32_768.0), PACK, 1);
    let job = world.join(Job::greedy("job", 1.0, 256.0));
    assert!(world.wait(2.0, |world| world.cpus(job) == 1600.0).is_some(), "{}", world.cpus(job));
}

#[test]
fn what_is_stranded_is_counted_and_explained() {
    let mut world = unequal(2, &rule("deep", "min_offer = { cpus = 1, mem = 16384 }"), 1);
    world.join(Job { hosts: vec!["agent2".into(), "agent3".into()], ..wide().wanting(8) });
    world.pass(8.0);
    assert_eq!((spare(&world).empty.len(), unplaced(&world)), (2, Vec::new()));

    let deep = world.join(deep());
    world.pass(20.0);
    let stranded = spare(&world).stranded;
    assert_eq!([Name::Cpus, Name::Mem].map(|name| stranded.get(&name).to_f64()), [60.0, 245_760.0]);
    let said = world.explain(deep);
    assert_eq!(world.reason(deep), "fragmented");
    assert!(said.contains("It lacks cpus on 2, and mem on 2. The tasks of \"wide\""), "{said}");
    assert_eq!(unplaced(&world), [("deep".into(), world.players[deep].job.shape.clone())]);
}

#[test]
fn a_wait_at_a_limit_asks_for_no_agent() {
    let mut world = World::new(&agents(1, 8.0, 32_768.0), &rule("capped", "limits.cpus = 4"), 1);
    for name in ["capped", "greedy"] {
        world.join(Job::greedy(name, 1.0, 256.0));
        world.pass(10.0);
    }
    assert_eq!(Vec::from_iter(unplaced(&world).into_iter().map(|(name, _)| name)), ["greedy"]);
}

#[test]
fn a_capped_job_with_one_small_task_for_each_of_many_hosts_soon_has_them() {
    let mut world =
        World::new(&agents(500, 16.0, 65_536.0), &format!("{PACK}{}", rule("daemon", "limits.cpus = 60")), 1);
    let daemon = world.join(Job { covered: Some([].into()), ..Job::greedy("daemon", 0.1, 64.0) });
    assert!(world.wait(5.0, |world| world.cpus(daemon) == 50.0).is_some(), "{}", world.cpus(daemon));
}
