//! The globs of `match`, and of the names of groups and users.

use std::fmt;
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// One or more globs, of which any may match. `*` also matches `/`.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    texts: Arc<[String]>,
    /// Those that need it. A compiled glob takes kilobytes, and a config can have a great many simple ones.
    compiled: Option<Arc<GlobSet>>,
}

/// What every text that the glob matches starts with.
pub(crate) fn literal_start(glob: &str) -> &str {
    let start = glob.split(SPECIAL).next().unwrap_or_default();
    // The slash before `**` need not be there.
    if glob.contains("**") { start.trim_end_matches('/') } else { start }
}

/// Whether it has more than plain text and single stars.
pub(crate) fn needs_compiling(glob: &str) -> bool {
    glob.contains(['?', '[', '{', '}', '\\']) || glob.contains("**")
}

fn matches_with_stars(glob: &str, text: &str) -> bool {
    let Some((first, others)) = glob.split_once('*') else { return glob == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let Some(between) = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else {
        return false;
    };
    middle.split('*').try_fold(between, |rest, piece| Some(rest.split_once(piece)?.1)).is_some()
}

impl Pattern {
    pub(crate) fn new(texts: Vec<String>) -> Result<Self, String> {
        if !texts.iter().any(|text| needs_compiling(text)) {
            return Ok(Self { texts: texts.into(), compiled: None });
        }
        let mut globs = GlobSetBuilder::new();
        for text in texts.iter().filter(|text| needs_compiling(text)) {
            let glob = GlobBuilder::new(text).backslash_escape(true).empty_alternates(true).build();
            globs.add(glob.map_err(|error| format!("{text:?} is not a valid glob: {}", error.kind()))?);
        }
        let compiled = globs.build().map_err(|error| error.to_string())?;
        Ok(Self { texts: texts.into(), compiled: Some(compiled.into()) })
    }

    pub(crate) fn matches(&self, text: &str) -> bool {
        let Some(compiled) = &self.compiled else {
            return self.texts.iter().any(|glob| matches_with_stars(glob, text));
        };
        let mut simple = self.texts.iter().filter(|glob| !needs_compiling(glob));
        compiled.is_match(text) || simple.any(|glob| matches_with_stars(glob, text))
    }

    pub(crate) fn texts(&self) -> &[String] {
        &self.texts
    }

    pub(crate) fn first(&self) -> &str {
        self.texts.first().map_or("", String::as_str)
    }

    pub(crate) fn is_literal(&self) -> bool {
        self.texts.iter().all(|text| !text.contains(SPECIAL))
    }

    /// Why it may not match what its author meant.
    pub(crate) fn doubt(&self) -> Option<String> {
        self.texts.iter().find_map(|text| {
            let outside_braces = || text.split('{').enumerate().map(|(index, part)| match index {
                0 => part,
                _ => part.split_once('}').map_or("", |(_, after)| after),
            });
            // In a name such as com.example.* the last dot is like the others.
            let is_any_text = text.matches('.').count() == text.matches(".*").count() && text.replace("\\.", "").contains(".*")
                || text.contains("-.*") || text.contains("_.*");
            let is_regex = is_any_text
                || text.starts_with('^')
                || text.ends_with('$')
                || [".+", "]+", "\\d", "\\w"].iter().any(|sign| text.contains(sign))
                || text.replace("\\|", "").contains('|');
            if is_regex {
                Some(format!("{text:?} is read as a glob, and not as a regular expression; write * for any text, and {{a,b}} for either"))
            } else if outside_braces().any(|part| part.replace("\\,", "").contains(',')) {
                let names = Vec::from_iter(text.split(',').map(str::trim));
                Some(format!("{text:?} is read as one name with a comma in it; for several write {names:?}"))
            } else {
                text.starts_with('$').then(|| format!("{text:?} is read as it stands, since the gate fills in no shell variables"))
            }
        })
    }

    /// Whether this is sure to match all that `other` does. With no wildcard but `*`, it does
    /// if it matches the text of `other`, since only a `*` can stand where that has a wildcard.
    pub(super) fn includes(&self, other: &Self) -> bool {
        let is_simple = |text: &String| !text.contains(['[', '{', '\\']);
        let only_stars = self.texts.iter().all(|text| is_simple(text) && !text.contains('?'));
        other.texts.iter().all(|text| {
            self.texts.contains(text)
                || (other.is_literal() || only_stars && is_simple(text)) && self.matches(text)
        })
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted: Vec<_> = self.texts.iter().map(|text| format!("{text:?}")).collect();
        f.write_str(&quoted.join(" or "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::util::seeded::config(500))]

        #[test]
        fn a_glob_matches_as_globset_says_and_only_after_its_literal_start(glob in "[ab/é*?]{0,6}", text in "[ab/é]{0,6}") {
            let expected = GlobBuilder::new(&glob).build().unwrap().compile_matcher().is_match(&text);
            if !needs_compiling(&glob) {
                prop_assert_eq!(matches_with_stars(&glob, &text), expected);
            }
            prop_assert!(!expected || text.starts_with(literal_start(&glob)));
        }
    }
}
