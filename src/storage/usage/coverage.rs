//! Which parts of a stretch the books have, have only by estimate, or lack.

use std::ops::Range;

use rusqlite::OptionalExtension;

use super::buckets::overlap;
use super::{Book, UsageStore};
use crate::model::Checkpoint;
use crate::storage::sqlite::Fault;

const MOST_GAPS: i64 = 10_000;
/// In seconds. A report comes a moment after the save that it has asked for.
const NEGLIGIBLE: f64 = 1.0;

#[derive(Debug, Default)]
pub(crate) struct Coverage {
    /// The time of the first record that is kept.
    pub recorded_since: Option<f64>,
    pub outages: Vec<Range<f64>>,
    pub missing: Vec<Missing>,
}

impl Coverage {
    /// How much of a stretch that has passed the books have.
    pub(crate) fn recorded_seconds(&self, during: Range<f64>) -> f64 {
        let due = during.start.max(self.recorded_since.unwrap_or(during.end))..during.end;
        let missing: f64 = self.missing.iter().map(|missing| overlap(&missing.during, &due)).sum();
        (due.end - due.start - missing).max(0.0)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Missing {
    pub during: Range<f64>,
    /// The gate of an election that was active.
    pub gate: Option<String>,
}

/// What one book says of a stretch.
#[derive(Default)]
struct Contents {
    extent: Option<Range<f64>>,
    outages: Vec<Range<f64>>,
    /// In order. They are within the extent, and their use is not in this book.
    absences: Vec<Missing>,
}

impl UsageStore {
    /// Blocks while it reads. What was before the first record, or is older than records are kept, is not missing.
    pub(crate) fn coverage(&self, during: &Range<f64>, now: f64) -> Result<Coverage, Fault> {
        let books = self.shelf.read(|book| book.contents(during))?;
        let recorded_since =
            books.iter().filter_map(|book| Some(book.extent.as_ref()?.start)).reduce(f64::min);
        let unsaved_since = self.unsaved.lock().front().map(|batch| batch.since);
        let Some(first) = recorded_since.or(unsaved_since) else { return Ok(Coverage::default()) };
        let oldest = now - self.settings.lock().retention.as_secs_f64();
        let due = during.start.max(first).max(oldest)..during.end.min(now);

        let mut present = Vec::from_iter(books.iter().flat_map(Contents::present));
        present.sort_by(|one, other| one.start.total_cmp(&other.start));
        let blame = |during: Range<f64>| {
            let mut absences = books.iter().flat_map(|book| &book.absences);
            let absence = absences.find(|absence| overlap(&absence.during, &during) > NEGLIGIBLE);
            Missing { gate: absence.and_then(|absence| absence.gate.clone()), during }
        };
        let missing = without(due, present).into_iter().filter(|hole| hole.end - hole.start > NEGLIGIBLE);
        let missing = missing.map(blame).collect();
        Ok(Coverage {
            recorded_since,
            missing,
            outages: books.into_iter().flat_map(|book| book.outages).collect(),
        })
    }
}

impl Contents {
    fn present(&self) -> Vec<Range<f64>> {
        let absences = self.absences.iter().map(|absence| absence.during.clone());
        self.extent.clone().map(|extent| without(extent, absences)).unwrap_or_default()
    }
}

impl Book<'_> {
    /// From the first record that is kept to the last checkpoint.
    pub(super) fn extent(&self) -> rusqlite::Result<Option<Range<f64>>> {
        self.connection
            .query_one("SELECT since, until FROM extent", [], |row| Ok(row.get(0)?..row.get(1)?))
            .optional()
    }

    fn contents(&self, during: &Range<f64>) -> rusqlite::Result<Contents> {
        let mut contents = Contents { extent: self.extent()?, ..Contents::default() };
        let mut query = self.connection.prepare_cached(
            "SELECT max(since, ?1), min(until, ?2), gate FROM gaps
             WHERE until > ?1 AND since < ?2 ORDER BY gate = '', since LIMIT ?3",
        )?;
        let mut rows = query.query((during.start, during.end, MOST_GAPS))?;
        while let Some(row) = rows.next()? {
            let during = row.get(0)?..row.get(1)?;
            match row.get_ref(2)?.as_str()? {
                "" => contents.outages.push(during),
                Checkpoint::LONE_GATE => contents.absences.push(Missing { during, gate: None }),
                gate => contents.absences.push(Missing { during, gate: Some(gate.into()) }),
            }
        }
        Ok(contents)
    }
}

/// What is left of `whole`. `parts` are in order of their starts, and may overlap.
fn without(mut whole: Range<f64>, parts: impl IntoIterator<Item = Range<f64>>) -> Vec<Range<f64>> {
    let mut rest = Vec::new();
    for part in parts {
        rest.push(whole.start..part.start.min(whole.end));
        whole.start = whole.start.max(part.end);
    }
    rest.push(whole);
    rest.retain(|stretch| !stretch.is_empty());
    rest
}
