//! Lets one session's calls go to the master one at a time: the framework's and the gate's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use hyper::Response;
use tokio::sync::{Mutex, OwnedMutexGuard, Semaphore};
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::CloseConnection;
use super::forward::{CallError, Forwarder, ReadCall};
use crate::gate::SessionChannels;
use crate::net::server::KeptConnections;
use crate::util::fault::LastFault;

/// Enough to reconcile 400,000 tasks in one JSON call.
pub(crate) const LARGEST_CALL: usize = 64 << 20;
/// What one session's large calls may take up together.
pub(crate) const SESSION_BUDGET: usize = 2 * LARGEST_CALL;
/// Each waiting call has a connection of its own, so a framework with this many is flooding.
const MOST_WAITING: usize = 1024;
/// A client may give up on an answer that takes this long.
pub(super) const SLOW: Duration = Duration::from_secs(4);

pub(crate) struct CallQueue {
    /// The lock is fair, so it is also the queue. `None` before SUBSCRIBED and after the last call.
    forwarder: Arc<Mutex<Option<Forwarder>>>,
    /// The framework's calls that wait or are in flight.
    calls: TaskTracker,
    /// Cuts the call in flight and all that wait.
    pub ended: CancellationToken,
    /// Why the outcome of a call is unknown, which ends the session.
    failure: parking_lot::Mutex<Option<CallError>>,
    /// When one of its calls was last refused, cut or slow through no fault of its own.
    pub fault: LastFault,
    /// Its part of the memory for large bodies.
    pub budget: Arc<Semaphore>,
    pub connections: KeptConnections,
}

/// Calls wait until this is filled in and dropped.
pub(super) type Barrier = OwnedMutexGuard<Option<Forwarder>>;

impl CallQueue {
    pub(super) async fn new() -> (Arc<Self>, Barrier) {
        let queue = Self {
            forwarder: Arc::default(),
            calls: TaskTracker::new(),
            ended: CancellationToken::new(),
            failure: parking_lot::Mutex::default(),
            fault: LastFault::default(),
            budget: Semaphore::new(SESSION_BUDGET).into(),
            connections: KeptConnections::default(),
        };
        let barrier = queue.forwarder.clone().lock_owned().await;
        (queue.into(), barrier)
    }

    pub(super) async fn submit(&self, call: ReadCall) -> Result<Response<Bytes>, CloseConnection> {
        let arrived = Instant::now();
        let _counted = self.calls.token();
        let forwarded = async {
            let mut turn = self.forwarder.lock().await;
            let forwarder = turn.as_mut()?;
            let response = forwarder.forward(call).await.map_err(|cause| self.fail(cause)).ok();
            let took = arrived.elapsed();
            forwarder.gate.observers().metrics.calls.observe(took.as_secs_f64());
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
        response.ok_or(CloseConnection).inspect_err(|_| self.fault.note())
    }

    /// Makes the gate's own calls. Once `finish` is cancelled, it lets those that wait go first and
    /// closes the queue. Fails if the outcome of any call is unknown.
    pub(super) async fn run_gate_calls(
        &self,
        channels: &SessionChannels,
        finish: &CancellationToken,
    ) -> Result<Forwarder, Option<CallError>> {
        let finished = async {
            while finish.run_until_cancelled(channels.calls_ready.wait()).await.is_some() {
                let mut turn = self.forwarder.lock().await;
                Box::pin(turn.as_mut()?.make_own_calls()).await.map_err(|cause| self.fail(cause)).ok()?;
            }
            loop {
                // A call that came together with the hang-up has yet to get in line.
                yield_now().await;
                let mut turn = self.forwarder.lock().await;
                if self.calls.is_empty() {
                    break turn.take();
                }
            }
        };
        let forwarder = tokio::select! {
            biased;
            () = self.ended.cancelled() => None,
            forwarder = finished => forwarder,
        };
        forwarder.ok_or_else(|| self.failure.lock().take())
    }

    fn fail(&self, cause: CallError) {
        self.failure.lock().get_or_insert(cause);
        self.ended.cancel();
    }
}
