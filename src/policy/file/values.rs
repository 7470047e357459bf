//! Readers for single values. Each error names the cause and what would do.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use toml::de::DeValue;

use super::table::{Item, Table};
use crate::model::{Name, Scalar};
use crate::policy::budget::Amount;
use crate::policy::diagnostic::nearest;
use crate::policy::matcher::Pattern;
use crate::policy::{Budget, GroupPath, MasterAddress, Masters, Mode, ZooKeeperAddress, units};

type Result<T> = std::result::Result<T, String>;

const FRAMEWORKS: &str = "frameworks";

pub(super) fn mode(item: &Item<'_>) -> Result<Mode> {
    let text = item.text()?;
    match text.trim().to_lowercase().as_str() {
        "enforce" => Ok(Mode::Enforce),
        "observe" => Ok(Mode::Observe),
        other => Err(match nearest(other, ["enforce", "observe"]) {
            Some(mode) => format!("{text:?} is not a mode; did you mean {mode:?}?"),
            None => format!("{text:?} is not a mode; use \"enforce\" or \"observe\""),
        }),
    }
}

pub(super) fn flag(item: &Item<'_>) -> Result<bool> {
    let quoted = || item.value.as_str()?.trim().to_lowercase().parse().ok();
    item.value.as_bool().or_else(quoted).ok_or_else(|| item.expected("true or false"))
}

pub(super) fn weight(item: &Item<'_>) -> Result<f64> {
    let weight = number(item).or_else(|| item.value.as_str()?.trim().parse().ok());
    weight
        .filter(|weight| (0.001..=1e6).contains(weight))
        .ok_or("expected a number from 0.001 to 1000000".into())
}

pub(super) fn duration(item: &Item<'_>) -> Result<Duration> {
    match number(item) {
        Some(number) => units::duration(&number.to_string()),
        None => units::duration(item.text()?),
    }
}

pub(super) fn positive_duration(item: &Item<'_>) -> Result<Duration> {
    let duration = Some(duration(item)?).filter(|duration| !duration.is_zero());
    duration.ok_or("must be longer than 0; to turn it off write \"never\"".into())
}

/// A launch waits for as long, so it cannot be long.
pub(super) fn grace(item: &Item<'_>) -> Result<Duration> {
    let grace = Some(duration(item)?).filter(|grace| *grace <= Duration::from_secs(600));
    grace.ok_or("must be at most \"10m\"".into())
}

pub(super) fn socket(item: &Item<'_>) -> Result<SocketAddr> {
    let text = item.text()?.trim();
    let local = || Some((Ipv4Addr::LOCALHOST, text.strip_prefix("localhost:")?.parse().ok()?).into());
    let address = text.parse().ok().or_else(local);
    address.ok_or(format!("{text:?} is not an IP address and port, such as \"0.0.0.0:5055\""))
}

pub(super) fn authority(item: &Item<'_>) -> Result<String> {
    let text = item.text()?.trim();
    let address = text.parse::<MasterAddress>().ok().filter(|address| address.authority == text);
    address.map(|address| address.authority).ok_or(format!("{text:?} is not a host:port"))
}

/// Relative paths start at the config file.
pub(super) fn path(item: &Item<'_>) -> Result<PathBuf> {
    Ok(item.folder().join(item.text()?))
}

pub(super) fn masters(item: &Item<'_>) -> Result<Masters> {
    texts(item)?.join(",").parse()
}

pub(super) fn election(item: &Item<'_>, masters: &Masters) -> Result<ZooKeeperAddress> {
    match (item.text()?.parse(), masters) {
        (Ok(Masters::ZooKeeper(own)), Masters::ZooKeeper(theirs)) if own.is_same_place(theirs) => {
            Err("this is the masters' own path; give the gates another, such as /offergate".into())
        }
        (Ok(Masters::ZooKeeper(own)), _) => Ok(own),
        _ => Err("an election looks like \"zk://z1:2181,z2:2181/offergate\"".into()),
    }
}

