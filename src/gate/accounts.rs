//! Has the engine tally what frameworks use, and takes the outcome to the records.
//!
//! A batch of use and its checkpoint commit together in the gate's book. In an election the checkpoint goes to
//! ZooKeeper first, so a successor never counts again what a book has. At worst it lacks a batch, and says so.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::Gate;
use crate::clock::{self, unix_time, unix_time_of};
use crate::engine::Input;
use crate::model::{Checkpoint, FrameworkId, Posting, StateRecord};
use crate::usage::{Batch, Entries, Event};

/// A disk that takes longer holds up neither a stop nor the next checkpoint.
const SAVE_TIMEOUT: Duration = Duration::from_secs(2);
/// A gate that is still active after so long is not cut off from ZooKeeper, which just refuses its state.
const LONGEST_UNSHARED: Duration = Duration::from_secs(30);
const MOST_TERMS: usize = 100;

#[derive(Default)]
pub(super) struct Accounts {
    /// `None` until the time is known.
    open: Mutex<Option<Open>>,
    /// Since when ZooKeeper has taken no checkpoint. It is held from a tally until its batch is on its way to the disk.
    unshared_since: tokio::sync::Mutex<Option<Instant>>,
}

/// Times are in seconds since 1970.
struct Open {
    /// Since the last checkpoint, which was at `since`.
    entries: Entries,
    since: f64,
    /// What ends with a checkpoint that ZooKeeper may not have yet. It is lost with the term.
    sealed: Option<Batch>,
    /// As in a [`Checkpoint`].
    terms: Vec<(String, f64)>,
    /// When the gate last saw the cluster, and whether it has lost sight of it since.
    sight: Option<(f64, bool)>,
    began_afresh: bool,
}

impl Gate {
    /// Carries on from the last checkpoint. `shared` is the one in ZooKeeper, or the copy in the state file.
    pub(super) fn open_accounts(&self, shared: Option<Arc<Checkpoint>>) {
        let last = self.last_checkpoint(shared);
        last.as_deref().inspect(|last| clock::resume(last));
        let since = last.as_ref().map_or(unix_time_of(self.started), |last| last.time);
        let own = self.leadership.as_ref().map_or(Checkpoint::LONE_GATE, |leadership| &leadership.address);
        let earlier = last.as_ref().map_or(&[][..], |last| &last.terms);
        let mut terms = earlier[earlier.len().saturating_sub(MOST_TERMS)..].to_vec();
        if terms.last().is_none_or(|(gate, _)| gate != own) {
            terms.push((own.into(), since));
        }
        let sight = last.is_some().then_some((since, true));
        *self.accounts.open.lock() = Some(Open {
            entries: Entries::default(),
            since,
            sealed: None,
            terms,
            sight,
            began_afresh: last.is_none(),
        });
        self.handle(Input::Clock(unix_time()));
        if last.is_some() {
            self.handle(Input::Restore(FrameworkId::default(), StateRecord::Checkpoint(last)));
        }
    }

    /// If the last term was this gate's, nobody has more of it than its own book. The rest is then worked out anew.
    fn last_checkpoint(&self, shared: Option<Arc<Checkpoint>>) -> Option<Arc<Checkpoint>> {
        let is_whole = |own: &Arc<Checkpoint>| {
            shared.as_ref().is_none_or(|shared| {
                shared.time <= own.time || self.is_elected() && shared.terms.last() == own.terms.last()
            })
        };
        self.usage.last_checkpoint().filter(is_whole).or(shared)
    }

    /// Whether the time has been checked against the master's.
    pub(super) fn knows_the_time(&self) -> bool {
        self.accounts.open.lock().is_some()
    }

    /// Whether the accounts were opened with no checkpoint.
    pub(super) fn began_afresh(&self) -> bool {
        self.with_accounts(|open| open.began_afresh).unwrap_or_default()
    }

    pub(super) async fn keep_accounts(&self) -> Infallible {
        let intervals = || self.inspect(|engine| engine.tally_intervals());
        let tallies = async {
            loop {
                sleep(intervals().0).await;
                self.tally(false).await;
            }
        };
        let checkpoints = async {
            loop {
                sleep(intervals().1).await;
                self.save_accounts().await;
            }
        };
        tokio::select! {
            never = tallies => never,
            never = checkpoints => never,
        }
    }

    /// Brings the records of use and the recording up to the moment.
    pub(crate) async fn save_accounts(&self) {
        if !self.knows_the_time() {
            return;
        }
        self.close_batch().await;
        let (usage, store) = (self.usage.clone(), self.store.clone());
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
        let mut unshared_since = self.accounts.unshared_since.lock().await;
        self.tally(true).await;
        let is_shared = match &self.leadership {
            Some(leadership) => leadership.mirror.commit().await,
            None => true,
        };
        *unshared_since = (!is_shared).then(|| unshared_since.unwrap_or_else(Instant::now));
        let is_safe = unshared_since.is_none_or(|since| since.elapsed() > LONGEST_UNSHARED && self.may_act());
        if let Some(batch) = self.with_accounts(|open| open.sealed.take_if(|_| is_safe)).flatten() {
            self.usage.add(batch);
        }
    }

    /// All that has been posted comes before this checkpoint.
    pub(super) fn seal(&self, checkpoint: Checkpoint) {
        self.with_accounts(|open| {
            let checkpoint =
                Arc::new(Checkpoint { terms: open.terms.clone(), boot: clock::boot(), ..checkpoint });
            if let Some(leadership) = &self.leadership {
                leadership
                    .mirror
                    .persist(&FrameworkId::default(), &StateRecord::Checkpoint(Some(checkpoint.clone())));
            }
            let since = std::mem::replace(&mut open.since, checkpoint.time);
            let batch = Batch { since, entries: std::mem::take(&mut open.entries), checkpoint };
            open.sealed = Some(match open.sealed.take() {
                Some(earlier) => earlier.followed_by(batch),
                None => batch,
            });
        });
    }

    pub(super) fn post(&self, mut posting: Posting) {
        if !posting.is_correction {
            posting.usage.measured = self.observers.agent_usage.take_measured(&posting.account.framework);
        }
        for posting in posting.by_role() {
            self.observers.group_totals.add(&posting);
            self.with_accounts(|open| open.entries.post(posting));
        }
    }

    pub(super) fn note_event(&self, event: Event) {
        self.with_accounts(|open| open.entries.note(event));
    }

    /// A snapshot has come. If the gate or the master was away since the last, that stretch is estimated.
    pub(super) fn note_sight(&self, answering_since: Option<Instant>) {
        let now = unix_time();
        let Some((since, was_lost)) = self.with_accounts(|open| open.sight.replace((now, false))).flatten()
        else {
            return;
        };
        if was_lost || answering_since.is_some_and(|back| unix_time_of(back) > since) {
            self.note_event(Event::Outage(since.min(now)..now));
        }
    }

    pub(super) fn note_lost_sight(&self) {
        self.with_accounts(|open| open.sight = open.sight.map(|(since, _)| (since, true)));
    }

    fn with_accounts<T>(&self, work: impl FnOnce(&mut Open) -> T) -> Option<T> {
        self.accounts.open.lock().as_mut().map(work)
    }

    async fn tally(&self, with_checkpoint: bool) {
        self.handle(Input::Clock(unix_time()));
        self.handle(Input::Tally { with_checkpoint });
        self.finish_pending_work().await;
    }
}
