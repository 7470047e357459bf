//! Keeps a sender's requests in order when it opens a new connection for each burst of them.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::timeout;

use super::connection::{Connection, Phase};

/// A sender closes a connection once it has written its burst. One that stays open is idle by now.
const IDLE_CHECK: Duration = Duration::from_millis(100);

/// The connections of one sender, in the order of their first requests.
#[derive(Default)]
pub(crate) struct ConnectionOrder {
    latest: Mutex<Weak<Connection>>,
}

impl ConnectionOrder {
    /// Gives the connection its place, unless it has one.
    pub(crate) fn join(&self, connection: &Arc<Connection>) {
        connection
            .earlier
            .get_or_init(|| std::mem::replace(&mut self.latest.lock(), Arc::downgrade(connection)));
    }
}

impl Connection {
    /// Completes when the connection before this one has no request left.
    pub(crate) async fn turn(&self) {
        let is_busy = |earlier: &Arc<Self>| {
            let state = earlier.state();
            state.phase != Phase::Idle || state.since.elapsed() < IDLE_CHECK
        };
        while let Some(earlier) = self.earlier.get().and_then(Weak::upgrade).filter(is_busy) {
            let ended = earlier.ended.clone();
            drop(earlier);
            _ = timeout(IDLE_CHECK, ended.cancelled()).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::net::server::ConnectionAddrs;

    fn answering(order: &ConnectionOrder) -> Arc<Connection> {
        let address = ([10, 0, 0, 1], 1).into();
        let connection = Arc::new(Connection::new(ConnectionAddrs { local: address, peer: address }));
        connection.state().enter(Phase::Answering);
        order.join(&connection);
        connection
    }

    #[tokio::test]
    async fn a_connection_waits_until_the_one_before_it_has_ended_or_is_idle() {
        let order = ConnectionOrder::default();
        let [first, second, third] = [(); 3].map(|()| answering(&order));
        order.join(&first);
        assert!(first.turn().now_or_never().is_some());
        assert!(second.turn().now_or_never().is_none());
        drop(first);
        assert!(second.turn().now_or_never().is_some());
        assert!(third.turn().now_or_never().is_none());
        second.state().enter(Phase::Idle);
        third.turn().await;
    }
}
