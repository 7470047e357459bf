//! Records the traffic that forecasts are made from, in a SQLite file of its own or in memory.
//!
//! The gate only ever adds to a buffer. Saving and exporting happen on other threads.

pub(crate) mod file;
mod rows;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::sqlite::{Aging, Fault, LazyFile, Schema};
use crate::clock::unix_time;
use crate::config::RecordingConfig;
use crate::model::{Ending, Mark, Subject};
use file::{Header, Writer};

const SCHEMA: Schema = Schema {
    file: "recording.sqlite",
    migrations: &[
        include_str!("recording/migrations/format1.sql"),
        include_str!("recording/migrations/format2.sql"),
    ],
    prepare: |_| Ok(()),
};
/// A restart on a very large cluster begins a span for each task and agent at once.
const MOST_PENDING: usize = 1_000_000;
const MOST_IN_MEMORY: u64 = 16 << 20;
/// The engine's keys and the recorder's own take turns.
const KINDS_OF_KEY: u64 = 2;

pub(crate) struct Recorder {
    file: LazyFile,
    config: Mutex<RecordingConfig>,
    pending: Mutex<Pending>,
    /// What is added to the keys of this term, and the last key that was made here.
    base: AtomicU64,
    last_own: AtomicU64,
    aging: Aging,
}

#[derive(Default)]
struct Pending {
    entries: Vec<Entry>,
    /// The digest of the policy in force, and during a term the key of the span that says that the gate is recording.
    policy: String,
    policy_span: Option<u64>,
    /// Marks were dropped, so nothing more is recorded in this term.
    has_overflowed: bool,
}

enum Entry {
    /// With its time.
    Mark(Mark, f64),
    /// All that is open ends at the last save.
    Break,
}

impl Recorder {
    /// The caller must hold the lock on `folder`.
    pub(crate) fn new(folder: Option<&Path>, config: RecordingConfig) -> Self {
        let (base, last_own, pending) = Default::default();
        Self {
            file: LazyFile::new(folder, &SCHEMA),
            config: config.into(),
            pending,
            base,
            last_own,
            aging: Aging::default(),
        }
    }

    pub(crate) fn configure(&self, config: RecordingConfig) {
        *self.config.lock() = config;
    }

    /// A new engine counts its keys from the start.
    pub(crate) fn begin_term(&self) {
        // No engine has two ticks in a microsecond for long.
        self.base.store((unix_time() * 1.0e6) as u64 * KINDS_OF_KEY, Ordering::Relaxed);
        self.pending.lock().has_overflowed = false;
        self.begin_policy();
    }

    /// Cuts what an earlier term has left open.
    pub(crate) fn end_last_term(&self) {
        let mut pending = self.pending.lock();
        pending.policy_span = None;
        pending.entries.push(Entry::Break);
    }

    /// For a mark with the engine's keys.
    pub(crate) fn note(&self, mut mark: Mark, time: f64) {
        let base = self.base.load(Ordering::Relaxed);
        let (Mark::Begin(key, _) | Mark::End(key, _)) = &mut mark;
        *key = base + *key * KINDS_OF_KEY;
        if let Mark::Begin(_, Subject::Task { framework, .. } | Subject::Demand(framework)) = &mut mark {
            *framework = base + *framework * KINDS_OF_KEY;
        }
        self.pending.lock().add(mark, time);
    }

    /// Returns the key to end it with.
    pub(crate) fn begin(&self, subject: Subject) -> u64 {
        let number = self.last_own.fetch_add(1, Ordering::Relaxed);
        let key = self.base.load(Ordering::Relaxed) + number * KINDS_OF_KEY + 1;
        self.pending.lock().add(Mark::Begin(key, subject), unix_time());
        key
    }

    pub(crate) fn end(&self, key: u64) {
        self.pending.lock().add(Mark::End(key, Ending::Ended), unix_time());
    }

    pub(crate) fn note_policy(&self, digest: String) {
        let mut pending = self.pending.lock();
        if pending.policy == digest {
            return;
        }
        pending.policy = digest;
        let outdated = pending.policy_span.take();
        drop(pending);
        if let Some(key) = outdated {
            self.end(key);
            self.begin_policy();
        }
    }

    fn begin_policy(&self) {
        let digest = self.pending.lock().policy.clone();
        let key = self.begin(Subject::Policy(digest));
        self.pending.lock().policy_span = Some(key);
    }

    /// Why traffic is not being recorded.
    pub(crate) fn trouble(&self) -> Option<String> {
        let overflow =
            "traffic is not recorded for forecasts until a restart, since its disk did not keep up";
        self.file.trouble().or(self.pending.lock().has_overflowed.then(|| overflow.into()))
    }

    /// Blocks while it writes what is pending. What fails is tried again the next time.
    pub(crate) fn save(&self) {
        let RecordingConfig { keep, size } = *self.config.lock();
        let now = unix_time();
        let mut batch = Vec::new();
        let size = if self.file.is_on_disk() { size } else { size.min(MOST_IN_MEMORY) };
        let written = self.file.write(|connection| {
            batch = std::mem::take(&mut self.pending.lock().entries);
            rows::write(connection, &batch, now)?;
            rows::drop_oldest(connection, self.aging.advance(connection, now)? - keep.as_secs_f64(), size)
        });
        if written.is_err() {
            self.pending.lock().entries.splice(..0, batch);
        }
    }

    /// Blocks while it makes a file of what has been saved of a stretch. `header` gets the part that there is.
    pub(crate) fn export(
        &self,
        wanted: Range<f64>,
        header: Header,
    ) -> Result<std::io::Result<Vec<u8>>, Fault> {
        self.file.read(|connection| {
            let kept = rows::extent(connection)?;
            let since = wanted.start.max(kept.start);
            let until = wanted.end.min(kept.end);
            let mut writer = Writer::new(&Header { since, until, ..header });
            rows::read(connection, since..until, kept.end, |line| writer.add(line))?;
            Ok(writer.finish())
        })
    }
}

impl Pending {
    fn add(&mut self, mark: Mark, time: f64) {
        if self.has_overflowed {
            return;
        }
        // With ends missing, tasks would seem to run for good.
        self.has_overflowed = self.entries.len() >= MOST_PENDING;
        self.entries.push(if self.has_overflowed { Entry::Break } else { Entry::Mark(mark, time) });
    }
}
