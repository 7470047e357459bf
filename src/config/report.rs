//! What is wrong with a config file, and where.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use crate::model::secrets::mask_addresses;
use crate::policy::Place;

/// One error beyond these is still reported, so that the file is still refused.
const MOST_DIAGNOSTICS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Diagnostic {
    pub is_error: bool,
    pub place: Place,
    pub message: String,
}

/// The diagnostics of a file and those that it includes, in order. It never quotes a line, which could hold a secret.
#[derive(Clone, Debug, Default, thiserror::Error)]
pub(crate) struct Report {
    pub file: PathBuf,
    pub diagnostics: Vec<Diagnostic>,
    /// The files that take part in an error, listed or not.
    faulty: BTreeSet<PathBuf>,
}

impl Report {
    pub(crate) fn new(file: &Path) -> Self {
        Self { file: file.into(), ..Self::default() }
    }

    pub(crate) fn error(&mut self, place: &Place, message: impl Into<String>) {
        self.blame(place);
        self.add(Diagnostic { is_error: true, place: place.clone(), message: message.into() });
    }

    /// For the other end of an error that two files cause together.
    pub(super) fn blame(&mut self, place: &Place) {
        self.faulty.insert(place.file_or(&self.file).into());
    }

    pub(crate) fn blames(&self, file: &Path) -> bool {
        self.faulty.contains(file)
    }

    /// Takes over the errors of `other`, which is about the same main file.
    pub(crate) fn add_errors_of(&mut self, other: Self) {
        self.faulty.extend(other.faulty);
        for error in other.diagnostics.into_iter().filter(|diagnostic| diagnostic.is_error) {
            self.add(error);
        }
    }

    pub(super) fn warn(&mut self, place: &Place, message: impl Into<String>) {
        self.add(Diagnostic { is_error: false, place: place.clone(), message: message.into() });
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.is_error)
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = String> {
        self.diagnostics.iter().map(|Diagnostic { is_error, place, message }| {
            let severity = if *is_error { "error" } else { "warning" };
            format!("{}: {severity}: {message}", place.within(&self.file)).replace(char::is_control, " ")
        })
    }

    fn add(&mut self, mut diagnostic: Diagnostic) {
        if self.diagnostics.len() >= MOST_DIAGNOSTICS + usize::from(diagnostic.is_error) {
            return;
        }
        diagnostic.message = mask_addresses(&diagnostic.message);
        if !self.diagnostics.contains(&diagnostic) {
            let after = self.diagnostics.partition_point(|earlier| earlier.place <= diagnostic.place);
            self.diagnostics.insert(after, diagnostic);
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines().collect::<Vec<_>>().join("\n"))
    }
}
