//! A framework's calls on their way to the master, and what follows once the master has answered any call.

mod accept;
pub(super) mod in_flight;
pub(super) mod pending;
mod validate;

use super::ids::FrameworkKey;
use super::input::{NextCall, Outcome, Verdict};
use super::reason::Reason;
use super::state::{Edit, State};
use super::steering::Steering;
use super::{lifecycle, offers, preemption};
use crate::model::{Departure, Registration, Request, Rewrite, Role};
use in_flight::InFlightCall;

pub(super) fn request(
    state: &mut State,
    steering: &Steering,
    key: FrameworkKey,
    request: Request,
) -> Verdict {
    state.edit(key).marked_mut().note_request(&request);
    let call = match request {
        Request::Respond(mut response) => {
            let named = response.offers.len();
            if let Some(verdict) = preemption::answer(state, steering, key, &mut response) {
                return verdict;
            }
            let rewrite = accept::respond(state, steering, key, &response);
            let without_trial = (response.offers.len() < named).then_some(response.offers);
            return Verdict::Forward(Rewrite { offers: rewrite.offers.or(without_trial), ..rewrite });
        }
        Request::Revive(roles) => return revive(&mut state.edit(key), &roles),
        Request::Suppress(roles) => InFlightCall::Suppress(state[key].info.roles_named(&roles)),
        Request::Update(registration) => {
            note_unsuppressed(&mut state.edit(key), &registration);
            InFlightCall::Update(Box::new(registration))
        }
        Request::AnswerInverse(answer) => {
            let now = state.now();
            state.edit(key).framework_mut().inverse_offers.note_answer(&answer, now);
            return Verdict::Forward(Rewrite::default());
        }
        Request::Teardown => InFlightCall::Teardown,
    };
    *state.edit(key).in_flight_mut() = Some(call);
    Verdict::Forward(Rewrite::default())
}

/// A launch in hand that is ready goes first, since the room lies idle until then.
pub(super) fn next(state: &mut State, steering: &Steering, key: FrameworkKey) -> Option<NextCall> {
    let Some(call) = preemption::release(state, key) else {
        return state.edit(key).start_own_call().map(NextCall::Own);
    };
    let Rewrite { refuse, cuts, .. } = accept::respond(state, steering, key, &call);
    let rewrite = Rewrite { offers: Some(call.offers.clone()), refuse: refuse.or(Some(call.refuse)), cuts };
    let source = call.source.clone();
    if let Some(InFlightCall::Response(response)) = state.edit(key).in_flight_mut() {
        response.held = Some(call);
    }
    Some(NextCall::Held(source, rewrite))
}

pub(super) fn complete(state: &mut State, steering: &Steering, key: FrameworkKey, outcome: Outcome) {
    let call = state.edit(key).in_flight_mut().take();
    match (call, outcome) {
        (Some(InFlightCall::Response(response)), _) => {
            accept::complete(&mut state.edit(key), steering, *response, outcome);
            if !state[key].offers.has_shown() {
                offers::dispatch(&mut state.edit(key), steering);
            }
        }
        (Some(InFlightCall::Own { declined }), _) => state.edit(key).note_returned(declined),
        (Some(InFlightCall::Revive { was_suppressed }), Outcome::Refused) => {
            let mut edit = state.edit(key);
            edit.framework_mut().calls.undo_own_revive(was_suppressed);
            edit.framework_mut().revive_open_roles();
        }
        (Some(InFlightCall::Suppress(roles)), Outcome::Taken) => {
            state.edit(key).framework_mut().calls.note_own_suppress(roles);
        }
        (Some(InFlightCall::Update(registration)), Outcome::Taken) => {
            lifecycle::update(state, key, *registration);
        }
        (Some(InFlightCall::Teardown), Outcome::Taken) => lifecycle::remove(state, key, Departure::TornDown),
        _ => {}
    }
}

/// Taking a role out of `suppressed_roles` ends its filters, as a REVIVE does.
fn note_unsuppressed(edit: &mut Edit<'_>, registration: &Registration) {
    let now = edit.now();
    let framework = edit.framework_mut();
    let roles = framework.calls.suppressed() - &registration.suppressed;
    if !roles.is_empty() {
        framework.note_revive(&roles, now);
    }
}

/// Takes effect before the master answers, since its offers can overtake that answer.
fn revive(edit: &mut Edit<'_>, named: &[Role]) -> Verdict {
    let now = edit.now();
    let framework = edit.framework_mut();
    let roles = framework.info.roles_named(named);
    if roles.is_empty() {
        return Verdict::Forward(Rewrite::default());
    }
    let was_suppressed = framework.calls.suppressed().clone();
    let was_deferred = framework.calls.has_deferred_revive();
    if framework.calls.note_own_revive(&roles, framework.is_enforced(), now) {
        framework.note_revive(&roles, now);
        framework.in_flight = Some(InFlightCall::Revive { was_suppressed });
        return Verdict::Forward(Rewrite::default());
    }
    if !was_deferred {
        edit.decide(Reason::ReviveStorm, "delay a REVIVE that came within a second of the last");
    }
    Verdict::Absorb
}
