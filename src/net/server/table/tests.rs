use std::future::pending;

use tokio::task::yield_now;

use super::*;
use crate::net::server::connection::KeptConnections;

const SECOND: Duration = Duration::from_secs(1);

fn open(table: &mut Connections, host: u8, phase: Phase) -> Weak<Connection> {
    let addrs = ConnectionAddrs { local: ([10, 0, 0, 0], 1).into(), peer: ([10, 0, 0, host], 2).into() };
    let mut opened = Weak::new();
    table.spawn(addrs, |connection| {
        connection.state().enter(phase);
        opened = Arc::downgrade(&connection);
        async move {
            let _open = connection;
            pending().await
        }
    });
    opened
}

async fn still_open<const N: usize>(connections: &[Weak<Connection>; N]) -> [bool; N] {
    for _ in 0..100 {
        yield_now().await;
    }
    connections.each_ref().map(|connection| connection.strong_count() > 0)
}

#[tokio::test]
async fn each_phase_has_its_deadline_and_a_host_with_a_session_may_idle() {
    let mut table = Connections::default();
    let session = KeptConnections::default();
    let phases = [(1, Phase::Head), (1, Phase::Body), (1, Phase::Idle), (1, Phase::Answering)];
    let [head, body, idle, answering] = phases.map(|(host, phase)| open(&mut table, host, phase));
    let kept = open(&mut table, 2, Phase::Idle);
    let beside_kept = open(&mut table, 2, Phase::Unused);
    session.keep(&kept.upgrade().unwrap());
    let all = [head, body, idle, answering, kept, beside_kept];
    let start = Instant::now();

    table.close_overdue(start + SECOND);
    assert_eq!(still_open(&all).await, [true; 6]);
    table.close_overdue(start + HEAD_DEADLINE + SECOND);
    assert_eq!(still_open(&all).await, [false, true, true, true, true, true]);
    table.close_overdue(start + 3600 * SECOND);
    assert_eq!(still_open(&all).await, [false, false, false, true, true, true]);
    drop(session);
    table.close_overdue(start + 3600 * SECOND);
    assert_eq!(still_open(&all).await, [false, false, false, true, false, false]);
}

#[tokio::test]
async fn room_is_made_from_idle_connections_first_and_never_from_those_in_use() {
    let mut table = Connections::default();
    let session = KeptConnections::default();
    let all =
        [Phase::Idle, Phase::Answering, Phase::Body, Phase::Idle].map(|phase| open(&mut table, 1, phase));
    session.keep(&all[0].upgrade().unwrap());
    let later = Instant::now() + SECOND;

    assert!(table.make_room(later).is_some());
    assert_eq!(still_open(&all).await, [true, true, true, false]);
    assert!(table.make_room(later).is_some());
    assert_eq!(still_open(&all).await, [true, true, false, false]);
    assert_eq!((table.make_room(later), table.len()), (None, 2));
}

#[tokio::test]
async fn a_session_that_leaks_connections_keeps_only_its_last_few() {
    let mut table = Connections::default();
    let session = KeptConnections::default();
    let all = [(); 6].map(|()| open(&mut table, 1, Phase::Idle));
    all.iter().for_each(|connection| session.keep(&connection.upgrade().unwrap()));
    while table.make_room(Instant::now()).is_some() {
        yield_now().await;
    }
    assert_eq!(still_open(&all).await, [false, false, true, true, true, true]);
}

#[tokio::test]
async fn only_so_many_requests_may_stop_halfway() {
    let mut table = Connections::default();
    (0..MOST_HALF_SENT + 50).for_each(|_| _ = open(&mut table, 1, Phase::Body));
    table.close_overdue(Instant::now() + SECOND);
    still_open(&[]).await;
    assert_eq!(table.len(), MOST_HALF_SENT);
}
