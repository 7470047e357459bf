//! One message in either encoding, read as the master reads it.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use smallvec::SmallVec;

use super::json::{self, Outline, Syntax};
use super::protobuf::{self, DELIMITED, FIXED64, VARINT};
use super::schema::{Enumeration, Field};
use super::value::{Value, Writer};
use super::{Encoding, Error, MAX_ENTRIES, MAX_FIELDS, Result};
use crate::model::Name;
use crate::util::text::bounded;

/// The fields of a message, one level deep, as spans of its bytes.
///
/// Of duplicate JSON keys the last wins. In protobuf the last scalar wins, submessages merge, and
/// a field with an unexpected wire type is an unknown field.
#[derive(Clone, Debug)]
pub(crate) struct Message<'a> {
    encoding: Encoding,
    /// What the members are spans of: its own bytes, or its parent's once several occurrences were merged.
    bytes: &'a [u8],
    is_whole: bool,
    members: SmallVec<[Member; 6]>,
    /// Shared by all messages of one JSON text.
    outline: Option<Rc<Outline>>,
    /// How many entries of lists have been read from all messages of one call.
    entries: Option<&'a Cell<usize>>,
}

/// Small, because messages are moved about a great deal.
#[derive(Clone, Copy, Debug)]
struct Member {
    /// The protobuf tag. In JSON the length of the quoted key, with [`ESCAPED`] if it has an escape.
    tag: u32,
    start: u32,
    value: u32,
    end: u32,
}

const ESCAPED: u32 = 1 << 31;

impl<'a> Message<'a> {
    pub(crate) fn parse(encoding: Encoding, bytes: &'a [u8]) -> Result<Self> {
        let mut message = Self::unread(encoding, bytes);
        let mut outline = Outline::default();
        message.absorb(bytes, Syntax::Unchecked(&mut outline))?;
        message.outline = (encoding == Encoding::Json).then(|| outline.into());
        Ok(message)
    }

    /// Bounds all its lists together, since an entry of two bytes can take a hundred once it is read.
    pub(super) fn counting(self, entries: &'a Cell<usize>) -> Self {
        Self { entries: Some(entries), ..self }
    }

    pub(crate) fn empty(encoding: Encoding) -> Self {
        Self { is_whole: false, ..Self::unread(encoding, &[]) }
    }

    pub(super) fn has_only(&self, fields: &[Field]) -> bool {
        self.members.iter().all(|member| fields.iter().any(|field| self.is(member, *field)))
    }

