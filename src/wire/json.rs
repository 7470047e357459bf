//! A scanner for the JSON that Mesos reads and writes, which finds spans and copies nothing.
//!
//! serde_json will not do: the master takes invalid UTF-8 and numbers such as `01`, and it writes
//! invalid UTF-8 and a bare `NaN`.

use std::borrow::Cow;
use std::io::Write;

use super::{Error, MAX_DEPTH, MAX_FIELDS, Result};

/// Whether text has passed the scanner before, as part of something larger.
pub(super) enum Syntax<'a> {
    Unchecked(&'a mut Outline),
    Valid(&'a Outline),
}

/// The addresses and lengths of the larger objects and arrays in checked text, in order. Without
/// it, text would be scanned once for each level that it is nested in.
#[derive(Debug, Default)]
pub(super) struct Outline(Vec<(usize, usize)>);

impl Outline {
    pub(super) const EMPTY: &'static Self = &Self(Vec::new());
    /// Scanning less than this is as quick as looking it up.
    const SHORTEST: usize = 24;

    fn length_of(&self, nested: &[u8]) -> Option<usize> {
        let index = self.0.binary_search_by_key(&nested.as_ptr().addr(), |(start, _)| *start).ok()?;
        self.0.get(index).map(|(_, length)| *length)
    }
}

/// Calls `visit` with the quoted key and the value of each member.
pub(super) fn members<'a>(
    object: &'a [u8],
    syntax: Syntax<'_>,
    mut visit: impl FnMut(&'a [u8], &'a [u8]) -> Result<()>,
) -> Result<()> {
    let mut scanner = Scanner { text: object, at: 0, syntax };
    scanner.sequence(b'{', b'}', |scanner| visit(scanner.key()?, scanner.value(1)?))?;
    match scanner.peek() {
        None => Ok(()),
        Some(_) => Err(scanner.error()),
    }
}

/// Calls `visit` with each element of a scanned value. As in the master, a lone value is one
/// element, nested arrays flatten and nulls do not count.
pub(super) fn elements<'a>(
    value: &'a [u8],
    outline: &Outline,
    visit: &mut impl FnMut(&'a [u8]) -> Result<()>,
) -> Result<()> {
    Scanner { text: value, at: 0, syntax: Syntax::Valid(outline) }.flatten(visit)
}

pub(super) fn is_null(value: &[u8]) -> bool {
    value == b"null"
}

/// The contents of a scanned string, or `None` for any other value.
pub(super) fn unquote(value: &[u8]) -> Option<Cow<'_, [u8]>> {
    let mut rest = value.strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if !rest.contains(&b'\\') {
        return Some(rest.into());
    }
    let mut text = Vec::with_capacity(rest.len());
    while let Some((&byte, after)) = rest.split_first() {
        rest = after;
        if byte == b'\\' {
            let (character, after) = unescape(rest)?;
            text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            rest = after;
        } else {
            text.push(byte);
        }
    }
    Some(text.into())
}

/// A number, bare or in quotes.
pub(super) fn number(value: &[u8]) -> Option<f64> {
    let text = unquote(value).unwrap_or(value.into());
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    let is_numeral = text.starts_with(|first: char| first == '-' || first.is_ascii_digit());
    (is_numeral || matches!(text, "Infinity" | "NaN")).then(|| text.parse().ok())?
}

/// Writes a string in ASCII where it can: some clients miscount a record with raw UTF-8 in it.
pub(super) fn write_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for chunk in text.utf8_chunks() {
        for unit in chunk.valid().encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ (b'"' | b'\\')) => out.extend([b'\\', byte]),
                Ok(byte @ b' '..=b'~') => out.push(byte),
                _ => _ = write!(out, "\\u{unit:04x}"),
            }
        }
        out.extend_from_slice(chunk.invalid());
    }
    out.push(b'"');
}

/// Reads what follows a backslash, and returns the rest.
fn unescape(text: &[u8]) -> Option<(char, &[u8])> {
    let (kind, rest) = text.split_first()?;
    let character = match kind {
        b'"' | b'\\' | b'/' => char::from(*kind),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => return unescape_unicode(rest),
        _ => return None,
    };
    Some((character, rest))
}

fn unescape_unicode(text: &[u8]) -> Option<(char, &[u8])> {
    fn code_unit(text: &[u8]) -> Option<(u16, &[u8])> {
        let (digits, rest) = text.split_at_checked(4)?;
        let unit = digits.iter().try_fold(0, |unit, &d| Some(unit << 4 | char::from(d).to_digit(16)?))?;
        Some((unit as u16, rest))
    }
    let (first, rest) = code_unit(text)?;
    if let Some(character) = char::from_u32(first.into()) {
        return Some((character, rest));
    }
    let (second, rest) = code_unit(rest.strip_prefix(b"\\u")?)?;
    Some((char::decode_utf16([first, second]).next()?.ok()?, rest))
}

