//! A walker over protobuf tags, which finds spans and copies nothing.
//!
//! Decoding with prost would drop unknown fields, and it disagrees with the master about repeated
//! enum tags and unexpected wire types.

use super::{Error, MAX_DEPTH, Result};

pub(super) const VARINT: u8 = 0;
pub(super) const FIXED64: u8 = 1;
pub(super) const DELIMITED: u8 = 2;
const GROUP_START: u8 = 3;
const GROUP_END: u8 = 4;
const FIXED32: u8 = 5;

pub(super) fn tag(number: u32, wire_type: u8) -> u32 {
    number << 3 | u32::from(wire_type)
}

/// Calls `visit` with the tag, the whole span and the payload of each field.
pub(super) fn fields<'a>(
    mut message: &'a [u8],
    mut visit: impl FnMut(u32, &'a [u8], &'a [u8]) -> Result<()>,
) -> Result<()> {
    while !message.is_empty() {
        let start = message;
        let tag = read_tag(&mut message)?;
        let payload = read_payload(&mut message, tag, 0)?;
        visit(tag, consumed(start, message), payload)?;
    }
    Ok(())
}

/// The start of a field: its tag, how many bytes that start takes, and how many follow it.
pub(super) struct Header {
    pub tag: u32,
    pub size: usize,
    pub payload: usize,
}

/// `None` if `start` may be too short to tell.
pub(super) fn header(start: &[u8]) -> Result<Option<Header>> {
    const LONGEST: usize = 20;
    let mut rest = start;
    let read = read_tag(&mut rest).and_then(|tag| match (tag & 7) as u8 {
        DELIMITED => Ok((tag, usize::try_from(read_varint(&mut rest)?).map_err(|_| Error::Protobuf)?)),
        _ => read_payload(&mut rest, tag, 0).map(|_| (tag, 0)),
    });
    match read {
        Ok((tag, payload)) => Ok(Some(Header { tag, size: start.len() - rest.len(), payload })),
        Err(_) if start.len() < LONGEST => Ok(None),
        Err(error) => Err(error),
    }
}

#[inline]
pub(super) fn read_varint(input: &mut &[u8]) -> Result<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *input.split_off_first().ok_or(Error::Protobuf)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Error::Protobuf)
}

pub(super) fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Parsers differ on tags past 32 bits and on field zero, so neither is read at all.
#[inline]
fn read_tag(input: &mut &[u8]) -> Result<u32> {
    u32::try_from(read_varint(input)?).ok().filter(|tag| tag >> 3 != 0).ok_or(Error::Protobuf)
}

#[inline(always)]
fn read_payload<'a>(input: &mut &'a [u8], tag: u32, depth: usize) -> Result<&'a [u8]> {
    let start = *input;
    let length = match (tag & 7) as u8 {
        VARINT => return read_varint(input).map(|_| consumed(start, input)),
        GROUP_START => return skip_group(input, tag >> 3, depth).map(|()| consumed(start, input)),
        DELIMITED => usize::try_from(read_varint(input)?).map_err(|_| Error::Protobuf)?,
        FIXED64 => 8,
        FIXED32 => 4,
        _ => return Err(Error::Protobuf),
    };
    input.split_off(..length).ok_or(Error::Protobuf)
}

fn skip_group(input: &mut &[u8], number: u32, depth: usize) -> Result<()> {
    if depth >= MAX_DEPTH {
        return Err(Error::TooDeep);
    }
    loop {
        let inner = read_tag(input)?;
        if inner == tag(number, GROUP_END) {
            return Ok(());
        }
        read_payload(input, inner, depth + 1)?;
    }
}

fn consumed<'a>(before: &'a [u8], after: &[u8]) -> &'a [u8] {
    before.get(..before.len() - after.len()).unwrap_or_default()
}
