//! One pass over the offers that are held back for a framework: within its limits, then within its share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::bounds::Bounds;
use super::fit::{expected_use, merit, sort_by_fit};
use super::hold_back::HoldBack;
use super::outstanding::{HeldBackOffer, ShownOffer};
use super::packer::Packer;
use super::trim::{Trimmed, bound_for, trim};
use crate::engine::ids::Tick;
use crate::engine::output::Effect;
use crate::engine::packing::filters::long_filter;
use crate::engine::reason::Reason;
use crate::engine::shares::{Allowed, Place};
use crate::engine::state::Edit;
use crate::engine::steering::waste::Cause;
use crate::engine::steering::{self, Steering};
use crate::engine::tuning::HOLD_BACK;
use crate::model::{Offer, Quantities, Scalar, View};
use crate::util::text::counted;

pub(crate) fn dispatch(edit: &mut Edit<'_>, steering: &Steering) {
    let is_regrouping = edit.is_regrouping();
    let offers = &mut edit.framework_mut().offers;
    offers.stop_hold_back_timer();
    if is_regrouping || offers.held_back().is_empty() {
        return;
    }
    let mut held_back = offers.take_all_held_back();
    offers.reserve(held_back.len());
    let shown = Vec::with_capacity(held_back.len());
    let packer = Packer::new(edit, steering);
    let mut pass = Pass { edit, steering, packer, shown, trimmed: BTreeMap::new(), withheld: Vec::new() };
    if pass.edit.framework().is_enforced() {
        sort_by_fit(pass.edit, pass.edit.framework(), &mut held_back);
        for held in held_back {
            pass.judge(held);
        }
        pass.hold_or_send_back();
    } else {
        for held in held_back {
            pass.observe(held);
        }
    }
    pass.finish();
}

struct Pass<'r, 's> {
    edit: &'r mut Edit<'s>,
    steering: &'r Steering,
    packer: Option<Packer>,
    /// With their order of arrival.
    shown: Vec<(Tick, View)>,
    /// How many were trimmed, and to how much in all.
    trimmed: BTreeMap<Reason, (usize, Quantities)>,
    withheld: Vec<(HeldBackOffer, Reason)>,
}

/// What an offer was trimmed for.
#[derive(Clone, Copy, PartialEq)]
enum TrimmedFor {
    Limit,
    Rival,
}

impl Pass<'_, '_> {
    /// Shows as much of an offer as is within the framework's limits, and then within its target.
    fn judge(&mut self, held: HeldBackOffer) {
        let capped = match self.bounds(&held.offer).allowed(&held.offer) {
            Ok(capped) => capped,
            Err(reason) => return self.withheld.push((held, reason)),
        };
        if self.bounds(&held.offer).is_cut_by_quota(&held.offer)
            && self.steering.is_in_short_supply(self.edit, self.edit.key(), &held.offer.agent)
        {
            return self.withheld.push((held, Reason::RoleAtQuota));
        }
        if self.packer.as_mut().is_some_and(|packer| packer.withholds(self.edit, self.steering, &held.offer))
        {
            return self.withheld.push((held, Reason::Packing));
        }
        let allowed = self.within_target(&held.offer);
        // Waiting here costs the master nothing, whereas an offer that goes back lies idle until the next run.
        let now = self.edit.now();
        // Newer targets will hardly let a small task break up a large gap, so that goes back at once.
        let is_final = |allowed: &Allowed| allowed.tasks == 0 && allowed.cause == Cause::LargeTasks;
        let is_outdated =
            allowed.as_ref().is_some_and(|allowed| !is_final(allowed)) || self.has_unknown_rival(&held.offer);
        if is_outdated
            && !self.steering.targets().know_of(held.arrival)
            && now < held.since + HOLD_BACK.shortest
        {
            let until = self.steering.next_targets(now).min(held.since + HOLD_BACK.shortest);
            return self.edit.framework_mut().offers.hold_back(held, until);
        }
        let Some(allowed) = allowed else { return self.show_noting_trim(&held, capped, TrimmedFor::Limit) };
        let amounts = held.offer.resources.total();
        if allowed.tasks == 0 {
            if !self.edit.framework().offers.has_shown() {
                self.charge_waste(capped.view.quantities(), &allowed);
            }
            return self.withheld.push((held, Reason::Yielding));
        }
        let rest = amounts.clone() - &(&allowed.task * allowed.tasks);
        if !rest.contains(&allowed.rivals_task) || self.edit.framework().rule.settings.gang {
            return self.show_noting_trim(&held, capped, TrimmedFor::Limit);
        }
        let share = bound_for(self.edit.framework(), amounts, &allowed.task, allowed.tasks);
        match self.bounds(&held.offer).capped(&held.offer, Some(&share)) {
            Ok(trimmed) => {
                self.charge_waste(
                    &(capped.view.quantities().clone() - &(&allowed.task * allowed.tasks)),
                    &allowed,
                );
                self.show_noting_trim(&held, trimmed, TrimmedFor::Rival);
            }
            // A share is rounded up to what the framework has declared to be the least.
            Err(Reason::BelowMinOffer) => self.show_noting_trim(&held, capped, TrimmedFor::Limit),
            Err(reason) => self.withheld.push((held, reason)),
        }
    }

