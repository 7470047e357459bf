//! A driver's message, from its arrival until the master has it.

use std::time::Instant;

use bytes::Bytes;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::net::server::ConnectionAddrs;
use crate::wire::libprocess::DriverMessage;
use crate::wire::v0::CALL;

pub(super) struct InboundMessage {
    pub message: DriverMessage,
    pub addrs: ConnectionAddrs,
    pub arrived: Instant,
    /// Holds its part of the budget for large bodies, also once the message has been translated.
    pub _as_sent: Bytes,
    pub _unforwarded: TaskTrackerToken,
}

impl InboundMessage {
    /// The same message with another call in it.
    pub(super) fn with_call(self, body: Bytes) -> Self {
        Self { message: DriverMessage { name: CALL.into(), body }, ..self }
    }
}
