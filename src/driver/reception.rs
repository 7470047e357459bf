//! Reads drivers' connections, and hands each message to the actor for its sender.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use dashmap::mapref::entry::Entry;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::timeout_at;

use super::{Actor, Drivers, INBOX, MOST_ACTORS, auth, register};
use crate::gate::Stage;
use crate::server::Ends;
use crate::wire::Encoding;
use crate::wire::call::{self, Kind};
use crate::wire::http::SMALL_BODY;
use crate::wire::legacy::{self, CALL, DEACTIVATE, INTERNAL};
use crate::wire::libprocess::{Decoder, Error, LARGEST_BODY, Letter, Pid};

/// The memory for all large messages, from their first bytes until the master has them.
pub(super) const BODY_BUDGET: usize = 32 * LARGEST_BODY;
const BODY_DEADLINE: Duration = Duration::from_secs(60);
const ACCEPTED: &[u8] = b"HTTP/1.1 202 Accepted\r\nContent-Length: 0\r\n\r\n";
const TOO_OLD: &str = "this driver's libmesos is older than 0.24, and offergate needs 0.26 or later";

pub(super) struct Post {
    pub letter: Letter,
    pub ends: Ends,
    pub arrived: Instant,
    _room: Option<OwnedSemaphorePermit>,
}

impl Post {
    /// The same post with another call in it.
    pub(super) fn with_call(self, body: Bytes) -> Self {
        Self { letter: Letter { name: CALL.into(), body }, ..self }
    }
}

/// Memory for the large message that is being read, and when it must be complete.
struct Room {
    permit: OwnedSemaphorePermit,
    due: Instant,
}

impl Drivers {
    /// Serves the connection if it is a driver's. Otherwise returns what was read from it.
    pub(crate) async fn intercept(
        self: &Arc<Self>,
        stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
        ends: Ends,
    ) -> Option<Bytes> {
        let (mut decoder, mut is_driver, mut room) = (Decoder::default(), false, None::<Room>);
        loop {
            match decoder.next_letter() {
                Ok(Some((from, letter))) => {
                    is_driver = true;
                    let _room = room.take().and_then(|mut room| room.permit.split(letter.body.len()));
                    self.deliver(from, Post { letter, ends, arrived: Instant::now(), _room }).await;
                    // The sender may be gone by now, and what it sent before still counts.
                    _ = self.stop.run_until_cancelled(stream.write_all(ACCEPTED)).await;
                }
                Ok(None) => {
                    self.stop.run_until_cancelled(self.read(stream, &mut decoder, &mut room)).await??;
                }
                Err(Error::NotAMessage) if !is_driver => return Some(decoder.buffer.freeze()),
                Err(cause) => {
                    self.warnings.warn(ends.peer.ip(), &format!("refused a driver's message: {cause}"));
                    let refusal =
                        format!("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\noffergate: {cause}");
                    _ = self.stop.run_until_cancelled(stream.write_all(refusal.as_bytes())).await;
                    return None;
                }
            }
        }
    }

    /// `None` once the connection is over. A driver never sends a message again, so it waits for room.
    async fn read(
        &self,
        stream: &mut (impl AsyncRead + Unpin),
        decoder: &mut Decoder,
        room: &mut Option<Room>,
    ) -> Option<usize> {
        if room.is_none() && decoder.held() > SMALL_BODY {
            let permit = self.body_budget.clone().acquire_many_owned(LARGEST_BODY as u32).await.ok()?;
            *room = Some(Room { permit, due: Instant::now() + BODY_DEADLINE });
        }
        decoder.buffer.reserve(1024);
        let reading = stream.read_buf(&mut decoder.buffer);
        let size = match room {
            Some(room) => timeout_at(room.due.into(), reading).await.ok()?,
            None => reading.await,
        };
        size.ok().filter(|size| *size > 0)
    }

    async fn deliver(self: &Arc<Self>, from: Pid, post: Post) {
        let (peer, claimed) = (post.ends.peer.ip().to_canonical(), from.address);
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
            None if may_dial() => self.greet(from, &post),
            None => Err(format!(
                "ignoring a driver that connects from {peer} but asks to be dialled at {claimed}; set its \
                 LIBPROCESS_IP or LIBPROCESS_ADVERTISE_IP, or allow that address in proxy.driver_networks"
            )),
        };
        match actor {
            Ok(Some(actor)) => _ = actor.inbox.send(post).await,
            Ok(None) => {}
            Err(trouble) => {
                self.warnings.warn(claimed, &trouble);
                self.note_setback(&post, trouble);
            }
        }
    }

    /// Shows a registration that hangs before it gets as far as the master.
    fn note_setback(&self, Post { letter, ends, .. }: &Post, cause: String) {
        let call = legacy::to_v1(&letter.body).and_then(|(body, _)| call::read(Encoding::Protobuf, &body));
        if let Some(Kind::Subscribe(registration)) =
            call.ok().filter(|_| letter.name == CALL).map(|call| call.kind)
        {
            self.gate.arrivals.begin(&registration.info, ends.peer).reached(Stage::Refused(cause));
        }
    }

    /// Starts an actor for the first message of a sender.
    fn greet(self: &Arc<Self>, from: Pid, Post { letter, ends, .. }: &Post) -> Result<Option<Actor>, String> {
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
        let actor = vacant.insert(Actor { inbox, peer: ends.peer.ip().to_canonical() }).clone();
        let (drivers, is_call, ends) = (self.clone(), kind == CALL, *ends);
        self.spawn(from.clone(), async move {
            let link = match drivers.dial(&from, ends).await {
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
