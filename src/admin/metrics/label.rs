//! Text that frameworks chose, as the value of a label.

use md5::{Digest, Md5};

use crate::util::text::clip;

const LONGEST_LABEL: usize = 200;

pub(super) type Labels = Vec<(&'static str, String)>;

/// The format escapes newlines, but has no way to write other line breaks. A value that had to be altered
/// ends in a digest, so that no two become the same series.
pub(super) fn label(name: &'static str, value: &str) -> (&'static str, String) {
    let is_break = |c: char| c.is_control() && c != '\n' || matches!(c, '\u{2028}' | '\u{2029}');
    if value.len() <= LONGEST_LABEL && !value.contains(is_break) {
        return (name, value.into());
    }
    let digest = format!("~{}", hex::encode(&Md5::digest(value)[..4]));
    (name, clip(value, LONGEST_LABEL - digest.len()).replace(is_break, "\u{fffd}") + &digest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_are_clipped_or_altered_stay_apart() {
        let long = "x".repeat(300);
        assert_ne!(label("name", &format!("{long}a")), label("name", &format!("{long}b")));
        assert_ne!(label("name", "a\r"), label("name", "a\t"));
        assert_eq!((label("name", &long).1.len(), label("name", "a\n").1), (LONGEST_LABEL, "a\n".into()));
    }
}
