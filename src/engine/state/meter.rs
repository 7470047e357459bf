//! What one framework has used since that was last posted.

use std::sync::Arc;
use std::time::Instant;

use crate::model::{Account, Quantities, ResourceTime, Usage};

#[derive(Default)]
pub(in crate::engine) struct Meter {
    /// `None` until the gate knows who the framework is.
    pub account: Option<Arc<Account>>,
    pub unseen: Option<Unseen>,
    rates: Rates,
    read_at: Option<Instant>,
    unposted: Usage,
    posted_at: Option<Instant>,
}

#[derive(Default, PartialEq)]
pub(super) struct Rates {
    pub allocated: Quantities,
    pub held: Quantities,
    pub is_waiting: bool,
}

/// A stretch in which its tasks may have come and gone with no word to the gate. The meter runs on by what the
/// gate last knew, and a snapshot then shows by how much that was wrong.
#[derive(Clone)]
pub(in crate::engine) struct Unseen {
    pub opened: Instant,
    /// For how many seconds before that it went on with no meter running.
    pub unmetered: f64,
    /// What it had at the start.
    pub before: Quantities,
    metered: ResourceTime,
    /// When the snapshot that is on its way was asked for, and what had been metered by then.
    pub asked: Option<(Instant, ResourceTime)>,
}

impl Unseen {
    pub(in crate::engine) fn new(opened: Instant, unmetered: f64, before: Quantities) -> Self {
        Self { opened, unmetered, before, metered: ResourceTime::default(), asked: None }
    }

    /// Whether too little can have been missed to ask the master about it.
    pub(in crate::engine) fn is_shorter_than(&self, seconds: f64, now: Instant) -> bool {
        self.unmetered + (now - self.opened).as_secs_f64() < seconds
    }

    pub(in crate::engine) fn is_without_use(&self) -> bool {
        self.before.is_zero() && self.metered.is_empty()
    }
}

impl Meter {
    pub(super) fn set_rates(&mut self, rates: Rates, now: Instant) {
        if rates != self.rates {
            self.read(now);
            self.rates = rates;
        }
    }

    /// What was used since the last call, and in how many seconds.
    pub(in crate::engine) fn take(&mut self, now: Instant) -> (Usage, f64) {
        self.read(now);
        let since = self.posted_at.replace(now).unwrap_or(now);
        (std::mem::take(&mut self.unposted), (now - since).as_secs_f64())
    }

    /// From `since` on, or from its last reading if that is later.
    pub(in crate::engine) fn lose_sight(&mut self, since: Instant) {
        let since = self.read_at.map_or(since, |read_at| read_at.max(since));
        self.read(since);
        self.unseen.get_or_insert_with(|| Unseen::new(since, 0.0, self.rates.allocated.clone()));
    }

    /// All up to now is settled.
    pub(in crate::engine) fn begin_anew(&mut self, unseen: Option<Unseen>, now: Instant) {
        self.read(now);
        self.unseen = unseen;
    }

    pub(in crate::engine) fn expect_snapshot(&mut self, now: Instant) {
        if self.unseen.is_some() {
            self.read(now);
        }
        if let Some(unseen) = &mut self.unseen {
            unseen.asked = Some((now, unseen.metered.clone()));
        }
    }

    fn read(&mut self, now: Instant) {
        let seconds = self.read_at.replace(now).map_or(0.0, |last| (now - last).as_secs_f64());
        self.posted_at.get_or_insert(now);
        self.unposted.allocated.accrue(&self.rates.allocated, seconds);
        self.unposted.held.accrue(&self.rates.held, seconds);
        if self.rates.is_waiting {
            self.unposted.waiting += seconds;
        }
        if let Some(unseen) = &mut self.unseen {
            unseen.metered.accrue(&self.rates.allocated, seconds);
        }
    }
}
