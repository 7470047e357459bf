//! What becomes free on one agent, and as much headroom in its groups, kept for one framework.

use std::time::Instant;

use crate::model::{AgentId, Quantities, Role};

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
    /// To find out whether a framework that has never launched is idle or has large tasks.
    Guess,
}

impl Earmark {
    pub(in crate::engine) fn deadline(&self) -> Instant {
        self.stalls_at.min(self.ends_at)
    }
}
