//! Puts right what was metered while the gate could not see a framework's tasks: in an outage of the gate or
//! the master, while its scheduler was away, or because it goes around the gate.

use std::sync::Arc;
use std::time::Instant;

use super::blind_spots::Outage;
use super::calendar::Calendar;
use super::meter::Unseen;
use super::{account_of, correct};
use crate::engine::output::{Effect, Wanted};
use crate::engine::state::{ChargeState, Edit, State};
use crate::model::{
    Allocation, Departure, FrameworkId, FrameworkState, Name, Oversight, Process, Quantities, Resource,
    ResourceTime, Scalar, Snapshot, TaskRun,
};

/// In seconds. A framework that is removed so soon after it has left has missed too little to ask for its tasks.
const NEGLIGIBLE_GAP: f64 = 1.0;
/// In seconds. The gate's idea of when a task began or ended may be so far from its agent's.
const LAUNCH_SLACK: f64 = 5.0;
/// The master itself remembers only 50 by default.
const MOST_DEPARTED: usize = 1000;

/// A snapshot has just corrected the framework's ledger, whose usage was `stale`.
pub(crate) fn settle(edit: &mut Edit<'_>, runs: &[TaskRun], stale: &Quantities) {
    let now = edit.now();
    let meter = &mut edit.framework_mut().meter;
    // It was this snapshot that told the gate of the framework.
    if meter.unseen.as_ref().is_some_and(|unseen| unseen.asked.is_none()) {
        meter.expect_snapshot(now);
    }
    let framework = edit.framework();
    let Some((account, unseen)) = framework.meter.account.clone().zip(framework.meter.unseen.as_ref()) else {
        return;
    };
    let Some((asked, _)) = unseen.asked else { return };
    let usage = framework.ledger.usage().clone();
    let mut beside_tasks = framework.ledger.usage().clone();
    let mut stays_unseen = framework.session().is_none();
    for (_, charge) in framework.ledger.charges().filter(|(process, _)| matches!(process, Process::Task(_))) {
        beside_tasks -= &Resource::sum(charge.resources.iter());
        stays_unseen |= charge.state == ChargeState::Ending;
    }
    beside_tasks.set(&Name::Tasks, Scalar::ZERO);
    let (since, mut error) = error_in(unseen, runs, &beside_tasks, &edit.past_use().calendar);
    error.accrue(&usage, (now - asked).as_secs_f64());
    error.accrue(stale, -(now - asked).as_secs_f64());
    edit.framework_mut().meter.begin_anew(stays_unseen.then(|| Unseen::new(now, 0.0, usage)), now);
    correct(edit, account, since, error);
}

/// A snapshot has not settled the framework's stretch. If its stream is back, one soon should: the master
/// remembers only so many tasks.
pub(crate) fn ask_to_settle(edit: &mut Edit<'_>) {
    if edit.framework().session().is_none() {
        return;
    }
    let unseen = &mut edit.framework_mut().meter.unseen;
    unseen.take_if(|unseen| unseen.is_without_use());
    if unseen.is_some() {
        edit.emit(Effect::SnapshotWanted(Wanted::TasksSometime));
    }
}

/// What the next gate needs to settle the last outage, for the frameworks that this one has yet to meter.
pub(crate) fn still_unmet(state: &State) -> impl Iterator<Item = Allocation> {
    let is_metered =
        |id: &FrameworkId| state.by_id().get(id).is_some_and(|key| state[*key].meter.account.is_some());
    state.blind_spots().outage.iter().flat_map(move |outage| {
        let seconds = outage.seconds + (state.now() - outage.ended).as_secs_f64();
        outage.before.values().filter(move |before| !is_metered(&before.framework)).map(move |before| {
            let mut allocation = before.clone();
            allocation.unchecked.unmetered_seconds += seconds;
            allocation
        })
    })
}

/// The framework is about to be removed.
pub(crate) fn keep_for_settling(edit: &mut Edit<'_>) {
    let now = edit.now();
    let has_room = edit.blind_spots().departed.len() < MOST_DEPARTED;
    let meter = &mut edit.framework_mut().meter;
    meter.expect_snapshot(now);
    let unseen = meter.unseen.take().filter(|unseen| has_room && is_worth_settling(unseen, now));
    if let Some((account, unseen)) = meter.account.clone().zip(unseen) {
        edit.blind_spots_mut().departed.insert(account.framework.clone(), (account, unseen));
    }
}

/// Whether the tasks of a framework that the master has removed would correct its account.
pub(crate) fn is_unsettled(state: &State, id: &FrameworkId, gone: &FrameworkState) -> bool {
    let unseen = state.by_id().get(id).and_then(|key| state[*key].meter.unseen.as_ref());
    unseen.is_some_and(|unseen| is_worth_settling(unseen, state.now()))
        || state.blind_spots().departed.contains_key(id)
        || outage_with(state, gone).is_some()
}

