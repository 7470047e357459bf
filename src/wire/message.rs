//! One message in either encoding, read as the master reads it.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::protobuf::{self, DELIMITED, FIXED64, VARINT};
use super::schema::{Enumeration, Field};
use super::value::{Value, Writer};
use super::{Encoding, Error, MAX_FIELDS, Result, json};

/// The fields of a message, one level deep, as spans of its bytes.
///
/// Of duplicate JSON keys the last wins. In protobuf the last scalar wins, submessages merge, and
/// a field with an unexpected wire type is an unknown field.
#[derive(Clone, Debug)]
pub(crate) struct Message<'a> {
    encoding: Encoding,
    /// `None` once several protobuf occurrences were merged.
    bytes: Option<&'a [u8]>,
    members: SmallVec<[Member<'a>; 8]>,
}

#[derive(Clone, Copy, Debug)]
struct Member<'a> {
    /// The protobuf tag; zero in JSON.
    tag: u32,
    /// The quoted JSON key, or the whole protobuf field.
    head: &'a [u8],
    value: &'a [u8],
}

impl Member<'_> {
    fn is(&self, field: Field) -> bool {
        match self.tag {
            0 => json::unquote(self.head).is_some_and(|key| *key == *field.name.as_bytes()),
            tag => tag >> 3 == field.number,
        }
    }
}

impl<'a> Message<'a> {
    pub(crate) fn parse(encoding: Encoding, bytes: &'a [u8]) -> Result<Self> {
        let mut message = Self::empty(encoding);
        message.absorb(bytes)?;
        message.bytes = Some(bytes);
        Ok(message)
    }

    pub(crate) fn empty(encoding: Encoding) -> Self {
        Self { encoding, bytes: None, members: SmallVec::new() }
    }

