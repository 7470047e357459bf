//! Values to write into a message, in whichever encoding it has.

use std::borrow::Cow;
use std::io::Write;

use super::protobuf::{self, DELIMITED, FIXED64, VARINT};
use super::schema::{Enumeration, Field, id};
use super::{Encoding, json};

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Text(&'a [u8]),
    Double(f64),
    Flag(bool),
    Integer(i64),
    Enum(&'static str, i32),
    Message(Vec<(Field, Self)>),
    /// A message that is already in the encoding being written.
    Encoded(Cow<'a, [u8]>),
    /// An empty list leaves the field out, as the master does.
    List(Vec<Self>),
}

impl<'a> Value<'a> {
    pub(crate) const ABSENT: Self = Self::List(Vec::new());

    pub(crate) fn message(fields: impl IntoIterator<Item = (Field, Self)>) -> Self {
        Self::Message(fields.into_iter().collect())
    }

    pub(crate) fn list(elements: impl IntoIterator<Item = Self>) -> Self {
        Self::List(elements.into_iter().collect())
    }

    pub(crate) fn text(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::Text(text.as_ref())
    }

    pub(crate) fn id(value: &'a impl AsRef<[u8]>) -> Self {
        Self::message([(id::VALUE, Self::text(value))])
    }
}

impl<E: Enumeration> From<E> for Value<'_> {
    fn from(value: E) -> Self {
        Self::Enum(value.name(), value.into())
    }
}

impl From<Vec<u8>> for Value<'_> {
    fn from(encoded: Vec<u8>) -> Self {
        Self::Encoded(encoded.into())
    }
}

/// Writes one message, field by field. JSON comes out compact, with no newline.
pub(super) struct Writer {
    encoding: Encoding,
    out: Vec<u8>,
}

impl Writer {
    /// `size` is about how long the message will be.
    pub(super) fn new(encoding: Encoding, size: usize) -> Self {
        let mut out = Vec::with_capacity(size + 32);
        if encoding == Encoding::Json {
            out.push(b'{');
        }
        Self { encoding, out }
    }

    /// Copies a field as [`super::Message`] found it.
    pub(super) fn copy(&mut self, head: &[u8], value: &[u8]) {
        if self.encoding == Encoding::Protobuf {
            return self.out.extend_from_slice(head);
        }
        self.comma();
        self.out.extend_from_slice(head);
        self.out.push(b':');
        self.out.extend_from_slice(value);
    }

    pub(super) fn field(&mut self, field: Field, value: &Value<'_>) {
        match (self.encoding, value) {
            (_, Value::List(elements)) if elements.is_empty() => {}
            (Encoding::Protobuf, _) => self.protobuf(field.number, value),
            (Encoding::Json, _) => {
                self.comma();
                _ = write!(self.out, "\"{}\":", field.name);
                self.json(value);
            }
        }
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        if self.encoding == Encoding::Json {
            self.out.push(b'}');
        }
        self.out
    }

    fn nested(&self, fields: &[(Field, Value<'_>)]) -> Vec<u8> {
        let mut writer = Self::new(self.encoding, 0);
        fields.iter().for_each(|(field, value)| writer.field(*field, value));
        writer.finish()
    }

    fn comma(&mut self) {
        if !matches!(self.out.last(), Some(b'{' | b'[')) {
            self.out.push(b',');
        }
    }

    fn json(&mut self, value: &Value<'_>) {
        match value {
            Value::Text(text) => json::write_string(text, &mut self.out),
            // Debug keeps the ".0" that the master writes, so clients still get a float.
            Value::Double(number) => _ = write!(self.out, "{number:?}"),
            Value::Flag(flag) => _ = write!(self.out, "{flag}"),
            Value::Integer(number) => _ = write!(self.out, "{number}"),
            Value::Enum(name, _) => json::write_string(name.as_bytes(), &mut self.out),
            Value::Message(fields) => self.out.extend(self.nested(fields)),
            Value::Encoded(bytes) => self.out.extend_from_slice(bytes),
            Value::List(elements) => {
                self.out.push(b'[');
                for element in elements {
                    self.comma();
                    self.json(element);
                }
                self.out.push(b']');
            }
        }
    }

    fn protobuf(&mut self, number: u32, value: &Value<'_>) {
        match value {
            Value::Text(bytes) => self.delimited(number, bytes),
            Value::Encoded(bytes) => self.delimited(number, bytes),
            Value::Message(fields) => self.delimited(number, &self.nested(fields)),
            Value::Flag(flag) => self.varint(number, VARINT, u64::from(*flag)),
            Value::Enum(_, value) => self.varint(number, VARINT, *value as u64),
            Value::Integer(value) => self.varint(number, VARINT, *value as u64),
            Value::List(elements) => elements.iter().for_each(|e| self.protobuf(number, e)),
            Value::Double(value) => {
                protobuf::write_varint(protobuf::tag(number, FIXED64).into(), &mut self.out);
                self.out.extend(value.to_le_bytes());
            }
        }
    }

    fn delimited(&mut self, number: u32, bytes: &[u8]) {
        self.varint(number, DELIMITED, bytes.len() as u64);
        self.out.extend_from_slice(bytes);
    }

    fn varint(&mut self, number: u32, wire_type: u8, value: u64) {
        protobuf::write_varint(protobuf::tag(number, wire_type).into(), &mut self.out);
        protobuf::write_varint(value, &mut self.out);
    }
}
