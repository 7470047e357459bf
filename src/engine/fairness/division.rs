//! Weighted dominant resource fairness down the tree, one task at a time.

use std::collections::BTreeMap;

use super::resources::{Claim, ClaimKind};
use crate::engine::ids::FrameworkKey;
use crate::engine::share::{self, ClaimRank, Holding};
use crate::engine::state::{GroupTree, NodeKey, State};
use crate::engine::tuning::{DEAL_BATCHES, LEAD_REPAID};
use crate::model::{Name, Quantities, Role, Scalar};

/// A trial division of some offers. It remembers what it has dealt, so that a rival who was given
/// one agent has a weaker claim on the next.
pub(in crate::engine) struct Division<'a> {
    groups: &'a GroupTree,
    shareable: Quantities,
    dealt: BTreeMap<NodeKey, Quantities>,
}

/// Whether `rival` wants more, and has yet to make up for the lead that `key` has had.
pub(in crate::engine) fn is_behind(state: &State, rival: FrameworkKey, key: FrameworkKey) -> bool {
    let claim = |key| {
        let framework = state.get(key).filter(|framework| framework.is_candidate())?;
        let (node, task) = (framework.node(), framework.need()?);
        Some(Claim { key, node, role: Role::default(), kind: ClaimKind::Demand, task, is_guess: false })
    };
    let claims = claim(rival).zip(claim(key));
    claims.is_some_and(|(rival, own)| {
        Division::new(state.groups())
            .compare((&rival, 0.5), (&own, 0.5 + state[key].lead(state.now()) * LEAD_REPAID))
    })
}

impl<'a> Division<'a> {
    pub(in crate::engine) fn new(groups: &'a GroupTree) -> Self {
        Self { groups, shareable: groups.shareable(), dealt: BTreeMap::new() }
    }

    /// The best of some claims. Of equal ones the first wins.
    pub(in crate::engine) fn best<'c>(
        &self,
        claims: impl IntoIterator<Item = &'c Claim>,
    ) -> Option<&'c Claim> {
        claims.into_iter().reduce(|best, next| if self.precedes(next, best) { next } else { best })
    }

    /// Compares shares halfway through the next task, which rounds them to the nearest whole task.
    pub(in crate::engine) fn precedes(&self, claim: &Claim, other: &Claim) -> bool {
        self.compare((claim, 0.5), (other, 0.5))
    }

    /// Whether `claim` would still come first after another whole task.
    pub(in crate::engine) fn clearly_precedes(&self, claim: &Claim, other: &Claim) -> bool {
        self.compare((claim, 1.0), (other, 0.0))
    }

    /// Counts `amounts` as the claim's, as far as its tasks fit them.
    pub(in crate::engine) fn assume(&mut self, claim: &Claim, amounts: &Quantities) {
        self.give(claim, self.fits(claim, amounts));
    }

    /// Deals `amounts` out, and returns how many of its tasks the holder gets. With a `lead` it wins close
    /// calls, and may be so many tasks ahead of a rival.
    pub(in crate::engine) fn deal(
        &mut self,
        amounts: &Quantities,
        holder: &Claim,
        rivals: &[Claim],
        lead: impl Fn(&Self, &Claim) -> Option<f64>,
    ) -> u64 {
        let (mut left, mut won) = (amounts.clone(), 0);
        let mut rivals: Vec<&Claim> = rivals.iter().collect();
        while self.fits(holder, &left) > 0 {
            let comes_first = |rival: &&Claim| match lead(self, rival) {
                Some(lead) => self.compare((rival, 1.0), (holder, -lead)),
                None => self.precedes(rival, holder),
            };
            let next = self.best(rivals.iter().copied().filter(comes_first)).unwrap_or(holder);
            let tasks = self.fits(next, &left).min(amounts.count(&next.task).div_ceil(DEAL_BATCHES));
            if tasks == 0 {
                rivals.retain(|claim| claim.key != next.key);
                continue;
            }
            left -= &self.give(next, tasks);
            if next.key == holder.key {
                won += tasks;
            }
        }
        won
    }

    /// Whether the holder got all that its limits allow, so that no rival stood in its way.
    pub(in crate::engine) fn got_all_it_may(&self, holder: &Claim) -> bool {
        let Some(won) = self.dealt.get(&holder.node) else { return false };
        let one_more = won.clone() + &holder.task + &Quantities::of(Name::Tasks, Scalar::ONE);
        !one_more.is_within(&self.groups.headroom(holder.node))
    }

    fn give(&mut self, claim: &Claim, tasks: u64) -> Quantities {
        let batch = &claim.task * tasks + &Quantities::of(Name::Tasks, Scalar::ONE * tasks);
        for node in self.groups.ceiling_keys(claim.node) {
            *self.dealt.entry(node).or_default() += &batch;
        }
        batch
    }

    /// Whether the first claim's framework has the smaller share, which is all that the master goes by.
    pub(in crate::engine) fn is_masters_choice(&self, claim: &Claim, other: &Claim) -> bool {
        let share = |claim: &Claim| share::dominant(&self.held(claim.node), self.groups.total());
        share(claim) < share(other)
    }

    fn fits(&self, claim: &Claim, amounts: &Quantities) -> u64 {
        let mut headroom = Quantities::default();
        for key in
            self.groups.ceiling_keys(claim.node).filter(|key| !self.groups.node(*key).limits.is_unbounded())
        {
            let left = self.groups.node(key).headroom_for(&self.groups.node(claim.node).load);
            headroom.tighten(&self.dealt.get(&key).into_iter().fold(left, |left, dealt| left - dealt));
        }
        amounts.within(&headroom).count(&claim.task).min(headroom.most_tasks().unwrap_or(u64::MAX))
    }

    /// Two claims meet at the highest level where their paths differ.
    fn compare(&self, (first, first_tasks): (&Claim, f64), (second, second_tasks): (&Claim, f64)) -> bool {
        let (one, other) = (self.groups.path(first.node), self.groups.path(second.node));
        let Some(fork) = one.iter().zip(other).position(|(a, b)| a != b) else { return false };
        self.rank(&one[fork..], first, first_tasks) < self.rank(&other[fork..], second, second_tasks)
    }

    /// The rank of the top of `branch`, after `tasks` more of the claim's.
    fn rank(&self, branch: &[NodeKey], claim: &Claim, tasks: f64) -> ClaimRank {
        let guaranteed = branch.iter().filter(|key| !self.groups.node(**key).guarantees.is_unbounded());
        let unmet = guaranteed
            .filter_map(|key| self.groups.node(*key).unmet_guarantee(&self.held(*key), &claim.task));
        let top = self.groups.node(branch[0]);
        let holding = match Holding::share_for(&claim.task, tasks, &self.held(branch[0]), &self.shareable) {
            Some(share) => Holding::WeightedShare(share / top.weight),
            None => Holding::Nothing { last_launch: top.last_launch },
        };
        ClaimRank {
            is_only_holder: claim.kind == ClaimKind::Fallback,
            is_over_budget: branch.iter().any(|key| self.groups.node(*key).over_budget.is_some()),
            guarantee_met: unmet.fold(1.0, f64::min),
            holding,
        }
    }

    fn held(&self, key: NodeKey) -> Quantities {
        self.dealt.get(&key).into_iter().fold(self.groups.node(key).load.held(), |held, dealt| held + dealt)
    }
}
