//! The front for frameworks that link libmesos. To them it is a master, and to the v1 front a client.
//!
//! A driver knows only the address that it was given. So its session stays with that gate, active or not, and goes
//! through whichever gate is active.

mod active_gate;
mod auth;
mod inbound;
mod inbox;
mod link;
mod owners;
mod register;
mod relay_protocol;
mod resubscribe;
mod session;
mod session_state;
mod standbys;
mod subscription;
mod uplink;
mod upstream;
mod warnings;

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, watch};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use active_gate::ActiveGate;
pub(crate) use auth::Credentials;
pub(crate) use inbound::sender_in;
pub(crate) use uplink::Uplink;

use crate::gate::observe::Attempt;
use crate::model::{FrameworkId, FrameworkInfo, StateRecord};
use crate::net::election::Election;
use crate::net::master::Master;
use crate::net::server::{ConnectionAddrs, ConnectionOrder, KeptConnections, ipv4_of};
use crate::storage::state::Store;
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
    /// The least `failover_timeout` that a standby tells the active gate.
    pub failover_floor: Duration,
}

pub(crate) struct LibprocessDeps {
    pub master: Arc<Master>,
    pub store: Arc<Store>,
    pub election: Option<Arc<Election>>,
    /// The identity of the listening socket.
    pub socket: Option<String>,
}

pub(crate) struct LibprocessFront {
    master: Arc<Master>,
    store: Arc<Store>,
    election: Option<Arc<Election>>,
    /// `None` while no gate is active.
    uplink: watch::Sender<Option<Uplink>>,
    /// What must finish before the gate stops.
    sessions: TaskTracker,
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
    pub(crate) fn new(deps: LibprocessDeps, settings: Arc<Settings>, stop: CancellationToken) -> Self {
        let LibprocessDeps { master, store, election, socket } = deps;
        Self {
            master,
            store,
            election,
            uplink: watch::Sender::new(None),
            sessions: TaskTracker::new(),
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

    /// Subscriptions end with the uplink that they went through, and are then made again through this one.
    pub(crate) fn connect(&self, uplink: Option<Uplink>) {
        if let Some(Uplink::Relayed(replaced)) = self.uplink.send_replace(uplink) {
            replaced.give_up();
        }
    }

    /// Completes when all sessions have ended, after a stop.
    pub(crate) async fn drained(&self) {
        self.sessions.close();
        self.sessions.wait().await;
    }

    /// The frameworks whose drivers take this gate for their master, with their PIDs.
    pub(crate) fn dependents(&self) -> Vec<(FrameworkId, String)> {
        self.owners.list()
    }

    /// Finds the drivers of an earlier run again, since they will never notice that it ended.
    pub(crate) fn restore(self: &Arc<Self>, records: &[(FrameworkId, StateRecord)]) {
        for state in session_state::SessionState::restore(&self.store, records, self.socket.as_deref()) {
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
        self.sessions.spawn(async move {
            actor.await;
            front.actors.remove(&pid);
        });
    }

    /// Waits until some gate is active.
    async fn uplink(&self) -> Uplink {
        let mut uplinks = self.uplink.subscribe();
        loop {
            if let Some(uplink) = uplinks.borrow_and_update().clone().filter(Uplink::may_act) {
                return uplink;
            }
            _ = uplinks.changed().await;
        }
    }

    /// Only the active gate keeps their timelines.
    fn begin_registration(&self, info: &FrameworkInfo, addrs: ConnectionAddrs) -> Option<Attempt> {
        let Some(Uplink::Own(v1)) = self.uplink.borrow().clone() else { return None };
        Some(v1.gate().observers().registrations.begin(info, addrs.peer))
    }

    /// The helper that authenticates for a scheduler knows other messages, so it gets no knock.
    async fn dial(&self, to: &Pid, addrs: ConnectionAddrs, is_scheduler: bool) -> Result<Link, String> {
        let dialled = async {
            let master_pid = self.master_pid(addrs).await?;
            if is_scheduler {
                Link::dial(master_pid, to.clone()).await
            } else {
                Link::connect(master_pid, to.clone()).await
            }
        };
        let warn = |cause: io::Error| {
            let address = to.address;
            let local = addrs.local;
            let peer = addrs.peer.ip();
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
        let found = ipv4_of(&advertise).await;
        let missing = || io::Error::other(format!("proxy.advertise, {advertise}, has no IPv4 address"));
        found.map(|found| Pid::master(found.into())).ok_or_else(missing)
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
