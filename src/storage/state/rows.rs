//! State records as rows of the tables in `format1.sql` and its migrations.

use std::sync::Arc;

use prost::Message;
use rusqlite::types::Type;
use rusqlite::{Connection, Row, Transaction, params};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::checkpoint::Stored;
use crate::model::{
    Command, DriverRecord, Entry, FrameworkId, JobRecord, Launched, Lease, Mode, OverrideOrder, Process,
    Reservation, Resource, Scalar, StateRecord, Way,
};

/// A task's labels are stored among its variables, with this in front, as no variable's name has it.
const LABEL: &str = "=";

pub(super) fn read(connection: &Connection) -> rusqlite::Result<Vec<(FrameworkId, StateRecord)>> {
    type Reader = fn(&Row<'_>) -> rusqlite::Result<StateRecord>;
    let tables: [(&str, Reader); 14] = [
        ("SELECT * FROM strikes", |row| Ok(StateRecord::Strikes(row.get("strikes")?))),
        ("SELECT * FROM property", |row| {
            Ok(StateRecord::Reservations(id(row, "agent")?, vec![resource(row)?]))
        }),
        ("SELECT * FROM leases", |row| Ok(StateRecord::Lease(Some(lease(row)?)))),
        ("SELECT * FROM drivers", |row| {
            let pid = row.get("pid")?;
            let peer = row.get("peer")?;
            let signer = row.get("signer")?;
            let principal = row.get("principal")?;
            let subscribe = row.get("subscribe")?;
            let socket = row.get("socket")?;
            Ok(StateRecord::Driver(Some(DriverRecord { pid, peer, signer, principal, subscribe, socket })))
        }),
        ("SELECT * FROM driver_offers", |row| Ok(StateRecord::DriverOffer(id(row, "offer")?, true))),
        ("SELECT * FROM driver_tasks", |row| {
            Ok(StateRecord::DriverTask(id(row, "task")?, Some(id(row, "agent")?)))
        }),
        ("SELECT * FROM held_tasks", |row| {
            Ok(StateRecord::HeldTask(id(row, "task")?, Some(id(row, "agent")?)))
        }),
        ("SELECT * FROM pauses", |row| Ok(StateRecord::Pause(Some(row.get("until")?)))),
        ("SELECT * FROM commands", command),
        ("SELECT * FROM jobs", job),
        ("SELECT x'' AS framework, * FROM switch", |row| {
            Ok(StateRecord::Switch(Some(if row.get("enforces")? { Mode::Enforce } else { Mode::Observe })))
        }),
        ("SELECT x'' AS framework, * FROM decisions", |row| {
            Ok(StateRecord::Entry(row.get("id")?, Some(entry(row)?.into())))
        }),
        ("SELECT x'' AS framework, * FROM overrides", |row| {
            let order: OverrideOrder = from_json(&row.get::<_, String>("json")?)?;
            Ok(StateRecord::Override(order.id, Some(order.into())))
        }),
        ("SELECT x'' AS framework, * FROM checkpoint", |row| {
            let stored = Stored::from_column(row.get_ref("message")?.as_blob()?)?;
            Ok(StateRecord::Checkpoint(Some(stored.into_checkpoint().into())))
        }),
    ];
    let mut records = Vec::new();
    for (query, read) in tables {
        for record in
            connection.prepare(query)?.query_map([], |row| Ok((id(row, "framework")?, read(row)?)))?
        {
            match (records.last_mut(), record?) {
                (
                    Some((owner, StateRecord::Reservations(on, parts))),
                    (framework, StateRecord::Reservations(agent, more)),
                ) if *owner == framework && *on == agent => {
                    parts.extend(more);
                }
                (_, record) => records.push(record),
            }
        }
    }
    Ok(records)
}

pub(super) fn write(
    transaction: &Transaction<'_>,
    framework: &[u8],
    record: &StateRecord,
) -> rusqlite::Result<()> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| {
        transaction.prepare_cached(sql)?.execute(values).map(drop)
    };
    match record {
        StateRecord::Strikes(0) => run("DELETE FROM strikes WHERE framework = ?", params![framework]),
        StateRecord::Strikes(strikes) => {
            run("REPLACE INTO strikes VALUES (?, ?)", params![framework, strikes])
        }
        StateRecord::Lease(None) => run("DELETE FROM leases WHERE framework = ?", params![framework]),
        StateRecord::Lease(Some(lease)) => {
            // SQLite would store a NaN as NULL.
            let own_timeout = lease.own_timeout.max(0.0);
            let timeout = lease.timeout.max(0.0);
            let (host, gate) = lease.way.map(|way| (way.host.to_string(), way.gate.to_string())).unzip();
            run(
                "REPLACE INTO leases VALUES (?, ?, ?, ?, ?)",
                params![framework, own_timeout, timeout, host, gate],
            )
        }
        StateRecord::Driver(None) => run("DELETE FROM drivers WHERE framework = ?", params![framework]),
        StateRecord::Driver(Some(DriverRecord { pid, peer, signer, principal, subscribe, socket })) => run(
            "REPLACE INTO drivers VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![framework, pid, peer, signer, principal, subscribe, socket],
        ),
        StateRecord::DriverOffer(offer, false) => run(
            "DELETE FROM driver_offers WHERE framework = ? AND offer = ?",
            params![framework, offer.as_ref()],
        ),
        StateRecord::DriverOffer(offer, true) => {
            run("REPLACE INTO driver_offers VALUES (?, ?)", params![framework, offer.as_ref()])
        }
        StateRecord::DriverTask(task, None) => run(
            "DELETE FROM driver_tasks WHERE framework = ? AND task = ?",
            params![framework, task.as_ref()],
        ),
        StateRecord::DriverTask(task, Some(agent)) => run(
            "REPLACE INTO driver_tasks VALUES (?, ?, ?)",
            params![framework, task.as_ref(), agent.as_ref()],
        ),
        StateRecord::HeldTask(task, None) => {
            run("DELETE FROM held_tasks WHERE framework = ? AND task = ?", params![framework, task.as_ref()])
        }
        StateRecord::HeldTask(task, Some(agent)) => {
            run("REPLACE INTO held_tasks VALUES (?, ?, ?)", params![framework, task.as_ref(), agent.as_ref()])
        }
        StateRecord::Pause(None) => run("DELETE FROM pauses WHERE framework = ?", params![framework]),
        StateRecord::Pause(Some(until)) => {
            run("REPLACE INTO pauses VALUES (?, ?)", params![framework, until])
        }
        StateRecord::Job(None) => run("DELETE FROM jobs WHERE framework = ?", params![framework]),
        StateRecord::Job(Some(JobRecord { arrival, first_launch, priority, priority_until })) => run(
            "REPLACE INTO jobs VALUES (?, ?, ?, ?, ?)",
            params![framework, arrival, first_launch, priority, priority_until],
        ),
        StateRecord::Served(_) | StateRecord::Order(..) => Ok(()),
        StateRecord::Switch(None) => run("DELETE FROM switch", params![]),
        StateRecord::Switch(Some(mode)) => {
            run("REPLACE INTO switch VALUES (1, ?)", params![*mode == Mode::Enforce])
        }
        StateRecord::Override(id, None) => run("DELETE FROM overrides WHERE id = ?", params![*id as i64]),
        StateRecord::Override(id, Some(order)) => {
            run("REPLACE INTO overrides VALUES (?, ?)", params![*id as i64, json!(**order).to_string()])
        }
        StateRecord::Checkpoint(None) => run("DELETE FROM checkpoint", params![]),
        StateRecord::Checkpoint(Some(checkpoint)) => {
            run("REPLACE INTO checkpoint VALUES (1, ?)", params![Stored::new(checkpoint).encode_to_vec()])
        }
        StateRecord::Entry(id, None) => run("DELETE FROM decisions WHERE id = ?", params![id]),
        StateRecord::Entry(id, Some(entry)) => {
            let Entry { time, last_time, count, framework, name, reason, action, observed, actor, .. } =
                &**entry;
            let values =
                params![id, time, last_time, *count as i64, framework, name, reason, action, observed, actor];
            run("REPLACE INTO decisions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values)
        }
        StateRecord::Command(process, launched) => {
            let (id, executor_agent) = match process {
                Process::Task(task) => (task.as_ref(), [].as_slice()),
                Process::Executor(agent, executor) => (executor.as_ref(), agent.as_ref()),
            };
            let Some(Launched { agent, time, command }) = launched.as_deref() else {
                let sql = "DELETE FROM commands WHERE framework = ? AND id = ? AND executor_agent = ?";
                return run(sql, params![framework, id, executor_agent]);
            };
            let labels = command.labels.iter().map(|(key, value)| (format!("{LABEL}{key}"), value.clone()));
            let environment =
                json!(Vec::from_iter(command.environment.iter().cloned().chain(labels))).to_string();
            let values =
                params![framework, id, executor_agent, agent.as_ref(), time, command.line, environment];
            run("REPLACE INTO commands VALUES (?, ?, ?, ?, ?, ?, ?)", values)
        }
        StateRecord::Reservations(agent, parts) => {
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
                    reservation.map(|reservation| json!(reservation.labels).to_string()),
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

fn job(row: &Row<'_>) -> rusqlite::Result<StateRecord> {
    Ok(StateRecord::Job(Some(JobRecord {
        arrival: row.get("arrival")?,
        first_launch: row.get("first_launch")?,
        priority: row.get("priority")?,
        priority_until: row.get("priority_until")?,
    })))
}

fn lease(row: &Row<'_>) -> rusqlite::Result<Lease> {
    let host: Option<String> = row.get("host")?;
    let gate: Option<String> = row.get("gate")?;
    let way = host
        .zip(gate)
        .and_then(|(host, gate)| Some(Way { host: host.parse().ok()?, gate: gate.parse().ok()? }));
    Ok(Lease { own_timeout: row.get("own_timeout")?, timeout: row.get("timeout")?, way })
}

fn resource(row: &Row<'_>) -> rusqlite::Result<Resource> {
    let reservation = row.get::<_, Option<String>>("labels")?.map(|labels| {
        let labels = from_json(&labels)?;
        rusqlite::Result::<_>::Ok(Arc::new(Reservation::new(id(row, "role")?, row.get("principal")?, labels)))
    });
    let name = row.get::<_, String>("name")?;
    let amount = Scalar::from_f64(row.get("amount")?);
    Ok(Resource {
        reservation: reservation.transpose()?,
        volume: row.get::<_, Option<Vec<u8>>>("volume")?.map(|volume| volume.as_slice().into()),
        ..Resource::unreserved(name.as_str().into(), amount)
    })
}

fn command(row: &Row<'_>) -> rusqlite::Result<StateRecord> {
    let process = match row.get::<_, Vec<u8>>("executor_agent")?.as_slice() {
        [] => Process::Task(id(row, "id")?),
        agent => Process::Executor(agent.into(), id(row, "id")?),
    };
    let mut environment: Vec<(String, String)> = from_json(&row.get::<_, String>("environment")?)?;
    let labels = environment.extract_if(.., |(name, _)| name.starts_with(LABEL));
    let labels = labels.map(|(name, value)| (name[LABEL.len()..].into(), value)).collect();
    let command = Command { line: row.get("line")?, environment, labels };
    Ok(StateRecord::Command(
        process,
        Some(Arc::new(Launched { agent: id(row, "agent")?, time: row.get("time")?, command })),
    ))
}

fn entry(row: &Row<'_>) -> rusqlite::Result<Entry> {
    Ok(Entry {
        id: row.get("id")?,
        time: row.get("time")?,
        last_time: row.get("last_time")?,
        count: row.get::<_, i64>("count")?.unsigned_abs(),
        framework: row.get("framework_id")?,
        name: row.get("name")?,
        reason: row.get("reason")?,
        action: row.get("action")?,
        observed: row.get("observed")?,
        actor: row.get("actor")?,
    })
}

fn from_json<T: DeserializeOwned>(text: &str) -> rusqlite::Result<T> {
    serde_json::from_str(text)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}
