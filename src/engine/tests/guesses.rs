//! A decline of what the gate altered brings another view, and what a framework declares is honoured.

use super::*;

fn reserved(resources: Vec<Resource>) -> Vec<Resource> {
    resources.into_iter().map(|resource| Resource { role: Some("web".into()), ..resource }).collect()
}

fn disk(size: f64, whole_disk: bool) -> Resource {
    Resource { whole_disk, ..Resource::unreserved(Name::Disk, Scalar::from_f64(size)) }
}

impl Fixture {
    fn decline_for_long(&mut self, view: &View) {
        let answer = OfferResponse {
            offers: vec![view.offer.id.clone()],
            operations: vec![],
            refuse: Duration::from_secs(300),
            ..OfferResponse::default()
        };
        self.request(Request::Respond(answer));
        self.tell(SessionInput::CallCompleted(Outcome::Taken));
        self.calls();
    }

    /// The amounts of each view, until its filter applies.
    fn views_of(&mut self, resources: &[Resource]) -> Vec<Vec<f64>> {
        let next = || {
            let view = self.offer(resources.to_vec())?;
            self.decline_for_long(&view);
            Some(view.entries().map(|(_, amount)| amount.to_f64()).collect())
        };
        std::iter::from_fn(next).take(20).collect()
    }

    fn inverse_offer(&mut self, id: &str, window: &str) -> bool {
        let offer = InverseOffer { id: id.into(), agent: AGENT.into(), unavailability: window.into() };
        self.ask(|engine, session| engine.inverse_offers(session, vec![offer])) == [true]
    }
}

#[test]
fn each_pool_is_shown_before_a_filter_applies() {
    let revocable = plain(4.0, 400.0).into_iter().map(|resource| Resource { revocable: true, ..resource });
    let offered = [reserved(plain(4.0, 400.0)), plain(4.0, 400.0), revocable.collect()].concat();
    assert_eq!(
        Fixture::new("cpus:2;mem:200").views_of(&offered),
        [
            [2.0, 200.0, 0.0, 0.0, 0.0, 0.0],
            [0.0, 0.0, 2.0, 200.0, 0.0, 0.0],
            [0.0, 0.0, 0.0, 0.0, 2.0, 200.0]
        ]
    );
}

#[test]
fn so_is_each_disk_that_fits_the_cap() {
    let offered = [
        plain(1.0, 100.0),
        vec![disk(9000.0, false), disk(9000.0, false), disk(4000.0, true), disk(7000.0, true)],
    ]
    .concat();
    let views = Fixture::new("disk:6000").views_of(&offered);
    let disks = Vec::from_iter(views.iter().map(|view| &view[2..]));
    assert_eq!(disks, [[6000.0, 0.0, 0.0, 0.0], [0.0, 6000.0, 0.0, 0.0], [2000.0, 0.0, 4000.0, 0.0]]);
}

#[test]
fn at_its_memory_cap_a_framework_sees_cpus_where_it_has_an_executor() {
    let executor = Executor { id: "executor".into(), resources: plain(1.0, 896.0), ..Executor::default() };
    for (executor, cpus) in [(Some(executor), Some(3.0)), (None, None)] {
        let mut fixture = Fixture::new("mem:896");
        let resources = plain(1.0, if executor.is_some() { 0.0 } else { 896.0 });
        fixture.run(vec![Task { executor, ..task("first", resources) }]);
        assert_eq!(fixture.offer(plain(3.0, 3000.0)).as_ref().map(cpus_in), cpus);
    }
}

#[test]
fn an_update_that_ends_a_suppression_ends_the_filters() {
    let mut fixture = Fixture::new("cpus:100");
    assert_eq!(fixture.views_of(&plain(4.0, 400.0)).len(), 1);
    for (suppressed, is_shown) in [(vec![], false), (vec!["web".into()], false), (vec![], true)] {
        let registration = Registration {
            info: info(),
            suppressed: suppressed.into_iter().collect(),
            ..Registration::default()
        };
        fixture.request(Request::Update(registration));
        fixture.tell(SessionInput::CallCompleted(Outcome::Taken));
        assert_eq!(fixture.offer(plain(4.0, 400.0)).is_some(), is_shown);
        fixture.calls();
    }
}

#[test]
fn an_answered_inverse_offer_is_answered_again_until_its_window_changes_or_the_framework_revives() {
    let mut fixture = Fixture::new("cpus:1");
    let answer = |id: &str, seconds| InverseAnswer {
        offers: vec![id.into()],
        accepts: true,
        refuse: Duration::from_secs(seconds),
    };
    let ask_and_answer = |fixture: &mut Fixture, id, window| {
        assert!(fixture.inverse_offer(id, window));
        fixture.request(Request::AnswerInverse(answer(id, 3600)));
    };
    ask_and_answer(&mut fixture, "I1", "monday");
    fixture.pass(600.0);
    assert!(!fixture.inverse_offer("I2", "monday"));
    assert!(fixture.calls().contains(&GateCall::AnswerInverse(answer("I2", 3000))));
    ask_and_answer(&mut fixture, "I3", "friday");
    fixture.request(Request::Revive(vec![]));
    assert!(fixture.inverse_offer("I4", "friday"));
}
