//! The front for frameworks that link libmesos. To them it is a master, and to `proxy` a v1 client.

mod auth;
mod link;
mod memory;
mod register;
mod session;
mod upstream;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use dashmap::DashMap;
use dashmap::mapref::entry::Entry;
use ipnet::IpNet;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tracing::warn;

pub(crate) use auth::Credentials;

use crate::gate::Gate;
use crate::model::{FrameworkId, Memo};
use crate::proxy::Proxy;
use crate::repeats::Throttle;
use crate::server::Ends;
use crate::wire::legacy::{self, CALL, INTERNAL};
use crate::wire::libprocess::{Decoder, Error, Letter, Pid};
use link::Link;

/// A full inbox stops the reading, so a driver's calls wait in its own process, in order.
const INBOX: usize = 8;
const MOST_ACTORS: usize = 10_000;
const ACCEPTED: &[u8] = b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n";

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
    /// Which scheduler has which framework id.
    holders: DashMap<FrameworkId, Pid>,
    /// Schedulers that have authenticated and have yet to subscribe.
    admitted: Mutex<HashMap<Pid, (String, Instant)>>,
    stop: CancellationToken,
    warnings: [Throttle; 3],
}

#[derive(Clone)]
struct Actor {
    inbox: mpsc::Sender<Post>,
    /// Where its messages come from. Those from elsewhere are not its own.
    peer: IpAddr,
}

struct Post {
    letter: Letter,
    arrived: Instant,
}

/// Kinds of warning, each of which is throttled apart.
enum Trouble {
    Message,
    Address,
    Refusal,
}

impl Drivers {
    pub(crate) fn new(
        gate: Arc<Gate>,
        proxy: Arc<Proxy>,
        settings: Arc<Settings>,
        stop: CancellationToken,
    ) -> Self {
        Self {
            gate,
            proxy,
            settings: settings.into(),
            actors: DashMap::new(),
            holders: DashMap::new(),
            admitted: Mutex::default(),
            stop,
            warnings: Default::default(),
        }
    }

    pub(crate) fn configure(&self, settings: Arc<Settings>) {
        *self.settings.lock() = settings;
    }

    /// The frameworks whose drivers take this gate for their master, with their PIDs.
    pub(crate) fn dependents(&self) -> Vec<(FrameworkId, String)> {
        self.holders.iter().map(|holder| (holder.key().clone(), holder.value().to_string())).collect()
    }

    /// Finds the drivers of an earlier run again, since they will never notice that it ended.
    pub(crate) fn recall(self: &Arc<Self>, memos: &[(FrameworkId, Memo)]) {
        for memory in memory::Memory::recall(&self.gate.store, memos) {
            let (inbox, posts) = mpsc::channel(INBOX);
            self.actors.insert(memory.pid.clone(), Actor { inbox, peer: memory.peer });
            self.holders.insert(memory.framework.clone(), memory.pid.clone());
            self.spawn(memory.pid.clone(), register::resume(self.clone(), memory, posts));
        }
    }

    /// Serves the connection if it is a driver's. Otherwise returns what was read from it.
    pub(crate) async fn intercept(
        self: &Arc<Self>,
        stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
        ends: Ends,
    ) -> Option<Bytes> {
        let (mut decoder, mut is_driver) = (Decoder::default(), false);
        loop {
            match decoder.next_letter() {
                Ok(Some((from, letter))) => {
                    is_driver = true;
                    self.deliver(from, letter, ends).await;
                    // The sender may be gone by now, and what it sent before still counts.
                    _ = self.stop.run_until_cancelled(stream.write_all(ACCEPTED)).await;
                }
                Ok(None) => {
                    decoder.buffer.reserve(1024);
                    self.stop
                        .run_until_cancelled(stream.read_buf(&mut decoder.buffer))
                        .await?
                        .ok()
                        .filter(|size| *size > 0)?;
                }
                Err(Error::NotAMessage) if !is_driver => return Some(decoder.buffer.freeze()),
                Err(cause) => {
                    self.warn(
                        Trouble::Message,
                        || warn!(peer = %ends.peer, "refused a driver's message: {cause}"),
                    );
                    let refusal =
                        format!("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\noffergate: {cause}");
                    _ = self.stop.run_until_cancelled(stream.write_all(refusal.as_bytes())).await;
                    return None;
                }
            }
        }
    }

