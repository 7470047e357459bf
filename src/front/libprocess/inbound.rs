//! Hands each of a driver's messages to the actor for its sender.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use dashmap::mapref::entry::Entry;
use hyper::header::USER_AGENT;
use hyper::{HeaderMap, Request};
use memchr::memmem;
use tokio::sync::{Semaphore, mpsc};

use super::inbox::InboundMessage;
use super::{Actor, INBOX, LibprocessFront, MOST_ACTORS, MOST_WAITING, auth, register};
use crate::gate::observe::RegistrationStep;
use crate::net::server::Connection;
use crate::util::offload;
use crate::wire::Encoding;
use crate::wire::call::{self, Kind};
use crate::wire::libprocess::{BadPid, DriverMessage, Pid};
use crate::wire::v0::{self, CALL, DEACTIVATE, INTERNAL};

/// The sender of what the master would take for a libprocess message, whatever its path.
pub(crate) fn sender_in(headers: &HeaderMap) -> Option<&[u8]> {
    const MARK: &[u8] = b"libprocess/";
    if let Some(from) = headers.get_all("libprocess-from").iter().next_back() {
        return Some(from.as_bytes());
    }
    let mut agents = headers.get_all(USER_AGENT).iter().rev().map(|agent| agent.as_bytes());
    agents.find_map(|agent| Some(&agent[memmem::find(agent, MARK)? + MARK.len()..]))
}

fn pid_in(headers: &HeaderMap) -> Result<Pid, BadPid> {
    sender_in(headers).and_then(|sender| str::from_utf8(sender).ok()).ok_or(BadPid)?.parse()
}

/// One that cannot be read keeps its name, and is dropped with a warning as any unknown message is.
async fn with_usual_call(message: DriverMessage) -> DriverMessage {
    let Some(translate) = v0::as_call(&message.name) else { return message };
    let body = message.body.clone();
    let call = offload::in_proportion(body.len(), move || translate(&body)).await;
    call.map_or(message, |call| DriverMessage { name: CALL.into(), body: call.into() })
}

impl LibprocessFront {
    /// The head of a message has come, which settles its place among its driver's. Returns that driver's
    /// budget for large bodies, if the gate knows the driver.
    pub(crate) fn expect(&self, headers: &HeaderMap, connection: &Arc<Connection>) -> Option<Arc<Semaphore>> {
        let actor =
            self.actors.get(&pid_in(headers).ok()?).filter(|actor| actor.peer == connection.addrs.host())?;
        actor.order.join(connection);
        Some(actor.budget.clone())
    }

    /// Completes once the message is in its actor's inbox, which holds it until there is a session.
    pub(crate) async fn receive(
        self: &Arc<Self>,
        request: Request<Bytes>,
        connection: &Arc<Connection>,
    ) -> Result<(), BadPid> {
        let from = pid_in(request.headers())?;
        let address = from.address;
        let name = request.uri().path().rsplit('/').next().unwrap_or_default().into();
        let as_sent = request.into_body();
        let unforwarded = self.unforwarded.token();
        let inbound = InboundMessage {
            message: with_usual_call(DriverMessage { name, body: as_sent.clone() }).await,
            addrs: connection.addrs,
            arrived: Instant::now(),
            _as_sent: as_sent,
            _unforwarded: unforwarded,
        };
        let Some(actor) = self.actor_for(from, &inbound) else { return Ok(()) };
        let Ok(_place) = actor.waiting.try_acquire() else {
            self.warnings
                .warn(address, &format!("dropping a driver's call, since {MOST_WAITING} wait already"));
            return Ok(());
        };
        actor.connections.keep(connection);
        actor.order.join(connection);
        connection.turn().await;
        _ = actor.inbox.send(inbound).await;
        Ok(())
    }

    fn actor_for(self: &Arc<Self>, from: Pid, inbound: &InboundMessage) -> Option<Arc<Actor>> {
        let peer = inbound.addrs.host();
        let claimed = from.address;
        let may_dial = || {
            claimed.ip() == peer
                || self.settings().networks.iter().any(|network| network.contains(&claimed.ip()))
        };
        let known = self.actors.get(&from).map(|actor| actor.clone());
        let actor = match known {
            Some(actor) if actor.peer == peer => Ok(Some(actor)),
            Some(actor) => {
                Err(format!("ignoring a message from {peer} in the name of a driver at {}", actor.peer))
            }
            None if may_dial() => self.greet(from, inbound),
            None => Err(format!(
                "ignoring a driver that connects from {peer} but asks to be dialled at {claimed}; set its \
                 LIBPROCESS_IP or LIBPROCESS_ADVERTISE_IP, or allow that address in proxy.driver_networks"
            )),
        };
        actor.unwrap_or_else(|trouble| {
            self.warnings.warn(claimed, &trouble);
            self.note_stalled_registration(inbound, trouble);
            None
        })
    }

    /// Shows a registration that hangs before it gets as far as the master.
    fn note_stalled_registration(
        &self,
        InboundMessage { message, addrs, .. }: &InboundMessage,
        cause: String,
    ) {
        if message.name != CALL || message.body.len() > offload::LARGE {
            return;
        }
        let call = v0::to_v1(&message.body).and_then(|(body, _)| call::read(Encoding::Protobuf, &body));
        if let Ok(Kind::Subscribe(registration)) = call.map(|call| call.kind)
            && let Some(attempt) = self.begin_registration(&registration.info, *addrs)
        {
            attempt.reached(RegistrationStep::Refused(cause));
        }
    }

    /// Starts an actor for the first message of a sender.
    fn greet(
        self: &Arc<Self>,
        from: Pid,
        InboundMessage { message, addrs, .. }: &InboundMessage,
    ) -> Result<Option<Arc<Actor>>, String> {
        // A driver that was refused says this as it aborts.
        if message.name == DEACTIVATE {
            return Ok(None);
        }
        let kind = message.name.strip_prefix(INTERNAL).unwrap_or(&message.name);
        if !matches!(kind, CALL | "AuthenticateMessage") {
            return Err(format!("ignoring a {kind}: only schedulers belong at the gate"));
        }
        if self.actors.len() >= MOST_ACTORS {
            return Err(format!("ignoring a driver: the gate has {MOST_ACTORS} already"));
        }
        let vacant = match self.actors.entry(from.clone()) {
            Entry::Occupied(_) => return Ok(None),
            Entry::Vacant(vacant) => vacant,
        };
        let (inbox, mut messages) = mpsc::channel(INBOX);
        let actor = vacant.insert(Actor::new(inbox, addrs.host())).clone();
        let front = self.clone();
        let is_call = kind == CALL;
        let addrs = *addrs;
        self.spawn(from.clone(), async move {
            let link = match front.dial(&from, addrs, is_call).await {
                Ok(link) => link,
                Err(cause) => {
                    return messages
                        .try_recv()
                        .map(|first| front.note_stalled_registration(&first, cause))
                        .unwrap_or_default();
                }
            };
            if is_call {
                register::start(front, link, messages).await;
            } else {
                auth::authenticate(&front, link, messages).await;
            }
        });
        Ok(Some(actor))
    }
}
