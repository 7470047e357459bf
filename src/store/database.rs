//! The SQLite file and its format.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use rusqlite::types::Type;
use rusqlite::{Connection, ErrorCode, Row, Transaction, params};
use tracing::error;

use super::Error;
use super::writer::Fault;
use crate::model::{DriverRecord, FrameworkId, Lease, Memo, Reservation, Resource, Scalar};

pub(super) const FILE: &str = "offergate.sqlite";

/// Entry `n` takes a file from format `n` to `n + 1`. Released entries never change.
const MIGRATIONS: [&str; 1] = [include_str!("format1.sql")];

pub(super) struct Database(Connection);

impl Database {
    /// Sets a damaged file aside and starts a new one.
    pub(super) fn open(folder: &Path) -> Result<(Self, Vec<(FrameworkId, Memo)>), Fault> {
        let file = folder.join(FILE);
        match Self::load(&file) {
            Err(Fault::Sqlite(cause)) if is_damage(&cause) => {
                let stamp = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
                let aside = format!("{FILE}.damaged-{stamp}");
                for suffix in ["-wal", "-shm", ""] {
                    let part = folder.join(format!("{FILE}{suffix}"));
                    if part.exists() {
                        fs::rename(part, folder.join(format!("{aside}{suffix}")))?;
                    }
                }
                error!("{} is damaged ({cause}); moved it to {aside} and started afresh", file.display());
                Self::load(&file)
            }
            result => result,
        }
    }

    fn load(file: &Path) -> Result<(Self, Vec<(FrameworkId, Memo)>), Fault> {
        let mut connection = Connection::open(file)?;
        let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        let migrations =
            MIGRATIONS.get(format as usize..).ok_or_else(|| Error::Newer(file.into(), format))?;
        let check: String = connection.pragma_query_value(None, "quick_check", |row| row.get(0))?;
        if check != "ok" {
            let corrupt = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
            return Err(
                rusqlite::Error::SqliteFailure(corrupt, Some("its pages do not add up".into())).into()
            );
        }
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256;",
        )?;
        if !migrations.is_empty() {
            let transaction = connection.transaction()?;
            migrations.iter().try_for_each(|migration| transaction.execute_batch(migration))?;
            transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
            transaction.commit()?;
        }
        let database = Self(connection);
        let memos = database.read()?;
        Ok((database, memos))
    }

    fn read(&self) -> rusqlite::Result<Vec<(FrameworkId, Memo)>> {
        type Reader = fn(&Row<'_>) -> rusqlite::Result<Memo>;
        let tables: [(&str, Reader); 6] = [
            ("SELECT * FROM strikes", |row| Ok(Memo::Strikes(row.get("strikes")?))),
            ("SELECT * FROM property", |row| Ok(Memo::Property(id(row, "agent")?, vec![resource(row)?]))),
            ("SELECT * FROM leases", |row| {
                Ok(Memo::Lease(Some(Lease {
                    own_timeout: row.get("own_timeout")?,
                    timeout: row.get("timeout")?,
                })))
            }),
            ("SELECT * FROM drivers", |row| {
                let (pid, peer, signer) = (row.get("pid")?, row.get("peer")?, row.get("signer")?);
                let (principal, subscribe) = (row.get("principal")?, row.get("subscribe")?);
                Ok(Memo::Driver(Some(DriverRecord { pid, peer, signer, principal, subscribe })))
            }),
            ("SELECT * FROM driver_offers", |row| Ok(Memo::DriverOffer(id(row, "offer")?, true))),
            ("SELECT * FROM driver_tasks", |row| {
                Ok(Memo::DriverTask(id(row, "task")?, Some(id(row, "agent")?)))
            }),
        ];
        let mut memos = Vec::new();
        for (query, read) in tables {
            for memo in self.0.prepare(query)?.query_map([], |row| Ok((id(row, "framework")?, read(row)?)))? {
                match (memos.last_mut(), memo?) {
                    (Some((owner, Memo::Property(on, parts))), (framework, Memo::Property(agent, more)))
                        if *owner == framework && *on == agent =>
                    {
                        parts.extend(more);
                    }
                    (_, memo) => memos.push(memo),
                }
            }
        }
        Ok(memos)
    }

    pub(super) fn write<'a>(
        &mut self,
        memos: impl IntoIterator<Item = (&'a FrameworkId, &'a Memo)>,
    ) -> rusqlite::Result<()> {
        let transaction = self.0.transaction()?;
        memos.into_iter().try_for_each(|(framework, memo)| write(&transaction, framework.as_ref(), memo))?;
        transaction.commit()
    }
}

