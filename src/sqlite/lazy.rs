//! A file that the gate can serve without. It is opened when first needed, and again after a fault.

use std::path::{Path, PathBuf};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode};
use tracing::{error, info};

use super::{Error, load_or_set_aside, migrate, set_aside};

/// So that threads do not pile up behind a disk that hangs.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Schema {
    pub file: &'static str,
    /// Released entries never change.
    pub migrations: &'static [&'static str],
    pub prepare: fn(&Connection) -> rusqlite::Result<()>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("{0} is busy, or its disk does not answer")]
    Busy(&'static str),
    #[error("cannot use {0}: {1}")]
    Unusable(&'static str, Error),
}

pub(crate) struct LazyFile {
    schema: &'static Schema,
    /// `None` keeps all in memory.
    path: Option<PathBuf>,
    connection: Mutex<Option<Connection>>,
    trouble: Mutex<Option<String>>,
}

impl LazyFile {
    /// The caller must hold the lock on `folder`.
    pub(crate) fn new(folder: Option<&Path>, schema: &'static Schema) -> Self {
        let path = folder.map(|folder| folder.join(schema.file));
        Self { schema, path, connection: Mutex::default(), trouble: Mutex::default() }
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.path.is_some()
    }

    /// Why the last write failed, if it did.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Blocks while it writes all or nothing. Returns whether it did, and logs when that changes.
    pub(crate) fn write(&self, write: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> bool {
        let written = self.with(|connection| {
            let transaction = connection.unchecked_transaction()?;
            write(&transaction)?;
            transaction.commit()
        });
        let trouble = written.as_ref().err().map(ToString::to_string);
        match (std::mem::replace(&mut *self.trouble.lock(), trouble.clone()), trouble) {
            (None, Some(trouble)) => error!("{trouble}; serving on, and retrying"),
            (Some(_), None) => info!("{} is being written again", self.schema.file),
            _ => {}
        }
        written.is_ok()
    }

    /// Blocks while it does the work.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Fault> {
        let unusable = |error: Error| Fault::Unusable(self.schema.file, error);
        let mut slot = self.connection.try_lock_for(PATIENCE).ok_or(Fault::Busy(self.schema.file))?;
        let connection = slot.take().map_or_else(|| self.open(), Ok).map_err(unusable)?;
        let result = work(&connection);
        // The file is too large to be checked when it is opened.
        match (&result, &self.path) {
            (Err(cause), Some(file)) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
                drop(connection);
                set_aside(file, cause).map_err(|error| unusable(error.into()))?;
            }
            _ => *slot = Some(connection),
        }
        result.map_err(|error| unusable(error.into()))
    }

    fn open(&self) -> Result<Connection, Error> {
        let name = self.path.as_deref().unwrap_or(Path::new(":memory:"));
        load_or_set_aside(name, || {
            let mut connection = Connection::open(name)?;
            migrate(&mut connection, name, self.schema.migrations)?;
            (self.schema.prepare)(&connection)?;
            Ok(connection)
        })
    }
}
