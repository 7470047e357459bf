//! Lets one session's calls go to the master one at a time: the framework's and the gate's.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::Response;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Cut;
use super::caller::{Caller, ReadCall};
use crate::gate::Outlet;
use crate::repeats::LastFault;
use crate::server::KeptConnections;

/// Enough to reconcile 400,000 tasks in one JSON call.
pub(crate) const LARGEST_CALL: usize = 64 << 20;
/// What one session's large calls may take up together.
pub(crate) const SESSION_BUDGET: usize = 2 * LARGEST_CALL;
/// Each waiting call has a connection of its own, so a framework with this many is flooding.
const MOST_WAITING: usize = 1024;
/// A client may give up on an answer that takes this long.
pub(super) const SLOW: Duration = Duration::from_secs(4);

pub(crate) struct Lane {
    /// The lock is fair, so it is also the queue. `None` before SUBSCRIBED and after the last call.
    caller: Arc<Mutex<Option<Caller>>>,
    /// The framework's calls that wait or are in flight.
    calls: TaskTracker,
    /// Cuts the call in flight and all that wait.
    pub ended: CancellationToken,
    /// Why the outcome of a call is unknown, which ends the session.
    failure: OnceLock<String>,
    /// When one of its calls was last refused, cut or slow through no fault of its own.
    pub fault: LastFault,
    /// Its part of the memory for large bodies.
    pub budget: Arc<Semaphore>,
    pub connections: KeptConnections,
}

/// Calls wait until this is filled in and dropped.
pub(super) type Barrier = OwnedMutexGuard<Option<Caller>>;

impl Lane {
    pub(super) async fn new() -> (Arc<Self>, Barrier) {
        let lane = Self {
            caller: Arc::default(),
            calls: TaskTracker::new(),
            ended: CancellationToken::new(),
            failure: OnceLock::new(),
            fault: LastFault::default(),
            budget: Semaphore::new(SESSION_BUDGET).into(),
            connections: KeptConnections::default(),
        };
        let barrier = lane.caller.clone().lock_owned().await;
        (lane.into(), barrier)
    }

    pub(super) async fn submit(&self, call: ReadCall) -> Result<Response<Bytes>, Cut> {
        let (arrived, _counted) = (Instant::now(), self.calls.token());
        let forwarded = async {
            let mut turn = self.caller.lock().await;
            let caller = turn.as_mut()?;
            let response = caller.forward(call).await.map_err(|cause| self.fail(cause)).ok();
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
                // A call that came together with the hang-up has yet to get in line.
                yield_now().await;
                let mut turn = self.caller.lock().await;
                if self.calls.is_empty() {
                    break turn.take();
                }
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
