//! HTTP to a master, with errors that say what to do about them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use httparse::Header;
use hyper::body::{Body, Incoming};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderValue, LOCATION};
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use rustls::{AlertDescription, ClientConfig};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower::ServiceExt;

use super::idle::Idle;
use super::line::Line;
use crate::policy::MasterAddress;
use crate::policy::units::NEVER;
use crate::wire::http::{self, Post};

const CONNECT_DEADLINE: Duration = Duration::from_secs(3);

pub(super) type Socket = MaybeHttpsStream<TokioIo<TcpStream>>;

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

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::Exchange(explain(&error, false))
    }
}

impl From<http::BadResponse> for Error {
    fn from(error: http::BadResponse) -> Self {
        Self::Exchange(error.to_string())
    }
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
    /// `None` unless it is in one of Mesos's encodings.
    pub(crate) fn as_post(&self) -> Option<Post<'_>> {
        let headers =
            self.headers.iter().map(|(name, value)| Header { name: name.as_str(), value: value.as_bytes() });
        Post::new(self.target.as_str(), headers.collect(), &self.body)
    }
}

#[derive(Clone)]
pub(crate) struct Client(Arc<Pool>);

struct Pool {
    connector: HttpsConnector<HttpConnector>,
    /// Some may still be receiving a body. One that is dropped from here closes once that has ended.
    connections: Idle<Connection>,
    lines: Idle<Box<Line>>,
}

struct Connection {
    master: MasterAddress,
    host: HeaderValue,
    sender: SendRequest<Full<Bytes>>,
}

impl Client {
    pub(crate) fn new(tls: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_DEADLINE));
        Self(
            Pool {
                connector: HttpsConnector::from((tcp, tls)),
                connections: Idle::new(),
                lines: Idle::new(),
            }
            .into(),
        )
    }

    /// Returns once the head of the response is there.
    pub(crate) async fn send(
        &self,
        master: &MasterAddress,
        outgoing: Outgoing,
    ) -> Result<Response<Incoming>, Error> {
        let mut request = Request::new(Full::new(outgoing.body));
        (*request.method_mut(), *request.headers_mut()) = (outgoing.method, outgoing.headers);
        *request.uri_mut() = outgoing.target.into();
        let is_fit = |connection: &Connection| connection.sender.is_ready() && connection.master == *master;
        loop {
            let (mut connection, is_new) = match self.0.connections.take(Instant::now(), is_fit) {
                Some(connection) => (connection, false),
                None => (Box::pin(self.connect(master)).await?, true),
            };
            request.headers_mut().insert(HOST, connection.host.clone());
            match connection.sender.try_send_request(request).await {
                Ok(response) => {
                    self.0.connections.put(connection, Instant::now());
                    return Ok(response);
                }
                Err(mut error) => match error.take_message() {
                    Some(unsent) if !is_new => request = unsent,
                    Some(_) => return Err(Error::Connect(explain(&error.into_error(), false))),
                    None => return Err(Error::Exchange(explain(&error.into_error(), false))),
                },
            }
        }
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
            if body.is_end_stream() {
                return Ok(Response::from_parts(head, Bytes::new()));
            }
            let body = Limited::new(body, limit)
                .collect()
                .await
                .map_err(|error| Error::Exchange(error.to_string()))?;
            Ok(Response::from_parts(head, body.to_bytes()))
        };
        timeout(deadline, exchange).await.unwrap_or(Err(Error::Timeout(deadline)))
    }

    /// Makes a session's call.
    pub(crate) async fn call(
        &self,
        master: &MasterAddress,
        post: &Post<'_>,
        deadline: Duration,
    ) -> Result<http::Response, Error> {
        let now = Instant::now();
        let mut idle = std::iter::from_fn(|| self.0.lines.take(now, |line| line.master == *master));
        let mut line = match idle.find_map(|mut line| line.is_open().then_some(line)) {
            Some(line) => line,
            None => Box::pin(self.open_line(master, deadline)).await?,
        };
        line.set_deadline(now, deadline);
        let mut response = line.send(post).await?;
        line.read_to_end(&mut response.body).await?;
        if line.is_reusable() {
            self.0.lines.put(line, now);
        }
        Ok(response)
    }

    /// Sends a SUBSCRIBE, and returns the head of the answer with the line that the body comes on.
    pub(crate) async fn subscribe(
        &self,
        master: &MasterAddress,
        post: &Post<'_>,
    ) -> Result<(http::Response, Box<Line>), Error> {
        let mut line = self.open_line(master, NEVER).await?;
        line.set_deadline(Instant::now(), NEVER);
        Ok((line.send(post).await?, line))
    }

    async fn open_line(&self, master: &MasterAddress, deadline: Duration) -> Result<Box<Line>, Error> {
        let socket = timeout(deadline, self.dial(master)).await.unwrap_or(Err(Error::Timeout(deadline)))?;
        Ok(Line::new(master.clone(), socket))
    }

    async fn connect(&self, master: &MasterAddress) -> Result<Connection, Error> {
        let failed = |error: &(dyn std::error::Error + 'static)| Error::Connect(explain(error, master.tls));
        let host = HeaderValue::try_from(&master.authority).map_err(|error| failed(&error))?;
        let socket = self.dial(master).await?;
        let handshake = http1::Builder::new().title_case_headers(true).writev(false).handshake(socket);
        let (sender, connection) = handshake.await.map_err(|error| failed(&error))?;
        tokio::spawn(connection);
        Ok(Connection { master: master.clone(), host, sender })
    }

    async fn dial(&self, master: &MasterAddress) -> Result<Socket, Error> {
        let failed = |error: &(dyn std::error::Error + 'static)| Error::Connect(explain(error, master.tls));
        let uri: Uri = master.to_string().parse().map_err(|error| failed(&error))?;
        self.0.connector.clone().oneshot(uri).await.map_err(|error| failed(&*error))
    }
}

/// The master that a redirect from `origin` points to. Mesos leaves the scheme out.
pub(crate) fn redirect_target<B>(response: &Response<B>, origin: &MasterAddress) -> Option<MasterAddress> {
    let (_, rest) = response.headers().get(LOCATION)?.to_str().ok()?.split_once("//")?;
    let target: MasterAddress = rest.split(['/', '?']).next()?.parse().ok()?;
    Some(MasterAddress { tls: origin.tls, ..target })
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
