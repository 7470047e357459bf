//! Makes tower layers of functions, and keeps a request going when its client hangs up.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tower::{Layer, Service, ServiceExt};

use super::route::Route;
use super::v1::{CloseConnection, Reply};
use super::{Inner, Routed};

/// A layer that calls `step` with each request and the service below.
pub(crate) fn around<F>(step: F) -> Around<F, ()> {
    Around { step, inner: () }
}

#[derive(Clone)]
pub(crate) struct Around<F, S> {
    step: F,
    inner: S,
}

impl<F: Clone, S> Layer<S> for Around<F, ()> {
    type Service = Around<F, S>;

    fn layer(&self, inner: S) -> Self::Service {
        Around { step: self.step.clone(), inner }
    }
}

impl<F, S, R, Answer> Service<R> for Around<F, S>
where
    F: Fn(R, S) -> Answer,
    S: Clone,
    Answer: Future<Output = Result<Reply, CloseConnection>>,
{
    type Response = Reply;
    type Error = CloseConnection;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), CloseConnection>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: R) -> Answer {
        (self.step)(request, self.inner.clone())
    }
}

/// hyper drops a request whose client hangs up. But a scheduler may send its last call and exit, and
/// the engine must learn what became of each call that it has seen.
pub(crate) fn see_through<B, S>(routed: Routed<B>, inner: S) -> SeenThrough
where
    B: Send + 'static,
    S: Inner<Routed<B>, Future: Send> + Send + 'static,
{
    let must_finish = matches!(routed.route, Route::Scheduler | Route::Driver | Route::Peer);
    SeenThrough { unfinished: Some(Box::pin(inner.oneshot(routed))), must_finish }
}

/// Goes on in a task of its own if it is dropped, which costs the usual call nothing.
pub(crate) struct SeenThrough {
    unfinished: Option<BoxFuture<'static, Result<Reply, CloseConnection>>>,
    must_finish: bool,
}

impl Future for SeenThrough {
    type Output = Result<Reply, CloseConnection>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(unfinished) = &mut self.unfinished else { return Poll::Ready(Err(CloseConnection)) };
        let answer = ready!(unfinished.as_mut().poll(context));
        self.unfinished = None;
        Poll::Ready(answer)
    }
}

impl Drop for SeenThrough {
    fn drop(&mut self) {
        if let Some(unfinished) = self.unfinished.take()
            && self.must_finish
            && let Ok(runtime) = Handle::try_current()
        {
            runtime.spawn(unfinished);
        }
    }
}
