use std::fs;
use std::ops::Range;

use super::*;
use crate::api::By;
use crate::model::{Account, Departure, Name, Oversight, Owner, Posting, ResourceTime, Usage};
use crate::policy::budget;

const DAY: f64 = 86_400.0;
const START: f64 = 1.8e9;
const ALWAYS: Range<f64> = 0.0..1.0e11;

fn store(folder: Option<&Path>) -> UsageStore {
    UsageStore { aging: Aging::at_any_pace(), ..UsageStore::open(folder) }
}

fn account(id: &str, group: &str, oversight: Oversight) -> Arc<Account> {
    let owner = Owner { group: group.into(), user: "ana".into(), oversight, ..Owner::default() };
    Account { framework: id.into(), name: format!("job {id}"), owner }.into()
}

fn job() -> Arc<Account> {
    account("1", "a", Oversight::Enforced)
}

fn posting(account: &Arc<Account>, during: Range<f64>, cpus: f64) -> Posting {
    let allocated = ResourceTime::from_iter([(Name::Cpus, cpus * (during.end - during.start))]);
    Posting {
        portions: Vec::new(),
        account: account.clone(),
        during,
        usage: Usage { allocated, ..Usage::default() },
        is_correction: cpus < 0.0,
    }
}

fn batch(during: Range<f64>, postings: impl IntoIterator<Item = Posting>) -> Batch {
    let mut entries = Entries::default();
    postings.into_iter().for_each(|posting| entries.post(posting));
    let checkpoint =
        Checkpoint { time: during.end, terms: vec![("gate".into(), START)], ..Checkpoint::default() };
    Batch { since: during.start, entries, checkpoint: checkpoint.into() }
}

/// Saves that the job had so many cpus all through the stretch.
fn run(store: &UsageStore, during: Range<f64>, cpus: f64) {
    store.add(batch(during.clone(), [posting(&job(), during, cpus)]));
    store.save();
}

fn rows(store: &UsageStore, by: By, during: Range<f64>, is_flat: bool) -> Vec<Row> {
    let grouping = if is_flat { Grouping::Flat } else { Grouping::Tree };
    store.report(&Selection { during, grouping, ..the_two_largest(by) }).unwrap()
}

fn the_two_largest(by: By) -> Selection {
    Selection {
        by,
        during: ALWAYS,
        most: 2,
        resource: Name::Cpus,
        grouping: Grouping::Tree,
        words: [].into(),
    }
}

fn named(rows: Vec<Row>) -> Vec<String> {
    let total = |row: &Row| if row.is_total { " in all" } else { "" };
    rows.iter()
        .map(|row| format!("{} {:.0}{}", row.name, row.usage.allocated.get(&Name::Cpus), total(row)))
        .collect()
}

/// It is the same by owner and by framework.
fn cpus(store: &UsageStore, during: Range<f64>) -> f64 {
    let [of_user, of_job] = [By::User, By::Framework].map(|by| {
        rows(store, by, during.clone(), false)
            .iter()
            .map(|row| row.usage.allocated.get(&Name::Cpus))
            .sum::<f64>()
    });
    assert!((of_user - of_job).abs() < 0.01, "{of_user} and {of_job}");
    of_user.round()
}

fn missing(store: &UsageStore, now: f64) -> Vec<Range<f64>> {
    let holes = store.coverage(&ALWAYS, now).unwrap().missing;
    holes.into_iter().map(|Missing { during, .. }| during.start - START..during.end - START).collect()
}

/// Returns how many pages it took.
fn copy(from: &UsageStore, to: &UsageStore) -> usize {
    let mut pages = 0;
    for first in from.editions().unwrap().news_for(&to.editions().unwrap()) {
        let mut next = Some(first);
        while let Some(request) = next {
            let page = from.read_page(request).unwrap().unwrap();
            next = page.next();
            assert!(to.write_page(page).unwrap());
            pages += 1;
        }
    }
    pages
}

