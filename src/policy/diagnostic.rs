//! What is wrong with a config file, and where.

use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Diagnostic {
    pub is_error: bool,
    /// From 1. Missing for a fault of the whole file.
    pub line: Option<usize>,
    pub message: String,
}

/// The diagnostics of one file, in line order. It never quotes a line, which could hold a secret.
#[derive(Clone, Debug, Default, thiserror::Error)]
pub(crate) struct Report {
    pub file: PathBuf,
    pub diagnostics: Vec<Diagnostic>,
}

impl Report {
    pub(crate) fn error(&mut self, line: Option<usize>, message: impl Into<String>) {
        self.add(Diagnostic { is_error: true, line, message: message.into() });
    }

    pub(super) fn warn(&mut self, line: usize, message: impl Into<String>) {
        self.add(Diagnostic { is_error: false, line: Some(line), message: message.into() });
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.is_error)
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        self.diagnostics.iter().map(|Diagnostic { is_error, line, message }| {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            let severity = if *is_error { "error" } else { "warning" };
            let message = message.replace(char::is_control, " ");
            format!("{}{line}: {severity}: {message}", self.file.display())
        })
    }

    fn add(&mut self, diagnostic: Diagnostic) {
        if !self.diagnostics.contains(&diagnostic) {
            let after = self.diagnostics.partition_point(|earlier| earlier.line <= diagnostic.line);
            self.diagnostics.insert(after, diagnostic);
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().collect::<Vec<_>>().join("\n"))
    }
}

/// The candidate that `word` is most likely a misspelling of.
pub(super) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, best)| best)
}
