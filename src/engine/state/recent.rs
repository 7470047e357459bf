//! A short memory.

use std::collections::VecDeque;

use crate::engine::tuning::MOST_REMEMBERED;

/// Adds `item`, and forgets the oldest if there are too many.
pub(super) fn push_recent<T>(recent: &mut VecDeque<T>, item: T) {
    if recent.len() == MOST_REMEMBERED {
        recent.pop_front();
    }
    recent.push_back(item);
}