#[test]
fn a_group_includes_those_below_it_unless_rows_are_to_add_up() {
    let store = store(None);
    let during = START..START + 10.0;
    let postings = [
        posting(&account("1", "a/x", Oversight::Enforced), during.clone(), 1.0),
        posting(&account("2", "a", Oversight::Bypassing), during.clone(), 2.0),
        posting(&account("3", "a-b", Oversight::Enforced), during.clone(), 4.0),
        posting(&account("4", "", Oversight::Observed), during.clone(), 8.0),
    ];
    store.add(batch(during, postings));
    store.save();
    assert_eq!(named(rows(&store, By::Group, ALWAYS, false)), [" 80", "a 30 in all", "a/x 10", "a-b 40"]);
    assert_eq!(named(rows(&store, By::Group, ALWAYS, true)), [" 80", "a 20", "a/x 10", "a-b 40"]);
    assert_eq!(named(rows(&store, By::Framework, ALWAYS, false)), ["job 4 80", "job 3 40"]);
    let user = rows(&store, By::User, ALWAYS, false).remove(0);
    assert_eq!((user.observed.get(&Name::Cpus), user.bypassing.get(&Name::Cpus)), (80.0, 20.0));
}

#[test]
fn any_stretch_of_steady_use_adds_up_at_both_gates_whichever_was_active() {
    let gates = [store(None), store(None)];
    let mut random = fastrand::Rng::with_seed(1);
    let mut now = START;
    let mut active = 0;
    for _ in 0..200 {
        let pause = 1.0 + 5.0 * DAY * random.f64().powi(6);
        run(&gates[active], now..now + pause, 2.0);
        now += pause;
        copy(&gates[active], &gates[1 - active]);
        // The first day's bucket is only partly used.
        let from = (now - (now - START) * random.f64().powi(4)).max(START + DAY).min(now);
        let until = if random.bool() { from + (now - from) * random.f64() } else { ALWAYS.end };
        let [one, other] = gates.each_ref().map(|gate| cpus(gate, from..until));
        assert_eq!(one, other);
        // A bucket that a takeover has cut counts in proportion in both books.
        let slack = if now < START + 50.0 * DAY { 1.0 } else { 4.0 * DAY };
        assert!((one - 2.0 * (until.min(now) - from)).abs() <= slack, "{one} in {from}..{until} at {now}");
        active ^= usize::from(now > START + 50.0 * DAY && random.u8(..10) == 0);
    }
    assert!(now - START > 100.0 * DAY);
    for gate in &gates {
        assert_eq!(cpus(gate, ALWAYS), (2.0 * (now - START)).round());
        assert_eq!(missing(gate, now), []);
        let record = gate.latest_frameworks(9).unwrap().remove(0);
        assert_eq!(
            (record.first_seen, record.usage.allocated.get(&Name::Cpus).round()),
            (START, cpus(gate, ALWAYS))
        );
    }
}

#[test]
fn a_stretch_is_missing_until_some_gate_brings_it_and_a_lost_disk_is_made_up_for() {
    let first = store(None);
    let second = store(None);
    let third = store(None);
    run(&first, START..START + 4000.0, 1.0);
    copy(&first, &second);
    run(&first, START + 4000.0..START + 4100.0, 1.0);
    run(&second, START + 4100.0..START + 4200.0, 1.0);
    let hole = Missing { during: START + 4000.0..START + 4100.0, gate: Some("gate".into()) };
    assert_eq!(second.coverage(&ALWAYS, START + 4200.0).unwrap().missing, [hole]);
    let recorded = |during| second.coverage(&ALWAYS, START + 4200.0).unwrap().recorded_seconds(during);
    assert_eq!([START - 900.0..START + 10.0, START + 3990.0..START + 4120.0].map(recorded), [10.0, 30.0]);
    assert_eq!(copy(&first, &second), 1);
    assert_eq!((missing(&second, START + 4200.0), cpus(&second, ALWAYS)), (vec![], 4200.0));

    second
        .add(batch(START + 4200.0..START + 4300.0, [posting(&job(), START + 4000.0..START + 4100.0, -1.0)]));
    second.save();
    assert!(copy(&second, &third) > 2);
    assert_eq!(cpus(&third, ALWAYS), 4100.0);
    assert_eq!(missing(&third, START + 4400.0), vec![4300.0..4400.0]);
    assert_eq!(copy(&second, &third) + copy(&third, &second), 0);
}

