//! A way for a long simulation to leave out offers that a real master would make in vain.

use std::collections::BTreeSet;
use std::time::Instant;

use crate::model::{AgentId, FrameworkId, Quantities};

pub(crate) trait Rationing: Send {
    /// What the master could offer of the agent has changed.
    fn note_room(&mut self, id: &AgentId, offerable: Option<&Quantities>);

    fn note_answer(&mut self, id: &FrameworkId, is_accept: bool, offers: usize, now: Instant);

    /// The framework has revived, or one of its tasks has ended.
    fn note_new_work(&mut self, id: &FrameworkId);

    fn set_most_offers(&mut self, id: &FrameworkId, most: usize);

    fn offers_in_a_run(&self, id: &FrameworkId, now: Instant) -> usize;

    fn agents_to_offer(
        &self,
        listening: &BTreeSet<FrameworkId>,
        now: Instant,
        random: &mut fastrand::Rng,
    ) -> Vec<AgentId>;
}
