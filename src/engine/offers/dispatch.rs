//! One pass over the offers that are held back for a framework: within its limits, then within its share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::bounds::Bounds;
use super::fit::sort_by_fit;
use super::trim::{Trimmed, bound_for, trim};
use crate::engine::fairness::{AgentResources, Claim, ClaimKind, Division};
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, HeldBackOffer, ShownOffer};
use crate::engine::steering::{self, Steering};
use crate::engine::tuning::{HOLD_BACK, MOST_HELD_BACK};
use crate::model::{Offer, Quantities, Scalar, View};
use crate::text::counted;

pub(in crate::engine) fn dispatch(edit: &mut Edit<'_>, steering: &Steering) {
    let is_regrouping = edit.is_regrouping();
    let offers = &mut edit.framework_mut().offers;
    if is_regrouping || offers.held_back.is_empty() {
        offers.hold_back_ends = None;
        return;
    }
    let mut held_back = std::mem::take(&mut offers.held_back);
    offers.reserve(held_back.len());
    let shown = Vec::with_capacity(held_back.len());
    let mut round = Round { edit, steering, shown, trimmed: BTreeMap::new(), withheld: Vec::new() };
    if round.edit.framework().is_enforced() {
        sort_by_fit(round.edit, round.edit.framework(), &mut held_back);
        let candidates = round.edit.groups().candidates().to_vec();
        let contests =
            held_back.into_iter().filter_map(|held| round.show_unless_contested(held, &candidates)).collect();
        round.divide_with_rivals(contests);
        round.hold_or_send_back();
    } else {
        for held in held_back {
            round.observe(held);
        }
    }
    round.finish();
}

struct Round<'r, 's> {
    edit: &'r mut Edit<'s>,
    steering: &'r Steering,
    /// With their order of arrival, in which the framework gets them.
    shown: Vec<(Tick, View)>,
    /// How many were trimmed, and to how much in all.
    trimmed: BTreeMap<Reason, (usize, Quantities)>,
    withheld: Vec<(HeldBackOffer, Reason)>,
}

/// An offer that other frameworks have a claim on.
struct Contest {
    held: HeldBackOffer,
    amounts: Quantities,
    holder: Claim,
    rivals: Vec<Claim>,
}

/// What an offer was trimmed for.
#[derive(Clone, Copy, PartialEq)]
enum TrimmedFor {
    Limit,
    Rival,
}

impl Round<'_, '_> {
    /// Shows or withholds an offer, unless it must first be divided with rivals.
    fn show_unless_contested(&mut self, held: HeldBackOffer, candidates: &[FrameworkKey]) -> Option<Contest> {
        let capped = match self.bounds().allowed(&held.offer) {
            Ok(capped) => capped,
            Err(reason) => {
                self.withheld.push((held, reason));
                return None;
            }
        };
        let (offer, framework) = (&held.offer, self.edit.framework());
        let (agent, supply) = (self.edit.agents().get(&offer.agent)?, offer.resources.supply());
        let resources = AgentResources { id: &offer.agent, agent, supply };
        let fairness = self.steering.fairness(self.edit);
        let mut rivals = fairness.demand_claims(candidates, resources, Some(framework.key));
        if !rivals.is_empty() || agent.reviving().is_some() {
            let holder = fairness.holder_claim(framework, &framework.role_of(offer), resources);
            // Among idle frameworks the one that has the offer may as well have its turn first.
            let revived = agent.reviving().filter(|_| holder.kind != ClaimKind::Turn);
            let revived = revived
                .filter(|other| *other != framework.key && rivals.iter().all(|rival| rival.key != *other));
            rivals.extend(revived.and_then(|other| fairness.claim(other, resources, ClaimKind::Turn)));
            if !rivals.is_empty() {
                return Some(Contest { amounts: supply.total(), held, holder, rivals });
            }
        }
        self.show_noting_trim(&held, capped, TrimmedFor::Limit);
        None
    }