#[test]
fn a_search_or_another_resource_finds_what_a_cut_list_lacks_and_a_group_can_be_looked_into() {
    let store = store(None);
    let during = START..START + 10.0;
    let jobs = [("1", "a/x/deep", 4.0), ("2", "a/y", 3.0), ("3", "a", 2.0), ("Small", "ab", 1.0)];
    let mut postings =
        jobs.map(|(id, group, cpus)| posting(&account(id, group, Oversight::Enforced), during.clone(), cpus));
    postings[3].usage.allocated += &ResourceTime::from_iter([(Name::Gpus, 5.0)]);
    store.add(batch(during, postings));
    store.save();
    let report = |selection| named(store.report(&selection).unwrap());
    let [frameworks, groups] = [By::Framework, By::Group].map(the_two_largest);

    assert_eq!(report(frameworks.clone()), ["job 1 40", "job 2 30"]);
    let words = ["small", "job"].map(String::from).into();
    assert_eq!(report(Selection { words, ..frameworks.clone() }), ["job Small 10"]);
    assert_eq!(report(Selection { resource: Name::Gpus, ..frameworks })[0], "job Small 10");
    let words = ["x".into()].into();
    assert_eq!(report(Selection { words, ..groups.clone() }), ["a/x 40 in all", "a/x/deep 40"]);

    let within =
        |group: &str| report(Selection { grouping: Grouping::Within(group.into()), ..groups.clone() });
    assert_eq!(within(""), ["a 90", "ab 10"]);
    assert_eq!(within("a"), ["a 20", "a/x 40", "a/y 30"]);
}

#[test]
fn a_month_is_exact_in_its_zone_when_only_days_are_left() {
    for zone in ["Europe/Berlin", "Asia/Kathmandu", "America/Los_Angeles", "UTC"] {
        let zone = TimeZone::get(zone).unwrap();
        let standby = store(None);
        let store = store(None);
        store.configure(Settings { retention: NEVER, zone: zone.clone() });
        let march = budget::month("2027-03", &zone).unwrap();
        let mut now = march.start - DAY;
        while now < march.end + 50.0 * DAY {
            let is_near = [march.start, march.end].iter().any(|edge| (edge - now).abs() <= DAY);
            let next = now + if is_near { 3600.0 } else { 23.0 * 3600.0 };
            run(&store, now..next, if march.contains(&now) { 1.0 } else { 100.0 });
            now = next;
        }
        copy(&store, &standby);
        for gate in [&store, &standby] {
            assert_eq!(cpus(gate, march.clone()), march.end - march.start, "{zone:?}");
        }
    }
}

#[test]
fn a_correction_reaches_buckets_that_were_rolled_up_and_a_clock_that_jumps_loses_nothing() {
    let store = store(None);
    let now = START + 3.0 * DAY;
    run(&store, START..now, 2.0);
    store.add(batch(now..now + 90.0 * DAY, [posting(&job(), START..now, -1.0)]));
    store.save();
    run(&store, now..now + 100.0, 1.0);
    assert_eq!(cpus(&store, ALWAYS), 3.0 * DAY + 100.0);
}

#[test]
fn old_records_go_only_as_time_really_passes() {
    for (store, left) in [(store(None), 0.0), (UsageStore::open(None), 10.0)] {
        store.configure(Settings { retention: Duration::from_secs_f64(40.0 * DAY), zone: TimeZone::UTC });
        run(&store, START..START + 10.0, 1.0);
        store.add(batch(START + 10.0..START + 100.0 * DAY, []));
        store.save();
        assert_eq!(cpus(&store, ALWAYS), left);
        assert_eq!(store.latest_frameworks(9).unwrap().is_empty(), left == 0.0);
    }
}

