use super::*;
use crate::model::{FrameworkInfo, FrameworkState};

const FLOOR: u64 = 86_400;
const GRACE: u64 = 90;

fn way(host: u8, port: u16) -> Way {
    Way { host: [10, 0, 0, host].into(), gate: ([10, 0, 0, 100], port).into() }
}

/// A gate that has just restarted, and awaits a framework that came from host 1 to port 5055.
struct Restarted {
    failover: Failover,
    job: FrameworkId,
    start: Instant,
    serving: u64,
    state: fn(FrameworkState) -> FrameworkState,
}

impl Restarted {
    fn new(own_timeout: f64) -> Self {
        let config = FailoverConfig { floor: Duration::from_secs(FLOOR), grace: Duration::from_secs(GRACE) };
        let failover = Failover::new(config, Arc::default());
        let start = Instant::now();
        failover.restore(
            &"job".into(),
            Lease { way: Some(way(1, 5055)), ..failover.lease_for(own_timeout) },
            start,
        );
        Self { failover, job: "job".into(), start, serving: 0, state: |state| state }
    }

    fn at(&self, seconds: u64) -> Instant {
        self.start + Duration::from_secs(seconds)
    }

    fn subscribes(&self, name: &str, way: Option<Way>, seconds: u64) {
        let lease = Lease { way, ..self.failover.lease_for(0.0) };
        self.failover.hold(&name.into(), SessionId::default(), lease, self.at(seconds));
    }

    fn removes_at(&self, seconds: u64) -> bool {
        let info = FrameworkInfo { failover_timeout: FLOOR as f64, ..FrameworkInfo::default() };
        let state = (self.state)(FrameworkState { info, ..FrameworkState::default() });
        let snapshot = Snapshot { frameworks: [(self.job.clone(), state)].into(), ..Snapshot::default() };
        self.failover.review(&snapshot, self.at(seconds), self.at(self.serving)).contains(&self.job)
    }
}

#[test]
fn absence_alone_removes_nobody_and_is_listed() {
    let gate = Restarted::new(0.0);
    assert!(!gate.removes_at(FLOOR - 1));
    let [awaited] = &gate.failover.awaited()[..] else { panic!("one is awaited") };
    assert_eq!((&awaited.framework, awaited.since, awaited.removal), (&gate.job, gate.start, None));
}

#[test]
fn only_a_subscription_by_the_same_way_starts_the_grace() {
    let gate = Restarted::new(0.0);
    gate.subscribes("from another host", Some(way(2, 5055)), 1);
    gate.subscribes("at another port", Some(way(1, 5056)), 1);
    gate.subscribes("a driver that the gate dialled", None, 1);
    assert!(!gate.removes_at(1000));
    gate.subscribes("neighbour", Some(way(1, 5055)), 1000);
    gate.subscribes("later neighbour", Some(way(1, 5055)), 1050);
    assert_eq!([gate.removes_at(999 + GRACE), gate.removes_at(1000 + GRACE)], [false, true]);
}

#[test]
fn a_refusal_of_its_host_or_a_sign_of_life_undoes_the_evidence() {
    let doubts: [fn(&Restarted); 2] = [
        |gate| gate.failover.note_turned_away(way(1, 5055).host),
        |gate| gate.failover.note_kept_out(&gate.job),
    ];
    for doubt in doubts {
        let gate = Restarted::new(0.0);
        gate.subscribes("neighbour", Some(way(1, 5055)), 0);
        gate.failover.note_turned_away(way(2, 5055).host);
        assert!(gate.removes_at(GRACE) && gate.failover.is_still_away(&gate.job, gate.at(GRACE)));
        doubt(&gate);
        assert!(!gate.failover.is_still_away(&gate.job, gate.at(GRACE)) && !gate.removes_at(FLOOR - 1));
    }
}

#[test]
fn time_in_which_nobody_could_be_served_does_not_count() {
    let mut gate = Restarted::new(0.0);
    gate.failover.note_hang_up(&gate.job, gate.at(0));
    gate.serving = 500;
    assert_eq!([gate.removes_at(499 + GRACE), gate.removes_at(500 + GRACE)], [false, true]);
}

#[test]
fn its_own_timeout_always_counts_and_for_a_dead_driver_nothing_else_does() {
    let patient = Restarted::new(600.0);
    patient.failover.note_hang_up(&patient.job, patient.at(0));
    assert_eq!([patient.removes_at(599), patient.removes_at(600)], [false, true]);
    let dead = Restarted::new(5.0);
    dead.failover.note_death(&dead.job, dead.at(0));
    assert_eq!([dead.removes_at(4), dead.removes_at(5)], [false, true]);
}

#[test]
fn a_framework_that_came_back_anywhere_is_let_be() {
    let states: [fn(FrameworkState) -> FrameworkState; 2] = [
        |state| FrameworkState { connected: true, ..state },
        |state| FrameworkState { info: FrameworkInfo::default(), ..state },
    ];
    for state in states {
        let gate = Restarted { state, ..Restarted::new(0.0) };
        gate.failover.note_hang_up(&gate.job, gate.at(0));
        assert!(!gate.removes_at(GRACE) && !gate.removes_at(2 * GRACE));
        assert!(!gate.failover.is_awaited(&gate.job));
    }
    let gate = Restarted::new(0.0);
    gate.failover.note_hang_up(&gate.job, gate.at(0));
    gate.subscribes("job", Some(way(1, 5055)), 1);
    assert!(!gate.removes_at(GRACE));
}

#[test]
fn a_framework_that_a_new_master_knows_only_from_its_agents_is_never_removed() {
    let gate =
        Restarted { state: |state| FrameworkState { recovered: true, ..state }, ..Restarted::new(0.0) };
    gate.subscribes("neighbour", Some(way(1, 5055)), 0);
    assert!(!gate.removes_at(2 * FLOOR) && gate.failover.is_awaited(&gate.job));
}
