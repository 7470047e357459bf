//! Gets a driver a subscription: its first, one after a restart of the gate, or one after a break.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tracing::{info, warn};

use super::link::Link;
use super::memory::{Memory, registration_in};
use super::session::{Session, dismiss};
use super::upstream::{Setback, Upstream};
use super::{Drivers, Post, Trouble};
use crate::model::FrameworkId;
use crate::server::Ends;
use crate::wire::Encoding::Protobuf;
use crate::wire::call::{self, Kind};
use crate::wire::{self, legacy};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// A framework that the master keeps listing as connected has another scheduler.
const TAKEN_OVER: Duration = Duration::from_secs(40);
const FAILED_OVER: &str = "Framework failed over";

/// Registers a driver that the gate does not know yet.
pub(super) async fn start(
    drivers: Arc<Drivers>,
    mut link: Link,
    ends: Ends,
    mut posts: mpsc::Receiver<Post>,
) {
    let Some(first) = posts.recv().await else { return };
    let principal = drivers.admitted.lock().remove(&link.to).map(|(principal, _)| principal);
    let (subscribe, force) = match admit(&drivers, &first.letter.body, principal.as_deref()) {
        Ok(admitted) => admitted,
        Err(cause) => return drivers.refuse(link, &cause).await,
    };
    let (upstream, framework, subscribed) = loop {
        let opened = tokio::select! {
            opened = Upstream::open(&drivers, subscribe.clone(), principal.as_deref(), ends) => opened,
            () = link.broken() => return,
            () = drivers.stop.cancelled() => return,
        };
        match opened {
            Ok(opened) => break opened,
            Err(Setback::Denied(cause) | Setback::Error(cause)) => return drivers.refuse(link, &cause).await,
            Err(Setback::Passing(cause)) => {
                drivers.warn(Trouble::Refusal, || warn!(driver = %link.to, "cannot subscribe yet: {cause}"))
            }
        }
        sleep(RETRY_PAUSE).await;
    };

    info!(%framework, driver = %link.to, force, "a driver has registered");
    drivers.holders.insert(framework.clone(), link.to.clone());
    let suppressed = registration_in(&subscribe).unwrap_or_default().suppressed;
    let memory = Memory {
        subscribe: legacy::subscribe(&subscribe, Some(&framework), None, &suppressed).unwrap_or(subscribe),
        framework,
        pid: link.to.clone(),
        peer: ends.peer.ip().to_canonical(),
        signer: link.signer.clone(),
        principal,
        offers: BTreeSet::new(),
        tasks: [].into(),
        store: drivers.gate.store.clone(),
    };
    memory.save().await;
    Session::new(drivers, link, posts, memory, ends).begin(first.letter, upstream, subscribed).await;
}

/// The v1 SUBSCRIBE for a driver's first call, and whether it has `force`.
fn admit(drivers: &Drivers, body: &Bytes, principal: Option<&str>) -> Result<(Bytes, bool), String> {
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
    if !force && info.id.as_ref().is_some_and(|id| drivers.holders.contains_key(id)) {
        return Err(FAILED_OVER.into());
    }
    Ok((
        legacy::subscribe(&body, info.id.as_ref(), principal, &registration.suppressed)
            .map_err(unreadable)?,
        force,
    ))
}

/// Finds a driver of an earlier run again.
pub(super) async fn resume(drivers: Arc<Drivers>, memory: Memory, posts: mpsc::Receiver<Post>) {
    let (framework, driver) = (&memory.framework, &memory.pid);
    let cause = loop {
        match drivers.stop.run_until_cancelled(Link::dial(memory.signer.clone(), driver.clone())).await {
            None => return,
            Some(Ok(link)) => {
                let ends =
                    Ends { local: memory.signer.address, peer: (memory.peer, driver.address.port()).into() };
                return Session::new(drivers, link, posts, memory, ends).run(None).await;
            }
            Some(Err(cause)) if cause.kind() == ErrorKind::ConnectionRefused => break cause,
            Some(Err(cause)) if !drivers.gate.leases.is_awaited(framework) => break cause,
            Some(Err(_)) => sleep(RETRY_PAUSE).await,
        }
    };
    warn!(%framework, %driver, "a driver went away while the gate was down: {cause}");
    drivers.gate.leases.waive_grace(framework);
    dismiss(&drivers, memory);
}

/// Subscribes for a driver that thinks it never left. A v1 SUBSCRIBE evicts whoever has the id,
/// so it is sent only while nobody does. An error is for the driver to abort with.
pub(super) async fn reopen(
    drivers: &Drivers,
    framework: &FrameworkId,
    subscribe: Bytes,
    principal: Option<&str>,
    ends: Ends,
) -> Result<(Upstream, Bytes), String> {
    let mut free_at = Instant::now();
    loop {
        drivers.gate.settled().await;
        drivers.gate.leases.restart_grace(Some(framework));
        if drivers.gate.with(|engine| engine.is_connected(framework)) {
            if free_at.elapsed() > TAKEN_OVER || !drivers.gate.leases.is_awaited(framework) {
                return Err(FAILED_OVER.into());
            }
        } else {
            match Upstream::open(drivers, subscribe.clone(), principal, ends).await {
                Ok((upstream, _, subscribed)) => return Ok((upstream, subscribed)),
                Err(Setback::Error(cause)) => return Err(cause),
                // Aborting it would cost its tasks, and an operator may yet mend the credentials.
                Err(Setback::Passing(cause) | Setback::Denied(cause)) => {
                    drivers.warn(
                        Trouble::Refusal,
                        || warn!(%framework, "cannot subscribe again for a driver yet: {cause}"),
                    );
                }
            }
            free_at = Instant::now();
        }
        sleep(RETRY_PAUSE).await;
    }
}
