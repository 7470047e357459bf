//! What a framework's place in its group's order means when one of its tasks ends.

use super::*;
use crate::engine::demand::Wants;

/// Whether the job claims the room of its task, and whether its own filter on that agent is cleared.
fn keeps_its_place(config: &str, other: &str) -> [bool; 2] {
    let mut fixture = Fixture::subscribed(config, info());
    fixture.load(state(vec![], vec![]));
    fixture.run(vec![task("a", plain(1.0, 64.0))]);
    let offers = vec![fixture.offer(plain(50.0, 50_000.0)).unwrap().offer.id.clone()];
    let refuse = Duration::from_secs(300);
    fixture.request(Request::Respond(OfferResponse { offers, refuse, ..OfferResponse::default() }));
    fixture.tell(SessionInput::CallCompleted(Outcome::Taken));
    fixture.subscribe("other", FrameworkInfo { name: other.into(), ..info() });

    fixture.update("a", Progress::Ended, "1");
    let job = &fixture.engine.state[fixture.session.key];
    let note = job.agent_notes.get(&AGENT.into(), &"web".into()).unwrap();
    [job.demand.wants() == Wants::Surely, note.answer.refused_until() <= fixture.now]
}

#[test]
fn it_keeps_its_place_only_against_one_that_is_behind_it() {
    let rules = "[[frameworks]]\nmatch.name = 'urgent'\npriority = 1\n\
                 [[frameworks]]\nmatch.name = 'chore'\npriority = -1\n\
                 [[frameworks]]\nmatch.name = 'stranger'\npriority = -1\ngroup = 'team/apart'\n";
    let fair = format!("[defaults]\ngroup = 'team'\n{rules}");
    let by_arrival = format!("{fair}[groups.team]\norder = 'arrival'");
    assert_eq!(keeps_its_place(&fair, "chore"), [true; 2]);
    assert_eq!(keeps_its_place(&by_arrival, "later"), [true; 2]);
    for config in [fair, by_arrival] {
        assert_eq!(keeps_its_place(&config, "urgent"), [false; 2]);
        assert_eq!(keeps_its_place(&config, "stranger"), [false; 2]);
    }
}
