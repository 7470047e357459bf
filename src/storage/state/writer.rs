//! The thread that takes records to the disk, and keeps trying when it cannot.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tracing::{error, info};

use super::database::Database;
use super::{Batch, Error, Shared};
use crate::model::{FrameworkId, StateRecord};
use crate::storage::sqlite;

/// How long records that nobody waits for are collected, and how soon a failed write is tried again.
const BATCH: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Fatal(Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

impl From<sqlite::Error> for Fault {
    fn from(error: sqlite::Error) -> Self {
        match error {
            sqlite::Error::Io(error) => Self::Io(error),
            sqlite::Error::Sqlite(error) => Self::Sqlite(error),
            newer @ sqlite::Error::Newer(..) => Self::Fatal(Error::Unreadable(newer)),
        }
    }
}

pub(super) struct Writer {
    folder: PathBuf,
    shared: Arc<Shared>,
    /// With the lock that keeps other gates out.
    open: Option<(Database, File)>,
}

impl Writer {
    pub(super) fn start(folder: &Path, shared: Arc<Shared>) -> Result<Self, Error> {
        let mut writer = Self { folder: folder.into(), shared, open: None };
        match writer.open() {
            Ok(_) => {}
            Err(Fault::Fatal(error)) => return Err(error),
            Err(fault) => writer.report(Some(fault), 0),
        }
        Ok(writer)
    }

    pub(super) fn run(mut self) {
        loop {
            let mut queue = self.shared.queue.lock();
            self.shared.wake.wait_while_for(&mut queue, |queue| !queue.is_urgent && !queue.is_closed, BATCH);
            queue.is_urgent = false;
            let mut batch = std::mem::take(&mut queue.pending);
            let count = queue.count;
            let is_closed = queue.is_closed;
            drop(queue);

            if !batch.is_empty() || self.open.is_none() {
                let fault = self.write(&batch).err();
                if fault.is_some() {
                    let mut queue = self.shared.queue.lock();
                    batch.append(&mut queue.pending);
                    queue.pending = batch;
                }
                self.report(fault, count);
            }
            if is_closed {
                return;
            }
        }
    }

    fn write(&mut self, batch: &Batch) -> Result<(), Fault> {
        let is_reopened = self.open.is_none();
        if is_reopened {
            let mut late = self.open()?;
            let mut queue = self.shared.queue.lock();
            // What an operator has ordered while the disk was away stands.
            late.retain(|(framework, record)| {
                let key = (framework.clone(), record.key());
                let is_order = matches!(record, StateRecord::Switch(_) | StateRecord::Pause(_));
                !is_order || !batch.contains_key(&key) && !queue.pending.contains_key(&key)
            });
            queue.late.extend(late);
        }
        // The lock is not held while writing, since a takeover reads this even if the disk hangs.
        let all = {
            let mut standing = self.shared.standing.lock();
            for (key, record) in batch {
                match record.is_blank() {
                    true => standing.remove(key),
                    false => standing.insert(key.clone(), record.clone()),
                };
            }
            is_reopened.then(|| standing.clone())
        };
        let records = all.iter().flatten().chain(batch).map(|((framework, _), record)| (framework, record));
        let result = self.open.as_mut().map_or(Ok(()), |(database, _)| database.write(records));
        // Opening it again sets it aside.
        if result.as_ref().is_err_and(|error| is_reopened || sqlite::is_damage(error)) {
            self.open = None;
        }
        Ok(result?)
    }

    /// Returns the records that are news to this run.
    fn open(&mut self) -> Result<Vec<(FrameworkId, StateRecord)>, Fault> {
        fs::create_dir_all(&self.folder)?;
        let lock = File::options().create(true).append(true).open(self.folder.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Fault::Fatal(Error::Held(self.folder.clone())),
            TryLockError::Error(error) => error.into(),
        })?;
        let (database, mut records) = Database::open(&self.folder)?;
        let mut standing = self.shared.standing.lock();
        records.retain(|(framework, record)| {
            let key = (framework.clone(), record.key());
            !standing.contains_key(&key) && standing.insert(key, record.clone()).is_none()
        });
        self.open = Some((database, lock));
        Ok(records)
    }

    fn report(&self, fault: Option<Fault>, written: u64) {
        let trouble = fault.map(|fault| format!("cannot save state in {}: {fault}", self.folder.display()));
        let before = self.shared.progress.report(written, trouble.clone());
        match trouble {
            Some(trouble) if before.as_ref() != Some(&trouble) => {
                error!("{trouble}; serving on, and retrying")
            }
            None if before.is_some() => info!("state is being saved again"),
            _ => {}
        }
    }
}
