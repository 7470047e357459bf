//! The front for frameworks that link libmesos. To them it is a master, and to the v1 front a client.

mod auth;
mod inbound;
mod inbox;
mod link;
mod owners;
mod register;
mod resubscribe;
mod session;
mod session_state;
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
use tokio::sync::{Semaphore, mpsc};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use auth::Credentials;
pub(crate) use inbound::sender_in;

use crate::front::v1::V1Front;
use crate::gate::Gate;
use crate::model::{FrameworkId, StateRecord};
use crate::server::{ConnectionAddrs, ConnectionOrder, KeptConnections};
use crate::wire::libprocess::Pid;
use crate::wire::v0;
use inbox::InboundMessage;
use link::Link;
use owners::FrameworkOwners;
use warnings::Warnings;

/// A full inbox stops the reading, so a driver's calls wait in its own process, in order.
const INBOX: usize = 8;
/// Calls that came on connections of their own cannot be held up that way.
const MOST_WAITING: usize = 10_000;
pub(super) const LARGEST_MESSAGE: usize = 16 << 20;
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

pub(crate) struct LibprocessFront {
    gate: Arc<Gate>,
    v1: Arc<V1Front>,
    settings: Mutex<Arc<Settings>>,
    /// Schedulers, and the helpers that authenticate for them.
    actors: DashMap<Pid, Arc<Actor>>,
    owners: FrameworkOwners,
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

struct Actor {
    inbox: mpsc::Sender<InboundMessage>,
    /// Where its messages come from. Those from elsewhere are not its own.
    peer: IpAddr,
    connections: KeptConnections,
    order: ConnectionOrder,
    /// The bytes that its large messages may take up.
    budget: Arc<Semaphore>,
    /// The places for messages that wait for the inbox.
    waiting: Semaphore,
}

impl Actor {
    fn new(inbox: mpsc::Sender<InboundMessage>, peer: IpAddr) -> Arc<Self> {
        Arc::new(Self {
            inbox,
            peer,
            connections: KeptConnections::default(),
            order: ConnectionOrder::default(),
            budget: Semaphore::new(2 * LARGEST_MESSAGE).into(),
            waiting: Semaphore::new(MOST_WAITING),
        })
    }
}

impl LibprocessFront {
    pub(crate) fn new(
        gate: Arc<Gate>,
        v1: Arc<V1Front>,
        settings: Arc<Settings>,
        socket: Option<String>,
        stop: CancellationToken,
    ) -> Self {
        Self {
            gate,
            v1,
            settings: settings.into(),
            actors: DashMap::new(),
            owners: FrameworkOwners::default(),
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
        self.owners.list()
    }

    /// Finds the drivers of an earlier run again, since they will never notice that it ended.
    pub(crate) fn restore(self: &Arc<Self>, records: &[(FrameworkId, StateRecord)]) {
        for state in session_state::SessionState::restore(self.gate.store(), records, self.socket.as_deref())
        {
            if self.owners.of(&state.framework).is_some() {
                continue;
            }
            let (inbox, messages) = mpsc::channel(INBOX);
            self.actors.insert(state.pid.clone(), Actor::new(inbox, state.peer));
            self.owners.give(&state.framework, &state.pid);
            self.spawn(state.pid.clone(), register::resume(self.clone(), state, messages));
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
        let front = self.clone();
        self.v1.sessions.spawn(async move {
            actor.await;
            front.actors.remove(&pid);
        });
    }

    async fn dial(&self, to: &Pid, addrs: ConnectionAddrs) -> Result<Link, String> {
        let dialled = async { Link::dial(self.master_pid(addrs).await?, to.clone()).await };
        let warn = |cause: io::Error| {
            let (address, local, peer) = (to.address, addrs.local, addrs.peer.ip());
            let text = format!(
                "cannot dial a driver at {address}, though it reached {local} from {peer}, so its registration \
                 hangs: {cause}; check its LIBPROCESS_ADVERTISE_IP and _PORT, and firewalls"
            );
            self.warnings.warn(address, &text);
            text
        };
        self.closing.run_until_cancelled(dialled).await.ok_or("the gate is stopping")?.map_err(warn)
    }

    /// A driver listens only to the very address that it resolved for its master.
    async fn master_pid(&self, addrs: ConnectionAddrs) -> io::Result<Pid> {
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
        link.send(&v0::error(cause)).await;
        link.close().await;
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }
}
