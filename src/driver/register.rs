//! Gets a driver a subscription: its first, one after a restart of the gate, or one after a break.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

use super::link::{Link, is_gone};
use super::memory::Memory;
use super::session::Session;
use super::upstream::{Setback, Upstream};
use super::{Drivers, Post};
use crate::model::Registration;
use crate::server::ConnectionAddrs;
use crate::wire::Encoding::Protobuf;
use crate::wire::call::{self, Kind};
use crate::wire::{self, legacy};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Only an operator can end a denial, so there is no hurry.
const DENIED_PAUSE: Duration = Duration::from_secs(2);
/// A framework that the master keeps listing as connected has another scheduler.
const TAKEN_OVER: Duration = Duration::from_secs(40);
const FAILED_OVER: &str = "Framework failed over";

/// Registers a driver that the gate does not know yet.
pub(super) async fn start(drivers: Arc<Drivers>, mut link: Link, mut posts: mpsc::Receiver<Post>) {
    let Some(first) = posts.recv().await else { return };
    let addrs = first.addrs;
    let principal = drivers.admitted.lock().get(&link.to).map(|(principal, _)| principal.clone());
    let (subscribe, Registration { info, suppressed }, force) =
        match admit(&first.letter.body, principal.as_deref()) {
            Ok(admitted) => admitted,
            Err(cause) => return drivers.refuse(link, &cause).await,
        };
    drop(first);
    let pid = link.to.clone();
    let attempt = || async {
        let _turn = match &info.id {
            Some(id) if !force && drivers.holders.of(id).is_some() => {
                return Err(Setback::Error(FAILED_OVER.into()));
            }
            Some(id) => drivers.holders.turn(id).await,
            None => None,
        };
        let opened = Upstream::open(&drivers, subscribe.clone(), principal.as_deref(), addrs).await;
        opened.inspect(|(_, framework, _)| drivers.holders.give(framework, &pid))
    };
    let (upstream, framework, subscribed) = loop {
        let opened = tokio::select! {
            opened = attempt() => opened,
            () = link.broken() => return,
            () = drivers.stop.cancelled() => return,
        };
        match opened {
            Ok(opened) => break opened,
            Err(Setback::Denied(cause) | Setback::Error(cause)) => return drivers.refuse(link, &cause).await,
            Err(Setback::Passing(cause)) => {
                drivers.warnings.warn(&pid, &format!("cannot subscribe yet: {cause}"))
            }
        }
        sleep(RETRY_PAUSE).await;
    };

    info!(%framework, driver = %pid, force, "a driver has registered");
    drivers.admitted.lock().remove(&pid);
    let memory = Memory {
        subscribe: legacy::subscribe(&subscribe, Some(&framework), None, &suppressed).unwrap_or(subscribe),
        framework,
        pid,
        peer: addrs.host(),
        signer: link.signer.clone(),
        principal,
        offers: BTreeSet::new(),
        tasks: [].into(),
        store: drivers.gate.store.clone(),
    };
    memory.save().await;
    Session::new(drivers, link, posts, memory).begin(info.id.is_some() && !force, upstream, subscribed).await;
}

/// The v1 SUBSCRIBE for a driver's first call, what it says, and whether it has `force`.
fn admit(body: &Bytes, principal: Option<&str>) -> Result<(Bytes, Registration, bool), String> {
    let unreadable = |error: wire::Error| format!("offergate cannot read the call: {error}");
    let (body, force) = legacy::to_v1(body).map_err(unreadable)?;
    let Kind::Subscribe(registration) = call::read(Protobuf, &body).map_err(unreadable)?.kind else {
        return Err("Framework disconnected: offergate has no session for this driver".into());
    };
    let info = &registration.info;
    if let Some((declared, actual)) =
        info.principal.as_deref().zip(principal).filter(|(one, other)| one != other)
    {
        return Err(format!(
            "Framework principal '{declared}' does not match authenticated principal '{actual}'"
        ));
    }
    let subscribe = legacy::subscribe(&body, info.id.as_ref(), principal, &registration.suppressed);
    Ok((subscribe.map_err(unreadable)?, registration, force))
}

/// Finds a driver of an earlier run again.
pub(super) async fn resume(drivers: Arc<Drivers>, memory: Memory, posts: mpsc::Receiver<Post>) {
    let (framework, driver) = (&memory.framework, &memory.pid);
    // A crash from here on may lose calls.
    memory.save().await;
    let cause = loop {
        match drivers.stop.run_until_cancelled(Link::dial(memory.signer.clone(), driver.clone())).await {
            None => return,
            Some(Ok(link)) => return Session::new(drivers, link, posts, memory).run(None).await,
            Some(Err(cause)) if is_gone(&cause) || !drivers.gate.failover.is_awaited(framework) => {
                break cause;
            }
            Some(Err(cause)) => {
                drivers.warnings.warn(driver, &format!("cannot dial a driver again yet: {cause}"))
            }
        }
        sleep(RETRY_PAUSE).await;
    };
    warn!(%framework, %driver, "a driver went away while the gate was down: {cause}");
    drivers.gate.failover.note_death(framework, Instant::now().into());
    memory.forget(&drivers.holders);
}

/// Subscribes for a driver that thinks it never left.
pub(super) struct Reopening<'a> {
    drivers: &'a Drivers,
    next_attempt: Instant,
    /// Since when the master has listed the framework as connected.
    taken_since: Option<Instant>,
}

impl<'a> Reopening<'a> {
    pub(super) fn new(drivers: &'a Drivers) -> Self {
        Self { drivers, next_attempt: Instant::now(), taken_since: None }
    }

    pub(super) async fn due(&self) {
        sleep_until(self.next_attempt).await;
        self.drivers.gate.settled().await;
        self.drivers.gate.master.leader().await;
    }

    /// To be seen through, since its SUBSCRIBE goes on without it and must not outlast its turn.
    pub(super) async fn attempt(&mut self, memory: &Memory) -> Result<(Upstream, Bytes), Setback> {
        let opened = self.open(memory).await;
        let pause = if matches!(opened, Err(Setback::Denied(_))) { DENIED_PAUSE } else { RETRY_PAUSE };
        self.next_attempt = Instant::now() + pause;
        opened
    }

    /// A v1 SUBSCRIBE evicts whoever has the id, so it is sent only while nobody does.
    async fn open(&mut self, memory: &Memory) -> Result<(Upstream, Bytes), Setback> {
        let (Drivers { gate, holders, .. }, framework) = (self.drivers, &memory.framework);
        let _turn = holders.turn(framework).await;
        if holders.of(framework).as_ref() != Some(&memory.pid) {
            return Err(Setback::Error(FAILED_OVER.into()));
        }
        gate.failover.note_kept_out(framework);
        if gate.with(|engine| engine.is_connected(framework)) {
            let taken_for = self.taken_since.get_or_insert_with(Instant::now).elapsed();
            return Err(match taken_for < TAKEN_OVER && gate.failover.is_awaited(framework) {
                true => Setback::Passing("the master still lists it as connected".into()),
                false => Setback::Error(FAILED_OVER.into()),
            });
        }
        self.taken_since = None;
        let addrs = ConnectionAddrs {
            local: memory.signer.address,
            peer: (memory.peer, memory.pid.address.port()).into(),
        };
        let opened =
            Upstream::open(self.drivers, memory.subscribe.clone(), memory.principal.as_deref(), addrs).await;
        opened.map(|(upstream, _, subscribed)| (upstream, subscribed))
    }
}
