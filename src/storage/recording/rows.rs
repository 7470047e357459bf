//! Spans as rows of the table in `format1.sql`.

use std::fmt::Arguments;
use std::ops::Range;

use rusqlite::Connection;
use serde_json::json;

use super::Entry;
use crate::model::{Ending, Mark};
use crate::storage::sqlite::size_in_use;

/// How many spans go at a time while the recording is too large.
const DROPPED_AT_ONCE: i64 = 5_000;

pub(super) fn write(connection: &Connection, entries: &[Entry], now: f64) -> rusqlite::Result<()> {
    let mut begin = connection.prepare_cached(
        "INSERT INTO spans VALUES (?1, ?2, NULL, ?3, ?4) ON CONFLICT DO UPDATE SET subject = ?4",
    )?;
    let mut end =
        connection.prepare_cached("UPDATE spans SET until = max(since, ?), ending = ? WHERE key = ?")?;
    let mut last = extent(connection)?.end;
    for entry in entries {
        match entry {
            Entry::Mark(Mark::Begin(key, subject), time) => {
                begin.execute((*key as i64, time, Ending::Cut.as_str(), json!(subject).to_string()))?
            }
            Entry::Mark(Mark::End(key, ending), time) => end.execute((time, ending.as_str(), *key as i64))?,
            Entry::Break => {
                connection.execute("UPDATE spans SET until = max(since, ?) WHERE until IS NULL", [last])?
            }
        };
        if let Entry::Mark(_, time) = entry {
            last = *time;
        }
    }
    connection.execute("UPDATE extent SET until = ?", [now]).map(drop)
}

/// Drops what ended before `oldest`, and then the oldest until the rest fits in `size` bytes.
pub(super) fn drop_oldest(connection: &Connection, mut oldest: f64, size: u64) -> rusqlite::Result<()> {
    loop {
        if connection.prepare_cached("DELETE FROM spans WHERE until <= ?")?.execute([oldest])? > 0 {
            connection.execute("UPDATE extent SET since = max(since, ?)", [oldest])?;
        }
        let next =
            "SELECT max(until) FROM (SELECT until FROM spans WHERE until IS NOT NULL ORDER BY until LIMIT ?)";
        if size_in_use(connection)?.unsigned_abs() <= size {
            return Ok(());
        }
        let Some(later) = connection.query_one(next, [DROPPED_AT_ONCE], |row| row.get(0))? else {
            return Ok(());
        };
        oldest = later;
    }
}

pub(super) fn extent(connection: &Connection) -> rusqlite::Result<Range<f64>> {
    connection.query_one("SELECT since, until FROM extent", [], |row| Ok(row.get(0)?..row.get(1)?))
}

/// Gives each span that overlaps `during` as a line of JSON. One that is still open is cut at `now`.
pub(super) fn read(
    connection: &Connection,
    during: Range<f64>,
    now: f64,
    mut add: impl FnMut(Arguments<'_>),
) -> rusqlite::Result<()> {
    let mut query = connection.prepare(
        "SELECT key, since, coalesce(until, max(since, ?3)), ending, subject FROM spans
         WHERE (until > ?1 OR until IS NULL) AND since < ?2 AND ?1 < ?2",
    )?;
    let mut rows = query.query((during.start, during.end, now))?;
    while let Some(row) = rows.next()? {
        let key: i64 = row.get(0)?;
        let since: f64 = row.get(1)?;
        let until: f64 = row.get(2)?;
        let ending = row.get_ref(3)?.as_str()?;
        let subject = row.get_ref(4)?.as_str()?;
        add(format_args!(
            r#"{{"key":{key},"since":{since:.3},"until":{until:.3},"ending":"{ending}","subject":{subject}}}"#
        ));
    }
    Ok(())
}
