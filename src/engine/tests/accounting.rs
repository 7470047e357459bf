//! Usage stays true, whatever order the news comes in.

use super::*;

fn one(id: &str, cpus: f64) -> Vec<Task> {
    vec![task(id, plain(cpus, 1.0))]
}

#[test]
fn a_rejected_relaunch_does_not_release_the_running_task() {
    let mut bench = Bench::new("cpus:8");
    bench.run(one("a", 3.0));
    bench.update("a", Progress::Live, "1");
    bench.run(one("a", 1.0));
    bench.update("a", Progress::Rejected, "");
    assert_eq!(bench.cpus(), 3.0);
}

#[test]
fn the_failure_of_a_late_accept_does_not_release_the_retry_that_overtook_it() {
    let mut bench = Bench::new("cpus:8");
    bench.send(&[&"gone".into()], vec![launch(one("a", 3.0))]);
    bench.engine.settle(bench.session, Outcome::Taken);
    bench.run(one("a", 3.0));
    bench.update("a", Progress::Rejected, "");
    assert_eq!(bench.cpus(), 3.0);
}

#[test]
fn a_retried_terminal_update_does_not_release_a_reused_id() {
    let mut bench = Bench::new("cpus:8");
    bench.run(one("a", 3.0));
    bench.update("a", Progress::Ended, "1");
    bench.run(one("a", 2.0));
    bench.update("a", Progress::Ended, "1");
    assert_eq!(bench.cpus(), 2.0);
}

#[test]
fn a_reconciliation_is_checked_against_a_snapshot_before_it_counts() {
    let mut bench = Bench::new("cpus:8");
    bench.run(one("a", 3.0));
    bench.update("a", Progress::Doubtful, "");
    assert_eq!(bench.cpus(), 3.0);
    assert!(bench.drain().iter().any(|effect| matches!(effect, Effect::SnapshotWanted)));
    bench.load(state(vec![], vec![]));
    assert_eq!(bench.cpus(), 0.0);
}

#[test]
fn a_lost_task_that_returns_is_charged_again_and_offers_that_no_longer_fit_go_back() {
    let mut bench = Bench::new("cpus:4");
    bench.run(one("a", 3.0));
    bench.update("a", Progress::Lost, "");
    assert_eq!(bench.offer(plain(8.0, 64.0)).as_ref().map(cpus_in), Some(4.0));
    bench.update("a", Progress::Live, "");
    assert_eq!(bench.cpus(), 3.0);
    assert!(bench.drain().iter().any(|effect| matches!(effect, Effect::Rescind(..))));
}

#[test]
fn a_snapshot_does_not_undo_what_happened_after_it_was_asked_for() {
    let mut bench = Bench::new("cpus:8");
    bench.run(one("old", 1.0));
    bench.engine.expect_snapshot();
    bench.update("old", Progress::Ended, "1");
    bench.run(one("new", 2.0));
    bench.engine.snapshot(Some(state(one("old", 1.0), vec![])));
    while bench.engine.work() {}
    assert_eq!(bench.cpus(), 2.0);
}

#[test]
fn an_end_that_the_stream_has_yet_to_tell_counts_from_the_update_or_the_second_snapshot() {
    let mut bench = Bench::new("cpus:8");
    bench.run(one("told", 1.0));
    bench.run(one("untold", 2.0));
    let both_ended = || {
        let mut snapshot = state(vec![], vec![]);
        snapshot.frameworks.values_mut().for_each(|job| job.ended = vec!["told".into(), "untold".into()]);
        snapshot
    };
    bench.load(both_ended());
    assert_eq!(bench.cpus(), 3.0);
    bench.update("told", Progress::Ended, "1");
    bench.update("untold", Progress::Live, "2");
    assert_eq!(bench.cpus(), 2.0);
    bench.load(both_ended());
    assert_eq!(bench.cpus(), 0.0);
}

#[test]
fn a_snapshot_adds_launches_that_bypassed_the_gate_and_drops_executors_that_left_unheard() {
    let mut bench = Bench::new("cpus:8");
    let executor = Some(Executor { id: "e".into(), resources: plain(2.0, 1.0), command: None });
    bench.run(vec![Task { executor, ..task("a", plain(1.0, 1.0)) }]);
    bench.update("a", Progress::Ended, "1");
    bench.load(state(one("unseen", 5.0), vec![]));
    assert_eq!(bench.cpus(), 5.0);
}

