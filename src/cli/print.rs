//! Tables and figures for a terminal.

use std::time::{Duration, UNIX_EPOCH};

use comfy_table::{Table, presets};

use crate::api::Amounts;
pub(super) use crate::policy::units::show_amount as amount;
pub(super) use crate::util::text::safe;

pub(super) fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    grid(titles.map(String::from).into(), rows.into_iter().map(Vec::from).collect())
}

/// With a column for each resource between the first titles and the rest.
pub(super) fn table_with_resources<const M: usize, const N: usize>(
    (first, resources, rest): ([&str; M], &[String], [&str; N]),
    rows: impl Iterator<Item = ([String; M], Vec<String>, [String; N])>,
) -> String {
    let resources = Vec::from_iter(resources.iter().map(|name| safe(name).to_uppercase()));
    let titles = [&first.map(String::from)[..], &resources, &rest.map(String::from)].concat();
    grid(titles, rows.map(|(first, amounts, rest)| [&first[..], &amounts, &rest].concat()).collect())
}

/// Leaves out the columns that are empty throughout, and with no titles the header. Each row has a cell for each title.
pub(super) fn grid(titles: Vec<String>, rows: Vec<Vec<String>>) -> String {
    let columns: Vec<usize> =
        (0..titles.len()).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    if rows.is_empty() {
        return String::new();
    }
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if titles.iter().any(|title| !title.is_empty()) {
        table.set_header(columns.iter().map(|column| &titles[*column]));
    }
    table.add_rows(rows.iter().map(|row| columns.iter().map(|column| safe(&row[*column]))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// Labels with their values, without those that have none.
pub(super) fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
    Vec::from_iter(known.map(|(label, value)| format!("{label:<12}{}", safe(&value)))).join("\n")
}

/// Nothing if there is no body.
pub(super) fn section(title: &str, body: &str) -> String {
    let lines: String = body.lines().map(|line| format!("  {line}\n")).collect();
    if lines.is_empty() { lines } else { format!("\n{title}\n{lines}") }
}

pub(super) fn amounts(amounts: &Amounts) -> String {
    Vec::from_iter(amounts.iter().map(|(name, value)| format!("{name} {}", amount(name, *value)))).join(", ")
}

pub(super) fn nonzero(all: &Amounts) -> String {
    amounts(&all.clone().into_iter().filter(|(_, amount)| *amount > 0.0).collect())
}

/// "4", or with a limit "4 / 8".
pub(super) fn against(name: &str, used: &Amounts, limits: &Amounts) -> String {
    let limit = limits.get(name).map(|limit| format!(" / {}", amount(name, *limit)));
    amount(name, used.get(name).copied().unwrap_or_default()) + &limit.unwrap_or_default()
}

pub(super) fn percent(fraction: f64) -> String {
    format!("{:.*}%", usize::from(fraction > 0.0 && fraction < 0.095), fraction * 100.0)
}

/// With three digits or more, so that a minute does not read as nothing.
pub(super) fn hours(seconds: f64) -> String {
    match seconds / 3600.0 {
        ..0.0005 => "0".into(),
        hours @ ..1.0 => format!("{hours:.3}"),
        hours @ ..100.0 => format!("{hours:.1}"),
        hours => format!("{hours:.0}"),
    }
}

/// "2", or with past use "2 (now 0.5)".
pub(super) fn weight(stated: f64, effective: f64) -> String {
    if effective > 0.0 && effective < stated {
        format!("{stated} (now {effective:.2})")
    } else {
        stated.to_string()
    }
}

pub(super) fn span(seconds: f64) -> String {
    match seconds as u64 {
        0..10 => format!("{seconds:.1}s"),
        whole => humantime::format_duration(Duration::from_secs(if whole < 3600 {
            whole
        } else {
            whole / 60 * 60
        }))
        .to_string(),
    }
}

/// In UTC.
pub(super) fn moment(unix_time: f64) -> String {
    const YEAR_9000: f64 = 2.2e11;
    let time = UNIX_EPOCH + Duration::from_secs(unix_time.min(YEAR_9000) as u64);
    humantime::format_rfc3339_seconds(time).to_string()
}