    /// This is where an offer is trimmed for a rival. It works out the framework's share of all
    /// contested offers together, in tasks, and then gives it that much on as few agents as possible.
    fn divide_with_rivals(&mut self, contests: Vec<Contest>) {
        let Some(first) = contests.first() else { return };
        let mut division = Division::new(self.edit.groups());
        division.favours_holder = self.steering.fairness(self.edit).pacing.is_strained;
        let mut tasks_due: u64 = contests
            .iter()
            .map(|contest| division.deal(&contest.amounts, &contest.holder, &contest.rivals))
            .sum();
        let got_all_it_may = division.got_all_it_may(&first.holder);

        for Contest { held, amounts, holder, .. } in contests {
            let framework = self.edit.framework();
            let tasks_that_fit = amounts.within(&self.edit.offer_bound(framework)).count(&holder.task);
            if got_all_it_may {
                self.show_within(held, None);
            } else if tasks_due == 0 || holder.kind == ClaimKind::Holder && holder.is_guess {
                self.withheld.push((held, Reason::Yielding));
            } else {
                let gets_part = tasks_due < tasks_that_fit && !framework.demand.wants_whole_offers;
                let share = gets_part.then(|| bound_for(&amounts, &holder.task, tasks_due, holder.is_guess));
                if self.show_within(held, share) {
                    tasks_due = tasks_due.saturating_sub(tasks_that_fit);
                }
            }
        }
    }

    /// Holds back what may soon be shown after all, and sends the rest back. The framework's own
    /// reservations are shown in any case.
    fn hold_or_send_back(&mut self) {
        let mut returned: BTreeMap<Reason, Vec<Arc<Offer>>> = BTreeMap::new();
        self.edit.framework_mut().offers.hold_back_ends = None;
        for (held, reason) in std::mem::take(&mut self.withheld) {
            if let Some(until) = self.holds_back_until(&held, reason) {
                let offers = &mut self.edit.framework_mut().offers;
                offers.hold_back_ends =
                    Some(offers.hold_back_ends.map_or(until, |earlier| earlier.min(until)));
                offers.held_back.push(held);
            } else if let Some(own) = self.own_part(&held.offer, reason) {
                self.note_trim(reason, &own.view);
                self.show(&held, own, TrimmedFor::Limit);
            } else {
                returned.entry(reason).or_default().push(held.offer);
            }
        }
        for (reason, offers) in returned {
            // The pause itself is in the log.
            if reason != Reason::Paused {
                self.edit.decide(reason, format_args!("send back {}", counted(offers.len(), "offer")));
            }
            for offer in offers {
                self.steering.send_back(self.edit, offer, reason);
            }
        }
    }

    /// Shows the offer as it is, and logs what enforcement would have done.
    fn observe(&mut self, held: HeldBackOffer) {
        let offer = &held.offer;
        match self.bounds().barred(offer).map_or_else(|| self.bounds().capped(offer, None), Err) {
            Ok(capped) if capped.view.is_trimmed() => {
                self.note_trim(self.bounds().limit_in_the_way(offer), &capped.view)
            }
            Ok(_) | Err(Reason::Filtered | Reason::UsageUnknown | Reason::Paused) => {}
            Err(reason) => self.edit.decide(reason, "send back 1 offer"),
        }
        let whole = self.bounds().view(offer, &Quantities::default());
        self.show(&held, whole, TrimmedFor::Limit);
    }

    fn finish(self) {
        let Self { edit, mut shown, trimmed, .. } = self;
        edit.framework_mut().offers.reserve(0);
        for (reason, (count, sum)) in trimmed {
            edit.decide(reason, format_args!("trim {} to {sum}", counted(count, "offer")));
        }
        if !shown.is_empty() {
            shown.sort_by_key(|(arrival, _)| *arrival);
            let key = edit.key();
            edit.tell(key, |session| {
                Effect::Show(session, shown.into_iter().map(|(_, view)| view).collect())
            });
        }
    }

