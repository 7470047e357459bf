//! HTTP to a master, with errors that say what to do about them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderValue, LOCATION};
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{AlertDescription, ClientConfig};
use tokio::time::timeout;
use tower::ServiceExt;

use super::SCHEDULER_PATH;
use super::idle::Idle;
use crate::config::MasterAddress;

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
const KEEPALIVE: Duration = Duration::from_secs(60);
/// For the answer to a call, which is at most the text of an error.
const LARGEST_ANSWER: usize = 16 << 20;
/// A connection keeps room for its largest read, also while it is idle.
const LARGEST_READ: usize = 64 << 10;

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
    /// It has turned the request away, because it does not lead or not yet.
    #[error("it answers {0}")]
    NotLeading(StatusCode),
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
    pub target: PathAndQuery,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Outgoing {
    /// A request to the scheduler API.
    pub(crate) fn call(headers: HeaderMap, body: Bytes) -> Self {
        Self { method: Method::POST, target: PathAndQuery::from_static(SCHEDULER_PATH), headers, body }
    }
}

#[derive(Clone)]
pub(crate) struct Client(Arc<Pool>);

struct Pool {
    connector: HttpsConnector<HttpConnector>,
    /// Some may still be receiving a body. One that is dropped from here closes once that has ended.
    idle: Idle<Connection>,
}

struct Connection {
    master: MasterAddress,
    host: HeaderValue,
    sender: SendRequest<Full<Bytes>>,
}

/// A connection that is ready for one request, after which it goes back to its pool.
pub(crate) struct Ready {
    client: Client,
    connection: Connection,
}

impl Client {
    pub(crate) fn new(tls: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE));
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
        Self(Pool { connector: HttpsConnector::from((tcp, tls)), idle: Idle::new() }.into())
    }

    pub(crate) async fn connection(&self, master: &MasterAddress) -> Result<Ready, Error> {
        let is_fit = |connection: &Connection| connection.sender.is_ready() && connection.master == *master;
        let connection = match self.0.idle.take(Instant::now(), is_fit) {
            Some(connection) => connection,
            None => Box::pin(self.connect(master)).await?,
        };
        Ok(Ready { client: self.clone(), connection })
    }

    /// Returns once the head of the response is there.
    pub(crate) async fn send(
        &self,
        master: &MasterAddress,
        outgoing: Outgoing,
    ) -> Result<Response<Incoming>, Error> {
        self.connection(master).await?.send(outgoing).await
    }

    /// Returns the whole response.
    pub(crate) async fn fetch(
        &self,
        master: &MasterAddress,
        outgoing: Outgoing,
        limit: usize,
        deadline: Duration,
    ) -> Result<Response<Bytes>, Error> {
        let exchange = async { read_whole(self.send(master, outgoing).await?, limit).await };
        timeout(deadline, exchange).await.unwrap_or(Err(Error::Timeout(deadline)))
    }

    /// Sends a SUBSCRIBE on a connection of its own, which closes when the body is dropped.
    pub(crate) async fn subscribe(
        &self,
        master: &MasterAddress,
        outgoing: Outgoing,
    ) -> Result<Response<Incoming>, Error> {
        let mut connection = self.connect(master).await?;
        let request = connection.address(outgoing.into());
        from_leader(connection.sender.send_request(request).await.map_err(|error| failed_exchange(&error))?)
    }

    async fn connect(&self, master: &MasterAddress) -> Result<Connection, Error> {
        let failed = |error: &(dyn std::error::Error + 'static)| Error::Connect(explain(error, master.tls));
        let host = HeaderValue::try_from(&master.authority).map_err(|error| failed(&error))?;
        let uri: Uri = master.to_string().parse().map_err(|error| failed(&error))?;
        let socket = self.0.connector.clone().oneshot(uri).await.map_err(|error| failed(&*error))?;
        let handshake =
            http1::Builder::new().title_case_headers(true).max_buf_size(LARGEST_READ).handshake(socket);
        let (sender, connection) = handshake.await.map_err(|error| failed(&error))?;
        tokio::spawn(connection);
        Ok(Connection { master: master.clone(), host, sender })
    }
}

impl Ready {
    /// Makes a session's call, and returns the whole response.
    pub(crate) async fn call(self, outgoing: Outgoing) -> Result<Response<Bytes>, Error> {
        read_whole(from_leader(self.send(outgoing).await?)?, LARGEST_ANSWER).await
    }

    async fn send(self, outgoing: Outgoing) -> Result<Response<Incoming>, Error> {
        let Self { client, mut connection } = self;
        let request = connection.address(outgoing.into());
        let response = match connection.sender.try_send_request(request).await {
            Ok(response) => response,
            Err(mut error) => {
                // The master may have closed an idle connection just as it was taken.
                let unsent = error.take_message().ok_or_else(|| failed_exchange(&error.into_error()))?;
                connection = Box::pin(client.connect(&connection.master)).await?;
                connection.sender.send_request(unsent).await.map_err(|error| failed_exchange(&error))?
            }
        };
        client.0.idle.put(connection, Instant::now());
        Ok(response)
    }
}

impl Connection {
    fn address(&self, mut request: Request<Full<Bytes>>) -> Request<Full<Bytes>> {
        request.headers_mut().insert(HOST, self.host.clone());
        request
    }
}

impl From<Outgoing> for Request<Full<Bytes>> {
    fn from(Outgoing { method, target, headers, body }: Outgoing) -> Self {
        let mut request = Self::new(Full::new(body));
        *request.method_mut() = method;
        *request.uri_mut() = target.into();
        *request.headers_mut() = headers;
        request
    }
}

async fn read_whole(response: Response<Incoming>, limit: usize) -> Result<Response<Bytes>, Error> {
    let (head, body) = response.into_parts();
    if body.is_end_stream() {
        return Ok(Response::from_parts(head, Bytes::new()));
    }
    let body = Box::pin(Limited::new(body, limit).collect()).await;
    Ok(Response::from_parts(head, body.map_err(|error| failed_exchange(&*error))?.to_bytes()))
}

/// Fails if the master has turned the request away because it does not lead, or not yet.
pub(crate) fn from_leader<B>(response: Response<B>) -> Result<Response<B>, Error> {
    match response.status() {
        status @ StatusCode::SERVICE_UNAVAILABLE => Err(Error::NotLeading(status)),
        status @ StatusCode::TEMPORARY_REDIRECT if redirect_target(&response, false).is_some() => {
            Err(Error::NotLeading(status))
        }
        _ => Ok(response),
    }
}

fn failed_exchange(error: &(dyn std::error::Error + 'static)) -> Error {
    Error::Exchange(explain(error, false))
}

/// The master that a redirect points to. Mesos leaves the scheme out, so `tls` says which it is.
pub(super) fn redirect_target<B>(response: &Response<B>, tls: bool) -> Option<MasterAddress> {
    let (_, rest) = response.headers().get(LOCATION)?.to_str().ok()?.split_once("//")?;
    let target: MasterAddress = rest.split(['/', '?']).next()?.parse().ok()?;
    Some(MasterAddress { tls, ..target })
}

fn explain(mut cause: &(dyn std::error::Error + 'static), in_handshake: bool) -> String {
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
