//! Identifiers. Mesos compares them as bytes and does not require UTF-8, so neither do we.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;

/// For ids that the master makes up, which nobody can pick so that they collide. The order is the
/// same in each run, so simulations repeat.
pub(crate) type IndexMap<K, V> = indexmap::IndexMap<K, V, FixedState>;
pub(crate) type IndexSet<K> = indexmap::IndexSet<K, FixedState>;

/// Compared by eight of their bytes first, and by address next, so that the pointer seldom has to be followed.
#[derive(Clone, Default, Eq)]
struct Bytes {
    sample: u64,
    all: Arc<[u8]>,
}

impl PartialEq for Bytes {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.sample == other.sample && (Arc::ptr_eq(&self.all, &other.all) || self.all == other.all)
    }
}

impl Ord for Bytes {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_all =
            || if Arc::ptr_eq(&self.all, &other.all) { Ordering::Equal } else { self.all.cmp(&other.all) };
        self.sample.cmp(&other.sample).then_with(by_all)
    }
}

impl PartialOrd for Bytes {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Mesos's ids share a long prefix.
fn tail(bytes: &[u8]) -> u64 {
    let short = || bytes.iter().fold(0, |tail, byte| tail << 8 | u64::from(*byte));
    bytes.last_chunk().map_or_else(short, |last| u64::from_be_bytes(*last))
}

/// It keeps the order of the whole.
fn head(bytes: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0)))
}

macro_rules! identifiers {
    ($sample:expr, $hashed:ident; $($name:ident),*) => {$(
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $name(Bytes);

        impl Hash for $name {
            fn hash<H: Hasher>(&self, hasher: &mut H) {
                self.0.$hashed.hash(hasher);
            }
        }

        #[allow(dead_code, reason = "not every kind of id is shown")]
        impl $name {
            /// Unescaped, for JSON.
            pub(crate) fn text(&self) -> String {
                String::from_utf8_lossy(self.as_ref()).into()
            }
        }

        impl AsRef<[u8]> for $name {
            fn as_ref(&self) -> &[u8] {
                &self.0.all
            }
        }

        impl From<&[u8]> for $name {
            fn from(bytes: &[u8]) -> Self {
                Self(Bytes { sample: $sample(bytes), all: bytes.into() })
            }
        }

        impl From<&str> for $name {
            fn from(text: &str) -> Self {
                text.as_bytes().into()
            }
        }

        /// Escapes control characters, so that an id cannot forge a log line.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}", String::from_utf8_lossy(self.as_ref()).escape_debug())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

// The master numbers these, so their ends tell them apart.
identifiers!(tail, sample; AgentId, OfferId);
identifiers!(tail, all; ExecutorId, OperationId, TaskId, VolumeId);
// People see these in order.
identifiers!(head, all; FrameworkId, Role);

impl Role {
    /// The role of frameworks that name none, and of resources that are not reserved.
    pub(crate) const DEFAULT: &str = "*";

    /// Whether this role may use what is reserved for `owner`, which is itself or an ancestor.
    pub(crate) fn inherits(&self, owner: &Self) -> bool {
        matches!(self.as_ref().strip_prefix(owner.as_ref()), Some([] | [b'/', ..]))
    }
}
