//! Keeps requests of one kind from holding up those of another, or from piling up.

use std::sync::Arc;

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;

use super::{Refusal, Result};

/// Health and the emergency switch need none.
pub(super) struct Lanes {
    /// For `status` and metrics, which monitors wait on.
    pub monitoring: Lane,
    /// For other views of the gate as it is, and for finding whom an order is for.
    pub views: Lane,
    /// For reading the records of use.
    pub reports: Lane,
    pub exports: Lane,
    pub checks: Lane,
}

impl Default for Lanes {
    fn default() -> Self {
        Self {
            monitoring: Lane::new("requests for status and metrics", 1, 256),
            views: Lane::new("requests", 2, 256),
            reports: Lane::new("reports", 1, 32),
            exports: Lane::new("exports", 1, 8),
            checks: Lane::new("checks of a config", 1, 8),
        }
    }
}

pub(super) struct Lane {
    what: &'static str,
    most: usize,
    places: Arc<Semaphore>,
    turns: Arc<Semaphore>,
}

/// It lasts until the work is done, even if the client has hung up.
pub(super) struct Turn {
    _place: OwnedSemaphorePermit,
    _turn: OwnedSemaphorePermit,
}

impl Lane {
    fn new(what: &'static str, at_once: usize, most: usize) -> Self {
        Self { what, most, places: Semaphore::new(most).into(), turns: Semaphore::new(at_once).into() }
    }

    pub(super) async fn turn(&self) -> Result<Turn> {
        let Self { what, most, .. } = self;
        let full = |_| {
            Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("{most} {what} are waiting; try again later"),
            )
        };
        let place = self.places.clone().try_acquire_owned().map_err(full)?;
        let turn = self.turns.clone().acquire_owned().await.map_err(Refusal::internal)?;
        Ok(Turn { _place: place, _turn: turn })
    }
}

impl Turn {
    /// Runs `work` off the thread that serves frameworks.
    pub(super) async fn run<T: Send + 'static>(
        self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let done = spawn_blocking(move || {
            let outcome = work();
            drop(self);
            outcome
        });
        done.await.map_err(Refusal::internal)?
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_full_lane_refuses_at_once_and_holds_up_no_other() {
        let lanes = Lanes::default();
        let running = lanes.checks.turn().await.ok();
        let mut waiting = Vec::from_iter((1..lanes.checks.most).map(|_| Box::pin(lanes.checks.turn())));
        assert!(waiting.iter_mut().all(|turn| turn.now_or_never().is_none()));
        assert!(matches!(
            lanes.checks.turn().now_or_never(),
            Some(Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, _)))
        ));
        assert!(matches!(lanes.monitoring.turn().now_or_never(), Some(Ok(_))));
        drop(running);
        assert!(waiting.remove(0).await.is_ok());
    }
}
