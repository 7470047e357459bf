//! Where in the config a table or a key stands.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

/// Where something stands in the config.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// `None` for the main file.
    pub file: Option<Arc<Path>>,
    /// From 1. Missing for the whole file.
    pub line: Option<usize>,
}

/// The place of each key that one table sets, such as `weight` or `limits.cpus`.
#[derive(Clone, Debug, Default)]
pub(crate) struct KeyPlaces(pub BTreeMap<String, Place>);

impl Place {
    pub(crate) fn file_or<'a>(&'a self, main: &'a Path) -> &'a Path {
        self.file.as_deref().unwrap_or(main)
    }

    /// As `file:line`.
    pub(crate) fn within(&self, main: &Path) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        format!("{}{line}", self.file_or(main).display())
    }
}
