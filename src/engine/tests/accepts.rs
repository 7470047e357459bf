//! What is shown, and the check on ACCEPT.

use super::*;

fn with_executor(id: &str, executor: &str) -> Task {
    Task {
        executor: Some(Executor { id: executor.into(), resources: plain(1.0, 32.0), ..Executor::default() }),
        ..task(id, plain(0.5, 32.0))
    }
}

#[test]
fn tasks_that_overreach_are_cut_with_the_limit_named_and_the_rest_launch() {
    let mut fixture = Fixture::new("cpus:4");
    let view = fixture.offer(plain(8.0, 8192.0)).unwrap();
    let tasks = [("a", 3.0), ("b", 2.0), ("c", 1.0)].map(|(id, cpus)| task(id, plain(cpus, 1.0)));
    assert_eq!(fixture.accept(&view, vec![launch(tasks.into())]).cuts, [Cut { operation: 0, task: Some(1) }]);
    assert_eq!(fixture.cpus(), 4.0);
    let [failed] = fixture.failures()[..] else { panic!() };
    assert!(failed.task == "b".into() && failed.message.contains("limit of cpus:4"), "{failed:?}");
}

#[test]
fn a_task_group_goes_whole_or_not_at_all() {
    let mut fixture = Fixture::new("cpus:4");
    let view = fixture.offer(plain(8.0, 8192.0)).unwrap();
    let executor = Executor { id: "e".into(), resources: plain(0.1, 32.0), ..Executor::default() };
    let group = Action::LaunchGroup(executor, vec![task("a", plain(2.0, 1.0)), task("b", plain(2.0, 1.0))]);
    assert_eq!(fixture.accept(&view, vec![group]).cuts, [Cut { operation: 0, task: None }]);
    assert_eq!(fixture.failures().iter().filter(|failed| failed.failure == Failure::GroupInvalid).count(), 2);
    assert_eq!(fixture.cpus(), 0.0);
}

#[test]
fn an_executor_counts_once_and_until_it_exits() {
    let mut fixture = Fixture::new("cpus:2");
    fixture.run(vec![with_executor("a", "e"), with_executor("b", "e")]);
    assert_eq!(fixture.cpus(), 2.0);
    fixture.update("a", Progress::Ended, "1");
    fixture.update("b", Progress::Ended, "2");
    assert_eq!(fixture.cpus(), 1.0);
    fixture.tell(SessionInput::Failure(AGENT.into(), Some("e".into())));
    assert_eq!(fixture.cpus(), 0.0);
}

#[test]
fn an_exit_that_crosses_a_launch_does_not_release_the_executor() {
    let mut fixture = Fixture::new("cpus:4");
    fixture.run(vec![with_executor("a", "e")]);
    fixture.update("a", Progress::Ended, "1");
    fixture.run(vec![with_executor("b", "e")]);
    fixture.tell(SessionInput::Failure(AGENT.into(), Some("e".into())));
    assert_eq!(fixture.cpus(), 1.5);
}

#[test]
fn a_limit_on_tasks_cuts_even_what_fits_the_offer() {
    let mut fixture = Fixture::new("tasks:2");
    let view = fixture.offer(plain(8.0, 8192.0)).unwrap();
    let tasks = ["a", "b", "c"].map(|id| task(id, plain(0.0, 1.0)));
    assert_eq!(fixture.accept(&view, vec![launch(tasks.into())]).cuts.len(), 1);
    assert!(fixture.offer(plain(8.0, 8192.0)).is_none());
}

#[test]
fn offers_shown_together_stay_within_the_cap_and_the_next_waits_its_turn() {
    let mut fixture = Fixture::new("cpus:5");
    let shown = [0; 3].map(|_| fixture.offer(plain(4.0, 4096.0)));
    assert_eq!(shown.each_ref().map(|view| view.as_ref().map(cpus_in)), [Some(4.0), Some(1.0), None]);
    fixture.send(&shown.iter().flatten().map(|view| &view.offer.id).collect::<Vec<_>>(), vec![]);
    fixture.tell(SessionInput::CallCompleted(Outcome::Taken));
    assert!(
        fixture
            .drain()
            .iter()
            .any(|effect| matches!(effect, Effect::Show(_, views) if views[0].offer.id == "O3".into()))
    );
}

