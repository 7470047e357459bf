//! Gets a driver a subscription: its first, or one after a restart of the gate.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::{OwnedMutexGuard, mpsc};
use tokio::time::sleep;
use tracing::{info, warn};

use super::LibprocessFront;
use super::inbox::InboundMessage;
use super::link::{Link, is_gone};
use super::resubscribe::{FAILED_OVER, Resubscriber};
use super::session::Session;
use super::session_state::SessionState;
use super::subscription::{RETRY_PAUSE, SubscribeError, Subscription};
use super::uplink::Uplink;
use super::upstream::Upstream;
use crate::model::{FrameworkId, Registration};
use crate::util::offload;
use crate::wire::Encoding::Protobuf;
use crate::wire::call::{self, Kind};
use crate::wire::{self, v0};

/// A driver that is out of reach is dialled for as long as its tasks outlive the gate, and at least for this long.
const LEAST_SEARCH: Duration = Duration::from_secs(90);

/// Registers a driver that the gate does not know yet.
pub(super) async fn start(
    front: Arc<LibprocessFront>,
    mut link: Link,
    mut messages: mpsc::Receiver<InboundMessage>,
) {
    let Some(first) = messages.recv().await else { return };
    let addrs = first.addrs;
    let principal = front.admitted.lock().get(&link.to).map(|(principal, _)| principal.clone());
    let body = first.message.body.clone();
    let claimed = principal.clone();
    let (subscribe, Registration { info, suppressed, .. }, force) =
        match offload::in_proportion(body.len(), move || admit(&body, claimed.as_deref())).await {
            Ok(admitted) => admitted,
            Err(cause) => return front.refuse(link, &cause).await,
        };
    drop(first);
    let pid = link.to.clone();
    let attempt = || async {
        let uplink = front.uplink().await;
        let _turn = match &info.id {
            Some(id) => Some(take_turn(&front, &uplink, id, force).await?),
            None => None,
        };
        let subscription = Subscription {
            call: subscribe.clone(),
            driver: &pid,
            principal: principal.as_deref(),
            addrs,
            is_unasked: false,
            floor: front.settings().failover_floor,
        };
        let opened = Upstream::open(&front, uplink, subscription).await;
        opened.inspect(|(_, framework, _)| front.owners.give(framework, &pid))
    };
    let (upstream, framework, subscribed) = loop {
        let opened = tokio::select! {
            opened = attempt() => opened,
            () = link.broken() => return,
            () = front.stop.cancelled() => return,
        };
        match opened {
            Ok(opened) => break opened,
            Err(SubscribeError::Denied(cause) | SubscribeError::Error(cause)) => {
                return front.refuse(link, &cause).await;
            }
            Err(SubscribeError::Moved) => return,
            Err(cause) => front.warnings.warn(&pid, &format!("cannot subscribe yet: {cause}")),
        }
        sleep(RETRY_PAUSE).await;
    };

    info!(%framework, driver = %pid, force, "a driver has registered");
    front.admitted.lock().remove(&pid);
    let state = SessionState {
        subscribe: v0::subscribe(&subscribe, Some(&framework), None, &suppressed).unwrap_or(subscribe),
        framework,
        pid,
        peer: addrs.host(),
        master_pid: link.master_pid.clone(),
        principal,
        offers: BTreeSet::new(),
        tasks: [].into(),
        store: front.store.clone(),
    };
    state.save().await;
    Session::new(front, link, messages, state).begin(info.id.is_some() && !force, upstream, subscribed).await;
}

/// Without `force`, a driver takes no id from another. It is then one that follows ZooKeeper, and so belongs at the
/// active gate, to which it repeats its call.
async fn take_turn(
    front: &LibprocessFront,
    uplink: &Uplink,
    framework: &FrameworkId,
    force: bool,
) -> Result<OwnedMutexGuard<()>, SubscribeError> {
    match uplink {
        Uplink::Relayed(_) if !force => Err(SubscribeError::Moved),
        Uplink::Own(v1)
            if !force && front.owners.of(framework).is_some() && !v1.gate().has_moved(framework, None) =>
        {
            Err(SubscribeError::Error(FAILED_OVER.into()))
        }
        _ => Ok(front.owners.turn(framework).await),
    }
}

/// The v1 SUBSCRIBE for a driver's first call, what it says, and whether it has `force`.
fn admit(body: &Bytes, principal: Option<&str>) -> Result<(Bytes, Registration, bool), String> {
    let unreadable = |error: wire::Error| format!("offergate cannot read the call: {error}");
    let (body, force) = v0::to_v1(body).map_err(unreadable)?;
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
    let subscribe = v0::subscribe(&body, info.id.as_ref(), principal, &registration.suppressed);
    Ok((subscribe.map_err(unreadable)?, registration, force))
}

/// Finds a driver of an earlier run again.
pub(super) async fn resume(
    front: Arc<LibprocessFront>,
    state: SessionState,
    messages: mpsc::Receiver<InboundMessage>,
) {
    let framework = &state.framework;
    let driver = &state.pid;
    // A crash from here on may lose calls.
    state.save().await;
    let given_up = Instant::now() + front.settings().failover_floor.max(LEAST_SEARCH);
    let cause = loop {
        match front.stop.run_until_cancelled(Link::dial(state.master_pid.clone(), driver.clone())).await {
            None => return,
            Some(Ok(link)) => return Session::new(front, link, messages, state).run(None).await,
            Some(Err(cause)) if is_gone(&cause) || Instant::now() >= given_up => {
                break cause;
            }
            Some(Err(cause)) => {
                front.warnings.warn(driver, &format!("cannot dial a driver again yet: {cause}"))
            }
        }
        sleep(RETRY_PAUSE).await;
    };
    warn!(%framework, %driver, "a driver went away while the gate was down: {cause}");
    if front.stop.run_until_cancelled(Resubscriber::new(&front).report_death(&state)).await.is_some() {
        state.forget(&front.owners);
    }
}
