//! Writes to the records of use.

use super::buckets::{Buckets, Series, subject_of};
use super::figures::Resources;
use super::{Database, Event, Pending, frameworks};
use crate::model::Posting;
use crate::sqlite;

/// In bytes. Beyond this, records in memory lose their older half.
const MOST_IN_MEMORY: i64 = 32 << 20;

impl Database<'_> {
    /// Also drops what is from before `oldest`.
    pub(super) fn write(&self, batch: &Pending, now: f64, oldest: f64) -> rusqlite::Result<()> {
        let (mut buckets, mut resources) =
            (Buckets::load(self.connection, now)?, Resources::load(self.connection)?);
        buckets.roll_up(oldest)?;
        for event in &batch.events {
            match event {
                Event::AccountOpened(account, time) => frameworks::open(self.connection, account, *time)?,
                Event::Departed(id, departure, time) => {
                    frameworks::close(self.connection, id, *departure, *time)?
                }
                Event::Gap(gap) => {
                    let values = (gap.during.start, gap.during.end, gap.gate.as_deref().unwrap_or_default());
                    self.connection.execute("REPLACE INTO gaps VALUES (?, ?, ?)", values)?;
                }
            }
        }
        let mut earliest = now;
        for Posting { account, during, usage, .. } in batch.postings.values() {
            let figures = resources.encode(self.connection, usage)?;
            let (owner, framework) = frameworks::add(self.connection, account, &figures, during)?;
            let subject = subject_of(framework, account.owner.oversight);
            buckets.add(Series::Owners, owner, during, &figures)?;
            buckets.add(Series::Frameworks, subject, during, &figures)?;
            earliest = earliest.min(during.start);
        }
        frameworks::drop_before(self.connection, oldest, buckets.kept_from() as f64)?;
        self.connection
            .prepare_cached("DELETE FROM gaps WHERE since < ?1 AND until < ?1")?
            .execute([oldest])?;
        let extend = "INSERT INTO extent VALUES (1, ?1, ?2) ON CONFLICT DO UPDATE SET since = max(min(since, ?1), ?3), until = ?2";
        self.connection.prepare_cached(extend)?.execute((earliest, now, oldest))?;
        Ok(())
    }

    /// The middle of the time that is covered, if the records take too much memory.
    pub(super) fn middle_if_full(&self) -> rusqlite::Result<Option<f64>> {
        if sqlite::size_in_use(self.connection)? < MOST_IN_MEMORY {
            return Ok(None);
        }
        self.connection.query_one("SELECT (since + until) / 2 FROM extent", [], |row| row.get(0))
    }
}
