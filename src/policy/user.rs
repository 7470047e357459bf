//! Limits for all frameworks of one user, in whichever groups they are.

use super::Policy;
use super::amounts::Amounts;
use super::group::GroupSettings;
use super::pattern::Pattern;
use super::place::{KeyPlaces, Place};

/// The keys that one `[users.…]` table sets.
#[derive(Clone, Debug)]
pub(crate) struct UserRule {
    pub place: Place,
    pub keys: KeyPlaces,
    pub name: Pattern,
    pub limits: Amounts,
    pub max_frameworks: Option<usize>,
}

impl Policy {
    /// As for a group that has only limits. `None` if the user has no limit.
    pub(crate) fn user(&self, name: &str) -> Option<GroupSettings> {
        let settings =
            self.tables_of_user(name).fold(GroupSettings::default(), |sum, rule| rule.apply_to(sum));
        (!settings.limits.is_empty() || settings.max_frameworks < usize::MAX).then_some(settings)
    }

    /// In the order in which they apply: patterns in file order, and then the exact name.
    pub(super) fn tables_of_user(&self, name: &str) -> impl DoubleEndedIterator<Item = &UserRule> {
        let candidates = self.indexes.users.starts_of(name).map(|position| (position, &self.users[position]));
        let mut matching = Vec::from_iter(candidates.filter(|(_, rule)| rule.name.matches(name)));
        matching.sort_by_key(|(position, rule)| (rule.name.is_literal(), *position));
        matching.into_iter().map(|(_, rule)| rule)
    }
}

impl UserRule {
    pub(super) fn apply_to(&self, base: GroupSettings) -> GroupSettings {
        let max_frameworks = self.max_frameworks.unwrap_or(base.max_frameworks);
        GroupSettings { limits: base.limits.clone().overridden_by(&self.limits), max_frameworks, ..base }
    }
}
