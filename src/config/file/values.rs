//! Readers for single values. Each error names the cause and what would do.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use jiff::tz::{self, TimeZone};
use toml::de::DeValue;

use super::bounds::MOST_GLOBS_IN_A_LIST;
use super::table::Item;
use crate::config::StateDir;
use crate::config::address::{MasterAddress, Masters, ZooKeeperAddress};
use crate::model::Mode;
use crate::policy::group::{GroupName, Template};
use crate::policy::pattern::Pattern;
use crate::policy::schedule::Window;
use crate::policy::{GroupPath, Order, units};
use crate::util::text::nearest;

type Result<T> = std::result::Result<T, String>;

pub(super) fn mode(item: &Item<'_>) -> Result<Mode> {
    one_of(item, &[Mode::Enforce, Mode::Observe].map(|mode| (mode.as_str(), mode)))
}

/// The value that goes with a word.
pub(super) fn one_of<T: Copy>(item: &Item<'_>, choices: &[(&str, T)]) -> Result<T> {
    let text = item.text()?;
    let words = || choices.iter().map(|(word, _)| *word);
    let chosen = choices.iter().find(|(word, _)| text.trim().eq_ignore_ascii_case(word));
    chosen.map(|(_, value)| *value).ok_or_else(|| match nearest(text.trim(), words()) {
        Some(word) => format!("{text:?} is not a choice; did you mean {word:?}?"),
        None => format!("{text:?} is not a choice; use one of {}", Vec::from_iter(words()).join(", ")),
    })
}

pub(super) fn time_zone(item: &Item<'_>) -> Result<TimeZone> {
    let text = item.text()?.trim();
    TimeZone::get(text).map_err(|_| {
        let names = Vec::from_iter(tz::db().available().map(|name| name.to_string()));
        let meant = nearest(text, names.iter().map(String::as_str)).unwrap_or("Europe/Berlin");
        format!("{text:?} is not the name of a time zone, such as {meant:?}")
    })
}

/// `None` for 0, with which the past does not count.
pub(super) fn half_life(item: &Item<'_>) -> Result<Option<Duration>> {
    match duration(item)? {
        units::NEVER => Err("past use must fade; to leave it out of shares write \"0s\"".into()),
        half_life => Ok(Some(half_life).filter(|half_life| !half_life.is_zero())),
    }
}

pub(crate) fn flag(item: &Item<'_>) -> Result<bool> {
    let quoted = || item.value.as_str()?.trim().to_lowercase().parse().ok();
    item.value.as_bool().or_else(quoted).ok_or_else(|| item.expected("true or false"))
}

pub(super) fn weight(item: &Item<'_>) -> Result<f64> {
    let weight = number(item).or_else(|| item.value.as_str()?.trim().parse().ok());
    weight
        .filter(|weight| (0.001..=1e6).contains(weight))
        .ok_or("expected a number from 0.001 to 1000000".into())
}

pub(super) fn priority(item: &Item<'_>) -> Result<i32> {
    match number(item) {
        Some(number) => units::priority(&number.to_string()),
        None => units::priority(item.value.as_str().ok_or_else(|| item.expected("a whole number"))?),
    }
}

pub(super) fn order(item: &Item<'_>) -> Result<Order> {
    one_of(item, &[Order::Fair, Order::Arrival].map(|order| (order.as_str(), order)))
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
    match item.text()? {
        blank if blank.trim().is_empty() => Err("the path is empty".into()),
        address if address.contains("://") => Err("this takes a path, and not an address".into()),
        path => Ok(item.folder().join(path)),
    }
}

pub(super) fn state_dir(item: &Item<'_>) -> Result<StateDir> {
    match flag(item) {
        Ok(true) => Ok(StateDir::Usual),
        Ok(false) => Ok(StateDir::Nowhere),
        Err(_) => {
            path(item).map(StateDir::At).map_err(|cause| format!("{cause}; to keep nothing write false"))
        }
    }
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
    let path = |text: &String| match text.contains(['*', '?', '[', '{']) {
        true => Err(format!("{text:?} must be a plain group name, which covers the groups below it")),
        false => GroupPath::parse(text),
    };
    if item.elements().is_empty() { Ok(Vec::new()) } else { texts(item)?.iter().map(path).collect() }
}

pub(super) fn pattern(item: &Item<'_>) -> Result<Pattern> {
    globs_of(item, texts(item)?)
}

fn globs_of(item: &Item<'_>, texts: Vec<String>) -> Result<Pattern> {
    if texts.len() > MOST_GLOBS_IN_A_LIST {
        return Err(format!("a list may have at most {MOST_GLOBS_IN_A_LIST} globs"));
    }
    item.bounds().count_globs(&texts)?;
    let pattern = Pattern::new(texts)?;
    if let Some(doubt) = pattern.doubt() {
        item.warn(&doubt);
    }
    Ok(pattern)
}

pub(super) fn group_name(item: &Item<'_>, text: &str) -> Result<GroupName> {
    let path = GroupPath::parse(text)?;
    if !globs_of(item, text.split('/').map(String::from).collect())?.is_literal() {
        item.bounds().count_name_pattern()?;
    }
    GroupName::new(path)
}

pub(super) fn user_name(item: &Item<'_>) -> Result<Pattern> {
    let name = globs_of(item, vec![item.key.into()])?;
    if !name.is_literal() {
        item.bounds().count_name_pattern()?;
    }
    Ok(name)
}

pub(super) fn template(item: &Item<'_>) -> Result<Template> {
    let template = Template::parse(item.text()?)?;
    if let Some(doubt) = template.doubt() {
        item.warn(&doubt);
    }
    Ok(template)
}

/// Of files. Those that are relative start at the config file.
pub(super) fn globs(item: &Item<'_>) -> Result<Vec<String>> {
    let folder = PathBuf::from(glob::Pattern::escape(&item.folder().to_string_lossy()));
    let glob = |text: &String| match glob::Pattern::new(text) {
        Ok(_) => Ok(folder.join(text).to_string_lossy().into()),
        Err(error) => Err(format!("{text:?} is not a valid glob: {}", error.msg)),
    };
    if item.elements().is_empty() { Ok(Vec::new()) } else { texts(item)?.iter().map(glob).collect() }
}

pub(super) fn windows(item: &Item<'_>) -> Result<Vec<Window>> {
    texts(item)?.iter().map(|text| text.parse()).collect()
}

/// In seconds since 1970.
pub(super) fn moment(item: &Item<'_>, zone: &TimeZone) -> Result<f64> {
    match item.value {
        DeValue::Datetime(time) => units::moment(&time.to_string(), zone),
        _ => units::moment(item.text()?, zone),
    }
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

pub(super) fn number(item: &Item<'_>) -> Option<f64> {
    match item.value {
        DeValue::Integer(whole) => i128::from_str_radix(whole.as_str(), whole.radix()).ok().map(|n| n as f64),
        DeValue::Float(real) => real.as_str().parse().ok(),
        _ => None,
    }
}
