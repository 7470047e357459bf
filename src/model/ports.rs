//! A set of ports on one agent.

use std::ops::RangeInclusive;
use std::sync::Arc;

use rangemap::RangeInclusiveSet;

/// Most tasks have none, and that takes no allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Ports(Option<Arc<RangeInclusiveSet<u32>>>);

impl Ports {
    pub(crate) const NAME: &str = "ports";

    pub(crate) fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u32>> {
        self.0.iter().flat_map(|set| set.iter().cloned())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ranges().next().is_none()
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.0.as_ref().is_some_and(|set| other.ranges().any(|range| set.overlaps(&range)))
    }

    pub(crate) fn without(mut self, other: &Self) -> Self {
        if let Some(set) = &mut self.0 {
            other.ranges().for_each(|range| Arc::make_mut(set).remove(range));
        }
        self
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.extend(other.ranges());
    }
}

impl Extend<RangeInclusive<u32>> for Ports {
    fn extend<I: IntoIterator<Item = RangeInclusive<u32>>>(&mut self, ranges: I) {
        for range in ranges.into_iter().filter(|range| !range.is_empty()) {
            Arc::make_mut(self.0.get_or_insert_default()).insert(range);
        }
    }
}