/// How far it is to a quote, a backslash or a control character. Looks at eight bytes at a time.
#[inline]
fn plain_length(text: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xff;
    // The lowest bit that this sets is in the first byte under `limit`.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & ONES << 7;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, rest) = text.as_chunks();
    for (index, word) in words.iter().map(|word| u64::from_le_bytes(*word)).enumerate() {
        let found = below(word, b' ') | equal(word, b'"') | equal(word, b'\\');
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + rest.iter().take_while(|&&byte| byte >= b' ' && byte != b'"' && byte != b'\\').count()
}

pub(super) struct Scanner<'a, 'o> {
    text: &'a [u8],
    at: usize,
    syntax: Syntax<'o>,
}

impl<'a> Scanner<'a, '_> {
    /// Does not check the syntax of what it skips.
    pub(super) fn trusting(text: &'a [u8]) -> Self {
        Self { text, at: 0, syntax: Syntax::Valid(Outline::EMPTY) }
    }

    pub(super) fn position(&self) -> usize {
        self.at
    }

    pub(super) fn text(&mut self) -> Result<Cow<'a, [u8]>> {
        let start = self.at;
        let has_escape = self.string()?;
        match self.since(start) {
            [b'"', plain @ .., _] if !has_escape => Ok(plain.into()),
            quoted => unquote(quoted).ok_or(self.error()),
        }
    }

    pub(super) fn value(&mut self, depth: usize) -> Result<&'a [u8]> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(b'{' | b'[') => self.nested(depth)?,
            Some(b'"') => _ = self.string()?,
            _ => self.literal()?,
        }
        Ok(self.since(start))
    }

    fn nested(&mut self, depth: usize) -> Result<()> {
        let start = self.at;
        let rest = self.rest();
        let index = match &mut self.syntax {
            Syntax::Valid(outline) => {
                match outline.length_of(rest) {
                    Some(length) => self.at += length,
                    None => self.skip_nested(),
                }
                return Ok(());
            }
            Syntax::Unchecked(_) if depth >= MAX_DEPTH => return Err(Error::TooDeep),
            Syntax::Unchecked(Outline(spans)) => {
                spans.push((rest.as_ptr().addr(), 0));
                spans.len() - 1
            }
        };
        match rest.first() {
            Some(b'{') => self.sequence(b'{', b'}', |s| s.key().and_then(|_| s.value(depth + 1)))?,
            _ => self.sequence(b'[', b']', |s| s.value(depth + 1))?,
        }
        if let Syntax::Unchecked(Outline(spans)) = &mut self.syntax {
            match spans.get_mut(index) {
                Some((_, length)) if self.at - start >= Outline::SHORTEST && index < MAX_FIELDS => {
                    *length = self.at - start
                }
                _ => spans.truncate(index),
            }
        }
        Ok(())
    }

    /// Only has to count brackets.
    fn skip_nested(&mut self) {
        let mut depth = 0_usize;
        while let Some(byte) = self.text.get(self.at) {
            self.at += 1;
            match byte {
                b'"' => _ = self.rest_of_string(),
                b'{' | b'[' => depth += 1,
                b'}' | b']' if depth <= 1 => return,
                b'}' | b']' => depth -= 1,
                _ => {}
            }
        }
    }

    fn flatten(&mut self, visit: &mut impl FnMut(&'a [u8]) -> Result<()>) -> Result<()> {
        if self.peek() == Some(b'[') {
            return self.sequence(b'[', b']', |scanner| scanner.flatten(visit));
        }
        let element = self.value(0)?;
        if is_null(element) { Ok(()) } else { visit(element) }
    }

    fn sequence<T>(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<()> {
        let mut has_more = self.enter(open, close)?;
        while has_more {
            item(self)?;
            has_more = self.proceed(close)?;
        }
        Ok(())
    }

    /// Returns whether the object or array has anything in it.
    #[inline]
    pub(super) fn enter(&mut self, open: u8, close: u8) -> Result<bool> {
        self.expect(open).map(|()| !self.eat(close))
    }

    /// Returns whether another member or element follows.
    #[inline]
    pub(super) fn proceed(&mut self, close: u8) -> Result<bool> {
        if self.eat(b',') { Ok(true) } else { self.expect(close).map(|()| false) }
    }

    #[inline]
    pub(super) fn key(&mut self) -> Result<&'a [u8]> {
        self.peek();
        let start = self.at;
        self.string()?;
        let key = self.since(start);
        self.expect(b':')?;
        Ok(key)
    }

    /// Returns whether it has an escape.
    #[inline]
    fn string(&mut self) -> Result<bool> {
        self.expect(b'"')?;
        self.rest_of_string()
    }

    #[inline]
    fn rest_of_string(&mut self) -> Result<bool> {
        self.at += plain_length(self.rest());
        if self.text.get(self.at) != Some(&b'"') {
            return self.rest_with_escapes().map(|()| true);
        }
        self.at += 1;
        Ok(false)
    }

    #[cold]
    fn rest_with_escapes(&mut self) -> Result<()> {
        while let Some(escape) = self.rest().strip_prefix(b"\\") {
            let (_, rest) = unescape(escape).ok_or(self.error())?;
            self.at = self.text.len() - rest.len() + plain_length(rest);
        }
        self.rest().starts_with(b"\"").then(|| self.at += 1).ok_or(self.error())
    }

    fn literal(&mut self) -> Result<()> {
        let start = self.at;
        self.skip_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'));
        match self.since(start) {
            b"true" | b"false" | b"null" => Ok(()),
            _ if matches!(self.syntax, Syntax::Valid(_)) => Ok(()),
            other if number(other).is_some() => Ok(()),
            _ => Err(Error::Json(start)),
        }
    }

    /// The next byte that is not white space.
    #[inline]
    pub(super) fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                byte @ b'!'.. => return Some(byte),
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn expect(&mut self, byte: u8) -> Result<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.error()) }
    }

    fn skip_while(&mut self, skips: impl Fn(u8) -> bool) {
        self.at += self.rest().iter().take_while(|&&byte| skips(byte)).count();
    }

    fn rest(&self) -> &'a [u8] {
        self.text.get(self.at..).unwrap_or_default()
    }

    fn since(&self, start: usize) -> &'a [u8] {
        self.text.get(start..self.at).unwrap_or_default()
    }

    fn error(&self) -> Error {
        Error::Json(self.at)
    }
}
