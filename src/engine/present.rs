//! Decides what becomes of each offer: shown, trimmed, kept waiting or sent back.

mod bounds;
mod fit;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::claims::{Claim, Grounds, Lot};
use super::effect::counted;
use super::shares::Division;
use super::tray::{Shown, Waiting};
use super::trim::{Trimmed, bound_for, trim};
use super::{Effect, Engine, Key, Reason, SessionId, Tick};
use crate::model::{Offer, Quantities, Scalar, View};

/// Offers wait this long for an answer to the ones shown before them, and never longer than the second.
const WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(2);
const MOST_WAITING: usize = 128;

/// One pass over a framework's waiting offers.
#[derive(Default)]
struct Round {
    shown: Vec<(Tick, View)>,
    /// How many were trimmed, and to how much in all.
    trimmed: BTreeMap<Reason, (usize, Quantities)>,
    withheld: Vec<(Waiting, Reason)>,
}

impl Round {
    fn note_trim(&mut self, reason: Reason, view: &View) {
        let (count, sum) = self.trimmed.entry(reason).or_default();
        *count += 1;
        *sum += view.quantities();
    }
}

/// An offer that other frameworks have a claim on.
struct Contest {
    waiting: Waiting,
    amounts: Quantities,
    holder: Claim,
    rivals: Vec<Claim>,
}

impl Engine {
    pub(crate) fn offers(&mut self, session: SessionId, offers: Vec<Arc<Offer>>) {
        let Some(key) = self.current(session) else { return };
        let (mut has_new_agent, mut latency) = (false, None);
        self.frameworks[key].tray.waiting.reserve(offers.len());
        for mut offer in offers {
            if let Some(offer) = Arc::get_mut(&mut offer) {
                self.cluster.share_id(&mut offer.agent);
            }
            has_new_agent |= self.cluster.offered(&offer, &self.policy);
            latency = latency.max(self.summons_answered(key, &offer.agent));
            let waiting = Waiting { offer, arrival: self.tick(), since: self.now };
            self.frameworks[key].tray.waiting.push(waiting);
        }
        latency.into_iter().for_each(|latency| self.budget.measured(latency, self.now));
        if has_new_agent {
            self.effects.push_back(Effect::SnapshotWanted);
        }
        if self.tree.total().is_zero() && !self.cluster.total().is_zero() {
            self.replant(false);
            while self.chores.replant.is_some() {
                self.replant_step();
            }
        }
        self.present(key);
    }

    pub(super) fn present(&mut self, key: Key) {
        if self.is_regrouping() || self.frameworks[key].tray.waiting.is_empty() {
            self.frameworks[key].tray.wait_ends = None;
            return self.refresh(key);
        }
        let mut waiting = std::mem::take(&mut self.frameworks[key].tray.waiting);
        let mut round = Round { shown: Vec::with_capacity(waiting.len()), ..Round::default() };
        self.frameworks[key].tray.make_room(waiting.len());
        if self.frameworks[key].is_enforced() {
            self.sort_by_fit(key, &mut waiting);
            let hungry = self.tree.hungry().to_vec();
            let contests =
                waiting.into_iter().filter_map(|next| self.consider(key, next, &hungry, &mut round));
            let contests = contests.collect();
            self.divide(key, contests, &mut round);
            self.withhold(key, &mut round);
        } else {
            waiting.into_iter().for_each(|next| self.observe(key, next, &mut round));
        }

        self.frameworks[key].tray.make_room(0);

        for (reason, (count, sum)) in round.trimmed {
            self.decide(key, reason, format_args!("trim {} to {sum}", counted(count, "offer")));
        }
        if !round.shown.is_empty() {
            round.shown.sort_by_key(|(arrival, _)| *arrival);
            self.tell(key, |session| {
                Effect::Show(session, round.shown.into_iter().map(|(_, view)| view).collect())
            });
        }
        self.refresh(key);
    }

