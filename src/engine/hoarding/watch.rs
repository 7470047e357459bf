//! When a framework's offers are next checked against their deadline.

use std::time::Instant;

#[derive(Default)]
pub(crate) struct Watch {
    /// When a shown offer may be overdue.
    next_check: Option<Instant>,
    pub(super) reclaiming: Option<Reclaiming>,
}

/// The last step of taking offers back bit by bit.
#[derive(Clone, Copy)]
pub(crate) struct Reclaiming {
    /// How many went to a rival that wants more.
    pub agents: usize,
    pub not_before: Instant,
}

impl Watch {
    pub(crate) fn next_check(&self) -> Option<Instant> {
        self.next_check
    }

    pub(crate) fn check_at(&mut self, at: Option<Instant>) {
        self.next_check = at;
    }

    pub(crate) fn check_by(&mut self, due: Instant) {
        self.next_check = Some(self.next_check.map_or(due, |at| at.min(due)));
    }
}
