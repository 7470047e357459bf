//! What the master's quotas let it offer a role, and the least that it offers at all.

use super::projection::{Party, Projection};
use crate::engine::quotas::unmet_guarantees;
use crate::model::{Quantities, Role};

/// A bound on what a party may hold.
pub(super) struct Ceiling {
    pub party: Party,
    pub limits: Quantities,
    pub drawn: Quantities,
    /// The headroom that there is in any case.
    pub least: Quantities,
}

impl Ceiling {
    /// As a bound, once the party holds `relief` less.
    pub(super) fn headroom(&self, relief: &Quantities) -> Quantities {
        let headroom = self.limits.clone() - &(self.drawn.clone() - relief);
        headroom.map(|name, left| left.max(self.least.get(name)))
    }
}

impl Projection<'_> {
    /// The room that the master keeps for others' guarantees comes first, and then the role's own limits.
    pub(super) fn quota_ceilings(&self, role: &Role) -> Vec<Ceiling> {
        let mut ceilings = Vec::from_iter(self.beside_guarantees(role));
        for (position, quota) in self.state.quotas().iter().enumerate() {
            if quota.covers(role) && !quota.limits.is_unbounded() {
                let party = Party::Quota(position);
                let limits = quota.limits.clone();
                ceilings.push(Ceiling {
                    party,
                    limits,
                    drawn: self.held(party),
                    least: Quantities::default(),
                });
            }
        }
        ceilings
    }

    /// The least amounts with `need` in them that the master would offer, going toward `most`.
    pub(super) fn least_offer(&self, role: &Role, need: &Quantities, most: &Quantities) -> Quantities {
        let sizes = self.state.flags().least_sizes(&self.preemptor.info.offer_filters, role);
        let enough =
            sizes.iter().find(|size| need.contains(size)).or(sizes.iter().find(|size| most.contains(size)));
        enough.map_or(need.clone(), |size| need.max(size))
    }

    pub(super) fn is_allocatable(&self, role: &Role, amounts: &Quantities) -> bool {
        self.state.flags().is_allocatable_to(&self.preemptor.info.offer_filters, role, amounts)
    }

    /// What other roles lack of their guarantees must stay free somewhere. The role gets what it lacks itself anyway.
    fn beside_guarantees(&self, role: &Role) -> Option<Ceiling> {
        let mut own = Quantities::default();
        let mut others = Quantities::default();
        for (quota, unmet) in unmet_guarantees(self.state, |position, _| self.held(Party::Quota(position))) {
            let sum = if quota.covers(role) { &mut own } else { &mut others };
            *sum += &unmet;
        }
        let total = self.state.groups().total();
        let kept = others.iter().filter(|(_, amount)| !amount.is_zero());
        let limits: Quantities = kept.map(|(name, _)| (name.clone(), total.get(name))).collect();
        if limits.is_unbounded() {
            return None;
        }
        let drawn = self.held(Party::Cluster) + &others;
        Some(Ceiling { party: Party::Cluster, limits, drawn, least: own })
    }
}
