//! What is saved at one time. The use and the checkpoint that follows it are one fact, and commit together.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::model::{Account, Checkpoint, Departure, FrameworkId, Posting};

/// Times are in seconds since 1970.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    AccountOpened(Arc<Account>, f64),
    Departed(FrameworkId, Departure, f64),
    /// The gate could not see the cluster, and has worked out the use afterwards.
    Outage(Range<f64>),
}

#[derive(Default)]
pub(crate) struct Entries {
    pub(super) events: Vec<Event>,
    /// By account, and by whether they are corrections.
    pub(super) postings: HashMap<(Arc<Account>, bool), Posting>,
}

/// All use from one checkpoint to the next.
pub(crate) struct Batch {
    /// The time of the checkpoint before.
    pub since: f64,
    pub entries: Entries,
    pub checkpoint: Arc<Checkpoint>,
}

impl Entries {
    pub(crate) fn note(&mut self, event: Event) {
        self.events.push(event);
    }

    pub(crate) fn post(&mut self, posting: Posting) {
        let key = (posting.account.clone(), posting.is_correction);
        if let Some(Posting { during, usage, .. }) = self.postings.get_mut(&key) {
            *during = during.start.min(posting.during.start)..during.end.max(posting.during.end);
            *usage += &posting.usage;
        } else {
            self.postings.insert(key, posting);
        }
    }
}

impl Batch {
    /// How many things it holds, each of some hundred bytes.
    pub(super) fn len(&self) -> usize {
        let Self { entries, checkpoint, .. } = self;
        1 + entries.events.len()
            + entries.postings.len()
            + checkpoint.balances.len()
            + checkpoint.allocations.len()
    }

    pub(crate) fn followed_by(mut self, next: Self) -> Self {
        self.entries.events.extend(next.entries.events);
        for posting in next.entries.postings.into_values() {
            self.entries.post(posting);
        }
        Self { checkpoint: next.checkpoint, ..self }
    }
}
