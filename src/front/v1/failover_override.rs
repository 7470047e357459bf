//! Raises a framework's `failover_timeout` at the master, so that an outage of the gate kills nothing.

use crate::gate::Gate;
use crate::model::{Lease, Registration};
use crate::wire::{self, Encoding, call};

/// What it takes to give the master the framework's own `failover_timeout` back.
pub(super) struct FailoverOverride {
    pub lease: Lease,
    pub info: Vec<u8>,
    pub encoding: Encoding,
}

impl FailoverOverride {
    /// Raises the timeout in a SUBSCRIBE or UPDATE_FRAMEWORK to the gate's floor, and returns that call too.
    pub(super) fn impose(
        gate: &Gate,
        encoding: Encoding,
        body: &[u8],
        registration: &Registration,
    ) -> wire::Result<(Self, Vec<u8>)> {
        let lease = gate.failover().lease_for(registration.info.failover_timeout);
        let info = call::info_of(encoding, body)?;
        let body = if lease.is_raised() {
            call::with_failover_timeout(encoding, body, lease.timeout)?
        } else {
            body.into()
        };
        Ok((Self { lease, info, encoding }, body))
    }
}
