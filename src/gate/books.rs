//! Collects the use that the engine posts, from one checkpoint to the next.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::observe::Observers;
use super::records::Records;
use crate::clock::{self, unix_time, unix_time_of};
use crate::model::{Checkpoint, FrameworkId, Posting, StateRecord};
use crate::storage::usage::{Batch, Entries, Event};

pub(super) struct Books {
    /// `None` until the time is known.
    open: Mutex<Option<Open>>,
    records: Arc<Records>,
    observers: Arc<Observers>,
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

impl Books {
    pub(super) fn new(records: Arc<Records>, observers: Arc<Observers>) -> Self {
        Self { open: Mutex::default(), records, observers }
    }

    /// `began_afresh` says that there is no checkpoint at `since`.
    pub(super) fn open(&self, since: f64, terms: Vec<(String, f64)>, began_afresh: bool) {
        let sight = if began_afresh { None } else { Some((since, true)) };
        *self.open.lock() =
            Some(Open { entries: Entries::default(), since, sealed: None, terms, sight, began_afresh });
    }

    pub(super) fn take_sealed(&self) -> Option<Batch> {
        self.with_open(|open| open.sealed.take()).flatten()
    }

    /// All that has been posted comes before this checkpoint.
    pub(super) fn seal(&self, checkpoint: Checkpoint) {
        self.with_open(|open| {
            let checkpoint =
                Arc::new(Checkpoint { terms: open.terms.clone(), boot: clock::boot(), ..checkpoint });
            if let Some(leadership) = self.records.leadership() {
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
            self.with_open(|open| open.entries.post(posting));
        }
    }

    pub(super) fn note_event(&self, event: Event) {
        self.with_open(|open| open.entries.note(event));
    }

    /// A snapshot has come. If the gate or the master was away since the last, that stretch is estimated.
    pub(super) fn note_sight(&self, answering_since: Option<Instant>) {
        let now = unix_time();
        let Some((since, was_lost)) = self.with_open(|open| open.sight.replace((now, false))).flatten()
        else {
            return;
        };
        if was_lost || answering_since.is_some_and(|back| unix_time_of(back) > since) {
            self.note_event(Event::Outage(since.min(now)..now));
        }
    }

    pub(super) fn note_lost_sight(&self) {
        self.with_open(|open| open.sight = open.sight.map(|(since, _)| (since, true)));
    }

    /// Whether the time has been checked against the master's.
    pub(super) fn knows_the_time(&self) -> bool {
        self.open.lock().is_some()
    }

    /// Whether the accounts were opened with no checkpoint.
    pub(super) fn began_afresh(&self) -> bool {
        self.with_open(|open| open.began_afresh).unwrap_or_default()
    }

    fn with_open<T>(&self, work: impl FnOnce(&mut Open) -> T) -> Option<T> {
        self.open.lock().as_mut().map(work)
    }
}
