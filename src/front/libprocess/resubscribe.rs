//! Subscribes again after a break, which the driver never notices.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep_until, timeout};

use super::LibprocessFront;
use super::session_state::SessionState;
use super::subscription::{RETRY_PAUSE, SubscribeError, Subscription};
use super::uplink::Uplink;
use super::upstream::Upstream;
use crate::net::server::ConnectionAddrs;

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

    pub(super) async fn due(&self) -> Uplink {
        sleep_until(self.next_attempt).await;
        loop {
            let uplink = self.front.uplink().await;
            let ready = async {
                uplink.first_poll().await;
                self.front.master.leader().await
            };
            // A term that ends before its first poll never has one.
            if timeout(RETRY_PAUSE, ready).await.is_ok() {
                return uplink;
            }
        }
    }

    /// To be seen through, since its SUBSCRIBE goes on without it and must not outlast its turn.
    pub(super) async fn attempt(
        &mut self,
        uplink: Uplink,
        state: &SessionState,
    ) -> Result<(Upstream, Bytes), SubscribeError> {
        let mut opened = self.open(uplink.clone(), state).await;
        if !matches!(opened, Err(SubscribeError::Connected)) {
            self.taken_since = None;
        } else if self.is_taken_over(&uplink, state) {
            opened = Err(SubscribeError::Error(FAILED_OVER.into()));
        }
        let pause = if matches!(opened, Err(SubscribeError::Denied(_))) { DENIED_PAUSE } else { RETRY_PAUSE };
        self.next_attempt = Instant::now() + pause;
        opened
    }

    /// Has the driver's own `failover_timeout` apply, from now. A standby subscribes once more to say so.
    pub(super) async fn report_death(mut self, state: &SessionState) {
        loop {
            let uplink = self.front.uplink().await;
            if let Uplink::Own(v1) = &uplink {
                return v1.gate().failover().note_death(&state.framework, Instant::now().into());
            }
            let is_settled = match self.attempt(uplink, state).await {
                Ok((upstream, _)) => upstream.leave(state).await,
                Err(cause) => !matches!(cause, SubscribeError::Passing(_) | SubscribeError::Connected),
            };
            if is_settled {
                return;
            }
            sleep_until(self.next_attempt).await;
        }
    }

    fn is_taken_over(&mut self, uplink: &Uplink, state: &SessionState) -> bool {
        let taken_for = self.taken_since.get_or_insert_with(Instant::now).elapsed();
        let is_awaited = match uplink {
            Uplink::Own(v1) => v1.gate().failover().is_awaited(&state.framework) || v1.gate().is_elected(),
            Uplink::Relayed(_) => true,
        };
        taken_for >= TAKEN_OVER || !is_awaited
    }

    async fn open(&self, uplink: Uplink, state: &SessionState) -> Result<(Upstream, Bytes), SubscribeError> {
        let _turn = self.front.owners.turn(&state.framework).await;
        if self.front.owners.of(&state.framework).as_ref() != Some(&state.pid) {
            return Err(SubscribeError::Error(FAILED_OVER.into()));
        }
        let subscription = Subscription {
            call: state.subscribe.clone(),
            driver: &state.pid,
            principal: state.principal.as_deref(),
            addrs: ConnectionAddrs {
                local: state.master_pid.address,
                peer: (state.peer, state.pid.address.port()).into(),
            },
            is_unasked: true,
            floor: self.front.settings().failover_floor,
        };
        let (upstream, _, subscribed) = Upstream::open(self.front, uplink, subscription).await?;
        Ok((upstream, subscribed))
    }
}
