//! What becomes of each offer from the master: shown, trimmed, held back, sent back or reclaimed.

mod bounds;
mod dispatch;
mod fit;
mod learn;
mod reclaim;
mod trim;

use std::sync::Arc;

pub(super) use dispatch::dispatch;
pub(super) use learn::{learn_from_accept, learn_from_decline};
pub(super) use reclaim::{expire, reclaim, reclaim_excess};

use super::output::Effect;
use super::state::{Edit, HeldBackOffer};
use super::steering::{self, Steering};
use crate::model::Offer;

/// Holds the offers back for [`dispatch`], and notes what they say of their agents.
pub(super) fn receive(edit: &mut Edit<'_>, steering: &mut Steering, offers: Vec<Arc<Offer>>) {
    let (key, now, policy) = (edit.key(), edit.now(), edit.policy().clone());
    let (mut has_new_agent, mut latency) = (false, None);
    edit.framework_mut().offers.held_back.reserve(offers.len());
    for mut offer in offers {
        if let Some(offer) = Arc::get_mut(&mut offer) {
            edit.agents().intern_id(&mut offer.agent);
        }
        has_new_agent |= edit.agents_mut().note_offered(&offer, &policy);
        latency = latency.max(steering::note_offered(edit, key, &offer.agent));
        let arrival = edit.tick();
        edit.framework_mut().offers.held_back.push(HeldBackOffer { offer, arrival, since: now });
    }
    if let Some(latency) = latency {
        steering.note_latency(latency, now);
    }
    if has_new_agent {
        edit.emit(Effect::SnapshotWanted);
    }
}
