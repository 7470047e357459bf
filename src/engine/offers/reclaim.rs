//! Takes offers back from a framework that has been shown them.

use std::time::Duration;

use super::dispatch::dispatch;
use super::outstanding::{OfferOutcome, ShownOffer};
use crate::engine::demand::Event;
use crate::engine::ids::FrameworkKey;
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, Framework, State};
use crate::engine::steering::Steering;
use crate::model::{AgentId, OfferId};
use crate::util::text::counted;

/// Takes back the offers that the policy or the framework's usage no longer allows, the newest first.
pub(crate) fn reclaim_excess(state: &mut State, key: FrameworkKey, reason: Reason) {
    let framework = &state[key];
    if !framework.is_enforced() || !framework.offers.has_shown() || state.is_regrouping() {
        return;
    }
    let mut by_age: Vec<_> =
        framework.offers.shown().map(|shown| (shown.since, shown.view.offer.id.clone())).collect();
    by_age.sort();
    let mut count = 0;
    for (_, id) in by_age.into_iter().rev() {
        if state[key].offers.get(&id).is_some_and(|shown| !is_allowed(state, &state[key], shown)) {
            count += reclaim(&mut state.edit(key), &[id], Duration::ZERO).len();
        }
    }
    if count > 0 {
        let mut edit = state.edit(key);
        let now = edit.now();
        edit.framework_mut().demand.observe(Event::Asked, now);
        edit.decide(reason, format_args!("take back {} that no longer fit", counted(count, "offer")));
    }
}

/// Takes back all that is on offer from an agent, which has been promised to a launch.
pub(crate) fn clear_agent(state: &mut State, steering: &Steering, id: &AgentId) {
    if state.agents().get(id).is_none_or(|agent| agent.idle() == agent.unused()) {
        return;
    }
    let holders = state.frameworks().filter(|holder| holder.is_enforced()).filter_map(|holder| {
        let there = holder.offers.shown().map(|shown| &shown.view.offer).filter(|offer| offer.agent == *id);
        let offers = Vec::from_iter(there.map(|offer| offer.id.clone()));
        let holds_back = holder.offers.held_back().iter().any(|held| held.offer.agent == *id);
        (holds_back || !offers.is_empty()).then_some((holder.key, offers))
    });
    for (key, offers) in Vec::from_iter(holders) {
        let mut edit = state.edit(key);
        if !reclaim(&mut edit, &offers, Duration::ZERO).is_empty() {
            edit.decide(Reason::RoomKept, format_args!("take back {}", counted(offers.len(), "offer")));
        }
        dispatch(&mut edit, steering);
    }
}

/// The framework gets RESCIND, and the master gets DECLINE.
pub(crate) fn reclaim(edit: &mut Edit<'_>, ids: &[OfferId], refuse: Duration) -> Vec<ShownOffer> {
    let key = edit.key();
    let now = edit.now();
    let taken: Vec<ShownOffer> = ids.iter().filter_map(|id| edit.framework_mut().offers.take(id)).collect();
    for offer in taken.iter().map(|shown| &shown.view.offer) {
        let framework = edit.framework_mut();
        framework.offers.retire(offer.id.clone(), OfferOutcome::Reclaimed);
        framework.calls.note_gate_filter(now + refuse);
        framework.calls.decline(offer.clone(), refuse);
        edit.tell(key, |session| Effect::Rescind(session, offer.id.clone()));
    }
    taken
}

fn is_allowed(state: &State, framework: &Framework, shown: &ShownOffer) -> bool {
    let member = framework.member_in(&shown.role);
    let overdraws = state.groups().ceilings(member.node()).any(|node| {
        let drawn = node.load.drawn();
        node.limits.iter().any(|(name, most)| drawn.get(name) > most && !shown.cost.get(name).is_zero())
    });
    let is_only_its_own = shown.cost.is_zero() && !framework.standing.is_paused();
    is_only_its_own
        || !overdraws
            && state.exclusion(member).is_none()
            && shown.cost.is_within(&framework.rule.max_offer)
            && state.agents().get(&shown.view.offer.agent).is_none_or(|agent| agent.admits(member.group()))
}
