//! The SQLite file and its format.

use std::path::Path;

use rusqlite::Connection;

use super::rows;
use crate::model::{FrameworkId, StateRecord};
use crate::storage::sqlite::{self, Error};

pub(super) const FILE: &str = "offergate.sqlite";

/// Released entries never change.
const MIGRATIONS: [&str; 4] = [
    include_str!("migrations/format1.sql"),
    include_str!("migrations/format2.sql"),
    include_str!("migrations/format3.sql"),
    include_str!("migrations/format4.sql"),
];

pub(super) struct Database(Connection);

impl Database {
    /// Sets a damaged file aside and starts a new one.
    pub(super) fn open(folder: &Path) -> Result<(Self, Vec<(FrameworkId, StateRecord)>), Error> {
        let file = folder.join(FILE);
        sqlite::load_or_set_aside(&file, || Self::load(&file))
    }

    fn load(file: &Path) -> Result<(Self, Vec<(FrameworkId, StateRecord)>), Error> {
        let mut connection = Connection::open(file)?;
        let check: String = connection.pragma_query_value(None, "quick_check", |row| row.get(0))?;
        if check != "ok" {
            let corrupt = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
            return Err(
                rusqlite::Error::SqliteFailure(corrupt, Some("its pages do not add up".into())).into()
            );
        }
        sqlite::migrate(&mut connection, file, &MIGRATIONS)?;
        connection.pragma_update(None, "cache_size", -256)?;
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
