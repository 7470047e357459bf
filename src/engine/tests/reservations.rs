//! Dynamic reservations and persistent volumes.

use std::sync::Arc;

use super::*;

fn reserved(label: &str, resources: Vec<Resource>) -> Vec<Resource> {
    let labels = if label.is_empty() { vec![] } else { vec![("owner".into(), label.into())] };
    let reservation = Arc::new(Reservation { role: "web".into(), principal: None, labels });
    let reserve =
        |resource| Resource { role: Some("web".into()), reservation: Some(reservation.clone()), ..resource };
    resources.into_iter().map(reserve).collect()
}

fn disk(size: f64) -> Vec<Resource> {
    Resource::list(&[("disk", size)].into())
}

fn volume(size: f64) -> Vec<Resource> {
    reserved("db", disk(size))
        .into_iter()
        .map(|disk| Resource { volume: Some("data".into()), ..disk })
        .collect()
}

/// At its cap of 2 cpus, all of them reserved.
fn owner(label: &str) -> (Fixture, Vec<Resource>) {
    let mut fixture = Fixture::new("cpus:2");
    let own = reserved(label, plain(2.0, 64.0));
    let view = fixture.offer(plain(8.0, 8192.0)).unwrap();
    assert_eq!(fixture.accept(&view, vec![Action::Reserve(own.clone())]).cuts, []);
    (fixture, own)
}

#[test]
fn a_reservation_cannot_go_around_a_cap() {
    let mut fixture = Fixture::new("cpus:2");
    let view = fixture.offer(plain(8.0, 8192.0)).unwrap();
    assert_eq!(fixture.accept(&view, vec![Action::Reserve(reserved("db", plain(3.0, 1.0)))]).cuts.len(), 1);
    assert!(fixture.effects.iter().any(|effect| matches!(effect, Effect::OperationFailed(..))));
    assert_eq!(fixture.cpus(), 0.0);
}

#[test]
fn an_owner_at_its_cap_sees_its_reservation_and_runs_in_it_for_free() {
    for label in ["db", ""] {
        let (mut fixture, own) = owner(label);
        let view = fixture.offer([plain(6.0, 8000.0), own.clone()].concat()).unwrap();
        assert_eq!(view.resources(), [plain(0.0, 8000.0), own.clone()].concat());
        assert_eq!(fixture.accept(&view, vec![launch(vec![task("a", own)])]).cuts, []);
        assert_eq!(fixture.cpus(), 2.0);
        fixture.update("a", Progress::Ended, "1");
        assert_eq!(fixture.cpus(), 2.0);
        assert!(fixture.offer(plain(6.0, 8000.0)).is_none());
        assert!(!fixture.calls().iter().any(|call| matches!(call, GateCall::Suppress { .. })));
    }
}

#[test]
fn reserving_creating_and_launching_in_one_call_counts_once() {
    let mut fixture = Fixture::new("cpus:2;disk:100");
    let view = fixture.offer([plain(8.0, 8192.0), disk(1000.0)].concat()).unwrap();
    let own = reserved("db", plain(2.0, 64.0));
    let actions = vec![
        Action::Reserve([own.clone(), reserved("db", disk(100.0))].concat()),
        Action::Create(volume(100.0)),
        launch(vec![task("a", [own, volume(100.0)].concat()), task("sharing", volume(100.0))]),
        Action::Grow(volume(101.0).remove(0)),
    ];
    assert_eq!(fixture.accept(&view, actions).cuts, [Cut { operation: 3, task: None }]);
    assert_eq!(fixture.engine.state[fixture.session.key].ledger.usage().get(&Name::Disk).to_f64(), 100.0);
}

#[test]
fn a_reservation_counts_until_the_master_shows_it_gone() {
    let (mut fixture, own) = owner("db");
    let view = fixture.offer(own.clone()).unwrap();
    fixture.accept(&view, vec![Action::Unreserve(own.clone())]);
    fixture.load(state(vec![], own));
    assert_eq!(fixture.cpus(), 2.0);
    fixture.load(state(vec![], vec![]));
    assert_eq!(fixture.cpus(), 0.0);
}

#[test]
fn a_new_reservation_is_dropped_only_if_a_second_snapshot_lacks_it() {
    for (is_made, cpus) in [(true, 2.0), (false, 0.0)] {
        let (mut fixture, own) = owner("db");
        fixture.load(state(vec![], vec![]));
        assert_eq!(fixture.cpus(), 2.0);
        fixture.load(state(vec![], if is_made { own } else { vec![] }));
        assert_eq!(fixture.cpus(), cpus);
    }
}

#[test]
fn an_unreserve_that_may_fail_makes_no_room_beyond_the_cap() {
    let (mut fixture, own) = owner("db");
    let view = fixture.offer([plain(6.0, 8000.0), own.clone()].concat()).unwrap();
    let actions = vec![Action::Unreserve(own), launch(vec![task("a", plain(2.0, 64.0))])];
    assert_eq!(fixture.accept(&view, actions).cuts, [Cut { operation: 1, task: Some(0) }]);
}

#[test]
fn a_labelled_reservation_of_another_is_shown_whole_or_not_at_all() {
    for (cap, shown) in [("cpus:4", 1), ("cpus:6", 3)] {
        let offered = [reserved("other", plain(4.0, 64.0)), Resource::list(&[("cpus", 1.0)].into())].concat();
        assert_eq!(Fixture::new(cap).offer(offered).unwrap().resources().len(), shown);
    }
}

#[test]
fn ownership_outlasts_a_while_in_which_the_master_lists_not_the_agent_or_not_the_owner() {
    let (mut fixture, own) = owner("db");
    fixture.load(Snapshot { agents: Default::default(), ..state(vec![], vec![]) });
    fixture.tell(SessionInput::Closed);
    fixture.load(Snapshot { frameworks: [].into(), ..state(vec![], own.clone()) });
    fixture.resubscribe();
    fixture.load(state(vec![], own));
    assert_eq!(fixture.cpus(), 2.0);
    for _ in 0..2 {
        fixture.pass(3600.0);
        fixture.load(Snapshot { agents: Default::default(), ..state(vec![], vec![]) });
    }
    assert_eq!(fixture.cpus(), 0.0);
}

#[test]
fn ownership_survives_a_restart() {
    let (before, own) = owner("db");
    let mut after = Fixture::new("cpus:2");
    for effect in &before.effects {
        if let Effect::Persist(framework, record) = effect {
            after.handle(Input::Restore(framework.clone(), record.clone()));
        }
    }
    after.load(state(vec![], own));
    assert_eq!(after.cpus(), 2.0);
}

#[test]
fn a_reservation_that_is_labelled_with_a_frameworks_id_is_its_own() {
    let mut fixture = Fixture::new("cpus:2");
    for _ in 0..2 {
        fixture.load(state(
            vec![],
            [reserved("job", plain(2.0, 1.0)), reserved("other", plain(4.0, 1.0))].concat(),
        ));
        assert_eq!(fixture.cpus(), 2.0);
    }
}
