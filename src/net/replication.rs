//! Keeps the whole record of use at every gate of an election.
//!
//! The active gate does all the asking. After each save it sends every standby what that lacks, and fetches what the
//! standby has from its own terms. A standby only answers.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use dashmap::DashMap;
use futures_util::future::join_all;
use hyper::{HeaderMap, Request, StatusCode};
use parking_lot::Mutex;
use prost::Message;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::election::Election;
use super::master;
use super::peers::{Peer, PeerAccess};
use crate::clock::unix_time;
use crate::storage::sqlite::Fault;
use crate::storage::usage::{Editions, FORMAT, Page, PageRequest, UsageStore};

/// The paths name the format of the books, since rows are copied as they are.
const EDITIONS: &str = "/offergate/usage/2/editions";
const READ: &str = "/offergate/usage/2/read";
const WRITE: &str = "/offergate/usage/2/write";
/// Has the active gate save, and bring its standbys up to date.
pub(crate) const REFRESH: &str = "/offergate/usage/refresh";
const _: () = assert!(FORMAT == 2);

const LARGEST_ANSWER: usize = 64 << 20;
const DEADLINE: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A standby that takes longer holds up neither a report nor a stop.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Http(#[from] master::Error),
    #[error("it answers {0}: {1:?}")]
    Refused(StatusCode, String),
    #[error("the message is unreadable")]
    Unreadable(#[from] prost::DecodeError),
    #[error(transparent)]
    Disk(#[from] Fault),
    #[error("the books have changed meanwhile, or there are too many")]
    Outdated,
    #[error("this gate does not take the sender for a gate of its election")]
    Stranger,
    #[error("the gates store use in different formats; upgrade them all")]
    OtherFormat,
}

pub(crate) struct Replication {
    usage: Arc<UsageStore>,
    election: Arc<Election>,
    access: Mutex<PeerAccess>,
    /// By address. Each is held during an exchange with that gate.
    exchanges: DashMap<String, Arc<tokio::sync::Mutex<()>>>,
    /// Two standbys may have the same book at different revisions.
    fetching: tokio::sync::Mutex<()>,
    troubles: Mutex<BTreeMap<String, String>>,
}

/// One side of an exchange.
enum Gate<'a> {
    Here(&'a Arc<UsageStore>),
    There(Peer),
}

impl Replication {
    pub(crate) fn new(usage: Arc<UsageStore>, election: Arc<Election>, access: PeerAccess) -> Self {
        Self {
            usage,
            election,
            access: access.into(),
            exchanges: DashMap::new(),
            fetching: tokio::sync::Mutex::default(),
            troubles: Mutex::default(),
        }
    }

    pub(crate) fn set_access(&self, access: PeerAccess) {
        *self.access.lock() = access;
    }

    fn peer(&self, address: String) -> Peer {
        Peer::new(address, &self.access.lock(), &self.election)
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        self.troubles.lock().values().cloned().collect()
    }

    /// For as long as this gate is the active one.
    pub(crate) async fn run(&self) -> Infallible {
        loop {
            let standbys = self.standbys();
            self.troubles.lock().clear();
            self.exchanges.retain(|address, _| standbys.contains(address));
            let changed = async {
                while self.standbys() == standbys {
                    self.election.next_look().await;
                }
            };
            tokio::select! {
                () = changed => {}
                _ = join_all(standbys.iter().map(|standby| self.keep_in_step(standby))), if !standbys.is_empty() => {}
            }
        }
    }

    /// Completes when the standbys have all that is saved, or it is clear that they will not soon.
    pub(crate) async fn flush(&self) {
        let standbys = self.standbys();
        _ = timeout(FLUSH_TIMEOUT, join_all(standbys.iter().map(|standby| self.exchange(standby)))).await;
    }

    /// For a standby that is about to report. Returns the time of asking by the active gate's clock, which the records
    /// go by. If it fails, the report says what is missing.
    pub(crate) async fn refresh(&self) -> Option<f64> {
        let active = self.peer(self.election.active()?);
        let answer = timeout(2 * FLUSH_TIMEOUT, ask(&active, REFRESH, Vec::new())).await.ok()?.ok()?;
        f64::decode(answer).ok()
    }

    /// The other end of [`Self::refresh`].
    pub(crate) async fn refresh_standbys(&self, save: impl Future<Output = ()>) -> Vec<u8> {
        let asked = unix_time();
        save.await;
        self.flush().await;
        asked.encode_to_vec()
    }

    pub(crate) async fn admit(&self, headers: &HeaderMap) -> Result<(), Error> {
        self.election.identify(headers).await.map(drop).ok_or(Error::Stranger)
    }

    pub(crate) async fn answer(&self, request: Request<Bytes>) -> Result<Vec<u8>, Error> {
        let here = Gate::Here(&self.usage);
        let (head, body) = request.into_parts();
        match head.uri.path() {
            EDITIONS => {
                // Its disk may have failed at the end of its term, and be back now.
                let editions = off_thread(&self.usage, |usage| {
                    usage.save();
                    usage.editions().map(Some)
                });
                Ok(editions.await?.encode_to_vec())
            }
            READ => Ok(here.read(PageRequest::decode(body)?).await?.encode_to_vec()),
            WRITE => here.write(Page::decode(body)?).await.map(|()| Vec::new()),
            _ => Err(Error::OtherFormat),
        }
    }

    /// A gate without a key is of a release that keeps no copies.
    fn standbys(&self) -> Vec<String> {
        let gates = self.election.peers().unwrap_or_default().into_iter();
        let standbys = gates.filter(|gate| gate.address != self.election.own && gate.key_digest.is_some());
        standbys.map(|gate| gate.address).collect()
    }

    async fn keep_in_step(&self, standby: &str) -> Infallible {
        let mut changes = self.usage.changes();
        loop {
            changes.mark_unchanged();
            if let Err(cause) = self.exchange(standby).await {
                let trouble = format!("cannot share the records of use with the gate at {standby}: {cause}");
                if self.troubles.lock().insert(standby.into(), trouble.clone()).is_none() {
                    warn!("{trouble}; retrying");
                }
                sleep(RETRY_PAUSE).await;
            } else {
                self.troubles.lock().remove(standby);
                _ = changes.changed().await;
            }
        }
    }

    async fn exchange(&self, standby: &str) -> Result<(), Error> {
        let exchange = self.exchanges.entry(standby.into()).or_default().clone();
        let _only_one = exchange.lock().await;
        let here = Gate::Here(&self.usage);
        let there = Gate::There(self.peer(standby.into()));
        let theirs = there.editions().await?;
        let ours = here.editions().await?;
        // A gate whose disk is full can still give what it has.
        let sent = copy(&here, &there, ours.news_for(&theirs)).await;
        if !theirs.news_for(&ours).is_empty() {
            let _only_one = self.fetching.lock().await;
            copy(&there, &here, theirs.news_for(&here.editions().await?)).await?;
        }
        sent
    }
}

async fn copy(from: &Gate<'_>, to: &Gate<'_>, books: Vec<PageRequest>) -> Result<(), Error> {
    for first in books {
        let mut next = Some(first);
        while let Some(request) = next {
            let page = from.read(request).await?;
            next = page.next();
            to.write(page).await?;
        }
    }
    Ok(())
}

impl Gate<'_> {
    async fn editions(&self) -> Result<Editions, Error> {
        match self {
            Self::Here(usage) => off_thread(usage, |usage| usage.editions().map(Some)).await,
            Self::There(peer) => Ok(Editions::decode(ask(peer, EDITIONS, Vec::new()).await?)?),
        }
    }

    async fn read(&self, request: PageRequest) -> Result<Page, Error> {
        match self {
            Self::Here(usage) => off_thread(usage, |usage| usage.read_page(request)).await,
            Self::There(peer) => Ok(Page::decode(ask(peer, READ, request.encode_to_vec()).await?)?),
        }
    }

    async fn write(&self, page: Page) -> Result<(), Error> {
        match self {
            Self::Here(usage) => off_thread(usage, |usage| Ok(usage.write_page(page)?.then_some(()))).await,
            Self::There(peer) => ask(peer, WRITE, page.encode_to_vec()).await.map(drop),
        }
    }
}

async fn off_thread<T: Send + 'static>(
    usage: &Arc<UsageStore>,
    work: impl FnOnce(&UsageStore) -> Result<Option<T>, Fault> + Send + 'static,
) -> Result<T, Error> {
    let usage = usage.clone();
    spawn_blocking(move || work(&usage)).await.unwrap_or(Ok(None))?.ok_or(Error::Outdated)
}

async fn ask(peer: &Peer, path: &'static str, body: Vec<u8>) -> Result<Bytes, Error> {
    let request = peer.request(path, HeaderMap::new(), body);
    let answer = peer.client.fetch(&peer.address, request, LARGEST_ANSWER, DEADLINE).await?;
    match answer.status() {
        StatusCode::OK => Ok(answer.into_body()),
        status => Err(Error::Refused(
            status,
            crate::util::text::bounded(String::from_utf8_lossy(answer.body()).trim()),
        )),
    }
}