fn is_worth_settling(unseen: &Unseen, now: Instant) -> bool {
    // One that turned up in the last survey has had nothing metered yet.
    (!unseen.is_without_use() || unseen.unmetered > 0.0) && !unseen.is_shorter_than(NEGLIGIBLE_GAP, now)
}

/// The outage before this gate's start, if it is yet to be settled and the framework was there in it.
fn outage_with<'a>(state: &'a State, gone: &FrameworkState) -> Option<&'a Outage> {
    state.blind_spots().outage.as_ref().filter(|outage| {
        let until = state.past_use().calendar.time_at(outage.ended);
        gone.unregistered >= Some(until - outage.seconds) && gone.registered <= Some(until)
    })
}

/// Whether a snapshot has more to say about frameworks that are gone.
pub(crate) fn has_departed(state: &State, snapshot: &Snapshot) -> bool {
    next_departed(state, snapshot).is_some() || snapshot.is_complete() && state.blind_spots().outage.is_some()
}

pub(crate) fn settle_next_departed(state: &mut State, snapshot: &mut Snapshot) {
    if let Some(id) = next_departed(state, snapshot)
        && let Some((account, unseen)) = state.blind_spots_mut().departed.remove(&id)
    {
        let runs = snapshot.completed.remove(&id).map(|gone| gone.runs).unwrap_or_default();
        let (since, error) = error_in(&unseen, &runs, &Quantities::default(), &state.past_use().calendar);
        correct(state, account, since, error);
    } else if let Some((id, gone)) = snapshot.completed.pop_first() {
        settle_stranger(state, id, &gone);
    } else {
        state.blind_spots_mut().outage = None;
    }
}

/// One that the snapshot still lists has gone since it was taken.
fn next_departed(state: &State, snapshot: &Snapshot) -> Option<FrameworkId> {
    state.blind_spots().departed.keys().find(|id| !snapshot.frameworks.contains_key(id)).cloned()
}

/// This gate never met a framework that ran in the outage before it, and ended before its first snapshot.
fn settle_stranger(state: &mut State, id: FrameworkId, gone: &FrameworkState) {
    let Some(outage) = outage_with(state, gone) else { return };
    let before = outage.before.get(&id);
    let oversight = before.map_or(Oversight::Bypassing, |before| before.oversight);
    let mut unseen = state.blind_spots().before_meeting(&id, outage.ended);
    unseen.ask(outage.ended);
    let (since, error) = error_in(&unseen, &gone.runs, &Quantities::default(), &state.past_use().calendar);
    let group = state.policy().settings_for(&gone.info).group_of(&gone.info);
    let account = Arc::new(account_of(&id, &gone.info, &group, oversight));
    state.emit(Effect::AccountOpened(account.clone(), gone.registered.unwrap_or(since)));
    correct(state, account, since, error);
    state.emit(Effect::Departed(id, Departure::Unlisted, gone.unregistered.unwrap_or(since)));
}

/// When the stretch began, and what is to be added to what was metered in it. Tasks count for as long as their
/// updates say. What has no such times is taken to have changed evenly from before to `after`.
fn error_in(
    unseen: &Unseen,
    runs: &[TaskRun],
    after: &Quantities,
    calendar: &Calendar,
) -> (f64, ResourceTime) {
    let since = calendar.time_at(unseen.opened) - unseen.lead_in();
    let Some((asked, metered)) = &unseen.asked else { return (since, ResourceTime::default()) };
    let until = calendar.time_at(*asked);
    let mut used = ResourceTime::default();
    let mut untimed = unseen.before.clone();
    for run in runs.iter().filter(|run| run.ended >= since - LAUNCH_SLACK) {
        let amounts = Resource::sum(run.resources.iter());
        used.accrue(&amounts, (run.ended.min(until) - run.started.max(since)).max(0.0));
        if run.started <= since + LAUNCH_SLACK {
            untimed -= &(amounts + &Quantities::of(Name::Tasks, Scalar::ONE));
        }
    }
    let lasting = after.map(|name, amount| amount.min(unseen.before.get(name)));
    used.accrue(&(untimed.max(&lasting) + after), (until - since) / 2.0);

    // The master has forgotten some tasks, so what it remembers is too little.
    if !untimed.get(&Name::Tasks).is_zero() {
        let live = runs.iter().filter(|run| run.ended > until).flat_map(|run| run.resources.iter());
        let mut guess = metered.clone();
        guess.accrue(&(Resource::sum(live) + after + &unseen.before), unseen.unmetered / 2.0);
        used.raise_to(&guess);
    }
    used.add_scaled(metered, -1.0);
    used.retain(|_, seconds| seconds.abs() >= 1.0e-3);
    (since, used)
}
