//! Keeps who used what, for reports: in a SQLite file of its own, or in memory.
//!
//! The gate only ever adds to a buffer. Saving and reading happen on other threads, so no report holds up a call.

mod buckets;
mod database;
mod figures;
mod frameworks;
mod report;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::ErrorCode;
use tracing::{error, info};

pub(crate) use frameworks::FrameworkRecord;
pub(crate) use report::{Coverage, Row};

use crate::clock::unix_time;
use crate::model::{Account, Departure, FrameworkId, Posting};
use crate::policy::units::NEVER;
use crate::sqlite;
use database::Database;

const FILE: &str = "usage.sqlite";
/// Of postings, and again of events. Only a disk that fails lets so many gather.
const MOST_PENDING: usize = 100_000;
/// So that threads do not pile up behind a disk that hangs.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the records of use are busy, or their disk does not answer")]
    Busy,
    #[error("cannot use the records of use: {0}")]
    Database(#[from] sqlite::Error),
}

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
    /// `None` keeps all in memory.
    file: Option<PathBuf>,
    /// Opened when it is first needed, and again after a fault.
    database: Mutex<Option<Database>>,
    pending: Mutex<Pending>,
    retention: Mutex<Duration>,
    trouble: Mutex<Option<String>>,
    started: (Instant, f64),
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
            file: folder.map(|folder| folder.join(FILE)),
            database: Mutex::default(),
            pending: Mutex::default(),
            retention: NEVER.into(),
            trouble: Mutex::default(),
            started: (Instant::now(), unix_time()),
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
        self.file.is_some()
    }

    /// Why use is not being saved.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Blocks while it writes what is pending. What fails is tried again the next time.
    pub(crate) fn save(&self) {
        let trouble = self.save_at(unix_time()).err().map(|error| error.to_string());
        match (std::mem::replace(&mut *self.trouble.lock(), trouble.clone()), trouble) {
            (None, Some(trouble)) => error!("{trouble}; serving on, and retrying"),
            (Some(_), None) => info!("use is being saved again"),
            _ => {}
        }
    }

    /// Blocks while it reads what has been saved.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Database) -> rusqlite::Result<T>) -> Result<T, Error> {
        self.with_database(|database| read(database))
    }

    fn save_at(&self, now: f64) -> Result<(), Error> {
        // A clock that jumps ahead must not wipe the records.
        let steady_now = now.min(self.started.1 + self.started.0.elapsed().as_secs_f64());
        let oldest = steady_now - self.retention.lock().as_secs_f64();
        self.with_database(|database| {
            let mut batch = std::mem::take(&mut *self.pending.lock());
            database.write(&batch, now, oldest).inspect_err(|_| {
                let mut pending = self.pending.lock();
                std::mem::swap(&mut *pending, &mut batch);
                batch.events.drain(..).for_each(|event| pending.note(event));
                batch.postings.drain().for_each(|(_, posting)| pending.post(posting));
            })
        })
    }

    fn with_database<T>(&self, work: impl FnOnce(&mut Database) -> rusqlite::Result<T>) -> Result<T, Error> {
        let mut slot = self.database.try_lock_for(PATIENCE).ok_or(Error::Busy)?;
        let mut database = slot.take().map_or_else(|| Database::open(self.file.as_deref()), Ok)?;
        let result = work(&mut database);
        // The file is too large to be checked when it is opened.
        match (&result, &self.file) {
            (Err(cause), Some(file)) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
                drop(database);
                sqlite::set_aside(file, cause).map_err(sqlite::Error::Io)?;
            }
            _ => *slot = Some(database),
        }
        Ok(result.map_err(sqlite::Error::Sqlite)?)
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
