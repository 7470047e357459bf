//! Forecasts from what the engine has recorded, held against what the same cluster does after the change.

use std::collections::BTreeMap;
use std::path::Path;

use super::html::page;
use super::{Error, Forecast, forecast};
use crate::config::{self, Masters};
use crate::engine::scenarios::world::{World, agents, churning};
use crate::model::{Ending, Mark, Name, Quantities, RecordedAgent, Scalar, Span, Subject};
use crate::sim::{Job, Otherwise};
use crate::storage::recording::file::{Header, Recording};

const BY_NAME: &str = "[[frameworks]]\ngroup = '{name}'\n";
const NAMES: [&str; 3] = ["etl", "ml", "<b>web"];

/// Two jobs that always want more, and one that is content with an eighth.
fn busy(config: &str, count: usize, seed: u64) -> World {
    let mut world = World::new(&agents(count, 16.0, 65_536.0), config, seed).with_accounting();
    world.join(churning(Job::greedy(NAMES[0], 2.0, 1024.0), 9.0));
    world.join(churning(Job::greedy(NAMES[1], 4.0, 1024.0), 14.0));
    world.join(churning(Job::greedy(NAMES[2], 1.0, 1024.0).wanting(2 * count as u64), 11.0));
    world.pass(150.0);
    world
}

fn foretell(world: &World, current: &str, proposed: &str, seconds: f64) -> Result<Forecast, Error> {
    let until = world.time();
    let open = |key, since, subject| Span { key, since, until, ending: Ending::Cut, subject };
    let mut spans = BTreeMap::new();
    for (mark, time) in world.marks.iter().cloned() {
        match mark {
            Mark::Begin(key, subject) => {
                spans.entry(key).or_insert(open(key, time, subject.clone())).subject = subject.clone()
            }
            Mark::End(key, ending) => {
                spans.entry(key).and_modify(|span| (span.until, span.ending) = (time, ending));
            }
        }
    }
    let agents = world.cluster.agents.iter().map(|(id, agent)| {
        let agent =
            RecordedAgent { id: id.text(), resources: agent.total.clone(), ..RecordedAgent::default() };
        Subject::Agent(agent.into())
    });
    let lasting = agents.chain([Subject::Policy(String::new())]).map(|subject| open(0, world.epoch, subject));
    let header = Header {
        since: until - seconds,
        until,
        files: vec![("live".into(), current.into())],
        ..Header::default()
    };
    let (config, _) =
        config::read(Path::new("next"), proposed.as_bytes(), Some(&Masters::default())).unwrap();
    forecast(
        Recording { header, spans: lasting.chain(spans.into_values()).collect() },
        config.policy,
        &|_| {},
    )
}

#[test]
fn a_change_of_weights_limits_or_guarantees_comes_true_from_enforcing_and_from_observing() {
    let changes = [
        "[groups.ml]\nweight = 3",
        "[groups.etl]\nlimits.cpus = '15%'",
        "[groups.ml]\nguarantees.cpus = '70%'",
    ];
    // Chance evens out more slowly on a small cluster.
    for (count, seeds) in [(8, 0..4), (40, 1..2), (100, 2..3)] {
        for (change, mode) in changes.iter().flat_map(|change| [(change, "enforce"), (change, "observe")]) {
            let runs = Vec::from_iter(seeds.clone().map(|seed| errors(change, mode, count, seed)));
            println!("figures: {count} {mode} {change:?} {runs:.1?}");
            for (position, name) in NAMES.iter().enumerate() {
                let mean = runs.iter().map(|errors| errors[position].abs()).sum::<f64>() / runs.len() as f64;
                let case = format!("{name} on {count} agents, from {mode} to {change}");
                assert!(mean <= 0.05 * 16.0 * count as f64, "{mean} cpus off: {case}");
            }
        }
    }
}

/// By how many cpus the forecast was above what then happened, for each job.
fn errors(change: &str, mode: &str, count: usize, seed: u64) -> [f64; 3] {
    let current = format!("proxy.mode = '{mode}'\n{BY_NAME}");
    let proposed = format!("{BY_NAME}{change}");
    let mut world = busy(&current, count, seed);
    let told = foretell(&world, &current, &proposed, 120.0).unwrap();
    assert_eq!((told.groups.len(), told.groups[0].name.as_str()), (3, "etl"));
    world.set_policy(&proposed);
    world.pass(30.0);
    world.measure(if count < 40 { 300.0 } else { 120.0 });
    std::array::from_fn(|player| {
        let row = told.groups.iter().find(|row| row.name == NAMES[player]).unwrap();
        row.proposed.mean.get(&Name::Cpus).to_f64() - world.mean(player, &Name::Cpus)
    })
}

