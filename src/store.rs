//! Keeps memos in SQLite. Writing happens on a thread of its own, and never stops the gate.

mod database;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::{error, info};

use crate::model::{AgentId, FrameworkId, Memo};
use database::Database;

/// How long memos that nobody waits for are collected, and how soon a failed write is tried again.
const BATCH: Duration = Duration::from_secs(1);
/// A disk that takes longer than this holds nothing up.
const COMMIT_PATIENCE: Duration = Duration::from_secs(2);
const MOST_PENDING: usize = 200_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{} is in use by another offergate; each gate needs a state_dir of its own", .0.display())]
    Held(PathBuf),
    #[error("{file} has format {1}, from a newer offergate; upgrade, or move the file away", file = .0.display())]
    Newer(PathBuf, u32),
    #[error("cannot start the thread that writes state: {0}")]
    Thread(std::io::Error),
}

/// Which earlier memo a new one replaces.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Strikes,
    Property(AgentId),
    Lease,
}

type Batch = BTreeMap<(FrameworkId, Slot), Memo>;

#[derive(Default)]
struct Queue {
    pending: Batch,
    /// How many memos there have been.
    count: u64,
    is_urgent: bool,
    is_closed: bool,
}

#[derive(Clone, Default)]
struct Progress {
    written: u64,
    trouble: Option<String>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    wake: Condvar,
    progress: watch::Sender<Progress>,
}

/// The default keeps nothing.
#[derive(Default)]
pub(crate) struct Store {
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
}

impl Store {
    /// Returns what earlier runs remembered. A disk that cannot be used is reported and tried again.
    pub(crate) fn open(folder: &Path) -> Result<(Self, Vec<(FrameworkId, Memo)>), Error> {
        let mut writer = Writer { folder: folder.into(), shared: Arc::default(), open: None };
        let memos = match writer.open() {
            Ok(memos) => memos,
            Err(Fault::Fatal(error)) => return Err(error),
            Err(fault) => {
                writer.report(Some(fault), 0);
                Vec::new()
            }
        };
        let shared = writer.shared.clone();
        let thread =
            thread::Builder::new().name("store".into()).spawn(|| writer.run()).map_err(Error::Thread)?;
        Ok((Self { shared, writer: Some(thread) }, memos))
    }

    pub(crate) fn remember(&self, framework: FrameworkId, memo: Memo) {
        let slot = match &memo {
            Memo::Strikes(_) => Slot::Strikes,
            Memo::Property(agent, _) => Slot::Property(agent.clone()),
            Memo::Lease(_) => Slot::Lease,
        };
        let mut queue = self.shared.queue.lock();
        if self.writer.is_some() && queue.pending.len() < MOST_PENDING {
            queue.pending.insert((framework, slot), memo);
            queue.count += 1;
        }
    }

    /// Completes when all memos so far are on disk, or it is clear that they will not be soon.
    pub(crate) async fn commit(&self) {
        let count = {
            let mut queue = self.shared.queue.lock();
            queue.is_urgent = !queue.pending.is_empty();
            queue.count
        };
        self.shared.wake.notify_one();
        let mut progress = self.shared.progress.subscribe();
        _ = timeout(COMMIT_PATIENCE, progress.wait_for(|now| now.written >= count || now.trouble.is_some()))
            .await;
    }

    /// Why memos are not reaching the disk.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.shared.progress.borrow().trouble.clone()
    }
}

/// Writes what is pending.
impl Drop for Store {
    fn drop(&mut self) {
        self.shared.queue.lock().is_closed = true;
        self.shared.wake.notify_one();
        _ = self.writer.take().map(JoinHandle::join);
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    Fatal(#[from] Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

struct Writer {
    folder: PathBuf,
    shared: Arc<Shared>,
    /// With the lock that keeps other gates out.
    open: Option<(Database, File)>,
}

impl Writer {
    fn run(mut self) {
        loop {
            let mut queue = self.shared.queue.lock();
            self.shared.wake.wait_while_for(&mut queue, |queue| !queue.is_urgent && !queue.is_closed, BATCH);
            queue.is_urgent = false;
            let (mut batch, count, is_closed) =
                (std::mem::take(&mut queue.pending), queue.count, queue.is_closed);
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
        if self.open.is_none() {
            self.open()?;
        }
        let memos = batch.iter().map(|((framework, _), memo)| (framework, memo));
        let result = self.open.as_mut().map_or(Ok(()), |(database, _)| database.write(memos));
        // Opening it again sets it aside.
        self.open.take_if(|_| result.as_ref().is_err_and(database::is_damage));
        Ok(result?)
    }

    fn open(&mut self) -> Result<Vec<(FrameworkId, Memo)>, Fault> {
        fs::create_dir_all(&self.folder)?;
        let lock = File::options().create(true).append(true).open(self.folder.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Fault::Fatal(Error::Held(self.folder.clone())),
            TryLockError::Error(error) => error.into(),
        })?;
        let (database, memos) = Database::open(&self.folder)?;
        self.open = Some((database, lock));
        Ok(memos)
    }

    fn report(&self, fault: Option<Fault>, written: u64) {
        let trouble = fault.map(|fault| format!("cannot save state in {}: {fault}", self.folder.display()));
        let before = self.shared.progress.send_replace(Progress { written, trouble: trouble.clone() });
        match trouble {
            Some(trouble) if before.trouble.as_ref() != Some(&trouble) => {
                error!("{trouble}; serving on, and retrying")
            }
            None if before.trouble.is_some() => info!("state is being saved again"),
            _ => {}
        }
    }
}
