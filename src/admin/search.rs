//! The words that a list is searched for.

use std::collections::BTreeSet;

use super::{Refusal, Result};

/// In bytes. Each word is looked for in each row, for offers under the engine's lock.
const LONGEST_SEARCH: usize = 1_000;

/// In lower case.
pub(super) fn words(search: Option<&str>) -> Result<BTreeSet<String>> {
    let search = search.unwrap_or_default();
    if search.len() > LONGEST_SEARCH {
        return Err(Refusal::bad_request(format!("a search may have at most {LONGEST_SEARCH} bytes")));
    }
    Ok(search.split_whitespace().map(str::to_lowercase).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_counts_once_and_a_long_search_is_refused() {
        assert_eq!(words(Some(" Rack  rack R1 ")).ok(), Some(["r1".into(), "rack".into()].into()));
        assert!(words(Some(&"a".repeat(LONGEST_SEARCH))).is_ok());
        assert!(words(Some(&"a".repeat(LONGEST_SEARCH + 1))).is_err());
    }
}
