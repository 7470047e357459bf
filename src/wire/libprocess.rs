//! The transport of libmesos drivers: each message is an HTTP POST that nobody waits on.
//!
//! hyper will not do for reading them. It drops a request whose sender has hung up, and a driver
//! sends its TEARDOWN and exits.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use bytes::{Buf, Bytes, BytesMut};
use httparse::Status;

use super::http::{LARGEST_HEAD, SMALL_BODY};

pub(crate) const LARGEST_BODY: usize = 16 << 20;
const MOST_HEADERS: usize = 32;
const LONGEST_ID: usize = 128;
/// The start of an answer, up to the end of its status code.
pub(crate) const STATUS_LENGTH: usize = "HTTP/1.1 202".len();

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Error {
    #[error("it is not a libprocess message")]
    NotAMessage,
    #[error("its sender is not a PID such as scheduler@10.0.0.1:5000")]
    BadPid,
    #[error("its length or chunks are malformed")]
    BadFraming,
    #[error("it is over the limit of {} MiB", LARGEST_BODY >> 20)]
    TooLarge,
}

/// The address of one actor in a process: `id@ip:port`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pid {
    id: String,
    pub address: SocketAddr,
}

impl Pid {
    pub(crate) fn master(address: SocketAddr) -> Self {
        Self { id: "master".into(), address }
    }
}

impl FromStr for Pid {
    type Err = Error;

    /// The id goes into request lines and logs, so only plain ones pass.
    fn from_str(text: &str) -> Result<Self, Error> {
        let (id, address) = text.trim().split_once('@').ok_or(Error::BadPid)?;
        let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"()-_.".contains(&byte));
        let address = address.parse().ok().filter(|_| is_plain && (1..=LONGEST_ID).contains(&id.len()));
        Ok(Self { id: id.into(), address: address.ok_or(Error::BadPid)? })
    }
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.id, self.address)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Letter {
    /// The full name of its protobuf type.
    pub name: String,
    pub body: Bytes,
}

impl Letter {
    /// A message that no actor has a handler for. Its answer says whether the actor exists.
    pub(crate) fn knock() -> Self {
        Self { name: "offergate.Knock".into(), body: Bytes::new() }
    }

    /// It has no User-Agent, since before 1.4 a message with libprocess's own gets no answer.
    pub(crate) fn encode(&self, from: &Pid, to: &Pid) -> Vec<u8> {
        let Self { name, body } = self;
        let head = format!(
            "POST /{}/{name} HTTP/1.1\r\nLibprocess-From: {from}\r\n\
             Connection: Keep-Alive\r\nHost: {}\r\nContent-Length: {}\r\n\r\n",
            to.id,
            to.address,
            body.len()
        );
        [head.as_bytes(), body].concat()
    }
}

/// Whether an answer that starts with `status` says that the receiver exists.
pub(crate) fn is_delivered(status: &[u8; STATUS_LENGTH]) -> bool {
    status.starts_with(b"HTTP/") && status.ends_with(b" 202")
}

/// What has arrived on one connection.
#[derive(Default)]
pub(crate) struct Decoder {
    pub buffer: BytesMut,
    partial: Option<Partial>,
}

struct Partial {
    from: Pid,
    name: String,
    /// `None` if it comes in chunks.
    length: Option<usize>,
    chunks: BytesMut,
}

impl Decoder {
    /// How much it holds of messages that it has yet to return.
    pub(crate) fn held(&self) -> usize {
        self.buffer.len() + self.partial.as_ref().map_or(0, |partial| partial.chunks.len())
    }

    /// The buffer stays as it is if the next request is not a message.
    pub(crate) fn next_letter(&mut self) -> Result<Option<(Pid, Letter)>, Error> {
        let Some(mut partial) =
            self.partial.take().map_or_else(|| self.head(), |partial| Ok(Some(partial)))?
        else {
            return Ok(None);
        };
        let body = match partial.length {
            Some(length) => (length <= self.buffer.len()).then(|| self.buffer.split_to(length)),
            None => self.chunks(&mut partial.chunks)?.then(|| partial.chunks.split()),
        };
        let Some(body) = body else {
            self.partial = Some(partial);
            return Ok(None);
        };
        // The connection would otherwise keep the room that its largest message took.
        if body.len() > SMALL_BODY {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        Ok(Some((partial.from, Letter { name: partial.name, body: body.freeze() })))
    }

    fn head(&mut self) -> Result<Option<Partial>, Error> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let size = match request.parse(&self.buffer) {
            Ok(Status::Partial) if self.buffer.len() < LARGEST_HEAD => return Ok(None),
            Ok(Status::Complete(size)) if request.method == Some("POST") => size,
            _ => return Err(Error::NotAMessage),
        };
        let header = |name: &str| {
            let last = request.headers.iter().rfind(|header| header.name.eq_ignore_ascii_case(name));
            last.map(|header| str::from_utf8(header.value).unwrap_or_default())
        };
        let in_agent = || Some(header("user-agent")?.split_once("libprocess/")?.1);
        let from = header("libprocess-from").or_else(in_agent).ok_or(Error::NotAMessage)?.parse()?;
        let length = match header("transfer-encoding") {
            Some(_) => None,
            None => Some(header("content-length").map_or(Ok(0), str::parse).map_err(|_| Error::BadFraming)?),
        };
        if length > Some(LARGEST_BODY) {
            return Err(Error::TooLarge);
        }
        let name = request.path.and_then(|path| path.rsplit('/').next()).unwrap_or_default().into();
        self.buffer.advance(size);
        Ok(Some(Partial { from, name, length, chunks: BytesMut::new() }))
    }

