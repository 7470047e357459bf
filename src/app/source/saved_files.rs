//! The files of a config as they were last saved. One that is being written still reads as it was.
//!
//! Comparing contents works however a file is saved: in place, by rename or by a symlink swap.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::included;
use crate::config::Files;
use crate::util::small_file::{self, Content};

/// A file that has not changed for this long is taken to be complete.
pub(super) const SETTLE: Duration = Duration::from_millis(800);

pub(super) struct SavedFiles {
    main: PathBuf,
    /// The main file, and the secrets and certificates.
    named: Settling,
    globs: Vec<String>,
    included: Settling,
}

/// Each file settles by itself, so one that keeps changing holds up no other.
#[derive(Default)]
struct Settling {
    settled: BTreeMap<PathBuf, Content>,
    /// What differs from that, and since when. `None` for a file that has gone.
    changing: BTreeMap<PathBuf, (Option<Content>, Instant)>,
}

impl SavedFiles {
    pub(super) fn new(main: PathBuf) -> Self {
        Self { main, named: Settling::default(), globs: Vec::new(), included: Settling::default() }
    }

    /// It is watched from now on.
    pub(super) fn read(&mut self, file: &Path) -> Content {
        self.named.settled.entry(file.into()).or_insert_with(|| small_file::read(file)).clone()
    }

    /// In order of name. `known` has the files that these globs found in an earlier run.
    pub(super) fn read_included<'a>(
        &mut self,
        globs: &[String],
        known: impl Iterator<Item = &'a PathBuf>,
    ) -> Files {
        if self.globs != globs {
            self.globs = globs.into();
            self.included =
                Settling { settled: included::read(&self.main, globs, known), ..Settling::default() };
        }
        self.included.settled.clone().into_iter().collect()
    }

    pub(super) fn watch_only(&mut self, named: &BTreeSet<PathBuf>) {
        self.named.settled.retain(|file, _| *file == self.main || named.contains(file));
    }

    /// Looks at the disk. Returns whether any file has changed, and then stayed as it is for `settle`.
    pub(super) fn refresh(&mut self, settle: Duration) -> bool {
        let named = self.named.settled.keys().map(|file| (file.clone(), small_file::read(file))).collect();
        let readable = self.included.settled.iter().filter(|(_, content)| content.is_ok());
        let included = included::read(&self.main, &self.globs, readable.map(|(file, _)| file));
        let has_named_changed = self.named.compare(named, settle);
        let has_included_changed = self.included.compare(included, settle);
        has_named_changed || has_included_changed
    }
}

impl Settling {
    fn compare(&mut self, mut found: BTreeMap<PathBuf, Content>, settle: Duration) -> bool {
        let now = Instant::now();
        let mut before = std::mem::take(&mut self.changing);
        let mut has_changed = false;
        for file in BTreeSet::from_iter(found.keys().chain(self.settled.keys()).cloned()) {
            let content = found.remove(&file);
            if content.as_ref() == self.settled.get(&file) {
                continue;
            }
            let since = match before.remove(&file) {
                Some((last, since)) if last == content => since,
                _ => now,
            };
            if now - since < settle {
                self.changing.insert(file, (content, since));
                continue;
            }
            has_changed = true;
            match content {
                Some(content) => self.settled.insert(file, content),
                None => self.settled.remove(&file),
            };
        }
        has_changed
    }
}
