use std::fs;
use std::time::Instant;

use super::*;
use crate::api::By;
use crate::model::{Name, Oversight, Owner, ResourceTime, Usage};

const DAY: f64 = 86_400.0;
const ALWAYS: Range<f64> = 0.0..1.0e11;

fn store(folder: Option<&Path>) -> UsageStore {
    // The tests' clock runs far ahead of the time since the start.
    UsageStore { clock: CautiousClock(Instant::now(), 1.0e11), ..UsageStore::new(folder) }
}

fn account(id: &str, group: &str, oversight: Oversight) -> Arc<Account> {
    let owner = Owner { group: group.into(), user: "ana".into(), oversight, ..Owner::default() };
    Account { framework: id.into(), name: format!("job {id}"), owner }.into()
}

fn posting(account: &Arc<Account>, during: Range<f64>, cpus: f64) -> Posting {
    let allocated = ResourceTime::from_iter([(Name::Cpus, cpus * (during.end - during.start))]);
    Posting {
        account: account.clone(),
        during,
        usage: Usage { allocated, ..Usage::default() },
        is_correction: false,
    }
}

fn cpus(store: &UsageStore, by: By, during: Range<f64>) -> Vec<(String, f64)> {
    let rows = store.read(|database| database.report(by, &during, 2)).unwrap();
    rows.into_iter().map(|row| (row.name, row.usage.allocated.get(&Name::Cpus).round())).collect()
}

fn named<const N: usize>(rows: [(&str, f64); N]) -> Vec<(String, f64)> {
    rows.map(|(name, cpus)| (name.into(), cpus)).into()
}

#[test]
fn a_group_includes_those_below_it_and_marks_what_the_gate_had_no_say_in() {
    let (store, now) = (store(None), 1.8e9);
    store.post(posting(&account("1", "a/x", Oversight::Enforced), now - 10.0..now, 1.0));
    store.post(posting(&account("2", "a/y", Oversight::Bypassing), now - 10.0..now, 2.0));
    store.post(posting(&account("3", "a-b", Oversight::Enforced), now - 10.0..now, 4.0));
    store.post(posting(&account("4", "", Oversight::Observed), now - 10.0..now, 8.0));
    store.save_at(now);
    assert_eq!(
        cpus(&store, By::Group, ALWAYS),
        named([("", 80.0), ("a", 30.0), ("a/x", 10.0), ("a/y", 20.0), ("a-b", 40.0)])
    );
    assert_eq!(cpus(&store, By::Framework, ALWAYS), named([("job 4", 80.0), ("job 3", 40.0)]));
    let user = store.read(|database| database.report(By::User, &ALWAYS, 1)).unwrap().remove(0);
    assert_eq!((user.observed.get(&Name::Cpus), user.bypassing.get(&Name::Cpus)), (80.0, 20.0));
}

#[test]
fn any_stretch_of_steady_use_adds_up_however_it_was_saved_and_rolled_up() {
    let (store, job, mut random) =
        (store(None), account("1", "a", Oversight::Enforced), fastrand::Rng::with_seed(1));
    let (start, mut now) = (1.8e9, 1.8e9);
    for _ in 0..300 {
        let pause = 1.0 + 5.0 * DAY * random.f64().powi(6);
        store.post(posting(&job, now..now + pause, 2.0));
        now += pause;
        store.save_at(now);
        // The first day's bucket is only partly used.
        let from = (now - (now - start) * random.f64().powi(4)).max(start + DAY).min(now);
        let until = if random.bool() { from + (now - from) * random.f64() } else { ALWAYS.end };
        for by in [By::User, By::Framework] {
            let got = cpus(&store, by, from..until).first().map_or(0.0, |(_, cpus)| *cpus);
            assert!((got - 2.0 * (until.min(now) - from)).abs() < 1.0, "{got} in {from}..{until} at {now}");
        }
    }
    assert!(now - start > 100.0 * DAY);
    assert_eq!(cpus(&store, By::User, ALWAYS), named([("ana", (2.0 * (now - start)).round())]));
}

#[test]
fn a_correction_reaches_buckets_that_were_rolled_up_and_a_clock_that_jumps_loses_nothing() {
    let (store, job, now) = (store(None), account("1", "a", Oversight::Enforced), 1.8e9);
    store.post(posting(&job, now - 3.0 * DAY..now, 2.0));
    store.save_at(now);
    store.post(Posting { is_correction: true, ..posting(&job, now - 3.0 * DAY..now, -1.0) });
    store.save_at(now + 90.0 * DAY);
    store.post(posting(&job, now..now + 100.0, 1.0));
    store.save_at(now + 100.0);
    assert_eq!(cpus(&store, By::User, ALWAYS), named([("ana", 3.0 * DAY + 100.0)]));
}

#[test]
fn old_records_go_but_not_because_the_clock_jumps() {
    let (job, now) = (account("1", "a", Oversight::Enforced), unix_time());
    for (store, left) in [(store(None), 0), (UsageStore::new(None), 1)] {
        store.set_retention(Duration::from_secs_f64(40.0 * DAY));
        store.post(posting(&job, now - 10.0..now, 1.0));
        store.save_at(now);
        store.save_at(now + 100.0 * DAY);
        assert_eq!(cpus(&store, By::User, ALWAYS).len(), left);
        assert_eq!(store.read(|database| database.latest_frameworks(9)).unwrap().len(), left);
    }
}

#[test]
fn a_framework_that_has_gone_is_found_by_its_name_or_the_end_of_its_id() {
    let (folder, job) = (tempfile::tempdir().unwrap(), account("abc-0007", "a", Oversight::Enforced));
    let first = store(Some(folder.path()));
    first.note(Event::AccountOpened(job.clone(), 1.8e9));
    first.post(posting(&job, 1.8e9..1.8e9 + 5.0, 2.0));
    first.note(Event::Departed(job.framework.clone(), Departure::NotReturned, 1.8e9 + 5.0));
    first.note(Event::Departed(job.framework.clone(), Departure::Unlisted, 1.8e9 + 7.0));
    first.save_at(1.8e9 + 8.0);
    drop(first);
    for text in ["abc-0007", "job abc-0007", "0007"] {
        let found =
            store(Some(folder.path())).read(|database| database.find_frameworks(text, 9)).unwrap().remove(0);
        assert_eq!(
            (found.last_seen - found.first_seen, found.departure),
            (5.0, Some(Departure::NotReturned))
        );
        assert_eq!((found.owner, found.usage.allocated.get(&Name::Cpus)), (job.owner.clone(), 10.0));
    }
}

#[test]
fn nothing_is_lost_while_the_disk_fails_and_a_damaged_file_is_set_aside() {
    let parent = tempfile::tempdir().unwrap();
    let (folder, now) = (parent.path().join("state"), unix_time());
    let store = store(Some(&folder));
    store.post(posting(&account("1", "a", Oversight::Enforced), now - 10.0..now, 1.0));
    store.save();
    assert!(store.trouble().is_some());
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join(SCHEMA.file), "not a database, but somebody may want it").unwrap();
    store.save();
    assert_eq!((store.trouble(), cpus(&store, By::User, ALWAYS)), (None, named([("ana", 10.0)])));
    assert!(
        fs::read_dir(&folder)
            .unwrap()
            .flatten()
            .any(|file| file.path().to_string_lossy().contains(".damaged-"))
    );
}
