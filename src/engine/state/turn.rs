//! A look at what is free, which every framework gets now and then in case it has new work.

use std::time::{Duration, Instant};

#[derive(Default)]
pub(in crate::engine) struct Turn {
    /// Its place in the round robin. `None` before it has subscribed.
    due: Option<Instant>,
    last_seen: Option<Instant>,
    /// When the turn that it is having ends, and when the next is due.
    current: Option<(Instant, Instant)>,
}

impl Turn {
    pub(in crate::engine) fn due(&self) -> Option<Instant> {
        self.due
    }

    /// When it last answered an offer that had room for a task.
    pub(in crate::engine) fn last_seen(&self) -> Option<Instant> {
        self.last_seen
    }

    /// It may have new work.
    pub(in crate::engine) fn bring_forward(&mut self, now: Instant) {
        self.due = Some(self.due.map_or(now, |due| due.min(now)));
        self.current = None;
    }

    /// It has seen an offer. It keeps its place for `length`, for the agents that it has yet to see.
    pub(in crate::engine) fn note_seen(&mut self, now: Instant, length: Duration, rest: Duration) {
        let ends = self.current.map_or(now + length, |(ends, _)| ends.min(now + length));
        self.current = Some((ends, now + rest));
        self.last_seen = Some(now);
        self.advance(now);
    }

    pub(super) fn advance(&mut self, now: Instant) {
        if let Some((_, next)) = self.current.take_if(|(ends, _)| *ends <= now) {
            self.due = Some(next);
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.current.map(|(ends, _)| ends)
    }
}
