//! `offergate check`

use std::io::{self, Write, stdout};
use std::path::PathBuf;

use clap::Args;

use super::Result;
use crate::app::{Setup, Source};
use crate::policy::units::show_duration;
use crate::policy::{Config, GroupSettings, Masters, Settings};

#[derive(Args)]
pub(super) struct Arguments {
    /// The config file
    file: PathBuf,
    /// As for `run`, for a file that has no mesos.masters
    #[arg(long, value_name = "ADDR")]
    master: Option<String>,
}

pub(super) fn run(Arguments { file, master }: Arguments) -> Result {
    let masters =
        master.map(|text| text.parse::<Masters>()).transpose().map_err(|e| format!("--master: {e}"))?;
    let (config, report) = Source::new(file.clone(), masters).parse()?;
    let mut warnings: Vec<String> = report.lines().collect();
    // Only a warning, since a file is often checked away from the machine that has the secrets.
    if let Err(error) = Setup::load(config.clone()) {
        warnings.push(format!("{}: warning: the gate would not start here: {error}", file.display()));
    }
    let mut out = stdout().lock();
    describe(&mut out, &config)?;
    warnings.iter().for_each(|warning| eprintln!("{warning}"));
    match warnings.len() {
        0 => writeln!(out, "{} is valid", file.display())?,
        1 => writeln!(out, "{} is valid, with 1 warning", file.display())?,
        count => writeln!(out, "{} is valid, with {count} warnings", file.display())?,
    }
    Ok(())
}

fn describe(out: &mut impl Write, Config { proxy, mesos, policy }: &Config) -> io::Result<()> {
    writeln!(out, "Listens on {} for {}\n", proxy.listen, mesos.masters)?;
    for rule in &policy.rules {
        section(
            out,
            format!("Frameworks where {} (line {})", rule.matcher, rule.line),
            settings(&rule.settings),
        )?;
    }
    let others = if policy.rules.is_empty() { "All frameworks" } else { "All other frameworks" };
    section(out, others.into(), settings(&policy.defaults))?;
    for rule in &policy.groups {
        let title = format!("Group \"{}\" (line {})", rule.name.path, rule.line);
        section(out, title, group(&policy.group(&rule.name.path)))?;
    }
    for rule in &policy.agents {
        let only = rule.only.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        section(out, format!("Agents where {} (line {})", rule.matcher, rule.line), vec![("only", only)])?;
    }
    Ok(())
}

fn section(out: &mut impl Write, title: String, rows: Vec<(&str, String)>) -> io::Result<()> {
    writeln!(out, "{title}")?;
    rows.iter().try_for_each(|(key, value)| writeln!(out, "  {key:<15} {value}"))?;
    writeln!(out)
}

fn settings(settings: &Settings) -> Vec<(&'static str, String)> {
    vec![
        ("mode", settings.mode.to_string()),
        ("limits", settings.limits.to_string()),
        ("min_offer", settings.min_offer.to_string()),
        ("max_offer", settings.max_offer.to_string()),
        ("group", settings.group.as_ref().map_or("none".into(), ToString::to_string)),
        ("weight", settings.weight.to_string()),
        ("hold", show_duration(settings.hold)),
        ("contended_hold", show_duration(settings.contended_hold)),
        ("max_refuse", show_duration(settings.max_refuse)),
        ("keep_room", show_duration(settings.keep_room)),
        ("preemptible", settings.preemptible.to_string()),
    ]
}

fn group(group: &GroupSettings) -> Vec<(&'static str, String)> {
    let frameworks = Some(group.max_frameworks).filter(|most| *most < usize::MAX);
    vec![
        ("limits", group.limits.to_string()),
        ("frameworks", frameworks.map_or("any number".into(), |most| format!("{most} at a time"))),
        ("guarantees", group.guarantees.to_string()),
        ("weight", group.weight.to_string()),
        ("preempt_after", show_duration(group.preempt_after)),
    ]
}
