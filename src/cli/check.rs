//! `offergate check`

use std::io::{Write, stdout};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clap::Args;
use serde_json::{Value, json};

use super::client::{Client, Target, Unreachable};
use super::print::section;
use super::{Result, parse_masters};
use crate::api::{Change, CheckBody, Checked, ConfigFile};
use crate::app::{Setup, read_config};
use crate::clock::unix_time;
use crate::config::{Config, Files, ProxyConfig};
use crate::model::{Quantities, Scalar};
use crate::policy::summary::Section;
use crate::policy::units::{self, show_time};
use crate::policy::{Amounts, GroupPath, Policy};
use crate::util::small_file;
use crate::util::text::{counted, safe};

#[derive(Args)]
pub(super) struct Arguments {
    /// The config file
    file: PathBuf,
    /// As for `run`, for a file that has no mesos.masters
    #[arg(long, value_name = "ADDR")]
    master: Option<String>,
    /// Do not ask a running gate what would change, and what matches nothing there
    #[arg(long)]
    offline: bool,
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
    /// Show the policy with the overrides that are in force at this time, such as 2027-01-04T20:30:00Z
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// Print every setting, also those that have their default
    #[arg(long)]
    all: bool,
}

pub(super) fn run(target: Target, Arguments { file, master, offline, strict, at, all }: Arguments) -> Result {
    let (mut config, report, files) = read_config(&file, parse_masters(master)?.as_ref())?;
    let at = at
        .map(|text| units::moment(&text, &config.policy.sharing.time_zone))
        .transpose()
        .map_err(|cause| format!("--at: {cause}"))?;
    let time = at.unwrap_or_else(unix_time);
    config.policy = config.policy.as_of(time);

    let as_json = target.json;
    let is_named = target.admin.is_some();
    let checked = match (!offline).then(|| ask_gate(target, &config.proxy, &files, at)) {
        Some(Err(error)) if is_named || !error.is::<Unreachable>() => {
            eprintln!("note: cannot tell what would change: {error}");
            None
        }
        checked => checked.and_then(Result::ok),
    };
    let mut warnings =
        Vec::from_iter(report.lines().chain(checked.iter().flat_map(|at_gate| at_gate.warnings.clone())));
    let is_refused = strict && !warnings.is_empty();
    // It never fails the check, since a file is often checked away from the machine that has the secrets.
    if let Err(error) = Setup::load(config.clone()) {
        warnings.push(format!("{}: warning: the gate could not use this here: {error}", file.display()));
    }

    let mut out = stdout().lock();
    let changes = checked.as_ref().map(|checked| checked.changes.as_slice());
    let count = counted(warnings.len(), "warning");
    let refusal = format!("{} has {count}, and --strict allows none", file.display());
    let verdict = if is_refused { Err(refusal.into()) } else { Ok(()) };
    if as_json {
        let groups = groups_as_json(&config.policy, checked.as_ref());
        writeln!(out, "{:#}", json!({ "warnings": warnings, "changes": changes, "groups": groups }))?;
        return verdict;
    }
    let remark = match (is_refused, warnings.len()) {
        (true, _) => format!("fails the strict check, with {count}"),
        (false, 0) => "is valid".into(),
        (false, _) => format!("is valid, with {count}"),
    };
    writeln!(out, "{} {remark}", file.display())?;
    warnings.iter().for_each(|warning| eprintln!("{}", safe(warning)));
    let changes = changes.map(describe_changes).unwrap_or_default();
    let in_force = describe_overrides(&config.policy, time, &file);
    write!(out, "{changes}{in_force}{}", describe(&config, all))?;
    verdict
}