    fn observe(&mut self, key: Key, waiting: Waiting, round: &mut Round) {
        let offer = &waiting.offer;
        match self.bar(key, offer).map_or_else(|| self.capped(key, offer, None), Err) {
            Ok(capped) if capped.view.is_trimmed() => {
                round.note_trim(self.limit_in_the_way(key, offer), &capped.view);
            }
            Ok(_) | Err(Reason::Filtered | Reason::UsageUnknown | Reason::Paused) => {}
            Err(reason) => self.decide(key, reason, "send back 1 offer"),
        }
        let whole = self.view(key, offer, &Quantities::default());
        self.show(key, &waiting, whole, false, round);
    }

    /// Shows or withholds an offer, unless it must first be divided with rivals.
    fn consider(&mut self, key: Key, waiting: Waiting, hungry: &[Key], round: &mut Round) -> Option<Contest> {
        let capped = match self.allowed(key, &waiting.offer) {
            Ok(capped) => capped,
            Err(reason) => {
                round.withheld.push((waiting, reason));
                return None;
            }
        };
        let (offer, supply) = (&waiting.offer, waiting.offer.resources.supply());
        let lot = Lot { id: &offer.agent, agent: self.cluster.get(&offer.agent)?, supply };
        let mut rivals = self.hungry_claims(hungry, lot, Some(key));
        if rivals.is_empty() && lot.agent.summons.is_none() {
            self.show_noting_trim(key, &waiting, capped, false, round);
            return None;
        }
        let holder = self.holder_claim(key, &self.frameworks[key].role_of(offer), lot);
        // Among silent frameworks the one that has the offer may as well look first.
        let summoned = lot.agent.summons.as_ref().filter(|_| holder.grounds != Grounds::Turn).map(|s| s.key);
        let summoned =
            summoned.filter(|other| *other != key && rivals.iter().all(|rival| rival.key != *other));
        rivals.extend(summoned.and_then(|other| self.claim(other, lot, Grounds::Turn)));
        if rivals.is_empty() {
            self.show_noting_trim(key, &waiting, capped, false, round);
            return None;
        }
        Some(Contest { amounts: supply.total(), waiting, holder, rivals })
    }

    /// Works out the framework's share of all contested offers together, and then gives it that
    /// much on as few agents as possible.
    fn divide(&mut self, key: Key, contests: Vec<Contest>, round: &mut Round) {
        let Some(first) = contests.first() else { return };
        let mut division = Division::new(&self.tree);
        division.is_thrifty = self.budget.is_strained(self.now);
        let mut units: u64 = contests.iter().map(|c| division.deal(&c.amounts, &c.holder, &c.rivals)).sum();
        let is_content = division.is_content(&first.holder);

        for Contest { waiting, amounts, holder, .. } in contests {
            let fits = amounts.within(&self.bound(key)).count(&holder.unit);
            if is_content {
                self.show_within(key, waiting, None, round);
            } else if units == 0 || holder.grounds == Grounds::Holder && holder.is_guess {
                round.withheld.push((waiting, Reason::Yielding));
            } else {
                let is_part = units < fits && !self.frameworks[key].demand.wants_whole;
                let share = is_part.then(|| bound_for(&amounts, &holder.unit, units, holder.is_guess));
                if self.show_within(key, waiting, share, round) {
                    units = units.saturating_sub(fits);
                }
            }
        }
    }

    fn show_within(
        &mut self,
        key: Key,
        waiting: Waiting,
        share: Option<Quantities>,
        round: &mut Round,
    ) -> bool {
        // Earlier offers of this round have changed what the framework holds.
        let verdict = self.allowed(key, &waiting.offer).and_then(|capped| match &share {
            Some(share) => self.capped(key, &waiting.offer, Some(share)),
            None => Ok(capped),
        });
        let is_shown = verdict.is_ok();
        match verdict {
            Ok(trimmed) => self.show_noting_trim(key, &waiting, trimmed, share.is_some(), round),
            Err(reason) => round.withheld.push((waiting, reason)),
        }
        is_shown
    }