pub(super) fn networks(item: &Item<'_>) -> Result<Vec<IpNet>> {
    let network = |text: &String| {
        let parsed = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        parsed.map_err(|_| format!("{text:?} is not an IP address, or a network such as \"10.0.0.0/8\""))
    };
    texts(item)?.iter().map(network).collect()
}

pub(super) fn group_paths(item: &Item<'_>) -> Result<Vec<GroupPath>> {
    let path = |text: &String| match text.contains(['*', '?', '{']) {
        true => Err(format!("{text:?} must be a plain group name, which covers the groups below it")),
        false => GroupPath::parse(text),
    };
    texts(item)?.iter().map(path).collect()
}

pub(super) fn pattern(item: &Item<'_>) -> Result<Pattern> {
    Pattern::new(texts(item)?)
}

/// A text or a list of them. Numbers and booleans pass as their spelling.
fn texts(item: &Item<'_>) -> Result<Vec<String>> {
    let text = |item: &Item<'_>| {
        let spelled = number(item).map(|n| n.to_string()).or(item.value.as_bool().map(|b| b.to_string()));
        spelled.map_or_else(|| item.text().map(String::from), Ok)
    };
    let texts: Vec<String> = item.elements().iter().map(text).collect::<Result<_>>()?;
    if texts.is_empty() { Err("the list is empty".into()) } else { Ok(texts) }
}

fn number(item: &Item<'_>) -> Option<f64> {
    match item.value {
        DeValue::Integer(whole) => i128::from_str_radix(whole.as_str(), whole.radix()).ok().map(|n| n as f64),
        DeValue::Float(real) => real.as_str().parse().ok(),
        _ => None,
    }
}

/// Resources alone, as in an offer.
pub(super) fn resources(item: &Item<'_>) -> Result<Budget> {
    let budget = limits(item)?;
    if budget.0.contains_key(&Name::Tasks) { Err("`tasks` can only be a limit".into()) } else { Ok(budget) }
}

pub(super) fn limits(item: &Item<'_>) -> Result<Budget> {
    match group_limits(item)? {
        (budget, None) => Ok(budget),
        _ => Err("`frameworks` can only be a limit of a group".into()),
    }
}

/// The limits on resources and tasks, and the one on frameworks.
pub(super) fn group_limits(item: &Item<'_>) -> Result<(Budget, Option<usize>)> {
    let mut budget = amounts(item)?;
    let frameworks = match budget.0.remove(&FRAMEWORKS.into()) {
        None => None,
        Some(Amount::Unlimited) => Some(usize::MAX),
        Some(Amount::Absolute(count)) if count == count.floor() => Some(count.to_f64() as usize),
        Some(_) => return Err("`frameworks` must be a whole number".into()),
    };
    Ok((budget, frameworks))
}

/// A table, or Mesos's own `cpus:4;mem:8192`.
fn amounts(item: &Item<'_>) -> Result<Budget> {
    let mut budget = Budget::default();
    if let Some(list) = item.value.as_str() {
        for pair in list.split(';').filter(|pair| !pair.trim().is_empty()) {
            let (key, text) = pair.split_once(':').ok_or(format!("{pair:?} is not like \"cpus:4\""))?;
            let (name, amount) = amount(item, key.trim(), |name| units::amount(name, text))?;
            if budget.0.insert(name, amount).is_some() {
                return Err(format!("`{}` is given twice", key.trim()));
            }
        }
        return Ok(budget);
    }
    for entry in item.table(Table::entries).unwrap_or_default() {
        budget.0.extend(entry.read(|entry| {
            amount(entry, entry.key, |name| match (number(entry), entry.value.as_str()) {
                (Some(number), _) => units::absolute(name, number),
                (_, Some(text)) => units::amount(name, text),
                _ => Err(entry.expected("a number, or an amount in quotes")),
            })
        }));
    }
    Ok(budget)
}

fn amount(item: &Item<'_>, key: &str, read: impl FnOnce(&Name) -> Result<Amount>) -> Result<(Name, Amount)> {
    if key == "ports" || key.contains('(') || key.is_empty() {
        return Err(format!("`{key}` is not the name of a scalar resource, such as cpus or mem"));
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