#[test]
fn an_agent_that_has_yet_to_find_the_new_leader_keeps_its_charges() {
    let mut bench = Bench::new("cpus:8");
    bench.run(one("a", 3.0));
    bench.resubscribe();
    bench.load(Snapshot {
        agents: Default::default(),
        recovering: [AGENT.into()].into(),
        ..state(vec![], vec![])
    });
    assert_eq!(bench.cpus(), 3.0);
}

#[test]
fn a_framework_that_subscribes_again_gets_no_offer_until_its_usage_is_loaded() {
    let mut bench = Bench::new("cpus:4");
    let old = bench.session;
    bench.engine.expect_snapshot();
    bench.resubscribe();
    bench.engine.snapshot(Some(state(vec![], vec![])));
    while bench.engine.work() {}
    assert!(bench.offer(plain(8.0, 64.0)).is_none());
    bench.load(state(one("a", 3.0), vec![]));
    assert!(
        bench
            .drain()
            .iter()
            .any(|effect| matches!(effect, Effect::Show(_, views) if cpus_in(&views[0]) == 1.0))
    );
    assert_eq!(bench.engine.request(old, Request::Teardown), Verdict::Stale);
}

#[test]
fn tasks_that_acls_hide_stay_charged_and_the_cause_is_named() {
    for hide in [
        |snapshot: &mut Snapshot| snapshot.frameworks.clear(),
        |snapshot: &mut Snapshot| {
            snapshot
                .frameworks
                .values_mut()
                .for_each(|framework| framework.allocated = [("cpus", 3.0)].into());
        },
    ] {
        let mut bench = Bench::new("cpus:4");
        bench.run(one("a", 3.0));
        for _ in 0..2 {
            let mut snapshot = state(vec![], vec![]);
            hide(&mut snapshot);
            bench.load(snapshot);
        }
        assert_eq!(bench.cpus(), 3.0);
        assert!(
            bench
                .drain()
                .iter()
                .any(|effect| matches!(effect, Effect::Decided(made) if made.action.contains("--acls")))
        );
    }
}

#[test]
fn a_framework_that_is_gone_leaves_nothing_behind() {
    let mut bench = Bench::new("cpus:4");
    bench.run(one("a", 3.0));
    bench.offer(plain(8.0, 64.0));
    bench.engine.closed(bench.session);
    bench.load(Snapshot { frameworks: [].into(), ..state(vec![], vec![]) });
    let Engine { frameworks, by_id, line, timers, cluster, .. } = &bench.engine;
    assert!(frameworks.is_empty() && by_id.is_empty() && line.is_empty() && timers.is_empty());
    assert_eq!(
        cluster.get(&AGENT.into()).unwrap().idle().total(),
        [("cpus", 100.0), ("mem", 100_000.0)].into()
    );
}

#[test]
fn a_framework_that_is_connected_without_a_session_still_counts_in_its_group() {
    let mut bench = Bench::new("");
    bench.engine.set_policy(policy("defaults.group = 'g'\n[groups.g]\nlimits = 'cpus:4'"));
    while bench.engine.work() {}
    bench.run(one("a", 3.0));
    bench.engine.closed(bench.session);
    bench.session =
        bench.engine.subscribed("mate".into(), Registration { info: info(), suppressed: [].into() });
    for _ in 0..2 {
        bench.pass(10.0);
        bench.load(state(one("a", 3.0), vec![]));
    }
    assert_eq!(bench.offer(plain(8.0, 64.0)).as_ref().map(cpus_in), Some(1.0));
}

#[test]
fn resources_that_no_offer_has_are_left_to_the_master_and_cost_nothing() {
    let mut bench = Bench::new("");
    bench.run(vec![task("a", Resource::list(&[("cpus", 1.0), ("made up", 1.0)].into()))]);
    assert!(bench.engine.frameworks[bench.session.key].ledger.usage().is_zero());
}
