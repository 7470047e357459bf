//! Text that frameworks chose, as the value of a label.

use crate::text::clip;

const LONGEST_LABEL: usize = 200;

pub(super) type Labels = Vec<(&'static str, String)>;

/// The format escapes newlines, but has no way to write other line breaks.
pub(super) fn label(name: &'static str, value: &str) -> (&'static str, String) {
    let is_break = |c: char| c.is_control() && c != '\n' || matches!(c, '\u{2028}' | '\u{2029}');
    (name, clip(value, LONGEST_LABEL).replace(is_break, "\u{fffd}"))
}
