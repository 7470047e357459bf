//! `offergate usage`

use std::collections::BTreeSet;
use std::io::{Write, stdout};

use clap::{Args, ValueEnum};

use super::Result;
use super::client::{Client, Target};
use super::print::{grid, hours, percent, span};
use super::time::{check_month, check_time};
use crate::api::{Amounts, By, Coverage, UsageQuery, UsageRow, usage_csv};
use crate::util::text::safe;

#[derive(Args)]
pub(super) struct Arguments {
    /// What each row is for
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// From this time on: an age such as 30d, or a time in sharing.time_zone such as 2027-01-01 [default: 7d before the end]
    #[arg(long, value_name = "TIME", value_parser = check_time)]
    since: Option<String>,
    /// Up to this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = check_time)]
    until: Option<String>,
    /// One calendar month in sharing.time_zone, such as 2027-01
    #[arg(long, value_parser = check_month, conflicts_with_all = ["since", "until"])]
    month: Option<String>,
    /// Give each group only its own frameworks' use, without the groups below it, so that the rows add up
    #[arg(long)]
    flat: bool,
    /// Only the rows that have each of these words in their name or id
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// Succeed even if the records lack a part of the time
    #[arg(long)]
    partial: bool,
    /// At most this many rows, those with the most cpu-time; groups are always listed in full
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    limit: u32,
    /// Print CSV, in resource-seconds
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub(super) fn run(target: Target, arguments: Arguments) -> Result {
    let Arguments { by, since, until, month, flat, search, partial, limit, csv } = arguments;
    let client = Client::new(target)?;
    let limit = limit as usize;
    let query = UsageQuery {
        by: Some(by),
        since,
        until,
        month,
        flat: Some(flat),
        search,
        limit: Some(limit),
        ..UsageQuery::default()
    };
    let query = serde_urlencoded::to_string(query)?;
    let rows: Vec<UsageRow> = client.get(&format!("usage?{query}"))?;
    let mut coverage: Coverage = client.get(&format!("usage/coverage?{query}"))?;
    if by != By::Group && rows.len() == limit {
        coverage
            .notes
            .push(format!("These are the {limit} with the most cpu-time. --limit and --search show others."));
    }
    let missing = rows.first().map(|row| row.missing_seconds).filter(|seconds| *seconds > 0.0).map(span);
    if csv {
        stdout().write_all(&usage_csv(&rows, &coverage)?)?;
    } else {
        let warning =
            missing.as_ref().map(|missing| format!("\n\nINCOMPLETE: the use in {missing} is missing."));
        client.show(&rows, |rows| list(rows, by).trim_end().to_owned() + &warning.unwrap_or_default())?;
    }
    for note in &coverage.notes {
        eprintln!("note: {}", safe(note));
    }
    match missing {
        Some(missing) if !partial => {
            Err(format!("the report lacks the use in {missing}; --partial accepts that").into())
        }
        _ => Ok(()),
    }
}

fn list(rows: &[UsageRow], by: By) -> String {
    if rows.is_empty() {
        return "Nothing was used in that time.".into();
    }
    let named = rows.iter().flat_map(|row| row.used.allocated.keys().map(String::as_str));
    let others: BTreeSet<&str> = named.filter(|name| !["cpus", "mem"].contains(name)).collect();
    let subject = by.to_possible_value().map(|value| value.get_name().to_uppercase()).unwrap_or_default();
    let titles =
        [&subject, "ID", "CPU-HOURS", "MEASURED", "MEM GiB-HOURS", "MEASURED"].map(String::from).into_iter();
    let unit = |name: &&str| {
        if *name == "disk" { "DISK GiB-HOURS".into() } else { format!("{}-HOURS", safe(name).to_uppercase()) }
    };
    let has_preemption =
        rows.iter().any(|row| !row.used.preempted.is_empty() || !row.used.made_room.is_empty());
    let of_preemption = |cells: [String; 2]| if has_preemption { cells.into() } else { Vec::new() };
    let titles = titles
        .chain(others.iter().map(unit))
        .chain(of_preemption(["CPU-HOURS PREEMPTED", "IN ROOM MADE"].map(String::from)))
        .chain(["HELD CPU-HOURS", "HOURS WAITED", "NOT ENFORCED"].map(String::from));
    let cells = rows.iter().map(|row| {
        let allocated = &row.used.allocated;
        let measured = &row.used.measured;
        let against = |name: &str| match (measured.get(name), allocated.get(name)) {
            (Some(part), Some(whole)) => format!("{} ({})", in_hours(measured, name), percent(part / whole)),
            _ => String::new(),
        };
        let name = if row.is_total { format!("{} (total)", row.name) } else { row.name.clone() };
        let first = [name, row.id.clone().unwrap_or_default()];
        let usual = ["cpus", "mem"].into_iter().flat_map(|name| [in_hours(allocated, name), against(name)]);
        let last = [in_hours(&row.used.held, "cpus"), hours(row.used.waiting_seconds), marks(row)];
        first
            .into_iter()
            .chain(usual)
            .chain(others.iter().map(|name| in_hours(allocated, name)))
            .chain(of_preemption(
                [&row.used.preempted, &row.used.made_room].map(|time| in_hours(time, "cpus")),
            ))
            .chain(last)
            .collect()
    });
    grid(titles.collect(), cells.collect())
}

fn in_hours(amounts: &Amounts, name: &str) -> String {
    hours(
        amounts.get(name).copied().unwrap_or_default()
            / if matches!(name, "mem" | "disk") { 1024.0 } else { 1.0 },
    )
}

/// The parts of its cpu-time that the gate had no say in.
fn marks(row: &UsageRow) -> String {
    let marks = [("observed", &row.observed), ("bypassing", &row.bypassing)].into_iter().filter_map(
        |(mark, amounts)| {
            Some(format!("{} {mark}", percent(amounts.get("cpus")? / row.used.allocated.get("cpus")?)))
        },
    );
    Vec::from_iter(marks).join(", ")
}
