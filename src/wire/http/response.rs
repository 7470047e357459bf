//! The master's answer to a scheduler call: its head, and how its body is framed.

use std::mem::MaybeUninit;
use std::time::SystemTime;

use httparse::{Header, ParserConfig, Status};
use hyper::StatusCode;

use super::{HOP_BY_HOP, LARGEST_HEAD, MOST_HEADERS, decimal, end_head, write_header};

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("its answer is not valid HTTP")]
pub(crate) struct BadResponse;

/// An answer, with nothing in it that points past the gate.
#[derive(Debug)]
pub(crate) struct Response {
    pub status: StatusCode,
    /// The status line and the headers, without any that frame the body.
    lines: Vec<u8>,
    pub body: Vec<u8>,
}

impl Response {
    pub(crate) fn accepted() -> Self {
        let mut lines = b"HTTP/1.1 202 Accepted\r\n".to_vec();
        write_header("Date", httpdate::fmt_http_date(SystemTime::now()).as_bytes(), &mut lines);
        Self { status: StatusCode::ACCEPTED, lines, body: Vec::new() }
    }

    /// Takes a head off the front of `input`, once it is all there.
    pub(crate) fn read_head(input: &mut &[u8]) -> Result<Option<(Self, Framing)>, BadResponse> {
        let (mut head, mut headers) =
            (httparse::Response::new(&mut []), [MaybeUninit::uninit(); MOST_HEADERS]);
        let size = match ParserConfig::default().parse_response_with_uninit_headers(
            &mut head,
            input,
            &mut headers,
        ) {
            Ok(Status::Complete(size)) => size,
            Ok(Status::Partial) if input.len() < LARGEST_HEAD => return Ok(None),
            _ => return Err(BadResponse),
        };
        let status = head.code.and_then(|code| StatusCode::from_u16(code).ok());
        let status = status.filter(|status| !status.is_informational()).ok_or(BadResponse)?;

        let mut lines = Vec::with_capacity(size + 32);
        for part in ["HTTP/1.1 ", status.as_str(), " ", head.reason.unwrap_or_default(), "\r\n"] {
            lines.extend_from_slice(part.as_bytes());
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
                write_header(name, value, &mut lines);
            }
        }
        let next = match length {
            _ if is_chunked => Next::Size,
            Some(0) => Next::Nothing,
            Some(length) => Next::Rest(length),
            None => Next::All,
        };
        _ = input.split_off(..size);
        Ok(Some((Self { status, lines, body: Vec::new() }, Framing { next, stays_open })))
    }

    /// All of it, as the framework gets it.
    pub(crate) fn into_bytes(mut self) -> Vec<u8> {
        end_head(self.body.len(), &mut self.lines);
        self.lines.append(&mut self.body);
        self.lines
    }

    /// The same for hyper to send.
    pub(crate) fn into_hyper(mut self) -> Result<hyper::Response<Vec<u8>>, BadResponse> {
        self.lines.extend_from_slice(b"\r\n");
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut head = httparse::Response::new(&mut headers);
        head.parse(&self.lines).map_err(|_| BadResponse)?;
        let builder = hyper::Response::builder().status(self.status);
        let builder =
            head.headers.iter().fold(builder, |builder, header| builder.header(header.name, header.value));
        builder.body(self.body).map_err(|_| BadResponse)
    }
}

/// How far the reading of a body has got.
#[derive(Debug, Default)]
pub(crate) struct Framing {
    next: Next,
    stays_open: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Next {
    #[default]
    Nothing,
    Rest(usize),
    /// Until the connection closes.
    All,
    Size,
    Chunk(usize),
    EndOfChunk,
    Trailer,
}

impl Framing {
    /// Takes all that it can off the front of `input`, and gives `sink` the body in it.
    pub(crate) fn read(&mut self, input: &mut &[u8], mut sink: impl FnMut(&[u8])) -> Result<(), BadResponse> {
        while !input.is_empty() && !self.is_done() {
            let mut pass = |most: usize| {
                let piece = input.split_off(..most.min(input.len())).unwrap_or_default();
                sink(piece);
                Some(most - piece.len()).filter(|left| *left > 0)
            };
            self.next = match self.next {
                Next::Rest(length) => pass(length).map_or(Next::Nothing, Next::Rest),
                Next::Chunk(length) => pass(length).map_or(Next::EndOfChunk, Next::Chunk),
                Next::All => pass(usize::MAX).map_or(Next::Nothing, |_| Next::All),
                next => match take_line(input)? {
                    Some(line) => next.after(line).ok_or(BadResponse)?,
                    None => break,
                },
            };
        }
        Ok(())
    }

    /// Returns whether the close of the connection is the proper end of the body.
    pub(crate) fn close(&mut self) -> bool {
        if self.next == Next::All {
            *self = Self::default();
        }
        self.is_done()
    }

    pub(crate) fn is_done(&self) -> bool {
        self.next == Next::Nothing
    }

    /// Whether the connection can carry another call.
    pub(crate) fn is_reusable(&self) -> bool {
        self.is_done() && self.stays_open
    }

    /// How many bytes are sure to come.
    pub(crate) fn expected(&self) -> usize {
        if let Next::Rest(length) | Next::Chunk(length) = self.next { length } else { 0 }
    }
}

impl Next {
    fn after(self, line: &[u8]) -> Option<Self> {
        match (self, line) {
            (Self::EndOfChunk, b"\r\n") => Some(Self::Size),
            (Self::Trailer, b"\r\n") => Some(Self::Nothing),
            (Self::Trailer, _) => Some(Self::Trailer),
            (Self::Size, [first, ..]) if first.is_ascii_hexdigit() => {
                match httparse::parse_chunk_size(line).ok()? {
                    Status::Complete((_, 0)) => Some(Self::Trailer),
                    Status::Complete((_, size)) => size.try_into().ok().map(Self::Chunk),
                    Status::Partial => None,
                }
            }
            _ => None,
        }
    }
}

fn take_line<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, BadResponse> {
    match input.iter().position(|byte| *byte == b'\n') {
        None if input.len() >= LARGEST_HEAD => Err(BadResponse),
        end => Ok(end.and_then(|end| input.split_off(..=end))),
    }
}
