//! Keeps a sorted index true.

use std::collections::BTreeSet;

/// Moves `key` within a sorted index, where `listed` remembers its position.
pub(super) fn relist<P: Copy + Ord, K: Copy + Ord>(
    index: &mut BTreeSet<(P, K)>,
    key: K,
    listed: &mut Option<P>,
    new: Option<P>,
) {
    if *listed != new {
        if let Some(old) = std::mem::replace(listed, new) {
            index.remove(&(old, key));
        }
        index.extend(new.map(|position| (position, key)));
    }
}
