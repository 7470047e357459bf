//! `offergate frameworks`

use clap::Args;

use super::Result;
use super::client::{Client, Target};
use super::print::{against, amount, hours, moment, percent, section, span, table, table_with_resources};
use crate::api::{Framework, Measured};
use crate::util::text::counted;

const SHORTEST_SUFFIX: usize = 4;
const LONGEST_NAME: usize = 40;

#[derive(Args)]
pub(super) struct Arguments {
    /// Also list those that have finished, the latest first
    #[arg(long, short)]
    all: bool,
    /// At most this many finished ones
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 1000, requires = "all")]
    limit: usize,
}

pub(super) fn run(target: Target, Arguments { all, limit }: Arguments) -> Result {
    let client = Client::new(target)?;
    let route = if all { format!("frameworks?finished={limit}") } else { "frameworks".into() };
    let rows: Vec<Framework> = client.get(&route)?;
    let resources = client.resources(rows.iter().flat_map(|row| [&row.used, &row.limits]))?;
    client.show(&rows, |rows| {
        let (present, finished) = rows.split_at(rows.partition_point(|row| row.finished.is_none()));
        format!("{}\n{}", list(present, &resources), section("Finished", &list_finished(finished)))
    })
}

pub(super) fn measured(Measured { cpus, mem }: Measured) -> String {
    let cpus = cpus.map(|cpus| format!("{cpus:.2} cpus, "));
    cpus.unwrap_or_default() + &amount("mem", mem)
}

fn list(rows: &[Framework], resources: &[String]) -> String {
    if rows.is_empty() {
        return "No frameworks.".into();
    }
    let cells = rows.iter().zip(short_ids(rows)).map(|(row, id)| {
        let held = row.oldest_offer_seconds.map(|age| {
            let cpus = row.offered.get("cpus").filter(|cpus| **cpus > 0.0).map(|cpus| format!("{cpus} cpus"));
            format!("{} for {}", cpus.unwrap_or_else(|| counted(row.offers, "offer")), span(age))
        });
        let first = [id, short_name(&row.name), row.group.clone().unwrap_or_default(), state(row)];
        let rest = [
            format!("{} / {}", percent(row.share), percent(row.fair_share)),
            row.measured.map(measured).unwrap_or_default(),
            row.idle_seconds.map(span).unwrap_or_default(),
            if row.priority == 0 { String::new() } else { row.priority.to_string() },
            held.unwrap_or_default(),
            if row.strikes > 0 { row.strikes.to_string() } else { String::new() },
            row.distinction.clone().unwrap_or_default(),
        ];
        (first, resources.iter().map(|name| against(name, &row.used, &row.limits)).collect(), rest)
    });
    let rest = ["SHARE / FAIR", "MEASURED", "IDLE", "PRIORITY", "HOLDS", "STRIKES", "DIFFERS BY"];
    table_with_resources((["ID", "NAME", "GROUP", "STATE"], resources, rest), cells)
}

/// Without its middle, since long names often differ only at their end.
fn short_name(name: &str) -> String {
    let letters = Vec::from_iter(name.chars());
    if letters.len() <= LONGEST_NAME {
        return name.into();
    }
    let half = LONGEST_NAME / 2;
    letters[..half].iter().chain(&['…']).chain(&letters[letters.len() - half..]).collect()
}

fn state(row: &Framework) -> String {
    let paused = if row.paused && row.reason != "paused" { " (paused)" } else { "" };
    let observed = if row.mode == "observe" { " (observed)" } else { "" };
    format!("{}{paused}{observed}", row.reason)
}

/// With whole ids, since the end of one may fit many that are not listed.
fn list_finished(rows: &[Framework]) -> String {
    let cells = rows.iter().filter_map(|row| {
        let finished = row.finished.as_ref()?;
        Some([
            row.id.clone(),
            row.name.clone(),
            row.user.clone(),
            row.group.clone().unwrap_or_default(),
            moment(finished.ended),
            span((finished.ended - finished.started).max(0.0)),
            hours(finished.used.allocated.get("cpus").copied().unwrap_or_default()),
            finished.how.clone(),
        ])
    });
    table(["ID", "NAME", "USER", "GROUP", "ENDED", "RAN FOR", "CPU-HOURS", "HOW"], cells)
}

/// The end of each id, long enough to name that framework in a command.
fn short_ids(rows: &[Framework]) -> Vec<String> {
    let reversed = |id: &str| Vec::from_iter(id.chars().rev());
    let mut sorted: Vec<_> = rows.iter().map(|row| reversed(&row.id)).collect();
    sorted.sort();
    let shorten = |row: &Framework| {
        let own = reversed(&row.id);
        let place = sorted.partition_point(|other| *other < own);
        let neighbours = sorted[..place].last().into_iter().chain(sorted.get(place + 1));
        let shared = neighbours.map(|other| own.iter().zip(other).take_while(|(a, b)| a == b).count()).max();
        let least = (shared.unwrap_or(0) + 1).max(SHORTEST_SUFFIX);
        // Whole parts read better, and a leading dash would look like a flag.
        let length = (least..own.len()).find(|length| own[*length] == '-').unwrap_or(own.len());
        own[..length].iter().rev().collect()
    };
    rows.iter().map(shorten).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_short_id_is_the_suffix_of_one_framework_only() {
        let rows = ["aa-bb-0001", "aa-cc-0001", "aa-cc-0002", "pending-3"]
            .map(|id| Framework { id: id.into(), ..Framework::default() });
        assert_eq!(short_ids(&rows), ["bb-0001", "cc-0001", "0002", "pending-3"]);
    }
}