    fn has_unknown_rival(&self, offer: &Offer) -> bool {
        let holder = self.edit.framework().member_for(offer);
        self.edit.newest_claim().is_some_and(|(rival, since)| {
            !self.steering.targets().know_of(since)
                && rival.members().any(|rival| !self.edit.are_equals(rival, holder))
        })
    }

    /// `None` if all of the offer is.
    fn within_target(&self, offer: &Offer) -> Option<Allowed> {
        let framework = self.edit.framework();
        let role = &framework.role_of(offer);
        let place = Place::new(self.edit, framework, role, &offer.agent)?;
        if !offer.resources.total().can_run_a_task() || place.agent.earmarked_for() == Some(framework.key) {
            return None;
        }
        self.steering.allowed(place, offer.resources.supply())
    }

    /// What the framework could have launched on `withheld` lies idle until the next run.
    fn charge_waste(&mut self, withheld: &Quantities, allowed: &Allowed) {
        // Each offer would have taken up the same headroom.
        if allowed.is_about_headroom && self.withheld.iter().any(|(_, reason)| *reason == Reason::Yielding) {
            return;
        }
        let idle = &allowed.task * withheld.count(&allowed.task);
        let part = idle.dominant_fraction(self.edit.groups().total());
        let time = self.steering.time_to_next_run(self.edit.now());
        self.edit.waste_mut().charge(allowed.cause, part, time);
    }

    /// Holds back what may soon be shown after all, and sends the rest back. The framework's own
    /// reservations are shown in any case.
    fn hold_or_send_back(&mut self) {
        let mut returned: BTreeMap<Reason, Vec<HeldBackOffer>> = BTreeMap::new();
        let hold_back = HoldBack::new(self.edit, self.steering, self.edit.framework(), &self.withheld);
        for (held, reason) in std::mem::take(&mut self.withheld) {
            if let Some(until) = hold_back.until(self.edit.framework(), &held, reason) {
                self.edit.framework_mut().offers.hold_back(held, until);
            } else if let Some(own) = self.own_part(&held.offer, reason) {
                self.note_trim(reason, &own.view);
                self.show(&held, own, TrimmedFor::Limit);
            } else {
                returned.entry(reason).or_default().push(held);
            }
        }
        for (reason, offers) in returned {
            // The pause itself is in the log.
            if reason != Reason::Paused {
                self.edit.decide(reason, format_args!("send back {}", counted(offers.len(), "offer")));
            }
            let now = self.edit.now();
            for held in offers {
                let is_wanted_soon = hold_back.was_not_reached(self.edit.framework(), &held, reason);
                let filter =
                    if is_wanted_soon { Duration::ZERO } else { self.filter_for(&held.offer, reason) };
                self.edit.framework_mut().experience.note_sent_back(reason, &held.offer.agent, now);
                steering::send_back(self.edit, self.steering, held.offer, reason, filter);
            }
        }
    }

    fn filter_for(&self, offer: &Offer, reason: Reason) -> Duration {
        let long = match reason {
            Reason::Packing => long_filter(self.edit, self.edit.framework(), &offer.agent),
            _ => None,
        };
        long.unwrap_or(self.steering.yield_filter(self.edit))
    }

