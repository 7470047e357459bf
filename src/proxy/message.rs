//! Reads requests within bounds, and builds replies.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use flate2::read::GzDecoder;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Request, Response, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Cut;
use crate::master::Outgoing;
use crate::wire::http::{HOP_BY_HOP, SMALL_BODY};

/// Enough to reconcile 400,000 tasks in one JSON call.
const LARGEST_BODY: usize = 64 << 20;
/// What large bodies may take up together. Small ones are bounded by the number of connections, so
/// a flood of large ones cannot keep them out.
pub(super) const BODY_BUDGET: usize = 8 * LARGEST_BODY;
/// The part of that which one session may take.
pub(super) const SENDER_BUDGET: usize = 2 * LARGEST_BODY;
const BODY_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) type Reply = Response<UnsyncBoxBody<Bytes, Cut>>;

#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    #[error("the body is over the limit of {} MiB", LARGEST_BODY >> 20)]
    TooLarge,
    #[error("the body is not valid gzip")]
    BadGzip,
    #[error("the body took more than {BODY_DEADLINE:?} to arrive")]
    Slow,
    #[error("large bodies already take up {} MiB for its session or {} MiB in all", SENDER_BUDGET >> 20, BODY_BUDGET >> 20)]
    Busy,
    #[error("the body was cut short")]
    Broken,
}

/// A body's part of the budgets. It lasts for as long as the bytes do, wherever they wait.
struct Allotment {
    budgets: [Arc<Semaphore>; 2],
    permits: Vec<OwnedSemaphorePermit>,
    covered: usize,
    bytes: Vec<u8>,
}

impl Allotment {
    fn new(budgets: [Arc<Semaphore>; 2]) -> Self {
        Self { budgets, permits: Vec::new(), covered: SMALL_BODY, bytes: Vec::new() }
    }

    fn extend(&mut self, more: &[u8]) -> Result<(), BodyError> {
        let size = self.bytes.len() + more.len();
        if size > LARGEST_BODY {
            return Err(BodyError::TooLarge);
        }
        if size > self.covered {
            let lacking = (size - self.covered).next_multiple_of(SMALL_BODY);
            for budget in &self.budgets {
                self.permits.push(
                    budget.clone().try_acquire_many_owned(lacking as u32).map_err(|_| BodyError::Busy)?,
                );
            }
            self.covered += lacking;
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }
}

impl AsRef<[u8]> for Allotment {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The request as the master is to get it. With `inflate`, the master gets just the bytes that the gate reads.
pub(super) async fn read(
    request: Request<Incoming>,
    inflate: bool,
    budgets: impl FnOnce() -> [Arc<Semaphore>; 2],
) -> Result<Outgoing, BodyError> {
    let (head, body) = request.into_parts();
    // Of a repeated header the master takes the last.
    let (mut headers, mut is_packed) = (HeaderMap::with_capacity(head.headers.keys_len()), false);
    for (name, value) in &head.headers {
        match *name {
            header::HOST | header::CONTENT_LENGTH | header::EXPECT => {}
            header::CONTENT_ENCODING if inflate => is_packed = value == "gzip",
            _ if HOP_BY_HOP.contains(&name.as_str()) => {}
            _ => _ = headers.insert(name, value.clone()),
        }
    }
    let reading = async {
        if !is_packed && body.size_hint().upper().is_some_and(|size| size <= SMALL_BODY as u64) {
            return body.collect().await.map(|body| body.to_bytes()).map_err(|_| BodyError::Broken);
        }
        let mut body = Box::pin(collect(body, Allotment::new(budgets()))).await?;
        if is_packed {
            body = spawn_blocking(move || gunzip(&body)).await.map_err(|_| BodyError::Broken)??;
        }
        Ok(Bytes::from_owner(body))
    };
    let body = timeout(BODY_DEADLINE, reading).await.map_err(|_| BodyError::Slow)??;
    let target = match head.uri.into_parts().path_and_query {
        Some(target) if target.as_str().starts_with('/') => Some(target),
        other => other.and_then(|target| format!("/{}", target.as_str()).parse().ok()),
    };
    Ok(Outgoing {
        method: head.method,
        target: target.unwrap_or(PathAndQuery::from_static("/")),
        headers,
        body,
    })
}

async fn collect(mut body: Incoming, mut allotment: Allotment) -> Result<Allotment, BodyError> {
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(BodyError::TooLarge);
    }
    while let Some(frame) = body.frame().await {
        frame.map_err(|_| BodyError::Broken)?.data_ref().map_or(Ok(()), |data| allotment.extend(data))?;
    }
    Ok(allotment)
}

fn gunzip(packed: &Allotment) -> Result<Allotment, BodyError> {
    let (mut decoder, mut plain) = (GzDecoder::new(packed.as_ref()), Allotment::new(packed.budgets.clone()));
    let mut piece = vec![0; SMALL_BODY];
    while let size @ 1.. = decoder.read(&mut piece).map_err(|_| BodyError::BadGzip)? {
        plain.extend(&piece[..size])?;
    }
    Ok(plain)
}

pub(super) fn empty(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}

pub(super) fn text(status: StatusCode, message: &str) -> Reply {
    let mut response = Response::new(Bytes::from(format!("offergate: {message}")));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    whole(response)
}

pub(super) fn whole(response: Response<impl Into<Bytes>>) -> Reply {
    relayed(response.map(|body| Full::new(body.into())))
}

/// The master's response, with nothing in it that points past the gate.
pub(super) fn relayed(mut response: Response<impl Body<Data = Bytes> + Send + 'static>) -> Reply {
    let headers = response.headers_mut();
    if headers.keys().any(|name| name == header::LOCATION || HOP_BY_HOP.contains(&name.as_str())) {
        HOP_BY_HOP.into_iter().for_each(|name| _ = headers.remove(name));
        let path = headers.remove(header::LOCATION).as_ref().and_then(without_host);
        headers.extend(path.map(|path| (header::LOCATION, path)));
    }
    response.map(|body| body.map_err(|_| Cut).boxed_unsync())
}

fn without_host(location: &HeaderValue) -> Option<HeaderValue> {
    let location = location.to_str().ok()?;
    let path = location
        .split_once("//")
        .map_or(location, |(_, rest)| rest.split_once('/').map_or("", |(_, path)| path));
    format!("/{}", path.trim_start_matches('/')).try_into().ok()
}