    async fn deliver(self: &Arc<Self>, from: Pid, letter: Letter, ends: Ends) {
        let (peer, claimed) = (ends.peer.ip().to_canonical(), from.address.ip());
        let known = self.actors.get(&from).map(|actor| actor.clone());
        let may_dial =
            claimed == peer || self.settings().networks.iter().any(|network| network.contains(&claimed));
        if !known.as_ref().map_or(may_dial, |actor| actor.peer == peer) {
            return self.warn(Trouble::Address, || {
                warn!(
                    "ignoring a driver that connects from {peer} but asks to be dialled at {}; set its \
                     LIBPROCESS_IP or LIBPROCESS_ADVERTISE_IP, or allow that address in proxy.driver_networks",
                    from.address
                );
            });
        }
        if let Some(actor) = known.or_else(|| self.greet(from, &letter, ends)) {
            _ = actor.inbox.send(Post { letter, arrived: Instant::now() }).await;
        }
    }

    /// Starts an actor for the first message of a sender.
    fn greet(self: &Arc<Self>, from: Pid, letter: &Letter, ends: Ends) -> Option<Actor> {
        let kind = letter.name.strip_prefix(INTERNAL).unwrap_or(&letter.name);
        let is_old = matches!(kind, "RegisterFrameworkMessage" | "ReregisterFrameworkMessage");
        let is_full = self.actors.len() >= MOST_ACTORS;
        if is_full || !is_old && !matches!(kind, CALL | "AuthenticateMessage") {
            let cause =
                if is_full { "there are too many drivers" } else { "only schedulers belong at the gate" };
            self.warn(Trouble::Message, || warn!(%from, "ignoring a {kind:?}: {cause}"));
            return None;
        }
        let vacant = match self.actors.entry(from.clone()) {
            Entry::Occupied(entry) => return Some(entry.get().clone()),
            Entry::Vacant(vacant) => vacant,
        };
        let (inbox, posts) = mpsc::channel(INBOX);
        let actor = vacant.insert(Actor { inbox, peer: ends.peer.ip().to_canonical() }).clone();
        let (drivers, is_call) = (self.clone(), kind == CALL);
        self.spawn(from.clone(), async move {
            let Some(link) = drivers.dial(&from, ends).await else { return };
            if is_old {
                drivers
                    .refuse(
                        link,
                        "this driver's libmesos is older than 0.24, and offergate needs 0.26 or later",
                    )
                    .await;
            } else if is_call {
                register::start(drivers, link, ends, posts).await;
            } else {
                auth::authenticate(&drivers, link, posts).await;
            }
        });
        Some(actor)
    }

    fn spawn(self: &Arc<Self>, pid: Pid, actor: impl Future<Output = ()> + Send + 'static) {
        let drivers = self.clone();
        self.proxy.sessions.spawn(async move {
            actor.await;
            drivers.actors.remove(&pid);
        });
    }

    async fn dial(&self, to: &Pid, ends: Ends) -> Option<Link> {
        let dialled = async { Link::dial(Pid::master(self.own_address(ends).await?), to.clone()).await };
        let warn = |cause: &std::io::Error| {
            self.warn(Trouble::Address, || {
                warn!(
                    "cannot dial a driver at {}, though it reached {} from {}, so its registration hangs: {cause}; \
                     check its LIBPROCESS_ADVERTISE_IP and _PORT, and firewalls",
                    to.address, ends.local, ends.peer
                );
            });
        };
        dialled.await.inspect_err(warn).ok()
    }

    /// A driver listens only to the very address that it resolved for its master.
    async fn own_address(&self, ends: Ends) -> std::io::Result<SocketAddr> {
        let Some(advertise) = self.settings().advertise.clone() else {
            return Ok((ends.local.ip().to_canonical(), ends.local.port()).into());
        };
        let found =
            tokio::net::lookup_host(&advertise).await.ok().and_then(|mut all| all.find(SocketAddr::is_ipv4));
        found.ok_or_else(|| {
            std::io::Error::other(format!("proxy.advertise, {advertise}, has no IPv4 address"))
        })
    }

    async fn refuse(&self, mut link: Link, cause: &str) {
        self.warn(
            Trouble::Refusal,
            || warn!(driver = %link.to, "refused a driver: {}", cause.escape_debug()),
        );
        link.send(&legacy::error(cause)).await;
        link.close().await;
    }

    fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    fn warn(&self, trouble: Trouble, log: impl FnOnce()) {
        self.warnings[trouble as usize].then(log);
    }
}
