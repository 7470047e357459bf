//! Puts a gate together from its config, and keeps it in step with that config.

mod setup;
mod stage;
mod term;
mod watch;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::sync::watch::Sender;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub(crate) use setup::{Setup, read_secret};
pub(crate) use watch::Source;

use crate::admin::Desk;
use crate::election::{self, Election};
use crate::engine::Reason;
use crate::master::Master;
use crate::policy::{ProxyConfig, Report};
use crate::repeats::LastFault;
use crate::server::{Ends, Server, Stream};
use crate::store::{self, Store};
use stage::Stage;
use term::{DRAIN, Term};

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
    tls: Sender<Option<Arc<ServerConfig>>>,
    serving: JoinHandle<Result<(), Error>>,
}

/// What lasts from one term as the active gate to the next.
struct Shared {
    desk: Arc<Desk>,
    fault: Arc<LastFault>,
    /// Locked while a term starts, so that it misses no reload.
    setup: Mutex<Setup>,
    stage: Mutex<Arc<Stage>>,
    stop: CancellationToken,
}

impl App {
    pub(crate) fn start(setup: Setup) -> Result<Self, Error> {
        let (config, tls) = (setup.config.proxy.clone(), Sender::new(setup.tls.clone()));
        let store = config.state_dir.as_deref().map(Store::open).transpose()?.unwrap_or_default();
        let bind = |key, address| Server::bind(address).map_err(|error| Error::Listen(key, address, error));
        let (front, back) =
            (bind("listen", config.listen)?.with_tls(tls.subscribe()), bind("admin", config.admin)?);
        let (listen, admin) = (front.address(), back.address());
        info!(%listen, %admin, masters = %setup.config.mesos.masters, mode = %setup.config.policy.defaults.mode, "serving");

        let own = config.advertise.clone().unwrap_or(listen.to_string());
        let election = config.election.clone().map(|address| Election::new(address, own));
        let desk = Arc::new(Desk::new(Master::new(setup.access.clone()), store, election, admin));
        desk.configure(setup.file.as_deref(), setup.digest.clone(), setup.admin_token.clone());
        let stop = CancellationToken::new();
        let stage = Mutex::new(Stage::new(&desk, None, stop.child_token()));
        let shared = Arc::new(Shared { desk, fault: front.fault.clone(), setup: setup.into(), stage, stop });
        let term =
            shared.desk.election.is_none().then(|| shared.begin_term(None, &shared.desk.store.memos()));
        let serving = tokio::spawn(shared.clone().serve(front, back, term));
        Ok(Self { listen, admin, started_with: config, shared, tls, serving })
    }

    /// Takes the outcome of reading the config again.
    pub(crate) fn reload(&self, outcome: Result<Setup, Report>) {
        let (desk, mut in_force) = (&self.shared.desk, self.shared.setup.lock());
        let term = self.shared.stage.lock().term.clone();
        let setup = match outcome {
            Ok(setup) => setup,
            Err(report) => {
                desk.note_reload(Some(report.to_string()));
                let action =
                    format!("keep the last good config: {}", report.lines().next().unwrap_or_default());
                return term.iter().for_each(|term| term.gate.note(Reason::ConfigRejected, &action));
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
        self.tls.send_replace(setup.tls.clone());
        desk.master.set_access(setup.access.clone());
        desk.configure(setup.file.as_deref(), setup.digest.clone(), setup.admin_token.clone());
        desk.note_reload(None);
        term.iter().for_each(|term| term.reconfigure(&setup));
        *in_force = setup;
    }

    /// Completes if the gate cannot go on. It must then not be used again.
    pub(crate) async fn failed(&mut self) -> Error {
        (&mut self.serving).await.ok().and_then(Result::err).unwrap_or(Error::Crashed)
    }

    /// Finishes the calls in flight, and cuts each stream so that its framework subscribes again.
    pub(crate) async fn stop(mut self) {
        self.shared.stop.cancel();
        _ = (&mut self.serving).await;
        self.shared.desk.store.commit().await;
    }
}

impl Drop for App {
    fn drop(&mut self) {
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
        let (shared, also_shared) = (self.clone(), self.clone());
        let ports = async {
            tokio::join!(
                front.accept(self.stop.clone(), move |stream, ends| shared.clone().serve_front(stream, ends)),
                back.accept(self.stop.clone(), move |stream, ends| also_shared
                    .stage()
                    .serve_admin(stream, ends)),
            );
            Ok(())
        };
        let terms = async {
            if let Some(term) = term {
                term.run().await;
            } else if let Some(election) = &self.desk.election {
                self.contend(election).await?;
            }
            Ok(())
        };
        let overdue = async {
            self.stop.cancelled().await;
            sleep(DRAIN + WIND_UP).await;
        };
        tokio::select! {
            outcome = async { tokio::try_join!(ports, terms) } => outcome.map(drop),
            () = overdue => Ok(()),
            never = self.desk.master.follow_leader() => match never {},
        }
    }

    async fn serve_front(self: Arc<Self>, stream: Box<dyn Stream>, ends: Ends) {
        let stream = self.stage().catch_up(stream).await;
        self.stage().serve_front(stream, ends).await;
    }

    fn stage(&self) -> Arc<Stage> {
        self.stage.lock().clone()
    }
}
