//! A framework as a member of a group. If its group has `{role}`, it is a member of one for each of its roles.

use std::ops::Deref;

use smallvec::SmallVec;

use super::framework::Framework;
use super::memberships::{MemberId, Membership};
use super::node::{Load, NodeKey};
use crate::engine::demand::Wants;
use crate::model::{Offer, Quantities, Quota, Role};
use crate::policy::{GroupPath, WhenSpent};

/// It lends the whole framework too.
#[derive(Clone, Copy)]
pub(crate) struct Member<'a> {
    framework: &'a Framework,
    position: usize,
}

impl Framework {
    pub(crate) fn members(&self) -> impl Iterator<Item = Member<'_>> {
        (0..self.memberships.list.len()).map(|position| Member { framework: self, position })
    }

    /// That of its first role, which stands for it where only one can.
    pub(crate) fn first_member(&self) -> Member<'_> {
        Member { framework: self, position: 0 }
    }

    pub(crate) fn member_in(&self, role: &Role) -> Member<'_> {
        Member { framework: self, position: self.memberships.position_of(role) }
    }

    pub(crate) fn member_for(&self, offer: &Offer) -> Member<'_> {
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
    pub(crate) fn id(self) -> MemberId {
        MemberId { key: self.key, position: self.position }
    }

    pub(crate) fn framework(self) -> &'a Framework {
        self.framework
    }

    /// Its leaf in the tree of groups.
    pub(crate) fn node(self) -> NodeKey {
        self.membership().node
    }

    /// The root if it is in no group.
    pub(crate) fn group(self) -> &'a GroupPath {
        &self.membership().group
    }

    pub(crate) fn over_budget(self) -> Option<WhenSpent> {
        self.membership().over_budget
    }

    pub(crate) fn roles(self) -> &'a [Role] {
        &self.membership().roles
    }

    pub(crate) fn answers_for(self, role: &Role) -> bool {
        self.memberships.position_of(role) == self.position
    }

    pub(crate) fn is_under(self, quota: &Quota) -> bool {
        self.roles().iter().any(|role| quota.covers(role))
    }

    /// Those of its roles that the framework has not suppressed.
    pub(crate) fn open_roles(self) -> impl Iterator<Item = &'a Role> {
        self.roles().iter().filter(move |role| !self.calls.suppressed().contains(role))
    }

    /// Whether the gate has suppressed one of its roles.
    pub(crate) fn is_kept_out(self) -> bool {
        self.roles().iter().any(|role| self.calls.is_suppressed_by_gate(role))
    }

    pub(crate) fn is_eligible(self) -> bool {
        let is_open = self.open_roles().next().is_some() && self.over_budget() < Some(WhenSpent::Stop);
        self.framework.is_eligible() && is_open
    }

    /// Whether room is poured on it, and kept from others for its sake.
    pub(crate) fn is_claiming(self) -> bool {
        self.is_eligible() && self.framework.is_claiming()
    }

    /// Whether it may well take more if it gets the chance.
    pub(crate) fn wants_more(self) -> bool {
        self.framework.wants_more() && self.open_roles().next().is_some() && self.over_budget().is_none()
    }

    pub(crate) fn usage(self) -> Quantities {
        self.own_part(self.framework.ledger.by_role().iter())
    }

    /// Its usage, and what its launches in hand will add.
    pub(crate) fn held(self) -> Quantities {
        let promised =
            self.framework.trials.launches().iter().map(|launch| (&launch.trial.role, &launch.need.amounts));
        self.usage() + &self.own_part(promised)
    }

    /// What it is likely to launch on the offers that it has been shown.
    pub(crate) fn expected(self) -> Quantities {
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
            with_priority: (self.priority() != 0).into(),
            admitted: (self.standing.is_admitted() && self.position == 0).into(),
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
