//! Work that grows with the cluster. It is done in small steps, and other inputs may come between.

use std::ops::Bound::{self, Excluded, Unbounded};

use super::Engine;
use super::merge::Merge;
use super::replant::Replant;

/// About how many agents or tasks one step looks at.
pub(super) const STRIDE: usize = 128;

#[derive(Default)]
pub(super) struct Chores {
    pub merge: Option<Box<Merge>>,
    pub replant: Option<Replant>,
}

impl Engine {
    pub(crate) fn has_chores(&self) -> bool {
        self.chores.merge.is_some() || self.chores.replant.is_some()
    }

    /// Does one step of what a snapshot or a new policy has left to do. Returns whether there is more.
    pub(crate) fn work(&mut self) -> bool {
        match self.chores.replant.is_some() {
            true => self.replant_step(),
            false => self.merge_step(),
        }
        self.steer_freed();
        self.has_chores()
    }
}

pub(super) fn after<T: Clone>(cursor: &Option<T>) -> (Bound<T>, Bound<T>) {
    (cursor.clone().map_or(Unbounded, Excluded), Unbounded)
}
