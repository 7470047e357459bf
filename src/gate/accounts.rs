//! Has the engine tally what frameworks use, and takes the outcome to the records.
//!
//! A batch of use and its checkpoint commit together in the gate's book. In an election the checkpoint goes to
//! ZooKeeper first, so a successor never counts again what a book has. At worst it lacks a batch, and says so.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::books::Books;
use super::engine_lock::EngineLock;
use super::observe::Observers;
use super::records::Records;
use crate::clock::{self, unix_time, unix_time_of};
use crate::engine::Input;
use crate::model::{Checkpoint, FrameworkId, StateRecord};
use crate::storage::usage::UsageStore;

/// A disk that takes longer holds up neither a stop nor the next checkpoint.
const SAVE_TIMEOUT: Duration = Duration::from_secs(2);
/// A gate that is still active after so long is not cut off from ZooKeeper, which just refuses its state.
const LONGEST_UNSHARED: Duration = Duration::from_secs(30);
const MOST_TERMS: usize = 100;

pub(crate) struct Accounts {
    started: Instant,
    /// Since when ZooKeeper has taken no checkpoint. It is held from a tally until its batch is on its way to the disk.
    unshared_since: tokio::sync::Mutex<Option<Instant>>,
    usage: Arc<UsageStore>,
    engine: Arc<EngineLock>,
    books: Arc<Books>,
    records: Arc<Records>,
    observers: Arc<Observers>,
}

impl Accounts {
    pub(super) fn new(
        usage: Arc<UsageStore>,
        engine: Arc<EngineLock>,
        books: Arc<Books>,
        records: Arc<Records>,
        observers: Arc<Observers>,
    ) -> Self {
        Self {
            started: Instant::now(),
            unshared_since: tokio::sync::Mutex::default(),
            usage,
            engine,
            books,
            records,
            observers,
        }
    }

    /// They are opened once the time has been checked against the master's.
    pub(super) fn are_open(&self) -> bool {
        self.books.knows_the_time()
    }

    pub(super) fn began_afresh(&self) -> bool {
        self.books.began_afresh()
    }

    pub(super) fn trouble(&self) -> Option<String> {
        self.usage.trouble()
    }

    /// Carries on from the last checkpoint. `shared` is the one in ZooKeeper, or the copy in the state file.
    pub(super) fn open(&self, shared: Option<Arc<Checkpoint>>) {
        let last = self.last_checkpoint(shared);
        if let Some(last) = &last {
            clock::resume(last);
        }
        let since = last.as_ref().map_or(unix_time_of(self.started), |last| last.time);
        let own = self.records.leadership().map_or(Checkpoint::LONE_GATE, |leadership| &leadership.address);
        let earlier = last.as_ref().map_or(&[][..], |last| &last.terms);
        let mut terms = earlier[earlier.len().saturating_sub(MOST_TERMS)..].to_vec();
        if terms.last().is_none_or(|(gate, _)| gate != own) {
            terms.push((own.into(), since));
        }
        self.books.open(since, terms, last.is_none());
        self.engine.handle(Input::Clock(unix_time()));
        if last.is_some() {
            self.engine.handle(Input::Restore(FrameworkId::default(), StateRecord::Checkpoint(last)));
        }
    }

    /// If the last term was this gate's, nobody has more of it than its own book. The rest is then worked out anew.
    fn last_checkpoint(&self, shared: Option<Arc<Checkpoint>>) -> Option<Arc<Checkpoint>> {
        let is_whole = |own: &Arc<Checkpoint>| {
            shared.as_ref().is_none_or(|shared| {
                shared.time <= own.time
                    || self.records.leadership().is_some() && shared.terms.last() == own.terms.last()
            })
        };
        self.usage.last_checkpoint().filter(is_whole).or(shared)
    }

    pub(super) async fn run(&self) -> Infallible {
        let intervals = || self.engine.inspect(|engine| engine.tally_intervals());
        let tallies = async {
            loop {
                sleep(intervals().0).await;
                self.tally(false).await;
            }
        };
        let checkpoints = async {
            loop {
                sleep(intervals().1).await;
                self.save().await;
            }
        };
        tokio::select! {
            never = tallies => never,
            never = checkpoints => never,
        }
    }

    /// Brings the records of use and the recording up to the moment.
    pub(crate) async fn save(&self) {
        if !self.books.knows_the_time() {
            return;
        }
        self.close_batch().await;
        let usage = self.usage.clone();
        let store = self.records.store().clone();
        let saved_use = spawn_blocking(move || {
            // With this copy, budgets outlast the loss of the book, and the loss is noticed.
            if let Some(checkpoint) = usage.save() {
                store.persist(FrameworkId::default(), StateRecord::Checkpoint(Some(checkpoint)));
                store.hurry();
            }
        });
        let recorder = self.observers.recorder.clone();
        let saved_traffic = spawn_blocking(move || recorder.save());
        _ = timeout(SAVE_TIMEOUT, async { tokio::join!(saved_use, saved_traffic) }).await;
    }

    async fn close_batch(&self) {
        let mut unshared_since = self.unshared_since.lock().await;
        self.tally(true).await;
        let is_shared = match self.records.leadership() {
            Some(leadership) => leadership.mirror.commit().await,
            None => true,
        };
        *unshared_since = (!is_shared).then(|| unshared_since.unwrap_or_else(Instant::now));
        let is_safe =
            unshared_since.is_none_or(|since| since.elapsed() > LONGEST_UNSHARED && self.records.may_act());
        if is_safe && let Some(batch) = self.books.take_sealed() {
            self.usage.add(batch);
        }
    }

    async fn tally(&self, with_checkpoint: bool) {
        self.engine.handle(Input::Clock(unix_time()));
        self.engine.handle(Input::Tally { with_checkpoint });
        self.engine.finish_pending_work().await;
    }
}
