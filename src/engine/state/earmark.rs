//! What becomes free on one agent, and as much headroom in its groups, kept for one framework.

use std::time::Instant;

use crate::model::{AgentId, Quantities, Role};

/// Those of one framework. Only the first may also wait for headroom.
#[derive(Default)]
pub(in crate::engine) struct Earmarks {
    pub(super) list: Vec<Earmark>,
    /// How many it may have beyond the first. Each that fills adds one, and each that is given up halves this.
    pub window: usize,
}

#[derive(Clone)]
pub(in crate::engine) struct Earmark {
    pub agent: AgentId,
    pub role: Role,
    pub need: Quantities,
    pub purpose: Purpose,
    /// When it is given up unless another task ends there, and when it is given up in any case.
    pub stalls_at: Instant,
    pub ends_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::engine) enum Purpose {
    /// For a task of known size.
    Task,
    /// To find out whether a framework whose tasks' size is unknown is idle or has large tasks.
    Guess,
}

impl Earmarks {
    pub(in crate::engine) fn all(&self) -> &[Earmark] {
        &self.list
    }

    pub(in crate::engine) fn on(&self, id: &AgentId) -> Option<&Earmark> {
        self.list.iter().find(|earmark| earmark.agent == *id)
    }

    pub(in crate::engine) fn has_guess(&self) -> bool {
        self.list.iter().any(|earmark| earmark.purpose == Purpose::Guess)
    }

    pub(super) fn need(&self) -> Quantities {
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
