//! Mesos's encodings. Policy reads the few fields that it needs; the rest is copied byte for byte.
//!
//! [`Message`] reads and edits JSON and protobuf alike, by the master's own rules, so that each
//! call and event is described once and the gate never sees it differently from the master.

#![warn(clippy::indexing_slicing)]

pub(crate) mod call;
mod constraints;
mod cursor;
pub(crate) mod event;
mod json;
pub(crate) mod leader;
pub(crate) mod libprocess;
mod message;
pub(crate) mod offers;
mod operation;
pub(crate) mod parts;
mod protobuf;
pub(crate) mod recordio;
pub(crate) mod schema;
pub(crate) mod snapshot;
#[cfg(test)]
mod tests;
pub(crate) mod trial;
pub(crate) mod v0;
mod value;

pub(crate) use message::Message;
pub(crate) use value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Json,
    Protobuf,
}

impl Encoding {
    /// The master compares a Content-Type byte for byte, so parameters do not pass.
    pub(crate) fn from_media_type(media_type: &[u8]) -> Option<Self> {
        [Self::Json, Self::Protobuf].into_iter().find(|e| e.media_type().as_bytes() == media_type)
    }

    pub(crate) fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Protobuf => "application/x-protobuf",
        }
    }
}

/// Never quotes the input, which may hold a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Error {
    #[error("malformed JSON at byte {0}")]
    Json(usize),
    #[error("malformed protobuf")]
    Protobuf,
    #[error("nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    #[error("more than {MAX_FIELDS} fields in one message")]
    TooWide,
    #[error("it has more than {1} {0}; send them in several calls")]
    TooMany(&'static str, usize),
    #[error("field '{0}' has the wrong type")]
    WrongType(&'static str),
    #[error("field '{0}' is missing")]
    Missing(&'static str),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// The master's own limit on JSON nesting.
const MAX_DEPTH: usize = 200;
/// Bounds the memory that reading one message takes. A snapshot has one field for each task.
const MAX_FIELDS: usize = 4_000_000;
/// The offers, resources, variables and so on that the gate reads from one call.
const MAX_ENTRIES: usize = 1_000_000;
