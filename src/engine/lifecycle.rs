//! Frameworks come and go, and the policy gives each its place.

pub(super) mod commands;
pub(super) mod reload;
pub(super) mod standing;

use std::mem::take;

use super::calls::in_flight::InFlightCall;
use super::demand::Event;
use super::ids::{FrameworkKey, SessionId};
use super::inspect::experience::Experience;
use super::offers::agent_notes::AgentNotes;
use super::offers::inverse::InverseOffers;
use super::output::{Effect, Wanted};
use super::reason::Reason;
use super::state::{Edit, Holdings, State};
use super::steering::attendance::Attendance;
use super::{accounting, offers, preemption};
use crate::model::{Departure, FrameworkId, FrameworkInfo, Registration, StateRecord};

pub(super) fn subscribe(state: &mut State, id: &FrameworkId, registration: Registration) -> SessionId {
    let key = find_or_add(state, id);
    end_session(&mut state.edit(key));
    let now = state.now();
    let since = state.tick();
    let is_new = registration.info.id.is_none();
    // The master fills in the principal that it authenticated, which only a snapshot shows.
    let is_usage_known =
        is_new && (registration.info.principal.is_some() || !state.policy().reads_principals());
    if !is_usage_known || !state.has_snapshot() {
        state.emit(Effect::SnapshotWanted(Wanted::Survey));
    }

    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    framework.standing.connect(since);
    framework.job.note_subscription();
    framework.sync.note_subscription(is_new, is_usage_known);
    // Any other may have had a task end while it was away, however briefly, and that update comes late or never.
    if is_new {
        framework.meter.forget_unseen();
    }
    framework.demand.observe(Event::Asked, now);
    framework.attendance = Attendance::default();
    framework.trials.search.restart(now);
    framework.agent_notes = AgentNotes::default();
    framework.inverse_offers = InverseOffers::default();
    framework.experience = Experience::starting(now);
    register(edit, registration);
    review_after_registration(state, key);
    SessionId { key, since }
}

/// The master has taken an UPDATE_FRAMEWORK.
pub(super) fn update(state: &mut State, key: FrameworkKey, registration: Registration) {
    register(state.edit(key), registration);
    review_after_registration(state, key);
}

pub(super) fn close(state: &mut State, key: FrameworkKey) {
    end_session(&mut state.edit(key));
    state.emit(Effect::SnapshotWanted(Wanted::Survey));
    admit_queued(state);
}

/// The master has torn the framework down at the gate's request.
pub(super) fn note_torn_down(state: &mut State, id: &FrameworkId, departure: Departure) {
    if let Some(key) = state.by_id().get(id) {
        remove(state, *key, departure);
    }
}

/// The master has removed the framework, and its tasks with it.
pub(super) fn remove(state: &mut State, key: FrameworkKey, departure: Departure) {
    end_session(&mut state.edit(key));
    let mut edit = state.edit(key);
    accounting::close_account(&mut edit, departure);
    let framework = edit.framework_mut();
    framework.ledger.release_all(|_, _| true);
    for agent in framework.ledger.agents_with_reservations() {
        framework.ledger.alter_reservations(&agent, |held| held.keep_owned_within(&mut Holdings::default()));
    }
    framework.penalty.forgive();
    let was_paused = framework.standing.is_paused();
    let was_served = framework.sync.was_served();
    framework.standing.resume();
    for task in framework.trials.take_unreported().into_keys() {
        edit.persist(key, StateRecord::HeldTask(task, None));
    }
    if was_paused {
        edit.persist(key, StateRecord::Pause(None));
    }
    if was_served {
        edit.persist(key, StateRecord::Served(None));
    }
    drop(edit);
    // The edit may have stored it once more.
    if was_served {
        state.persist(key, StateRecord::Job(None));
    }
    state.remove(key);
    admit_queued(state);
}

pub(super) fn restore(state: &mut State, id: &FrameworkId, record: &StateRecord) {
    let key = find_or_add(state, id);
    let now = state.now();
    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    match record {
        StateRecord::Strikes(strikes) => framework.penalty.restore(*strikes, now),
        StateRecord::Reservations(agent, owned) => {
            framework.ledger.alter_reservations(agent, |held| owned.iter().for_each(|part| held.own(part)));
        }
        StateRecord::HeldTask(task, Some(agent)) => {
            framework.trials.restore_unreported(task.clone(), agent.clone());
        }
        StateRecord::Job(Some(job)) => {
            framework.sync.note_served();
            framework.job.restore(*job, now);
            if framework.session().is_some() {
                framework.job.note_subscription();
            }
        }
        StateRecord::Lease(_) | StateRecord::Served(_) => framework.sync.note_served(),
        _ => {}
    }
}

pub(super) fn find_or_add(state: &mut State, id: &FrameworkId) -> FrameworkKey {
    if let Some(key) = state.by_id().get(id) {
        return *key;
    }
    let mut edit = state.insert(id);
    apply_rule(&mut edit);
    edit.key()
}

/// Applies the policy anew, since that or the framework's info or presence has changed.
pub(super) fn apply_rule(edit: &mut Edit<'_>) {
    let was_enforced = edit.framework().is_enforced();
    edit.apply_rule();
    accounting::review_account(edit);
    if was_enforced && !edit.framework().is_enforced() && edit.framework().calls.has_steered() {
        edit.framework_mut().revive_open_roles();
        edit.decide(Reason::PolicyChanged, "revive");
    }
}

/// Gives free places in groups to the frameworks that wait for one, in the order of their line.
pub(super) fn admit_queued(state: &mut State) {
    // Before the first snapshot, any place may be taken by a framework that has yet to come back.
    if state.is_regrouping() || !state.has_snapshot() {
        return;
    }
    for key in state.line() {
        if !state[key].ledger.usage().is_zero()
            || state.groups().has_vacancy(state[key].first_member().node())
        {
            state.edit(key).framework_mut().standing.admit();
        }
    }
}

fn register(mut edit: Edit<'_>, registration: Registration) {
    let Registration { info, suppressed, constraints } = registration;
    let changed = edit.tick();
    let framework = edit.framework_mut();
    let principal = info.principal.or(framework.info.principal.take());
    framework.info = FrameworkInfo { id: Some(framework.id.clone()), principal, ..info };
    framework.constraints = constraints;
    framework.sync.note_change(changed);
    framework.calls.set_suppressed(suppressed);
    apply_rule(&mut edit);
}

/// The framework may have left one group for another.
fn review_after_registration(state: &mut State, key: FrameworkKey) {
    admit_queued(state);
    offers::reclaim_excess(state, key, Reason::PolicyChanged);
}

fn end_session(edit: &mut Edit<'_>) {
    preemption::end_session(edit);
    let now = edit.now();
    let changed = edit.tick();
    let framework = edit.framework_mut();
    framework.standing.disconnect();
    framework.meter.begin_unseen(now);
    framework.sync.note_change(changed);
    let in_flight = match framework.in_flight.take() {
        // It may have arrived, so its charges stay until a snapshot says otherwise.
        Some(InFlightCall::Response(response)) => {
            for process in &response.validated.charged {
                framework.ledger.settle(process, changed);
            }
            if response.validated.converts {
                framework.sync.note_conversion(changed);
            }
            response.offers.into_iter().map(|shown| shown.view.offer).collect()
        }
        Some(InFlightCall::Own { declined }) => declined,
        _ => Vec::new(),
    };
    framework.give_up_unused_place();
    let outstanding = take(&mut framework.offers).into_offers();
    let to_decline = take(&mut framework.calls).into_offers();
    edit.note_returned(outstanding.chain(to_decline).chain(in_flight));
}
