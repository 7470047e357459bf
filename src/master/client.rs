//! HTTP to a master, with errors that say what to do about them.

use std::error::Error as _;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{HeaderValue, LOCATION};
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::{AlertDescription, ClientConfig};
use tokio::time::timeout;

use crate::policy::MasterAddress;

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
/// Shorter than a firewall's memory of an idle connection.
const IDLE_LIFE: Duration = Duration::from_secs(30);
const MOST_IDLE: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The request is sure not to have arrived.
    #[error("{0}")]
    Connect(String),
    #[error("{0}")]
    Exchange(String),
    #[error("no answer in {0:?}")]
    Timeout(Duration),
    #[error("another master has taken over")]
    Deposed,
    #[error("it answers {0}")]
    Status(StatusCode),
    #[error("its operator API needs credentials; set mesos.principal and mesos.secret_file")]
    NoCredentials,
    #[error("its operator API answers {0}; check mesos.principal, mesos.secret_file and the master's --acls")]
    Denied(StatusCode),
}

impl Error {
    /// Whether it will take an operator to put this right.
    pub(crate) fn is_denial(&self) -> bool {
        matches!(self, Self::NoCredentials | Self::Denied(_))
    }
}

pub(crate) fn basic_authorization(principal: &str, secret: &str) -> Option<HeaderValue> {
    let pair = BASE64_STANDARD.encode(format!("{principal}:{secret}"));
    let mut value = HeaderValue::try_from(format!("Basic {pair}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// A request that can be sent to any master, and more than once.
#[derive(Clone)]
pub(crate) struct Outgoing {
    pub method: Method,
    /// The path and query.
    pub target: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Clone)]
pub(crate) struct Client(legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>);

impl Client {
    pub(crate) fn new(tls: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_LIFE).pool_max_idle_per_host(MOST_IDLE);
        Self(builder.http1_title_case_headers(true).build(HttpsConnector::from((tcp, tls))))
    }

    /// Returns once the head of the response is there.
    pub(crate) async fn send(
        &self,
        master: &MasterAddress,
        outgoing: Outgoing,
    ) -> Result<Response<Incoming>, Error> {
        let builder = Request::builder().method(outgoing.method).uri(format!("{master}{}", outgoing.target));
        let mut request =
            builder.body(Full::new(outgoing.body)).map_err(|error| Error::Connect(error.to_string()))?;
        *request.headers_mut() = outgoing.headers;
        self.0.request(request).await.map_err(|error| match error.is_connect() {
            true => Error::Connect(explain(&error, master.tls)),
            false => Error::Exchange(explain(&error, false)),
        })
    }

    /// Returns the whole response.
    pub(crate) async fn fetch(
        &self,
        master: &MasterAddress,
        outgoing: Outgoing,
        limit: usize,
        deadline: Duration,
    ) -> Result<Response<Bytes>, Error> {
        let exchange = async {
            let (head, body) = self.send(master, outgoing).await?.into_parts();
            let body = Limited::new(body, limit)
                .collect()
                .await
                .map_err(|error| Error::Exchange(error.to_string()))?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        timeout(deadline, exchange).await.unwrap_or(Err(Error::Timeout(deadline)))
    }
}

/// The master that a redirect from `origin` points to. Mesos leaves the scheme out.
pub(crate) fn redirect_target<B>(response: &Response<B>, origin: &MasterAddress) -> Option<MasterAddress> {
    let (_, rest) = response.headers().get(LOCATION)?.to_str().ok()?.split_once("//")?;
    let target: MasterAddress = rest.split(['/', '?']).next()?.parse().ok()?;
    Some(MasterAddress { tls: origin.tls, ..target })
}

fn explain(error: &legacy::Error, in_handshake: bool) -> String {
    let mut cause = error.source().unwrap_or(error);
    // An io::Error's `source` skips the error that it wraps.
    while let Some(inner) =
        cause.downcast_ref::<std::io::Error>().and_then(|io| Some(io.get_ref()? as _)).or(cause.source())
    {
        cause = inner;
    }
    let was_dropped = cause
        .downcast_ref::<std::io::Error>()
        .is_some_and(|io| io.kind() == std::io::ErrorKind::ConnectionReset)
        || cause.to_string().contains("handshake eof");
    let has_no_cipher = matches!(
        cause.downcast_ref(),
        Some(
            rustls::Error::AlertReceived(AlertDescription::HandshakeFailure)
                | rustls::Error::PeerIncompatible(_)
        )
    );
    let hint = match cause.downcast_ref() {
        _ if in_handshake && (has_no_cipher || was_dropped) => {
            "; Mesos's default TLS ciphers are too old, so start the master with \
             LIBPROCESS_SSL_CIPHERS=ECDHE-RSA-AES128-GCM-SHA256 (and see that it has TLS on at all)"
        }
        Some(rustls::Error::InvalidCertificate(_)) => {
            "; check mesos.ca_file and the names in the master's certificate"
        }
        Some(rustls::Error::AlertReceived(_)) => "; the master may want mesos.cert_file and mesos.key_file",
        Some(rustls::Error::InvalidMessage(_)) => "; the master may not have TLS on",
        _ => "",
    };
    format!("{cause}{hint}")
}
