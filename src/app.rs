//! Puts a gate together from its config, and keeps it in step with that config.

mod setup;
mod watch;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::ServerConfig;
use tokio::io::AsyncReadExt;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

pub(crate) use setup::Setup;
pub(crate) use watch::Source;

use crate::driver::Drivers;
use crate::gate::Gate;
use crate::master::Master;
use crate::policy::ProxyConfig;
use crate::proxy::Proxy;
use crate::server::{Ends, Server, Stream, converse};
use crate::store::Store;
use crate::{admin, store};

/// How long calls in flight get when the gate stops.
const DRAIN: Duration = Duration::from_secs(6);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot listen on {1} (proxy.{0}): {2}")]
    Listen(&'static str, SocketAddr, std::io::Error),
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// A gate that is serving.
pub(crate) struct App {
    pub listen: SocketAddr,
    /// What it was started with. Some of it cannot change while it runs.
    started_with: ProxyConfig,
    gate: Arc<Gate>,
    proxy: Arc<Proxy>,
    drivers: Arc<Drivers>,
    tls: tokio::sync::watch::Sender<Option<Arc<ServerConfig>>>,
    stop: CancellationToken,
    serving: JoinHandle<()>,
}

impl App {
    pub(crate) fn start(Setup { config, access, drivers, tls }: Setup) -> Result<Self, Error> {
        let (store, memos) =
            config.proxy.state_dir.as_deref().map(Store::open).transpose()?.unwrap_or_default();
        let bind = |key, address| Server::bind(address).map_err(|error| Error::Listen(key, address, error));
        let tls = tokio::sync::watch::Sender::new(tls);
        let front = bind("listen", config.proxy.listen)?.with_tls(tls.subscribe());
        let back = bind("admin", config.proxy.admin)?;
        let (listen, admin) = (front.address(), back.address());
        info!(%listen, %admin, masters = %config.mesos.masters, mode = %config.policy.defaults.mode, "serving");

        let stop = CancellationToken::new();
        let gate =
            Gate::new(config.policy, config.proxy.failover, Master::new(access), store, front.fault.clone());
        let gate = Arc::new(gate);
        gate.recall(&memos);
        let proxy = Arc::new(Proxy::new(gate.clone(), stop.clone()));
        proxy.set_advertise(config.proxy.advertise.clone());
        let drivers = Arc::new(Drivers::new(gate.clone(), proxy.clone(), drivers, stop.clone()));
        drivers.recall(&memos);
        let serving =
            tokio::spawn(serve(front, back, gate.clone(), proxy.clone(), drivers.clone(), stop.clone()));
        Ok(Self { listen, started_with: config.proxy, gate, proxy, drivers, tls, stop, serving })
    }

    pub(crate) fn reconfigure(&self, Setup { config, access, drivers, tls }: Setup) {
        let (old, new) = (&self.started_with, &config.proxy);
        let fixed = [
            ("listen", old.listen != new.listen),
            ("admin", old.admin != new.admin),
            ("state_dir", old.state_dir != new.state_dir),
        ];
        for (key, _) in fixed.iter().filter(|(_, has_changed)| *has_changed) {
            warn!("proxy.{key} has changed, which takes a restart");
        }
        self.tls.send_replace(tls);
        self.proxy.set_advertise(config.proxy.advertise);
        self.drivers.configure(drivers);
        self.gate.master.set_access(access);
        self.gate.leases.configure(config.proxy.failover);
        self.gate.set_policy(config.policy);
    }

    /// Finishes the calls in flight, and cuts each stream so that its framework subscribes again.
    pub(crate) async fn stop(mut self) {
        self.stop.cancel();
        _ = (&mut self.serving).await;
        self.gate.store.commit().await;
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

async fn serve(
    front: Server,
    back: Server,
    gate: Arc<Gate>,
    proxy: Arc<Proxy>,
    drivers: Arc<Drivers>,
    stop: CancellationToken,
) {
    let connect = {
        let (proxy, stop) = (proxy.clone(), stop.clone());
        move |stream, ends| connect(stream, ends, proxy.clone(), drivers.clone(), stop.clone())
    };
    let servers = async {
        tokio::join!(
            front.accept(stop.clone(), connect),
            back.serve(admin::router(gate.clone()), stop.clone())
        );
        proxy.drained().await;
    };
    let overdue = async {
        stop.cancelled().await;
        sleep(DRAIN).await;
    };
    tokio::select! {
        () = servers => {}
        () = overdue => warn!("stopping with requests still open after {DRAIN:?}"),
        never = gate.run() => match never {},
    }
}

/// The first request tells which front a connection is for.
async fn connect(
    mut stream: Box<dyn Stream>,
    ends: Ends,
    proxy: Arc<Proxy>,
    drivers: Arc<Drivers>,
    stop: CancellationToken,
) {
    let Some(start) = drivers.intercept(&mut stream, ends).await else { return };
    let (reader, writer) = tokio::io::split(stream);
    let rewound = tokio::io::join(std::io::Cursor::new(start).chain(reader), writer);
    converse(rewound, ends, tower::service_fn(move |request| proxy.clone().handle(request)), stop).await;
}
