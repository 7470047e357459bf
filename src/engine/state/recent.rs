//! A short memory.

use std::collections::VecDeque;
use std::time::Instant;

use crate::engine::tuning::{MOST_REMEMBERED, REFILL};
use crate::model::Quantities;

/// The most of each resource that has been noted lately.
#[derive(Clone, Default)]
pub(crate) struct RecentPeak {
    pub amounts: Quantities,
    /// When it was last reached.
    pub at: Option<Instant>,
}

impl RecentPeak {
    pub(crate) fn note(&mut self, amounts: &Quantities, now: Instant) {
        if !self.is_fresh(now) || amounts.contains(&self.amounts) {
            *self = Self { amounts: amounts.clone(), at: Some(now) };
        } else {
            self.amounts = self.amounts.max(amounts);
        }
    }

    pub(crate) fn is_fresh(&self, now: Instant) -> bool {
        self.at.is_some_and(|at| now < at + REFILL)
    }
}

/// Adds `item`, and forgets the oldest if there are too many.
pub(crate) fn push_recent<T>(recent: &mut VecDeque<T>, item: T) {
    if recent.len() == MOST_REMEMBERED {
        recent.pop_front();
    }
    recent.push_back(item);
}
