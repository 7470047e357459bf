//! Serves a tower service over HTTP/1.1 in the way that Mesos clients need.

mod rewound;

use std::error::Error;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tower::{Service, ServiceExt};
use tracing::{debug, warn};

pub(crate) use rewound::Rewound;

use crate::repeats::{LastFault, Throttle};

/// Clients keep up to three connections each, so this serves 5,000 frameworks with room to spare.
pub(crate) const MOST_CONNECTIONS: usize = 20_000;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Idle connections are never closed, so only TCP can find out that a peer is gone.
const KEEPALIVE: Duration = Duration::from_secs(60);

type BoxError = Box<dyn Error + Send + Sync>;

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// The two ends of the connection that a request came in on, as a request extension.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ends {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

pub(crate) struct Server {
    listener: TcpListener,
    address: SocketAddr,
    /// When a connection last could not be taken.
    pub fault: Arc<LastFault>,
    tls: Option<watch::Receiver<Option<Arc<ServerConfig>>>>,
}

impl Server {
    pub(crate) fn bind(address: SocketAddr) -> std::io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // After a restart, every framework connects at once.
        let listener = socket.listen(4096)?;
        Ok(Self { address: listener.local_addr()?, listener, fault: Arc::default(), tls: None })
    }

    /// Each new connection uses the settings of that moment.
    pub(crate) fn with_tls(self, tls: watch::Receiver<Option<Arc<ServerConfig>>>) -> Self {
        Self { tls: Some(tls), ..self }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Returns once `stop` is cancelled and the requests in progress have been answered.
    pub(crate) async fn serve(self, router: Router, stop: CancellationToken) {
        self.accept(stop.clone(), move |stream, ends| converse(stream, ends, router.clone(), stop.clone()))
            .await;
    }

    /// Hands over each connection. Returns once `stop` is cancelled and all have been dealt with.
    pub(crate) async fn accept<F>(
        self,
        stop: CancellationToken,
        handle: impl Fn(Box<dyn Stream>, Ends) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let handle = Arc::new(handle);
        let (connections, places) = (TaskTracker::new(), Arc::new(Semaphore::new(MOST_CONNECTIONS)));
        let warnings = Arc::new(Throttle::default());
        while let Some(accepted) = stop.run_until_cancelled(self.listener.accept()).await {
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    self.fault.note();
                    warnings.then(|| warn!("cannot accept a connection: {error}"));
                    sleep(Duration::from_millis(50)).await;
                    continue;
                }
            };
            let Ok(place) = places.clone().try_acquire_owned() else {
                warnings.then(|| warn!(%peer, "refusing a connection: {MOST_CONNECTIONS} are open"));
                // Closed unanswered, since a 503 on a call makes some clients tear their framework down.
                self.fault.note();
                continue;
            };
            let ends = Ends { local: stream.local_addr().unwrap_or(self.address), peer };
            let tls = self.tls.as_ref().and_then(|tls| tls.borrow().clone());
            let (handle, warnings) = (handle.clone(), warnings.clone());
            tune(&stream);
            connections.spawn(async move {
                let _place = place;
                let stream: Box<dyn Stream> = match tls {
                    None => Box::new(stream),
                    Some(tls) => {
                        match timeout(HANDSHAKE_DEADLINE, Box::pin(TlsAcceptor::from(tls).accept(stream)))
                            .await
                        {
                            Ok(Ok(stream)) => Box::new(stream),
                            Ok(Err(error)) => {
                                return warnings
                                    .then(|| warn!(%peer, "TLS handshake failed: {error}{}", hint(&error)));
                            }
                            Err(_) => return debug!(%peer, "TLS handshake timed out"),
                        }
                    }
                };
                handle(stream, ends).await;
            });
        }
        drop(self.listener);
        connections.close();
        connections.wait().await;
    }
}

pub(crate) fn tune(stream: &TcpStream) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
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

/// A service that fails closes the connection without an answer.
pub(crate) async fn converse<S, B>(stream: impl Stream, ends: Ends, service: S, stop: CancellationToken)
where
    S: Service<Request<Incoming>, Response = Response<B>, Error: Into<BoxError>> + Clone,
    B: Body<Error: Into<BoxError>> + 'static,
{
    let service = service.map_request(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(ends);
        request
    });
    let mut builder = http1::Builder::new();
    builder.title_case_headers(true).header_read_timeout(None);
    let mut connection =
        pin!(builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));
    let result = tokio::select! {
        result = &mut connection => result,
        () = stop.cancelled() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = result {
        debug!("connection ended: {error}");
    }
}
