//! Elects one active gate through ZooKeeper, and publishes it there as Mesos masters publish theirs.

mod listing;
pub(crate) mod mirror;
mod record;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use hyper::header::HeaderValue;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::watch;
use tokio::time::{sleep, timeout, timeout_at};
use tracing::{info, warn};
use zookeeper_client::{Acl, Acls, Client, CreateMode, Permission};

pub(crate) use mirror::inherit;
pub(crate) use record::is_shared;

use super::master::zookeeper::{CONTENDER, connect, ensure_path};
use crate::api::{ConfiguredMode, Peer};
use crate::config::ZooKeeperAddress;
use crate::model::{FrameworkId, Mode, StateRecord};
use crate::util::throttle::Throttle;
use listing::Listing;
use mirror::Mirror;

/// Its digest is in the sender's entry in ZooKeeper, so only who may join the election is taken for a gate.
pub(crate) const PEER_KEY: hyper::header::HeaderName =
    hyper::header::HeaderName::from_static("offergate-key");

/// About how long a dead gate keeps its place.
const SESSION_TIMEOUT: Duration = Duration::from_secs(6);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const RESIGN_DEADLINE: Duration = Duration::from_secs(1);

static PROTECTED: [Acl; 2] =
    [Acl::new_const(Permission::READ, "world", "anyone"), Acl::new_const(Permission::ALL, "auth", "")];

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "proxy.election is {0}, where Mesos masters hold their own election; give the gates another path"
    )]
    MastersPath(String),
    #[error("{0}")]
    ZooKeeper(#[from] zookeeper_client::Error),
    #[error("it does not answer")]
    Silent,
    #[error("this gate's entry is gone")]
    Dropped,
    #[error("this gate's address, {0}, has no IPv4 address")]
    Unresolved(String),
    #[error("cannot make a key for the election: {0}")]
    Random(#[from] getrandom::Error),
}

pub(crate) struct Election {
    address: ZooKeeperAddress,
    /// The `host:port` that frameworks reach this gate at.
    pub own: String,
    /// What this gate shows the others, to be taken for one of them.
    key: String,
    /// The entry that the process left before an upgrade, until it has been taken over.
    bequeathed: Mutex<Option<String>>,
    /// The digest of this gate's policy, and the masters' version.
    policy: Mutex<String>,
    mesos_version: Mutex<Option<String>>,
    mode_switch: Mutex<Option<Mode>>,
    configured_mode: Mutex<Option<ConfiguredMode>>,
    peers: Mutex<Result<Vec<Peer>, String>>,
    /// When the last look at them began.
    looked: watch::Sender<Instant>,
}

/// The active gate's right to act.
pub(crate) struct Leadership {
    pub address: String,
    pub mirror: Mirror,
    /// ZooKeeper cannot end the session before this, so no successor can be active yet.
    until: Mutex<Instant>,
}

/// This gate's place in line. Dropping it ends its session.
pub(crate) struct Candidacy<'a> {
    election: &'a Election,
    client: Client,
    node: String,
    listing: Listing,
}

impl Leadership {
    pub(crate) fn is_held(&self) -> bool {
        Instant::now() < *self.until.lock()
    }

    pub(crate) fn give_up(&self) {
        *self.until.lock() = Instant::now();
    }
}

impl Election {
    pub(crate) fn new(
        address: ZooKeeperAddress,
        own: String,
        bequeathed: Option<String>,
    ) -> Result<Self, Error> {
        let mut key = [0; 32];
        getrandom::fill(&mut key)?;
        let peers = Mutex::new(Err("ZooKeeper has yet to answer".into()));
        Ok(Self {
            address,
            own,
            key: hex::encode(key),
            bequeathed: bequeathed.into(),
            policy: Mutex::default(),
            mesos_version: Mutex::default(),
            mode_switch: Mutex::default(),
            configured_mode: Mutex::default(),
            peers,
            looked: watch::Sender::new(Instant::now()),
        })
    }

    pub(crate) fn key(&self) -> Option<HeaderValue> {
        let mut key = HeaderValue::try_from(&self.key).ok()?;
        key.set_sensitive(true);
        Some(key)
    }

    /// The address of the gate whose key a request has.
    pub(crate) async fn identify(&self, headers: &HeaderMap) -> Option<String> {
        let digest = Some(digest_of(headers.get(PEER_KEY)?.as_bytes()));
        let find = || Some(self.peers().ok()?.into_iter().find(|peer| peer.key_digest == digest)?.address);
        if find().is_none() {
            self.refresh().await;
        }
        find()
    }

