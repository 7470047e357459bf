//! Starts and ends the holds that gather room for large tasks. The planner says who gets one.

use std::time::Duration;

use super::earmark::Earmark;
use crate::engine::demand::Event;
use crate::engine::ids::FrameworkKey;
use crate::engine::reason::Reason;
use crate::engine::shares::measure::Fraction;
use crate::engine::shares::{NewHold, Plan};
use crate::engine::state::{Edit, List, State};
use crate::engine::steering::waste::Cause;
use crate::model::{IndexSet, Offer, Quantities};
use crate::util::backoff::TimeRange;

/// However steady the progress, a hold lasts at most this many times `keep_room`.
const HOLD_EXTENSIONS: u32 = 4;
/// An agent on which holds keep failing is tried again at least this often, since its tasks may end.
const LONGEST_HOLD_PAUSE: Duration = Duration::from_secs(3600);

/// `elapsed` is the time since the last round.
pub(crate) fn follow(state: &mut State, plan: &Plan, elapsed: Duration) {
    charge_idle_room(state, plan, elapsed);
    for key in state.listed_keys(List::WithEarmark) {
        note_filled(state, key);
        repay_gain(state, key);
    }
    for hold in &plan.holds {
        let is_free = state.agents().get(&hold.agent).is_some_and(|agent| agent.earmarked_for().is_none());
        if is_free && state.get(hold.key).is_some() {
            begin(&mut state.edit(hold.key), hold);
        }
    }
    for key in &plan.gathering {
        if state.get(*key).is_some_and(|framework| !framework.earmarks.is_gathering_headroom()) {
            state.edit(*key).framework_mut().earmarks.begin_gathering_headroom();
        }
    }
    for key in &plan.stalled {
        if state.get(*key).is_some_and(|framework| framework.earmarks.is_gathering_headroom()) {
            give_up_headroom(&mut state.edit(*key));
        }
    }
}

/// Gives up those on whose agents nothing has ended for `keep_room`, and leaves each such agent alone for ever longer.
pub(crate) fn expire(edit: &mut Edit<'_>) {
    let now = edit.now();
    while let Some(stalled) = edit.framework().earmarks.all().iter().find(|one| one.deadline() <= now) {
        let Earmark { agent, role, lapses_at, .. } = stalled.clone();
        edit.release_earmark(&agent);
        if lapses_at.is_some() {
            edit.decide(Reason::RoomKept, "give up the room, since the master offers it to others");
            continue;
        }
        let pause = pause_after_failure(edit);
        let framework = edit.framework_mut();
        framework.agent_notes.entry(&agent, &role, now).hold_pause.extend(pause, now);
        framework.demand.observe(Event::HoldFailed, now);
        edit.decide(Reason::RoomKept, "give up the room, since the tasks in its way do not end");
    }
}

/// An offer is about to be shown, which ends the hold on its agent if the task fits it.
pub(crate) fn note_shown(edit: &mut Edit<'_>, offer: &Offer) {
    let Some(agent) = edit.agents().get(&offer.agent) else { return };
    let Some((owner, need)) = agent.holds.for_large_task() else { return };
    if agent.gathered_against(edit.framework()).is_some() {
        return;
    }
    let headroom = edit.headroom(edit.framework().member_for(offer));
    if offer.resources.total().within(&headroom).contains(need) {
        edit.edit(owner).release_earmark(&offer.agent);
    }
}

fn charge_idle_room(state: &mut State, plan: &Plan, elapsed: Duration) {
    let tasks = plan.targets.waiting_tasks();
    let mut for_tasks = Quantities::default();
    let mut for_guesses = Quantities::default();
    for owner in state.listed(List::WithEarmark) {
        let idle = if owner.known_task().is_some() { &mut for_tasks } else { &mut for_guesses };
        for earmark in owner.earmarks.all() {
            *idle += &displaced(state, earmark, &tasks).unwrap_or_default();
        }
    }
    for (cause, idle) in
        [(Cause::LargeTasks, &for_tasks), (Cause::Looks, &for_guesses), (Cause::Headroom, &plan.gathered)]
    {
        let part = idle.dominant_fraction(state.groups().total());
        state.waste_mut().charge(cause, part, elapsed);
    }
}

/// The most that one of `tasks` would use of the room that is kept there. The rest would be of no use to anyone.
fn displaced(state: &State, earmark: &Earmark, tasks: &IndexSet<&Quantities>) -> Option<Quantities> {
    let unused = state.agents().get(&earmark.agent)?.unused().total();
    let beside_the_hold = unused.clone() - &earmark.need;
    let kept_out = tasks.iter().map(|task| *task * (unused.count(task) - beside_the_hold.count(task)));
    kept_out.max_by_key(|amounts| Fraction::from(amounts.dominant_fraction(state.groups().total())))
}

fn note_filled(state: &mut State, key: FrameworkKey) {
    let gathering = state[key].earmarks.all().iter().filter(|earmark| earmark.lapses_at.is_none());
    let filled = gathering.filter(|earmark| earmark.is_filled(state));
    let filled = Vec::from_iter(filled.map(|earmark| earmark.agent.clone()));
    let least_wait = state.patience();
    let now = state.now();
    for agent in filled {
        state.edit(key).framework_mut().earmarks.note_filled(&agent, least_wait, now);
    }
}

/// Gathering is no waste where the share that it wins lasts. Where small tasks take it back, nothing is won twice.
fn repay_gain(state: &mut State, key: FrameworkKey) {
    let share = state[key].ledger.usage().dominant_fraction(state.groups().total());
    let highest = state[key].earmarks.highest_share();
    if highest >= Some(share) {
        return;
    }
    state.edit(key).framework_mut().earmarks.note_highest_share(share);
    let worth = state.tuning().worth_of_gain;
    state.waste_mut().repay(Cause::LargeTasks, share - highest.unwrap_or(share), worth);
}

fn begin(edit: &mut Edit<'_>, NewHold { role, agent, need, .. }: &NewHold) {
    let now = edit.now();
    let patience = edit.framework().rule.settings.keep_room;
    let host = edit.agents().get(agent).map(|agent| agent.host.name().escape_debug().to_string());
    edit.add_earmark(Earmark {
        agent: agent.clone(),
        role: role.clone(),
        need: need.clone(),
        size: edit.framework().demand.size(),
        began: now,
        lapses_at: None,
        stalls_at: now + patience,
        ends_at: now + patience * HOLD_EXTENSIONS,
    });
    edit.decide(Reason::RoomKept, format_args!("keep {} until {need} is free", host.unwrap_or_default()));
}

fn give_up_headroom(edit: &mut Edit<'_>) {
    let now = edit.now();
    let pause = pause_after_failure(edit);
    let framework = edit.framework_mut();
    framework.earmarks.give_up_headroom(pause, now);
    framework.demand.observe(Event::HoldFailed, now);
    edit.decide(Reason::RoomKept, "give up the headroom, since the tasks in its way do not end");
}

fn pause_after_failure(edit: &Edit<'_>) -> TimeRange {
    TimeRange {
        shortest: edit.framework().rule.settings.keep_room * HOLD_EXTENSIONS,
        longest: LONGEST_HOLD_PAUSE,
    }
}
