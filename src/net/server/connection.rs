//! What one connection is doing, which decides whether it may be closed.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock, Weak};
use std::task::Waker;
use std::time::Instant;

use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

/// One for the stream and one for calls is usual. A client with a larger pool copes with a close.
const MOST_KEPT: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ConnectionAddrs {
    pub local: SocketAddr,
    pub peer: SocketAddr,
}

impl ConnectionAddrs {
    pub(crate) fn host(&self) -> IpAddr {
        self.peer.ip().to_canonical()
    }
}

/// Lasts until its socket is closed and its last request is done.
pub(crate) struct Connection {
    pub addrs: ConnectionAddrs,
    state: Mutex<State>,
    /// Each session that keeps the connection holds a clone.
    keepers: Arc<()>,
    /// The same sender's connection before this one.
    pub(super) earlier: OnceLock<Weak<Self>>,
    pub(super) ended: CancellationToken,
}

pub(super) struct State {
    pub phase: Phase,
    pub since: Instant,
    /// Whether the peer is not taking what is written to it.
    pub is_blocked: bool,
    pub sender: Sender,
    /// Wakes the socket of a driver.
    pub waker: Option<Waker>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    /// No request has begun yet.
    Unused,
    Head,
    Body,
    /// The request is whole, and is being answered.
    Answering,
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sender {
    Client,
    /// It waits for no answer and never sends a message twice, so all that it has sent must be read.
    Driver,
    /// A driver that is to be told to hang up.
    DismissedDriver,
}

impl Connection {
    pub(super) fn new(addrs: ConnectionAddrs) -> Self {
        let state = State {
            phase: Phase::Unused,
            since: Instant::now(),
            is_blocked: false,
            sender: Sender::Client,
            waker: None,
        };
        Self {
            addrs,
            state: state.into(),
            keepers: Arc::default(),
            earlier: OnceLock::new(),
            ended: CancellationToken::new(),
        }
    }

    pub(crate) fn note_whole_request(&self) {
        let mut state = self.state();
        if state.phase == Phase::Body {
            state.phase = Phase::Answering;
        }
    }

    pub(crate) fn note_driver(&self) {
        let mut state = self.state();
        if state.sender == Sender::Client {
            state.sender = Sender::Driver;
        }
    }

    pub(super) fn dismiss_driver(&self) {
        let mut state = self.state();
        if state.sender == Sender::Driver {
            state.sender = Sender::DismissedDriver;
            state.since = Instant::now();
            if let Some(waker) = state.waker.take() {
                waker.wake();
            }
        }
    }

    pub(super) fn is_kept(&self) -> bool {
        Arc::strong_count(&self.keepers) > 1
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.ended.cancel();
    }
}

impl State {
    pub(super) fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.since = Instant::now();
    }
}

/// The connections that a session used last. The gate closes none of them while this lasts, since
/// some clients take that for a lost master, and others do not try a call again.
#[derive(Default)]
pub(crate) struct KeptConnections(Mutex<VecDeque<Arc<()>>>);

impl KeptConnections {
    pub(crate) fn keep(&self, connection: &Connection) {
        let mut kept = self.0.lock();
        kept.retain(|keeper| Arc::strong_count(keeper) > 1 && !Arc::ptr_eq(keeper, &connection.keepers));
        kept.truncate(MOST_KEPT - 1);
        kept.push_front(connection.keepers.clone());
    }
}
