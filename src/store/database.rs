//! The SQLite file and its format.

use std::fs;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::{Connection, ErrorCode};
use tracing::error;

use super::{Error, rows};
use crate::model::{FrameworkId, StateRecord};

pub(super) const FILE: &str = "offergate.sqlite";

/// Entry `n` takes a file from format `n` to `n + 1`. Released entries never change.
const MIGRATIONS: [&str; 2] = [include_str!("format1.sql"), include_str!("format2.sql")];

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    Fatal(#[from] Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

pub(super) struct Database(Connection);

impl Database {
    /// Sets a damaged file aside and starts a new one.
    pub(super) fn open(folder: &Path) -> Result<(Self, Vec<(FrameworkId, StateRecord)>), Fault> {
        let file = folder.join(FILE);
        match Self::load(&file) {
            Err(Fault::Sqlite(cause)) if is_damage(&cause) => {
                let stamp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
                let aside = format!("{FILE}.damaged-{stamp}");
                for suffix in ["-wal", "-shm", ""] {
                    let part = folder.join(format!("{FILE}{suffix}"));
                    if part.exists() {
                        fs::rename(part, folder.join(format!("{aside}{suffix}")))?;
                    }
                }
                error!("{} is damaged ({cause}); moved it to {aside} and started afresh", file.display());
                Self::load(&file)
            }
            result => result,
        }
    }

    fn load(file: &Path) -> Result<(Self, Vec<(FrameworkId, StateRecord)>), Fault> {
        let mut connection = Connection::open(file)?;
        let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let migrations =
            MIGRATIONS.get(format as usize..).ok_or_else(|| Error::Newer(file.into(), format))?;
        let check: String = connection.pragma_query_value(None, "quick_check", |row| row.get(0))?;
        if check != "ok" {
            let corrupt = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
            return Err(
                rusqlite::Error::SqliteFailure(corrupt, Some("its pages do not add up".into())).into()
            );
        }
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256;",
        )?;
        if !migrations.is_empty() {
            let transaction = connection.transaction()?;
            migrations.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            transaction.commit()?;
        }
        let records = rows::read(&connection)?;
        Ok((Self(connection), records))
    }

    pub(super) fn write<'a>(
        &mut self,
        records: impl IntoIterator<Item = (&'a FrameworkId, &'a StateRecord)>,
    ) -> rusqlite::Result<()> {
        let transaction = self.0.transaction()?;
        records
            .into_iter()
            .try_for_each(|(framework, record)| rows::write(&transaction, framework.as_ref(), record))?;
        transaction.commit()
    }
}

/// Whether the file itself is at fault, and not the disk under it.
pub(super) fn is_damage(error: &rusqlite::Error) -> bool {
    let is_disk =
        |code| !matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown);
    !error.sqlite_error_code().is_some_and(is_disk)
}
