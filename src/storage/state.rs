//! Keeps state records in SQLite. Writing happens on a thread of its own, and never stops the gate.

pub(crate) mod checkpoint;
mod database;
mod rows;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tracing::error;

use super::sqlite;
use crate::model::{FrameworkId, RecordKey, StateRecord};
use crate::util::commit::WriteProgress;
use crate::util::throttle::Throttle;
use writer::Writer;

const MOST_PENDING: usize = 400_000;
/// How long dropped records are warned of, which is enough for an alert to fire.
const DROP_WARNING: Duration = Duration::from_secs(900);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{} is in use by another offergate; each gate needs a state_dir of its own", .0.display())]
    Held(PathBuf),
    #[error(transparent)]
    Unreadable(sqlite::Error),
    #[error("cannot start the thread that writes state: {0}")]
    Thread(std::io::Error),
}

type Batch = BTreeMap<(FrameworkId, RecordKey), StateRecord>;

#[derive(Default)]
struct Queue {
    pending: Batch,
    /// How many records there have been.
    count: u64,
    /// How many more there was no room for.
    dropped: u64,
    last_drop: Option<Instant>,
    is_urgent: bool,
    is_closed: bool,
    /// What was read from a file that could not be opened at first.
    late: Vec<(FrameworkId, StateRecord)>,
}

impl Queue {
    fn overflow(&self) -> String {
        format!(
            "cannot save state: the disk is not keeping up, and {} records have been dropped",
            self.dropped
        )
    }
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    /// All that the file should hold, also to fill a new one with if it gets damaged.
    standing: Mutex<Batch>,
    wake: Condvar,
    progress: WriteProgress,
}

/// The default keeps nothing.
#[derive(Default)]
pub(crate) struct Store {
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
    drops: Throttle,
}

impl Store {
    /// A disk that cannot be used is reported and tried again.
    pub(crate) fn open(folder: &Path) -> Result<Self, Error> {
        let shared = Arc::<Shared>::default();
        let writer = Writer::start(folder, shared.clone())?;
        let thread =
            thread::Builder::new().name("store".into()).spawn(|| writer.run()).map_err(Error::Thread)?;
        Ok(Self { shared, writer: Some(thread), drops: Throttle::default() })
    }

    /// All that is remembered.
    pub(crate) fn records(&self) -> Vec<(FrameworkId, StateRecord)> {
        let mut all = self.shared.standing.lock().clone();
        let mut queue = self.shared.queue.lock();
        all.extend(queue.pending.clone());
        queue.late.clear();
        all.into_iter()
            .filter(|(_, record)| !record.is_blank())
            .map(|((framework, _), record)| (framework, record))
            .collect()
    }

    pub(crate) fn persist(&self, framework: FrameworkId, record: StateRecord) {
        let mut queue = self.shared.queue.lock();
        // Only a successor needs these, and gets them from ZooKeeper.
        if matches!(record, StateRecord::Served(_) | StateRecord::Order(..)) {
            return;
        }
        // Commands and the log must not crowd out what decisions depend on.
        let is_extra = matches!(record, StateRecord::Command(_, Some(_)) | StateRecord::Entry(_, Some(_)));
        if self.writer.is_none() {
            return;
        }
        let key = (framework, record.key());
        let most_pending = if is_extra { MOST_PENDING / 2 } else { MOST_PENDING };
        if queue.pending.len() < most_pending || queue.pending.contains_key(&key) {
            queue.pending.insert(key, record);
            queue.count += 1;
        } else {
            queue.dropped += 1;
            queue.last_drop = Some(Instant::now());
            self.drops.then(|| error!("{}; serving on", queue.overflow()));
        }
    }

    /// Starts writing now, and returns how many records there have been.
    pub(crate) fn hurry(&self) -> u64 {
        let mut queue = self.shared.queue.lock();
        queue.is_urgent = !queue.pending.is_empty();
        self.shared.wake.notify_one();
        queue.count
    }

    /// Completes when all records so far are on disk, or it is clear that they will not be soon.
    pub(crate) async fn commit(&self) {
        self.shared.progress.commit(self.hurry()).await;
    }

    /// What earlier runs remembered, if the disk has only now become usable.
    pub(crate) fn take_late(&self) -> Vec<(FrameworkId, StateRecord)> {
        std::mem::take(&mut self.shared.queue.lock().late)
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.writer.is_some()
    }

    /// Why records are not reaching the disk.
    pub(crate) fn trouble(&self) -> Option<String> {
        let unwritable = self.shared.progress.trouble();
        let queue = self.shared.queue.lock();
        let overflow = queue.last_drop.filter(|at| at.elapsed() < DROP_WARNING).map(|_| queue.overflow());
        [unwritable, overflow].into_iter().flatten().reduce(|one, other| format!("{one}; {other}"))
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
