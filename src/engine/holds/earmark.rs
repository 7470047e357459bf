//! What becomes free on one agent, and as much headroom in its groups, kept for one framework.

use std::time::{Duration, Instant};

use crate::engine::demand::Size;
use crate::engine::state::State;
use crate::model::{AgentId, Quantities, Role};
use crate::util::backoff::{Backoff, TimeRange};

/// Those of one framework.
#[derive(Default)]
pub(crate) struct Earmarks {
    list: Vec<Earmark>,
    /// Whether the others under a limit have been leaving it what they free, since its last launch.
    is_gathering_headroom: bool,
    headroom_pause: Backoff,
    /// The most that it has had while room was gathered for it.
    highest_share: Option<f64>,
}

#[derive(Clone)]
pub(crate) struct Earmark {
    pub agent: AgentId,
    pub role: Role,
    pub need: Quantities,
    /// What that was worked out from.
    pub size: Size,
    /// When it is given up unless another task ends there, and when it is given up in any case.
    pub stalls_at: Instant,
    pub ends_at: Instant,
    pub began: Instant,
    /// Set once the task fits. The master may never offer the room to its owner, so the hold ends then.
    pub lapses_at: Option<Instant>,
}

impl Earmarks {
    pub(crate) fn all(&self) -> &[Earmark] {
        &self.list
    }

    pub(crate) fn need(&self) -> Quantities {
        self.list.iter().fold(Quantities::default(), |sum, earmark| sum + &earmark.need)
    }

    /// Only an edit calls this and [`Self::remove`], since the agent has a hold to match.
    pub(crate) fn add(&mut self, earmark: Earmark) {
        self.list.push(earmark);
    }

    pub(crate) fn remove(&mut self, id: &AgentId) {
        self.list.retain(|earmark| earmark.agent != *id);
    }

    pub(crate) fn extend(&mut self, id: &AgentId, stalls_at: Instant) {
        for earmark in self.list.iter_mut().filter(|earmark| earmark.agent == *id) {
            earmark.stalls_at = stalls_at;
        }
    }

    /// Room that took long to gather is worth as long a wait.
    pub(super) fn note_filled(&mut self, id: &AgentId, least_wait: Duration, now: Instant) {
        for earmark in self.list.iter_mut().filter(|earmark| earmark.agent == *id) {
            earmark.lapses_at = Some(now + least_wait.max(now - earmark.began));
        }
    }

    pub(super) fn highest_share(&self) -> Option<f64> {
        self.highest_share
    }

    pub(super) fn note_highest_share(&mut self, share: f64) {
        self.highest_share = Some(share);
    }

    pub(crate) fn is_gathering_headroom(&self) -> bool {
        self.is_gathering_headroom
    }

    pub(crate) fn is_headroom_paused(&self, now: Instant) -> bool {
        self.headroom_pause.is_running(now)
    }

    pub(super) fn begin_gathering_headroom(&mut self) {
        self.is_gathering_headroom = true;
    }

    pub(super) fn give_up_headroom(&mut self, pause: TimeRange, now: Instant) {
        self.is_gathering_headroom = false;
        self.headroom_pause.extend(pause, now);
    }

    pub(crate) fn note_launch(&mut self) {
        self.is_gathering_headroom = false;
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.list.iter().map(Earmark::deadline).min()
    }
}

impl Earmark {
    /// Whether the task fits what no task uses on the agent.
    pub(crate) fn is_filled(&self, state: &State) -> bool {
        let agent = state.agents().get(&self.agent);
        agent.is_some_and(|agent| agent.unused().usable_by(&self.role).contains(&self.need))
    }

    pub(crate) fn deadline(&self) -> Instant {
        let given_up = self.stalls_at.min(self.ends_at);
        self.lapses_at.map_or(given_up, |lapses_at| lapses_at.min(given_up))
    }
}
