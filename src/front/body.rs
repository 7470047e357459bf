//! Reads the body of a request within a size, a deadline and a budget of memory.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::GzDecoder;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::CONTENT_ENCODING;
use hyper::{Request, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tower::ServiceExt;

use super::libprocess::LARGEST_MESSAGE as LARGEST_DRIVER_MESSAGE;
use super::route::Route;
use super::v1::{CloseConnection, LARGEST_CALL, Reply, SESSION_BUDGET};
use super::{Front, Inner, Routed};

/// What any request may hold without being charged, so that large ones cannot keep the rest out.
const SMALL: usize = 64 << 10;
const DEADLINE: Duration = Duration::from_secs(60);

/// The memory for large bodies, from their first bytes until the master has them.
pub(super) struct Budgets {
    v1: Arc<Semaphore>,
    /// For requests that belong to no session or known driver.
    strangers: Arc<Semaphore>,
    drivers: Arc<Semaphore>,
}

impl Default for Budgets {
    fn default() -> Self {
        let of = |bytes: usize| Arc::new(Semaphore::new(bytes));
        Self {
            v1: of(4 * SESSION_BUDGET),
            strangers: of(SESSION_BUDGET),
            drivers: of(32 * LARGEST_DRIVER_MESSAGE),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the body is over the limit of {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the body is not valid gzip")]
    BadGzip,
    #[error("the body took more than {DEADLINE:?} to arrive, or to get room among other large ones")]
    Slow,
    #[error("the body was cut short")]
    Broken,
}

/// The master gets just the bytes that the gate reads, so a call is also inflated.
pub(crate) async fn read_body(
    (front, routed): (Arc<Front>, Routed<Incoming>),
    inner: impl Inner<(Arc<Front>, Routed<Bytes>)>,
) -> Result<Reply, CloseConnection> {
    let Routed { request, connection, route } = routed;
    let (mut head, body) = request.into_parts();
    let queue = front.v1.as_ref().and_then(|v1| v1.queue_named_in(&head.headers));
    if let Some(queue) = &queue {
        queue.connections.keep(&connection);
    }
    let is_packed = matches!(route, Route::Scheduler | Route::Operator) && {
        let coding = head.headers.get_all(CONTENT_ENCODING).iter().next_back().cloned();
        head.headers.remove(CONTENT_ENCODING);
        coding.is_some_and(|coding| coding == "gzip")
    };
    let own_budget = match route {
        Route::Driver => front.libprocess.expect(&head.headers, &connection),
        _ => queue.as_ref().map(|queue| queue.budget.clone()),
    };
    let limits = Limits::of(route, &front.budgets, own_budget.as_ref());
    let body = match timeout(DEADLINE, limits.read(body, is_packed)).await.unwrap_or(Err(Error::Slow)) {
        Ok(body) => body,
        Err(error) => {
            // A client may drop its subscription over this, which is not the same as leaving.
            if let Some(queue) = &queue {
                queue.fault.note();
            }
            let status = match error {
                Error::Broken => return Err(CloseConnection),
                Error::Slow => return Err(front.cut(connection.addrs, &error.to_string())),
                Error::TooLarge(_) if route != Route::Driver => StatusCode::PAYLOAD_TOO_LARGE,
                Error::TooLarge(_) | Error::BadGzip => StatusCode::BAD_REQUEST,
            };
            return Ok(front.refuse(connection.addrs, status, &error.to_string()));
        }
    };
    connection.note_whole_request();
    inner.oneshot((front, Routed { request: Request::from_parts(head, body), connection, route })).await
}

struct Limits<'a> {
    largest: usize,
    /// The narrower first, so that a sender that has used up its own does not queue for everybody's.
    budgets: [&'a Arc<Semaphore>; 2],
}

/// A body with its part of the budgets, which lasts for as long as the bytes do, wherever they wait.
#[derive(Default)]
struct Charged {
    bytes: Vec<u8>,
    permits: Vec<OwnedSemaphorePermit>,
}

impl<'a> Limits<'a> {
    fn of(route: Route, budgets: &'a Budgets, own: Option<&'a Arc<Semaphore>>) -> Self {
        let own = own.unwrap_or(&budgets.strangers);
        match route {
            Route::Driver => Self { largest: LARGEST_DRIVER_MESSAGE, budgets: [own, &budgets.drivers] },
            _ => Self { largest: LARGEST_CALL, budgets: [own, &budgets.v1] },
        }
    }

    async fn read(self, mut body: Incoming, is_packed: bool) -> Result<Bytes, Error> {
        let announced = body.size_hint().exact().map(|size| usize::try_from(size).unwrap_or(usize::MAX));
        if announced > Some(self.largest) {
            return Err(Error::TooLarge(self.largest));
        }
        let mut read = Charged::default();
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|_| Error::Broken)?.into_data().unwrap_or_default();
            if announced == Some(data.len()) && !is_packed {
                return Ok(data);
            }
            let size = read.bytes.len() + data.len();
            if size > self.largest {
                return Err(Error::TooLarge(self.largest));
            }
            if size > SMALL && read.permits.is_empty() {
                read.permits = Box::pin(self.reserve(announced.unwrap_or(self.largest))).await?;
            }
            read.bytes.extend_from_slice(&data);
        }
        if is_packed { Box::pin(self.inflate(read.finish())).await } else { Ok(read.finish()) }
    }

    /// All at once, since bodies that each took a little at a time could wait for one another for good.
    async fn reserve(&self, size: usize) -> Result<Vec<OwnedSemaphorePermit>, Error> {
        let mut permits = Vec::new();
        for budget in self.budgets {
            permits.push(budget.clone().acquire_many_owned(size as u32).await.map_err(|_| Error::Broken)?);
        }
        Ok(permits)
    }

    async fn inflate(&self, packed: Bytes) -> Result<Bytes, Error> {
        let largest = self.largest;
        let mut plain = Charged { bytes: Vec::new(), permits: self.reserve(largest).await? };
        let inflate = move || match GzDecoder::new(&packed[..])
            .take(largest as u64 + 1)
            .read_to_end(&mut plain.bytes)
        {
            Ok(size) if size > largest => Err(Error::TooLarge(largest)),
            Ok(_) => Ok(plain.finish()),
            Err(_) => Err(Error::BadGzip),
        };
        spawn_blocking(inflate).await.map_err(|_| Error::Broken)?
    }
}

impl Charged {
    /// Gives back what it reserved and did not need.
    fn finish(mut self) -> Bytes {
        for permit in &mut self.permits {
            drop(permit.split(permit.num_permits().saturating_sub(self.bytes.len())));
        }
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for Charged {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
