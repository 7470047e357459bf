//! `offergate check`

use std::io::{Write, stdout};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::client::{Client, Target, Unreachable};
use super::print::{safe, section};
use super::{Result, parse_masters};
use crate::api::Change;
use crate::app::{Setup, Source};
use crate::policy::{Config, ProxyConfig};
use crate::text::counted;

#[derive(Args)]
pub(super) struct Arguments {
    /// The config file
    file: PathBuf,
    /// As for `run`, for a file that has no mesos.masters
    #[arg(long, value_name = "ADDR")]
    master: Option<String>,
    /// Do not ask the gate at the file's proxy.admin what would change
    #[arg(long)]
    offline: bool,
}

pub(super) fn run(target: Target, Arguments { file, master, offline }: Arguments) -> Result {
    let (config, report) = Source::new(file.clone(), parse_masters(master)?).parse()?;
    let mut warnings: Vec<String> = report.lines().collect();
    // Only a warning, since a file is often checked away from the machine that has the secrets.
    if let Err(error) = Setup::load(config.clone()) {
        warnings.push(format!("{}: warning: the gate would not start here: {error}", file.display()));
    }
    let (as_json, is_named) = (target.json, target.admin.is_some());
    let changes = match (!offline).then(|| ask_gate(target, &config.proxy, &file)) {
        Some(Err(error)) if is_named || !error.is::<Unreachable>() => {
            eprintln!("note: cannot tell what would change: {error}");
            None
        }
        changes => changes.and_then(Result::ok),
    };
    let mut out = stdout().lock();
    if as_json {
        return Ok(writeln!(out, "{:#}", json!({ "warnings": warnings, "changes": changes }))?);
    }
    write!(out, "{}{}", describe(&config), changes.as_deref().map(describe_changes).unwrap_or_default())?;
    warnings.iter().for_each(|warning| eprintln!("{warning}"));
    let count = if warnings.is_empty() {
        String::new()
    } else {
        format!(", with {}", counted(warnings.len(), "warning"))
    };
    Ok(writeln!(out, "\n{} is valid{count}", file.display())?)
}

fn ask_gate(
    Target { admin, token_file, json }: Target,
    proxy: &ProxyConfig,
    file: &Path,
) -> Result<Vec<Change>> {
    let ip = if proxy.admin.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { proxy.admin.ip() };
    let admin = admin.or(Some(SocketAddr::new(ip, proxy.admin.port()).to_string()));
    let token_file = token_file.or(proxy.admin_token_file.clone().filter(|file| file.exists()));
    Client::new(Target { admin, token_file, json })?.post("check", std::fs::read(file)?)
}

fn describe(Config { proxy, mesos, policy }: &Config) -> String {
    let sections = policy.sections().into_iter().map(|part| {
        let rows: String = part.rows.iter().map(|(key, value)| format!("{key:<15} {value}\n")).collect();
        section(&(part.title + &part.line.map(|line| format!(" (line {line})")).unwrap_or_default()), &rows)
    });
    format!("Listens on {} for {}\n{}", proxy.listen, mesos.masters, String::from_iter(sections))
}

fn describe_changes(changes: &[Change]) -> String {
    if changes.is_empty() {
        return "\nNothing would change for the frameworks of the running gate.\n".into();
    }
    let lines = changes.iter().map(|Change { id, name, changes }| {
        let changes: String = changes.iter().map(|change| format!("  {}\n", safe(change))).collect();
        format!("{} ({})\n{changes}", safe(name), safe(id))
    });
    section(
        &format!("At the running gate, this would change {}", counted(changes.len(), "framework")),
        &String::from_iter(lines),
    )
}
