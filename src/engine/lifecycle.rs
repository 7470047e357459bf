//! Frameworks come and go, and the policy gives each its place.

use std::mem::take;

use super::ids::{FrameworkKey, SessionId};
use super::output::{Effect, Wanted};
use super::reason::Reason;
use super::state::{
    Attendance, Declines, Edit, Event, Experience, Holdings, InFlightCall, InverseOffers, Presence, State,
};
use super::{accounting, offers, preemption};
use crate::model::{Departure, FrameworkId, FrameworkInfo, Registration, StateRecord};

pub(super) fn subscribe(state: &mut State, id: &FrameworkId, registration: Registration) -> SessionId {
    let key = find_or_add(state, id);
    end_session(&mut state.edit(key));
    let (now, since) = (state.now(), state.tick());
    let is_new = registration.info.id.is_none();
    // The master fills in the principal that it authenticated, which only a snapshot shows.
    let is_usage_known =
        is_new && (registration.info.principal.is_some() || !state.policy().reads_principals());
    if !is_usage_known || !state.has_snapshot() {
        state.emit(Effect::SnapshotWanted(Wanted::Survey));
    }

    let mut edit = state.edit(key);
    let framework = edit.framework_mut();
    framework.presence = Presence::Connected(since);
    framework.sync.was_served = true;
    framework.sync.unlisted_since = None;
    framework.sync.is_new = is_new;
    // However briefly it was away, a task may have ended then, and the update comes late or never.
    framework.meter.unseen.take_if(|_| is_new);
    framework.sync.is_usage_known = is_usage_known;
    framework.demand.observe(Event::Asked, now);
    framework.attendance = Attendance::default();
    framework.trials.search.restart(now);
    framework.declines = Declines::default();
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
    let (was_paused, was_served) = (framework.paused_until.take().is_some(), framework.sync.was_served);
    for task in take(&mut framework.trials.unreported).into_keys() {
        edit.persist(key, StateRecord::HeldTask(task, None));
    }
    if was_paused {
        edit.persist(key, StateRecord::Pause(None));
    }
    if was_served {
        edit.persist(key, StateRecord::Served(None));
    }
    drop(edit);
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
            _ = framework.trials.unreported.insert(task.clone(), agent.clone())
        }
        StateRecord::Lease(_) | StateRecord::Served(_) => framework.sync.was_served = true,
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
    if was_enforced && !edit.framework().is_enforced() && edit.framework().calls.has_steered {
        edit.framework_mut().revive_open_roles();
        edit.decide(Reason::PolicyChanged, "revive");
    }
}

/// Gives free places in groups to the frameworks that wait for one, in order of arrival.
pub(super) fn admit_queued(state: &mut State) {
    if state.is_regrouping() {
        return;
    }
    for key in Vec::from_iter(state.indexes().admission_queue.values().copied()) {
        if !state[key].ledger.usage().is_zero()
            || state.groups().has_vacancy(state[key].first_member().node())
        {
            state.edit(key).framework_mut().is_admitted = true;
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
    framework.sync.changed = changed;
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
    let (now, changed) = (edit.now(), edit.tick());
    let framework = edit.framework_mut();
    framework.presence = Presence::Away;
    framework.has_backlog = false;
    framework.meter.lose_sight(now);
    framework.sync.changed = changed;
    let in_flight = match framework.in_flight.take() {
        // It may have arrived, so its charges stay until a snapshot says otherwise.
        Some(InFlightCall::Response(response)) => {
            for process in &response.validated.charged {
                framework.ledger.settle(process, changed);
            }
            if response.validated.converts {
                framework.sync.converted = changed;
            }
            response.offers.into_iter().map(|shown| shown.view.offer).collect()
        }
        Some(InFlightCall::Own { declined }) => declined,
        _ => Vec::new(),
    };
    framework.is_admitted &= !framework.ledger.usage().is_zero();
    let outstanding = take(&mut framework.offers).into_offers();
    let to_decline = take(&mut framework.calls).into_offers();
    edit.note_returned(outstanding.chain(to_decline).chain(in_flight));
}
