//! Decides how long a framework may sit on an offer, and takes back those that are held for longer.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::contention::{Contention, contention};
use super::watch::Reclaiming;
use crate::engine::demand::learn::learn_from_decline;
use crate::engine::offers::reclaim;
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, Framework, State};
use crate::engine::steering::Steering;
use crate::engine::tuning::LOOK_INTERVAL;
use crate::model::{AgentId, Quantities};
use crate::policy::Settings;
use crate::util::text::counted;

/// Each step of taking offers back for a rival takes this many times the agents of the last.
const RECLAIM_GROWTH: usize = 4;
/// How often offers that are past `contended_hold` are checked for a rival, who may come at any time.
const CONTENTION_RECHECK: Duration = Duration::from_millis(500);
/// The filter on an offer that expired with nobody else wanting it. It may as well come back soon.
const UNCONTENDED_FILTER: Duration = Duration::from_secs(1);

/// What a framework has held past its deadline.
struct Hoard {
    agents: BTreeSet<AgentId>,
    since: Instant,
    /// The strongest interest that another framework has in any of those agents.
    contention: Contention,
    /// Whether it has surely kept a rival waiting: one that wants more after what it got before, or that gets all now.
    is_proven: bool,
}

impl Framework {
    /// How long it may hold an offer that another framework might use.
    pub(crate) fn contended_hold(&self) -> Duration {
        let Settings { contended_hold, hold, is_contended_hold_stated, .. } = self.rule.settings;
        hold.min(if is_contended_hold_stated {
            contended_hold
        } else {
            self.penalty.deadline(contended_hold)
        })
    }

    /// Whether it holds offers on purpose, by its rule or its habits.
    pub(crate) fn keeps_offers(&self, now: Instant) -> bool {
        self.rule.settings.is_contended_hold_stated || self.penalty.is_cache(now)
    }
}

/// Takes back the offers whose deadline has passed, and gives a strike for them.
pub(crate) fn expire(edit: &mut Edit<'_>, steering: &Steering) {
    if edit.framework().offers.watch.next_check().is_none_or(|at| edit.now() < at) {
        return;
    }
    let (hoard, next_expiry) = find_hoard(edit, edit.framework());
    let now = edit.now();
    let watch = &mut edit.framework_mut().offers.watch;
    watch.check_at(next_expiry);
    // The rival gets the time to answer what it has been given.
    watch.reclaiming = match hoard.contention {
        Contention::Demand => {
            let pause = CONTENTION_RECHECK.max(steering.time_to_next_run(now));
            Some(Reclaiming { agents: hoard.agents.len(), not_before: now + pause })
        }
        Contention::Turn => Some(Reclaiming { agents: 0, not_before: now + LOOK_INTERVAL.shortest }),
        Contention::Idle | Contention::None => watch.reclaiming.filter(|last| now < last.not_before),
    };
    if !hoard.agents.is_empty() {
        take_back_hoard(edit, steering, &hoard);
    }
}

/// A known hoarder loses all that anybody could use. Any other loses one agent to a rival that waits, and
/// more only as the rival uses them up. Also returns when to look again.
fn find_hoard(state: &State, framework: &Framework) -> (Hoard, Option<Instant>) {
    let now = state.now();
    let hold = framework.rule.settings.hold;
    let contended_hold = framework.contended_hold();
    let is_known =
        !framework.is_enforced() || framework.penalty.strikes() > 0 && !framework.keeps_offers(now);
    let last = framework.offers.watch.reclaiming;
    let is_paused = last.is_some_and(|last| now < last.not_before);
    let taken_before = last.map_or(0, |last| last.agents);
    let (least, mut allowed) = match (is_known, is_paused) {
        (true, _) => (Contention::Idle, usize::MAX),
        (false, true) => (Contention::Demand, usize::from(taken_before == 0)),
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
        let agent = &shown.view.offer.agent;
        let age = now - shown.since;
        let is_due = age >= contended_hold && allowed > 0;
        let interest = is_due
            .then(|| contention(state, framework.member_in(&shown.role), agent, &shown.cost))
            .filter(|found| *found >= least);
        if interest.is_some() || age >= hold {
            let is_new_agent = hoard.agents.insert(agent.clone());
            if is_new_agent && interest.is_some() {
                allowed -= 1;
            }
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
    hoard.is_proven |= hoard.contention == Contention::Demand && (taken_before > 0 || is_all);
    (hoard, next)
}

/// All pieces of an agent go back together, so that the master can merge them.
fn take_back_hoard(edit: &mut Edit<'_>, steering: &Steering, hoard: &Hoard) {
    let now = edit.now();
    let is_contended = hoard.contention > Contention::None;
    let framework = edit.framework_mut();
    let mut ids = Vec::new();
    let mut held = Quantities::default();
    for shown in framework.offers.shown_mut().filter(|shown| hoard.agents.contains(&shown.view.offer.agent)) {
        shown.is_reported = true;
        held += shown.view.quantities();
        ids.push(shown.view.offer.id.clone());
    }
    let had_room =
        framework.offers.shown().any(|shown| shown.is_reported && framework.can_use(shown.view.quantities()));
    framework.marked.note_hoard(had_room);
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
