//! An operator steps in.

use std::time::Duration;

use super::standing::Presence;
use crate::engine::demand::Event;
use crate::engine::demand::learn::learn_from_decline;
use crate::engine::input::{AdminCommand, CommandRefused};
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, Framework, State};
use crate::engine::steering::Steering;
use crate::engine::{lifecycle, offers};
use crate::model::{FrameworkId, OfferId, StateRecord};
use crate::policy::units::{NEVER, show_duration};
use crate::util::text::counted;

/// Returns what was done, in the imperative.
pub(crate) fn execute(
    state: &mut State,
    steering: &Steering,
    id: &FrameworkId,
    command: AdminCommand,
) -> Result<String, CommandRefused> {
    let key = *state.by_id().get(id).ok_or(CommandRefused::Unknown)?;
    let now = state.now();
    check(&state[key], command)?;
    Ok(match command {
        AdminCommand::Revive => {
            let mut edit = state.edit(key);
            let framework = edit.framework_mut();
            framework.note_revive(&framework.open_roles().cloned().collect(), now);
            revive_at_once(framework);
            "clear its filters and revive it".into()
        }
        AdminCommand::Reclaim => reclaim_all(&mut state.edit(key), steering),
        AdminCommand::Pause(duration) => {
            pause(state, id, duration);
            match state[key].is_enforced() {
                true => reclaim_all(&mut state.edit(key), steering),
                false => "leave its offers alone while the mode switch is on observe".into(),
            }
        }
        AdminCommand::Resume if !state[key].standing.is_paused() => {
            "leave it as it is, since it is not paused".into()
        }
        AdminCommand::Resume => {
            resume(&mut state.edit(key));
            "end its pause".into()
        }
        AdminCommand::Priority(priority, duration) => {
            state.edit(key).framework_mut().job.order_priority(priority, duration, now);
            let length =
                if duration < NEVER { format!(" for {}", show_duration(duration)) } else { String::new() };
            match priority {
                Some(priority) => format!("give it the priority {priority}{length}"),
                None => format!("give it the priority of its rule, which is {}", state[key].priority()),
            }
        }
        AdminCommand::Forgive => {
            let mut edit = state.edit(key);
            let framework = edit.framework_mut();
            let strikes = framework.penalty.strikes();
            framework.penalty.forgive();
            revive_at_once(framework);
            format!("clear {}", counted(strikes as usize, "strike"))
        }
    })
}

/// Also for a framework that has yet to come back after a restart.
pub(crate) fn pause(state: &mut State, id: &FrameworkId, duration: Duration) {
    let key = lifecycle::find_or_add(state, id);
    let until = state.now() + duration;
    let mut edit = state.edit(key);
    edit.framework_mut().standing.pause(until);
    lifecycle::apply_rule(&mut edit);
    drop(edit);
    lifecycle::admit_queued(state);
}

pub(crate) fn expire_pause(edit: &mut Edit<'_>) {
    if edit.framework().standing.paused_until().is_some_and(|until| until <= edit.now()) {
        edit.decide(Reason::Resumed, "end its pause, whose time is up");
        resume(edit);
    }
}

fn check(framework: &Framework, command: AdminCommand) -> Result<(), CommandRefused> {
    match command {
        AdminCommand::Pause(_) | AdminCommand::Priority(..)
            if framework.standing.presence() == Presence::Bypassing =>
        {
            Err(CommandRefused::Bypassing)
        }
        AdminCommand::Reclaim | AdminCommand::Revive if framework.session().is_none() => {
            Err(CommandRefused::NotSubscribed)
        }
        AdminCommand::Revive if framework.standing.is_paused() => Err(CommandRefused::Paused),
        AdminCommand::Revive if !framework.is_listening() => Err(CommandRefused::Suppressed),
        _ => Ok(()),
    }
}

fn resume(edit: &mut Edit<'_>) {
    let key = edit.key();
    edit.framework_mut().standing.resume();
    let now = edit.now();
    edit.framework_mut().demand.observe(Event::Asked, now);
    edit.persist(key, StateRecord::Pause(None));
    lifecycle::apply_rule(edit);
    // It may have joined the queue of its group.
    edit.catch_up();
    lifecycle::admit_queued(edit);
    revive_at_once(edit.framework_mut());
}

/// An operator's revive does not wait for the budget.
fn revive_at_once(framework: &mut Framework) {
    if framework.is_listening() {
        framework.revive_open_roles();
    }
}

/// Costs no strike. The filter lets others have the offers first.
fn reclaim_all(edit: &mut Edit<'_>, steering: &Steering) -> String {
    let ids: Vec<OfferId> =
        edit.framework().offers.shown().map(|shown| shown.view.offer.id.clone()).collect();
    let refuse = steering.yield_filter(edit);
    let is_paused = edit.framework().standing.is_paused();
    let taken = offers::reclaim(edit, &ids, refuse);
    if !is_paused {
        for shown in &taken {
            learn_from_decline(edit, shown, refuse);
        }
    }
    edit.request_round();
    format!("take back {}", counted(ids.len(), "offer"))
}
