//! Reads the indexes.

use std::time::Instant;

use super::State;
use super::framework::Framework;
use super::indexes::List;
use crate::engine::ids::FrameworkKey;

impl State {
    /// It is never stale, since a framework with an open edit is judged as it is now. Such a one comes last.
    pub(crate) fn listed(&self, list: List) -> impl Iterator<Item = &Framework> {
        let settled = self.indexes.list(list).iter().filter(|key| !self.under_edit.contains(key));
        let edited = self.under_edit.iter().filter_map(|key| self.get(*key));
        settled.map(|key| &self[*key]).chain(edited.filter(move |framework| list.includes(framework)))
    }

    /// For a caller that edits them one by one.
    pub(crate) fn listed_keys(&self, list: List) -> Vec<FrameworkKey> {
        self.listed(list).map(|framework| framework.key).collect()
    }

    pub(crate) fn count(&self, list: List) -> usize {
        if self.under_edit.is_empty() { self.indexes.list(list).len() } else { self.listed(list).count() }
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        debug_assert!(self.under_edit.is_empty(), "timers are read between edits");
        self.indexes.next_deadline()
    }

    pub(crate) fn due_frameworks(&self) -> Vec<FrameworkKey> {
        debug_assert!(self.under_edit.is_empty(), "timers are read between edits");
        self.indexes.due_by(self.now).collect()
    }

    /// For preemption: the next of those that want more, and the next of the rest.
    pub(crate) fn next_reviews(&self) -> impl DoubleEndedIterator<Item = (Instant, FrameworkKey)> {
        debug_assert!(self.under_edit.is_empty(), "timers are read between edits");
        self.indexes.next_reviews()
    }
}
