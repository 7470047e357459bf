//! What the master cannot tell a gate that has restarted.

use super::{AgentId, OfferId, Resource, TaskId};

/// One fact about a framework. It replaces the last of its kind.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Memo {
    Strikes(u32),
    /// The reservations and volumes that it made on an agent.
    Property(AgentId, Vec<Resource>),
    Lease(Option<Lease>),
    Driver(Option<DriverRecord>),
    /// Whether its driver holds an offer.
    DriverOffer(OfferId, bool),
    /// Where its driver takes a task to be running.
    DriverTask(TaskId, Option<AgentId>),
}

/// What it takes to find a libmesos driver again. It holds no secret.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DriverRecord {
    pub pid: String,
    pub peer: String,
    pub signer: String,
    pub principal: Option<String>,
    pub subscribe: Vec<u8>,
}

impl Memo {
    /// Whether it only says that there is nothing to remember.
    pub(crate) fn is_blank(&self) -> bool {
        match self {
            Self::Strikes(strikes) => *strikes == 0,
            Self::Property(_, parts) => parts.is_empty(),
            Self::Lease(lease) => lease.is_none(),
            Self::Driver(record) => record.is_none(),
            Self::DriverOffer(_, is_held) => !is_held,
            Self::DriverTask(_, agent) => agent.is_none(),
        }
    }
}

/// A subscription through the gate. Its timeouts are in seconds, as in FrameworkInfo.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lease {
    pub own_timeout: f64,
    /// What the master was told.
    pub timeout: f64,
}

impl Lease {
    pub(crate) fn new(own_timeout: f64, floor: f64) -> Self {
        Self { own_timeout, timeout: if own_timeout < floor && floor > 0.0 { floor } else { own_timeout } }
    }

    pub(crate) fn is_raised(self) -> bool {
        self.timeout > self.own_timeout
    }
}
