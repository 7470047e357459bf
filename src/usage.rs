//! Keeps who used what, for reports: in a SQLite file of its own, or in memory.
//!
//! The gate only ever adds to a buffer. Saving and reading happen on other threads, so no report holds up a call.

mod buckets;
mod figures;
mod frameworks;
mod report;
#[cfg(test)]
mod tests;
mod writing;

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub(crate) use frameworks::FrameworkRecord;
pub(crate) use report::{Coverage, Row};

use crate::clock::{CautiousClock, unix_time};
use crate::model::{Account, Departure, FrameworkId, Posting};
use crate::policy::units::NEVER;
use crate::sqlite::{Fault, LazyFile, Schema};

const SCHEMA: Schema = Schema {
    file: "usage.sqlite",
    migrations: &[include_str!("usage/format1.sql")],
    prepare: figures::register,
};
/// Of postings, and again of events. Only a disk that fails lets so many gather.
const MOST_PENDING: usize = 100_000;

/// Times are in seconds since 1970.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    AccountOpened(Arc<Account>, f64),
    Departed(FrameworkId, Departure, f64),
    Gap(Gap),
}

/// A stretch that this gate has no record of its own for.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Gap {
    pub during: Range<f64>,
    /// The other gate that was active, and has the record. With none, the use in it is estimated.
    pub gate: Option<String>,
}

pub(crate) struct UsageStore {
    file: LazyFile,
    pending: Mutex<Pending>,
    retention: Mutex<Duration>,
    clock: CautiousClock,
}

#[derive(Default)]
struct Pending {
    events: Vec<Event>,
    /// By account, and by whether they are corrections.
    postings: HashMap<(Arc<Account>, bool), Posting>,
}

impl UsageStore {
    /// The caller must hold the lock on `folder`.
    pub(crate) fn new(folder: Option<&Path>) -> Self {
        Self {
            file: LazyFile::new(folder, &SCHEMA),
            pending: Mutex::default(),
            retention: NEVER.into(),
            clock: CautiousClock::new(),
        }
    }

    pub(crate) fn set_retention(&self, retention: Duration) {
        *self.retention.lock() = retention;
    }

    pub(crate) fn note(&self, event: Event) {
        self.pending.lock().note(event);
    }

    pub(crate) fn post(&self, posting: Posting) {
        self.pending.lock().post(posting);
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.file.is_on_disk()
    }

    /// Why use is not being saved.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.file.trouble()
    }

    /// Blocks while it writes what is pending. What fails is tried again the next time.
    pub(crate) fn save(&self) {
        self.save_at(unix_time());
    }

    /// Blocks while it reads what has been saved.
    pub(crate) fn read<T>(
        &self,
        read: impl FnOnce(&Database<'_>) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        self.file.with(|connection| read(&Database { connection }))
    }

    fn save_at(&self, now: f64) {
        let (oldest, mut batch) =
            (self.clock.at(now) - self.retention.lock().as_secs_f64(), Pending::default());
        let is_written = self.file.write(|connection| {
            batch = std::mem::take(&mut *self.pending.lock());
            let database = Database { connection };
            let middle = if self.is_on_disk() { None } else { database.middle_if_full()? };
            database.write(&batch, now, middle.map_or(oldest, |middle| middle.max(oldest)))
        });
        if !is_written {
            let mut pending = self.pending.lock();
            let later = std::mem::replace(&mut *pending, batch);
            later.events.into_iter().for_each(|event| pending.note(event));
            later.postings.into_values().for_each(|posting| pending.post(posting));
        }
    }
}

impl Pending {
    fn note(&mut self, event: Event) {
        if self.events.len() < MOST_PENDING {
            self.events.push(event);
        }
    }

    fn post(&mut self, posting: Posting) {
        let key = (posting.account.clone(), posting.is_correction);
        if let Some(Posting { during, usage, .. }) = self.postings.get_mut(&key) {
            *during = during.start.min(posting.during.start)..during.end.max(posting.during.end);
            *usage += &posting.usage;
        } else if self.postings.len() < MOST_PENDING {
            self.postings.insert(key, posting);
        }
    }
}

/// The records, as one reading or one transaction sees them.
pub(crate) struct Database<'c> {
    connection: &'c rusqlite::Connection,
}
