use std::collections::BTreeSet;
use std::io::Write;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;

use super::file::{Error, Reader, Recording};
use super::*;

fn recorder(folder: &Path, size: u64) -> Recorder {
    let recorder = Recorder::new(Some(folder), RecordingConfig { keep: Duration::from_secs(3600), size });
    recorder.end_last_term();
    recorder.begin_term();
    recorder
}

fn task(recorder: &Recorder, key: u64, during: Range<f64>) {
    recorder.note(
        Mark::Begin(
            key,
            Subject::Task { framework: 1, resources: [("cpus", 0.5)].into(), agent: Some("a".into()) },
        ),
        during.start,
    );
    if during.end.is_finite() {
        recorder.note(Mark::End(key, Ending::Ended), during.end);
    }
}

fn read(bytes: &[u8]) -> Result<Recording, Error> {
    let mut recording = Reader::open(bytes)?.read(f64::MIN..f64::MAX)?;
    recording.spans.retain(|span| !matches!(span.subject, Subject::Policy(_)));
    Ok(recording)
}

fn saved(recorder: &Recorder) -> Vec<u8> {
    recorder.save();
    recorder.export(0.0..f64::INFINITY, Header::default()).unwrap().unwrap()
}

#[test]
fn a_restart_cuts_what_was_open_and_old_spans_go() {
    let folder = tempfile::tempdir().unwrap();
    let now = unix_time();
    let first = recorder(folder.path(), u64::MAX);
    task(&first, 2, now - 9000.0..now - 8000.0);
    task(&first, 3, now - 9000.0..f64::INFINITY);
    task(&first, 4, now - 20.0..now - 10.0);
    first.save();
    drop(first);
    let second = recorder(folder.path(), u64::MAX);
    task(&second, 3, now..f64::INFINITY);
    let Recording { header, mut spans } = read(&saved(&second)).unwrap();
    spans.sort_by_key(|span| span.key);
    let found =
        spans.iter().map(|span| ((span.since - now).round(), (span.until - span.since > 5.0), span.ending));
    assert_eq!(
        Vec::from_iter(found),
        [(-9000.0, true, Ending::Cut), (-20.0, true, Ending::Ended), (0.0, false, Ending::Cut)]
    );
    assert!(header.since >= now - 3600.0);
}

#[test]
fn a_recording_keeps_to_its_size_and_says_from_when_it_is_whole() {
    let folder = tempfile::tempdir().unwrap();
    let now = unix_time();
    let recorder = recorder(folder.path(), 1 << 20);
    for number in 0..20_000 {
        let since = now - 3000.0 + number as f64 / 10.0;
        task(&recorder, number, since..since + 0.05);
    }
    let Recording { header, spans } = read(&saved(&recorder)).unwrap();
    assert!((1000..10_000).contains(&spans.len()), "{}", spans.len());
    assert!((header.since - (now - 1000.0 - spans.len() as f64 / 10.0)).abs() < 0.2);
}

#[test]
fn a_file_gives_back_its_times_to_the_last_bit() {
    for step in 0..200 {
        let since = 1_798_592_017.0 + f64::from(step) / 201.0;
        let bytes = file::Writer::new(&Header { since, ..Header::default() }).finish().unwrap();
        assert_eq!(read(&bytes).unwrap().header.since, since);
    }
}

#[test]
fn a_file_that_is_foreign_newer_or_damaged_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let recorder = recorder(folder.path(), u64::MAX);
    task(&recorder, 2, unix_time() - 5.0..f64::INFINITY);
    let whole = saved(&recorder);
    assert!(matches!(read(b"[mesos]\n"), Err(Error::Foreign)));
    assert!(matches!(read(b"offergate recording 2\n"), Err(Error::Newer(2))));
    for end in 0..whole.len() {
        assert!(read(&whole[..end]).is_err(), "{end}");
    }
    let mut flipped = whole.clone();
    flipped[whole.len() - 20] ^= 1;
    assert!(matches!(read(&flipped), Err(Error::Damaged(_))));
}

fn packed(lines: &[u8]) -> Vec<u8> {
    let mut file = GzEncoder::new(b"offergate recording 1\n".to_vec(), Compression::fast());
    file.write_all(lines).unwrap();
    file.finish().unwrap()
}

#[test]
fn a_line_without_end_is_refused() {
    let lines = [b"{}\n".as_slice(), &vec![b' '; 2 << 20]].concat();
    assert!(matches!(read(&packed(&lines)), Err(Error::Damaged(cause)) if cause.contains("1 MiB")));
}

#[test]
fn what_release_3d0a099_recorded_and_saved_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let old = rusqlite::Connection::open(folder.path().join(SCHEMA.file)).unwrap();
    old.execute_batch(include_str!("../../../tests/stored/recording/format1_3d0a099.sql")).unwrap();
    drop(old);
    let keys = |bytes: &[u8]| BTreeSet::from_iter(read(bytes).unwrap().spans.iter().map(|span| span.key));
    let exported = keys(&packed(include_bytes!("../../../tests/stored/recording/saved_3d0a099.jsonl")));
    assert_eq!(exported.len(), 10);
    // It is kept for an hour, which has passed by the clock but not while a gate ran.
    assert_eq!(keys(&saved(&recorder(folder.path(), u64::MAX))), exported);
}
