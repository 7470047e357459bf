//! `offergate log`

use std::io::{Write, stdout};
use std::thread::sleep;
use std::time::Duration;

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::Result;
use super::client::{Client, Target, Unreachable};
use super::print::{moment, span};
use super::time::parse_time;
use crate::api::LogQuery;
use crate::engine::Reason;
use crate::model::Entry;
use crate::util::text::safe;

const BEFORE_FOLLOWING: usize = 100;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Args)]
pub(super) struct Arguments {
    /// Only this id, or all frameworks with this name or end of an id
    #[arg(long, value_name = "ID-or-NAME")]
    framework: Option<String>,
    /// Only this reason, such as hoarding or at_limit
    #[arg(long, value_parser = PossibleValuesParser::new(Reason::ALL.iter().map(|reason| reason.as_str())), hide_possible_values = true)]
    reason: Option<String>,
    /// Only entries with all of these words in their framework, reason, action or actor
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// From this time on: an age such as 10m, or a time in UTC such as 2026-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<f64>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "follow")]
    until: Option<f64>,
    /// At most this many entries, the latest [default: 100, or all with --since]
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    /// Keep printing new entries; with --json, one on each line
    #[arg(long, short)]
    follow: bool,
}

pub(super) fn run(
    target: Target,
    Arguments { framework, reason, search, since, until, limit, follow }: Arguments,
) -> Result {
    let client = Client::new(target)?;
    let fetch =
        |query: &LogQuery| client.get::<Vec<Entry>>(&format!("log?{}", serde_urlencoded::to_string(query)?));
    let limit = limit.or(since.map(|_| usize::MAX));
    let mut query = LogQuery { framework, reason, search, since, until, limit, ..LogQuery::default() };
    if !follow {
        let text = |entries: &Vec<Entry>| Vec::from_iter(entries.iter().map(line)).join("\n");
        return client.show(&fetch(&query)?, |entries| {
            if entries.is_empty() { "No entries.".into() } else { text(entries) }
        });
    }
    // All are fetched, since the last of them marks where the new ones start.
    let mut entries = fetch(&LogQuery { limit: Some(usize::MAX), ..query.clone() })?;
    query.limit = query.limit.or(Some(BEFORE_FOLLOWING));
    let mut is_reachable = true;
    loop {
        for entry in &entries[entries.len().saturating_sub(query.limit.unwrap_or_default())..] {
            writeln!(stdout(), "{}", if client.json { serde_json::to_string(entry)? } else { line(entry) })?;
        }
        query.after = entries.last().map(|entry| entry.id).or(query.after);
        query.limit = Some(usize::MAX);
        sleep(FOLLOW_INTERVAL);
        let fetched = fetch(&query);
        let was_reachable = std::mem::replace(&mut is_reachable, fetched.is_ok());
        entries = match fetched {
            Err(error) if error.is::<Unreachable>() => {
                was_reachable.then(|| eprintln!("warning: lost the gate, and waiting for it to return"));
                Vec::new()
            }
            fetched => fetched?,
        };
    }
}

fn line(entry: &Entry) -> String {
    let subject =
        entry.name.as_ref().zip(entry.framework.as_ref()).map(|(name, id)| format!("{name} ({id}): "));
    let repeats = (entry.count > 1)
        .then(|| format!(" ({} times in {})", entry.count, span(entry.last_time - entry.time)));
    let would = if entry.observed { "would " } else { "" };
    let reason = &entry.reason;
    let action = &entry.action;
    safe(&format!(
        "{}  {reason:<15}  {}{would}{action}{}{}",
        moment(entry.time),
        subject.unwrap_or_default(),
        repeats.unwrap_or_default(),
        entry.actor.as_ref().map(|actor| format!(" (by {actor})")).unwrap_or_default()
    ))
}
