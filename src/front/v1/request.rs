//! A framework's request as the master is to get it.

use bytes::Bytes;
use hyper::header::{self, HeaderName};
use hyper::http::uri::{Authority, PathAndQuery};
use hyper::{HeaderMap, Request};

use crate::net::master::{Outgoing, SCHEDULER_PATH};

/// Headers about one connection, which must not travel to the next.
pub(super) fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-authorization"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// The `host:port` that the client asked for.
pub(super) fn host_in(headers: &HeaderMap) -> Option<Authority> {
    Authority::try_from(headers.get(header::HOST)?.as_bytes()).ok().filter(|host| host.port().is_some())
}

/// The master takes some spellings of the scheduler's path for its operator API, so it gets only the usual one.
pub(super) fn scheduler_call(request: Request<Bytes>) -> Outgoing {
    Outgoing { target: PathAndQuery::from_static(SCHEDULER_PATH), ..outgoing(request) }
}

pub(super) fn outgoing(request: Request<Bytes>) -> Outgoing {
    let (head, body) = request.into_parts();
    // Of a repeated header the master takes the last.
    let mut headers = HeaderMap::with_capacity(head.headers.keys_len() + 2);
    for (name, value) in &head.headers {
        if !is_hop_by_hop(name) && !matches!(*name, header::HOST | header::CONTENT_LENGTH | header::EXPECT) {
            headers.insert(name, value.clone());
        }
    }
    let target = match head.uri.into_parts().path_and_query {
        Some(target) if target.as_str().starts_with('/') => Some(target),
        other => other.and_then(|target| format!("/{}", target.as_str()).parse().ok()),
    };
    Outgoing { method: head.method, target: target.unwrap_or(PathAndQuery::from_static("/")), headers, body }
}