    /// Completes after the next look at the gates.
    pub(crate) async fn next_look(&self) {
        _ = self.looked.subscribe().changed().await;
    }

    pub(crate) fn set_policy(&self, digest: String, mode: ConfiguredMode) {
        *self.policy.lock() = digest;
        *self.configured_mode.lock() = Some(mode);
    }

    pub(crate) fn set_mode_switch(&self, switch: Option<Mode>) {
        *self.mode_switch.lock() = switch;
    }

    pub(crate) fn set_mesos_version(&self, version: String) {
        *self.mesos_version.lock() = Some(version);
    }

    /// All gates, the active one first, or why they are not known.
    pub(crate) fn peers(&self) -> Result<Vec<Peer>, String> {
        self.peers.lock().clone()
    }

    /// The address of the active gate, if that is another.
    pub(crate) fn active(&self) -> Option<String> {
        Some(self.peers().ok()?.into_iter().next()?.address).filter(|address| *address != self.own)
    }

    /// Completes when [`Self::peers`] is newer than this call, or says why it is not.
    pub(crate) async fn refresh(&self) {
        let now = Instant::now();
        let mut looked = self.looked.subscribe();
        if timeout(SESSION_TIMEOUT / 3, looked.wait_for(|began| *began >= now)).await.is_err() {
            self.note_trouble(&Error::Silent);
        }
    }

    /// Tries until it has a place. The one error is for a path that must not be used.
    pub(crate) async fn join(&self) -> Result<Candidacy<'_>, Error> {
        let warnings = Throttle::default();
        loop {
            match timeout(SESSION_TIMEOUT * 2, self.try_join()).await.unwrap_or(Err(Error::Silent)) {
                Err(error) if !matches!(error, Error::MastersPath(_)) => {
                    let trouble = self.note_trouble(&error);
                    warnings.then(|| warn!("standing by, and retrying: {trouble}"));
                    sleep(POLL_INTERVAL * 2).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn note_trouble(&self, error: &Error) -> String {
        let trouble = self.address.trouble(error);
        *self.peers.lock() = Err(trouble.clone());
        trouble
    }

    async fn try_join(&self) -> Result<Candidacy<'_>, Error> {
        let listing = self.describe(Listing::new(&self.own, digest_of(self.key.as_bytes())).await?);
        let path = &self.address.path;
        let client = connect(&self.address, SESSION_TIMEOUT).await?;
        ensure_path(&client, path, self.acls()).await?;
        let gates = self.look(&client).await?;
        let bequeathed = self.bequeathed.lock().take();
        let is_own =
            |node: &String| gates.iter().any(|(entry, peer)| entry == node && peer.address == self.own);
        if let Some(node) = bequeathed.filter(is_own) {
            match self.replace_entry(&client, &node, &listing).await {
                Ok(()) => {
                    info!(address = %self.own, "joined the election, in the place that it had before the upgrade");
                    return Ok(Candidacy { election: self, client, node, listing });
                }
                Err(cause) => {
                    warn!("cannot keep its place in the election, which takes ZooKeeper 3.5: {cause}")
                }
            }
            client.delete(&node, None).await?;
        }
        let prefix = self.address.child(CONTENDER);
        let options = CreateMode::EphemeralSequential.with_acls(self.acls());
        let (_, sequence) = client.create(&prefix, &listing.encode(), &options).await?;
        info!(address = %self.own, "joined the election");
        Ok(Candidacy { election: self, client, node: format!("{prefix}{sequence}"), listing })
    }

    /// In one transaction, so that nobody sees the entry gone. Clients know a leader by the name of its entry.
    async fn replace_entry(
        &self,
        client: &Client,
        node: &str,
        listing: &Listing,
    ) -> Result<(), zookeeper_client::Error> {
        let mut writer = client.new_multi_writer();
        writer.add_delete(node, None)?;
        writer.add_create(node, &listing.encode(), &CreateMode::Ephemeral.with_acls(self.acls()))?;
        Ok(writer.commit().await.map(drop)?)
    }

    /// The entries of all gates, in order.
    async fn look(&self, client: &Client) -> Result<Vec<(String, Peer)>, Error> {
        let path = &self.address.path;
        let foreign = || Error::MastersPath(format!("zk://{}{path}", self.address.servers));
        let mut children = client.list_children(path).await?;
        if children.iter().any(|child| child == "log_replicas") {
            return Err(foreign());
        }
        children.retain(|child| child.starts_with(CONTENDER));
        children.sort();
        let mut gates = Vec::new();
        for node in children.iter().map(|child| self.address.child(child)) {
            match client.get_data(&node).await {
                Err(zookeeper_client::Error::NoNode) => {}
                data => gates.push((node, Listing::peer(&data?.0, gates.is_empty()).ok_or_else(foreign)?)),
            }
        }
        Ok(gates)
    }

    fn describe(&self, listing: Listing) -> Listing {
        Listing {
            policy: self.policy.lock().clone(),
            mode_switch: *self.mode_switch.lock(),
            configured_mode: self.configured_mode.lock().clone(),
            mesos_version: self.mesos_version.lock().clone(),
            ..listing
        }
    }

    /// As the masters do: with a password, anyone may read and only the gates may write.
    fn acls(&self) -> Acls<'static> {
        if self.address.digest.is_some() { Acls::new(&PROTECTED) } else { Acls::anyone_all() }
    }
}

impl Candidacy<'_> {
    /// Waits to be first. Returns with what earlier gates left, or `None` if this is the first ever.
    pub(crate) async fn win(
        &mut self,
    ) -> Result<(Arc<Leadership>, Option<Vec<(FrameworkId, StateRecord)>>), Error> {
        while !self.poll_within_lease(Instant::now()).await? {
            sleep(POLL_INTERVAL).await;
        }
        let path = format!("{}_state", self.election.address.path);
        let asked = Instant::now();
        let loading = Mirror::load(&self.client, path, self.election.acls());
        let (mirror, records) = timeout(self.lease(), loading).await.map_err(|_| Error::Silent)??;
        let leadership =
            Leadership { address: self.election.own.clone(), mirror, until: (asked + self.lease()).into() };
        Ok((leadership.into(), records))
    }

