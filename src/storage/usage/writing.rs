//! Writes to a gate's own book.

use std::ops::Range;

use jiff::tz::TimeZone;
use prost::Message;
use rusqlite::OptionalExtension;

use super::batch::{Batch, Event};
use super::buckets::{Buckets, Series, subject_of};
use super::figures::Resources;
use super::{Book, frameworks};
use crate::model::{Checkpoint, Posting};
use crate::storage::sqlite;
use crate::storage::state::checkpoint::Stored;

/// In bytes. Beyond this, records in memory lose their older half.
const MOST_IN_MEMORY: i64 = 32 << 20;
/// A copy that is further behind is made anew. This is over half a day.
const MOST_REVISIONS: i64 = 10_000;

impl Book<'_> {
    /// Also drops what is from before `oldest`.
    pub(super) fn write(&self, batch: &Batch, zone: &TimeZone, oldest: f64) -> rusqlite::Result<()> {
        let Batch { since, entries, checkpoint } = batch;
        let written_until = self.extent()?.map(|extent| extent.end);
        let begins = self.note_absence(written_until, batch)?.min(*since).min(checkpoint.time);
        let mut earliest = written_until.unwrap_or(begins).min(*since);

        let mut buckets = Buckets::load(self.connection, checkpoint.time)?;
        buckets.roll_up()?;
        earliest = earliest.min(buckets.keep_midnights(zone)?);
        buckets.let_age(oldest)?;
        for event in &entries.events {
            earliest = earliest.min(self.write_event(event)?);
        }
        let mut resources = Resources::load(self.connection)?;
        for Posting { account, during, usage, .. } in entries.postings.values() {
            let figures = resources.encode(self.connection, usage)?;
            let (owner, framework) = frameworks::add(self.connection, account, &figures, during)?;
            let subject = subject_of(framework, account.owner.oversight);
            buckets.add(Series::Owners, owner, during, &figures)?;
            buckets.add(Series::Frameworks, subject, during, &figures)?;
            earliest = earliest.min(during.start);
        }

        let extend = "INSERT INTO extent VALUES (1, max(?1, ?3), ?2)
                      ON CONFLICT DO UPDATE SET since = max(min(since, ?1), ?3), until = ?2";
        self.connection.prepare_cached(extend)?.execute((begins, checkpoint.time, oldest))?;
        let message = Stored::new(checkpoint).encode_to_vec();
        self.connection.prepare_cached("REPLACE INTO checkpoint VALUES (1, ?)")?.execute([message])?;
        self.note_revision(checkpoint.time, earliest)?;
        self.drop_before(oldest)
    }

    /// A copy does this too.
    pub(super) fn drop_before(&self, oldest: f64) -> rusqlite::Result<()> {
        let buckets = Buckets::load(self.connection, oldest)?;
        buckets.drop_unkept()?;
        frameworks::drop_before(self.connection, oldest, buckets.kept_from() as f64)?;
        self.connection
            .prepare_cached("DELETE FROM gaps WHERE since < ?1 AND until < ?1")?
            .execute([oldest])?;
        let thin = "DELETE FROM revisions
                    WHERE revision < (SELECT revision FROM revisions ORDER BY revision DESC LIMIT 1 OFFSET ?)";
        self.connection.prepare_cached(thin)?.execute([MOST_REVISIONS]).map(drop)
    }

    pub(super) fn checkpoint(&self) -> rusqlite::Result<Option<Checkpoint>> {
        let read = |row: &rusqlite::Row<'_>| Stored::from_column(row.get_ref(0)?.as_blob()?);
        let stored = self.connection.query_one("SELECT message FROM checkpoint", [], read).optional()?;
        Ok(stored.map(Stored::into_checkpoint))
    }

    /// The middle of the time that is covered, if the records take too much memory.
    pub(super) fn middle_if_full(&self) -> rusqlite::Result<Option<f64>> {
        if sqlite::size_in_use(self.connection)? < MOST_IN_MEMORY {
            return Ok(None);
        }
        self.connection.query_one("SELECT (since + until) / 2 FROM extent", [], |row| row.get(0))
    }

    /// Notes as gaps what lies between the book's end and the batch, by the gates that were active. Those may be
    /// others, or this one with a disk that failed. Returns when the first gap begins.
    fn note_absence(&self, written_until: Option<f64>, batch: &Batch) -> rusqlite::Result<f64> {
        let terms = &batch.checkpoint.terms;
        let first_term = terms.first().map_or(batch.since, |(_, since)| *since);
        let begins = written_until.unwrap_or(first_term);
        let mut until = batch.since;
        let forgotten = (Checkpoint::LONE_GATE.into(), begins);
        for (gate, since) in terms.iter().rev().chain([&forgotten]) {
            let during = since.max(begins)..until;
            if !during.is_empty() {
                self.note_gap(&during, gate)?;
                until = during.start;
            }
        }
        Ok(begins)
    }

    /// Returns the time of the row that it has changed.
    fn write_event(&self, event: &Event) -> rusqlite::Result<f64> {
        match event {
            Event::AccountOpened(account, time) => {
                frameworks::open(self.connection, account, *time).map(|()| *time)
            }
            Event::Departed(id, how, time) => {
                frameworks::close(self.connection, id, *how, *time).map(|()| *time)
            }
            Event::Outage(during) => self.note_gap(during, "").map(|()| during.end),
        }
    }

    fn note_revision(&self, time: f64, earliest: f64) -> rusqlite::Result<()> {
        self.connection
            .prepare_cached("UPDATE book SET revision = max(revision + 0.001, ?)")?
            .execute([time])?;
        let note = "INSERT INTO revisions SELECT revision, ? FROM book";
        self.connection.prepare_cached(note)?.execute([earliest]).map(drop)
    }

    fn note_gap(&self, during: &Range<f64>, gate: &str) -> rusqlite::Result<()> {
        self.connection
            .execute("REPLACE INTO gaps VALUES (?, ?, ?)", (during.start, during.end, gate))
            .map(drop)
    }
}
