use std::fs;
use std::sync::Arc;

use super::*;
use crate::model::{
    Allocation, Balance, Checkpoint, Command, DriverRecord, Entry, JobRecord, Launched, Lease, Mode, Name,
    Oversight, Payer, Process, Reservation, Resource, ResourceTime, Scalar, Unchecked, Way,
};

fn open(folder: &Path) -> Result<(Store, Vec<(FrameworkId, StateRecord)>), Error> {
    let store = Store::open(folder)?;
    let records = store.records();
    Ok((store, records))
}

fn records() -> Vec<(FrameworkId, StateRecord)> {
    let labels = vec![("k'; --".into(), "v\"".into())];
    let reservation =
        Some(Arc::new(Reservation { role: "web".into(), principal: Some("ana".into()), labels }));
    let cpus = Resource { reservation, ..Resource::unreserved(Name::Cpus, Scalar::from_f64(0.1)) };
    let volume = Resource { volume: Some("data".into()), ..Resource::unreserved(Name::Disk, Scalar::ONE) };
    let framework = FrameworkId::from(&b"not \xff utf-8"[..]);
    let command =
        Command { line: "run".into(), environment: vec![("A".into(), "b".into())], labels: Vec::new() };
    let launched = Some(Arc::new(Launched { agent: "agent".into(), time: 1e9, command }));
    let entry = Entry {
        id: 7,
        time: 1e9,
        last_time: 2e9,
        count: 3,
        framework: Some("id".into()),
        name: None,
        reason: "hoarding".into(),
        action: "take back".into(),
        observed: true,
        actor: None,
    };
    let way = Way { host: [10, 0, 0, 1].into(), gate: ([10, 0, 0, 2], 5055).into() };
    let of_gate = [StateRecord::Switch(Some(Mode::Observe)), StateRecord::Entry(7, Some(entry.into()))];
    let records = [
        StateRecord::Strikes(3),
        StateRecord::Reservations("agent".into(), vec![cpus, volume]),
        StateRecord::Lease(Some(Lease { way: Some(way), ..Lease::new(5.0, 60.0) })),
        StateRecord::Driver(Some(DriverRecord {
            pid: "s@10.0.0.1:7".into(),
            peer: "10.0.0.1".into(),
            signer: "master@10.0.0.2:5055".into(),
            principal: Some("ana".into()),
            subscribe: vec![0x10, 1],
            socket: Some("boot/7".into()),
        })),
        StateRecord::DriverOffer("o".into(), true),
        StateRecord::DriverTask("t".into(), Some("agent".into())),
        StateRecord::HeldTask("t".into(), Some("agent".into())),
        StateRecord::Pause(Some(2e9)),
        StateRecord::Command(Process::Task("t".into()), launched.clone()),
        StateRecord::Command(Process::Executor("agent".into(), "e".into()), launched),
    ];
    let of_gate = of_gate.map(|record| (FrameworkId::default(), record));
    of_gate.into_iter().chain(records.map(|record| (framework.clone(), record))).collect()
}

fn checkpoint(jobs: usize) -> Checkpoint {
    let time = ResourceTime::from_iter([(Name::Cpus, 2.5), ("licences".into(), 7.0)]);
    let unchecked = Unchecked { metered: time.clone(), metered_seconds: 3.0, unmetered_seconds: 0.5 };
    let balance = Balance { past: time.clone(), spent: [ResourceTime::default(), time.clone(), time] };
    let job = |number| Payer::Job { group: "team".into(), user: "ana".into(), name: format!("job {number}") };
    let payers = (0..jobs).map(job).chain([Payer::Group("team".into())]);
    let mut amounts: crate::model::Quantities = [("cpus", 4.0)].into();
    amounts.set(&Name::Tasks, Scalar::ONE);
    Checkpoint {
        time: 1e9,
        periods: [1.0..2.0, 3.0..4.0, 5.0..6.0],
        balances: payers.map(|payer| (payer, balance.clone())).collect(),
        allocations: vec![Allocation {
            framework: "job".into(),
            oversight: Oversight::Bypassing,
            amounts,
            unchecked,
        }],
        terms: vec![("10.0.0.2:5055".into(), 9e8)],
        boot: Some(crate::model::Boot { id: "b".into(), time: 8e8 }),
    }
}

