//! The HTTP/1.1 of a scheduler call and its answer, read in place.
//!
//! Only the plainest form of a request is read here. Whatever could be taken in two ways is left to
//! hyper, and the master never gets a framework's own framing.

mod response;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::mem::MaybeUninit;

use httparse::{Header, Status};
use smallvec::SmallVec;

pub(crate) use response::{BadResponse, Framing, Response};

use super::Encoding;

pub(crate) const SCHEDULER_PATH: &str = "/api/v1/scheduler";
/// What any connection may hold without being charged for it.
pub(crate) const SMALL_BODY: usize = 64 << 10;
pub(super) const LARGEST_HEAD: usize = 16 << 10;
const MOST_HEADERS: usize = 64;

/// Headers about one connection, which must not travel to the next.
pub(crate) const HOP_BY_HOP: [&str; 7] =
    ["connection", "keep-alive", "proxy-authorization", "te", "trailer", "transfer-encoding", "upgrade"];

/// A call on its way to the master.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Post<'a> {
    pub target: &'a str,
    pub encoding: Encoding,
    pub stream_id: Option<&'a [u8]>,
    pub authorization: Option<&'a [u8]>,
    /// The headers that mean nothing to the gate.
    pub others: SmallVec<[Header<'a>; 4]>,
    pub body: Cow<'a, [u8]>,
}

/// What a connection's unread bytes start with.
#[derive(Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "it is never stored")]
pub(crate) enum Request<'a> {
    /// With its size.
    Plain(Post<'a>, usize),
    /// With the least number of bytes that it lacks.
    Partial(usize),
    Unusual,
}

impl<'a> Request<'a> {
    pub(crate) fn read(bytes: &'a [u8]) -> Self {
        let (mut head, mut headers) =
            (httparse::Request::new(&mut []), [MaybeUninit::uninit(); MOST_HEADERS]);
        let start = match head.parse_with_uninit_headers(bytes, &mut headers) {
            Ok(Status::Complete(size)) => size,
            Ok(Status::Partial) if bytes.len() < LARGEST_HEAD => return Self::Partial(1),
            _ => return Self::Unusual,
        };
        let Some((post, length)) = Self::read_head(&head) else { return Self::Unusual };
        match bytes.get(start..start + length) {
            Some(body) => Self::Plain(Post { body: body.into(), ..post }, start + length),
            None => Self::Partial(start + length - bytes.len()),
        }
    }

    /// The call without its body, and the length of that.
    fn read_head(head: &httparse::Request<'_, 'a>) -> Option<(Post<'a>, usize)> {
        let target = head.path.filter(|path| is_usual_path(path))?;
        let (mut length, mut others) = (None, SmallVec::new());
        for header in head.headers.iter() {
            let is = |name: &str| header.name.eq_ignore_ascii_case(name);
            if is("content-length") && length.is_none() {
                length = Some(decimal(header.value).filter(|length| *length <= SMALL_BODY)?);
            } else if is("host") || is("connection") && header.value.eq_ignore_ascii_case(b"keep-alive") {
                continue;
            } else if ["content-length", "content-encoding", "expect"].into_iter().chain(HOP_BY_HOP).any(is)
                || is_from_libprocess(header.name, header.value)
            {
                return None;
            } else {
                others.push(*header);
            }
        }
        let is_post = head.method == Some("POST") && head.version == Some(1);
        Post::new(target, others, &[]).filter(|_| is_post).zip(length)
    }
}

impl<'a> Post<'a> {
    /// `None` unless it names an encoding. Of a repeated header the master takes the last.
    pub(crate) fn new(
        target: &'a str,
        mut headers: SmallVec<[Header<'a>; 4]>,
        body: &'a [u8],
    ) -> Option<Self> {
        let (mut media_type, mut stream_id, mut authorization) = (None, None, None);
        headers.retain(|Header { name, value }| {
            let slot = match name {
                _ if name.eq_ignore_ascii_case("content-type") => &mut media_type,
                _ if name.eq_ignore_ascii_case("mesos-stream-id") => &mut stream_id,
                _ if name.eq_ignore_ascii_case("authorization") => &mut authorization,
                _ => return true,
            };
            *slot = Some(*value);
            false
        });
        let encoding = Encoding::from_media_type(media_type?)?;
        Some(Self { target, encoding, stream_id, authorization, others: headers, body: body.into() })
    }

    pub(crate) fn write_head(&self, host: &str, out: &mut Vec<u8>) {
        for part in ["POST ", self.target, " HTTP/1.1\r\n"] {
            out.extend_from_slice(part.as_bytes());
        }
        write_header("Host", host.as_bytes(), out);
        write_header("Content-Type", self.encoding.media_type().as_bytes(), out);
        self.stream_id.into_iter().for_each(|value| write_header("Mesos-Stream-Id", value, out));
        self.authorization.into_iter().for_each(|value| write_header("Authorization", value, out));
        self.others.iter().for_each(|header| write_header(header.name, header.value, out));
        end_head(self.body.len(), out);
    }
}

pub(crate) fn is_usual_path(target: &str) -> bool {
    matches!(target.strip_suffix(SCHEDULER_PATH), Some("" | "/master"))
}

/// Whether the master takes a POST with this header for a libprocess message, whatever its path.
pub(crate) fn is_from_libprocess(name: &str, value: &[u8]) -> bool {
    const MARK: &[u8] = b"libprocess/";
    name.eq_ignore_ascii_case("libprocess-from")
        || name.eq_ignore_ascii_case("user-agent") && value.windows(MARK.len()).any(|part| part == MARK)
}

/// Digits alone, where `parse` would also take a sign.
fn decimal(text: &[u8]) -> Option<usize> {
    let next = |number: usize, byte: &u8| {
        number.checked_mul(10)?.checked_add(char::from(*byte).to_digit(10)? as usize)
    };
    text.iter().try_fold(0, next).filter(|_| !text.is_empty())
}

fn write_header(name: &str, value: &[u8], out: &mut Vec<u8>) {
    for part in [name.as_bytes(), b": ", value, b"\r\n"] {
        out.extend_from_slice(part);
    }
}

fn end_head(length: usize, out: &mut Vec<u8>) {
    write_header("Content-Length", itoa::Buffer::new().format(length).as_bytes(), out);
    out.extend_from_slice(b"\r\n");
}
