//! Identifiers. Mesos compares them as bytes and does not require UTF-8, so neither do we.

use std::fmt;
use std::sync::Arc;

macro_rules! identifiers {
    ($($name:ident),*) => {$(
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(Arc<[u8]>);

        #[allow(dead_code, reason = "not every kind of id is shown")]
        impl $name {
            /// Unescaped, for JSON.
            pub(crate) fn text(&self) -> String {
                String::from_utf8_lossy(&self.0).into()
            }
        }

        impl AsRef<[u8]> for $name {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        impl From<&[u8]> for $name {
            fn from(bytes: &[u8]) -> Self {
                Self(bytes.into())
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
                write!(f, "{}", String::from_utf8_lossy(&self.0).escape_debug())
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

identifiers!(AgentId, ExecutorId, FrameworkId, OfferId, OperationId, Role, TaskId, VolumeId);

impl Role {
    /// The role of frameworks that name none, and of resources that are not reserved.
    pub(crate) const DEFAULT: &str = "*";

    /// Whether this role may use what is reserved for `owner`, which is itself or an ancestor.
    pub(crate) fn inherits(&self, owner: &Self) -> bool {
        matches!(self.0.strip_prefix(&*owner.0), Some([] | [b'/', ..]))
    }
}
