//! Usage stays true, whatever order the news comes in.

use super::*;

fn one(id: &str, cpus: f64) -> Vec<Task> {
    vec![task(id, plain(cpus, 1.0))]
}

#[test]
fn a_rejected_relaunch_does_not_release_the_running_task() {
    let mut fixture = Fixture::new("cpus:8");
    fixture.run(one("a", 3.0));
    fixture.update("a", Progress::Live, "1");
    fixture.run(one("a", 1.0));
    fixture.update("a", Progress::Rejected, "");
    assert_eq!(fixture.cpus(), 3.0);
}

#[test]
fn the_failure_of_a_late_accept_does_not_release_the_retry_that_overtook_it() {
    let mut fixture = Fixture::new("cpus:8");
    fixture.send(&[&"gone".into()], vec![launch(one("a", 3.0))]);
    fixture.tell(SessionInput::CallCompleted(Outcome::Taken));
    fixture.run(one("a", 3.0));
    fixture.update("a", Progress::Rejected, "");
    assert_eq!(fixture.cpus(), 3.0);
}

#[test]
fn a_retried_terminal_update_does_not_release_a_reused_id() {
    let mut fixture = Fixture::new("cpus:8");
    fixture.run(one("a", 3.0));
    fixture.update("a", Progress::Ended, "1");
    fixture.run(one("a", 2.0));
    fixture.update("a", Progress::Ended, "1");
    assert_eq!(fixture.cpus(), 2.0);
}

#[test]
fn a_reconciliation_is_checked_against_a_snapshot_before_it_counts() {
    let mut fixture = Fixture::new("cpus:8");
    fixture.run(one("a", 3.0));
    fixture.update("a", Progress::Doubtful, "");
    assert_eq!(fixture.cpus(), 3.0);
    assert!(fixture.drain().iter().any(|effect| matches!(effect, Effect::SnapshotWanted(_))));
    fixture.load(state(vec![], vec![]));
    assert_eq!(fixture.cpus(), 0.0);
}

#[test]
fn a_lost_task_that_returns_is_charged_again_and_offers_that_no_longer_fit_go_back() {
    let mut fixture = Fixture::new("cpus:4");
    fixture.run(one("a", 3.0));
    fixture.update("a", Progress::Lost, "");
    assert_eq!(fixture.offer(plain(8.0, 64.0)).as_ref().map(cpus_in), Some(4.0));
    fixture.update("a", Progress::Live, "");
    assert_eq!(fixture.cpus(), 3.0);
    assert!(fixture.drain().iter().any(|effect| matches!(effect, Effect::Rescind(..))));
}

#[test]
fn a_snapshot_does_not_undo_what_happened_after_it_was_asked_for() {
    let mut fixture = Fixture::new("cpus:8");
    fixture.run(one("old", 1.0));
    fixture.handle(Input::SnapshotRequested);
    fixture.update("old", Progress::Ended, "1");
    fixture.run(one("new", 2.0));
    fixture.handle(Input::Snapshot(Some(state(one("old", 1.0), vec![]).into())));
    fixture.finish_work();
    assert_eq!(fixture.cpus(), 2.0);
}

#[test]
fn an_end_that_the_stream_has_yet_to_tell_counts_from_the_update_or_the_second_snapshot() {
    let mut fixture = Fixture::new("cpus:8");
    fixture.run(one("told", 1.0));
    fixture.run(one("untold", 2.0));
    let both_ended = || {
        let mut snapshot = state(vec![], vec![]);
        snapshot.frameworks.values_mut().for_each(|job| job.ended = vec!["told".into(), "untold".into()]);
        snapshot
    };
    fixture.load(both_ended());
    assert_eq!(fixture.cpus(), 3.0);
    fixture.update("told", Progress::Ended, "1");
    fixture.update("untold", Progress::Live, "2");
    assert_eq!(fixture.cpus(), 2.0);
    fixture.load(both_ended());
    assert_eq!(fixture.cpus(), 0.0);
}

