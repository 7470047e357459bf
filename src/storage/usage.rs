//! Keeps who used what, for reports, in SQLite files or in memory.
//!
//! A gate writes what was used while it was active in a *book* of its own. In an election it also has a copy of each
//! other gate's book, and a report adds them all up. So each book has one writer, and nothing is ever merged.
//! Saving and reading happen on other threads, so no report holds up a call.

pub(crate) mod batch;
mod buckets;
pub(crate) mod copying;
pub(crate) mod coverage;
mod figures;
pub(crate) mod frameworks;
pub(crate) mod report;
mod shelf;
#[cfg(test)]
mod tests;
mod writing;

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::error;

pub(crate) use batch::{Batch, Entries, Event};
pub(crate) use buckets::finest_span;
pub(crate) use copying::{Editions, FORMAT, Page, PageRequest};
pub(crate) use coverage::{Coverage, Missing};
pub(crate) use frameworks::FrameworkRecord;
pub(crate) use report::{Grouping, Row, Selection, sort_by_largest};

use super::sqlite::{Aging, Schema};
use crate::model::Checkpoint;
use crate::policy::units::NEVER;
use shelf::Shelf;

const SCHEMA: Schema = Schema {
    file: "usage.sqlite",
    migrations: &[include_str!("usage/migrations/format1.sql"), include_str!("usage/migrations/format2.sql")],
    prepare: figures::register,
};
/// By [`Batch::len`]. Only a disk that fails lets so many gather.
const MOST_UNSAVED: usize = 500_000;
/// In seconds. What waits for the disk is added up in such steps, and midnight in any zone is between two.
const UNSAVED_STEP: f64 = 900.0;

pub(crate) struct UsageStore {
    shelf: Shelf,
    settings: Mutex<Settings>,
    /// The oldest first.
    unsaved: Mutex<VecDeque<Batch>>,
    last_checkpoint: Mutex<Option<Arc<Checkpoint>>>,
    aging: Aging,
    changes: watch::Sender<()>,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub retention: Duration,
    /// Whose midnights reports are exact at, however old.
    pub zone: TimeZone,
}

/// One book, as one reading or one transaction sees it.
struct Book<'c> {
    connection: &'c rusqlite::Connection,
}

impl UsageStore {
    /// The caller must hold the lock on `folder`. A disk that cannot be used is tried again at each save.
    pub(crate) fn open(folder: Option<&Path>) -> Self {
        let shelf = Shelf::open(folder);
        let last_checkpoint = shelf.own.read(|connection| Book { connection }.checkpoint()).ok().flatten();
        Self {
            shelf,
            settings: Settings { retention: NEVER, zone: TimeZone::UTC }.into(),
            unsaved: Mutex::default(),
            last_checkpoint: last_checkpoint.map(Arc::new).into(),
            aging: Aging::default(),
            changes: watch::Sender::default(),
        }
    }

    pub(crate) fn configure(&self, settings: Settings) {
        *self.settings.lock() = settings;
    }

    pub(crate) fn zone(&self) -> TimeZone {
        self.settings.lock().zone.clone()
    }

    /// Where this gate's own book ends, once all is saved.
    pub(crate) fn last_checkpoint(&self) -> Option<Arc<Checkpoint>> {
        self.last_checkpoint.lock().clone()
    }

    pub(crate) fn add(&self, batch: Batch) {
        *self.last_checkpoint.lock() = Some(batch.checkpoint.clone());
        self.queue([batch]);
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.shelf.own.is_on_disk()
    }

    /// Why use is not being saved.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.shelf.own.trouble()
    }

    /// Wakes whenever a book has changed.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Blocks while it writes all batches in one transaction, and returns the checkpoint that they end with. What
    /// fails is tried again the next time.
    pub(crate) fn save(&self) -> Option<Arc<Checkpoint>> {
        let settings = self.settings.lock().clone();
        self.unsaved.lock().front()?;
        let mut batches = VecDeque::new();
        let written = self.shelf.own.write(|connection| {
            batches = std::mem::take(&mut *self.unsaved.lock());
            let book = Book { connection };
            let Some(last) = batches.back() else { return Ok(None) };
            let aged = self.aging.advance(connection, last.checkpoint.time)?;
            let middle = if self.is_on_disk() { None } else { book.middle_if_full()? };
            let oldest = (aged - settings.retention.as_secs_f64()).max(middle.unwrap_or_default());
            for batch in &batches {
                book.write(batch, &settings.zone, oldest)?;
            }
            Ok(Some(oldest))
        });
        let Ok(oldest) = written else {
            let later = std::mem::replace(&mut *self.unsaved.lock(), batches);
            self.queue(later);
            return None;
        };
        self.shelf.discard_copies_before(oldest?);
        self.changes.send_replace(());
        batches.pop_back().map(|last| last.checkpoint)
    }

    fn queue(&self, batches: impl IntoIterator<Item = Batch>) {
        let mut unsaved = self.unsaved.lock();
        let step_of = |time: f64| (time / UNSAVED_STEP).floor();
        for batch in batches {
            let is_same_step = |last: &mut Batch| {
                last.checkpoint.time == batch.since && step_of(last.since) == step_of(batch.checkpoint.time)
            };
            match unsaved.pop_back_if(is_same_step) {
                Some(last) => unsaved.push_back(last.followed_by(batch)),
                None => unsaved.push_back(batch),
            }
        }
        // The next batch that is saved then does not begin where the book ends, which leaves a gap in it.
        while unsaved.len() > 1 && unsaved.iter().map(Batch::len).sum::<usize>() > MOST_UNSAVED {
            error!("dropped the oldest use that could not be saved; reports will say that it is missing");
            unsaved.pop_front();
        }
    }
}
