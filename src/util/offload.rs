//! Keeps the work on a large call off the thread that serves everybody.

use std::panic::resume_unwind;

use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

/// Up to this size a call takes a few milliseconds at most.
pub(crate) const LARGE: usize = 256 << 10;

/// One at a time, since reading a call takes several times its size in memory.
static TURN: Semaphore = Semaphore::const_new(1);

/// Does `work` on `size` bytes.
pub(crate) async fn in_proportion<T: Send + 'static>(
    size: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if size <= LARGE {
        return work();
    }
    let turn = Box::pin(TURN.acquire()).await;
    match spawn_blocking(move || (work(), turn).0).await.map_err(|error| error.try_into_panic()) {
        Ok(done) => done,
        Err(Ok(panic)) => resume_unwind(panic),
        // The runtime is shutting down.
        Err(Err(_)) => std::future::pending().await,
    }
}
