//! What a driver is subscribed with, and why that can fail.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;

use crate::net::server::ConnectionAddrs;
use crate::wire::libprocess::Pid;

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Why there is no subscription.
#[derive(Debug, thiserror::Error)]
pub(super) enum SubscribeError {
    /// It is worth trying again.
    #[error("{0}")]
    Passing(String),
    /// The gate or the master does not take these credentials, or this FrameworkInfo.
    #[error("{0}")]
    Denied(String),
    /// The master's ERROR event or the gate's own, for the driver to abort with.
    #[error("{0}")]
    Error(String),
    #[error("the master still lists it as connected")]
    Connected,
    /// Its driver may well be the one that went there, so it must hear no error.
    #[error("it has subscribed at another gate since")]
    Moved,
}

impl SubscribeError {
    pub(super) fn passing(cause: impl Display) -> Self {
        Self::Passing(cause.to_string())
    }
}

/// What to subscribe with.
pub(super) struct Subscription<'a> {
    /// The v1 SUBSCRIBE.
    pub call: Bytes,
    pub driver: &'a Pid,
    pub principal: Option<&'a str>,
    pub addrs: ConnectionAddrs,
    /// Whether the gate makes it by itself, after a break.
    pub is_unasked: bool,
    /// The least `failover_timeout` that the active gate is told, if that is another.
    pub floor: Duration,
}
