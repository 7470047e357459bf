//! The HTTP/1.1 of a scheduler call and its answer, read in place.
//!
//! Only the plainest form of a request is read here. Whatever could be taken in two ways is left to
//! hyper, and the master never gets a framework's own framing.

use std::borrow::Cow;
use std::mem::MaybeUninit;
use std::time::SystemTime;

use httparse::{Header, Status};
use hyper::StatusCode;
use smallvec::SmallVec;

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
    pub stream_id: &'a [u8],
    pub authorization: Option<&'a [u8]>,
    /// The headers that mean nothing to the gate.
    pub others: SmallVec<[Header<'a>; 4]>,
    pub body: Cow<'a, [u8]>,
}

/// What a connection's unread bytes start with.
#[derive(Debug, PartialEq)]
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
    /// `None` unless it names its stream and an encoding. Of a repeated header the master takes the last.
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
        Some(Self {
            target,
            encoding,
            stream_id: stream_id?,
            authorization,
            others: headers,
            body: body.into(),
        })
    }

    pub(crate) fn write_head(&self, host: &str, out: &mut Vec<u8>) {
        for part in ["POST ", self.target, " HTTP/1.1\r\n"] {
            out.extend_from_slice(part.as_bytes());
        }
        write_header("Host", host.as_bytes(), out);
        write_header("Content-Type", self.encoding.media_type().as_bytes(), out);
        write_header("Mesos-Stream-Id", self.stream_id, out);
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

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("its answer is not valid HTTP")]
pub(crate) struct BadResponse;

/// The answer to a call, with nothing in it that points past the gate.
#[derive(Debug)]
pub(crate) struct Response {
    pub status: StatusCode,
    /// All of it, as the framework gets it.
    bytes: Vec<u8>,
}

impl Response {
    pub(crate) fn accepted() -> Self {
        let mut bytes = b"HTTP/1.1 202 Accepted\r\n".to_vec();
        write_header("Date", httpdate::fmt_http_date(SystemTime::now()).as_bytes(), &mut bytes);
        end_head(0, &mut bytes);
        Self { status: StatusCode::ACCEPTED, bytes }
    }

    /// `None` while more must arrive. Also says whether the connection can carry another call.
    pub(crate) fn read(bytes: &[u8], has_ended: bool) -> Result<Option<(Self, bool)>, BadResponse> {
        let (mut head, mut headers) =
            (httparse::Response::new(&mut []), [MaybeUninit::uninit(); MOST_HEADERS]);
        let parsed = httparse::ParserConfig::default().parse_response_with_uninit_headers(
            &mut head,
            bytes,
            &mut headers,
        );
        let Status::Complete(start) = parsed.map_err(|_| BadResponse)? else { return Ok(None) };
        let status = head.code.and_then(|code| StatusCode::from_u16(code).ok());
        let status = status.filter(|status| !status.is_informational()).ok_or(BadResponse)?;

        let mut out = Vec::with_capacity(start + 32);
        for part in ["HTTP/1.1 ", status.as_str(), " ", head.reason.unwrap_or_default(), "\r\n"] {
            out.extend_from_slice(part.as_bytes());
        }
        let mut length = (status == StatusCode::NO_CONTENT).then_some(0);
        let (mut is_chunked, mut stays_open) = (false, head.version == Some(1));
        for Header { name, value } in head.headers.iter() {
            let is = |other: &str| name.eq_ignore_ascii_case(other);
            if is("content-length") {
                length = Some(decimal(value).ok_or(BadResponse)?);
            } else if is("location") || HOP_BY_HOP.into_iter().any(is) {
                is_chunked |= is("transfer-encoding");
                stays_open &= !is("connection") || value.eq_ignore_ascii_case(b"keep-alive");
            } else {
                write_header(name, value, &mut out);
            }
        }

        let mut rest = bytes.get(start..).unwrap_or_default();
        let body: Option<Cow<'_, [u8]>> = match length {
            _ if is_chunked => join_chunks(&mut rest)?.map(Into::into),
            Some(length) => rest.split_off(..length).map(Into::into),
            None => has_ended.then(|| rest.into()),
        };
        Ok(body.map(|body| {
            end_head(body.len(), &mut out);
            out.extend_from_slice(&body);
            (Self { status, bytes: out }, stays_open && rest.is_empty() && !has_ended)
        }))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same for hyper to send.
    pub(crate) fn to_hyper(&self) -> Option<hyper::Response<Vec<u8>>> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS + 1];
        let mut head = httparse::Response::new(&mut headers);
        let Status::Complete(start) = head.parse(&self.bytes).ok()? else { return None };
        let builder = hyper::Response::builder().status(self.status);
        let builder =
            head.headers.iter().fold(builder, |builder, header| builder.header(header.name, header.value));
        builder.body(self.bytes.get(start..)?.to_vec()).ok()
    }
}

/// Takes a whole chunked body off the front of `input`, with its trailers.
fn join_chunks(input: &mut &[u8]) -> Result<Option<Vec<u8>>, BadResponse> {
    // Otherwise a long body would be joined anew as each piece of it arrives.
    if !input.ends_with(b"\r\n\r\n") {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Status::Complete((start, size)) = httparse::parse_chunk_size(input).map_err(|_| BadResponse)? {
        *input = input.get(start..).unwrap_or_default();
        if size == 0 {
            *input = &[];
            return Ok(Some(body));
        }
        let Some(chunk) = usize::try_from(size).ok().and_then(|size| input.split_off(..size)) else { break };
        body.extend_from_slice(chunk);
        *input = input.strip_prefix(b"\r\n").ok_or(BadResponse)?;
    }
    Ok(None)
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
