//! Finds and reads the files that `include` names.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::config::MOST_INCLUDED;
use crate::util::small_file::{self, Content, LARGEST};

/// A folder that cannot be listed is among them, with the cause. The files in `known` then stay as well, since
/// nothing shows that they are gone.
pub(super) fn read<'a>(
    main: &Path,
    globs: &[String],
    known: impl Iterator<Item = &'a PathBuf>,
) -> BTreeMap<PathBuf, Content> {
    let mut contents = BTreeMap::new();
    let mut files = BTreeSet::new();
    for pattern in globs {
        match list(pattern, MOST_INCLUDED - files.len()) {
            Ok(found) => files.extend(found),
            Err((place, cause)) => _ = contents.insert(place, Err(cause)),
        }
    }
    if !contents.is_empty() {
        files.extend(known.cloned());
    }
    files.retain(|file| file.strip_prefix(".").unwrap_or(file) != main.strip_prefix(".").unwrap_or(main));

    // The smallest first, so that it is the largest that find no room.
    let mut files = Vec::from_iter(files);
    files.sort_by_cached_key(|file| fs::metadata(file).map_or(0, |metadata| metadata.len()));
    let mut size = 0;
    for file in files {
        let content = if size > LARGEST { Ok(Vec::new()) } else { small_file::read(&file) };
        size += content.as_ref().map_or(0, |bytes| bytes.len() as u64);
        let too_large = || format!("together the included files are over {} MiB", LARGEST >> 20);
        contents.insert(file, if size > LARGEST { Err(too_large()) } else { content });
    }
    contents
}

/// Hidden files, such as an editor's own, are left out.
fn list(pattern: &str, room: usize) -> Result<Vec<PathBuf>, (PathBuf, String)> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
    let found = glob::glob_with(pattern, options).map_err(|error| (pattern.into(), error.to_string()))?;
    let mut files = Vec::new();
    for entry in found.take(2 * MOST_INCLUDED) {
        let entry = entry.map_err(|error| (error.path().into(), error.error().to_string()))?;
        if !entry.is_dir() {
            files.push(entry);
        }
    }
    // A file that is named in full must be there.
    if files.is_empty() && !pattern.contains(['*', '?', '[']) {
        files.push(pattern.into());
    }
    if files.len() > room {
        return Err((pattern.into(), format!("a config may include at most {MOST_INCLUDED} files")));
    }
    Ok(files)
}