#[test]
fn a_framework_that_has_gone_is_found_by_its_name_or_the_end_of_its_id() {
    let folder = tempfile::tempdir().unwrap();
    let job = account("abc-0007", "a", Oversight::Enforced);
    let mut life = batch(START..START + 8.0, [posting(&job, START..START + 5.0, 2.0)]);
    life.entries.note(Event::AccountOpened(job.clone(), START));
    life.entries.note(Event::Departed(job.framework.clone(), Departure::NotReturned, START + 5.0));
    life.entries.note(Event::Departed(job.framework.clone(), Departure::Unlisted, START + 7.0));
    let first = store(Some(folder.path()));
    first.add(life);
    let checkpoint = first.save();
    drop(first);
    let second = store(Some(folder.path()));
    assert_eq!(second.last_checkpoint(), checkpoint);
    for text in ["abc-0007", "job abc-0007", "0007"] {
        let found = second.find_frameworks(text, 9).unwrap().remove(0);
        assert_eq!(
            (found.last_seen - found.first_seen, found.departure),
            (5.0, Some(Departure::NotReturned))
        );
        assert_eq!((found.owner, found.usage.allocated.get(&Name::Cpus)), (job.owner.clone(), 10.0));
    }
}

#[test]
fn nothing_is_lost_while_the_disk_fails_and_what_a_damaged_file_had_is_missing() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("state");
    let store = store(Some(&folder));
    run(&store, START + 50.0..START + 60.0, 1.0);
    run(&store, START + 60.0..START + 70.0, 1.0);
    assert!(store.trouble().is_some());
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join(SCHEMA.file), "not a database, but somebody may want it").unwrap();
    store.save();
    assert_eq!((store.trouble(), cpus(&store, ALWAYS)), (None, 20.0));
    assert_eq!(missing(&store, START + 70.0), vec![0.0..50.0]);
    assert!(
        fs::read_dir(&folder)
            .unwrap()
            .flatten()
            .any(|file| file.path().to_string_lossy().contains(".damaged-"))
    );
}

#[test]
fn a_file_of_release_3d0a099_opens_whole_and_is_copied_and_carried_on() {
    let folder = tempfile::tempdir().unwrap();
    let old = rusqlite::Connection::open(folder.path().join(SCHEMA.file)).unwrap();
    old.execute_batch(include_str!("../../../tests/stored/usage/format1_3d0a099.sql")).unwrap();
    let until: f64 = old.query_one("SELECT until FROM extent", [], |row| row.get(0)).unwrap();
    drop(old);
    let gate = store(Some(folder.path()));
    let standby = store(None);
    copy(&gate, &standby);
    run(&gate, until..until + 10.0, 1.0);
    copy(&gate, &standby);
    for store in [&gate, &standby] {
        assert_eq!(named(rows(store, By::Group, ALWAYS, false)), [" 0", "a 10", "team 102"]);
        assert_eq!(store.latest_frameworks(9).unwrap().len(), 3);
        assert_eq!(missing(store, until + 10.0), []);
    }
}

#[test]
fn a_term_that_release_3d0a099_left_to_another_gate_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    let old = rusqlite::Connection::open(folder.path().join(SCHEMA.file)).unwrap();
    old.execute_batch(include_str!("../../../tests/stored/usage/format1_3d0a099.sql")).unwrap();
    old.execute("INSERT INTO gaps SELECT since - 900, since - 20, 'other' FROM extent", []).unwrap();
    let until: f64 = old.query_one("SELECT until FROM extent", [], |row| row.get(0)).unwrap();
    let holes = store(Some(folder.path())).coverage(&ALWAYS, until).unwrap().missing;
    let [Missing { during, gate }] = &holes[..] else { panic!("{holes:?}") };
    assert_eq!(((during.end - during.start).round(), gate.as_deref()), (880.0, Some("other")));
}

#[test]
fn use_that_has_waited_for_the_disk_keeps_its_time() {
    let store = store(None);
    for (step, cpus) in [100.0, 100.0, 1.0, 1.0].into_iter().enumerate() {
        let since = START + 450.0 * step as f64;
        store.add(batch(since..since + 450.0, [posting(&job(), since..since + 450.0, cpus)]));
    }
    store.save();
    assert_eq!(cpus(&store, START + 900.0..START + 1800.0), 900.0);
}
