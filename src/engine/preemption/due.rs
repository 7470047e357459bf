//! What a framework is due, by the guarantees and fair shares above it.

use std::time::Duration;

use super::projection::{Party, Projection};
use super::trial::{Basis, Entitlement};
use crate::engine::state::{NodeKey, is_exhausted};
use crate::model::{Name, Quantities, Scalar};
use crate::policy::units::NEVER;

pub(super) struct Due {
    pub entitlement: Entitlement,
    /// How long it must have been due before anything is killed for it.
    pub after: Duration,
    /// What has too little. Victims come from outside it, and from within `scope`.
    pub node: NodeKey,
    pub scope: NodeKey,
    /// As a bound.
    pub amount: Quantities,
    /// What it has too little of. A launch must take some of that.
    pub lacking: Quantities,
}

impl Projection<'_> {
    /// Guarantees first, and the lower in the tree before the higher. Nothing is due beyond a budget.
    pub(super) fn dues(&self) -> Vec<Due> {
        if self.preemptor.over_budget().is_some() {
            return Vec::new();
        }
        let depths = || (1..self.path().len()).rev();
        let guarantees = depths().filter_map(|depth| self.by_guarantee(depth));
        guarantees.chain(depths().filter_map(|depth| self.by_fair_share(depth))).collect()
    }

    /// Of a resource in which the guarantee is met, it may take only what nobody else wants.
    fn by_guarantee(&self, depth: usize) -> Option<Due> {
        let key = self.path()[depth];
        let node = self.state.groups().node(key);
        let after = node.preempt_after?;
        let lacking = node.guarantees.clone() - &self.held(Party::Node(key));
        let task = self.preemptor.need().unwrap_or_else(|| node.guarantees.clone());
        if !lacking.overlaps(&task) {
            return None;
        }
        let mut amount = Quantities::default();
        for (name, _) in node.guarantees.iter().filter(|(_, guaranteed)| !guaranteed.is_zero()) {
            let most = match lacking.get(name) {
                Scalar::ZERO => self.unwanted_outside(key).get(name),
                some => some,
            };
            amount.tighten(&Quantities::of(name.clone(), most));
        }
        let least = self.preemptor.known_task().unwrap_or_default();
        let is_in_reach =
            |(name, most): (&Name, Scalar)| !lacking.get(name).is_zero() || least.get(name) <= most;
        let entitlement = Entitlement { member: self.preemptor.id(), basis: Basis::Guarantee, depth };
        let is_due = amount.iter().all(is_in_reach) && !is_exhausted(&amount);
        is_due.then(|| Due { entitlement, after, node: key, scope: self.path()[0], amount, lacking })
    }

    /// Victims come from as far up as each node on the way has too little too.
    fn by_fair_share(&self, depth: usize) -> Option<Due> {
        let key = self.path()[depth];
        let node = self.state.groups().node(key);
        let own = Some(self.preemptor.rule.settings.share_preempt_after).filter(|after| *after < NEVER);
        let after = if node.is_group() { node.share_preempt_after } else { own }?;
        let mut amount = self.under_fair_share(key)?;
        let mut top = depth;
        while let Some(above) = Some(top - 1).filter(|above| *above > 0)
            && let Some(missing) = self.under_fair_share(self.path()[above])
        {
            amount.tighten(&missing);
            top = above;
        }
        let entitlement = Entitlement { member: self.preemptor.id(), basis: Basis::FairShare, depth };
        Some(Due {
            entitlement,
            after,
            node: key,
            scope: self.path()[top - 1],
            lacking: amount.clone(),
            amount,
        })
    }

    /// By how much, if a task might fit in that. Whether one does, a trial shows.
    fn under_fair_share(&self, key: NodeKey) -> Option<Quantities> {
        let held = self.held(Party::Node(key));
        let is_under = self.is_under_fair_share(key);
        let missing = self.fair_share(key) - &held;
        let least_cpus =
            self.preemptor.need().map_or(Scalar::ONE, |need| need.get(&Name::Cpus).min(Scalar::ONE));
        let least = Quantities::of(Name::Cpus, least_cpus).max(&self.preemptor.rule.min_offer);
        (is_under && missing.can_run_a_task() && missing.contains(&least)).then_some(missing)
    }
}
