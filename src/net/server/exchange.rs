//! Speaks TLS and HTTP on one connection.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::TryFutureExt;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, Version};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tower::{Service, ServiceExt};
use tracing::debug;

use super::connection::{Connection, Phase};
use super::socket::Socket;

/// Also the most that a connection reads or writes at once. It leaves room for a Kerberos ticket.
const LARGEST_HEAD: usize = 32 << 10;

type BoxError = Box<dyn Error + Send + Sync>;

/// A request, and the connection that it came in on.
pub(crate) struct Inbound<B> {
    pub request: Request<B>,
    pub connection: Arc<Connection>,
}

/// The client and the gate do not speak the same protocol.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NotUnderstood {
    #[error("TLS handshake failed: {0}{hint}", hint = hint(.0))]
    Tls(std::io::Error),
    #[error("cannot read a request: {0}; a head may have {most} KiB", most = LARGEST_HEAD >> 10)]
    Http(hyper::Error),
}

/// A service that fails closes the connection without an answer.
pub(crate) async fn serve_connection<S, B>(
    mut socket: Socket,
    tls: Option<Arc<ServerConfig>>,
    service: S,
) -> Result<(), NotUnderstood>
where
    S: Service<Inbound<Incoming>, Response = Response<B>, Error: Into<BoxError>> + Clone,
    B: Body<Error: Into<BoxError>> + 'static,
{
    let connection = socket.connection.clone();
    let lacks_chunks = AtomicBool::new(false);
    let service = service.map_request(|request: Request<Incoming>| {
        lacks_chunks.store(request.version() == Version::HTTP_10, Relaxed);
        Inbound { request, connection: connection.clone() }
    });
    // A connection that is never used takes no buffers.
    socket.first_bytes().await;
    let served = match tls {
        None => Box::pin(speak_http(&mut socket, &connection, service)).await,
        Some(tls) => {
            let handshake = Box::pin(TlsAcceptor::from(tls).accept(&mut socket));
            let stream = Box::new(handshake.await.map_err(NotUnderstood::Tls)?);
            connection.state().enter(Phase::Unused);
            Box::pin(speak_http(stream, &connection, service)).await
        }
    };
    match served {
        Ok(()) => {}
        Err(error) if error.is_parse() => return Err(NotUnderstood::Http(error)),
        Err(error) if error.is_user() && lacks_chunks.load(Relaxed) => socket.reset_on_close(),
        Err(error) => debug!(peer = %connection.addrs.peer, "connection ended: {error}"),
    }
    Ok(())
}

async fn speak_http<S, B>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: &Arc<Connection>,
    service: S,
) -> hyper::Result<()>
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + Clone,
    B: Body<Error: Into<BoxError>> + 'static,
{
    // It is called at once, since hyper may drop the future unpolled. No service here is ever unready.
    let service = service_fn(move |request| {
        let in_use = InUse::begin(connection.clone());
        service.clone().call(request).map_ok(|response| response.map(|body| in_use.until_end_of(body)))
    });
    // hyper's deadline for a head would also close a live session's idle connections. The table has one.
    http1::Builder::new()
        .title_case_headers(true)
        .header_read_timeout(None)
        .max_header_size(LARGEST_HEAD)
        .max_buf_size(LARGEST_HEAD)
        .serve_connection(TokioIo::new(stream), service)
        .await
}

/// Lasts from the head of a request to the end of its answer.
struct InUse(Arc<Connection>);

impl InUse {
    fn begin(connection: Arc<Connection>) -> Self {
        connection.state().enter(Phase::Body);
        Self(connection)
    }

    fn until_end_of<B: Body>(self, body: B) -> impl Body<Data = B::Data, Error = B::Error> {
        self.0.note_whole_request();
        body.map_err(move |error| {
            let _held = &self;
            error
        })
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.state().enter(Phase::Idle);
    }
}

fn hint(error: &std::io::Error) -> &'static str {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::PeerIncompatible(_)) => {
            "; a client that links libmesos needs LIBPROCESS_SSL_CIPHERS=ECDHE-RSA-AES128-GCM-SHA256"
        }
        Some(rustls::Error::InvalidMessage(_)) => "; the client may be speaking plain HTTP",
        _ => "",
    }
}
