//! How much of an offer a framework may see, before any question of shares.

use std::sync::Arc;

use super::trim::Trimmed;
use super::views::next_view;
use crate::engine::hoarding::contention::is_kept_from_hoarder;
use crate::engine::reason::Reason;
use crate::engine::state::{Holdings, Member, State, is_exhausted};
use crate::model::{Name, Offer, Quantities, View};

#[derive(Clone, Copy)]
pub(super) struct Bounds<'a> {
    pub state: &'a State,
    /// As a member of the group that the offer's role has.
    pub framework: Member<'a>,
}

impl Bounds<'_> {
    /// The most that the framework may see of this offer whatever its share, or why it may see none.
    pub(super) fn allowed(self, offer: &Arc<Offer>) -> Result<Trimmed, Reason> {
        let Self { state, framework } = self;
        let offered = offer.resources.total();
        if let Some(reason) = self.barred(offer) {
            return Err(reason);
        }
        if state.agents().get(&offer.agent).is_some_and(|agent| agent.promised_to().is_some())
            && self.relaunch(offer).is_none()
        {
            return Err(Reason::RoomKept);
        }
        if state.is_kept_for_quotas(&offer.agent) {
            return Err(Reason::RoomKept);
        }
        if framework.penalty.strikes() > 0
            && is_kept_from_hoarder(
                state,
                framework,
                &offer.agent,
                &offered.within(&state.offer_bound(framework)),
            )
        {
            return Err(Reason::Penalised);
        }
        self.capped(offer, None)
    }

    /// What in the policy keeps the framework from the offer's agent.
    pub(super) fn barred(self, offer: &Offer) -> Option<Reason> {
        let agent = self.state.agents().get(&offer.agent);
        let is_kept = agent.is_some_and(|agent| !agent.admits(self.framework.group()));
        self.state.exclusion(self.framework).or(is_kept.then_some(Reason::AgentKept))
    }

    /// Whether the master has left out so much for a quota that the rest is of no use. It offers a role that is at its
    /// limit on cpus the memory of agent after agent, which keeps everyone else from those.
    pub(super) fn is_cut_by_quota(self, offer: &Offer) -> bool {
        let role = self.framework.role_of(offer);
        let offered = offer.resources.total();
        let is_left_out = |name: &Name| {
            let agent = self.state.agents().get(&offer.agent);
            agent.is_some_and(|agent| offered.get(name) < agent.unused().usable_by(&role).get(name))
        };
        let mut quotas = self.state.quotas().iter().filter(|quota| quota.covers(&role));
        quotas.any(|quota| quota.limits.iter().any(|(name, _)| is_left_out(name)))
            && !self.framework.can_use(offered)
    }

    /// The offer within the framework's limits and `share`, or why that is not worth showing.
    pub(super) fn capped(self, offer: &Arc<Offer>, share: Option<&Quantities>) -> Result<Trimmed, Reason> {
        let framework = self.framework;
        let mut bound = self.state.offer_bound(framework);
        if !framework.fits_in(&bound)
            || is_exhausted(&bound) && !framework.ledger.has_executor(Some(&offer.agent))
        {
            return Err(self.limit_in_the_way(offer));
        }
        let spare = self.spare(offer);
        if is_exhausted(&spare) {
            return Err(Reason::RoomKept);
        }
        bound.tighten(&spare);
        bound.tighten(&self.relaunch(offer).unwrap_or_default());
        if let Some(share) = share {
            bound.tighten(share);
        }
        let trimmed = self.view(offer, &bound);
        let amounts = trimmed.view.quantities();
        let offered = offer.resources.total();
        let is_too_small = |need: Quantities| offered.contains(&need) && !amounts.contains(&need);
        if self.is_refused(&trimmed.view) {
            Err(Reason::Filtered)
        } else if trimmed.has_own {
            Ok(trimmed)
        } else if !amounts.contains(&framework.rule.min_offer)
            || !framework.info.offer_filters.allow(&framework.role_of(offer), amounts)
        {
            Err(Reason::BelowMinOffer)
        } else if amounts.is_zero() && trimmed.view.is_trimmed()
            || framework.offers.has_shown() && framework.need().is_some_and(is_too_small)
        {
            Err(self.limit_in_the_way(offer))
        } else {
            Ok(trimmed)
        }
    }

    /// The bound that leaves others what is kept for them on the offer's agent.
    fn spare(self, offer: &Offer) -> Quantities {
        let kept = self.state.agents().get(&offer.agent).map(|agent| agent.kept_from(self.framework));
        kept.unwrap_or_default().map(|name, kept| offer.resources.total().get(name) - kept)
    }

    /// The bound on what it may take back of the room that it has lost to a launch in hand.
    fn relaunch(self, offer: &Offer) -> Option<Quantities> {
        let launch = self.state.launch_on(&offer.agent).filter(|launch| launch.relaunches_began.is_some())?;
        let relaunch = launch.relaunches.iter().find(|relaunch| relaunch.owner == self.framework.key)?;
        let mut bound = launch.need.pools.total().map(|name, need| offer.resources.total().get(name) - need);
        bound.tighten(&Quantities::of(Name::Cpus, relaunch.cpus));
        Some(bound).filter(|bound| !is_exhausted(bound))
    }

    pub(super) fn view(self, offer: &Arc<Offer>, bound: &Quantities) -> Trimmed {
        next_view(&self.framework, offer, bound, self.holdings(offer))
    }

    /// What the framework holds on the offer's agent, if that can make part of the offer free for
    /// it. Offers already shown there count as used, so that no credit is given twice.
    pub(super) fn holdings(self, offer: &Offer) -> Option<Holdings> {
        let held = self.framework.ledger.holdings(&offer.agent)?;
        let mut held =
            offer.resources.iter().any(|resource| !held.credit(resource).is_zero()).then(|| held.clone())?;
        for shown in self.framework.offers.shown().filter(|shown| shown.view.offer.agent == offer.agent) {
            held.occupy(&shown.view.resources());
        }
        Some(held)
    }

    /// Whether the framework's own filter covers the view. The master forgets it at each REVIVE.
    pub(super) fn is_refused(self, view: &View) -> bool {
        let note = self.framework.agent_notes.get(&view.offer.agent, &self.framework.role_of(&view.offer));
        note.is_some_and(|note| note.answer.refuses_view(view, self.state.now()))
    }

    pub(super) fn limit_in_the_way(self, offer: &Offer) -> Reason {
        let framework = self.framework;
        let wanted = offer.resources.total().within(&framework.rule.max_offer);
        let own = framework.own_headroom();
        let in_groups = self.state.groups().headroom_in_groups(framework.node());
        let cuts = |wider: &Quantities, narrower: &Quantities| {
            framework.fits_in(wider) && !framework.fits_in(narrower)
                || wanted.within(wider) != wanted.within(narrower)
        };
        let has_user_limits = self.state.groups().user_of(framework.node()).is_some();
        if has_user_limits && cuts(&in_groups, &self.state.headroom(framework)) {
            Reason::UserAtLimit
        } else if cuts(&own, &in_groups) {
            Reason::GroupAtLimit
        } else if framework.fits_in(&own) && wanted.is_within(&own) {
            if wanted.is_within(&self.spare(offer)) && self.relaunch(offer).is_none() {
                Reason::MaxOffer
            } else {
                Reason::RoomKept
            }
        } else {
            Reason::AtLimit
        }
    }
}
