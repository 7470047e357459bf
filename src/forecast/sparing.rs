//! Shortens a long replay. Nearly all offers of a real master are declined, and this leaves most of those out: a
//! framework gets only a few more than it has lately been using, and room that no task fits is skipped.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::model::{AgentId, FrameworkId, IndexMap, IndexSet, Quantities};
use crate::sim::rationing::Rationing;

/// About so many offers may be made in vain in one replay.
const SPARE_OFFERS: f64 = 4.0e6;
const LEAST_OFFERS: usize = 2;
/// How many agents are looked at for each offer that is wanted, since filters rule some out.
const CHOICE: usize = 4;

pub(super) struct Sparing {
    /// No task is smaller in any resource.
    least: Quantities,
    /// The agents that have that much free.
    open: IndexSet<AgentId>,
    /// How many more offers a framework gets in a run than it has lately been using.
    extra_offers: usize,
    /// For how long one that has no use for offers gets none, unless it has new work.
    rest: Duration,
    rations: IndexMap<FrameworkId, Ration>,
}

#[derive(Default)]
struct Ration {
    lately_used: usize,
    most_offers: usize,
    /// When it last declined with no use for any.
    rests_since: Option<Instant>,
}

impl Sparing {
    /// `None` for a replay that is short enough to afford every offer.
    pub(super) fn for_replay(
        least: Quantities,
        seconds: f64,
        frameworks: usize,
        agents: usize,
    ) -> Option<Self> {
        let in_a_second = SPARE_OFFERS / seconds / frameworks.max(1) as f64;
        let extra_offers = LEAST_OFFERS.max(in_a_second as usize);
        if extra_offers >= agents {
            return None;
        }
        let rest = Duration::from_secs((LEAST_OFFERS as f64 / in_a_second) as u64);
        Some(Self { least, open: IndexSet::default(), extra_offers, rest, rations: IndexMap::default() })
    }

    fn ration(&mut self, id: &FrameworkId) -> &mut Ration {
        self.rations.entry(id.clone()).or_default()
    }
}

impl Rationing for Sparing {
    fn note_room(&mut self, id: &AgentId, offerable: Option<&Quantities>) {
        if offerable.is_some_and(|free| free.contains(&self.least)) {
            self.open.insert(id.clone());
        } else {
            self.open.swap_remove(id);
        }
    }

    fn note_answer(&mut self, id: &FrameworkId, is_accept: bool, offers: usize, now: Instant) {
        let ration = self.ration(id);
        let before = ration.lately_used;
        ration.lately_used =
            if is_accept { before + 2 * offers } else { before.saturating_sub(offers).min(before / 2) };
        ration.rests_since = (ration.lately_used == 0).then_some(now);
    }

    fn note_new_work(&mut self, id: &FrameworkId) {
        self.ration(id).rests_since = None;
    }

    fn set_most_offers(&mut self, id: &FrameworkId, most: usize) {
        self.ration(id).most_offers = most;
    }

    fn offers_in_a_run(&self, id: &FrameworkId, now: Instant) -> usize {
        let Some(ration) = self.rations.get(id) else { return 0 };
        let is_resting = ration.rests_since.is_some_and(|at| now < at + self.rest);
        if is_resting { 0 } else { (ration.lately_used + self.extra_offers).min(ration.most_offers) }
    }

    fn agents_to_offer(
        &self,
        listening: &BTreeSet<FrameworkId>,
        now: Instant,
        random: &mut fastrand::Rng,
    ) -> Vec<AgentId> {
        let (before, after) = self.open.as_slice().split_at(random.usize(..=self.open.len()));
        if self.open.is_empty() {
            return Vec::new();
        }
        let wanted: usize = listening.iter().map(|id| self.offers_in_a_run(id, now)).sum();
        after.iter().chain(before).take(wanted * CHOICE).cloned().collect()
    }
}