    pub(crate) fn bytes(&self) -> Cow<'a, [u8]> {
        self.bytes.map_or_else(|| self.with([]).into(), Cow::Borrowed)
    }

    pub(crate) fn message(&self, field: Field) -> Result<Option<Self>> {
        let mut parts = self.values(field, DELIMITED);
        let Some(first) = parts.next() else { return Ok(None) };
        let mut message = self.child(field, first)?;
        for part in parts {
            message.bytes = None;
            message.absorb(part)?;
        }
        Ok(Some(message))
    }

    pub(crate) fn required(&self, field: Field) -> Result<Self> {
        self.message(field)?.ok_or(Error::Missing(field.name))
    }

    /// A missing submessage reads as one with nothing set.
    pub(crate) fn message_or_empty(&self, field: Field) -> Result<Self> {
        Ok(self.message(field)?.unwrap_or_else(|| Self::empty(self.encoding)))
    }

    /// Maps each element of a repeated message field.
    pub(crate) fn list<T>(&self, field: Field, mut read: impl FnMut(Self) -> Result<T>) -> Result<Vec<T>> {
        self.repeated(field, |element| read(self.child(field, element)?))
    }

    pub(crate) fn text(&self, field: Field) -> Result<Option<Cow<'a, [u8]>>> {
        self.values(field, DELIMITED).last().map(|value| self.read_text(field, value)).transpose()
    }

    pub(crate) fn texts(&self, field: Field) -> Result<Vec<Cow<'a, [u8]>>> {
        self.repeated(field, |element| self.read_text(field, element))
    }

    /// Text for matching and display, with invalid UTF-8 replaced.
    pub(crate) fn string(&self, field: Field) -> Result<Option<String>> {
        Ok(self.text(field)?.map(|text| String::from_utf8_lossy(&text).into_owned()))
    }

    pub(crate) fn double(&self, field: Field) -> Result<Option<f64>> {
        let read = |value: &[u8]| match self.encoding {
            Encoding::Json => json::number(value),
            Encoding::Protobuf => value.try_into().ok().map(f64::from_le_bytes),
        };
        let last = self.values(field, FIXED64).last();
        last.map(|value| read(value).ok_or(Error::WrongType(field.name))).transpose()
    }

    pub(crate) fn flag(&self, field: Field) -> bool {
        self.values(field, VARINT).last().is_some_and(|mut value| match self.encoding {
            Encoding::Json => matches!(value, b"true" | b"\"true\""),
            Encoding::Protobuf => protobuf::read_varint(&mut value).is_ok_and(|set| set != 0),
        })
    }

    pub(crate) fn integer(&self, field: Field) -> Option<i32> {
        self.long(field).map(|number| number as i32)
    }

    pub(crate) fn long(&self, field: Field) -> Option<i64> {
        let mut value = self.values(field, VARINT).last()?;
        match self.encoding {
            Encoding::Json => json::number(value).map(|number| number as i64),
            Encoding::Protobuf => protobuf::read_varint(&mut value).ok().map(|number| number as i64),
        }
    }

    /// The last value that `E` knows. Unknown values leave the field as it was.
    pub(crate) fn enumeration<E: Enumeration>(&self, field: Field) -> Result<Option<E>> {
        let mut known = None;
        for mut value in self.values(field, VARINT) {
            let next = match self.encoding {
                Encoding::Json => str::from_utf8(&self.read_text(field, value)?).ok().and_then(E::from_name),
                Encoding::Protobuf => E::try_from(protobuf::read_varint(&mut value)? as i32).ok(),
            };
            known = next.or(known);
        }
        Ok(known)
    }

    /// Encodes this message with some fields replaced in place, or added at the end.
    pub(crate) fn with<const N: usize>(&self, changes: [(Field, Value<'_>); N]) -> Vec<u8> {
        let mut writer = Writer::new(self.encoding);
        let mut changes = changes.map(|(field, value)| (field, Some(value)));
        for member in &self.members {
            match changes.iter_mut().find(|(field, _)| member.is(*field)) {
                None => writer.copy(member.head, member.value),
                Some((field, value)) => value.take().iter().for_each(|v| writer.field(*field, v)),
            }
        }
        for (field, value) in &changes {
            value.iter().for_each(|value| writer.field(*field, value));
        }
        writer.finish()
    }

    fn absorb(&mut self, bytes: &'a [u8]) -> Result<()> {
        let mut push = |tag, head, value| {
            self.members.push(Member { tag, head, value });
            if self.members.len() > MAX_FIELDS { Err(Error::TooWide) } else { Ok(()) }
        };
        match self.encoding {
            Encoding::Json => json::members(bytes, |key, value| push(0, key, value)),
            Encoding::Protobuf => protobuf::fields(bytes, push),
        }
    }

    /// The occurrences of a field that count: at most one in JSON.
    fn values(&self, field: Field, wire_type: u8) -> impl Iterator<Item = &'a [u8]> {
        let (in_json, in_protobuf) = match self.encoding {
            Encoding::Json => (self.members.iter().rfind(|member| member.is(field)), [].iter()),
            Encoding::Protobuf => (None, self.members.iter()),
        };
        let tag = protobuf::tag(field.number, wire_type);
        let in_json = in_json.filter(|member| !json::is_null(member.value));
        in_json.into_iter().chain(in_protobuf.filter(move |m| m.tag == tag)).map(|m| m.value)
    }

    fn repeated<T>(&self, field: Field, mut read: impl FnMut(&'a [u8]) -> Result<T>) -> Result<Vec<T>> {
        let mut list = Vec::new();
        let mut push = |element| {
            list.push(read(element)?);
            if list.len() > MAX_FIELDS { Err(Error::TooWide) } else { Ok(()) }
        };
        for value in self.values(field, DELIMITED) {
            match self.encoding {
                Encoding::Json => json::elements(value, &mut push)?,
                Encoding::Protobuf => push(value)?,
            }
        }
        Ok(list)
    }

    fn child(&self, field: Field, value: &'a [u8]) -> Result<Self> {
        if self.encoding == Encoding::Json && !value.starts_with(b"{") {
            return Err(Error::WrongType(field.name));
        }
        Self::parse(self.encoding, value)
    }

    fn read_text(&self, field: Field, value: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        match self.encoding {
            Encoding::Json => json::unquote(value).ok_or(Error::WrongType(field.name)),
            Encoding::Protobuf => Ok(value.into()),
        }
    }
}