#[test]
fn a_parked_framework_is_revived_when_it_has_headroom_again() {
    let mut fixture = Fixture::new("cpus:1");
    assert_eq!(fixture.calls(), [GateCall::Revive { roles: vec!["web".into()] }]);
    fixture.run(vec![task("a", plain(1.0, 1.0))]);
    assert!(fixture.offer(plain(8.0, 8192.0)).is_none());
    assert!(matches!(fixture.calls()[..], [GateCall::Suppress { .. }, GateCall::Decline { .. }]));
    fixture.pass(100.0);
    assert_eq!(fixture.calls(), []);
    fixture.update("a", Progress::Ended, "1");
    fixture.pass(0.01);
    assert_eq!(fixture.calls(), [GateCall::Revive { roles: vec!["web".into()] }]);
}

#[test]
fn one_that_is_far_behind_in_reading_gets_no_offers_until_it_has_caught_up() {
    let mut fixture = Fixture::new("cpus:8");
    fixture.calls();
    fixture.tell(SessionInput::Backlog(true));
    assert!(fixture.offer(plain(8.0, 8192.0)).is_none());
    assert!(matches!(fixture.calls()[..], [GateCall::Suppress { .. }, GateCall::Decline { .. }]));
    fixture.tell(SessionInput::Backlog(false));
    fixture.pass(1.0);
    assert_eq!(fixture.calls(), [GateCall::Revive { roles: vec!["web".into()] }]);
    assert!(fixture.offer(plain(8.0, 8192.0)).is_some());
}

#[test]
fn a_long_filter_on_a_trimmed_offer_is_shortened() {
    let mut fixture = Fixture::new("cpus:1");
    let view = fixture.offer(plain(8.0, 8192.0)).unwrap();
    let answer = OfferResponse {
        offers: vec![view.offer.id.clone()],
        operations: vec![],
        refuse: Duration::from_secs(120),
        ..OfferResponse::default()
    };
    let verdict = fixture.request(Request::Respond(answer));
    assert_eq!(
        verdict,
        Verdict::Forward(Rewrite { refuse: Some(Duration::from_secs(3)), ..Rewrite::default() })
    );
}

#[test]
fn gpus_are_trimmed_to_whole_ones_and_custom_scalars_are_capped_too() {
    let mut fixture = Fixture::new("gpus:50%;licences:1.5");
    let more = Resource::list(&[("gpus", 3.0), ("licences", 4.0)].into());
    fixture.load(state(vec![], more.clone()));
    let view = fixture.offer([plain(1.0, 64.0), more].concat()).unwrap();
    assert_eq!(*view.quantities(), [("cpus", 1.0), ("mem", 64.0), ("gpus", 1.0), ("licences", 1.5)].into());
}

#[test]
fn a_call_that_the_master_refuses_leaves_the_offer_valid_and_charges_nothing() {
    let mut fixture = Fixture::new("cpus:4");
    let view = fixture.offer(plain(8.0, 8192.0)).unwrap();
    fixture.send(&[&view.offer.id], vec![launch(vec![task("a", plain(4.0, 1.0))])]);
    fixture.tell(SessionInput::CallCompleted(Outcome::Refused));
    assert_eq!(fixture.cpus(), 0.0);
    let rewrite = fixture.accept(&view, vec![launch(vec![task("a", plain(4.0, 1.0))])]);
    assert_eq!((rewrite.offers, rewrite.cuts, fixture.cpus()), (None, vec![], 4.0));
}

