//! Small helpers for text that people read.

/// "1 offer", "2 offers".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// At most `longest` bytes of `text`, in whole characters.
pub(crate) fn clip(text: &str, longest: usize) -> &str {
    &text[..text.floor_char_boundary(longest)]
}