#[test]
fn a_checkpoint_comes_back_and_one_that_is_too_large_keeps_its_groups() {
    let folder = tempfile::tempdir().unwrap();
    let record = StateRecord::Checkpoint(Some(checkpoint(1).into()));
    open(folder.path()).unwrap().0.persist(FrameworkId::default(), record.clone());
    assert_eq!(open(folder.path()).unwrap().1, [(FrameworkId::default(), record)]);

    let mut stored = checkpoint::Stored::new(&checkpoint(1000));
    stored.shrink_to(5000);
    assert!(prost::Message::encoded_len(&stored) <= 5000);
    assert_eq!(stored.into_checkpoint().balances[0].0, Payer::Group("team".into()));
}

fn persist_all(store: &Store) {
    records().into_iter().for_each(|(framework, record)| store.persist(framework, record));
}

#[test]
fn memos_come_back_and_newer_ones_replace_them() {
    let folder = tempfile::tempdir().unwrap();
    persist_all(&open(folder.path()).unwrap().0);
    let (store, found) = open(folder.path()).unwrap();
    assert_eq!(found, records());
    found.into_iter().for_each(|(framework, record)| store.persist(framework, record.key().blank()));
    drop(store);
    assert_eq!(open(folder.path()).unwrap().1, []);
}

#[tokio::test]
async fn what_is_committed_survives_a_crash() {
    let folder = tempfile::tempdir().unwrap();
    let copy = tempfile::tempdir().unwrap();
    let (store, _) = open(folder.path()).unwrap();
    persist_all(&store);
    store.commit().await;
    for file in fs::read_dir(folder.path()).unwrap().flatten() {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    assert_eq!(open(copy.path()).unwrap().1, records());
}

fn opened_from(statements: &[&str]) -> Vec<(FrameworkId, StateRecord)> {
    let folder = tempfile::tempdir().unwrap();
    let file = rusqlite::Connection::open(folder.path().join(database::FILE)).unwrap();
    file.execute_batch(&statements.concat()).unwrap();
    open(folder.path()).unwrap().1
}

const FORMAT_1: &str = concat!(
    include_str!("migrations/format1.sql"),
    include_str!("../../../tests/stored/state/format1_sample.sql")
);

#[test]
fn a_file_of_format_1_opens_whole() {
    let mut expected = records();
    expected.retain(|(_, record)| !matches!(record, StateRecord::HeldTask(..)));
    for (_, record) in &mut expected {
        match record {
            StateRecord::Lease(Some(lease)) => lease.way = None,
            StateRecord::Driver(Some(driver)) => driver.socket = None,
            _ => {}
        }
    }
    assert_eq!(opened_from(&[FORMAT_1]), expected);
}

#[test]
fn a_file_that_the_first_release_wrote_opens_whole() {
    let found = opened_from(&[include_str!("../../../tests/stored/state/format1_b4f3c99.sql")]);
    let count = |is_it: fn(&StateRecord) -> bool| found.iter().filter(|(_, record)| is_it(record)).count();
    let rows = |table: &str| {
        include_str!("../../../tests/stored/state/format1_b4f3c99.sql")
            .matches(&format!("INSERT INTO \"{table}\""))
            .count()
    };
    assert_eq!(count(|record| matches!(record, StateRecord::Entry(..))), rows("decisions"));
    assert_eq!(count(|record| matches!(record, StateRecord::Lease(_))), rows("leases"));
    assert_eq!(count(|record| matches!(record, StateRecord::Command(..))), rows("commands"));
    assert_eq!(count(|record| matches!(record, StateRecord::Pause(_) | StateRecord::Switch(_))), 2);
}

#[test]
fn a_migration_that_fails_leaves_the_file_as_it_was() {
    let mut file = rusqlite::Connection::open_in_memory().unwrap();
    file.execute_batch(FORMAT_1).unwrap();
    assert!(
        sqlite::migrate(&mut file, Path::new("f"), &["", include_str!("migrations/format2.sql"), "NOT SQL"])
            .is_err()
    );
    assert_eq!(file.pragma_query_value(None, "user_version", |row| row.get(0)), Ok(1));
    assert_eq!(file.table_exists(None, "held_tasks"), Ok(false));
}

#[test]
fn a_file_of_format_2_opens_whole() {
    assert_eq!(
        opened_from(&[
            FORMAT_1,
            include_str!("migrations/format2.sql"),
            include_str!("../../../tests/stored/state/format2_sample.sql")
        ]),
        records()
    );
}

#[test]
fn a_file_of_format_3_opens_whole() {
    let formats = [
        FORMAT_1,
        include_str!("migrations/format2.sql"),
        include_str!("../../../tests/stored/state/format2_sample.sql"),
        include_str!("migrations/format3.sql"),
    ];
    let found =
        opened_from(&[&formats.concat(), include_str!("../../../tests/stored/state/format3_sample.sql")]);
    let of_gate = Vec::from_iter(found.iter().map(|(_, record)| record).skip(1).take(3));
    let [
        StateRecord::Entry(_, Some(entry)),
        StateRecord::Checkpoint(Some(checkpoint)),
        StateRecord::Override(4, Some(order)),
    ] = of_gate[..]
    else {
        panic!("{of_gate:?}")
    };
    assert_eq!(
        (entry.actor.as_deref(), order.limits.as_deref(), order.until),
        (Some("oncall"), Some("cpus:40"), 2e9)
    );
    let (payer, balance) = &checkpoint.balances[0];
    assert_eq!(
        (checkpoint.time, payer, balance.spent[0].get(&Name::Cpus)),
        (1.0, &Payer::Group("g".into()), 2.0)
    );
    assert_eq!(found.len(), records().len() + 2);
}

#[test]
fn memos_that_there_is_no_room_for_are_warned_of() {
    let folder = tempfile::tempdir().unwrap();
    let (store, _) = open(folder.path()).unwrap();
    // The writer takes one batch at most, and then waits for this as for a disk that hangs.
    let hung = store.shared.standing.lock();
    store.persist("first".into(), StateRecord::Strikes(1));
    while !store.shared.queue.lock().pending.is_empty() {
        store.hurry();
    }
    (0..MOST_PENDING as i64)
        .for_each(|id| store.persist(FrameworkId::default(), StateRecord::Entry(id, None)));
    store.persist(FrameworkId::default(), StateRecord::Entry(0, None));
    assert_eq!(store.trouble(), None);
    store.persist("last".into(), StateRecord::Strikes(1));
    assert!(store.trouble().unwrap().contains("1 records have been dropped"));
    store.shared.queue.lock().pending.clear();
    drop(hung);
}

#[test]
fn a_damaged_file_is_set_aside_and_not_deleted() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(database::FILE), "not a database, but somebody may want it").unwrap();
    let (store, found) = open(folder.path()).unwrap();
    assert_eq!((found, store.trouble()), (vec![], None));
    let mut files = fs::read_dir(folder.path()).unwrap().flatten();
    let aside = files.find(|file| file.file_name().to_string_lossy().contains(".damaged-")).unwrap();
    assert!(fs::read_to_string(aside.path()).unwrap().ends_with("want it"));
}

