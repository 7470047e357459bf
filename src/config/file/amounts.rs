//! Readers for amounts by resource.

use super::bounds::MOST_RESOURCES;
use super::table::{Item, Table};
use super::values::number;
use crate::model::{Name, Scalar};
use crate::policy::amounts::Amount;
use crate::policy::{Amounts, units};
use crate::util::text::nearest;

type Result<T> = std::result::Result<T, String>;

const FRAMEWORKS: &str = "frameworks";
/// What other schedulers call a limit on time. As a resource that no agent has, it would limit nothing.
const TIME_WORDS: [&str; 10] = [
    "time",
    "times",
    "walltime",
    "runtime",
    "timeout",
    "timelimit",
    "duration",
    "hours",
    "minutes",
    "seconds",
];

/// Resources alone, as in an offer.
pub(super) fn resources(item: &Item<'_>) -> Result<Amounts> {
    let given = guarantees(item)?;
    if given.has_part_of_parent() {
        Err("only a limit or a guarantee can be a part of its parent".into())
    } else {
        Ok(given)
    }
}

pub(super) fn guarantees(item: &Item<'_>) -> Result<Amounts> {
    let given = limits(item)?;
    if given.0.contains_key(&Name::Tasks) { Err("`tasks` can only be a limit".into()) } else { Ok(given) }
}

pub(super) fn limits(item: &Item<'_>) -> Result<Amounts> {
    match group_limits(item)? {
        (given, None) => Ok(given),
        _ => Err("`frameworks` can only be a limit of a group or a user".into()),
    }
}

/// The limits on resources and tasks, and the one on frameworks.
pub(super) fn group_limits(item: &Item<'_>) -> Result<(Amounts, Option<usize>)> {
    let mut given = amounts(item)?;
    if given.0.len() > MOST_RESOURCES {
        return Err(format!("this may name at most {MOST_RESOURCES} resources"));
    }
    let frameworks = match given.0.remove(&FRAMEWORKS.into()) {
        None => None,
        Some(Amount::Unlimited) => Some(usize::MAX),
        Some(Amount::Absolute(count)) if count == count.floor() => Some(count.to_f64() as usize),
        Some(_) => return Err("`frameworks` must be a whole number".into()),
    };
    Ok((given, frameworks))
}

/// A size, written as one of disk is.
pub(super) fn bytes(item: &Item<'_>) -> Result<u64> {
    match number(item)
        .map_or_else(|| units::amount(&Name::Disk, item.text()?), |size| units::absolute(&Name::Disk, size))?
    {
        Amount::Absolute(size) if size >= Scalar::ONE => Ok((size.to_f64() * f64::from(1 << 20)) as u64),
        _ => Err("expected a size of at least 1 MiB, such as \"2GiB\"".into()),
    }
}

/// A table, or Mesos's own `cpus:4;mem:8192`.
fn amounts(item: &Item<'_>) -> Result<Amounts> {
    let mut given = Amounts::default();
    if let Some(list) = item.value.as_str() {
        for pair in list.split(';').filter(|pair| !pair.trim().is_empty()) {
            let (key, text) = pair.split_once(':').ok_or(format!("{pair:?} is not like \"cpus:4\""))?;
            let (name, amount) = amount(item, key.trim(), |name| units::amount(name, text))?;
            if given.0.insert(name, amount).is_some() {
                return Err(format!("`{}` is given twice", key.trim()));
            }
        }
        return Ok(given);
    }
    for entry in item.table(Table::entries).unwrap_or_default() {
        given.0.extend(entry.read(|entry| {
            amount(entry, entry.key, |name| match (number(entry), entry.value.as_str()) {
                (Some(number), _) => units::absolute(name, number),
                (_, Some(text)) => units::amount(name, text),
                _ => Err(entry.expected("a number, or an amount in quotes")),
            })
        }));
    }
    Ok(given)
}

/// The resource that `key` names, with what `read` makes of its value.
pub(super) fn scalar<T>(
    item: &Item<'_>,
    key: &str,
    read: impl FnOnce(&Name) -> Result<T>,
) -> Result<(Name, T)> {
    if key == "ports" || key.contains('(') || key.is_empty() {
        return Err(format!("`{key}` is not the name of a scalar resource, such as cpus or mem"));
    }
    if key.to_lowercase().split(['_', '-']).any(|word| TIME_WORDS.contains(&word)) {
        let meant = "for cpu time in a day, a week or a month, give a group a `budget`";
        item.warn(&format!("`{key}` is taken for a custom resource, and limits no time; {meant}"));
    }
    let name = if key == "tasks" { Name::Tasks } else { key.into() };
    let suggestion = misspelt(&name).map(|meant| format!("did you mean `{meant}`?"));
    let amount = match (read(&name), &suggestion) {
        (Err(cause), Some(suggestion)) => return Err(format!("{cause}, or {suggestion}")),
        (amount, _) => amount?,
    };
    if let Some(suggestion) = suggestion {
        item.warn(&format!("`{key}` is taken for a custom resource; {suggestion}"));
    }
    Ok((name, amount))
}

fn amount(item: &Item<'_>, key: &str, read: impl FnOnce(&Name) -> Result<Amount>) -> Result<(Name, Amount)> {
    let (name, amount) = scalar(item, key, read)?;
    if let (Name::Mem, Amount::Absolute(size)) = (&name, amount) {
        if !size.is_zero() && size < Scalar::ONE * 32 {
            item.warn(&format!("this is {size} MiB; for gigabytes write \"{size}GiB\""));
        } else if size >= Scalar::ONE * (1 << 30) {
            item.warn("this is over a pebibyte; a bare number is MiB, not bytes");
        }
    }
    Ok((name, amount))
}

fn misspelt(name: &Name) -> Option<&'static str> {
    match name {
        Name::Custom(name) => match name.to_lowercase().as_str() {
            _ if **name == *FRAMEWORKS => None,
            "core" | "cores" | "vcpu" | "vcpus" => Some("cpus"),
            "ram" | "memory" => Some("mem"),
            other => nearest(other, ["cpus", "mem", "disk", "gpus", "tasks", FRAMEWORKS]),
        },
        _ => None,
    }
}
