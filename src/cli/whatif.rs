//! `offergate whatif`

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Cursor, Write, stdout};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};

use super::Result;
use super::client::{Client, Target};
use super::print::{moment, percent, section, span, table, table_with_resources};
use super::time::parse_time;
use crate::api::RecordingQuery;
use crate::app::read_config;
use crate::clock::unix_time;
use crate::config::Masters;
use crate::forecast::{self, Forecast, Listing, Row, show_mean};
use crate::model::{Name, Quantities};
use crate::storage::recording::file::{self, Reader};
use crate::util::text::safe;

const A_DAY: f64 = 86_400.0;
/// The gate packs a week of a large cluster in much less.
const DEADLINE: Duration = Duration::from_secs(300);
const PROGRESS_STEPS: u64 = 1000;

#[derive(Args)]
pub(super) struct Arguments {
    /// The proposed config file
    #[arg(required_unless_present = "save")]
    file: Option<PathBuf>,
    /// From this time on: an age such as 2h, or a time in UTC [default: 24h, or with --from all of it]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<f64>,
    /// Up to this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<f64>,
    /// What each row is for [default: group, if the file has groups]
    #[arg(long, value_enum)]
    by: Option<By>,
    /// Also write a page with charts, which needs no other file
    #[arg(long, value_name = "FILE", requires = "file")]
    html: Option<PathBuf>,
    /// Write the recording to this file, for --from
    #[arg(long, value_name = "FILE", conflicts_with = "from")]
    save: Option<PathBuf>,
    /// Replay a saved recording, and ask no gate
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum By {
    Group,
    Framework,
}

pub(super) fn run(
    target: Target,
    Arguments { file, since, until, by, html, save, from }: Arguments,
) -> Result {
    let proposed = file.as_ref().map(|file| read_config(file, Some(&Masters::default()))).transpose()?;
    let as_json = target.json;
    let name = from.as_ref().map_or("the gate's recording".into(), |from| from.display().to_string());
    let blame = |error: file::Error| format!("{name}: {error}");
    let source: Box<dyn BufRead> = match &from {
        Some(from) => Box::new(BufReader::new(
            File::open(from).map_err(|error| format!("cannot read {name}: {error}"))?,
        )),
        None => {
            let bytes = download(target, since, until)?;
            if let Some(save) = &save {
                if Reader::open(bytes.as_ref()).and_then(|mut reader| reader.is_empty()).map_err(blame)? {
                    return Err(forecast::Error::NoData.into());
                }
                write(save, &bytes)?;
                eprintln!("Saved the recording in {}.", save.display());
            }
            Box::new(Cursor::new(bytes))
        }
    };
    let Some((file, (config, warnings, _))) = file.zip(proposed) else { return Ok(()) };
    let wanted = since.unwrap_or(f64::MIN)..until.unwrap_or(f64::MAX);
    let recording = Reader::open(source).and_then(|reader| reader.read(wanted)).map_err(blame)?;
    warnings.lines().for_each(|warning| eprintln!("{warning}"));

    // It shows only on a terminal.
    let bar = ProgressBar::new(PROGRESS_STEPS)
        .with_style(ProgressStyle::with_template("Replaying {wide_bar} {percent}%")?);
    let forecast = forecast::forecast(recording, config.policy, &|part| {
        bar.set_position((part * PROGRESS_STEPS as f64) as u64)
    });
    bar.finish_and_clear();
    let forecast = forecast?;
    let file = file.display().to_string();
    if let Some(html) = html {
        write(&html, forecast::page(&forecast, &file)?.as_bytes())?;
    }
    let text =
        if as_json { serde_json::to_string_pretty(&forecast)? } else { describe(&forecast, &file, by) };
    Ok(writeln!(stdout(), "{text}")?)
}

fn download(target: Target, since: Option<f64>, until: Option<f64>) -> Result<Bytes> {
    let query = RecordingQuery { since: since.unwrap_or(until.unwrap_or_else(unix_time) - A_DAY), until };
    Client::new(target)?.download(&format!("recording?{}", serde_urlencoded::to_string(query)?), DEADLINE)
}

fn write(file: &Path, bytes: &[u8]) -> Result {
    Ok(fs::write(file, bytes).map_err(|error| format!("cannot write {}: {error}", file.display()))?)
}

fn describe(forecast: &Forecast, file: &str, by: Option<By>) -> String {
    let Forecast { since, until, replay_error, groups, frameworks, .. } = forecast;
    let (title, rows) = match by.unwrap_or(if forecast.has_groups() { By::Group } else { By::Framework }) {
        By::Group => ("GROUP", groups),
        By::Framework => ("FRAMEWORK", frameworks),
    };
    let doubts = forecast.distrust_and_doubts().1;
    let doubts: String = doubts.iter().map(|doubt| format!("\n{}", safe(doubt))).collect();
    format!(
        "{}\n\nReplayed {} up to {}. The amounts above are the current and the proposed mean.\n\n{}\n\n\
         Under the policy in force, the replay is within {} of the cluster of what was recorded.{doubts}",
        lead(forecast, file).trim(),
        span(until - since),
        moment(*until),
        list(title, rows),
        percent(*replay_error),
    )
}

/// What the file changes, and who loses and gains by that.
fn lead(forecast: &Forecast, file: &str) -> String {
    let mut text = forecast.distrust_and_doubts().0.map(|distrust| safe(distrust) + "\n").unwrap_or_default();
    let changes: String = forecast.changes_in_brief().iter().map(|change| safe(change) + "\n").collect();
    text += &section(&format!("What {} changes", safe(file)), &changes);
    text += &section("Who loses", forecast.all_clear().unwrap_or_default());
    for Listing { title, effects, unlisted } in forecast.listings() {
        let lines = effects.into_iter().flat_map(|effect| {
            let mut names = [effect.row.name.clone(), effect.row.id.clone().unwrap_or_default()];
            effect.phrases.into_iter().map(move |phrase| {
                let [name, id] = std::mem::take(&mut names);
                [name, id, phrase]
            })
        });
        let rest = if unlisted > 0 { format!("\nand {unlisted} more") } else { String::new() };
        text += &section(title, &(table([""; 3], lines) + &rest));
    }
    text
}

fn list(title: &str, rows: &[Row]) -> String {
    let all = rows.iter().flat_map(Row::runs).map(|(_, figures)| &figures.peak);
    let used = all.fold(Quantities::default(), |used, peak| used.max(peak));
    let resources = Vec::from_iter(used.iter().filter(|(_, most)| !most.is_zero()).map(|(name, _)| name));
    let titles = Vec::from_iter(resources.iter().map(|name| format!("{name} mean / peak")));
    let lines = rows.iter().flat_map(|row| {
        let runs = row.runs().into_iter().zip([Some(row.name.clone()), row.id.clone(), None]);
        runs.map(|((run, figures), name)| {
            let both = |name: &&Name| {
                let [mean, peak] =
                    [&figures.mean, &figures.peak].map(|of| show_mean(name, of.get(name).to_f64()));
                format!("{mean} / {peak}")
            };
            let unless_zero = |seconds: f64| if seconds > 0.0 { span(seconds) } else { String::new() };
            let rest = [
                if run == "proposed" { change(row) } else { String::new() },
                unless_zero(figures.waiting_seconds),
                unless_zero(figures.at_limit_seconds),
                if figures.preempted > 0 { figures.preempted.to_string() } else { String::new() },
                figures.budget_spent.map(percent).unwrap_or_default(),
            ];
            ([name.unwrap_or_default(), run.into()], resources.iter().map(both).collect(), rest)
        })
    });
    table_with_resources(
        ([title, "RUN"], &titles, ["CHANGE", "WAITING", "AT A LIMIT", "PREEMPTED", "BUDGET SPENT"]),
        lines,
    )
}

fn change(row: &Row) -> String {
    let tenths = (row.change * 1000.0).round();
    if tenths == 0.0 { "0%".into() } else { format!("{:+.1}%", tenths / 10.0) }
}