    /// Moves whole chunks to `body`, and returns whether the last one was among them.
    fn chunks(&mut self, body: &mut BytesMut) -> Result<bool, Error> {
        loop {
            let (start, size) = match httparse::parse_chunk_size(&self.buffer) {
                Ok(Status::Complete((start, size))) => (start, usize::try_from(size).unwrap_or(usize::MAX)),
                Ok(Status::Partial) if self.buffer.len() < LARGEST_HEAD => return Ok(false),
                _ => return Err(Error::BadFraming),
            };
            if size > LARGEST_BODY - body.len() {
                return Err(Error::TooLarge);
            }
            let Some(chunk) = self.buffer.get(start..start + size + 2) else { return Ok(false) };
            body.extend_from_slice(chunk.strip_suffix(b"\r\n").ok_or(Error::BadFraming)?);
            self.buffer.advance(start + size + 2);
            if size == 0 {
                return Ok(true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str =
        "POST /master/mesos.scheduler.Call HTTP/1.1\r\nUser-Agent: libprocess/s(1)@10.0.0.1:7\r\nHost: \r\n";

    fn decode(stream: &[u8], step: usize) -> Result<Vec<(Pid, Letter)>, Error> {
        let (mut decoder, mut letters) = (Decoder::default(), Vec::new());
        for piece in stream.chunks(step) {
            decoder.buffer.extend_from_slice(piece);
            while let Some(letter) = decoder.next_letter()? {
                letters.push(letter);
            }
        }
        Ok(letters)
    }

    #[test]
    fn pipelined_messages_are_read_in_any_framing_however_they_are_cut() {
        let (from, name): (Pid, String) = ("s(1)@10.0.0.1:7".parse().unwrap(), "mesos.scheduler.Call".into());
        let letter = |body: &'static str| (from.clone(), Letter { name: name.clone(), body: body.into() });
        let mut stream =
            format!("{HEAD}Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n{HEAD}\r\n")
                .into_bytes();
        stream.extend(letter("ours").1.encode(&from, &Pid::master(from.address)));
        for step in 1..stream.len() {
            assert_eq!(decode(&stream, step), Ok(["abc", "", "ours"].map(letter).into()));
        }
    }

    #[test]
    fn bad_messages_are_refused_before_their_body_has_come() {
        for (rest, error) in [
            ("Content-Length: 99999999999\r\n\r\n", Error::TooLarge),
            ("Transfer-Encoding: chunked\r\n\r\nffffffffffffffff\r\n", Error::TooLarge),
            ("Transfer-Encoding: chunked\r\n\r\n1\r\nabc\r\n", Error::BadFraming),
            ("Libprocess-From: a b@10.0.0.1:7\r\n\r\n", Error::BadPid),
            ("User-Agent: curl\r\n\r\n", Error::NotAMessage),
        ] {
            assert_eq!(decode(format!("{HEAD}{rest}").as_bytes(), 1000), Err(error));
        }
    }

    proptest::proptest! {
        #[test]
        fn a_damaged_subscribe_is_refused_or_translated(at: proptest::sample::Index, byte: u8) {
            let subscribe = b"\x10\x01\x1a\x10\x0a\x09\x0a\x01u\x12\x01n\x42\x01p\x10\x01\x1a\x01*";
            let mut stream = [HEAD.as_bytes(), b"Content-Length: 20\r\n\r\n", subscribe].concat();
            assert_eq!(decode(&stream, 1).map(|letters| letters.len()), Ok(1));
            *at.get_mut(&mut stream) = byte;
            crate::fuzz::check_driver(&stream);
        }
    }
}
