//! What the master cannot tell a gate that has restarted.

use super::{AgentId, Resource};

/// One fact about a framework. It replaces the last of its kind.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Memo {
    Strikes(u32),
    /// The reservations and volumes that it made on an agent.
    Property(AgentId, Vec<Resource>),
    Lease(Option<Lease>),
}

impl Memo {
    /// Whether it only says that there is nothing to remember.
    pub(crate) fn is_blank(&self) -> bool {
        matches!(self, Self::Strikes(0) | Self::Lease(None))
            || matches!(self, Self::Property(_, parts) if parts.is_empty())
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
