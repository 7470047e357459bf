//! What a front does between the frameworks, the engine and the master, for simulations that have no wire.

use std::time::Instant;

use super::cluster::Notice;
use crate::engine::{Engine, Input, NextCall, SessionId, SessionInput, Verdict};
use crate::model::{
    Action, FrameworkId, GateCall, Offer, OfferId, OfferResponse, Registration, Request, Rewrite, Source,
    TaskId, TrialOffer, View,
};

pub(crate) struct Front {
    pub engine: Engine,
    /// The calls that the gate has held, with when. In place of its bytes, each has its position as its source.
    pub held_calls: Vec<(Instant, OfferResponse)>,
}

impl Front {
    pub(crate) fn new(engine: Engine) -> Self {
        Self { engine, held_calls: Vec::new() }
    }

    pub(crate) fn subscribe(
        &mut self,
        now: Instant,
        id: &FrameworkId,
        registration: Registration,
    ) -> SessionId {
        let session = self.engine.ask(now).subscribe(id, registration);
        self.engine.handle(now, Input::Session(session, SessionInput::Ready));
        session
    }

    /// One of the master's events.
    pub(crate) fn hear(&mut self, now: Instant, session: SessionId, notice: Notice) {
        let input = match notice {
            Notice::Offers(offers) => SessionInput::Offers(offers.into_iter().map(Into::into).collect()),
            Notice::Update(update) => SessionInput::Update(update),
            Notice::Removed => SessionInput::Closed,
        };
        self.engine.handle(now, Input::Session(session, input));
    }

    /// The framework's own call.
    pub(crate) fn request(&mut self, now: Instant, session: SessionId, request: &Request) -> Verdict {
        let mut request = request.clone();
        let mut answer = None;
        if let Request::Respond(response) = &mut request {
            response.source = Source { media_type: "", body: self.held_calls.len().to_string().into() };
            if response.offers.iter().any(OfferId::is_trial) {
                answer = Some(response.clone());
            }
        }
        let verdict = self.engine.ask(now).request(session, request);
        if verdict == Verdict::Hold {
            self.held_calls.extend(answer.map(|answer| (now, answer)));
        }
        verdict
    }

    /// What the master gets for a call of the gate's, if it knows such calls.
    pub(crate) fn for_master(&self, call: NextCall) -> Option<Call> {
        match call {
            NextCall::Own(own) => Call::of_gate(own),
            NextCall::Held(source, changes) => {
                let position: usize = str::from_utf8(&source.body).ok()?.parse().ok()?;
                let (_, held) = self.held_calls.get(position)?;
                Some(Call::Request(rewrite(Request::Respond(held.clone()), changes)))
            }
        }
    }
}

#[expect(clippy::large_enum_variant, reason = "a simulation has few calls in flight")]
pub(crate) enum Call {
    Request(Request),
    Kill(TaskId),
}

impl Call {
    /// `None` for what concerns executors or maintenance, which the simulated master does not have.
    fn of_gate(call: GateCall) -> Option<Self> {
        Some(match call {
            GateCall::Decline { offers, refuse } => {
                Self::Request(Request::Respond(OfferResponse { offers, refuse, ..OfferResponse::default() }))
            }
            GateCall::Suppress { roles } => Self::Request(Request::Suppress(roles)),
            GateCall::Revive { roles } => Self::Request(Request::Revive(roles)),
            GateCall::Kill { task, .. } => Self::Kill(task),
            GateCall::Shutdown { .. } | GateCall::AnswerInverse(_) => return None,
        })
    }
}

pub(crate) fn view_of(trial: TrialOffer) -> View {
    let TrialOffer { id, agent, host, resources, .. } = trial;
    View::whole(&Offer { id, agent, host, resources: resources.into(), ..Offer::default() }.into())
}

pub(crate) fn rewrite(request: Request, changes: Rewrite) -> Request {
    let Request::Respond(mut answer) = request else { return request };
    for (index, operation) in answer.operations.iter_mut().enumerate() {
        if let Action::Launch(tasks) = &mut operation.action {
            let mut positions = 0..;
            tasks.retain(|_| !changes.removes(index, positions.next()));
        }
    }
    let offers = changes.offers.unwrap_or(answer.offers);
    let refuse = changes.refuse.unwrap_or(answer.refuse);
    Request::Respond(OfferResponse { offers, refuse, ..answer })
}
