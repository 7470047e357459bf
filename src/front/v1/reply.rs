//! Answers: the gate's own, and the master's as a framework is to get them.

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Body;
use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};

use super::CloseConnection;
use super::request::is_hop_by_hop;

pub(crate) type Reply = Response<UnsyncBoxBody<Bytes, CloseConnection>>;

pub(crate) fn empty(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}

pub(crate) fn redirect(location: &str) -> Reply {
    let mut reply = empty(StatusCode::TEMPORARY_REDIRECT);
    reply.headers_mut().extend(HeaderValue::try_from(location).map(|value| (header::LOCATION, value)));
    reply
}

pub(crate) fn text(status: StatusCode, message: &str) -> Reply {
    let mut response = Response::new(Bytes::from(format!("offergate: {message}")));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    whole(response)
}

pub(crate) fn whole(response: Response<impl Into<Bytes>>) -> Reply {
    relayed(response.map(|body| Full::new(body.into())))
}

/// The master's response, with nothing in it that points past the gate.
pub(crate) fn relayed(mut response: Response<impl Body<Data = Bytes> + Send + 'static>) -> Reply {
    let headers = response.headers_mut();
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        headers.remove(name);
    }
    if let Some(path) = headers.remove(header::LOCATION).as_ref().and_then(without_host) {
        headers.insert(header::LOCATION, path);
    }
    response.map(|body| body.map_err(|_| CloseConnection).boxed_unsync())
}

fn without_host(location: &HeaderValue) -> Option<HeaderValue> {
    let location = location.to_str().ok()?;
    let path = location
        .split_once("//")
        .map_or(location, |(_, rest)| rest.split_once('/').map_or("", |(_, path)| path));
    format!("/{}", path.trim_start_matches('/')).try_into().ok()
}
