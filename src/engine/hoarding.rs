//! Takes back offers that are held too long, or that no longer fit.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::claims::{Lot, Rivals};
use super::effect::counted;
use super::tray::{Fate, Shown};
use super::tree::is_exhausted;
use super::{Effect, Engine, Key, Reason};
use crate::model::{AgentId, OfferId, Quantities};

/// How often offers that are past `contended_hold` are checked for a rival.
const RECHECK: Duration = Duration::from_millis(500);
/// The filter on an offer that expired with nobody else wanting it.
const UNCONTENDED_FILTER: Duration = Duration::from_secs(1);

impl Engine {
    pub(super) fn inspect(&mut self, key: Key) {
        let framework = &self.frameworks[key];
        if framework.tray.inspect_at.is_none_or(|at| self.now < at) {
            return;
        }
        let hold = framework.settings.hold;
        let contended_hold = framework.conduct.deadline(framework.settings.contended_hold).min(hold);
        let mut next: Option<Instant> = None;
        let mut overdue = BTreeSet::new();
        let (mut oldest, mut was_contended) = (self.now, false);
        for shown in framework.tray.shown().filter(|shown| !shown.is_reported || framework.is_enforced()) {
            let (agent, age) = (&shown.view.offer.agent, self.now - shown.since);
            let is_contended =
                age >= contended_hold && self.is_contended(key, agent, &shown.cost, Rivals::All);
            if is_contended || age >= hold {
                overdue.insert(agent.clone());
                (oldest, was_contended) = (oldest.min(shown.since), was_contended || is_contended);
            } else {
                let due =
                    if age < contended_hold { shown.since + contended_hold } else { self.now + RECHECK };
                next = next.into_iter().chain([due.min(shown.since + hold)]).min();
            }
        }
        self.frameworks[key].tray.inspect_at = next;
        if !overdue.is_empty() {
            self.punish(key, &overdue, oldest, was_contended);
        }
    }

    /// All pieces of an agent go back together, so that the master can merge them.
    fn punish(&mut self, key: Key, agents: &BTreeSet<AgentId>, oldest: Instant, was_contended: bool) {
        let framework = &mut self.frameworks[key];
        let (mut ids, mut held) = (Vec::new(), Quantities::default());
        for shown in framework.tray.shown_mut().filter(|shown| agents.contains(&shown.view.offer.agent)) {
            shown.is_reported = true;
            held += shown.view.quantities();
            ids.push(shown.view.offer.id.clone());
        }
        let (offers, age) = (counted(ids.len(), "offer"), (self.now - oldest).as_secs_f64());
        let mut action = format!("take back {offers} ({held}) held for {age:.1}s");
        if framework.is_enforced() {
            framework.conduct.strike(oldest, was_contended, self.now);
            action += &format!("; strike {}", framework.conduct.strikes());
            self.effects.push_back(Effect::Held(self.now - oldest));
            let refuse = if was_contended { self.brief_filter() } else { UNCONTENDED_FILTER };
            for shown in self.reclaim(key, &ids, refuse) {
                self.learn_from_pass(key, &shown, UNCONTENDED_FILTER);
            }
        }
        self.decide(key, Reason::Hoarding, action);
    }

    /// Whether `amounts`, not yet shown, is something that a framework with strikes must leave to
    /// others. A scrap is too, since it strands what is freed beside it.
    pub(super) fn is_kept_from_hoarder(&self, key: Key, id: &AgentId, amounts: &Quantities) -> bool {
        let framework = &self.frameworks[key];
        let is_scrap = || !amounts.can_run_a_task() && self.line.iter().any(|(_, other)| *other != key);
        framework.conduct.strikes() > 0 && is_scrap()
            || framework.is_restricted() && self.is_contended(key, id, amounts, Rivals::Hungry)
    }

    /// Whether another framework might use the agent, or waits for the group headroom that `cost` takes up.
    fn is_contended(&self, key: Key, id: &AgentId, cost: &Quantities, rivals: Rivals) -> bool {
        let node = self.frameworks[key].node;
        let own = &self.tree.node(node).load;
        let holds_up_group = self.tree.lineage(node).filter(|node| node.is_group()).any(|group| {
            let left = group.headroom();
            let has_silent_mate = rivals == Rivals::All && group.load.eligible > own.eligible;
            (group.load.hungry > own.hungry || has_silent_mate && is_exhausted(&left))
                && !(cost * 2).is_within(&left)
        });
        holds_up_group
            || self.cluster.get(id).is_some_and(|agent| {
                agent.kept_for.is_some_and(|kept| kept != key)
                    || self.might_be_used(key, Lot { id, agent, supply: &agent.unused() }, rivals)
            })
    }

    /// Takes back the offers that the policy or the framework's usage no longer allows, the newest first.
    pub(super) fn reclaim_excess(&mut self, key: Key, reason: Reason) {
        let framework = &self.frameworks[key];
        if !framework.is_enforced() || framework.tray.shown().len() == 0 || self.is_regrouping() {
            return;
        }
        let mut shown: Vec<_> = framework.tray.shown().map(|s| (s.since, s.view.offer.id.clone())).collect();
        shown.sort();
        let mut count = 0;
        for (_, id) in shown.into_iter().rev() {
            if self.frameworks[key].tray.get(&id).is_some_and(|shown| !self.is_allowed(key, shown)) {
                count += self.reclaim(key, &[id], Duration::ZERO).len();
                self.refresh(key);
            }
        }
        if count > 0 {
            self.frameworks[key].demand.hunger();
            self.decide(
                key,
                reason,
                format_args!("take back {} that no longer fit", counted(count, "offer")),
            );
            self.refresh(key);
        }
    }

    fn is_allowed(&self, key: Key, shown: &Shown) -> bool {
        let framework = &self.frameworks[key];
        let overdraws = self.tree.lineage(framework.node).any(|node| {
            let drawn = |name| node.load.used.get(name) + node.load.shown.get(name);
            node.limits.iter().any(|(name, most)| drawn(name) > most && !shown.cost.get(name).is_zero())
        });
        shown.cost.is_zero() && framework.paused_until.is_none()
            || !overdraws
                && self.exclusion(key).is_none()
                && shown.cost.is_within(&framework.max_offer)
                && self
                    .cluster
                    .get(&shown.view.offer.agent)
                    .is_none_or(|agent| agent.admits(&framework.group))
    }

    pub(super) fn reclaim(&mut self, key: Key, ids: &[OfferId], refuse: Duration) -> Vec<Shown> {
        let framework = &mut self.frameworks[key];
        let taken: Vec<Shown> = ids.iter().filter_map(|id| framework.tray.take(id)).collect();
        for offer in taken.iter().map(|shown| &shown.view.offer) {
            let framework = &mut self.frameworks[key];
            framework.tray.retire(offer.id.clone(), Fate::Reclaimed);
            framework.agenda.decline(offer.clone(), refuse);
            self.tell(key, |session| Effect::Rescind(session, offer.id.clone()));
        }
        taken
    }
}
