//! The record of each framework that there has been, and of its owners.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde_json::json;

use super::figures::{Figures, Resources, drop_negatives};
use super::{Book, UsageStore};
use crate::model::{Account, Departure, FrameworkId, Oversight, Owner, Usage};
use crate::storage::sqlite::Fault;

const SELECT: &str = "SELECT id, name, first_seen, frameworks.last_seen, departure, figures, \
    group_name, user, principal, roles, oversight FROM frameworks JOIN owners ON owners.key = owner";

/// Times are in seconds since 1970.
#[derive(Clone, Debug)]
pub(crate) struct FrameworkRecord {
    pub id: String,
    pub name: String,
    pub owner: Owner,
    pub first_seen: f64,
    pub last_seen: f64,
    /// `None` unless a gate saw it go.
    pub departure: Option<Departure>,
    pub usage: Usage,
}

/// Each of these blocks, and gives the last seen first.
impl UsageStore {
    pub(crate) fn latest_frameworks(&self, most: usize) -> Result<Vec<FrameworkRecord>, Fault> {
        let limit = most.min(i64::MAX as usize) as i64;
        self.gather(most, |book| book.select("ORDER BY frameworks.last_seen DESC LIMIT ?", [limit]))
    }

    /// Those that have `text` as their id, or else as their name, or else as the end of their id.
    pub(crate) fn find_frameworks(&self, text: &str, most: usize) -> Result<Vec<FrameworkRecord>, Fault> {
        self.gather(most, |book| book.find_frameworks(text, most))
    }

