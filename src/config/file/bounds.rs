//! What all files of a config may hold together. It is counted before they are parsed, since a table of five bytes
//! takes over a kilobyte once it is.

use std::cell::Cell;

use toml_parser::lexer::TokenKind;

use crate::policy::pattern::needs_compiling;

/// Each is counted by the bracket, brace or dot that opens it. A rule with its group takes about six.
const MOST_TABLES: usize = 150_000;
const MOST_WORDS: usize = 600_000;
/// In bytes.
const LONGEST_WORD: usize = 4096;
const MOST_COMPILED_BYTES: usize = 64 << 10;
const MOST_COMPILED_GLOBS: usize = 5_000;
/// Each is tried on every group or user that starts as it does.
const MOST_NAME_PATTERNS: usize = 10_000;
const MOST_OVERRIDES: usize = 1_000;
pub(super) const MOST_GLOBS_IN_A_LIST: usize = 1_000;
pub(super) const MOST_RESOURCES: usize = 32;

/// How much of each has been read so far.
#[derive(Default)]
pub(super) struct Bounds {
    tables: Cell<usize>,
    words: Cell<usize>,
    compiled_bytes: Cell<usize>,
    compiled_globs: Cell<usize>,
    name_patterns: Cell<usize>,
    overrides: Cell<usize>,
}

impl Bounds {
    /// A text that does not fit is not counted. The error has the offset at which it passed a bound.
    pub(super) fn count_text(&self, text: &str) -> Result<(), (usize, String)> {
        let tables = self.tables.clone();
        let words = self.words.clone();
        for token in toml_parser::Source::new(text).lex() {
            let counted = match token.kind() {
                TokenKind::Dot | TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                    count(&tables, 1, MOST_TABLES, "tables and lists")
                }
                TokenKind::Comment | TokenKind::Whitespace => Ok(()),
                _ if token.span().len() > LONGEST_WORD => {
                    Err(format!("a key or a value may have at most {LONGEST_WORD} bytes"))
                }
                kind if kind == TokenKind::Atom || kind.encoding().is_some() => {
                    count(&words, 1, MOST_WORDS, "keys and values")
                }
                _ => Ok(()),
            };
            counted.map_err(|cause| (token.span().start(), cause))?;
        }
        self.tables.set(tables.get());
        self.words.set(words.get());
        Ok(())
    }

    pub(super) fn count_globs(&self, globs: &[String]) -> Result<(), String> {
        for glob in globs.iter().filter(|glob| needs_compiling(glob)) {
            count(&self.compiled_globs, 1, MOST_COMPILED_GLOBS, "globs with more than text and *")?;
            count(
                &self.compiled_bytes,
                glob.len(),
                MOST_COMPILED_BYTES,
                "bytes of globs with more than text and *",
            )?;
        }
        Ok(())
    }

    pub(super) fn count_name_pattern(&self) -> Result<(), String> {
        count(&self.name_patterns, 1, MOST_NAME_PATTERNS, "patterns of groups and users")
    }

    pub(super) fn count_override(&self) -> Result<(), String> {
        count(&self.overrides, 1, MOST_OVERRIDES, "overrides")
    }
}

fn count(so_far: &Cell<usize>, more: usize, most: usize, what: &str) -> Result<(), String> {
    so_far.update(|count| count + more);
    if so_far.get() > most {
        return Err(format!("a config may have at most {most} {what}, in all its files together"));
    }
    Ok(())
}