#[test]
fn the_same_input_gives_the_same_answer_and_names_stay_text() {
    let world = busy(BY_NAME, 4, 1);
    let proposed = format!("{BY_NAME}[groups.ml]\nweight = 3");
    let [one, other] = [(); 2].map(|()| foretell(&world, BY_NAME, &proposed, 100.0).unwrap());
    assert_eq!(serde_json::json!(one), serde_json::json!(other));
    let page = page(&one, "<i>.toml").unwrap();
    assert!(page.contains("&lt;b&gt;web") && !page.contains("<b>") && !page.contains("<i>"));

    let unchanged = foretell(&world, BY_NAME, BY_NAME, 100.0).unwrap();
    assert!(unchanged.is_trusted && unchanged.groups.iter().all(|row| row.change == 0.0));
    assert!(unchanged.changes.is_empty() && unchanged.listings().is_empty());
    assert!(unchanged.all_clear().is_some() && one.all_clear().is_none());
}

#[test]
fn a_replay_that_is_far_from_the_recording_warns_and_an_empty_one_is_refused() {
    let world = busy(&format!("{BY_NAME}[groups.ml]\nlimits.cpus = 4"), 4, 1);
    let misled = foretell(&world, BY_NAME, BY_NAME, 100.0).unwrap();
    assert!(!misled.is_trusted && misled.warnings[0].starts_with("Do not rely"), "{:?}", misled.warnings);

    let mut idle = World::new(&agents(1, 16.0, 65_536.0), "", 1);
    idle.pass(10.0);
    assert!(matches!(foretell(&idle, "", "", 5.0), Err(Error::NoTasks)));
    assert!(matches!(foretell(&idle, "", "", 0.0), Err(Error::NoData)));
}

#[test]
fn a_job_that_never_got_to_launch_counts_as_held_at_its_groups_limit() {
    let config = "[[frameworks]]\ngroup = 'team/{name}'\n[groups.team]\nlimits.cpus = 8";
    let mut world = World::new(&agents(2, 16.0, 65_536.0), config, 1).with_accounting();
    world.join(Job::greedy("first", 1.0, 1024.0));
    world.pass(20.0);
    let late = world.join(Job::greedy("late", 1.0, 1024.0));
    world.pass(80.0);
    assert!(world.explain(late).contains("only with `preemptible`"), "{}", world.explain(late));
    let told = foretell(&world, config, config, 100.0).unwrap();
    assert!(told.frameworks.iter().all(|row| row.recorded.at_limit_seconds > 75.0));
}

#[test]
fn preemption_that_a_file_would_turn_on_is_counted() {
    let mut world = World::new(&agents(2, 16.0, 65_536.0), BY_NAME, 1).with_accounting();
    world.join(Job::greedy("hog", 1.0, 1024.0));
    world.pass(20.0);
    world.join(Job::greedy("late", 1.0, 1024.0));
    world.pass(80.0);
    let proposed =
        format!("{BY_NAME}preemptible = true\n[groups.late]\nguarantees.cpus = 8\npreempt_after = '5s'");
    let told = foretell(&world, BY_NAME, &proposed, 100.0).unwrap();
    let [hog, late] = &told.groups[..] else { panic!("two groups") };
    assert_eq!((hog.current.preempted, hog.proposed.preempted), (0, 8));
    assert_eq!(late.proposed.peak.get(&Name::Cpus).to_f64(), 8.0);
}

#[test]
fn a_priority_and_a_longest_run_show_in_the_forecast() {
    let world = busy("", 8, 1);
    let cpus = |proposed: &str| {
        let told =
            foretell(&world, "", &format!("[[frameworks]]\nmatch.name = 'etl'\n{proposed}"), 120.0).unwrap();
        let etl = told.frameworks.iter().find(|row| row.name == "etl").unwrap();
        etl.proposed.mean.get(&Name::Cpus).to_f64() / etl.current.mean.get(&Name::Cpus).to_f64()
    };
    assert!(cpus("priority = 1") > 1.6, "{}", cpus("priority = 1"));
    assert!(cpus("max_run_time = '50s'") < 0.5, "{}", cpus("max_run_time = '50s'"));
}

