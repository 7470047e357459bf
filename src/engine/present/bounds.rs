//! How much of an offer a framework may see, before any question of shares.

use std::sync::Arc;

use crate::engine::holdings::Holdings;
use crate::engine::trim::{Trimmed, trim};
use crate::engine::{Engine, Key, Reason};
use crate::model::{Offer, Quantities, View};

impl Engine {
    /// The most that the framework may see of this offer whatever its share, or why it may see none.
    pub(super) fn allowed(&self, key: Key, offer: &Arc<Offer>) -> Result<Trimmed, Reason> {
        let (framework, offered) = (&self.frameworks[key], offer.resources.total());
        self.bar(key, offer).map_or(Ok(()), Err)?;
        let kept_for = self.cluster.get(&offer.agent).and_then(|agent| agent.kept_for);
        if kept_for.is_some_and(|kept| kept != key || !self.may_see_room(key, offered)) {
            return Err(Reason::RoomKept);
        }
        if framework.conduct.strikes() > 0
            && self.is_kept_from_hoarder(key, &offer.agent, &offered.within(&self.bound(key)))
        {
            return Err(Reason::Penalised);
        }
        self.capped(key, offer, None)
    }

    /// What in the policy keeps the framework from the offer's agent.
    pub(super) fn bar(&self, key: Key, offer: &Offer) -> Option<Reason> {
        let is_kept =
            self.cluster.get(&offer.agent).is_some_and(|agent| !agent.admits(&self.frameworks[key].group));
        self.exclusion(key).or(is_kept.then_some(Reason::AgentKept))
    }

    /// The offer within the framework's limits and `share`, or why that is not worth showing.
    pub(super) fn capped(
        &self,
        key: Key,
        offer: &Arc<Offer>,
        share: Option<&Quantities>,
    ) -> Result<Trimmed, Reason> {
        let framework = &self.frameworks[key];
        let mut bound = self.bound(key);
        if !framework.has_room_in(&bound) {
            return Err(self.limit_in_the_way(key, offer));
        }
        share.into_iter().for_each(|share| bound.tighten(share));
        let trimmed = self.view(key, offer, &bound);
        let (amounts, offered) = (trimmed.view.quantities(), offer.resources.total());
        let is_sliver = |need: Quantities| offered.contains(&need) && !amounts.contains(&need);
        if self.is_refused(key, &trimmed.view) {
            Err(Reason::Filtered)
        } else if trimmed.has_own {
            Ok(trimmed)
        } else if !amounts.contains(&framework.min_offer) {
            Err(Reason::BelowMinOffer)
        } else if amounts.is_zero() && trimmed.view.is_trimmed()
            || framework.tray.shown().len() > 0 && framework.need().is_some_and(is_sliver)
        {
            Err(self.limit_in_the_way(key, offer))
        } else {
            Ok(trimmed)
        }
    }

    /// The most that one offer may add to the framework's usage.
    pub(super) fn bound(&self, key: Key) -> Quantities {
        let framework = &self.frameworks[key];
        let mut bound = self.tree.headroom(framework.node);
        bound.tighten(&framework.max_offer);
        bound
    }

    pub(super) fn view(&self, key: Key, offer: &Arc<Offer>, bound: &Quantities) -> Trimmed {
        let framework = &self.frameworks[key];
        let passes =
            framework.demand.pass(&offer.agent, &framework.role_of(offer)).map_or(0, |pass| pass.count);
        trim(offer, bound, self.holdings(key, offer), passes % 2 == 1)
    }

    /// What the framework holds on the offer's agent, if that can make part of the offer free for
    /// it. Offers already shown there count as used, so that no credit is given twice.
    pub(super) fn holdings(&self, key: Key, offer: &Offer) -> Option<Holdings> {
        let framework = &self.frameworks[key];
        let held = framework.ledger.holdings(&offer.agent)?;
        let mut held =
            offer.resources.iter().any(|resource| !held.credit(resource).is_zero()).then(|| held.clone())?;
        for shown in framework.tray.shown().filter(|shown| shown.view.offer.agent == offer.agent) {
            held.occupy(&shown.view.resources());
        }
        Some(held)
    }

    /// Whether the framework's own filter covers the view. The master forgets it at each REVIVE.
    pub(super) fn is_refused(&self, key: Key, view: &View) -> bool {
        let framework = &self.frameworks[key];
        let pass = framework.demand.pass(&view.offer.agent, &framework.role_of(&view.offer));
        pass.is_some_and(|pass| pass.extras == view.offer.extras && pass.refuses(view.quantities(), self.now))
    }

    pub(super) fn limit_in_the_way(&self, key: Key, offer: &Offer) -> Reason {
        let framework = &self.frameworks[key];
        let wanted = offer.resources.total().within(&framework.max_offer);
        let (own, all) = (framework.own_headroom(), self.tree.headroom(framework.node));
        if framework.has_room_in(&own) && !framework.has_room_in(&all)
            || wanted.within(&own) != wanted.within(&all)
        {
            Reason::GroupAtLimit
        } else if framework.has_room_in(&own) && wanted.is_within(&own) {
            Reason::MaxOffer
        } else {
            Reason::AtLimit
        }
    }
}