    /// Returns whether it was shown.
    fn show_within(&mut self, held: HeldBackOffer, share: Option<Quantities>) -> bool {
        // Earlier offers of this round have changed what the framework holds.
        let verdict = self.bounds().allowed(&held.offer).and_then(|capped| match &share {
            Some(share) => self.bounds().capped(&held.offer, Some(share)),
            None => Ok(capped),
        });
        let (is_shown, cause) =
            (verdict.is_ok(), if share.is_some() { TrimmedFor::Rival } else { TrimmedFor::Limit });
        match verdict {
            Ok(trimmed) => self.show_noting_trim(&held, trimmed, cause),
            Err(reason) => self.withheld.push((held, reason)),
        }
        is_shown
    }

    fn show_noting_trim(&mut self, held: &HeldBackOffer, trimmed: Trimmed, cause: TrimmedFor) {
        if trimmed.view.is_trimmed() {
            let reason = match cause {
                TrimmedFor::Rival => Reason::Yielding,
                TrimmedFor::Limit => self.bounds().limit_in_the_way(&held.offer),
            };
            self.note_trim(reason, &trimmed.view);
        }
        self.show(held, trimmed, cause);
    }

    fn show(&mut self, held: &HeldBackOffer, Trimmed { view, cost, .. }: Trimmed, cause: TrimmedFor) {
        let (now, had_earmark) = (self.edit.now(), self.edit.framework().earmark().is_some());
        steering::note_shown(self.edit, &held.offer);
        let framework = self.edit.framework_mut();
        framework.offers.last_shown = Some(now);
        framework.stats.first_offer.get_or_insert(now);
        let expected =
            framework.demand.shape().map_or_else(|| cost.clone(), |shape| shape * cost.count(shape));
        let due = now + framework.contended_hold();
        self.shown.push((held.arrival, view.clone()));
        let is_share = cause == TrimmedFor::Rival;
        self.edit.show(ShownOffer { view, since: now, cost, expected, is_share, is_reported: false }, due);
        // The headroom that was earmarked is free for the next offer of this round.
        if had_earmark && self.edit.framework().earmark().is_none() {
            self.edit.catch_up();
        }
    }

    fn note_trim(&mut self, reason: Reason, view: &View) {
        let (count, sum) = self.trimmed.entry(reason).or_default();
        *count += 1;
        *sum += view.quantities();
    }

    fn holds_back_until(&self, held: &HeldBackOffer, reason: Reason) -> Option<Instant> {
        let (framework, now) = (self.edit.framework(), self.edit.now());
        let latest = held.since + HOLD_BACK.longest;
        let awaits_response = framework.offers.has_shown() || framework.in_flight.is_some();
        let until = match reason {
            Reason::UsageUnknown => return Some(latest).filter(|until| now < *until),
            Reason::AtLimit | Reason::GroupAtLimit | Reason::Yielding | Reason::Penalised
                if awaits_response =>
            {
                latest.min(framework.offers.last_shown? + HOLD_BACK.shortest)
            }
            _ => return None,
        };
        (now < until && framework.offers.held_back.len() < MOST_HELD_BACK).then_some(until)
    }

    /// The framework's own reservations and volumes in an offer that is withheld for `reason`.
    fn own_part(&self, offer: &Arc<Offer>, reason: Reason) -> Option<Trimmed> {
        let holdings = self.bounds().holdings(offer)?;
        // At a limit on cpus, it still needs memory to go with the cpus that it reserved.
        let beside = match reason {
            Reason::AtLimit | Reason::GroupAtLimit => self.edit.offer_bound(self.edit.framework()),
            _ => offer.resources.total().map(|_, _| Scalar::ZERO),
        };
        let own = trim(offer, &beside, Some(holdings), false);
        (own.has_own && reason != Reason::Paused && !self.bounds().is_refused(&own.view)).then_some(own)
    }

    fn bounds(&self) -> Bounds<'_> {
        Bounds { state: self.edit, framework: self.edit.framework() }
    }
}
