//! Takes back offers that are held too long, or that no longer fit.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::contention::{Contention, contention};
use super::dispatch::dispatch;
use super::learn::learn_from_decline;
use crate::engine::ids::FrameworkKey;
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, Event, Framework, OfferOutcome, Reclaiming, ShownOffer, State};
use crate::engine::steering::Steering;
use crate::engine::tuning::{CONTENTION_RECHECK, LOOK_INTERVAL, RECLAIM_GROWTH, UNCONTENDED_FILTER};
use crate::model::{AgentId, OfferId, Quantities};
use crate::text::counted;

/// What a framework has held past its deadline.
struct Hoard {
    agents: BTreeSet<AgentId>,
    since: Instant,
    /// The strongest in any of them.
    contention: Contention,
    /// Whether a rival wants more after what it got before, or there was no more.
    is_proven: bool,
}

/// Takes back the offers whose deadline has passed, and gives a strike for them.
pub(in crate::engine) fn expire(edit: &mut Edit<'_>, steering: &Steering) {
    if edit.framework().offers.next_expiry.is_none_or(|at| edit.now() < at) {
        return;
    }
    let (hoard, next_expiry) = find_hoard(edit, edit.framework());
    let now = edit.now();
    let offers = &mut edit.framework_mut().offers;
    offers.next_expiry = next_expiry;
    // The rival gets the time to answer what it has been given.
    offers.reclaiming = match hoard.contention {
        Contention::Appetite => {
            let pause = CONTENTION_RECHECK.max(steering.time_to_next_run(now));
            Some(Reclaiming { agents: hoard.agents.len(), not_before: now + pause })
        }
        Contention::Turn => Some(Reclaiming { agents: 0, not_before: now + LOOK_INTERVAL.shortest }),
        Contention::Idle | Contention::None => offers.reclaiming.filter(|last| now < last.not_before),
    };
    if !hoard.agents.is_empty() {
        take_back_hoard(edit, steering, &hoard);
    }
}

/// Takes back the offers that the policy or the framework's usage no longer allows, the newest first.
pub(in crate::engine) fn reclaim_excess(state: &mut State, key: FrameworkKey, reason: Reason) {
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
pub(in crate::engine) fn clear_agent(state: &mut State, steering: &Steering, id: &AgentId) {
    if state.agents().get(id).is_none_or(|agent| agent.idle() == agent.unused()) {
        return;
    }
    let holders = state.frameworks().filter(|holder| holder.is_enforced()).filter_map(|holder| {
        let there = holder.offers.shown().map(|shown| &shown.view.offer).filter(|offer| offer.agent == *id);
        let offers = Vec::from_iter(there.map(|offer| offer.id.clone()));
        let holds_back = holder.offers.held_back.iter().any(|held| held.offer.agent == *id);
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
pub(in crate::engine) fn reclaim(edit: &mut Edit<'_>, ids: &[OfferId], refuse: Duration) -> Vec<ShownOffer> {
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

/// A known hoarder loses all that anybody could use. Any other loses one agent to a rival that waits, and
/// more only as the rival uses them up. Also returns when to look again.
fn find_hoard(state: &State, framework: &Framework) -> (Hoard, Option<Instant>) {
    let (now, hold, contended_hold) = (state.now(), framework.rule.settings.hold, framework.contended_hold());
    let is_known =
        !framework.is_enforced() || framework.penalty.strikes() > 0 && !framework.keeps_offers(now);
    let last = framework.offers.reclaiming;
    let is_paused = last.is_some_and(|last| now < last.not_before);
    let taken_before = last.map_or(0, |last| last.agents);
    let (least, mut allowed) = match (is_known, is_paused) {
        (true, _) => (Contention::Idle, usize::MAX),
        (false, true) => (Contention::Appetite, usize::from(taken_before == 0)),
        (false, false) => (Contention::Turn, (taken_before * RECLAIM_GROWTH).max(1)),
    };

    let mut hoard =
        Hoard { agents: BTreeSet::new(), since: now, contention: Contention::None, is_proven: is_known };
    let mut by_age = Vec::from_iter(
        framework.offers.shown().filter(|shown| !shown.is_reported || framework.is_enforced()),
    );
    by_age.sort_by_key(|shown| shown.since);
    let mut next: Option<Instant> = None;
    for shown in &by_age {
        let (agent, age) = (&shown.view.offer.agent, now - shown.since);
        let is_due = age >= contended_hold && allowed > 0;
        let interest = is_due
            .then(|| contention(state, framework.member_in(&shown.role), agent, &shown.cost))
            .filter(|found| *found >= least);
        if interest.is_some() || age >= hold {
            allowed -= usize::from(hoard.agents.insert(agent.clone()) && interest.is_some());
            hoard.since = hoard.since.min(shown.since);
            hoard.contention = hoard.contention.max(interest.unwrap_or(Contention::None));
            if interest == Some(Contention::Turn) && !is_known {
                allowed = 0;
            }
        } else {
            let due =
                if age < contended_hold { shown.since + contended_hold } else { now + CONTENTION_RECHECK };
            next = next.into_iter().chain([due.min(shown.since + hold)]).min();
        }
    }
    let is_all = by_age.iter().all(|shown| hoard.agents.contains(&shown.view.offer.agent));
    hoard.is_proven |= hoard.contention == Contention::Appetite && (taken_before > 0 || is_all);
    (hoard, next)
}

/// All pieces of an agent go back together, so that the master can merge them.
fn take_back_hoard(edit: &mut Edit<'_>, steering: &Steering, hoard: &Hoard) {
    let (now, is_contended) = (edit.now(), hoard.contention > Contention::None);
    let framework = edit.framework_mut();
    let (mut ids, mut held) = (Vec::new(), Quantities::default());
    for shown in framework.offers.shown_mut().filter(|shown| hoard.agents.contains(&shown.view.offer.agent)) {
        shown.is_reported = true;
        held += shown.view.quantities();
        ids.push(shown.view.offer.id.clone());
    }
    let age = now - hoard.since;
    let mut action =
        format!("take back {} ({held}) held for {:.1}s", counted(ids.len(), "offer"), age.as_secs_f64());
    if framework.is_enforced() {
        if (hoard.is_proven || !is_contended) && !framework.penalty.is_cache(now) {
            framework.penalty.strike(hoard.since, is_contended, now);
            action += &format!("; strike {}", framework.penalty.strikes());
        }
        framework.experience.note_taken_back(ids.len());
        edit.emit(Effect::Held(age));
        let refuse = if is_contended { steering.yield_filter(edit) } else { UNCONTENDED_FILTER };
        for shown in reclaim(edit, &ids, refuse) {
            learn_from_decline(edit, &shown, UNCONTENDED_FILTER);
        }
    }
    edit.decide(Reason::Hoarding, action);
}

fn is_allowed(state: &State, framework: &Framework, shown: &ShownOffer) -> bool {
    let member = framework.member_in(&shown.role);
    let overdraws = state.groups().ceilings(member.node()).any(|node| {
        let drawn = node.load.drawn();
        node.limits.iter().any(|(name, most)| drawn.get(name) > most && !shown.cost.get(name).is_zero())
    });
    let is_only_its_own = shown.cost.is_zero() && framework.paused_until.is_none();
    is_only_its_own
        || !overdraws
            && state.exclusion(member).is_none()
            && shown.cost.is_within(&framework.rule.max_offer)
            && state.agents().get(&shown.view.offer.agent).is_none_or(|agent| agent.admits(member.group()))
}
