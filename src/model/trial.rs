//! Offers of the gate's own making, for room that it would preempt for.

use std::net::SocketAddr;
use std::sync::Arc;

use super::host::Host;
use super::ids::{AgentId, ExecutorId, FrameworkId, OfferId, Role};
use super::ports::Ports;
use super::resource::Resource;
use super::supply::Supply;

const ID_PREFIX: &str = "offergate-trial-";

/// What it takes to make an offer from an agent as the master would. Like agents share one.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct AgentProfile {
    /// Its [ordinary](Resource::is_ordinary) resources.
    pub stock: Supply,
    /// Those that are not reserved.
    pub ports: Ports,
    pub region: Option<Vec<u8>>,
    pub zone: Option<Vec<u8>>,
    /// The names of its attributes that are numbers, ranges or sets.
    pub non_text_attributes: Vec<String>,
    /// Its name in libprocess, such as `slave(1)`.
    pub process: String,
    /// Its attributes and its fault domain. Only `wire` looks inside.
    pub traits: Vec<u8>,
}

/// Planned maintenance of an agent's machine, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Unavailability {
    pub start: i64,
    pub duration: Option<i64>,
}

#[derive(Debug)]
pub(crate) struct TrialOffer {
    pub id: OfferId,
    pub framework: FrameworkId,
    pub role: Role,
    pub is_multi_role: bool,
    pub refines_reservations: bool,
    pub agent: AgentId,
    pub host: Host,
    pub address: Option<SocketAddr>,
    pub profile: Arc<AgentProfile>,
    pub unavailability: Option<Unavailability>,
    pub resources: Vec<Resource>,
    pub ports: Ports,
    /// The framework's own, on that agent.
    pub executors: Vec<ExecutorId>,
}

impl OfferId {
    pub(crate) fn of_trial(agent: &AgentId, number: u64) -> Self {
        format!("{ID_PREFIX}{}-{number}", agent.text()).as_str().into()
    }

    pub(crate) fn is_trial(&self) -> bool {
        self.as_ref().starts_with(ID_PREFIX.as_bytes())
    }
}
