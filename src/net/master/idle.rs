//! Connections that wait to be used again. hyper's own pool adds much to the cost of a call.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Shorter than a firewall's memory of an idle connection.
const LIFE: Duration = Duration::from_secs(30);
const MOST: usize = 256;

/// The one that was used last comes last.
pub(super) struct Idle<C>(Mutex<VecDeque<(C, Instant)>>);

impl<C> Idle<C> {
    pub(super) fn new() -> Self {
        Self(Mutex::default())
    }

    pub(super) fn take(&self, now: Instant, is_fit: impl Fn(&C) -> bool) -> Option<C> {
        let mut idle = self.0.lock();
        while idle.pop_front_if(|(_, used)| *used + LIFE < now).is_some() {}
        let index = idle.iter().rposition(|(connection, _)| is_fit(connection))?;
        idle.remove(index).map(|(connection, _)| connection)
    }

    pub(super) fn put(&self, connection: C, used: Instant) {
        let mut idle = self.0.lock();
        if idle.len() == MOST {
            idle.pop_front();
        }
        idle.push_back((connection, used));
    }
}