    fn show_noting_trim(
        &mut self,
        key: Key,
        waiting: &Waiting,
        trimmed: Trimmed,
        is_share: bool,
        round: &mut Round,
    ) {
        if trimmed.view.is_trimmed() {
            let reason = if is_share { Reason::Yielding } else { self.limit_in_the_way(key, &waiting.offer) };
            round.note_trim(reason, &trimmed.view);
        }
        self.show(key, waiting, trimmed, is_share, round);
    }

    fn show(&mut self, key: Key, waiting: &Waiting, trimmed: Trimmed, is_share: bool, round: &mut Round) {
        let had_room = self.frameworks[key].room.is_some();
        self.arrived(key, &waiting.offer);
        let (Trimmed { view, cost, .. }, framework) = (trimmed, &mut self.frameworks[key]);
        let expected =
            framework.demand.shape().map_or_else(|| cost.clone(), |shape| shape * cost.count(shape));
        let due = self.now
            + framework.conduct.deadline(framework.settings.contended_hold).min(framework.settings.hold);
        round.shown.push((waiting.arrival, view.clone()));
        self.tree.add_shown(framework.node, &cost, &expected);
        framework
            .tray
            .put(Shown { view, since: self.now, cost, expected, is_share, is_reported: false }, due);
        framework.tray.last_shown = Some(self.now);
        framework.record.first_offer.get_or_insert(self.now);
        // The headroom that was kept for it is free for the next offer of this round.
        if had_room && framework.room.is_none() {
            self.refresh(key);
        }
    }

    /// Keeps what may soon be shown after all, and sends the rest back. The framework's own
    /// reservations are shown in any case.
    fn withhold(&mut self, key: Key, round: &mut Round) {
        let mut returned: BTreeMap<Reason, Vec<Arc<Offer>>> = BTreeMap::new();
        self.frameworks[key].tray.wait_ends = None;
        for (waiting, reason) in std::mem::take(&mut round.withheld) {
            if let Some(until) = self.waits_until(key, &waiting, reason) {
                let tray = &mut self.frameworks[key].tray;
                tray.wait_ends = Some(tray.wait_ends.map_or(until, |earlier| earlier.min(until)));
                tray.waiting.push(waiting);
                continue;
            }
            // At a limit on cpus, it still needs memory to go with the cpus that it reserved.
            let beside = match reason {
                Reason::AtLimit | Reason::GroupAtLimit => self.bound(key),
                _ => waiting.offer.resources.total().map(|_, _| Scalar::ZERO),
            };
            let own = self
                .holdings(key, &waiting.offer)
                .map(|held| trim(&waiting.offer, &beside, Some(held), false));
            match own
                .filter(|own| own.has_own && reason != Reason::Paused && !self.is_refused(key, &own.view))
            {
                Some(own) => {
                    round.note_trim(reason, &own.view);
                    self.show(key, &waiting, own, false, round);
                }
                None => returned.entry(reason).or_default().push(waiting.offer),
            }
        }
        for (reason, offers) in returned {
            // The pause itself is in the log.
            if reason != Reason::Paused {
                self.decide(key, reason, format_args!("send back {}", counted(offers.len(), "offer")));
            }
            offers.into_iter().for_each(|offer| self.send_back(key, offer, reason));
        }
    }

    fn waits_until(&self, key: Key, waiting: &Waiting, reason: Reason) -> Option<Instant> {
        let (framework, latest) = (&self.frameworks[key], waiting.since + LONGEST_WAIT);
        let awaits_answer = framework.tray.shown().len() > 0 || framework.flight.is_some();
        let until = match reason {
            Reason::UsageUnknown => return Some(latest).filter(|until| self.now < *until),
            Reason::AtLimit | Reason::GroupAtLimit | Reason::Yielding | Reason::Penalised
                if awaits_answer =>
            {
                latest.min(framework.tray.last_shown? + WAIT)
            }
            _ => return None,
        };
        (self.now < until && framework.tray.waiting.len() < MOST_WAITING).then_some(until)
    }
}
