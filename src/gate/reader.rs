//! Reads snapshots as they arrive, apart from the calls, since one can have hundreds of megabytes.
//!
//! It is always the same thread. The allocator keeps freed memory for the thread that took it, so
//! each thread of a pool would come to hold a snapshot's worth.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::Directory;
use super::commands::Commands;
use crate::clock::unix_time;
use crate::model::Snapshot;
use crate::wire::{self, snapshot};

const PIECES_AHEAD: usize = 4;

type Read = wire::Result<Snapshot>;

/// The thread ends when this is dropped.
pub(super) struct Reader(mpsc::Sender<Job>);

struct Job {
    asked: f64,
    pieces: mpsc::Receiver<Bytes>,
    done: oneshot::Sender<Read>,
}

impl Reader {
    pub(super) fn start(commands: Arc<Commands>, directory: Arc<Mutex<Arc<Directory>>>) -> Self {
        let (sender, mut jobs) = mpsc::channel(1);
        // Without a thread the snapshot fails, and says so.
        _ = std::thread::Builder::new().name("snapshots".into()).spawn(move || {
            while let Some(Job { asked, pieces, done }) = jobs.blocking_recv() {
                let mut read = read(pieces);
                if let Ok(snapshot) = &mut read {
                    commands.reconcile(snapshot, asked);
                    let fresh = Arc::new(Directory::of(snapshot));
                    let _freed_here = std::mem::replace(&mut *directory.lock(), fresh);
                }
                _ = done.send(read);
            }
        });
        Self(sender)
    }

    pub(super) fn has_died(&self) -> bool {
        self.0.is_closed()
    }

    /// Returns where the pieces of the answer go, and where the snapshot comes out after the last.
    pub(super) async fn begin(&self) -> (mpsc::Sender<Bytes>, oneshot::Receiver<Read>) {
        let ((sender, pieces), (done, read)) = (mpsc::channel(PIECES_AHEAD), oneshot::channel());
        _ = self.0.send(Job { asked: unix_time(), pieces, done }).await;
        (sender, read)
    }
}

fn read(mut pieces: mpsc::Receiver<Bytes>) -> Read {
    let mut reader = snapshot::Reader::default();
    while let Some(piece) = pieces.blocking_recv() {
        reader.push(&piece)?;
    }
    reader.finish()
}
