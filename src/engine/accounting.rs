//! Posts what frameworks have used to their accounts, and to the past use that shares and budgets go by.

pub(super) mod blind_spots;
mod calendar;
pub(super) mod marked;
mod marks;
pub(super) mod meter;
pub(super) mod past_use;
pub(super) mod tally;
pub(super) mod unseen;

use std::sync::Arc;

use super::output::Effect;
use super::state::{Edit, Framework, State};
use crate::model::{
    Account, Checkpoint, Departure, FrameworkId, FrameworkInfo, Name, Oversight, Owner, Payer, Posting,
    ResourceTime, Role, Usage,
};
use crate::policy::GroupPath;
use crate::util::text::bounded;
use blind_spots::Outage;

/// Opens a new account if the framework is no longer who it was. What it has used so far stays with the old one.
pub(super) fn review_account(edit: &mut Edit<'_>) {
    let framework = edit.framework();
    if framework.info.id.is_none() {
        return;
    }
    let account =
        account_of(&framework.id, &framework.info, framework.first_member().group(), oversight_of(framework));
    let role_accounts = role_accounts(framework, &account);
    if framework.meter.account.as_deref() == Some(&account) && framework.meter.role_accounts == role_accounts
    {
        return;
    }
    post(edit);
    let account = Arc::new(account);
    let time = edit.time();
    edit.framework_mut().meter.account = Some(account.clone());
    edit.framework_mut().meter.role_accounts = role_accounts;
    edit.framework_mut().marked.forget_identity();
    edit.emit(Effect::AccountOpened(account, time));
}

/// Posts all that the framework's meter has counted.
pub(super) fn post(edit: &mut Edit<'_>) {
    let Some(account) = edit.framework().meter.account.clone() else { return };
    let now = edit.now();
    let (usage, seconds, portions) = edit.framework_mut().meter.take(now);
    let during = edit.time() - seconds..edit.time();
    book(edit, Posting { account, during, usage, is_correction: false, portions });
}

/// The framework is about to be removed.
pub(super) fn close_account(edit: &mut Edit<'_>, departure: Departure) {
    post(edit);
    unseen::keep_for_settling(edit);
    let departed = Effect::Departed(edit.framework().id.clone(), departure, edit.time());
    edit.emit(departed);
}

/// Carries on from where an earlier gate left off.
pub(super) fn restore(state: &mut State, checkpoint: &Checkpoint) {
    let now = state.now();
    let time = state.time();
    let sharing = state.policy().sharing.clone();
    let past_use = state.past_use_mut();
    let seconds = (time - checkpoint.time).max(0.0);
    past_use.calendar.restore(&checkpoint.periods);
    for balance in &checkpoint.balances {
        past_use.restore(balance, seconds, sharing.half_life, now);
    }
    past_use.calendar.set(now, time, &sharing.time_zone);
    // It comes from a disk that was unusable at the start, and meters have been running since.
    if state.has_snapshot() {
        return;
    }
    let before = checkpoint.allocations.iter().map(|before| (before.framework.clone(), before.clone()));
    state.blind_spots_mut().outage = Some(Outage { ended: now, seconds, before: before.collect() });
    for key in state.keys() {
        let unseen = state.blind_spots().before_meeting(&state[key].id, now);
        state.edit(key).meter_mut().begin_anew(Some(unseen), now);
    }
}

/// Puts right what was posted for a stretch.
fn correct(state: &mut State, account: Arc<Account>, since: f64, allocated: ResourceTime) {
    let usage = Usage { allocated, ..Usage::default() };
    let framework = state.by_id().get(&account.framework).map(|key| &state[*key]);
    let portions = framework.map(|framework| framework.meter.present_portions()).unwrap_or_default();
    book(state, Posting { account, during: since..state.time(), usage, is_correction: true, portions });
}

fn book(state: &mut State, mut posting: Posting) {
    // A launch is counted before the master has checked it, and may name any resource.
    let is_real =
        |name: &Name| !matches!(name, Name::Custom(_)) || state.agents().total().bound(name).is_some();
    posting.usage.allocated.retain(|name, _| is_real(name));
    if posting.usage.is_empty() {
        return;
    }
    let now = state.now();
    let half_life = state.policy().sharing.half_life;
    let seconds = posting.during.end - posting.during.start;
    for part in posting.clone().by_role().into_iter().filter(|part| !part.usage.allocated.is_empty()) {
        for group in part.account.owner.groups() {
            state.past_use_mut().add(
                &Payer::Group(group.into()),
                (&part.usage.allocated, seconds),
                half_life,
                now,
            );
        }
    }
    if half_life.is_some() && !posting.usage.allocated.is_empty() {
        state.past_use_mut().add(&posting.account.job(), (&posting.usage.allocated, seconds), half_life, now);
    }
    state.emit(Effect::Used(posting.into()));
}

fn role_accounts(framework: &Framework, whole: &Account) -> Vec<(Role, Arc<Account>)> {
    if framework.info.roles.len() < 2 {
        return Vec::new();
    }
    let account_in = |role: &Role| {
        let owner = Owner {
            group: framework.member_in(role).group().text(),
            roles: role.text(),
            ..whole.owner.clone()
        };
        (role.clone(), Arc::new(Account { owner, ..whole.clone() }))
    };
    framework.info.roles.iter().map(account_in).collect()
}

fn oversight_of(framework: &Framework) -> Oversight {
    match (framework.sync.was_served(), framework.is_enforced()) {
        (false, _) => Oversight::Bypassing,
        (true, false) => Oversight::Observed,
        (true, true) => Oversight::Enforced,
    }
}

fn account_of(id: &FrameworkId, info: &FrameworkInfo, group: &GroupPath, oversight: Oversight) -> Account {
    let owner = Owner {
        group: group.text(),
        user: info.user.clone(),
        principal: info.principal.clone().unwrap_or_default(),
        roles: bounded(&Vec::from_iter(info.roles.iter().map(|role| role.text())).join(",")),
        oversight,
    };
    Account { framework: id.clone(), name: info.name.clone(), owner }
}
