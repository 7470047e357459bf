//! Finds the few globs that could match a text, by the literal text that each starts with.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

/// Positions in some list, each under a prefix.
#[derive(Debug, Default)]
pub(crate) struct PrefixIndex {
    positions: BTreeMap<String, Vec<usize>>,
    /// Those of the prefixes.
    lengths: BTreeSet<usize>,
}

impl PrefixIndex {
    pub(crate) fn insert(&mut self, prefix: &str, position: usize) {
        self.lengths.insert(prefix.len());
        self.positions.entry(prefix.into()).or_default().push(position);
    }

    pub(crate) fn count(&self, prefix: &str) -> usize {
        self.positions.get(prefix).map_or(0, Vec::len)
    }

    /// The positions under the prefixes that `text` starts with, the longest prefix first.
    pub(crate) fn starts_of(&self, text: &str) -> impl Iterator<Item = usize> + use<'_> {
        let prefixes = self.lengths.range(..=text.len()).rev().filter_map(|length| text.get(..*length));
        let lists = Vec::from_iter(prefixes.filter_map(|prefix| self.positions.get(prefix)));
        lists.into_iter().flatten().copied()
    }

    /// The positions under the longer prefixes that start with `text`.
    pub(crate) fn extensions_of(&self, text: &str) -> impl Iterator<Item = usize> {
        let later = self.positions.range::<str, _>((Excluded(text), Unbounded));
        later.take_while(move |(prefix, _)| prefix.starts_with(text)).flat_map(|(_, list)| list).copied()
    }
}

/// The prefixes come in the order of their positions.
impl FromIterator<String> for PrefixIndex {
    fn from_iter<I: IntoIterator<Item = String>>(prefixes: I) -> Self {
        let mut index = Self::default();
        for (position, prefix) in prefixes.into_iter().enumerate() {
            index.insert(&prefix, position);
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_related_prefixes_are_found() {
        let index = PrefixIndex::from_iter(["", "é", "etl", "etl-a", "etl-b", "web"].map(String::from));
        assert_eq!(Vec::from_iter(index.starts_of("etl-ab")), [3, 2, 0]);
        assert_eq!(Vec::from_iter(index.extensions_of("etl")), [3, 4]);
        assert_eq!(Vec::from_iter(index.starts_of("aé")), [0]);
    }
}
