//! What an agent has said of the cpu that its executors use.

use std::time::Instant;

use super::ids::{AgentId, FrameworkId, IndexMap};

pub(crate) struct CpuReading {
    pub agent: AgentId,
    /// The reading is of the time from then to now.
    pub since: Instant,
    /// The cpus that each framework's busiest executor has used. A framework is left out if any of them is unknown.
    pub busiest: IndexMap<FrameworkId, f64>,
}
