//! A gate's own book, and its copies of the others.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Book, SCHEMA};
use crate::storage::sqlite::{Fault, LazyFile};

/// Each new disk of a gate begins another book.
const MOST_COPIES: usize = 100;
const ID_LENGTH: usize = 32;

pub(super) struct Shelf {
    pub own: Arc<LazyFile>,
    /// By id.
    copies: Mutex<BTreeMap<String, Arc<LazyFile>>>,
    folder: Option<PathBuf>,
}

impl Shelf {
    pub(super) fn open(folder: Option<&Path>) -> Self {
        let shelf = Self {
            own: LazyFile::new(folder, &SCHEMA).into(),
            copies: Mutex::default(),
            folder: folder.map(Path::to_owned),
        };
        for entry in folder.and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten() {
            let name = entry.file_name();
            if let Some(id) =
                name.to_str().and_then(|name| name.strip_prefix("usage-")?.strip_suffix(".sqlite"))
            {
                shelf.copy_or_new(id);
            }
        }
        shelf
    }

    pub(super) fn copies(&self) -> BTreeMap<String, Arc<LazyFile>> {
        self.copies.lock().clone()
    }

    /// `None` if there is no room for another, or `id` is none.
    pub(super) fn copy_or_new(&self, id: &str) -> Option<Arc<LazyFile>> {
        let mut copies = self.copies.lock();
        let is_id = id.len() == ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if is_id && copies.len() < MOST_COPIES {
            let new =
                || LazyFile::named(self.folder.as_deref(), &format!("usage-{id}.sqlite"), &SCHEMA).into();
            copies.entry(id.into()).or_insert_with(new);
        }
        copies.get(id).cloned()
    }

    /// Blocks while it reads each book in turn.
    pub(super) fn read<T>(&self, read: impl Fn(Book<'_>) -> rusqlite::Result<T>) -> Result<Vec<T>, Fault> {
        let files = [self.own.clone()].into_iter().chain(self.copies().into_values());
        files.map(|file| file.read(|connection| read(Book { connection }))).collect()
    }

    pub(super) fn discard_copies_before(&self, oldest: f64) {
        for (id, file) in self.copies() {
            let extent = file.read(|connection| Book { connection }.extent());
            if extent.is_ok_and(|extent| extent.is_some_and(|extent| extent.end < oldest)) {
                self.copies.lock().remove(&id);
                file.delete();
            }
        }
    }
}