fn ask_gate(
    Target { admin, token_file, json }: Target,
    proxy: &ProxyConfig,
    files: &Files,
    at: Option<f64>,
) -> Result<Checked> {
    let ip = if proxy.admin.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { proxy.admin.ip() };
    let admin = admin.or(Some(SocketAddr::new(ip, proxy.admin.port()).to_string()));
    let readable =
        || proxy.all_tokens().into_iter().map(|token| token.file).find(|file| small_file::read(file).is_ok());
    let files = files.iter().map(|(name, bytes)| ConfigFile {
        name: name.display().to_string(),
        base64: BASE64_STANDARD.encode(bytes.as_deref().unwrap_or_default()),
    });
    let body = serde_json::to_vec(&CheckBody { files: files.collect(), at })?;
    Client::new(Target { admin, token_file: token_file.or_else(readable), json })?.post("check/files", body)
}

/// A percentage stays text, unless a gate has said what the cluster has.
fn groups_as_json(policy: &Policy, checked: Option<&Checked>) -> Vec<Value> {
    let known = checked.iter().flat_map(|checked| &checked.total);
    let total: Quantities =
        known.map(|(name, amount)| (name.as_str().into(), Scalar::from_f64(*amount))).collect();
    let amounts = |stated: &Amounts| {
        let resolved = stated.resolve(&total);
        let numbers = resolved.iter().map(|(name, amount)| (name.as_str().into(), json!(amount.to_f64())));
        let mut object = serde_json::Map::from_iter(numbers);
        if total.is_zero() {
            object.extend(
                stated.percentages().map(|(name, part)| (name.as_str().into(), json!(format!("{part}%")))),
            );
        }
        Value::Object(object)
    };
    let rows = policy.declared_groups().into_iter().map(|path: &GroupPath| {
        let group = policy.group(path);
        let [limits, guarantees, keep_free] = [&group.limits, &group.guarantees, &group.keep_free].map(amounts);
        json!({ "name": path.text(), "limits": limits, "guarantees": guarantees, "keep_free": keep_free, "weight": group.weight })
    });
    rows.collect()
}

fn describe(config: &Config, with_defaults: bool) -> String {
    let sections = config.sections().into_iter().map(|Section { title, place, rows, unusual }| {
        let rows = if with_defaults { rows } else { unusual };
        let mut body: String =
            rows.iter().map(|(key, value)| format!("{key:<21} {}\n", safe(value))).collect();
        // A rule that sets nothing still keeps later rules from applying.
        if body.is_empty() && place.is_some() {
            body = "only defaults".into();
        }
        let place = place.map(|place| match &place.file {
            Some(file) => format!(" ({})", place.within(file)),
            None => format!(" (line {})", place.line.unwrap_or_default()),
        });
        section(&safe(&(title + &place.unwrap_or_default())), &body)
    });
    let rest = if with_defaults {
        ""
    } else {
        "\nAll other settings have their defaults, which --all prints too.\n"
    };
    String::from_iter(sections) + rest
}

fn describe_overrides(policy: &Policy, time: f64, main: &Path) -> String {
    if policy.overrides.is_empty() {
        return String::new();
    }
    let zone = &policy.sharing.time_zone;
    let lines = policy.overrides_in_force().map(|one| {
        let end = show_time(one.schedule.end_after(time, zone).unwrap_or(time), zone);
        safe(&format!("{}: {one}; it ends {end}", one.rule.place.within(main))) + "\n"
    });
    let lines = Some(String::from_iter(lines)).filter(|lines| !lines.is_empty()).unwrap_or("none".into());
    section(
        &format!("Overrides in force on {}, which the groups below include", show_time(time.floor(), zone)),
        &lines,
    )
}

fn describe_changes(changes: &[Change]) -> String {
    if changes.is_empty() {
        return "\nNothing would change for the frameworks of the running gate.\n".into();
    }
    let lines = changes.iter().map(|Change { id, name, changes, would_end }| {
        let ending = would_end.iter().map(|cause| format!("it would be ENDED, since {cause}"));
        let changes: String =
            ending.chain(changes.clone()).map(|change| format!("  {}\n", safe(&change))).collect();
        format!("{} ({})\n{changes}", safe(name), safe(id))
    });
    section(
        &format!("At the running gate, this would change {}", counted(changes.len(), "framework")),
        &String::from_iter(lines),
    )
}
