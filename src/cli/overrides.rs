//! `offergate override` and `offergate overrides`

use std::time::Duration;

use clap::{ArgGroup, Args};

use super::Result;
use super::client::{Client, Target};
use super::commands::{parse_span, post};
use super::print::{moment, table};
use crate::api::{Override, OverrideBody};

#[derive(Args)]
#[command(group(ArgGroup::new("change").multiple(true).requires("group")))]
#[command(group(ArgGroup::new("end").requires("group")))]
pub(super) struct Arguments {
    /// The group, or a pattern of groups
    #[arg(required_unless_present = "cancel", requires_all = ["change", "end"])]
    group: Option<String>,
    /// Such as cpus:40, or 'cpus:40;mem:64GiB'; resources that it does not name keep their limits
    #[arg(long, value_name = "AMOUNTS", group = "change")]
    limits: Option<String>,
    /// In the same way
    #[arg(long, value_name = "AMOUNTS", group = "change")]
    guarantees: Option<String>,
    /// In the same way
    #[arg(long, value_name = "AMOUNTS", group = "change")]
    keep_free: Option<String>,
    /// Its weight among its siblings
    #[arg(long, value_name = "NUMBER", group = "change")]
    weight: Option<f64>,
    /// End it after this long, such as 3d
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_span, group = "end")]
    duration: Option<Duration>,
    /// End it then, such as 'Fri 18:00' or 2027-01-08T17:00:00Z; a time with no offset is in sharing.time_zone
    #[arg(long, value_name = "TIME", group = "end")]
    until: Option<String>,
    /// Begin it then [default: now]
    #[arg(long, value_name = "TIME", requires = "group")]
    from: Option<String>,
    /// Why, for the log and for `explain`
    #[arg(long, value_name = "TEXT", requires = "group")]
    note: Option<String>,
    /// End the override that has this id in `offergate overrides`
    #[arg(long, value_name = "ID", conflicts_with = "group")]
    cancel: Option<u64>,
}

pub(super) fn give(target: Target, arguments: Arguments) -> Result {
    let Arguments { group, limits, guarantees, keep_free, weight, duration, until, from, note, cancel } =
        arguments;
    if let Some(id) = cancel {
        return post(target, &format!("overrides/{id}/cancel"), Vec::new());
    }
    if weight.is_some_and(|weight| !weight.is_finite()) {
        return Err("--weight: expected a number".into());
    }
    let group = group.unwrap_or_default();
    let seconds = duration.map(|duration| duration.as_secs_f64());
    let body = OverrideBody { group, limits, guarantees, weight, keep_free, seconds, from, until, note };
    post(target, "overrides", serde_json::to_vec(&body)?)
}

pub(super) fn list(target: Target) -> Result {
    let client = Client::new(target)?;
    client.show(&client.get::<Vec<Override>>("overrides")?, |rows| {
        let cells = rows.iter().map(|row| {
            [
                row.id.map(|id| id.to_string()).unwrap_or_default(),
                row.group.clone(),
                Vec::from_iter(row.changes.iter().map(|(key, value)| format!("{key} {value}"))).join("; "),
                row.when.clone(),
                standing(row),
                row.actor.clone().or(row.place.clone()).unwrap_or_default(),
                row.note.clone().unwrap_or_default(),
            ]
        });
        if rows.is_empty() {
            "No overrides.".into()
        } else {
            table(["ID", "GROUP", "SETS", "WHEN", "IN FORCE", "FROM", "NOTE"], cells)
        }
    })
}

fn standing(row: &Override) -> String {
    let exceptions = Vec::from_iter(row.replaced.iter().map(ToString::to_string)).join(", and ");
    match row.starts {
        Some(start) => format!("no, until {}", moment(start)),
        None if !row.in_force => "no".into(),
        None if row.superseded => format!("no, since {exceptions}"),
        None if exceptions.is_empty() => format!("yes{}", until(row)),
        None => format!("yes{}, but {exceptions}", until(row)),
    }
}

/// For a cell in the table of groups.
pub(super) fn title(row: &Override) -> String {
    let name = row.note.clone().or(row.id.map(|id| format!("override {id}"))).or(row.place.clone());
    name.unwrap_or_default() + &until(row)
}

fn until(row: &Override) -> String {
    row.ends.map(|end| format!(", until {}", moment(end))).unwrap_or_default()
}
