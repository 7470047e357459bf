//! Weighted dominant resource fairness down the tree, one task at a time.

use std::collections::BTreeMap;

use super::claims::{Claim, Grounds};
use super::tree::{NodeKey, Tree};
use crate::model::{Name, Quantities, Scalar};

/// Tiny tasks are dealt out in this many lots for each offer, not one by one.
const LOTS: u64 = 32;

/// A trial division of some offers. It remembers what it has dealt, so that a rival who was given
/// one agent has a weaker claim on the next.
pub(super) struct Division<'a> {
    tree: &'a Tree,
    shareable: Quantities,
    dealt: BTreeMap<NodeKey, Quantities>,
    /// Whether the holder of an offer wins close calls, each of which would cost a revive.
    pub is_thrifty: bool,
}

/// Lower comes first.
#[derive(PartialEq, PartialOrd)]
struct Rank {
    has_no_grounds: bool,
    guarantee_met: f64,
    /// Whoever holds nothing comes first, so that a large task is not starved by its own size.
    holds_something: bool,
    /// The weighted dominant share, or with nothing held the time of the last launch.
    share: f64,
}

impl<'a> Division<'a> {
    pub(super) fn new(tree: &'a Tree) -> Self {
        Self { tree, shareable: tree.shareable(), dealt: BTreeMap::new(), is_thrifty: false }
    }

    /// The best of some claims. Of equal ones the first wins.
    pub(super) fn best<'c>(&self, claims: impl IntoIterator<Item = &'c Claim>) -> Option<&'c Claim> {
        claims.into_iter().reduce(|best, next| if self.precedes(next, best) { next } else { best })
    }

    /// Compares shares halfway through the next task, which rounds them to the nearest whole task.
    pub(super) fn precedes(&self, claim: &Claim, other: &Claim) -> bool {
        self.compare((claim, 0.5), (other, 0.5))
    }

    /// Whether `claim` would still come first after another whole task.
    pub(super) fn clearly_precedes(&self, claim: &Claim, other: &Claim) -> bool {
        self.compare((claim, 1.0), (other, 0.0))
    }

    /// Deals `amounts` out, and returns how many of its units the holder gets.
    pub(super) fn deal(&mut self, amounts: &Quantities, holder: &Claim, rivals: &[Claim]) -> u64 {
        let (mut left, mut won) = (amounts.clone(), 0);
        let mut contenders: Vec<&Claim> = [holder].into_iter().chain(rivals).collect();
        while self.fits(holder, &left) > 0
            && let Some(next) = self.best(contenders.iter().copied())
        {
            let next = if self.is_thrifty && !self.clearly_precedes(next, holder) { holder } else { next };
            let units = self.fits(next, &left).min(amounts.count(&next.unit).div_ceil(LOTS));
            if units == 0 {
                contenders.retain(|claim| claim.key != next.key);
                continue;
            }
            let lot = &next.unit * units + &Quantities::of(Name::Tasks, Scalar::ONE * units);
            left -= &lot;
            for node in self.tree.path(next.node) {
                *self.dealt.entry(*node).or_default() += &lot;
            }
            won += if next.key == holder.key { units } else { 0 };
        }
        won
    }

    /// Whether the holder got all that its limits allow, so that no rival stood in its way.
    pub(super) fn is_content(&self, holder: &Claim) -> bool {
        let Some(won) = self.dealt.get(&holder.node) else { return false };
        let one_more = won.clone() + &holder.unit + &Quantities::of(Name::Tasks, Scalar::ONE);
        !one_more.is_within(&self.tree.headroom(holder.node))
    }

    fn fits(&self, claim: &Claim, amounts: &Quantities) -> u64 {
        let mut headroom = Quantities::default();
        for key in
            self.tree.path(claim.node).iter().filter(|key| !self.tree.node(**key).limits.is_unbounded())
        {
            let left = self.tree.node(*key).headroom_for(&self.tree.node(claim.node).load);
            headroom.tighten(&self.dealt.get(key).into_iter().fold(left, |left, dealt| left - dealt));
        }
        amounts.within(&headroom).count(&claim.unit).min(headroom.most_tasks().unwrap_or(u64::MAX))
    }

    /// Two claims meet at the highest level where their paths differ.
    fn compare(&self, (first, first_lead): (&Claim, f64), (second, second_lead): (&Claim, f64)) -> bool {
        let (one, other) = (self.tree.path(first.node), self.tree.path(second.node));
        let Some(fork) = one.iter().zip(other).position(|(a, b)| a != b) else { return false };
        self.rank(&one[fork..], first, first_lead) < self.rank(&other[fork..], second, second_lead)
    }

    /// Only the resources that the claim needs count. Otherwise a group that holds all the GPUs
    /// would never get a cpu for its other frameworks.
    fn rank(&self, branch: &[NodeKey], claim: &Claim, lead: f64) -> Rank {
        let guaranteed = branch.iter().filter(|key| !self.tree.node(**key).guarantees.is_unbounded());
        let unmet =
            guaranteed.filter_map(|key| self.tree.node(*key).unmet_guarantee(&self.held(*key), &claim.unit));
        let (top, held) = (self.tree.node(branch[0]), self.held(branch[0]));
        let needed = || claim.unit.iter().filter(|(_, unit)| !unit.is_zero());
        let holds_something = needed().any(|(name, _)| !held.get(name).is_zero());
        let shares = needed().map(|(name, unit)| {
            let whole = self.shareable.get(name);
            held.get(name).fraction_of(whole) + lead * unit.fraction_of(whole)
        });
        Rank {
            has_no_grounds: claim.grounds == Grounds::Holder,
            guarantee_met: unmet.fold(1.0, f64::min),
            holds_something,
            share: if holds_something {
                shares.fold(0.0, f64::max) / top.weight
            } else {
                top.served.0 as f64
            },
        }
    }

    fn held(&self, key: NodeKey) -> Quantities {
        let load = &self.tree.node(key).load;
        self.dealt.get(&key).into_iter().fold(load.used.clone() + &load.expected, |held, dealt| held + dealt)
    }
}
