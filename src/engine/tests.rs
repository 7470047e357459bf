//! The engine, one input at a time. Whole workloads are in `scenarios`.

mod accepts;
mod accounting;
mod guesses;
mod order;
mod reservations;
mod roles;

use std::time::{Duration, Instant};

use super::*;
use crate::config::tests::policy;
use crate::model::*;

const AGENT: &str = "agent";

/// One framework on one large agent.
struct Fixture {
    engine: Engine,
    session: SessionId,
    now: Instant,
    offers: u32,
    effects: Vec<Effect>,
}

fn plain(cpus: f64, mem: f64) -> Vec<Resource> {
    Resource::list(&[("cpus", cpus), ("mem", mem)].into())
}

fn task(id: &str, resources: Vec<Resource>) -> Task {
    Task { id: id.into(), agent: AGENT.into(), resources, ..Task::default() }
}

fn launch(tasks: Vec<Task>) -> Action {
    Action::Launch(tasks)
}

fn info() -> FrameworkInfo {
    FrameworkInfo { name: "job".into(), roles: vec!["web".into()], ..FrameworkInfo::default() }
}

/// The master's account, with `more` on the agent beside 100 cpus.
fn state(tasks: Vec<Task>, more: Vec<Resource>) -> Snapshot {
    let tasks = tasks.into_iter().map(|task| TaskState {
        id: task.id,
        agent: task.agent,
        role: "web".into(),
        executor: None,
        resources: task.resources.into(),
        ports: task.ports,
        started: None,
    });
    let framework =
        FrameworkState { info: info(), connected: true, tasks: tasks.collect(), ..FrameworkState::default() };
    let agent =
        AgentState { resources: [plain(100.0, 100_000.0), more].concat().into(), ..AgentState::default() };
    Snapshot {
        is_survey: false,
        frameworks: [("job".into(), framework)].into(),
        agents: [(AGENT.into(), agent)].into_iter().collect(),
        ..Snapshot::default()
    }
}

impl Fixture {
    fn new(limits: &str) -> Self {
        let mut fixture = Self::subscribed(&format!("[defaults]\nlimits = '{limits}'"), info());
        fixture.load(state(vec![], vec![]));
        fixture
    }

    fn subscribed(config: &str, info: FrameworkInfo) -> Self {
        let now = Instant::now();
        let engine = Engine::new(policy(config), now);
        let mut fixture = Self { engine, session: SessionId::default(), now, offers: 0, effects: Vec::new() };
        fixture.session = fixture.subscribe("job", info);
        fixture
    }

    fn handle(&mut self, input: Input) {
        self.engine.handle(self.now, input);
        self.engine.check_invariants();
    }

    fn ask<T>(&mut self, put: impl FnOnce(Question<'_>, SessionId) -> T) -> T {
        let reply = put(self.engine.ask(self.now), self.session);
        self.engine.check_invariants();
        reply
    }

    fn subscribe(&mut self, id: &str, info: FrameworkInfo) -> SessionId {
        self.ask(|engine, _| engine.subscribe(&id.into(), Registration { info, ..Registration::default() }))
    }

    fn request(&mut self, request: Request) -> Verdict {
        self.ask(|engine, session| engine.request(session, request))
    }

    fn tell(&mut self, input: SessionInput) {
        self.handle(Input::Session(self.session, input));
    }

    fn finish_work(&mut self) {
        while self.engine.has_pending_work() {
            self.handle(Input::Work);
        }
    }

    fn resubscribe(&mut self) {
        let info = FrameworkInfo { id: Some("job".into()), ..info() };
        self.session = self.subscribe("job", info);
    }

    fn load(&mut self, snapshot: Snapshot) {
        self.handle(Input::SnapshotRequested);
        self.handle(Input::Snapshot(Some(snapshot.into())));
        self.finish_work();
    }

    fn pass(&mut self, seconds: f64) {
        self.now += Duration::from_secs_f64(seconds);
        self.handle(Input::Timeout);
    }

    /// Returns what the framework is shown of it.
    fn offer(&mut self, resources: Vec<Resource>) -> Option<View> {
        self.offer_in(None, resources)
    }

    fn offer_in(&mut self, role: Option<&str>, resources: Vec<Resource>) -> Option<View> {
        self.offers += 1;
        let id = format!("O{}", self.offers).as_str().into();
        self.tell(SessionInput::Offers(vec![
            Offer {
                id,
                agent: AGENT.into(),
                role: role.map(Role::from),
                resources: resources.into(),
                ..Offer::default()
            }
            .into(),
        ]));
        self.drain()
            .into_iter()
            .find_map(|effect| if let Effect::Show(_, mut views) = effect { views.pop() } else { None })
    }

    fn send(&mut self, offers: &[&OfferId], actions: Vec<Action>) -> Rewrite {
        let operations =
            actions.into_iter().map(|action| Operation { id: Some("operation".into()), action }).collect();
        let answer = OfferResponse {
            offers: offers.iter().copied().cloned().collect(),
            operations,
            ..OfferResponse::default()
        };
        match self.request(Request::Respond(answer)) {
            Verdict::Forward(rewrite) => rewrite,
            other => panic!("{other:?}"),
        }
    }

    fn accept(&mut self, view: &View, actions: Vec<Action>) -> Rewrite {
        let rewrite = self.send(&[&view.offer.id], actions);
        self.tell(SessionInput::CallCompleted(Outcome::Taken));
        self.effects = self.drain();
        rewrite
    }

    /// Launches on a new offer, and expects all of it to pass.
    fn run(&mut self, tasks: Vec<Task>) {
        let view = self.offer(plain(50.0, 50_000.0)).unwrap();
        assert_eq!(self.accept(&view, vec![launch(tasks)]).cuts, []);
    }

    fn update(&mut self, task: &str, progress: Progress, uuid: &str) {
        let uuid = (!uuid.is_empty()).then(|| uuid.into());
        self.tell(SessionInput::Update(TaskUpdate {
            task: task.into(),
            agent: Some(AGENT.into()),
            progress,
            uuid,
            failure: None,
        }));
    }

    fn cpus(&self) -> f64 {
        self.engine.state[self.session.key].ledger.usage().get(&Name::Cpus).to_f64()
    }

    fn failures(&self) -> Vec<&TaskFailure> {
        self.effects
            .iter()
            .filter_map(|effect| if let Effect::TaskFailed(_, failed) = effect { Some(failed) } else { None })
            .collect()
    }

    fn calls(&mut self) -> Vec<GateCall> {
        let next = || {
            let NextCall::Own(call) = self.ask(|engine, session| engine.next_call(session))? else {
                panic!("a held call")
            };
            self.tell(SessionInput::CallCompleted(Outcome::Taken));
            Some(call)
        };
        std::iter::from_fn(next).collect()
    }

    fn drain(&mut self) -> Vec<Effect> {
        std::iter::from_fn(|| self.engine.poll_effect()).collect()
    }
}

fn cpus_in(view: &View) -> f64 {
    view.quantities().get(&Name::Cpus).to_f64()
}
