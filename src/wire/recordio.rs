//! RecordIO, the framing of event streams: a decimal length, a newline, and that many bytes.

use bytes::{Buf, Bytes, BytesMut};

/// The master puts all of a framework's new offers in one record: about 2 KiB for each agent.
const MAX_RECORD: usize = 256 << 20;
const MAX_DIGITS: usize = 20;
pub(super) const LONGEST_PREFIX: usize = MAX_DIGITS + 1;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Error {
    #[error("a record does not start with its length")]
    BadLength,
    #[error("a record of {0} bytes is over the limit of {MAX_RECORD}")]
    TooLarge(usize),
}

pub(crate) fn frame(record: &[u8]) -> Bytes {
    [itoa::Buffer::new().format(record.len()).as_bytes(), b"\n", record].concat().into()
}

/// What comes before a record of this length.
pub(super) fn prefix(length: usize) -> Vec<u8> {
    [itoa::Buffer::new().format(length).as_bytes(), b"\n"].concat()
}

/// Puts records together again, however the transport cut them up.
#[derive(Default)]
pub(crate) struct Decoder {
    buffer: BytesMut,
}

impl Decoder {
    pub(crate) fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    pub(crate) fn next_record(&mut self) -> Result<Option<Bytes>, Error> {
        let digits = self.buffer.iter().take(MAX_DIGITS).take_while(|b| b.is_ascii_digit()).count();
        let (prefix, rest) = self.buffer.split_at(digits);
        let body = match rest.split_first() {
            None => return Ok(None),
            Some((b'\n', body)) => body,
            Some(_) => return Err(Error::BadLength),
        };
        let length = str::from_utf8(prefix).ok().and_then(|p| p.parse().ok()).ok_or(Error::BadLength)?;
        if length > MAX_RECORD {
            return Err(Error::TooLarge(length));
        }
        if body.len() < length {
            self.buffer.reserve(length - body.len());
            return Ok(None);
        }
        self.buffer.advance(digits + 1);
        let record = self.buffer.split_to(length).freeze();
        // An idle stream would otherwise keep the memory of its largest record.
        if self.buffer.is_empty() {
            self.buffer = BytesMut::new();
        }
        Ok(Some(record))
    }
}