/// Whether the file itself is at fault, and not the disk under it.
pub(super) fn is_damage(error: &rusqlite::Error) -> bool {
    let is_disk =
        |code| !matches!(code, ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown);
    !error.sqlite_error_code().is_some_and(is_disk)
}

fn write(transaction: &Transaction<'_>, framework: &[u8], memo: &Memo) -> rusqlite::Result<()> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| {
        transaction.prepare_cached(sql)?.execute(values).map(drop)
    };
    match memo {
        Memo::Strikes(0) => run("DELETE FROM strikes WHERE framework = ?", params![framework]),
        Memo::Strikes(strikes) => run("REPLACE INTO strikes VALUES (?, ?)", params![framework, strikes]),
        Memo::Lease(None) => run("DELETE FROM leases WHERE framework = ?", params![framework]),
        Memo::Lease(Some(lease)) => {
            // SQLite would store a NaN as NULL.
            let (own_timeout, timeout) = (lease.own_timeout.max(0.0), lease.timeout.max(0.0));
            run("REPLACE INTO leases VALUES (?, ?, ?)", params![framework, own_timeout, timeout])
        }
        Memo::Driver(None) => run("DELETE FROM drivers WHERE framework = ?", params![framework]),
        Memo::Driver(Some(DriverRecord { pid, peer, signer, principal, subscribe })) => run(
            "REPLACE INTO drivers VALUES (?, ?, ?, ?, ?, ?)",
            params![framework, pid, peer, signer, principal, subscribe],
        ),
        Memo::DriverOffer(offer, false) => run(
            "DELETE FROM driver_offers WHERE framework = ? AND offer = ?",
            params![framework, offer.as_ref()],
        ),
        Memo::DriverOffer(offer, true) => {
            run("REPLACE INTO driver_offers VALUES (?, ?)", params![framework, offer.as_ref()])
        }
        Memo::DriverTask(task, None) => run(
            "DELETE FROM driver_tasks WHERE framework = ? AND task = ?",
            params![framework, task.as_ref()],
        ),
        Memo::DriverTask(task, Some(agent)) => run(
            "REPLACE INTO driver_tasks VALUES (?, ?, ?)",
            params![framework, task.as_ref(), agent.as_ref()],
        ),
        Memo::Property(agent, parts) => {
            run(
                "DELETE FROM property WHERE framework = ? AND agent = ?",
                params![framework, agent.as_ref()],
            )?;
            parts.iter().try_for_each(|part| {
                let reservation = part.reservation.as_deref();
                let values = params![
                    framework,
                    agent.as_ref(),
                    part.name.as_str(),
                    part.amount.to_f64(),
                    reservation.map(|reservation| reservation.role.as_ref()),
                    reservation.and_then(|reservation| reservation.principal.as_ref()),
                    reservation.map(|reservation| serde_json::json!(reservation.labels).to_string()),
                    part.volume.as_ref().map(AsRef::<[u8]>::as_ref),
                ];
                run("INSERT INTO property VALUES (?, ?, ?, ?, ?, ?, ?, ?)", values)
            })
        }
    }
}

fn id<T: for<'a> From<&'a [u8]>>(row: &Row<'_>, column: &str) -> rusqlite::Result<T> {
    Ok(T::from(&row.get::<_, Vec<u8>>(column)?))
}

fn resource(row: &Row<'_>) -> rusqlite::Result<Resource> {
    let reservation = row.get::<_, Option<String>>("labels")?.map(|labels| {
        let unreadable = |error| rusqlite::Error::FromSqlConversionFailure(6, Type::Text, Box::new(error));
        let labels = serde_json::from_str(&labels).map_err(unreadable)?;
        rusqlite::Result::<_>::Ok(Arc::new(Reservation {
            role: id(row, "role")?,
            principal: row.get("principal")?,
            labels,
        }))
    });
    let (name, amount) = (row.get::<_, String>("name")?, Scalar::from_f64(row.get("amount")?));
    Ok(Resource {
        reservation: reservation.transpose()?,
        volume: row.get::<_, Option<Vec<u8>>>("volume")?.map(|volume| volume.as_slice().into()),
        ..Resource::unreserved(name.as_str().into(), amount)
    })
}