    /// Shows the offer as it is, and logs what enforcement would have done.
    fn observe(&mut self, held: HeldBackOffer) {
        let offer = &held.offer;
        match self.bounds(offer).barred(offer).map_or_else(|| self.bounds(offer).capped(offer, None), Err) {
            Ok(capped) if capped.view.is_trimmed() => {
                self.note_trim(self.bounds(offer).limit_in_the_way(offer), &capped.view)
            }
            Ok(_) | Err(Reason::Filtered | Reason::UsageUnknown | Reason::Paused) => {}
            Err(reason) => self.edit.decide(reason, "send back 1 offer"),
        }
        let whole = self.bounds(offer).view(offer, &Quantities::default());
        self.show(&held, whole, TrimmedFor::Limit);
    }

    fn finish(self) {
        let Self { edit, mut shown, trimmed, .. } = self;
        edit.framework_mut().offers.reserve(0);
        for (reason, (count, sum)) in trimmed {
            let now = edit.now();
            edit.framework_mut().experience.note_trimmed(reason, count, now);
            edit.decide(reason, format_args!("trim {} to {sum}", counted(count, "offer")));
        }
        if !shown.is_empty() {
            shown.sort_by_key(|(arrival, _)| *arrival);
            // Most schedulers take offers in their order, so the best fit comes first.
            if edit.framework().is_enforced() && shown.len() > 1 {
                shown.sort_by_cached_key(|(_, view)| merit(edit, edit.framework(), &view.offer));
            }
            let key = edit.key();
            edit.tell(key, |session| {
                Effect::Show(session, shown.into_iter().map(|(_, view)| view).collect())
            });
        }
    }

    fn show_noting_trim(&mut self, held: &HeldBackOffer, trimmed: Trimmed, cause: TrimmedFor) {
        if trimmed.view.is_trimmed() {
            let reason = match cause {
                TrimmedFor::Rival => Reason::Yielding,
                TrimmedFor::Limit => self.bounds(&held.offer).limit_in_the_way(&held.offer),
            };
            self.note_trim(reason, &trimmed.view);
        }
        self.show(held, trimmed, cause);
    }

    fn show(
        &mut self,
        held: &HeldBackOffer,
        Trimmed { view, cost, has_next, .. }: Trimmed,
        cause: TrimmedFor,
    ) {
        let now = self.edit.now();
        let earmarks = self.edit.framework().earmarks.all().len();
        steering::note_shown(self.edit, &held.offer);
        let expected = expected_use(self.edit.framework(), &cost, self.edit.groups().total());
        let framework = self.edit.framework_mut();
        framework.offers.note_shown(now);
        framework.experience.note_shown(now);
        let due = now + framework.contended_hold();
        let role = framework.role_of(&held.offer);
        self.shown.push((held.arrival, view.clone()));
        let is_share = cause == TrimmedFor::Rival;
        self.edit.show(
            ShownOffer {
                view,
                role,
                since: now,
                cost,
                expected,
                is_share,
                has_next_view: has_next,
                is_reported: false,
            },
            due,
        );
        // The headroom that was earmarked is free for the next offer of this pass.
        if self.edit.framework().earmarks.all().len() < earmarks {
            self.edit.catch_up();
        }
    }

    fn note_trim(&mut self, reason: Reason, view: &View) {
        let (count, sum) = self.trimmed.entry(reason).or_default();
        *count += 1;
        *sum += view.quantities();
    }

    /// The framework's own reservations and volumes in an offer that is withheld for `reason`.
    fn own_part(&self, offer: &Arc<Offer>, reason: Reason) -> Option<Trimmed> {
        let holdings = self.bounds(offer).holdings(offer)?;
        // At a limit on cpus, it still needs memory to go with the cpus that it reserved.
        let beside = match reason {
            _ if reason.is_limit() => self.edit.offer_bound(self.edit.framework().member_for(offer)),
            _ => offer.resources.total().map(|_, _| Scalar::ZERO),
        };
        let own = trim(offer, &beside, Some(holdings), None);
        (own.has_own && reason != Reason::Paused && !self.bounds(offer).is_refused(&own.view)).then_some(own)
    }

    fn bounds(&self, offer: &Offer) -> Bounds<'_> {
        Bounds { state: self.edit, framework: self.edit.framework().member_for(offer) }
    }
}
