//! What a front does between the engine and the master, for simulations that have no wire.

use crate::model::{
    Action, GateCall, Offer, OfferResponse, Request, Rewrite, Source, TaskId, TrialOffer, View,
};

#[expect(clippy::large_enum_variant, reason = "a simulation has few calls in flight")]
pub(super) enum Call {
    Request(Request),
    Kill(TaskId),
}

impl Call {
    /// `None` for what concerns executors or maintenance, which the simulated master does not have.
    pub(super) fn of_gate(call: GateCall) -> Option<Self> {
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

pub(super) fn view_of(trial: TrialOffer) -> View {
    let TrialOffer { id, agent, host, resources, .. } = trial;
    View::whole(&Offer { id, agent, host, resources: resources.into(), ..Offer::default() }.into())
}

/// In place of its bytes, a call that the engine may hold carries a position by which to find it again.
pub(super) fn source_at(position: usize) -> Source {
    Source { media_type: "", body: position.to_string().into() }
}

pub(super) fn position_of(source: &Source) -> Option<usize> {
    str::from_utf8(&source.body).ok()?.parse().ok()
}

pub(super) fn rewrite(request: Request, changes: Rewrite) -> Request {
    let Request::Respond(mut answer) = request else { return request };
    for (index, operation) in answer.operations.iter_mut().enumerate() {
        if let Action::Launch(tasks) = &mut operation.action {
            let mut positions = 0..;
            tasks.retain(|_| !changes.removes(index, positions.next()));
        }
    }
    let (offers, refuse) = (changes.offers.unwrap_or(answer.offers), changes.refuse.unwrap_or(answer.refuse));
    Request::Respond(OfferResponse { offers, refuse, ..answer })
}