#[test]
fn a_late_accept_is_left_to_the_master_except_for_a_spark_executor() {
    let mut fixture = Fixture::new("cpus:4");
    let view = fixture.offer(plain(8.0, 8192.0)).unwrap();
    fixture.pass(31.0);
    assert!(
        fixture.drain().iter().any(|effect| matches!(effect, Effect::Rescind(_, id) if *id == view.offer.id))
    );
    let spark = Task { is_spark_executor: true, ..task("spark", plain(1.0, 1.0)) };
    let rewrite = fixture.accept(&view, vec![launch(vec![task("a", plain(1.0, 1.0)), spark])]);
    assert_eq!(rewrite.offers, Some(vec!["O1 (reclaimed by offergate)".into()]));
    assert_eq!(rewrite.cuts, [Cut { operation: 0, task: Some(1) }]);
    assert_eq!((fixture.failures()[0].failure, fixture.cpus()), (Failure::KilledLate, 0.0));
}

#[test]
fn an_offer_that_was_never_shown_cannot_be_answered() {
    let mut fixture = Fixture::new("cpus:1");
    fixture.offer(plain(8.0, 8192.0)).unwrap();
    assert!(fixture.offer(plain(8.0, 8192.0)).is_none());
    let rewrite = fixture.send(&[&"O2".into()], vec![launch(vec![task("a", plain(8.0, 1.0))])]);
    assert_eq!(rewrite.offers, Some(vec!["O2 (not held by this framework)".into()]));
    assert!(!fixture.ask(|engine, session| engine.rescind(session, &"O2".into())));
    assert!(fixture.ask(|engine, session| engine.rescind(session, &"O1".into())));
}

#[test]
fn an_unknown_operation_is_kept_from_the_master_only_under_a_limit() {
    for (limits, cuts) in [("cpus:100", 1), ("", 0)] {
        let mut fixture = Fixture::new(limits);
        let view = fixture.offer(plain(8.0, 8192.0)).unwrap();
        assert_eq!(fixture.accept(&view, vec![Action::Unknown]).cuts.len(), cuts);
    }
}

#[test]
fn a_lowered_cap_takes_back_only_the_offers_that_no_longer_fit() {
    let mut fixture = Fixture::new("cpus:8");
    let first = fixture.offer(plain(3.0, 64.0)).unwrap();
    fixture.pass(0.1);
    let second = fixture.offer(plain(3.0, 64.0)).unwrap();
    fixture.handle(Input::Policy(policy("[defaults]\nlimits = 'cpus:4'").into()));
    fixture.finish_work();
    let rescinded = fixture
        .drain()
        .into_iter()
        .filter_map(|e| if let Effect::Rescind(_, id) = e { Some(id) } else { None });
    assert_eq!(rescinded.collect::<Vec<_>>(), std::slice::from_ref(&second.offer.id));
    assert_eq!(fixture.accept(&first, vec![launch(vec![task("a", plain(3.0, 1.0))])]).cuts, []);
}

#[test]
fn observe_mode_changes_nothing_and_says_what_it_would_do() {
    let mut fixture = Fixture::new("");
    fixture.handle(Input::Policy(policy("[defaults]\nlimits = 'cpus:1'\nmode = 'observe'").into()));
    fixture.finish_work();
    fixture.offers += 1;
    let offer = Offer {
        id: "O1".into(),
        agent: AGENT.into(),
        resources: plain(8.0, 64.0).into(),
        ..Offer::default()
    };
    fixture.tell(SessionInput::Offers(vec![offer.into()]));
    fixture.pass(60.0);
    let effects = fixture.drain();
    let reasons = effects
        .iter()
        .filter_map(|effect| if let Effect::Decided(made) = effect { Some(made.reason) } else { None });
    assert_eq!(
        reasons.filter(|reason| *reason != Reason::HasClaim).collect::<Vec<_>>(),
        [Reason::AtLimit, Reason::Hoarding]
    );
    assert_eq!(
        fixture.send(&[&"O1".into()], vec![launch(vec![task("a", plain(8.0, 1.0))])]),
        Rewrite::default()
    );
}
