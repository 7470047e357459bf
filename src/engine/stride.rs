//! Cuts long work into steps, so that calls wait little.

/// Takes the last `count` of what is left to do, the last first.
pub(super) fn next_few<T>(rest: &mut Vec<T>, count: usize) -> Vec<T> {
    std::iter::from_fn(|| rest.pop()).take(count).collect()
}