    pub(crate) fn bytes(&self) -> Cow<'a, [u8]> {
        if self.is_whole { self.bytes.into() } else { self.with([]).into() }
    }

    pub(crate) fn message(&self, field: Field) -> Result<Option<Self>> {
        let mut parts = self.values(field, DELIMITED);
        let Some(first) = parts.next() else { return Ok(None) };
        let Some(second) = parts.next() else { return self.child(field, first).map(Some) };
        let mut merged = Self { bytes: self.bytes, entries: self.entries, ..Self::empty(self.encoding) };
        [first, second]
            .into_iter()
            .chain(parts)
            .try_for_each(|part| merged.absorb(part, Syntax::Valid(self.outline())))?;
        Ok(Some(merged))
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

    /// Maps each key and value of a map from text to messages: an object in JSON, and a list of pairs in protobuf.
    pub(super) fn map<T>(
        &self,
        field: Field,
        mut read: impl FnMut(&[u8], Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.encoding == Encoding::Protobuf {
            let key = Field { name: "key", number: 1 };
            let value = Field { name: "value", number: 2 };
            return self.list(field, |pair| {
                read(&pair.text(key)?.unwrap_or_default(), pair.message_or_empty(value)?)
            });
        }
        let object = self.message_or_empty(field)?;
        let read_member = |member: &Member| {
            let key = object.read_text(field, object.head(member))?;
            read(&key, object.child(field, object.span(member.value, member.end))?)
        };
        object.members.iter().map(read_member).collect()
    }

    pub(crate) fn text(&self, field: Field) -> Result<Option<Cow<'a, [u8]>>> {
        self.values(field, DELIMITED).last().map(|value| self.read_text(field, value)).transpose()
    }

    pub(crate) fn texts(&self, field: Field) -> Result<Vec<Cow<'a, [u8]>>> {
        self.repeated(field, |element| self.read_text(field, element))
    }

    /// Text for matching and display, with invalid UTF-8 replaced.
    pub(crate) fn string(&self, field: Field) -> Result<Option<String>> {
        Ok(self.text(field)?.map(|text| lossy(&text).into_owned()))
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
    pub(crate) fn with<'v>(&self, changes: impl IntoIterator<Item = (Field, Value<'v>)>) -> Vec<u8> {
        let mut writer = Writer::new(self.encoding, if self.is_whole { self.bytes.len() } else { 0 });
        let mut changes: SmallVec<[_; 3]> =
            changes.into_iter().map(|(field, value)| (field, Some(value))).collect();
        for member in &self.members {
            match changes.iter_mut().find(|(field, _)| self.is(member, *field)) {
                None => writer.copy(self.head(member), self.span(member.value, member.end)),
                Some((field, value)) => {
                    if let Some(v) = &value.take() {
                        writer.field(*field, v);
                    }
                }
            }
        }
        for (field, value) in &changes {
            if let Some(value) = &value {
                writer.field(*field, value);
            }
        }
        writer.finish()
    }

    fn unread(encoding: Encoding, bytes: &'a [u8]) -> Self {
        Self { encoding, bytes, is_whole: true, members: SmallVec::new(), outline: None, entries: None }
    }

    fn outline(&self) -> &Outline {
        self.outline.as_deref().unwrap_or(Outline::EMPTY)
    }

    /// Adds the fields of `part`, which is a span of `self.bytes`.
    fn absorb(&mut self, part: &'a [u8], syntax: Syntax<'_>) -> Result<()> {
        if self.bytes.len() >= ESCAPED as usize {
            return Err(Error::TooWide);
        }
        let base = self.bytes.as_ptr().addr();
        let offset = |span: &[u8]| (span.as_ptr().addr() - base) as u32;
        let mut push = |tag, head: &[u8], value: &[u8]| {
            self.members.push(Member {
                tag,
                start: offset(head),
                value: offset(value),
                end: offset(value) + value.len() as u32,
            });
            if self.members.len() > MAX_FIELDS { Err(Error::TooWide) } else { Ok(()) }
        };
        match self.encoding {
            Encoding::Json => json::members(part, syntax, |key, value| {
                push(key.len() as u32 | if key.contains(&b'\\') { ESCAPED } else { 0 }, key, value)
            }),
            Encoding::Protobuf => protobuf::fields(part, push),
        }
    }

    fn span(&self, start: u32, end: u32) -> &'a [u8] {
        self.bytes.get(start as usize..end as usize).unwrap_or_default()
    }

    /// The quoted JSON key, or the whole protobuf field.
    fn head(&self, member: &Member) -> &'a [u8] {
        match self.encoding {
            Encoding::Json => self.span(member.start, member.start + (member.tag & !ESCAPED)),
            Encoding::Protobuf => self.span(member.start, member.end),
        }
    }

    #[inline]
    fn is(&self, member: &Member, field: Field) -> bool {
        match self.encoding {
            Encoding::Protobuf => member.tag >> 3 == field.number,
            Encoding::Json if member.tag & ESCAPED != 0 => {
                json::unquote(self.head(member)).is_some_and(|key| *key == *field.name.as_bytes())
            }
            Encoding::Json => {
                member.tag as usize == field.name.len() + 2
                    && self.span(member.start + 1, member.start + member.tag - 1) == field.name.as_bytes()
            }
        }
    }

    /// The occurrences of a field that count: at most one in JSON.
    #[inline]
    fn values(&self, field: Field, wire_type: u8) -> impl Iterator<Item = &'a [u8]> {
        let (members, tag) = match self.encoding {
            Encoding::Protobuf => (self.members.as_slice(), protobuf::tag(field.number, wire_type)),
            Encoding::Json => {
                let last = self.members.iter().rfind(|member| self.is(member, field));
                let set = last.filter(|member| !json::is_null(self.span(member.value, member.end)));
                set.map_or(([].as_slice(), 0), |member| (std::slice::from_ref(member), member.tag))
            }
        };
        members
            .iter()
            .filter(move |member| member.tag == tag)
            .map(|member| self.span(member.value, member.end))
    }

    fn repeated<T>(&self, field: Field, mut read: impl FnMut(&'a [u8]) -> Result<T>) -> Result<Vec<T>> {
        let mut list = Vec::new();
        let mut push = |element| {
            if self.entries.is_some_and(|entries| entries.replace(entries.get() + 1) >= MAX_ENTRIES) {
                return Err(Error::TooMany("entries of lists", MAX_ENTRIES));
            }
            list.push(read(element)?);
            if list.len() > MAX_FIELDS { Err(Error::TooWide) } else { Ok(()) }
        };
        for value in self.values(field, DELIMITED) {
            match self.encoding {
                Encoding::Json => json::elements(value, self.outline(), &mut push)?,
                Encoding::Protobuf => push(value)?,
            }
        }
        Ok(list)
    }

    fn child(&self, field: Field, value: &'a [u8]) -> Result<Self> {
        if self.encoding == Encoding::Json && !value.starts_with(b"{") {
            return Err(Error::WrongType(field.name));
        }
        let mut child = Self {
            outline: self.outline.clone(),
            entries: self.entries,
            ..Self::unread(self.encoding, value)
        };
        child.absorb(value, Syntax::Valid(self.outline())).map(|()| child)
    }

    fn read_text(&self, field: Field, value: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        match self.encoding {
            Encoding::Json => json::unquote(value).ok_or(Error::WrongType(field.name)),
            Encoding::Protobuf => Ok(value.into()),
        }
    }
}

/// Checking first is several times faster than [`String::from_utf8_lossy`] alone.
pub(super) fn lossy(text: &[u8]) -> Cow<'_, str> {
    str::from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::Borrowed)
}

pub(super) fn read_name(name: &[u8]) -> Name {
    Name::usual(name).unwrap_or_else(|| bounded(&lossy(name)).as_str().into())
}
