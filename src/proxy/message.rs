//! Reads requests within bounds, and builds replies.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use flate2::read::GzDecoder;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Request, Response, StatusCode};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Cut;
use crate::master::Outgoing;

/// Enough to reconcile 400,000 tasks in one JSON call.
const LARGEST_BODY: usize = 64 << 20;
/// What large bodies may take up together. Small ones are bounded by the number of connections, so
/// a flood of large ones cannot keep them out.
pub(super) const BODY_BUDGET: usize = 4 * LARGEST_BODY;
const SMALL_BODY: usize = 64 << 10;
const BODY_DEADLINE: Duration = Duration::from_secs(60);

/// Headers about one connection, which must not travel to the next.
const HOP_BY_HOP: [HeaderName; 7] = [
    header::CONNECTION,
    HeaderName::from_static("keep-alive"),
    header::PROXY_AUTHORIZATION,
    header::TE,
    header::TRAILER,
    header::TRANSFER_ENCODING,
    header::UPGRADE,
];

pub(super) type Reply = Response<UnsyncBoxBody<Bytes, Cut>>;

#[derive(Debug, thiserror::Error)]
pub(super) enum BodyError {
    #[error("the body is over the limit of {} MiB", LARGEST_BODY >> 20)]
    TooLarge,
    #[error("the body is not valid gzip")]
    BadGzip,
    #[error("the body took more than {BODY_DEADLINE:?} to arrive")]
    Slow,
    #[error("large bodies already take up {} MiB", BODY_BUDGET >> 20)]
    Busy,
    #[error("the body was cut short")]
    Broken,
}

/// A body's part of the budget.
pub(super) struct Allotment {
    budget: Arc<Semaphore>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Allotment {
    fn cover(&mut self, size: usize) -> Result<(), BodyError> {
        if size > LARGEST_BODY {
            return Err(BodyError::TooLarge);
        }
        let held = self.permit.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let lacking = size.saturating_sub(SMALL_BODY + held);
        if lacking > 0 {
            let mut more =
                self.budget.clone().try_acquire_many_owned(lacking as u32).map_err(|_| BodyError::Busy)?;
            self.permit.take().into_iter().for_each(|permit| more.merge(permit));
            self.permit = Some(more);
        }
        Ok(())
    }
}

/// The request as the master is to get it. With `inflate`, the master gets just the bytes that the gate reads.
pub(super) async fn read(
    request: Request<Incoming>,
    inflate: bool,
    budget: &Arc<Semaphore>,
) -> Result<(Outgoing, Allotment), BodyError> {
    let (head, body) = request.into_parts();
    let mut allotment = Allotment { budget: budget.clone(), permit: None };
    let mut body =
        timeout(BODY_DEADLINE, collect(body, &mut allotment)).await.map_err(|_| BodyError::Slow)??;

    // Of a repeated header the master takes the last.
    let mut headers = HeaderMap::with_capacity(head.headers.keys_len());
    head.headers.iter().for_each(|(name, value)| _ = headers.insert(name, value.clone()));
    for name in HOP_BY_HOP.iter().chain(&[header::HOST, header::CONTENT_LENGTH, header::EXPECT]) {
        headers.remove(name);
    }
    if inflate && headers.remove(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
        (body, allotment) =
            spawn_blocking(move || gunzip(&body, allotment)).await.map_err(|_| BodyError::Broken)??;
    }
    let target = head.uri.path_and_query().map_or("/", |target| target.as_str());
    let target = if target.starts_with('/') { target.into() } else { format!("/{target}") };
    Ok((Outgoing { method: head.method, target, headers, body }, allotment))
}

async fn collect(mut body: Incoming, allotment: &mut Allotment) -> Result<Bytes, BodyError> {
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(BodyError::TooLarge);
    }
    let mut bytes = BytesMut::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame.map_err(|_| BodyError::Broken)?.data_ref() {
            allotment.cover(bytes.len() + data.len())?;
            bytes.extend_from_slice(data);
        }
    }
    Ok(bytes.freeze())
}

fn gunzip(packed: &[u8], mut allotment: Allotment) -> Result<(Bytes, Allotment), BodyError> {
    let (mut decoder, mut plain) = (GzDecoder::new(packed), Vec::new());
    while (&mut decoder).take(SMALL_BODY as u64).read_to_end(&mut plain).map_err(|_| BodyError::BadGzip)? > 0
    {
        allotment.cover(plain.len())?;
    }
    Ok((plain.into(), allotment))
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

pub(super) fn whole(response: Response<Bytes>) -> Reply {
    relayed(response.map(Full::new))
}

/// The master's response, with nothing in it that points past the gate.
pub(super) fn relayed(mut response: Response<impl Body<Data = Bytes> + Send + 'static>) -> Reply {
    let headers = response.headers_mut();
    HOP_BY_HOP.iter().for_each(|name| _ = headers.remove(name));
    if let Some(location) = headers.remove(header::LOCATION) {
        headers.extend(without_host(&location).map(|path| (header::LOCATION, path)));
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
