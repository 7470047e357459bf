//! Opens the records of use, and writes to them.

use std::path::Path;

use rusqlite::Connection;

use super::buckets::{Buckets, Series};
use super::figures::{self, Resources};
use super::{Event, Pending, frameworks};
use crate::model::{Oversight, Posting};
use crate::sqlite;

/// Released entries never change.
const MIGRATIONS: [&str; 1] = [include_str!("format1.sql")];
/// In bytes. Beyond this, records in memory lose their older half.
const MOST_IN_MEMORY: i64 = 32 << 20;

pub(crate) struct Database {
    pub(super) connection: Connection,
    is_in_memory: bool,
}

impl Database {
    pub(super) fn open(file: Option<&Path>) -> Result<Self, sqlite::Error> {
        let name = file.unwrap_or(Path::new(":memory:"));
        sqlite::load_or_set_aside(name, || {
            let mut connection = Connection::open(name)?;
            sqlite::migrate(&mut connection, name, &MIGRATIONS)?;
            figures::register(&connection)?;
            Ok(Self { connection, is_in_memory: file.is_none() })
        })
    }

    /// Writes all or nothing, and drops what is from before `oldest`.
    pub(super) fn write(&mut self, batch: &Pending, now: f64, oldest: f64) -> rusqlite::Result<()> {
        let oldest = self.middle_if_full()?.map_or(oldest, |middle| middle.max(oldest));
        let transaction = self.connection.transaction()?;
        let (mut buckets, mut resources) =
            (Buckets::load(&transaction, now)?, Resources::load(&transaction)?);
        buckets.roll_up(oldest)?;
        for event in &batch.events {
            match event {
                Event::AccountOpened(account, time) => frameworks::open(&transaction, account, *time)?,
                Event::Departed(id, departure, time) => {
                    frameworks::close(&transaction, id, *departure, *time)?
                }
                Event::Gap(gap) => {
                    let values = (gap.during.start, gap.during.end, gap.gate.as_deref().unwrap_or_default());
                    transaction.execute("REPLACE INTO gaps VALUES (?, ?, ?)", values)?;
                }
            }
        }
        let mut earliest = now;
        for Posting { account, during, usage, .. } in batch.postings.values() {
            let figures = resources.encode(&transaction, usage)?;
            let (owner, framework) = frameworks::add(&transaction, account, &figures, during)?;
            let subject = framework * Oversight::ALL.len() as i64 + account.owner.oversight as i64;
            buckets.add(Series::Owners, owner, during, &figures)?;
            buckets.add(Series::Frameworks, subject, during, &figures)?;
            earliest = earliest.min(during.start);
        }
        frameworks::drop_before(&transaction, oldest, buckets.kept_from() as f64)?;
        transaction.prepare_cached("DELETE FROM gaps WHERE since < ?1 AND until < ?1")?.execute([oldest])?;
        let extend = "INSERT INTO extent VALUES (1, ?1, ?2) ON CONFLICT DO UPDATE SET since = max(min(since, ?1), ?3), until = ?2";
        transaction.prepare_cached(extend)?.execute((earliest, now, oldest))?;
        transaction.commit()
    }

    /// The middle of the time that is covered, if the records take too much memory.
    fn middle_if_full(&self) -> rusqlite::Result<Option<f64>> {
        let size = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        if !self.is_in_memory
            || self.connection.query_one(size, [], |row| row.get::<_, i64>(0))? < MOST_IN_MEMORY
        {
            return Ok(None);
        }
        self.connection.query_one("SELECT (since + until) / 2 FROM extent", [], |row| row.get(0))
    }
}
