//! A framework as a member of a group. If its group has `{role}`, it is a member of one for each of its roles.

use std::collections::BTreeMap;
use std::ops::Deref;

use smallvec::SmallVec;

use super::demand::Wants;
use super::framework::Framework;
use super::node::{Load, NodeKey};
use crate::engine::ids::FrameworkKey;
use crate::model::{Offer, Quantities, Role};
use crate::policy::{GroupPath, WhenSpent};

#[derive(Default)]
pub(in crate::engine) struct Memberships {
    /// In the order of the roles. It is never empty once the framework has its rule.
    list: SmallVec<[Membership; 1]>,
    /// Each role's position in the list.
    positions: BTreeMap<Role, usize>,
}

pub(super) struct Membership {
    pub group: GroupPath,
    pub roles: SmallVec<[Role; 1]>,
    pub node: NodeKey,
    /// Set while a group above it has spent its budget.
    pub over_budget: Option<WhenSpent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::engine) struct MemberId {
    pub key: FrameworkKey,
    position: usize,
}

/// It lends the whole framework too.
#[derive(Clone, Copy)]
pub(in crate::engine) struct Member<'a> {
    framework: &'a Framework,
    position: usize,
}

impl Memberships {
    pub(super) fn new(list: SmallVec<[Membership; 1]>) -> Self {
        let mut positions = BTreeMap::new();
        for (position, membership) in list.iter().enumerate() {
            positions.extend(membership.roles.iter().map(|role| (role.clone(), position)));
        }
        Self { list, positions }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Membership> {
        self.list.iter()
    }

    pub(in crate::engine) fn set_over_budget(&mut self, member: MemberId, verdict: Option<WhenSpent>) {
        self.list[member.position].over_budget = verdict;
    }

    /// A reservation may be for a role above the framework's. A role that it has given up counts as its first.
    fn position_of(&self, role: &Role) -> usize {
        if self.list.len() == 1 {
            return 0;
        }
        let next = self.positions.range(role.clone()..).find(|(own, _)| own.inherits(role));
        next.map_or(0, |(_, position)| *position)
    }
}

impl Framework {
    pub(in crate::engine) fn members(&self) -> impl Iterator<Item = Member<'_>> {
        (0..self.memberships.list.len()).map(|position| Member { framework: self, position })
    }

    /// That of its first role, which stands for it where only one can.
    pub(in crate::engine) fn first_member(&self) -> Member<'_> {
        Member { framework: self, position: 0 }
    }

    pub(in crate::engine) fn member_in(&self, role: &Role) -> Member<'_> {
        Member { framework: self, position: self.memberships.position_of(role) }
    }

    pub(in crate::engine) fn member_for(&self, offer: &Offer) -> Member<'_> {
        offer.role.as_ref().map_or(self.first_member(), |role| self.member_in(role))
    }

    /// `None` if it has fewer groups by now.
    pub(super) fn member(&self, id: MemberId) -> Option<Member<'_>> {
        self.members().nth(id.position)
    }

    /// What each of its members adds to the nodes above it.
    pub(super) fn loads(&self) -> SmallVec<[(NodeKey, Load); 1]> {
        let mut loads =
            SmallVec::<[_; 1]>::from_iter(self.members().map(|member| (member.node(), member.head_counts())));
        let position = |role| self.memberships.position_of(role);
        for (role, used) in self.ledger.by_role().iter() {
            loads[position(role)].1.used += used;
        }
        for (role, cost) in self.offers.cost_by_role() {
            loads[position(role)].1.shown += cost;
        }
        for launch in self.trials.launches() {
            loads[position(&launch.trial.role)].1.promised += &launch.need.amounts;
        }
        for earmark in self.earmarks.all() {
            loads[position(&earmark.role)].1.earmarked += &earmark.need;
        }
        loads
    }
}

impl<'a> Member<'a> {
    pub(in crate::engine) fn id(self) -> MemberId {
        MemberId { key: self.key, position: self.position }
    }

    pub(in crate::engine) fn framework(self) -> &'a Framework {
        self.framework
    }

    /// Its leaf in the tree of groups.
    pub(in crate::engine) fn node(self) -> NodeKey {
        self.membership().node
    }

    /// The root if it is in no group.
    pub(in crate::engine) fn group(self) -> &'a GroupPath {
        &self.membership().group
    }

    pub(in crate::engine) fn over_budget(self) -> Option<WhenSpent> {
        self.membership().over_budget
    }

    pub(in crate::engine) fn roles(self) -> &'a [Role] {
        &self.membership().roles
    }

    pub(in crate::engine) fn answers_for(self, role: &Role) -> bool {
        self.memberships.position_of(role) == self.position
    }

    /// Those of its roles that the framework has not suppressed.
    pub(in crate::engine) fn open_roles(self) -> impl Iterator<Item = &'a Role> {
        self.roles().iter().filter(move |role| !self.calls.suppressed.contains(role))
    }

    /// Whether the gate has suppressed one of its roles.
    pub(in crate::engine) fn is_kept_out(self) -> bool {
        self.roles().iter().any(|role| self.calls.gate_suppressed.contains(role))
    }

    pub(in crate::engine) fn is_eligible(self) -> bool {
        let is_open = self.open_roles().next().is_some() && self.over_budget() != Some(WhenSpent::Stop);
        self.framework.is_eligible() && is_open
    }

    /// Whether room is poured on it, and kept from others for its sake.
    pub(in crate::engine) fn is_claiming(self) -> bool {
        self.is_eligible() && self.framework.is_claiming()
    }

    /// Whether it may well take more if it gets the chance.
    pub(in crate::engine) fn wants_more(self) -> bool {
        self.framework.wants_more() && self.open_roles().next().is_some() && self.over_budget().is_none()
    }

    pub(in crate::engine) fn usage(self) -> Quantities {
        self.own_part(self.framework.ledger.by_role().iter())
    }

    /// Its usage, and what its launches in hand will add.
    pub(in crate::engine) fn held(self) -> Quantities {
        let promised =
            self.framework.trials.launches().iter().map(|launch| (&launch.trial.role, &launch.need.amounts));
        self.usage() + &self.own_part(promised)
    }

    /// What it is likely to launch on the offers that it has been shown.
    pub(in crate::engine) fn expected(self) -> Quantities {
        self.own_part(self.framework.offers.expected_by_role())
    }

    fn own_part(self, parts: impl Iterator<Item = (&'a Role, &'a Quantities)>) -> Quantities {
        let own = parts.filter(|(role, _)| self.answers_for(role));
        own.fold(Quantities::default(), |sum, (_, amounts)| sum + amounts)
    }

    fn head_counts(self) -> Load {
        let has_demand = self.demand.wants() != Wants::No && !self.is_restricted();
        Load {
            eligible: self.is_eligible().into(),
            with_demand: (self.is_eligible() && has_demand).into(),
            claiming: (self.is_claiming() && self.has_room_in(&self.own_headroom())).into(),
            admitted: (self.is_admitted && self.position == 0).into(),
            ..Load::default()
        }
    }

    fn membership(self) -> &'a Membership {
        &self.framework.memberships.list[self.position]
    }
}

impl Deref for Member<'_> {
    type Target = Framework;

    fn deref(&self) -> &Framework {
        self.framework
    }
}
