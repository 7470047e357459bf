//! What holds for one entitlement and role, whichever the agent: the ceilings above the preemptor, and the floors below
//! which nobody is taken.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::due::Due;
use super::projection::{Party, Projection, parties_of};
use super::quotas::Ceiling;
use super::trial::Basis;
use super::victims::Victim;
use crate::engine::state::{Member, NodeKey};
use crate::model::{Name, Quantities, Role};

/// By how much the victims of a plan lower what each party holds.
pub(super) type Relief = BTreeMap<Party, Quantities>;

pub(super) struct Conditions<'a> {
    pub projection: &'a Projection<'a>,
    pub due: &'a Due,
    pub role: &'a Role,
    /// The master's first, and then the gate's.
    pub ceilings: Vec<Ceiling>,
    /// Victims that would only make room under the tightest of those.
    elsewhere: OnceCell<Vec<Victim>>,
}

impl<'a> Conditions<'a> {
    pub(super) fn new(projection: &'a Projection<'a>, due: &'a Due, role: &'a Role) -> Self {
        let groups = projection.state.groups();
        let mut ceilings = projection.quota_ceilings(role);
        for key in groups.ceiling_keys(projection.preemptor.node()) {
            let node = groups.node(key);
            if !node.limits.is_unbounded() {
                let party = Party::Node(key);
                let drawn = projection.held(party)
                    + &node.load.shown
                    + &groups.kept_within(key, projection.preemptor.node());
                ceilings.push(Ceiling {
                    party,
                    limits: node.limits.clone(),
                    drawn,
                    least: Quantities::default(),
                });
            }
        }
        Self { projection, due, role, ceilings, elsewhere: OnceCell::new() }
    }

    pub(super) fn elsewhere(&self) -> &[Victim] {
        self.elsewhere.get_or_init(|| {
            let state = self.projection.state;
            let wanted = self.due.amount.max(&self.projection.preemptor.need().unwrap_or_default());
            let is_tight = |ceiling: &&Ceiling| {
                let is_own =
                    matches!(ceiling.party, Party::Node(key) if !state.groups().node(key).is_group());
                !is_own && !wanted.is_within(&ceiling.headroom(&Quantities::default()))
            };
            let has_spare = |owner: Member<'_>| {
                self.spare_part(&Relief::new(), parties_of(state, owner, owner.roles()), &owner.usage()) > 0.0
            };
            let tightest = self.ceilings.iter().rfind(is_tight);
            tightest
                .map(|ceiling| self.projection.victims_in(ceiling.party, self.due, has_spare))
                .unwrap_or_default()
        })
    }

    /// How much of `amounts` is above the floors of all these parties, from 0 to 1.
    pub(super) fn spare_part(
        &self,
        relief: &Relief,
        parties: impl Iterator<Item = Party>,
        amounts: &Quantities,
    ) -> f64 {
        let part_of = |party: Party| {
            let held =
                || self.projection.surely_held(party) - &relief.get(&party).cloned().unwrap_or_default();
            match party {
                Party::Node(key) if !self.projection.path().contains(&key) => {
                    let held = held();
                    self.above_guarantee(key, &held, amounts).min(self.above_fair_share(key, &held, amounts))
                }
                Party::Quota(position)
                    if !self.role.inherits(&self.projection.state.quotas()[position].role) =>
                {
                    above_any(&self.projection.state.quotas()[position].guarantees, &held(), amounts)
                }
                _ => 1.0,
            }
        };
        parties.map(part_of).fold(1.0, f64::min)
    }

    /// A group may fall below its guarantee in one resource only while it is above it in another that others want.
    /// Otherwise it would be due that room again.
    fn above_guarantee(&self, key: NodeKey, held: &Quantities, amounts: &Quantities) -> f64 {
        let node = self.projection.state.groups().node(key);
        if node.over_budget.is_some() {
            return 1.0;
        }
        let parts = || parts_above(&node.guarantees, held, amounts);
        let least = parts().map(|(_, part)| part).fold(1.0, f64::min);
        let is_contended = |name: &Name| self.projection.unwanted_outside(key).get(name) < amounts.get(name);
        let larger = parts().filter(|(name, part)| *part > least && least < 1.0 && is_contended(name));
        larger.map(|(_, part)| part).fold(least, f64::max)
    }

    fn above_fair_share(&self, key: NodeKey, held: &Quantities, amounts: &Quantities) -> f64 {
        match self.due.entitlement.basis {
            Basis::FairShare => above_any(&self.projection.fair_share(key), held, amounts),
            Basis::Guarantee => 1.0,
        }
    }
}

fn above_any(floor: &Quantities, held: &Quantities, amounts: &Quantities) -> f64 {
    parts_above(floor, held, amounts).map(|(_, part)| part).reduce(f64::max).unwrap_or(1.0)
}

/// For each resource that has a floor, the part of `amounts` that can go before `held` is at it.
fn parts_above<'a>(
    floor: &'a Quantities,
    held: &'a Quantities,
    amounts: &'a Quantities,
) -> impl Iterator<Item = (&'a Name, f64)> {
    let guarded = floor.iter().filter(|(name, least)| !least.is_zero() && !amounts.get(name).is_zero());
    guarded.map(|(name, least)| (name, (held.get(name) - least).fraction_of(amounts.get(name))))
}
