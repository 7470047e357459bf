//! Opens a SQLite file in its latest format.

mod aging;
pub(crate) mod lazy;

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, ErrorCode};
use tracing::error;

pub(crate) use aging::Aging;
pub(crate) use lazy::{Fault, LazyFile, Schema};

use crate::clock::unix_time;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{file} has format {1}, from a newer offergate; upgrade, or move the file away", file = .0.display())]
    Newer(PathBuf, u32),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// Calls `load`. If that finds the file damaged, sets the file aside and calls it again.
pub(crate) fn load_or_set_aside<T>(file: &Path, load: impl Fn() -> Result<T, Error>) -> Result<T, Error> {
    match load() {
        Err(Error::Sqlite(cause)) if is_damage(&cause) => {
            set_aside(file, &cause)?;
            load()
        }
        result => result,
    }
}

/// Entry `n` of `migrations` takes a file from format `n` to `n + 1`. All that are due run in one transaction.
pub(crate) fn migrate(connection: &mut Connection, file: &Path, migrations: &[&str]) -> Result<(), Error> {
    let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    let due = migrations.get(format as usize..).ok_or_else(|| Error::Newer(file.into(), format))?;
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")?;
    keep_temporaries_in_memory(connection)?;
    if !due.is_empty() {
        let transaction = connection.transaction()?;
        due.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
        transaction.pragma_update(None, "user_version", migrations.len() as u32)?;
        transaction.commit()?;
    }
    Ok(())
}

/// The state folder may be the only place that the gate can write.
fn keep_temporaries_in_memory(connection: &Connection) -> rusqlite::Result<()> {
    connection.pragma_update(None, "temp_store", "MEMORY")
}

/// Whether the file itself is at fault, and not the disk under it.
pub(crate) fn is_damage(error: &rusqlite::Error) -> bool {
    let is_disk =
        |code| !matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown);
    !error.sqlite_error_code().is_some_and(is_disk)
}

/// No connection to it may be open.
fn set_aside(file: &Path, cause: &rusqlite::Error) -> std::io::Result<()> {
    let stamp = (unix_time() * 1000.0) as u64;
    let with_suffix = |suffix: &str| {
        let mut name = file.as_os_str().to_owned();
        name.push(suffix);
        PathBuf::from(name)
    };
    for part in ["-wal", "-shm", ""].into_iter().filter(|part| with_suffix(part).exists()) {
        fs::rename(with_suffix(part), with_suffix(&format!(".damaged-{stamp}{part}")))?;
    }
    error!("{0} is damaged ({cause}); moved it to {0}.damaged-{stamp} and started afresh", file.display());
    Ok(())
}

/// The bytes that hold data. A file keeps the pages that it has freed, and uses them again.
pub(crate) fn size_in_use(connection: &Connection) -> rusqlite::Result<i64> {
    let size = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    connection.query_one(size, [], |row| row.get(0))
}
