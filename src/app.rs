//! Puts a gate together from its config, and keeps it in step with that config.

mod bequest;
mod reload;
mod serving_mode;
mod setup;
mod source;
mod stack;
pub(crate) mod state_dir;
mod succession;
mod term;
#[cfg(test)]
mod tests;

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub(crate) use bequest::Bequest;
pub(crate) use setup::{Setup, secret_in};
pub(crate) use source::{Source, read_config};

use crate::admin::NodeState;
use crate::clock;
use crate::config::ProxyConfig;
use crate::front::libprocess::{LibprocessDeps, LibprocessFront};
use crate::model::StateRecord;
use crate::net::election::{self, Election};
use crate::net::master::Master;
use crate::net::server::{self, Capacity, Connections, Server, Socket, serve_connection};
use crate::storage::state::{self, Store};
use crate::util::fault::LastFault;
use crate::util::throttle::Throttle;
use serving_mode::ServingMode;
use source::LastGood;
use term::{DRAIN, Term};

/// How long the calls that drivers have sent get to reach the master, when the gate stops.
const FLUSH: Duration = Duration::from_secs(3);
/// What saving and resigning may take after the calls have drained.
const WIND_UP: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot listen on {1} (proxy.{0}): {2}")]
    Listen(&'static str, SocketAddr, std::io::Error),
    #[error(transparent)]
    Store(#[from] state::Error),
    #[error(transparent)]
    Election(#[from] election::Error),
    #[error("the gate has stopped serving after a fault of its own")]
    Crashed,
}

/// A gate that is listening: active, or in an election perhaps standing by.
pub(crate) struct App {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    /// What it was started with. Some of it cannot change while it runs.
    started_with: ProxyConfig,
    last_good: watch::Sender<Option<LastGood>>,
    shared: Arc<Shared>,
    /// Keeps the port open once the gate has stopped accepting.
    socket: Option<TcpListener>,
    serving: JoinHandle<Result<(), Error>>,
}

/// What lasts from one term as the active gate to the next.
struct Shared {
    node: Arc<NodeState>,
    fault: Arc<LastFault>,
    /// Locked while a term starts, so that it misses no reload.
    setup: Mutex<Setup>,
    serving_mode: Mutex<Arc<ServingMode>>,
    drivers: Arc<LibprocessFront>,
    /// Whether the stop is for an upgrade, and the entry in the election that is then left for the new program.
    is_upgrading: AtomicBool,
    bequeathed_entry: Mutex<Option<String>>,
    /// Begins a stop. `stop` follows once all that drivers have sent is with the master.
    closing: CancellationToken,
    stop: CancellationToken,
    warnings: Throttle,
}

impl App {
    /// Listens on the socket in `inherited` in place of `proxy.listen`, if there is one.
    pub(crate) fn start(setup: Setup, state_dir: Option<PathBuf>, inherited: Bequest) -> Result<Self, Error> {
        let config = setup.config.proxy.clone();
        let store = state_dir.as_deref().map(Store::open).transpose()?.unwrap_or_default();
        let records = store.records();
        for (_, record) in &records {
            if let StateRecord::Checkpoint(Some(last)) = record {
                clock::resume(last);
            }
        }
        let bind_front = || {
            let socket = inherited.socket.map_or_else(|| server::listen(config.listen), Ok)?;
            Ok((Server::new(socket.try_clone()?, Capacity::FRAMEWORKS)?, socket))
        };
        let (front, socket) = bind_front().map_err(|error| Error::Listen("listen", config.listen, error))?;
        let back = server::listen(config.admin)
            .and_then(|socket| Server::new(socket, Capacity::OPERATORS))
            .map_err(|error| Error::Listen("admin", config.admin, error))?;
        let listen = front.address();
        let admin = back.address();
        if config.listen.port() != 0 && listen != config.listen {
            warn!(
                "proxy.listen is {}, but the gate was handed a socket on {listen}, and uses that",
                config.listen
            );
        }
        info!(%listen, %admin, masters = %setup.config.mesos.masters, mode = %setup.config.policy.defaults.mode, "serving");

        let own = config.advertise.clone().unwrap_or(listen.to_string());
        let election =
            config.election.clone().map(|address| Election::new(address, own, inherited.election_entry));
        let master = Master::new(setup.access.clone());
        let node = NodeState::new(
            master,
            store,
            election.transpose()?,
            admin,
            state_dir.as_deref(),
            config.recording,
            setup.peers.clone(),
        );
        let (last_good, latest) = watch::channel(setup.last_good.clone());
        if let Some(folder) = state_dir {
            info!(?folder, "keeping state");
            tokio::spawn(LastGood::keep_saving(folder, latest));
        }
        let shared = Arc::new(Shared::new(node, setup, front.fault.clone(), &socket));
        shared.configure_node(&shared.setup.lock(), Vec::new());

        shared.drivers.restore(&records);
        let term = shared.node.election.is_none().then(|| shared.begin_term(None, &records));
        let serving = tokio::spawn(shared.clone().serve(front, back, term));
        Ok(Self { listen, admin, started_with: config, last_good, shared, socket: Some(socket), serving })
    }

    /// Completes if the gate cannot go on. It must then not be used again.
    pub(crate) async fn failed(&mut self) -> Error {
        (&mut self.serving).await.ok().and_then(Result::err).unwrap_or(Error::Crashed)
    }

    /// Finishes the calls in flight, and cuts each stream so that its framework subscribes again. For an upgrade,
    /// the port stays open for as long as the bequest lasts.
    pub(crate) async fn stop(mut self, is_upgrading: bool) -> Bequest {
        let mut socket = self.socket.take();
        if !is_upgrading {
            socket = None;
        }
        self.shared.is_upgrading.store(is_upgrading, Ordering::Relaxed);
        self.shared.closing.cancel();
        _ = (&mut self.serving).await;
        self.shared.node.store.commit().await;
        Bequest { socket, election_entry: self.shared.bequeathed_entry.lock().take() }
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.shared.closing.cancel();
        self.shared.stop.cancel();
    }
}

impl Shared {
    fn new(node: NodeState, setup: Setup, fault: Arc<LastFault>, socket: &TcpListener) -> Self {
        let node = Arc::new(node);
        let stop = CancellationToken::new();
        let deps = LibprocessDeps {
            master: node.master.clone(),
            store: node.store.clone(),
            election: node.election.clone(),
            socket: bequest::identity(socket).ok(),
        };
        let drivers = Arc::new(LibprocessFront::new(deps, setup.drivers.clone(), stop.clone()));
        Self {
            serving_mode: ServingMode::new(&node, &drivers, None, stop.child_token()).into(),
            node,
            fault,
            setup: setup.into(),
            drivers,
            is_upgrading: false.into(),
            bequeathed_entry: Mutex::default(),
            closing: CancellationToken::new(),
            stop,
            warnings: Throttle::default(),
        }
    }

    async fn serve(
        self: Arc<Self>,
        front: Server,
        back: Server,
        term: Option<Arc<Term>>,
    ) -> Result<(), Error> {
        let shared = self.clone();
        let ports = async {
            let admin = back.serve(move || shared.serving_mode().admin.clone(), self.stop.clone());
            Ok::<_, Error>(tokio::join!(self.serve_frameworks(front), admin).0)
        };
        let terms = async {
            if let Some(term) = term {
                term.run().await;
            } else if let Some(election) = &self.node.election {
                self.contend(election).await?;
            }
            Ok(())
        };
        let served = async {
            let (connections, ()) = tokio::try_join!(ports, terms)?;
            self.drivers.drained().await;
            connections.close().await;
            Ok(())
        };
        let overdue = async {
            self.stop.cancelled().await;
            sleep(DRAIN + WIND_UP).await;
        };
        tokio::select! {
            outcome = served => outcome,
            () = overdue => Ok(()),
            never = self.node.master.follow_leader() => match never {},
        }
    }

    /// Returns once the gate is to stop, with the connections that are still open.
    async fn serve_frameworks(self: &Arc<Self>, server: Server) -> Connections {
        let quiet = async {
            self.closing.cancelled().await;
            // A client may hang up because it cannot open another connection.
            self.fault.note();
            self.drivers.quiesce().await;
        };
        let connections = server.accept(quiet, |socket| self.clone().serve_connection(socket)).await;
        let flushed = async {
            connections.dismiss_drivers().await;
            self.drivers.flushed().await;
        };
        _ = timeout(FLUSH, flushed).await;
        self.stop.cancel();
        connections
    }

    async fn serve_connection(self: Arc<Self>, socket: Socket) {
        let addrs = socket.connection.addrs;
        let tls = self.setup.lock().tls.clone();
        if let Err(cause) = serve_connection(socket, tls, stack::stack(self.clone())).await {
            self.warnings.then(|| warn!(peer = %addrs.peer, "{cause}"));
            if let Some(term) = &self.serving_mode().term {
                term.gate.failover().note_turned_away(addrs.host());
            }
        }
    }

    fn serving_mode(&self) -> Arc<ServingMode> {
        self.serving_mode.lock().clone()
    }
}
