//! How the engine tells frameworks, sessions and moments apart.

slotmap::new_key_type! {
    /// A framework that the engine knows.
    pub(crate) struct FrameworkKey;
}

/// One subscription. It goes stale when its stream ends or the framework subscribes again. The default
/// is always stale.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SessionId {
    pub(super) key: FrameworkKey,
    pub(super) since: Tick,
}

/// A logical time, which orders what happened within one instant too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Tick(u64);

impl Tick {
    pub(super) fn next(&mut self) -> Self {
        self.0 += 1;
        *self
    }

    pub(super) fn number(self) -> u64 {
        self.0
    }
}
