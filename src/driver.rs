//! The front for frameworks that link libmesos. To them it is a master, and to `proxy` a v1 client.

mod auth;
mod holders;
mod inbound;
mod link;
mod memory;
mod register;
mod session;
mod upstream;
mod warnings;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use auth::Credentials;
pub(crate) use inbound::sender_in;

use crate::gate::Gate;
use crate::model::{FrameworkId, Memo};
use crate::proxy::Proxy;
use crate::server::{ConnectionAddrs, KeptConnections};
use crate::wire::legacy;
use crate::wire::libprocess::Pid;
use holders::Holders;
use inbound::Post;
use link::Link;
use warnings::Warnings;

/// A full inbox stops the reading, so a driver's calls wait in its own process, in order.
const INBOX: usize = 8;
const MOST_ACTORS: usize = 10_000;
/// How long a driver takes to answer an offer or to acknowledge an update, as a rule.
const LAST_ANSWERS: Duration = Duration::from_millis(200);

/// What a reload may change.
#[derive(Default)]
pub(crate) struct Settings {
    pub advertise: Option<String>,
    /// Where the gate may dial, beside the address that a driver's connection came from.
    pub networks: Vec<IpNet>,
    pub credentials: Option<Credentials>,
}

pub(crate) struct Drivers {
    gate: Arc<Gate>,
    proxy: Arc<Proxy>,
    settings: Mutex<Arc<Settings>>,
    /// Schedulers, and the helpers that authenticate for them.
    actors: DashMap<Pid, Actor>,
    holders: Holders,
    /// Schedulers that have authenticated and have yet to subscribe.
    admitted: Mutex<HashMap<Pid, (String, Instant)>>,
    /// The messages that have been read, and have yet to reach the master.
    unforwarded: TaskTracker,
    /// The identity of the listening socket.
    socket: Option<String>,
    /// Cancelled shortly before `stop`. Drivers are then told nothing that needs an answer.
    closing: CancellationToken,
    stop: CancellationToken,
    warnings: Warnings,
}

#[derive(Clone)]
struct Actor {
    inbox: mpsc::Sender<Post>,
    /// Where its messages come from. Those from elsewhere are not its own.
    peer: IpAddr,
    connections: Arc<KeptConnections>,
}

impl Actor {
    fn new(inbox: mpsc::Sender<Post>, peer: IpAddr) -> Self {
        Self { inbox, peer, connections: Arc::default() }
    }
}

impl Drivers {
    pub(crate) fn new(
        gate: Arc<Gate>,
        proxy: Arc<Proxy>,
        settings: Arc<Settings>,
        socket: Option<String>,
        stop: CancellationToken,
    ) -> Self {
        Self {
            gate,
            proxy,
            settings: settings.into(),
            actors: DashMap::new(),
            holders: Holders::default(),
            admitted: Mutex::default(),
            unforwarded: TaskTracker::new(),
            socket,
            closing: CancellationToken::new(),
            stop,
            warnings: Warnings::default(),
        }
    }

    pub(crate) fn configure(&self, settings: Arc<Settings>) {
        *self.settings.lock() = settings;
    }

    /// The frameworks whose drivers take this gate for their master, with their PIDs.
    pub(crate) fn dependents(&self) -> Vec<(FrameworkId, String)> {
        self.holders.list()
    }

    /// Finds the drivers of an earlier run again, since they will never notice that it ended.
    pub(crate) fn recall(self: &Arc<Self>, memos: &[(FrameworkId, Memo)]) {
        for memory in memory::Memory::recall(&self.gate.store, memos, self.socket.as_deref()) {
            if self.holders.of(&memory.framework).is_some() {
                continue;
            }
            let (inbox, posts) = mpsc::channel(INBOX);
            self.actors.insert(memory.pid.clone(), Actor::new(inbox, memory.peer));
            self.holders.give(&memory.framework, &memory.pid);
            self.spawn(memory.pid.clone(), register::resume(self.clone(), memory, posts));
        }
    }

    /// Takes back the drivers' offers, and gives the answers that are on their way time to arrive.
    pub(crate) async fn quiesce(&self) {
        self.closing.cancel();
        if !self.actors.is_empty() {
            sleep(LAST_ANSWERS).await;
        }
    }

    /// Completes when all that has been read has reached the master.
    pub(crate) async fn flushed(&self) {
        self.unforwarded.close();
        self.unforwarded.wait().await;
    }

    fn spawn(self: &Arc<Self>, pid: Pid, actor: impl Future<Output = ()> + Send + 'static) {
        let drivers = self.clone();
        self.proxy.sessions.spawn(async move {
            actor.await;
            drivers.actors.remove(&pid);
        });
    }

    async fn dial(&self, to: &Pid, addrs: ConnectionAddrs) -> Result<Link, String> {
        let dialled = async { Link::dial(self.signer(addrs).await?, to.clone()).await };
        let warn = |cause: io::Error| {
            let (address, local, peer) = (to.address, addrs.local, addrs.peer.ip());
            let text = format!(
                "cannot dial a driver at {address}, though it reached {local} from {peer}, so its registration \
                 hangs: {cause}; check its LIBPROCESS_ADVERTISE_IP and _PORT, and firewalls"
            );
            self.warnings.warn(address, &text);
            text
        };
        self.stop.run_until_cancelled(dialled).await.ok_or("the gate is stopping")?.map_err(warn)
    }

    /// A driver listens only to the very address that it resolved for its master.
    async fn signer(&self, addrs: ConnectionAddrs) -> io::Result<Pid> {
        let Some(advertise) = self.settings().advertise.clone() else {
            return Ok(Pid::master((addrs.local.ip().to_canonical(), addrs.local.port()).into()));
        };
        let found =
            tokio::net::lookup_host(&advertise).await.ok().and_then(|mut all| all.find(SocketAddr::is_ipv4));
        let missing = || io::Error::other(format!("proxy.advertise, {advertise}, has no IPv4 address"));
        found.map(Pid::master).ok_or_else(missing)
    }

    async fn refuse(&self, mut link: Link, cause: &str) {
        self.warnings.warn(&link.to, &format!("refused a driver: {cause}"));
        link.send(&legacy::error(cause)).await;
        link.close().await;
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }
}
