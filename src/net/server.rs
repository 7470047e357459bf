//! Serves a tower service over HTTP/1 in the way that Mesos clients need.

pub(crate) mod connection;
pub(crate) mod exchange;
pub(crate) mod order;
pub(crate) mod socket;
pub(crate) mod table;

use std::io;
use std::net::{SocketAddr, SocketAddrV4};
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use hyper::body::Incoming;
use socket2::{Domain, SockRef, TcpKeepalive, Type};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::task::yield_now;
use tokio::time::{interval, sleep};
use tokio_util::sync::CancellationToken;
use tower::ServiceExt;
use tracing::warn;

pub(crate) use connection::{Connection, ConnectionAddrs, KeptConnections};
pub(crate) use exchange::{Inbound, serve_connection};
pub(crate) use order::ConnectionOrder;
pub(crate) use socket::Socket;
pub(crate) use table::{Capacity, Connections};

use crate::util::fault::LastFault;
use crate::util::throttle::Throttle;

/// After a restart, every framework connects at once.
const BACKLOG: i32 = 4096;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// A live session's connections are never closed for being idle, so only TCP finds a dead peer.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub(crate) struct Server {
    listener: TcpListener,
    address: SocketAddr,
    capacity: Capacity,
    /// When a connection was last turned away, or closed to make room.
    pub fault: Arc<LastFault>,
}

pub(crate) fn listen(address: SocketAddr) -> io::Result<std::net::TcpListener> {
    let socket = socket2::Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    Ok(socket.into())
}

/// Drivers know no other kind of address.
pub(crate) async fn ipv4_of(authority: &str) -> Option<SocketAddrV4> {
    lookup_host(authority).await.ok()?.find_map(|found| match found {
        SocketAddr::V4(found) => Some(found),
        SocketAddr::V6(_) => None,
    })
}

pub(crate) fn tune(stream: &TcpStream) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
    // With megabytes unsent in the kernel, a slow reader would look like one that has stopped.
    #[cfg(target_os = "linux")]
    let _ = SockRef::from(stream).set_tcp_notsent_lowat(256 << 10);
}

impl Server {
    pub(crate) fn new(listener: std::net::TcpListener, capacity: Capacity) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let listener = TcpListener::from_std(listener)?;
        Ok(Self { address: listener.local_addr()?, listener, capacity, fault: Arc::default() })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves plain HTTP until `stop` is cancelled, each request with the router of that moment.
    pub(crate) async fn serve(
        self,
        router: impl Fn() -> Router + Clone + Send + 'static,
        stop: CancellationToken,
    ) {
        let service = tower::service_fn(move |inbound: Inbound<Incoming>| router().oneshot(inbound.request));
        let serve = |socket| {
            let service = service.clone();
            async move { _ = serve_connection(socket, None, service).await }
        };
        self.accept(stop.cancelled(), serve).await.close().await;
    }

    /// Serves each connection in a task of its own. Once `until` completes it returns those that are open.
    pub(crate) async fn accept<F>(
        self,
        until: impl Future<Output = ()>,
        serve: impl Fn(Socket) -> F,
    ) -> Connections
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let mut connections = Connections::default();
        let warnings = Throttle::default();
        let mut until = pin!(until);
        let mut sweep = interval(SWEEP_INTERVAL);
        loop {
            let accepted = tokio::select! {
                () = &mut until => return connections,
                accepted = self.listener.accept() => accepted,
                _ = sweep.tick() => {
                    connections.close_overdue(Instant::now());
                    continue;
                }
            };
            let (stream, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) => {
                    self.fault.note();
                    warnings.then(|| warn!("cannot accept a connection: {error}"));
                    connections.make_room(Instant::now());
                    sleep(ACCEPT_PAUSE).await;
                    continue;
                }
            };
            let most = self.capacity.now();
            if connections.len() >= most {
                self.fault.note();
                let Some(host) = connections.make_room(Instant::now()) else {
                    // Closed unanswered, since a 503 on a call makes some clients tear their framework down.
                    warnings.then(|| warn!(%peer, "refusing a connection: {most} are open and in use"));
                    continue;
                };
                warnings.then(|| warn!(%host, "closing idle connections, since {most} are open"));
                yield_now().await;
            }
            tune(&stream);
            let addrs = ConnectionAddrs { local: stream.local_addr().unwrap_or(self.address), peer };
            connections.spawn(addrs, |connection| serve(Socket::new(stream, connection)));
        }
    }
}
