//! Fair shares for the operator. Those of observed frameworks, and of their groups, are what enforcing would give.

use std::collections::BTreeMap;

use crate::engine::shares::Division;
use crate::engine::state::{Framework, Member, NodeKey, State};
use crate::model::{FrameworkId, Quantities};
use crate::policy::GroupPath;

pub(crate) struct PendingFairShares(Vec<Part>);

#[derive(Default)]
pub(crate) struct FairShares {
    pub frameworks: BTreeMap<FrameworkId, Quantities>,
    pub groups: BTreeMap<GroupPath, Quantities>,
}

/// One division, with those whose shares it decides.
struct Part {
    division: Division,
    frameworks: Vec<(FrameworkId, NodeKey)>,
    groups: BTreeMap<NodeKey, GroupPath>,
}

impl PendingFairShares {
    pub(super) fn new(state: &State) -> Self {
        let is_observed = |one: &Framework| !one.is_enforced() && one.sync.was_served();
        let mut parts = vec![Part::new(state, Framework::is_enforced, Framework::is_enforced)];
        if state.frameworks().any(is_observed) {
            parts.push(Part::new(state, |one| one.is_enforced() || is_observed(one), is_observed));
        }
        Self(parts)
    }

    pub(crate) fn finish(self) -> FairShares {
        let mut shares = FairShares::default();
        for Part { division, frameworks, groups } in self.0 {
            let portions = division.finish();
            let portion = |key| portions.get(key).cloned().unwrap_or_default();
            for (id, key) in frameworks {
                *shares.frameworks.entry(id).or_default() += &portion(key);
            }
            shares.groups.extend(groups.into_iter().map(|(key, path)| (path, portion(key))));
        }
        shares
    }
}

impl Part {
    fn new(
        state: &State,
        takes_part: impl Fn(&Framework) -> bool,
        is_decided: impl Fn(&Framework) -> bool,
    ) -> Self {
        let wants_more = |one: Member<'_>| one.wants_more() && state.exclusion(one).is_none();
        let division = Division::new(state, takes_part, wants_more);
        let mut part = Self { division, frameworks: Vec::new(), groups: BTreeMap::new() };
        for framework in state.members().filter(|one| is_decided(one)) {
            part.frameworks.push((framework.framework().id.clone(), framework.node()));
            let path = state.groups().path(framework.node());
            for key in &path[1..path.len() - 1] {
                part.groups.entry(*key).or_insert_with(|| state.groups().node(*key).group.clone());
            }
        }
        part
    }
}
