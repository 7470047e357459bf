//! Puts a gate together from its config, and keeps it in step with that config.

mod serving_mode;
mod setup;
pub(crate) mod socket;
mod stack;
mod succession;
mod term;
mod watch;

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub(crate) use setup::{Setup, read_secret};
pub(crate) use watch::Source;

use crate::admin::NodeState;
use crate::election::{self, Election};
use crate::engine::Reason;
use crate::fault::LastFault;
use crate::master::Master;
use crate::policy::{ProxyConfig, Report};
use crate::server::{self, Capacity, Connections, Server, Socket, serve_connection};
use crate::store::{self, Store};
use crate::text::safe;
use crate::throttle::Throttle;
use serving_mode::ServingMode;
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
    Store(#[from] store::Error),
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
    /// The identity of the listening socket.
    socket: Option<String>,
    /// Begins a stop. `stop` follows once all that drivers have sent is with the master.
    closing: CancellationToken,
    stop: CancellationToken,
    warnings: Throttle,
}

impl App {
    /// Listens on `inherited` in place of `proxy.listen`, if there is one.
    pub(crate) fn start(setup: Setup, inherited: Option<TcpListener>) -> Result<Self, Error> {
        let config = setup.config.proxy.clone();
        let store = config.state_dir.as_deref().map(Store::open).transpose()?.unwrap_or_default();
        let bind_front = || {
            let socket = inherited.map_or_else(|| server::listen(config.listen), Ok)?;
            Ok((Server::new(socket.try_clone()?, Capacity::FRAMEWORKS)?, socket))
        };
        let (front, socket) = bind_front().map_err(|error| Error::Listen("listen", config.listen, error))?;
        let back = server::listen(config.admin)
            .and_then(|socket| Server::new(socket, Capacity::OPERATORS))
            .map_err(|error| Error::Listen("admin", config.admin, error))?;
        let (listen, admin) = (front.address(), back.address());
        if config.listen.port() != 0 && listen != config.listen {
            warn!(
                "proxy.listen is {}, but the gate was handed a socket on {listen}, and uses that",
                config.listen
            );
        }
        info!(%listen, %admin, masters = %setup.config.mesos.masters, mode = %setup.config.policy.defaults.mode, "serving");

        let own = config.advertise.clone().unwrap_or(listen.to_string());
        let election = config.election.clone().map(|address| Election::new(address, own));
        let node =
            Arc::new(NodeState::new(Master::new(setup.access.clone()), store, election, admin, &config));
        configure(&node, &setup);
        let stop = CancellationToken::new();
        let serving_mode = Mutex::new(ServingMode::new(&node, None, stop.child_token()));
        let shared = Arc::new(Shared {
            node,
            fault: front.fault.clone(),
            setup: setup.into(),
            serving_mode,
            socket: socket::identity(&socket).ok(),
            closing: CancellationToken::new(),
            stop,
            warnings: Throttle::default(),
        });
        let term =
            shared.node.election.is_none().then(|| shared.begin_term(None, &shared.node.store.records()));
        let serving = tokio::spawn(shared.clone().serve(front, back, term));
        Ok(Self { listen, admin, started_with: config, shared, socket: Some(socket), serving })
    }

    /// Takes the outcome of reading the config again.
    pub(crate) fn reload(&self, outcome: Result<Setup, Report>) {
        let (node, mut in_force) = (&self.shared.node, self.shared.setup.lock());
        let term = self.shared.serving_mode.lock().term.clone();
        let setup = match outcome {
            Ok(setup) => setup,
            Err(report) => {
                node.note_reload(Some(report.to_string()));
                let action =
                    format!("keep the last good config: {}", report.lines().next().unwrap_or_default());
                if let Some(term) = &term {
                    term.gate.observers().note_change(Reason::ConfigRejected, &action);
                }
                return;
            }
        };
        let (old, new) = (&self.started_with, &setup.config.proxy);
        let fixed = [
            ("listen", old.listen != new.listen),
            ("admin", old.admin != new.admin),
            ("state_dir", old.state_dir != new.state_dir),
            ("election", old.election != new.election),
            ("advertise", old.election.is_some() && old.advertise != new.advertise),
        ];
        for (key, _) in fixed.iter().filter(|(_, has_changed)| *has_changed) {
            warn!("proxy.{key} has changed, which takes a restart");
        }
        node.master.set_access(setup.access.clone());
        configure(node, &setup);
        node.note_reload(None);
        let changes = in_force.config.changes_in(&setup.config);
        for change in &changes {
            info!("the config has changed: {}", safe(change));
        }
        if let Some(term) = &term {
            term.reconfigure(&setup, &changes);
        }
        *in_force = setup;
    }

    /// Completes if the gate cannot go on. It must then not be used again.
    pub(crate) async fn failed(&mut self) -> Error {
        (&mut self.serving).await.ok().and_then(Result::err).unwrap_or(Error::Crashed)
    }

    /// For a successor. The port stays open for as long as this does.
    pub(crate) fn take_socket(&mut self) -> Option<TcpListener> {
        self.socket.take()
    }

    /// Finishes the calls in flight, and cuts each stream so that its framework subscribes again.
    pub(crate) async fn stop(mut self) {
        self.socket = None;
        self.shared.closing.cancel();
        _ = (&mut self.serving).await;
        self.shared.node.store.commit().await;
    }
}

fn configure(node: &NodeState, setup: &Setup) {
    node.configure(setup.file.as_deref(), &setup.config.policy, setup.digest.clone(), setup.tokens.clone());
    node.usage.set_retention(setup.config.proxy.keep_usage);
    node.recorder.configure(setup.config.proxy.recording);
    node.policy_files.lock().clone_from(&setup.policy_files);
}

impl Drop for App {
    fn drop(&mut self) {
        self.shared.closing.cancel();
        self.shared.stop.cancel();
    }
}

impl Shared {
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
            if let Some(term) = &self.serving_mode().term {
                term.front.libprocess.quiesce().await;
            }
        };
        let connections = server.accept(quiet, |socket| self.clone().serve_connection(socket)).await;
        let flushed = async {
            connections.dismiss_drivers().await;
            if let Some(term) = &self.serving_mode().term {
                term.front.libprocess.flushed().await;
            }
        };
        _ = timeout(FLUSH, flushed).await;
        self.stop.cancel();
        connections
    }

    async fn serve_connection(self: Arc<Self>, socket: Socket) {
        let (addrs, tls) = (socket.connection.addrs, self.setup.lock().tls.clone());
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
