//! What becomes of each offer from the master: shown, trimmed, held back, sent back or reclaimed.

pub(super) mod agent_notes;
mod bounds;
mod dispatch;
mod fit;
mod hold_back;
pub(super) mod inverse;
mod last_answer;
pub(super) mod outstanding;
mod packer;
mod reclaim;
mod trim;
mod views;

use std::sync::Arc;

pub(super) use dispatch::dispatch;
pub(super) use reclaim::{clear_agent, reclaim, reclaim_excess};

use super::output::{Effect, Wanted};
use super::shares::is_offered;
use super::state::Edit;
use crate::model::Offer;
use outstanding::HeldBackOffer;

/// Holds the offers back for [`dispatch`], and notes what they say of their agents.
pub(super) fn receive(edit: &mut Edit<'_>, offers: Vec<Arc<Offer>>) {
    let now = edit.now();
    let policy = edit.policy().clone();
    let mut has_new_agent = false;
    for mut offer in offers {
        if let Some(offer) = Arc::get_mut(&mut offer) {
            edit.agents().intern_id(&mut offer.agent);
        }
        has_new_agent |= edit.agents_mut().note_offered(&offer, &policy, now);
        let role = edit.framework().role_of(&offer);
        let agent = edit.agents().get(&offer.agent);
        if agent.is_some_and(|agent| !is_offered(edit, edit.framework(), &role, &offer.agent, agent)) {
            edit.framework_mut().agent_notes.entry(&offer.agent, &role, now).is_offered_anyway = true;
        }
        if let Some(last) = edit.framework_mut().agent_notes.get_mut(&offer.agent, &role)
            && offer.resources.total().can_run_a_task()
        {
            last.no_trial_until = now;
        }
        let arrival = edit.tick();
        edit.framework_mut().offers.receive(HeldBackOffer { offer, arrival, since: now });
    }
    if has_new_agent {
        edit.emit(Effect::SnapshotWanted(Wanted::Survey));
    }
}