#[test]
fn a_snapshot_adds_launches_that_bypassed_the_gate_and_drops_executors_that_left_unheard() {
    let mut fixture = Fixture::new("cpus:8");
    let executor = Some(Executor { id: "e".into(), resources: plain(2.0, 1.0), ..Executor::default() });
    fixture.run(vec![Task { executor, ..task("a", plain(1.0, 1.0)) }]);
    fixture.update("a", Progress::Ended, "1");
    fixture.load(state(one("unseen", 5.0), vec![]));
    assert_eq!(fixture.cpus(), 5.0);
}

#[test]
fn an_agent_that_has_yet_to_find_the_new_leader_keeps_its_charges() {
    let mut fixture = Fixture::new("cpus:8");
    fixture.run(one("a", 3.0));
    fixture.resubscribe();
    fixture.load(Snapshot {
        agents: Default::default(),
        recovering: [AGENT.into()].into(),
        ..state(vec![], vec![])
    });
    assert_eq!(fixture.cpus(), 3.0);
}

#[test]
fn a_framework_that_subscribes_again_gets_no_offer_until_its_usage_is_loaded() {
    let mut fixture = Fixture::new("cpus:4");
    let old = fixture.session;
    fixture.handle(Input::SnapshotRequested);
    fixture.resubscribe();
    fixture.handle(Input::Snapshot(Some(state(vec![], vec![]).into())));
    fixture.finish_work();
    assert!(fixture.offer(plain(8.0, 64.0)).is_none());
    fixture.load(state(one("a", 3.0), vec![]));
    assert!(
        fixture
            .drain()
            .iter()
            .any(|effect| matches!(effect, Effect::Show(_, views) if cpus_in(&views[0]) == 1.0))
    );
    assert_eq!(fixture.ask(|engine, _| engine.request(old, Request::Teardown)), Verdict::Stale);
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
        let mut fixture = Fixture::new("cpus:4");
        fixture.run(one("a", 3.0));
        for _ in 0..2 {
            let mut snapshot = state(vec![], vec![]);
            hide(&mut snapshot);
            fixture.load(snapshot);
        }
        assert_eq!(fixture.cpus(), 3.0);
        assert!(
            fixture
                .drain()
                .iter()
                .any(|effect| matches!(effect, Effect::Decided(made) if made.action.contains("--acls")))
        );
    }
}

#[test]
fn a_framework_that_is_gone_leaves_nothing_behind() {
    let mut fixture = Fixture::new("cpus:4");
    fixture.run(one("a", 3.0));
    fixture.offer(plain(8.0, 64.0));
    fixture.tell(SessionInput::Closed);
    fixture.load(Snapshot { frameworks: [].into(), ..state(vec![], vec![]) });
    let state = &fixture.engine.state;
    assert!(state.by_id().is_empty() && state.next_deadline().is_none());
    assert_eq!(
        state.agents().get(&AGENT.into()).unwrap().idle().total(),
        [("cpus", 100.0), ("mem", 100_000.0)].into()
    );
}

#[test]
fn a_framework_that_is_connected_without_a_session_still_counts_in_its_group() {
    let mut fixture = Fixture::new("");
    fixture.handle(Input::Policy(policy("defaults.group = 'g'\n[groups.g]\nlimits = 'cpus:4'").into()));
    fixture.finish_work();
    fixture.run(one("a", 3.0));
    fixture.tell(SessionInput::Closed);
    fixture.session = fixture.subscribe("mate", info());
    for _ in 0..2 {
        fixture.pass(10.0);
        fixture.load(state(one("a", 3.0), vec![]));
    }
    assert_eq!(fixture.offer(plain(8.0, 64.0)).as_ref().map(cpus_in), Some(1.0));
}

#[test]
fn resources_that_no_offer_has_are_left_to_the_master_and_cost_nothing() {
    let mut fixture = Fixture::new("");
    fixture.run(vec![task("a", Resource::list(&[("cpus", 1.0), ("made up", 1.0)].into()))]);
    assert!(fixture.engine.state[fixture.session.key].ledger.usage().is_zero());
}
