//! Small helpers for text that people read.

use sha2::{Digest, Sha256};

/// In bytes. Texts that frameworks choose are kept, stored and shown at no greater length.
pub(crate) const LONGEST_TEXT: usize = 256;
/// What is kept of the start and of the end of a longer one, so that globs for either still match.
const KEPT_START: usize = 160;
const KEPT_END: usize = 64;

/// `text` itself if it is short enough. Otherwise a digest stands for its middle, so two texts stay different.
pub(crate) fn bounded(text: &str) -> String {
    if text.len() <= LONGEST_TEXT {
        return text.into();
    }
    let end = &text[text.ceil_char_boundary(text.len() - KEPT_END)..];
    format!("{}{}{end}", clip(text, KEPT_START), stand_in(text))
}

/// The start of `shown`, which takes the place of `text`, with a digest that keeps two texts different.
pub(crate) fn bounded_as(shown: &str, text: &str) -> String {
    format!("{}{}", clip(shown, KEPT_START + KEPT_END), stand_in(text))
}

fn stand_in(text: &str) -> String {
    format!("…{}…", hex::encode(&Sha256::digest(text)[..12]))
}

/// "1 offer", "2 offers".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// At most `longest` bytes of `text`, in whole characters.
pub(crate) fn clip(text: &str, longest: usize) -> &str {
    &text[..text.floor_char_boundary(longest)]
}

/// Writes out what could move the cursor or reorder a line, since frameworks choose much of the text.
pub(crate) fn safe(text: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars().map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, best)| best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_texts_keep_both_ends_and_stay_different() {
        let name = |middle: &str| format!("etl-{0}{middle}{0}.py", "é".repeat(500));
        let one = bounded(&name("a"));
        assert!(one.len() <= LONGEST_TEXT && one.starts_with("etl-é") && one.ends_with("é.py"), "{one}");
        assert_ne!(one, bounded(&name("b")));
        assert_eq!(bounded(&one), one);
    }
}
