//! What becomes of each offer from the master: shown, trimmed, held back, sent back or reclaimed.

mod bounds;
mod contention;
mod dispatch;
mod fit;
mod hold_back;
mod learn;
mod reclaim;
mod trim;
mod views;

use std::sync::Arc;

pub(super) use dispatch::dispatch;
pub(super) use learn::{learn_from_accept, learn_from_decline};
pub(super) use reclaim::{clear_agent, expire, reclaim, reclaim_excess};

use super::output::{Effect, Wanted};
use super::shares::is_offered;
use super::state::{Edit, HeldBackOffer};
use crate::model::Offer;

/// Holds the offers back for [`dispatch`], and notes what they say of their agents.
pub(super) fn receive(edit: &mut Edit<'_>, offers: Vec<Arc<Offer>>) {
    let (now, policy) = (edit.now(), edit.policy().clone());
    let mut has_new_agent = false;
    edit.framework_mut().offers.held_back.reserve(offers.len());
    for mut offer in offers {
        if let Some(offer) = Arc::get_mut(&mut offer) {
            edit.agents().intern_id(&mut offer.agent);
        }
        has_new_agent |= edit.agents_mut().note_offered(&offer, &policy, now);
        let role = edit.framework().role_of(&offer);
        let agent = edit.agents().get(&offer.agent);
        if agent.is_some_and(|agent| !is_offered(edit, edit.framework(), &role, &offer.agent, agent)) {
            edit.framework_mut().declines.entry(&offer.agent, &role, now).is_offered_anyway = true;
        }
        if let Some(last) = edit.framework_mut().declines.get_mut(&offer.agent, &role)
            && offer.resources.total().can_run_a_task()
        {
            last.no_trial_until = now;
        }
        let arrival = edit.tick();
        edit.framework_mut().offers.held_back.push(HeldBackOffer { offer, arrival, since: now });
    }
    if has_new_agent {
        edit.emit(Effect::SnapshotWanted(Wanted::Survey));
    }
}