#[test]
fn the_page_leads_with_what_changes_and_who_loses_gpus_though_there_are_no_groups() {
    let agent = Quantities::from([("cpus", 16.0), ("mem", 65_536.0), ("gpus", 4.0)]);
    let mut world = World::new(&[agent.clone(), agent], "", 1).with_accounting();
    for name in ["vision", "speech"] {
        let mut job = churning(Job::greedy(name, 0.1, 64.0), 10.0);
        job.shape.set(&Name::Gpus, Scalar::ONE);
        job.info.takes_gpus = true;
        world.join(job);
    }
    world.pass(150.0);
    let told = foretell(&world, "", "[[frameworks]]\nmatch.name = 'vision'\nlimits.gpus = 1", 120.0).unwrap();
    assert_eq!(told.changes, [r#"added Frameworks where name is "vision": limits gpus 1"#]);
    let listings = told.listings();
    let names = listings
        .iter()
        .flat_map(|listing| listing.effects.iter().map(|effect| (listing.title, effect.row.name.as_str())));
    assert_eq!(
        Vec::from_iter(names),
        [("Frameworks that lose", "vision"), ("Frameworks that gain", "speech")]
    );
    assert!(listings[0].effects[0].phrases[0].starts_with("gpus "));

    let page = page(&told, "next.toml").unwrap();
    let order = ["limits gpus 1", "<bdi>vision", "<p>gpus ", "<bdi>speech", "gpus over time", "Mean gpus"];
    assert!(order.map(|text| page.find(text).expect(text)).is_sorted() && !page.contains("(none)"), "{page}");
}

#[test]
fn what_pack_would_gain_shows_in_the_forecast() {
    let cluster = [agents(20, 32.0, 32_768.0), agents(20, 8.0, 131_072.0)].concat();
    let observing = "proxy.mode = 'observe'";
    for seed in 1..4 {
        let mut world = World::new(&cluster, observing, seed).with_accounting();
        world.join(churning(Job::greedy("wide", 2.0, 2048.0), 16.0));
        world.join(churning(Job::greedy("deep", 1.0, 16_384.0), 16.0));
        world.pass(200.0);
        let told = foretell(&world, observing, "sharing.pack = true", 150.0).unwrap();
        let cpus = |of: &Quantities| of.get(&Name::Cpus).to_f64();
        let current: f64 = told.frameworks.iter().map(|row| cpus(&row.current.mean)).sum();
        let proposed: f64 = told.frameworks.iter().map(|row| cpus(&row.proposed.mean)).sum();
        assert!(proposed > current && proposed > 0.95 * 800.0, "seed {seed}: {proposed} for {current}");
    }
}

#[test]
fn a_hoarder_is_given_no_work_and_keeps_offers_from_others_until_the_gate_enforces() {
    let observing = "proxy.mode = 'observe'";
    for (current, left_free, tasks) in
        [(observing, 0, 0), (observing, 24, 0), (observing, 24, 8), ("", 24, 0)]
    {
        let mut world = World::new(&agents(8, 8.0, 65_536.0), current, 1).with_accounting();
        let etl = world.join(churning(Job::greedy("etl", 1.0, 1024.0).wanting(64 - left_free), 9.0));
        world.pass(3.0);
        let hoarder = Job::greedy("hoarder", 1.0, 1024.0).wanting(tasks);
        world.join(Job { otherwise: Otherwise::Hoard, ..hoarder });
        world.pass(3.0);
        world.players[etl].job.wanted = u64::MAX;
        world.pass(200.0);
        let told = foretell(&world, current, "", 150.0).unwrap();
        let proposed = |name| {
            let row = told.frameworks.iter().find(|row| row.name == name).unwrap();
            row.proposed.mean.get(&Name::Cpus).to_f64()
        };
        let warnings = told.warnings.join(" ");
        assert!(told.is_trusted && !warnings.contains("hoarder"), "{warnings}");
        assert_eq!(proposed("hoarder").round(), tasks as f64);

        world.set_policy("");
        world.pass(30.0);
        world.measure(100.0);
        let real = world.mean(etl, &Name::Cpus);
        assert!((proposed("etl") - real).abs() < 0.1 * 64.0, "{} for {real}", proposed("etl"));
    }
}
