//! The groups that one framework is in.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::node::NodeKey;
use crate::engine::ids::FrameworkKey;
use crate::model::Role;
use crate::policy::{GroupPath, WhenSpent};

#[derive(Default)]
pub(crate) struct Memberships {
    /// In the order of the roles. It is never empty once the framework has its rule.
    pub(super) list: SmallVec<[Membership; 1]>,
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
pub(crate) struct MemberId {
    pub key: FrameworkKey,
    pub(super) position: usize,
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

    pub(crate) fn set_over_budget(&mut self, member: MemberId, verdict: Option<WhenSpent>) {
        self.list[member.position].over_budget = verdict;
    }

    /// A reservation may be for a role above the framework's. A role that it has given up counts as its first.
    pub(super) fn position_of(&self, role: &Role) -> usize {
        if self.list.len() == 1 {
            return 0;
        }
        let next = self.positions.range(role.clone()..).find(|(own, _)| own.inherits(role));
        next.map_or(0, |(_, position)| *position)
    }
}
