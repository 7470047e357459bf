//! Finds the leading master, and notices when it changes.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method, Response, StatusCode};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::client::{Error, Outgoing, redirect_target};
use super::{Access, Candidates, LeaderStatus, Master, OPERATOR_PATH, zookeeper};
use crate::clock::{self, Witness};
use crate::config::{MasterAddress, Masters};
use crate::util::throttle::Throttle;

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
const PROBE_DEADLINE: Duration = Duration::from_secs(5);
/// How long the last leader may be silent before the others are asked too.
const HEAD_START: Duration = Duration::from_millis(300);
const ALIAS_PATIENCE: Duration = Duration::from_millis(500);
const MOST_REDIRECTS: usize = 3;

impl Master {
    /// Keeps [`Master::status`] true.
    pub(crate) async fn follow_leader(&self) -> Infallible {
        let mut changes = self.access.subscribe();
        loop {
            let (masters, tls) = {
                let access = changes.borrow_and_update();
                (access.masters.clone(), access.tls)
            };
            let (announce, candidates) = watch::channel(Err(format!("no answer yet from {masters}")));
            let discover = async {
                match &masters {
                    Masters::List(list) => _ = announce.send(Ok(list.clone())),
                    Masters::ZooKeeper(address) => zookeeper::watch(address, tls, &announce).await,
                }
                std::future::pending().await
            };
            tokio::select! {
                biased;
                _ = changes.wait_for(|access| access.masters != masters || access.tls != tls) => {}
                never = discover => return never,
                never = self.keep_checking(candidates) => return never,
            }
        }
    }

    async fn keep_checking(&self, mut candidates: watch::Receiver<Candidates>) -> Infallible {
        let reminders = Throttle::default();
        // After a change of config, the last leader counts only once the new list has led to it.
        let mut is_vouched_for = false;
        loop {
            let before = self.status();
            let listed = candidates.borrow_and_update().clone();
            let last = before
                .last
                .as_ref()
                .filter(|last| is_vouched_for || listed.iter().flatten().any(|m| m == *last));
            let found = tokio::select! {
                found = self.search(last, listed) => found,
                _ = candidates.changed() => continue,
            };
            is_vouched_for |= found.is_ok();
            let now = match found {
                Ok(leader) if before.current() == Some(&leader) => before.clone(),
                Ok(leader) => {
                    LeaderStatus { last: Some(leader), trouble: None, answering_since: Some(Instant::now()) }
                }
                Err(trouble) => {
                    LeaderStatus { last: before.last.clone(), trouble: Some(trouble), answering_since: None }
                }
            };
            match (&now.trouble, &now.last) {
                (Some(trouble), _) if now != before => warn!("no leading master, retrying: {trouble}"),
                (Some(trouble), _) => reminders.then(|| warn!("still no leading master: {trouble}")),
                (None, Some(leader)) if now != before => info!(%leader, "found the leading master"),
                _ => {}
            }
            let pause = if now.trouble.is_some() { Duration::ZERO } else { CHECK_INTERVAL };
            self.status.send_if_modified(|known| std::mem::replace(known, now) != *known);
            sleep(RETRY_INTERVAL).await;
            tokio::select! {
                _ = timeout(pause, self.suspicion.notified()) => {}
                _ = candidates.changed() => {}
            }
        }
    }

    async fn search(
        &self,
        last: Option<&MasterAddress>,
        listed: Candidates,
    ) -> Result<MasterAddress, String> {
        let access = self.access.borrow().clone();
        let others = listed.iter().flatten().filter(|other| Some(*other) != last);
        let delay = if last.is_some() { HEAD_START } else { Duration::ZERO };
        let probe = async |master: MasterAddress, delay: Duration| {
            sleep(delay).await;
            access.trace(master.clone()).await.map_err(|cause| format!("{master}: {cause}"))
        };
        let first = last.map(|last| (last.clone(), Duration::ZERO));
        let mut probes: FuturesUnordered<_> = first
            .into_iter()
            .chain(others.map(|other| (other.clone(), delay)))
            .map(|(m, delay)| probe(m, delay))
            .collect();
        let mut troubles: Vec<String> = listed.clone().err().into_iter().collect();
        let mut successor = None;
        while let Some(result) = probes.next().await {
            match result {
                Ok(leader) if last.is_none_or(|last| *last == leader) => return Ok(leader),
                // This may be the last leader under another name, so let that one finish answering.
                Ok(leader) => {
                    successor = Some(leader);
                    break;
                }
                Err(trouble) => troubles.push(trouble),
            }
        }
        if let Some(successor) = successor {
            let confirms_last = async { probes.any(async |result| result.ok().as_ref() == last).await };
            let is_alias = timeout(ALIAS_PATIENCE, confirms_last).await == Ok(true);
            return Ok(match last {
                Some(last) if is_alias => last.clone(),
                _ => successor,
            });
        }
        troubles.sort();
        Err(troubles.join("; "))
    }
}

impl Access {
    /// Follows redirects from `start` to the master that leads.
    async fn trace(&self, start: MasterAddress) -> Result<MasterAddress, String> {
        let mut master = start.clone();
        let mut may_be_alias = false;
        for _ in 0..MOST_REDIRECTS {
            let blame = |error: Error| match master == start {
                true => error.to_string(),
                false => format!("it points to {master}: {error}"),
            };
            let mut response = match self.get(&master, OPERATOR_PATH, self.headers()).await {
                // A leader may give a name for itself that only the cluster can resolve.
                Err(_) if may_be_alias => return Ok(start),
                response => response.map_err(blame)?,
            };
            clock::hear(Witness::Master, response.headers());
            let is_locked = matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
            if is_locked {
                response = self.get(&master, "/redirect", HeaderMap::new()).await.map_err(blame)?;
            }
            match (response.status(), redirect_target(&response, master.tls)) {
                (StatusCode::METHOD_NOT_ALLOWED, _) => return Ok(master),
                // Even the leader redirects there.
                (_, Some(target)) if is_locked && target == master => return Ok(master),
                (_, Some(target)) => (may_be_alias, master) = (is_locked && self.is_alone(&master), target),
                (StatusCode::SERVICE_UNAVAILABLE, _) => {
                    return Err("no leader is elected, or it is recovering".into());
                }
                (status, _) => {
                    return Err(format!("{}, as no Mesos master does", blame(Error::Status(status))));
                }
            }
        }
        Err("the masters redirect in a circle".into())
    }

    fn is_alone(&self, master: &MasterAddress) -> bool {
        matches!(&self.masters, Masters::List(list) if list == std::slice::from_ref(master))
    }

    pub(super) async fn get(
        &self,
        master: &MasterAddress,
        path: &'static str,
        headers: HeaderMap,
    ) -> Result<Response<Bytes>, Error> {
        let request = Outgoing {
            method: Method::GET,
            target: PathAndQuery::from_static(path),
            headers,
            body: Bytes::new(),
        };
        self.client.fetch(master, request, 1 << 20, PROBE_DEADLINE).await
    }
}
