//! What becomes free on one agent, and as much headroom in its groups, kept for one framework.

use std::time::Instant;

use super::backoff::Backoff;
use super::demand::Size;
use crate::model::{AgentId, Quantities, Role};

/// Those of one framework.
#[derive(Default)]
pub(in crate::engine) struct Earmarks {
    pub(super) list: Vec<Earmark>,
    /// Whether the others under a limit have been leaving it what they free, since its last launch.
    pub is_gathering_headroom: bool,
    pub headroom_pause: Backoff,
}

#[derive(Clone)]
pub(in crate::engine) struct Earmark {
    pub agent: AgentId,
    pub role: Role,
    pub need: Quantities,
    /// What that was worked out from.
    pub size: Size,
    /// When it is given up unless another task ends there, and when it is given up in any case.
    pub stalls_at: Instant,
    pub ends_at: Instant,
}

impl Earmarks {
    pub(in crate::engine) fn all(&self) -> &[Earmark] {
        &self.list
    }

    pub(in crate::engine) fn on(&self, id: &AgentId) -> Option<&Earmark> {
        self.list.iter().find(|earmark| earmark.agent == *id)
    }

    pub(in crate::engine) fn need(&self) -> Quantities {
        self.list.iter().fold(Quantities::default(), |sum, earmark| sum + &earmark.need)
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.list.iter().map(Earmark::deadline).min()
    }
}

impl Earmark {
    pub(in crate::engine) fn deadline(&self) -> Instant {
        self.stalls_at.min(self.ends_at)
    }
}
