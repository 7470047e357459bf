//! An offer goes back to the master unseen. That may also show that its holder is in the way.

use std::sync::Arc;
use std::time::Duration;

use super::Steering;
use super::attendance::Service;
use super::listeners::{bar, suppress};
use crate::engine::calls::pending::KeptOut;
use crate::engine::reason::Reason;
use crate::engine::state::Edit;
use crate::model::Offer;

/// Declines it with `filter`, unless the framework's own covers it.
pub(crate) fn send_back(
    edit: &mut Edit<'_>,
    steering: &Steering,
    offer: Arc<Offer>,
    reason: Reason,
    filter: Duration,
) {
    let role = edit.framework().role_of(&offer);
    if was_meant_in_vain(edit, &offer, reason) {
        bar(edit, &offer.agent, &role);
    }
    let kept_out = why_to_keep_out(edit, steering, &offer, reason);
    if kept_out == Some(KeptOut::Crowding) || was_revived_in_vain(edit, &offer) {
        steering.charge_lost_run(edit, &offer, edit.now());
    }
    if let Some(why) = kept_out {
        suppress(edit, &role, why, &steering.runs);
    }
    if offer.resources.total().can_run_a_task() {
        edit.framework_mut().attendance.note(Service::Wasted);
    }
    decline(edit, offer, reason, filter);
}

/// Whether the room was meant for a framework that cannot be shown it. Reviving it again for that would spin.
fn was_meant_in_vain(edit: &Edit<'_>, offer: &Offer, reason: Reason) -> bool {
    let is_meant = edit.agents().get(&offer.agent).and_then(|agent| agent.meant_for()) == Some(edit.key());
    let is_about_this_offer = matches!(reason, Reason::Filtered | Reason::BelowMinOffer | Reason::Penalised);
    if !is_meant || !is_about_this_offer {
        return false;
    }
    let framework = edit.framework().member_for(offer);
    // Room may be meant for it before the tasks have ended that take up its headroom.
    let amounts = offer.resources.total().within(&edit.headroom(framework));
    amounts.can_run_a_task() && framework.can_use(&amounts)
}

/// Whether the gate has revived a framework that has launched nothing since, and has no headroom either.
fn was_revived_in_vain(edit: &Edit<'_>, offer: &Offer) -> bool {
    let framework = edit.framework().member_for(offer);
    framework.calls.revived_at().is_some_and(|at| !framework.demand.has_launched_since(at))
        && !framework.has_room_in(&edit.groups().lasting_headroom(framework.node()))
}

fn why_to_keep_out(edit: &Edit<'_>, steering: &Steering, offer: &Offer, reason: Reason) -> Option<KeptOut> {
    match reason {
        Reason::Yielding => Some(KeptOut::Yielding),
        Reason::RoleAtQuota => Some(KeptOut::Crowding),
        Reason::Paused | Reason::Queued | Reason::UsageUnknown | Reason::OverBudget | Reason::Hoarding => {
            Some(KeptOut::InTheWay)
        }
        _ if reason.is_limit() => at_limit(edit, steering, offer),
        _ => None,
    }
}

fn at_limit(edit: &Edit<'_>, steering: &Steering, offer: &Offer) -> Option<KeptOut> {
    let framework = edit.framework().member_for(offer);
    let may_soon_have_headroom = framework.offers.has_shown() || edit.awaits_headroom(framework);
    let has_use_for_next_run = framework.demand.ends_within(steering.pace(), edit.now()) >= 1.0;
    if may_soon_have_headroom || has_use_for_next_run {
        return None;
    }
    if offer.resources.total().can_run_a_task() && steering.is_in_short_supply(edit, edit.key(), &offer.agent)
    {
        return Some(KeptOut::Crowding);
    }
    // With a task about to end it would miss a run.
    (!framework.is_churning(edit.now())).then_some(KeptOut::InTheWay)
}

fn decline(edit: &mut Edit<'_>, offer: Arc<Offer>, reason: Reason, filter: Duration) {
    let now = edit.now();
    let framework = edit.framework_mut();
    let own = framework.agent_notes.get(&offer.agent, &framework.role_of(&offer)).map(|note| &note.answer);
    match own.filter(|own| reason == Reason::Filtered && own.amounts().contains(offer.resources.total())) {
        Some(own) => framework.calls.decline(offer, own.refused_until().saturating_duration_since(now)),
        None => {
            framework.calls.note_gate_filter(now + filter);
            framework.calls.decline(offer, filter);
        }
    }
}