#[test]
fn a_newer_format_or_a_folder_in_use_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let first = open(folder.path()).unwrap();
    assert!(matches!(open(folder.path()), Err(Error::Held(_))));
    drop(first);
    let file = rusqlite::Connection::open(folder.path().join(database::FILE)).unwrap();
    file.pragma_update(None, "user_version", 99).unwrap();
    assert!(matches!(open(folder.path()), Err(Error::Unreadable(sqlite::Error::Newer(_, 99)))));
}

#[tokio::test]
async fn a_disk_that_fails_is_reported_and_nothing_is_lost_once_it_works() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("state");
    fs::write(&folder, "a file where the folder should be").unwrap();
    let (store, _) = open(&folder).unwrap();
    persist_all(&store);
    store.commit().await;
    assert!(store.trouble().unwrap().contains("cannot save state"));
    fs::remove_file(&folder).unwrap();
    drop(store);
    assert_eq!(open(&folder).unwrap().1, records());
}

#[tokio::test]
async fn a_file_that_can_only_be_opened_later_is_still_read_and_undoes_no_newer_order() {
    let folder = tempfile::tempdir().unwrap();
    persist_all(&open(folder.path()).unwrap().0);
    let lock = folder.path().join("lock");
    fs::remove_file(&lock).and_then(|()| fs::create_dir(&lock)).unwrap();
    let (store, found) = open(folder.path()).unwrap();
    assert_eq!(found, []);
    store.persist(FrameworkId::default(), StateRecord::Switch(None));
    fs::remove_dir(&lock).unwrap();
    while store.trouble().is_some() {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let mut late = store.take_late();
    late.sort_by_key(|(framework, record)| (framework.clone(), record.key()));
    assert_eq!(late, records()[1..]);
}

#[test]
fn a_job_comes_back_until_it_is_blanked() {
    let folder = tempfile::tempdir().unwrap();
    let job =
        JobRecord { arrival: 7, first_launch: Some(2e9), priority: Some(-3), priority_until: Some(3e9) };
    let record = StateRecord::Job(Some(job));
    open(folder.path()).unwrap().0.persist("job".into(), record.clone());
    let (store, found) = open(folder.path()).unwrap();
    assert_eq!(found, [("job".into(), record.clone())]);
    store.persist("job".into(), record.key().blank());
    drop(store);
    assert_eq!(open(folder.path()).unwrap().1, []);
}
