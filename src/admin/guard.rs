//! Keeps strangers, and other sites' pages in an operator's browser, from the API.

use std::net::IpAddr;

use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::{Admin, Refusal};
use crate::api::TokenInUse;
use crate::config::Permission;

/// Who gives an order to a gate that has no tokens.
const ANONYMOUS: &str = "anonymous";
/// It takes a POST, and changes nothing.
const CHECK: &str = "/api/v1/check/files";

#[derive(Clone)]
pub(crate) struct Token {
    pub name: String,
    pub secret: String,
    pub may: Permission,
}

/// The name of the token that a request came with.
#[derive(Clone)]
pub(super) struct Actor(pub String);

pub(super) async fn admit(State(admin): State<Admin>, mut request: Request, next: Next) -> Response {
    let headers = request.headers();
    let tokens = admin.node.tokens.lock().clone();
    let forbidden = |cause: &str| Refusal::new(StatusCode::FORBIDDEN, cause).into_response();
    let is_order = !request.method().is_safe() && request.uri().path() != CHECK;
    match tokens.iter().find(|token| bears(headers, &token.secret)) {
        None if !tokens.is_empty() => {
            let cause = "this needs the token in proxy.admin_token_file, or one of [[tokens]]";
            ([(WWW_AUTHENTICATE, "Bearer")], Refusal::new(StatusCode::UNAUTHORIZED, cause)).into_response()
        }
        None if !names_no_site(headers) => {
            forbidden("without a token, use localhost or an IP address as the host")
        }
        _ if !request.method().is_safe() && is_cross_site(headers) => {
            forbidden("another site's page may take no action")
        }
        Some(Token { name, may: Permission::Read, .. }) if is_order => {
            forbidden(&format!("the token {name:?} may only read"))
        }
        token => {
            request.extensions_mut().insert(Actor(token.map_or(ANONYMOUS, |token| &token.name).into()));
            let in_use =
                token.map(|token| TokenInUse { name: token.name.clone(), may: token.may.as_str().into() });
            request.extensions_mut().insert(in_use);
            next.run(request).await
        }
    }
}

pub(super) async fn secure(mut response: Response) -> Response {
    let headers = [
        (CONTENT_SECURITY_POLICY, "default-src 'self'; frame-ancestors 'none'; base-uri 'none'"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn text(headers: &HeaderMap, name: impl axum::http::header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn bears(headers: &HeaderMap, token: &str) -> bool {
    let given = text(headers, AUTHORIZATION).and_then(|value| value.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && !token.is_empty()
            && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
    })
}

/// A site can point its own name at 127.0.0.1, and its page then counts as the same origin.
fn names_no_site(headers: &HeaderMap) -> bool {
    text(headers, HOST).is_none_or(|host| {
        host.parse::<Authority>().is_ok_and(|authority| {
            let host = authority.host().trim_matches(['[', ']']);
            host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
        })
    })
}

fn is_cross_site(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, ORIGIN)) {
        (Some(site), _) => site != "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, host)| Some(host) != text(headers, HOST))
        }
        (None, None) => false,
    }
}
