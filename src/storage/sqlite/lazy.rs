//! A file that the gate can serve without. It is opened when first needed, and again after a fault.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use tracing::{error, info};

use super::{Error, keep_temporaries_in_memory, load_or_set_aside, migrate, set_aside};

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
    Busy(String),
    #[error("cannot use {0}: {1}")]
    Unusable(String, Error),
}

pub(crate) struct LazyFile {
    schema: &'static Schema,
    name: String,
    /// `None` keeps all in memory.
    path: Option<PathBuf>,
    connection: Mutex<Option<Connection>>,
    is_migrated: AtomicBool,
    trouble: Mutex<Option<String>>,
}

impl LazyFile {
    /// The caller must hold the lock on `folder`.
    pub(crate) fn new(folder: Option<&Path>, schema: &'static Schema) -> Self {
        Self::named(folder, schema.file, schema)
    }

    /// For another file of the same kind.
    pub(crate) fn named(folder: Option<&Path>, name: &str, schema: &'static Schema) -> Self {
        Self {
            schema,
            name: name.into(),
            path: folder.map(|folder| folder.join(name)),
            connection: Mutex::default(),
            is_migrated: false.into(),
            trouble: Mutex::default(),
        }
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.path.is_some()
    }

    /// Why the last write failed, if it did.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.trouble.lock().clone()
    }

    /// Blocks while it writes all or nothing. It logs when writing begins to fail, and when it works again.
    pub(crate) fn write<T>(
        &self,
        write: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, Fault> {
        let written = self.with(|connection| {
            let transaction = connection.unchecked_transaction()?;
            let outcome = write(&transaction)?;
            transaction.commit().map(|()| outcome)
        });
        let trouble = written.as_ref().err().map(ToString::to_string);
        match (std::mem::replace(&mut *self.trouble.lock(), trouble.clone()), trouble) {
            (None, Some(trouble)) => error!("{trouble}; serving on, and retrying"),
            (Some(_), None) => info!("{} is being written again", self.name),
            _ => {}
        }
        written
    }

    pub(crate) fn delete(&self) {
        *self.connection.lock() = None;
        let Some(path) = &self.path else { return };
        for part in ["-wal", "-shm", ""] {
            _ = fs::remove_file(path.with_file_name(format!("{}{part}", self.name)));
        }
    }

    /// Blocks while it reads the file as of one moment, on a connection of its own, which holds up no write.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Fault> {
        let Some(path) = &self.path else { return self.with(read) };
        if !self.is_migrated.load(Ordering::Acquire) {
            self.with(|_| Ok(()))?;
        }
        let result =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).and_then(|mut connection| {
                keep_temporaries_in_memory(&connection)?;
                (self.schema.prepare)(&connection)?;
                let snapshot = connection.transaction()?;
                read(&snapshot)
            });
        match result {
            // It is the writer's to set the file aside.
            Err(cause) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
                self.with(|_| Err(cause))
            }
            result => result.map_err(|error| Fault::Unusable(self.name.clone(), error.into())),
        }
    }

    fn with<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T, Fault> {
        let unusable = |error: Error| Fault::Unusable(self.name.clone(), error);
        let mut slot =
            self.connection.try_lock_for(PATIENCE).ok_or_else(|| Fault::Busy(self.name.clone()))?;
        let connection = slot.take().map_or_else(|| self.open(), Ok).map_err(unusable)?;
        self.is_migrated.store(true, Ordering::Release);
        let result = work(&connection);
        // The file is too large to be checked when it is opened.
        match (&result, &self.path) {
            (Err(cause), Some(file)) if cause.sqlite_error_code() == Some(ErrorCode::DatabaseCorrupt) => {
                drop(connection);
                self.is_migrated.store(false, Ordering::Release);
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
