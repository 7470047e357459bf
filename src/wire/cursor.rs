//! Reads what a master wrote in one pass, where [`super::Message`] takes one for each level.
//!
//! It is for offers, which come by the thousand. It does not follow the master's rules for odd
//! spellings, since the master writes none, so it must never read a call.

use std::borrow::Cow;
use std::ops::Range;

use super::json::{self, Scanner};
use super::protobuf::{self, DELIMITED, FIXED64};
use super::schema::Field;
use super::{Encoding, Error, Result};

/// Stands at the value of one field. A value that is not read is skipped.
pub(super) trait Cursor<'a>: Sized {
    const ENCODING: Encoding;

    fn new(message: &'a [u8]) -> Self;

    fn is(&self, field: Field) -> bool;

    /// Visits each field of a message.
    fn fields(&mut self, visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()>;

    /// Visits the elements of a repeated field that stand together: all in JSON, and one in protobuf.
    fn elements(&mut self, visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()>;

    fn text(&mut self) -> Result<Cow<'a, [u8]>>;

    fn double(&mut self) -> Result<f64>;

    /// Where the value starts, with its tag and length in protobuf.
    fn start(&self) -> usize;

    /// Where it is without those, once it has been read.
    fn span(&self, start: usize) -> Range<usize>;

    /// The text in a message such as an id.
    fn text_in(&mut self, field: Field) -> Result<Option<Cow<'a, [u8]>>> {
        let mut text = None;
        self.fields(|cursor| {
            if cursor.is(field) {
                text = Some(cursor.text()?);
            }
            Ok(())
        })?;
        Ok(text)
    }
}

pub(super) struct Protobuf<'a> {
    base: usize,
    tag: u32,
    field: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Protobuf<'a> {
    fn payload(&self, wire_type: u8) -> Result<&'a [u8]> {
        if self.tag & 7 == u32::from(wire_type) { Ok(self.payload) } else { Err(Error::Protobuf) }
    }
}

impl<'a> Cursor<'a> for Protobuf<'a> {
    const ENCODING: Encoding = Encoding::Protobuf;

    fn new(message: &'a [u8]) -> Self {
        Self { base: message.as_ptr().addr(), tag: DELIMITED.into(), field: message, payload: message }
    }

    fn is(&self, field: Field) -> bool {
        self.tag >> 3 == field.number
    }

    #[inline]
    fn fields(&mut self, mut visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        protobuf::fields(self.payload(DELIMITED)?, |tag, field, payload| {
            visit(&mut Self { base: self.base, tag, field, payload })
        })
    }

    fn elements(&mut self, mut visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        visit(self)
    }

    fn text(&mut self) -> Result<Cow<'a, [u8]>> {
        self.payload(DELIMITED).map(Cow::Borrowed)
    }

    fn double(&mut self) -> Result<f64> {
        self.payload(FIXED64)?.try_into().map(f64::from_le_bytes).map_err(|_| Error::Protobuf)
    }

    fn start(&self) -> usize {
        self.field.as_ptr().addr() - self.base
    }

    fn span(&self, _: usize) -> Range<usize> {
        let start = self.payload.as_ptr().addr() - self.base;
        start..start + self.payload.len()
    }
}

pub(super) struct Json<'a> {
    scanner: Scanner<'a, 'a>,
    key: &'a [u8],
}

impl Json<'_> {
    #[inline]
    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut visit: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut has_more = self.scanner.enter(open, close)?;
        while has_more {
            if open == b'{' {
                self.key = self.scanner.key()?;
            }
            self.scanner.peek();
            let start = self.start();
            visit(self)?;
            if self.start() == start {
                self.scanner.value(0)?;
            }
            has_more = self.scanner.proceed(close)?;
        }
        Ok(())
    }
}

impl<'a> Cursor<'a> for Json<'a> {
    const ENCODING: Encoding = Encoding::Json;

    fn new(message: &'a [u8]) -> Self {
        Self { scanner: Scanner::trusting(message), key: &[] }
    }

    #[inline]
    fn is(&self, field: Field) -> bool {
        matches!(self.key, [_, name @ .., _] if name == field.name.as_bytes())
    }

    fn fields(&mut self, visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"{}", visit)
    }

    fn elements(&mut self, visit: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.sequence(*b"[]", visit)
    }

    fn text(&mut self) -> Result<Cow<'a, [u8]>> {
        self.scanner.text()
    }

    fn double(&mut self) -> Result<f64> {
        json::number(self.scanner.value(0)?).ok_or(Error::Json(self.start()))
    }

    fn start(&self) -> usize {
        self.scanner.position()
    }

    fn span(&self, start: usize) -> Range<usize> {
        start..self.start()
    }
}
