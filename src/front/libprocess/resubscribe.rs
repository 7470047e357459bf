//! Subscribes again after a break, which the driver never notices.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep_until};

use super::LibprocessFront;
use super::session_state::SessionState;
use super::upstream::{SubscribeError, Upstream};
use crate::server::ConnectionAddrs;

pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Only an operator can end a denial, so there is no hurry.
const DENIED_PAUSE: Duration = Duration::from_secs(2);
/// A framework that the master keeps listing as connected has another scheduler.
const TAKEN_OVER: Duration = Duration::from_secs(40);
pub(super) const FAILED_OVER: &str = "Framework failed over";

/// Subscribes for a driver that thinks it never left.
pub(super) struct Resubscriber<'a> {
    front: &'a LibprocessFront,
    next_attempt: Instant,
    /// Since when the master has listed the framework as connected.
    taken_since: Option<Instant>,
}

impl<'a> Resubscriber<'a> {
    pub(super) fn new(front: &'a LibprocessFront) -> Self {
        Self { front, next_attempt: Instant::now(), taken_since: None }
    }

    pub(super) async fn due(&self) {
        sleep_until(self.next_attempt).await;
        self.front.gate.first_poll().await;
        self.front.gate.master().leader().await;
    }

    /// To be seen through, since its SUBSCRIBE goes on without it and must not outlast its turn.
    pub(super) async fn attempt(
        &mut self,
        state: &SessionState,
    ) -> Result<(Upstream, Bytes), SubscribeError> {
        let opened = self.open(state).await;
        let pause = if matches!(opened, Err(SubscribeError::Denied(_))) { DENIED_PAUSE } else { RETRY_PAUSE };
        self.next_attempt = Instant::now() + pause;
        opened
    }

    /// A v1 SUBSCRIBE evicts whoever has the id, so it is sent only while nobody does.
    async fn open(&mut self, state: &SessionState) -> Result<(Upstream, Bytes), SubscribeError> {
        let (LibprocessFront { gate, owners, .. }, framework) = (self.front, &state.framework);
        let _turn = owners.turn(framework).await;
        if owners.of(framework).as_ref() != Some(&state.pid) {
            return Err(SubscribeError::Error(FAILED_OVER.into()));
        }
        gate.failover().note_kept_out(framework);
        if gate.inspect(|engine| engine.is_connected(framework)) {
            let taken_for = self.taken_since.get_or_insert_with(Instant::now).elapsed();
            return Err(match taken_for < TAKEN_OVER && gate.failover().is_awaited(framework) {
                true => SubscribeError::Passing("the master still lists it as connected".into()),
                false => SubscribeError::Error(FAILED_OVER.into()),
            });
        }
        self.taken_since = None;
        let addrs = ConnectionAddrs {
            local: state.master_pid.address,
            peer: (state.peer, state.pid.address.port()).into(),
        };
        let opened =
            Upstream::open(self.front, state.subscribe.clone(), state.principal.as_deref(), addrs).await;
        opened.map(|(upstream, _, subscribed)| (upstream, subscribed))
    }
}