    /// Keeps the leadership and its mirror, and returns with the cause once it is lost.
    pub(crate) async fn hold(&mut self, leadership: &Leadership) -> Error {
        let client = self.client.clone();
        let node = self.node.clone();
        let Err(cause) = tokio::select! {
            lost = self.renew(leadership) => lost,
            never = leadership.mirror.run(&client, &node) => match never {},
        };
        leadership.give_up();
        cause
    }

    /// Lets the next gate take over at once.
    pub(crate) async fn resign(self) {
        _ = timeout(RESIGN_DEADLINE, self.client.delete(&self.node, None)).await;
    }

    /// Leaves the entry for the program that replaces this process, and returns its name. If that program does not
    /// come, the entry goes with its session.
    pub(crate) fn bequeath(self) -> String {
        // Dropping the client would end the session at once.
        std::mem::forget(self.client);
        self.node
    }

    async fn renew(&mut self, leadership: &Leadership) -> Result<Infallible, Error> {
        loop {
            sleep(POLL_INTERVAL).await;
            let asked = Instant::now();
            let renewed = *leadership.until.lock() - self.lease();
            if !self.poll_within_lease(renewed).await? || !leadership.is_held() {
                return Err(Error::Silent);
            }
            *leadership.until.lock() = asked + self.lease();
        }
    }

    /// Rides out a change of ZooKeeper server.
    async fn poll_within_lease(&mut self, start: Instant) -> Result<bool, Error> {
        let until = start + self.lease();
        loop {
            match timeout_at(until.into(), self.poll()).await.map_err(|_| Error::Silent)? {
                Err(Error::ZooKeeper(error)) if !is_final(&error) => sleep(POLL_INTERVAL / 4).await,
                outcome => return outcome,
            }
        }
    }

    /// Returns whether this gate is first.
    async fn poll(&mut self) -> Result<bool, Error> {
        let listing = self.election.describe(self.listing.clone());
        let began = Instant::now();
        if listing != self.listing {
            self.client.set_data(&self.node, &listing.encode(), None).await?;
            self.listing = listing;
        }
        // A server that is cut off from its quorum still answers reads.
        self.client.sync(&self.node).await?;
        let gates = self.election.look(&self.client).await?;
        let place = gates.iter().position(|(node, _)| *node == self.node).ok_or(Error::Dropped)?;
        *self.election.peers.lock() = Ok(gates.into_iter().map(|(_, peer)| peer).collect());
        self.election.looked.send_replace(began);
        Ok(place == 0)
    }

    fn lease(&self) -> Duration {
        self.client.session_timeout() * 2 / 3
    }
}

fn digest_of(key: &[u8]) -> String {
    hex::encode(Sha256::digest(key))
}

fn is_final(error: &zookeeper_client::Error) -> bool {
    use zookeeper_client::Error::{AuthFailed, ClientClosed, NoAuth, NoNode, SessionExpired};
    matches!(error, AuthFailed | ClientClosed | NoAuth | NoNode | SessionExpired)
}
