//! One pass over the offers that are held back for a framework: within its limits, then within its share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::bounds::Bounds;
use super::contest::{Contest, Verdict};
use super::fit::{expected_use, sort_by_fit};
use super::hold_back::HoldBack;
use super::trim::{Trimmed, bound_for, trim};
use crate::engine::fairness::ClaimKind;
use crate::engine::ids::Tick;
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::engine::state::{Edit, HeldBackOffer, ShownOffer};
use crate::engine::steering::{self, Steering};
use crate::model::{Offer, Quantities, Scalar, View};
use crate::text::counted;

pub(in crate::engine) fn dispatch(edit: &mut Edit<'_>, steering: &Steering) {
    let is_regrouping = edit.is_regrouping();
    let offers = &mut edit.framework_mut().offers;
    offers.hold_back_ends = None;
    offers.undivided = Quantities::default();
    if is_regrouping || offers.held_back.is_empty() {
        return;
    }
    let mut held_back = std::mem::take(&mut offers.held_back);
    offers.reserve(held_back.len());
    let shown = Vec::with_capacity(held_back.len());
    let mut pass = Pass { edit, steering, shown, trimmed: BTreeMap::new(), withheld: Vec::new() };
    if pass.edit.framework().is_enforced() {
        sort_by_fit(pass.edit, pass.edit.framework(), &mut held_back);
        let contests = held_back.into_iter().filter_map(|held| pass.show_unless_contested(held)).collect();
        pass.divide_with_rivals(contests);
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
    /// With their order of arrival, in which the framework gets them.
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
    /// Shows or withholds an offer, unless it must first be divided with rivals.
    fn show_unless_contested(&mut self, held: HeldBackOffer) -> Option<(HeldBackOffer, Contest)> {
        let capped = match self.bounds().allowed(&held.offer) {
            Ok(capped) => capped,
            Err(reason) => {
                self.withheld.push((held, reason));
                return None;
            }
        };
        if let Some(contest) =
            Contest::of(self.steering.fairness(self.edit), self.edit.framework(), &held.offer)
        {
            return Some((held, contest));
        }
        self.show_noting_trim(&held, capped, TrimmedFor::Limit);
        None
    }

    /// This is where an offer is trimmed for a rival. The framework gets its share of all contested offers
    /// together, on as few agents as possible.
    fn divide_with_rivals(&mut self, contests: Vec<(HeldBackOffer, Contest)>) {
        let Some((first, _)) = contests.first() else { return };
        let (fairness, role) =
            (self.steering.fairness(self.edit), self.edit.framework().role_of(&first.offer));
        let Verdict { mut tasks_due, tasks_that_fit, gets_all, ahead_of } =
            Verdict::of(fairness, contests.iter().map(|(_, contest)| contest));
        // The rivals may have offers of their own in the same run.
        let run_ends = self.steering.run_ends(first.since);
        if !gets_all && !fairness.pacing.are_runs_cheap && self.edit.now() < run_ends {
            for (held, contest) in contests {
                self.edit.framework_mut().offers.undivided += &contest.amounts;
                self.edit.framework_mut().offers.hold_back(held, run_ends);
            }
            return;
        }
        if !gets_all {
            self.edit.note_yield(tasks_that_fit - tasks_due);
        }
        if let Some(rival) = ahead_of {
            self.steering.suppress_while_ahead(self.edit, &role, rival.key);
            self.steering.recall(self.edit, &rival);
        }

        for (held, Contest { amounts, holder, .. }) in contests {
            let framework = self.edit.framework();
            let tasks_that_fit = amounts.within(&self.edit.offer_bound(framework)).count(&holder.task);
            if gets_all {
                self.show_within(held, None);
            } else if tasks_due == 0 || holder.kind == ClaimKind::Fallback && holder.is_guess {
                self.withheld.push((held, Reason::Yielding));
            } else {
                let gets_part = tasks_due < tasks_that_fit;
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
        let mut returned: BTreeMap<Reason, Vec<HeldBackOffer>> = BTreeMap::new();
        let hold_back =
            HoldBack::new(self.steering.fairness(self.edit), self.edit.framework(), &self.withheld);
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
                    if is_wanted_soon { Duration::ZERO } else { self.steering.yield_filter(self.edit) };
                self.edit.framework_mut().experience.note_sent_back(reason, &held.offer.agent, now);
                self.steering.send_back(self.edit, held.offer, reason, filter);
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
            let now = edit.now();
            edit.framework_mut().experience.note_trimmed(reason, count, now);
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
        // Earlier offers of this pass have changed what the framework holds.
        let verdict = self.bounds().allowed(&held.offer).and_then(|capped| match &share {
            // A share is rounded up to what the framework has declared to be the least.
            Some(share) => match self.bounds().capped(&held.offer, Some(share)) {
                Err(Reason::BelowMinOffer) => Ok(capped),
                verdict => verdict,
            },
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

    fn show(
        &mut self,
        held: &HeldBackOffer,
        Trimmed { view, cost, has_next, .. }: Trimmed,
        cause: TrimmedFor,
    ) {
        let (now, earmarks) = (self.edit.now(), self.edit.framework().earmarks.all().len());
        steering::note_shown(self.edit, &held.offer);
        let expected = expected_use(self.edit.framework(), &cost, self.edit.groups().total());
        let framework = self.edit.framework_mut();
        framework.offers.last_shown = Some(now);
        framework.experience.first_offer.get_or_insert(now);
        let due = now + framework.contended_hold();
        self.shown.push((held.arrival, view.clone()));
        let is_share = cause == TrimmedFor::Rival;
        self.edit.show(
            ShownOffer {
                view,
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
        let holdings = self.bounds().holdings(offer)?;
        // At a limit on cpus, it still needs memory to go with the cpus that it reserved.
        let beside = match reason {
            _ if reason.is_limit() => self.edit.offer_bound(self.edit.framework()),
            _ => offer.resources.total().map(|_, _| Scalar::ZERO),
        };
        let own = trim(offer, &beside, Some(holdings), None);
        (own.has_own && reason != Reason::Paused && !self.bounds().is_refused(&own.view)).then_some(own)
    }

    fn bounds(&self) -> Bounds<'_> {
        Bounds { state: self.edit, framework: self.edit.framework() }
    }
}
