//! Reads a group's `budget`.

use super::amounts;
use super::table::{Item, Table};
use super::values::one_of;
use crate::model::{Name, ResourceTime};
use crate::policy::budget::{TIMES, resource_seconds};
use crate::policy::{Budget, Period, WhenSpent};

/// `None` for "unlimited".
pub(super) fn read(item: &Item<'_>) -> Result<Option<Budget>, String> {
    match item.value.as_str() {
        Some(text) if text.trim().eq_ignore_ascii_case("unlimited") => Ok(None),
        Some(_) => Err("a budget looks like { cpus = \"500h\", per = \"week\" }".into()),
        None => Ok(item.table(read_table).flatten()),
    }
}

fn read_table(table: &mut Table<'_>) -> Option<Budget> {
    table.require("per", "per = \"week\"");
    let per = table.value("per", |item| one_of(item, &Period::ALL.map(|period| (period.as_str(), period))));
    let endings = [WhenSpent::Stop, WhenSpent::Yield, WhenSpent::Kill].map(|then| (then.as_str(), then));
    let then = table.value("then", |item| one_of(item, &endings)).unwrap_or(WhenSpent::Stop);
    let entries = table.entries();
    if entries.is_empty() {
        table.error("it names no resource; for example: cpus = \"500h\"");
    }
    let allowed: ResourceTime = entries.iter().filter_map(|entry| entry.read(read_amount)).collect();
    Some(Budget { allowed, per: per?, then })
}

fn read_amount(entry: &Item<'_>) -> Result<(Name, f64), String> {
    let text = entry.value.as_str().ok_or_else(|| entry.expected("a time in quotes, such as \"500h\""))?;
    amounts::scalar(entry, entry.key, |name| match name {
        Name::Tasks => Err("`tasks` can only be a limit".into()),
        Name::Mem | Name::Disk if !text.contains(TIMES) => {
            entry.warn(&format!("this is one MiB for {text}; give an amount too, as in \"64GiB x {text}\""));
            resource_seconds(name, text)
        }
        _ => resource_seconds(name, text),
    })
}
