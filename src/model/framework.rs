//! What a framework says about itself, and what the gate says for it.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use super::constraints::{OfferConstraints, OfferFilters};
use super::ids::{AgentId, ExecutorId, FrameworkId, OfferId, Role, TaskId};
use super::offer::InverseAnswer;
use super::operation::OfferResponse;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FrameworkInfo {
    pub id: Option<FrameworkId>,
    pub name: String,
    pub user: String,
    pub principal: Option<String>,
    pub hostname: Option<String>,
    pub webui_url: Option<String>,
    pub roles: Vec<Role>,
    pub labels: Vec<(String, String)>,
    /// Without the GPU_RESOURCES capability the master by default offers no agent that has GPUs.
    pub takes_gpus: bool,
    /// Without REGION_AWARE it offers no agent of another region.
    pub is_region_aware: bool,
    /// These two capabilities decide how the resources of an offer are written.
    pub is_multi_role: bool,
    pub refines_reservations: bool,
    pub offer_filters: OfferFilters,
    /// In seconds.
    pub failover_timeout: f64,
}

impl FrameworkInfo {
    /// The roles that a REVIVE or SUPPRESS acts on: all if it names none, and none if one is foreign.
    pub(crate) fn roles_named(&self, named: &[Role]) -> BTreeSet<Role> {
        let own = BTreeSet::from_iter(self.roles.iter().cloned());
        if named.is_empty() {
            return own;
        }
        let is_valid = named.iter().all(|role| own.contains(role));
        if is_valid { named.iter().cloned().collect() } else { BTreeSet::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mode {
    Enforce,
    /// Changes nothing, and logs what it would have done.
    Observe,
}

impl Mode {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Enforce, Self::Observe].into_iter().find(|mode| mode.as_str() == name)
    }

    pub(crate) fn as_str(self) -> &'static str {
        if self == Self::Enforce { "enforce" } else { "observe" }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// The payload of SUBSCRIBE and UPDATE_FRAMEWORK.
#[derive(Clone, Debug, Default)]
pub(crate) struct Registration {
    pub info: FrameworkInfo,
    pub suppressed: BTreeSet<Role>,
    pub constraints: OfferConstraints,
}

/// A call of a subscribed framework that policy has a say in.
#[derive(Clone, Debug)]
pub(crate) enum Request {
    Respond(OfferResponse),
    AnswerInverse(InverseAnswer),
    Revive(Vec<Role>),
    Suppress(Vec<Role>),
    Update(Registration),
    Teardown,
}

/// A call that the gate makes in a framework's name.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum GateCall {
    Decline {
        offers: Vec<OfferId>,
        refuse: Duration,
    },
    AnswerInverse(InverseAnswer),
    Suppress {
        roles: Vec<Role>,
    },
    Revive {
        roles: Vec<Role>,
    },
    /// Without a grace period, the task's own applies.
    Kill {
        task: TaskId,
        agent: AgentId,
        grace: Option<Duration>,
    },
    Shutdown {
        executor: ExecutorId,
        agent: AgentId,
    },
}
