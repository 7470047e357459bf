//! The open connections of one port, and which of them to close.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use rlimit::Resource;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::connection::{Connection, ConnectionAddrs, Phase, Sender};

/// For a TLS handshake or a head.
const HEAD_DEADLINE: Duration = Duration::from_secs(10);
/// For a service that has no deadline of its own.
const BODY_DEADLINE: Duration = Duration::from_secs(90);
const IDLE_DEADLINE: Duration = Duration::from_secs(60);
/// Bounds the memory of requests that have stopped halfway.
const MOST_HALF_SENT: usize = 1024;
/// A client that has something to say has begun by then.
const MOMENT: Duration = Duration::from_millis(300);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// How many connections a port takes.
#[derive(Clone, Copy)]
pub(crate) struct Capacity {
    pub most: usize,
    /// Its part of the process's limit on files.
    percent_of_files: usize,
}

impl Capacity {
    /// Clients keep up to three connections each, so this serves 5,000 frameworks with room to spare.
    /// The other half of the files is for the connections to the master and to drivers.
    pub(crate) const FRAMEWORKS: Self = Self { most: 20_000, percent_of_files: 45 };
    pub(crate) const OPERATORS: Self = Self { most: 1024, percent_of_files: 5 };

    /// The limit on files can change while the gate runs.
    pub(super) fn now(self) -> usize {
        let files = Resource::NOFILE.get_soft().ok().and_then(|files| usize::try_from(files).ok());
        self.most.min(files.unwrap_or(usize::MAX).saturating_mul(self.percent_of_files) / 100)
    }
}

/// Dropping it closes them all.
#[derive(Default)]
pub(crate) struct Connections {
    entries: Vec<(Weak<Connection>, AbortHandle)>,
    /// The task of each open socket holds a clone.
    counter: Arc<()>,
}

/// A connection at one moment.
struct Seen<'a> {
    host: IpAddr,
    phase: Phase,
    age: Duration,
    is_blocked: bool,
    is_kept: bool,
    is_driver: bool,
    task: &'a AbortHandle,
}

impl Seen<'_> {
    fn is_idle(&self) -> bool {
        matches!(self.phase, Phase::Unused | Phase::Idle)
    }

    fn is_half_sent(&self) -> bool {
        matches!(self.phase, Phase::Head | Phase::Body)
    }
}

impl Connections {
    pub(super) fn len(&self) -> usize {
        Arc::strong_count(&self.counter) - 1
    }

    pub(super) fn spawn<F>(&mut self, addrs: ConnectionAddrs, serve: impl FnOnce(Arc<Connection>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let connection = Arc::new(Connection::new(addrs));
        let counted = self.counter.clone();
        let listed = Arc::downgrade(&connection);
        let served = serve(connection).map(move |()| drop(counted));
        self.entries.push((listed, tokio::spawn(served).abort_handle()));
    }

    pub(super) fn close_overdue(&mut self, now: Instant) {
        self.entries.retain(|(_, task)| !task.is_finished());
        let mut all = self.look(now);
        // Mesos's own client opens its connection for calls long before it may have any to make.
        let with_session: HashSet<IpAddr> =
            all.iter().filter(|seen| seen.is_kept).map(|seen| seen.host).collect();
        all.sort_unstable_by_key(|seen| seen.age);
        let mut half_sent = 0;
        for seen in all {
            half_sent += usize::from(seen.is_half_sent() && !seen.is_kept);
            let deadline = match seen.phase {
                _ if seen.is_kept => continue,
                Phase::Head | Phase::Body if half_sent > MOST_HALF_SENT => MOMENT,
                Phase::Head => HEAD_DEADLINE,
                Phase::Body => BODY_DEADLINE,
                Phase::Unused | Phase::Idle if !with_session.contains(&seen.host) => IDLE_DEADLINE,
                Phase::Unused | Phase::Idle | Phase::Answering => continue,
            };
            if seen.age > deadline {
                seen.task.abort();
            }
        }
    }

    /// Closes a sixteenth of the connections, if so many are of no use. Returns the host of the first.
    pub(super) fn make_room(&mut self, now: Instant) -> Option<IpAddr> {
        let mut spare = self.look(now);
        spare.retain(|seen| !seen.is_kept && (seen.phase != Phase::Answering || seen.is_blocked));
        spare.sort_unstable_by_key(|seen| (seen.is_idle() && seen.age > MOMENT, seen.age));
        for seen in spare.iter().rev().take(self.len().div_ceil(16)) {
            seen.task.abort();
        }
        spare.last().map(|seen| seen.host)
    }

    /// Has each driver hang up, and completes when all that they sent has been read. Their next
    /// messages then wait at the listening socket, if that outlives the gate.
    pub(crate) async fn dismiss_drivers(&self) {
        loop {
            for connection in self.entries.iter().filter_map(|(connection, _)| connection.upgrade()) {
                connection.dismiss_driver();
            }
            let may_have_more = |seen: &Seen<'_>| match seen.phase {
                Phase::Unused | Phase::Head => seen.age < MOMENT,
                Phase::Body | Phase::Idle => seen.is_driver && seen.age < MOMENT,
                Phase::Answering => seen.is_driver,
            };
            if !self.look(Instant::now()).iter().any(may_have_more) {
                return;
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Gives the answers that are being written a moment to finish.
    pub(crate) async fn close(self) {
        let answered = async {
            while self.look(Instant::now()).iter().any(|seen| seen.phase == Phase::Answering) {
                sleep(POLL_INTERVAL).await;
            }
        };
        _ = timeout(MOMENT, answered).await;
    }

    fn look(&self, now: Instant) -> Vec<Seen<'_>> {
        let open = self.entries.iter().filter(|(_, task)| !task.is_finished());
        open.filter_map(|(connection, task)| {
            let connection = connection.upgrade()?;
            let state = connection.state();
            Some(Seen {
                host: connection.addrs.host(),
                phase: state.phase,
                age: now.saturating_duration_since(state.since),
                is_blocked: state.is_blocked,
                is_kept: connection.is_kept(),
                is_driver: state.sender != Sender::Client,
                task,
            })
        })
        .collect()
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        for (_, task) in &self.entries {
            task.abort();
        }
    }
}