    /// What one book finds may have a part of its life in each of the others.
    fn gather(
        &self,
        most: usize,
        find: impl Fn(&Book<'_>) -> rusqlite::Result<Vec<FrameworkRecord>>,
    ) -> Result<Vec<FrameworkRecord>, Fault> {
        let mut parts = self.shelf.read(|book| find(&book))?;
        if parts.len() > 1 {
            let ids = BTreeSet::from_iter(parts.into_iter().flatten().map(|record| record.id));
            parts = self.shelf.read(|book| {
                book.select("WHERE id IN (SELECT value FROM json_each(?))", [json!(ids).to_string()])
            })?;
        }
        let mut parts = Vec::from_iter(parts.into_iter().flatten());
        parts.sort_by(|one, other| other.last_seen.total_cmp(&one.last_seen));
        let mut records = Vec::<FrameworkRecord>::new();
        let mut positions = BTreeMap::new();
        for part in parts {
            let position = *positions.entry(part.id.clone()).or_insert(records.len());
            match records.get_mut(position) {
                Some(latest) => latest.add_earlier(&part),
                None => records.push(part),
            }
        }
        records.truncate(most);
        records.iter_mut().for_each(|record| drop_negatives(&mut record.usage));
        Ok(records)
    }
}

impl FrameworkRecord {
    fn add_earlier(&mut self, part: &Self) {
        self.first_seen = self.first_seen.min(part.first_seen);
        self.usage += &part.usage;
    }
}

impl Book<'_> {
    fn find_frameworks(&self, text: &str, most: usize) -> rusqlite::Result<Vec<FrameworkRecord>> {
        let by_end = "frameworks.key IN (SELECT key FROM frameworks WHERE substr(id, -length(?1)) = ?1)";
        for condition in ["id = ?1", "name = ?1", by_end] {
            let rest = format!("WHERE {condition} ORDER BY +frameworks.last_seen DESC LIMIT ?2");
            let found = self.select(&rest, (text, most as i64))?;
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    pub(super) fn framework_key(&self, id: &str) -> rusqlite::Result<Option<i64>> {
        let mut query = self.connection.prepare_cached("SELECT key FROM frameworks WHERE id = ?")?;
        query.query_one([id], |row| row.get(0)).optional()
    }

    pub(super) fn framework_names(&self, key: i64) -> rusqlite::Result<Option<(String, String)>> {
        let mut query = self.connection.prepare_cached("SELECT id, name FROM frameworks WHERE key = ?")?;
        query.query_one([key], |row| Ok((row.get(0)?, row.get(1)?))).optional()
    }

    /// Calls `visit` with the key, the id and the name of each.
    pub(super) fn each_framework(&self, mut visit: impl FnMut(i64, &str, &str)) -> rusqlite::Result<()> {
        let mut query = self.connection.prepare_cached("SELECT key, id, name FROM frameworks")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            visit(row.get(0)?, row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?);
        }
        Ok(())
    }

    pub(super) fn owner(&self, key: i64) -> rusqlite::Result<Option<Owner>> {
        self.connection
            .prepare_cached("SELECT * FROM owners WHERE key = ?")?
            .query_one([key], owner)
            .optional()
    }

    fn select(&self, rest: &str, values: impl Params) -> rusqlite::Result<Vec<FrameworkRecord>> {
        let resources = Resources::load(self.connection)?;
        let mut query = self.connection.prepare_cached(&format!("{SELECT} {rest}"))?;
        let records = query.query_map(values, |row| {
            let mut figures = Figures::default();
            let departure = row.get_ref("departure")?.as_str_or_null()?;
            figures.add_blob(row.get_ref("figures")?.as_blob()?, 1.0);
            Ok(FrameworkRecord {
                id: row.get("id")?,
                name: row.get("name")?,
                owner: owner(row)?,
                first_seen: row.get("first_seen")?,
                last_seen: row.get("last_seen")?,
                departure: Departure::ALL.into_iter().find(|known| Some(known.as_str()) == departure),
                usage: resources.decode(&figures),
            })
        })?;
        records.collect()
    }
}

pub(super) fn open(connection: &Connection, account: &Account, time: f64) -> rusqlite::Result<()> {
    let owner = owner_key(connection, &account.owner, time)?;
    let mut upsert = connection.prepare_cached(
        "INSERT INTO frameworks VALUES (NULL, ?1, ?2, ?3, ?4, ?4, NULL, x'')
         ON CONFLICT DO UPDATE SET name = ?2, owner = ?3, last_seen = max(last_seen, ?4), departure = NULL",
    )?;
    upsert.execute((account.framework.text(), &account.name, owner, time)).map(drop)
}

/// The first word on how it went stands.
pub(super) fn close(
    connection: &Connection,
    id: &FrameworkId,
    departure: Departure,
    time: f64,
) -> rusqlite::Result<()> {
    let update = "UPDATE frameworks SET departure = ?, last_seen = ? WHERE id = ? AND departure IS NULL";
    connection.prepare_cached(update)?.execute((departure.as_str(), time, id.text())).map(drop)
}

/// Adds to all that the framework has used. Returns the keys of its owner and of itself.
pub(super) fn add(
    connection: &Connection,
    account: &Account,
    figures: &Figures,
    during: &Range<f64>,
) -> rusqlite::Result<(i64, i64)> {
    let owner = owner_key(connection, &account.owner, during.end)?;
    let mut upsert = connection.prepare_cached(
        "INSERT INTO frameworks VALUES (NULL, ?1, ?2, ?3, ?4, ?5, NULL, ?6) ON CONFLICT DO UPDATE
         SET figures = add_figures(figures, ?6), last_seen = iif(departure IS NULL, ?5, last_seen) RETURNING key",
    )?;
    let values = params![
        account.framework.text(),
        account.name,
        owner,
        during.start,
        during.end,
        figures.to_blob(1.0)
    ];
    Ok((owner, upsert.query_one(values, |row| row.get(0))?))
}

/// An owner stays for as long as any bucket may name it.
pub(super) fn drop_before(connection: &Connection, oldest: f64, oldest_bucket: f64) -> rusqlite::Result<()> {
    connection.prepare_cached("DELETE FROM frameworks WHERE last_seen < ?")?.execute([oldest])?;
    connection.prepare_cached("DELETE FROM owners WHERE last_seen < ?")?.execute([oldest_bucket]).map(drop)
}

fn owner_key(connection: &Connection, owner: &Owner, time: f64) -> rusqlite::Result<i64> {
    let mut upsert = connection.prepare_cached(
        "INSERT INTO owners VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6)
         ON CONFLICT DO UPDATE SET last_seen = max(last_seen, ?6) RETURNING key",
    )?;
    let Owner { group, user, principal, roles, oversight } = owner;
    upsert.query_one((group, user, principal, roles, *oversight as i64, time), |row| row.get(0))
}

fn owner(row: &Row<'_>) -> rusqlite::Result<Owner> {
    Ok(Owner {
        group: row.get("group_name")?,
        user: row.get("user")?,
        principal: row.get("principal")?,
        roles: row.get("roles")?,
        oversight: Oversight::from_stored(usize::from(row.get::<_, u8>("oversight")?)),
    })
}
