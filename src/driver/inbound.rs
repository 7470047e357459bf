//! Hands each of a driver's messages to the actor for its sender.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use dashmap::mapref::entry::Entry;
use hyper::header::USER_AGENT;
use hyper::{HeaderMap, Request};
use memchr::memmem;
use tokio::sync::mpsc;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Actor, Drivers, INBOX, MOST_ACTORS, auth, register};
use crate::gate::Stage;
use crate::server::{Connection, ConnectionAddrs};
use crate::wire::Encoding;
use crate::wire::call::{self, Kind};
use crate::wire::legacy::{self, CALL, DEACTIVATE, INTERNAL};
use crate::wire::libprocess::{BadPid, Letter, Pid};

const TOO_OLD: &str = "this driver's libmesos is older than 0.24, and offergate needs 0.26 or later";

pub(super) struct Post {
    pub letter: Letter,
    pub addrs: ConnectionAddrs,
    pub arrived: Instant,
    _unforwarded: TaskTrackerToken,
}

impl Post {
    /// The same post with another call in it.
    pub(super) fn with_call(self, body: Bytes) -> Self {
        Self { letter: Letter { name: CALL.into(), body }, ..self }
    }
}

/// The sender of what the master would take for a libprocess message, whatever its path.
pub(crate) fn sender_in(headers: &HeaderMap) -> Option<&[u8]> {
    const MARK: &[u8] = b"libprocess/";
    if let Some(from) = headers.get_all("libprocess-from").iter().next_back() {
        return Some(from.as_bytes());
    }
    let mut agents = headers.get_all(USER_AGENT).iter().rev().map(|agent| agent.as_bytes());
    agents.find_map(|agent| Some(&agent[memmem::find(agent, MARK)? + MARK.len()..]))
}

impl Drivers {
    /// Completes once the message is in its actor's inbox, which holds it until there is a session.
    pub(crate) async fn receive(
        self: &Arc<Self>,
        request: Request<Bytes>,
        connection: &Connection,
    ) -> Result<(), BadPid> {
        let sender = sender_in(request.headers()).and_then(|sender| str::from_utf8(sender).ok());
        let from = sender.ok_or(BadPid)?.parse()?;
        let name = request.uri().path().rsplit('/').next().unwrap_or_default().into();
        let post = Post {
            letter: Letter { name, body: request.into_body() },
            addrs: connection.addrs,
            arrived: Instant::now(),
            _unforwarded: self.unforwarded.token(),
        };
        if let Some(actor) = self.actor_for(from, &post) {
            actor.connections.keep(connection);
            _ = actor.inbox.send(post).await;
        }
        Ok(())
    }

    fn actor_for(self: &Arc<Self>, from: Pid, post: &Post) -> Option<Actor> {
        let (peer, claimed) = (post.addrs.host(), from.address);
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
            None if may_dial() => self.greet(from, post),
            None => Err(format!(
                "ignoring a driver that connects from {peer} but asks to be dialled at {claimed}; set its \
                 LIBPROCESS_IP or LIBPROCESS_ADVERTISE_IP, or allow that address in proxy.driver_networks"
            )),
        };
        actor.unwrap_or_else(|trouble| {
            self.warnings.warn(claimed, &trouble);
            self.note_setback(post, trouble);
            None
        })
    }

    /// Shows a registration that hangs before it gets as far as the master.
    fn note_setback(&self, Post { letter, addrs, .. }: &Post, cause: String) {
        let call = legacy::to_v1(&letter.body).and_then(|(body, _)| call::read(Encoding::Protobuf, &body));
        if let Some(Kind::Subscribe(registration)) =
            call.ok().filter(|_| letter.name == CALL).map(|call| call.kind)
        {
            self.gate.arrivals.begin(&registration.info, addrs.peer).reached(Stage::Refused(cause));
        }
    }

    /// Starts an actor for the first message of a sender.
    fn greet(
        self: &Arc<Self>,
        from: Pid,
        Post { letter, addrs, .. }: &Post,
    ) -> Result<Option<Actor>, String> {
        // A driver that was refused says this as it aborts.
        if letter.name == DEACTIVATE {
            return Ok(None);
        }
        let kind = letter.name.strip_prefix(INTERNAL).unwrap_or(&letter.name);
        let is_old = matches!(kind, "RegisterFrameworkMessage" | "ReregisterFrameworkMessage");
        if !is_old && !matches!(kind, CALL | "AuthenticateMessage") {
            return Err(format!("ignoring a {kind}: only schedulers belong at the gate"));
        }
        if self.actors.len() >= MOST_ACTORS {
            return Err(format!("ignoring a driver: the gate has {MOST_ACTORS} already"));
        }
        let vacant = match self.actors.entry(from.clone()) {
            Entry::Occupied(_) => return Ok(None),
            Entry::Vacant(vacant) => vacant,
        };
        let (inbox, mut posts) = mpsc::channel(INBOX);
        let actor = vacant.insert(Actor::new(inbox, addrs.host())).clone();
        let (drivers, is_call, addrs) = (self.clone(), kind == CALL, *addrs);
        self.spawn(from.clone(), async move {
            let link = match drivers.dial(&from, addrs).await {
                Ok(link) => link,
                Err(cause) => {
                    return posts
                        .try_recv()
                        .map(|first| drivers.note_setback(&first, cause))
                        .unwrap_or_default();
                }
            };
            if is_old {
                drivers.refuse(link, TOO_OLD).await;
            } else if is_call {
                register::start(drivers, link, posts).await;
            } else {
                auth::authenticate(&drivers, link, posts).await;
            }
        });
        Ok(Some(actor))
    }
}
