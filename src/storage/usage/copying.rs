//! Brings a copy of a book up to date, a page of rows at a time. Field numbers never change.
//!
//! A page only replaces rows, so it is safe to repeat. A copy takes the revision that the book had at the first page,
//! and only with the last. What has changed meanwhile is then copied again.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::{Message, Oneof};
use rusqlite::params_from_iter;
use rusqlite::types::Value;

use super::buckets::{self, MIDNIGHT_SPAN};
use super::{Book, SCHEMA, UsageStore};
use crate::clock::unix_time;
use crate::storage::sqlite::{Fault, LazyFile};

/// Rows are copied as they are, so only between gates with the same format.
pub(crate) const FORMAT: usize = SCHEMA.migrations.len();
/// In bytes.
const PAGE_SIZE: usize = if cfg!(test) { 2 << 10 } else { 4 << 20 };

/// The revision of each book, by its id.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Editions {
    #[prost(btree_map = "string, double", tag = "1")]
    revisions: BTreeMap<String, f64>,
    /// The one that the gate writes itself.
    #[prost(string, tag = "2")]
    own: String,
    /// It has no use for a book that ends before this.
    #[prost(double, tag = "3")]
    oldest: f64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct PageRequest {
    #[prost(string, tag = "1")]
    book: String,
    /// The revision that the copy has, and from the second page on the one that it is to get.
    #[prost(double, tag = "2")]
    from: f64,
    #[prost(double, optional, tag = "3")]
    to: Option<f64>,
    /// The part, and in it the time and the key of the last row so far.
    #[prost(uint32, tag = "4")]
    part: u32,
    #[prost(double, optional, tag = "5")]
    time: Option<f64>,
    #[prost(int64, tag = "6")]
    key: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Page {
    /// Where the next page begins, which after the last is beyond all parts.
    #[prost(message, required, tag = "1")]
    end: PageRequest,
    #[prost(message, repeated, tag = "2")]
    rows: Vec<CopiedRow>,
}

#[derive(Clone, PartialEq, Message)]
struct CopiedRow {
    #[prost(uint32, tag = "1")]
    part: u32,
    #[prost(message, repeated, tag = "2")]
    cells: Vec<Cell>,
}

#[derive(Clone, PartialEq, Message)]
struct Cell {
    #[prost(oneof = "Content", tags = "1, 2, 3, 4")]
    content: Option<Content>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Content {
    #[prost(int64, tag = "1")]
    Integer(i64),
    #[prost(double, tag = "2")]
    Real(f64),
    #[prost(string, tag = "3")]
    Text(String),
    #[prost(bytes, tag = "4")]
    Blob(Vec<u8>),
}

/// Some rows of a table, in the order of `time` and `key`.
struct Part {
    table: &'static str,
    condition: String,
    time: &'static str,
    key: &'static str,
    /// A row is about what happened up to so many seconds after its time.
    reach: f64,
}

/// What rows refer to comes first, and what says that the rows are there comes last.
fn parts() -> Vec<Part> {
    let by_time = |table, time| Part { table, condition: "1".into(), time, key: "rowid", reach: 0.0 };
    let whole = |table| Part { reach: f64::INFINITY, ..by_time(table, "0.0") };
    let mut parts =
        vec![whole("resources"), by_time("owners", "last_seen"), by_time("frameworks", "last_seen")];
    for series in [0, 1] {
        parts.extend(buckets::spans().map(|span| Part {
            table: "buckets",
            condition: format!("series = {series} AND span = {span}"),
            time: "start",
            key: "subject",
            reach: if span == MIDNIGHT_SPAN { buckets::DAY } else { span } as f64,
        }));
    }
    parts.extend([by_time("gaps", "until"), by_time("revisions", "revision")]);
    parts.extend([whole("midnights"), whole("spans"), whole("extent")]);
    parts
}

impl Editions {
    /// The first request for each book that `self` has a later revision of than `other`, its own book first.
    pub(crate) fn news_for(&self, other: &Self) -> Vec<PageRequest> {
        let requests = self.revisions.iter().filter_map(|(book, revision)| {
            let from = other.revisions.get(book).copied().unwrap_or_default();
            let is_wanted = *book != other.own && *revision > from.max(other.oldest);
            is_wanted.then(|| PageRequest { book: book.clone(), from, ..PageRequest::default() })
        });
        let mut requests = Vec::from_iter(requests);
        requests.sort_by_key(|request| request.book != self.own);
        requests
    }
}

impl Page {
    pub(crate) fn next(&self) -> Option<PageRequest> {
        ((self.end.part as usize) < parts().len()).then(|| self.end.clone())
    }
}

/// Each of these blocks.
impl UsageStore {
    pub(crate) fn editions(&self) -> Result<Editions, Fault> {
        let (own, revision) = self.shelf.own.read(|connection| Book { connection }.edition())?;
        let mut revisions = BTreeMap::from([(own.clone(), revision)]);
        for (id, file) in self.shelf.copies() {
            revisions.insert(id, file.read(|connection| Book { connection }.edition())?.1);
        }
        Ok(Editions { revisions, own, oldest: unix_time() - self.settings.lock().retention.as_secs_f64() })
    }

    /// `None` if there is no such book.
    pub(crate) fn read_page(&self, request: PageRequest) -> Result<Option<Page>, Fault> {
        let Some(file) = self.file_of(&request.book)? else { return Ok(None) };
        file.read(|connection| Book { connection }.read_page(request)).map(Some)
    }

    /// Returns false if the copy is not at the revision that the page builds on, or there is no room for it.
    pub(crate) fn write_page(&self, page: Page) -> Result<bool, Fault> {
        let Some(file) = self.shelf.copy_or_new(&page.end.book) else { return Ok(false) };
        let is_written = file.write(|connection| Book { connection }.write_page(page))?;
        self.changes.send_replace(());
        Ok(is_written)
    }

    fn file_of(&self, id: &str) -> Result<Option<Arc<LazyFile>>, Fault> {
        let (own, _) = self.shelf.own.read(|connection| Book { connection }.edition())?;
        Ok(if id == own { Some(self.shelf.own.clone()) } else { self.shelf.copies().remove(id) })
    }
}

impl Book<'_> {
    fn edition(&self) -> rusqlite::Result<(String, f64)> {
        self.connection.query_one("SELECT id, revision FROM book", [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// No row that is all before this has changed since `revision`.
    fn earliest_change_after(&self, revision: f64) -> rusqlite::Result<f64> {
        let query = "SELECT min(earliest) FROM revisions
                     WHERE revision > ?1 AND EXISTS (SELECT * FROM revisions WHERE revision = ?1)";
        let earliest: Option<f64> = self.connection.query_one(query, [revision], |row| row.get(0))?;
        Ok(earliest.unwrap_or(f64::NEG_INFINITY))
    }

    fn read_page(&self, mut place: PageRequest) -> rusqlite::Result<Page> {
        let earliest = self.earliest_change_after(place.from)?;
        place.to.get_or_insert(self.edition()?.1);
        let mut rows = Vec::new();
        let mut size = 0;
        for Part { table, condition, time, key, reach } in parts().into_iter().skip(place.part as usize) {
            let mut query = self.connection.prepare(&format!(
                "SELECT {time} AS t, {key} AS k, * FROM {table}
                 WHERE {condition} AND ({time}, {key}) > (?, ?) ORDER BY t, k"
            ))?;
            let columns = 2..query.column_count();
            let after = place.time.map_or((earliest - reach, i64::MIN), |time| (time, place.key));
            let mut found = query.query(after)?;
            while let Some(row) = found.next()? {
                let cells = columns.clone().map(|column| row.get(column).map(Cell::new));
                let copied = CopiedRow { part: place.part, cells: cells.collect::<Result<_, _>>()? };
                size += copied.encoded_len();
                rows.push(copied);
                if size >= PAGE_SIZE {
                    return Ok(Page {
                        end: PageRequest { time: Some(row.get(0)?), key: row.get(1)?, ..place },
                        rows,
                    });
                }
            }
            place.part += 1;
            place.time = None;
        }
        Ok(Page { end: place, rows })
    }

    fn write_page(&self, page: Page) -> rusqlite::Result<bool> {
        if self.edition()?.1 != page.end.from {
            return Ok(false);
        }
        let is_last = page.next().is_none();
        let parts = parts();
        for CopiedRow { part, cells } in page.rows {
            let Part { table, .. } = parts.get(part as usize).ok_or(rusqlite::Error::InvalidQuery)?;
            let places = vec!["?"; cells.len()].join(", ");
            let mut replace =
                self.connection.prepare_cached(&format!("REPLACE INTO {table} VALUES ({places})"))?;
            replace.execute(params_from_iter(cells.into_iter().map(Cell::into_value)))?;
        }
        if is_last {
            self.connection.execute("UPDATE book SET revision = ?", [page.end.to])?;
            self.drop_before(self.extent()?.map_or(0.0, |extent| extent.start))?;
        }
        Ok(true)
    }
}

impl Cell {
    fn new(value: Value) -> Self {
        let content = match value {
            Value::Null => None,
            Value::Integer(number) => Some(Content::Integer(number)),
            Value::Real(number) => Some(Content::Real(number)),
            Value::Text(text) => Some(Content::Text(text)),
            Value::Blob(bytes) => Some(Content::Blob(bytes)),
        };
        Self { content }
    }

    fn into_value(self) -> Value {
        match self.content {
            None => Value::Null,
            Some(Content::Integer(number)) => Value::Integer(number),
            Some(Content::Real(number)) => Value::Real(number),
            Some(Content::Text(text)) => Value::Text(text),
            Some(Content::Blob(bytes)) => Value::Blob(bytes),
        }
    }
}
