//! Reads snapshots as they arrive, apart from the calls, since one can have hundreds of megabytes.
//!
//! It is always the same thread. The allocator keeps freed memory for the thread that took it, so
//! each thread of a pool would come to hold a snapshot's worth.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::absent_agents::{AbsentAgents, Elected};
use crate::clock::unix_time;
use crate::gate::observe::Observers;
use crate::model::Snapshot;
use crate::wire::{self, snapshot};

const PIECES_AHEAD: usize = 4;

type Read = wire::Result<Snapshot>;

/// The thread ends when this is dropped.
pub(super) struct Reader(mpsc::Sender<Job>);

struct Job {
    asked: f64,
    pieces: mpsc::Receiver<Bytes>,
    elected: oneshot::Receiver<Elected>,
    done: oneshot::Sender<Read>,
}

/// Takes the pieces of the answer and then when its master was elected, and gives the snapshot.
pub(super) struct Reading {
    pub pieces: mpsc::Sender<Bytes>,
    pub elected: oneshot::Sender<Elected>,
    pub read: oneshot::Receiver<Read>,
}

impl Reader {
    pub(super) fn start(observers: Arc<Observers>) -> Self {
        let (sender, mut jobs) = mpsc::channel(1);
        // Without a thread the snapshot fails, and says so.
        _ = std::thread::Builder::new().name("snapshots".into()).spawn(move || {
            let mut absent = AbsentAgents::default();
            while let Some(Job { asked, pieces, elected, done }) = jobs.blocking_recv() {
                let mut read = read(pieces);
                // An answer that broke off may still be readable.
                let Ok(elected) = elected.blocking_recv() else { continue };
                if let Ok(snapshot) = &mut read {
                    if absent.is_first()
                        && let Some(elected) = elected
                    {
                        for (agent, launched, ..) in
                            observers.task_commands.on_agents(|agent| !snapshot.agents.contains_key(agent))
                        {
                            absent.restore(agent, launched, elected, (Instant::now(), unix_time()));
                        }
                    }
                    absent.review(snapshot, elected, Instant::now());
                    observers.note_snapshot(snapshot, asked);
                }
                _ = done.send(read);
            }
        });
        Self(sender)
    }

    pub(super) fn has_died(&self) -> bool {
        self.0.is_closed()
    }

    pub(super) async fn begin(&self) -> Reading {
        let (piece_sender, pieces) = mpsc::channel(PIECES_AHEAD);
        let (election_sender, elected) = oneshot::channel();
        let (done, read) = oneshot::channel();
        _ = self.0.send(Job { asked: unix_time(), pieces, elected, done }).await;
        Reading { pieces: piece_sender, elected: election_sender, read }
    }
}

fn read(mut pieces: mpsc::Receiver<Bytes>) -> Read {
    let mut reader = snapshot::Reader::default();
    while let Some(piece) = pieces.blocking_recv() {
        reader.push(&piece)?;
    }
    reader.finish()
}
