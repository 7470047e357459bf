//! Lets one session's calls go to the master one at a time: the framework's and the gate's.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Cut;
use super::caller::Caller;
use super::message::{Reply, SENDER_BUDGET, whole};
use crate::gate::Outlet;
use crate::master::Outgoing;
use crate::repeats::LastFault;
use crate::wire::call::Call;
use crate::wire::http::{Post, Response};

/// Each waiting call has a connection of its own, so a framework with this many is flooding.
const MOST_WAITING: usize = 1024;
/// A client may give up on an answer that takes this long.
pub(super) const SLOW: Duration = Duration::from_secs(4);

pub(super) struct Lane {
    /// The lock is fair, so it is also the queue. `None` before SUBSCRIBED and after the last call.
    caller: Arc<Mutex<Option<Caller>>>,
    /// The framework's calls that wait or are in flight.
    calls: TaskTracker,
    /// When the last of them got its turn.
    moved: parking_lot::Mutex<Instant>,
    /// Cuts the call in flight and all that wait.
    pub ended: CancellationToken,
    /// Why the outcome of a call is unknown, which ends the session.
    failure: OnceLock<String>,
    /// When one of its calls was last refused, cut or slow through no fault of its own.
    pub fault: LastFault,
    /// Its part of the memory for large bodies.
    pub budget: Arc<Semaphore>,
}

/// Calls wait until this is filled in and dropped.
pub(super) type Barrier = OwnedMutexGuard<Option<Caller>>;

impl Lane {
    pub(super) async fn new() -> (Arc<Self>, Barrier) {
        let lane = Self {
            caller: Arc::default(),
            calls: TaskTracker::new(),
            moved: Instant::now().into(),
            ended: CancellationToken::new(),
            failure: OnceLock::new(),
            fault: LastFault::default(),
            budget: Semaphore::new(SENDER_BUDGET).into(),
        };
        let barrier = lane.caller.clone().lock_owned().await;
        (lane.into(), barrier)
    }

    pub(super) fn is_stuck_for(&self, time: Duration) -> bool {
        !self.calls.is_empty() && self.moved.lock().elapsed() > time
    }

    /// Must be awaited to its end, or the engine never learns what became of the call.
    pub(super) async fn submit(&self, post: Post<'_>, call: Call) -> Result<Response, Cut> {
        let _counted = self.calls.token();
        self.forward_in_turn(post, call).await
    }

    /// [`Self::submit`] in a task of its own, since hyper drops a request whose client hangs up.
    pub(super) async fn submit_apart(self: Arc<Self>, outgoing: Outgoing, call: Call) -> Result<Reply, Cut> {
        let lane = self.clone();
        let submitted =
            self.calls.spawn(async move { lane.forward_in_turn(outgoing.as_post().ok_or(Cut)?, call).await });
        let response = submitted.await.map_err(|_| Cut)??.into_hyper().map_err(|_| Cut)?;
        Ok(whole(response))
    }

    async fn forward_in_turn(&self, post: Post<'_>, call: Call) -> Result<Response, Cut> {
        let arrived = Instant::now();
        let forwarded = async {
            let mut turn = self.caller.lock().await;
            *self.moved.lock() = Instant::now();
            let caller = turn.as_mut()?;
            let response = caller.forward(post, call).await.map_err(|cause| self.fail(cause)).ok();
            let took = arrived.elapsed();
            caller.gate.meters.calls.observe(took.as_secs_f64());
            if took > SLOW {
                self.fault.note();
            }
            response
        };
        let is_flooded = self.calls.len() > MOST_WAITING;
        let response = tokio::select! {
            biased;
            () = self.ended.cancelled() => None,
            () = std::future::ready(()), if is_flooded => None,
            response = forwarded => response,
        };
        response.ok_or(Cut).inspect_err(|_| self.fault.note())
    }

    /// Makes the gate's own calls. Once `finish` is cancelled, it lets those that wait go first and
    /// closes the lane. Fails if the outcome of any call is unknown.
    pub(super) async fn attend(&self, outlet: &Outlet, finish: &CancellationToken) -> Result<Caller, String> {
        let attended = async {
            while finish.run_until_cancelled(outlet.own_calls.rung()).await.is_some() {
                let mut turn = self.caller.lock().await;
                Box::pin(turn.as_mut()?.make_own_calls()).await.map_err(|cause| self.fail(cause)).ok()?;
            }
            loop {
                let mut turn = self.caller.lock().await;
                if self.calls.is_empty() {
                    break turn.take();
                }
                drop(turn);
                yield_now().await;
            }
        };
        let caller = tokio::select! {
            biased;
            () = self.ended.cancelled() => None,
            caller = attended => caller,
        };
        caller.ok_or_else(|| self.failure.get().cloned().unwrap_or_default())
    }

    fn fail(&self, cause: String) {
        _ = self.failure.set(cause);
        self.ended.cancel();
    }
}
