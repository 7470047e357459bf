//! `offergate init`

mod starter;

use std::fs::File;
use std::io::{Write, stdout};
use std::path::{PathBuf, absolute};
use std::time::Duration;

use clap::Args;
use tokio::runtime::Runtime;
use tokio::time::timeout;

use super::{Result, parse_masters};
use crate::app::Setup;
use crate::config::{Config, MesosConfig};
use crate::model::Snapshot;
use crate::net::master::Master;
use crate::wire::snapshot;

const LEADER_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Args)]
pub(super) struct Arguments {
    /// host:port, several with commas between, or zk://host:port/path
    #[arg(long, value_name = "ADDR")]
    master: String,
    /// Write this file, which must not exist, instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The principal for the operator API, if the master asks for one
    #[arg(long, requires = "secret_file")]
    principal: Option<String>,
    /// The file with its secret
    #[arg(long, value_name = "FILE", requires = "principal")]
    secret_file: Option<PathBuf>,
    /// The CAs of the masters' certificates
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub(super) fn run(Arguments { master, output, principal, secret_file, ca_file }: Arguments) -> Result {
    let mesos = MesosConfig {
        masters: parse_masters(Some(master))?.unwrap_or_default(),
        principal,
        secret_file: secret_file.map(absolute).transpose()?,
        ca_file: ca_file.map(absolute).transpose()?,
        ..MesosConfig::default()
    };
    let master = Master::new(Setup::load(Config { mesos: mesos.clone(), ..Config::default() })?.access);
    let text = starter::write(&mesos, &Runtime::new()?.block_on(survey(&master))?)?;
    let Some(file) = output else { return Ok(stdout().write_all(text.as_bytes())?) };
    let written = File::create_new(&file).and_then(|mut new| new.write_all(text.as_bytes()));
    written.map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    Ok(writeln!(stdout(), "Wrote {0}. Next: offergate run --config {0}", file.display())?)
}

async fn survey(master: &Master) -> Result<Snapshot> {
    let ask = async {
        let leader = timeout(LEADER_DEADLINE, master.leader())
            .await
            .map_err(|_| master.status().obstacle().unwrap_or_default())?;
        let body = master.operate(&leader, snapshot::request(snapshot::Query::GetState)).await.map_err(
            |error| match error.is_denial() {
                true => format!(
                    "{leader} wants an operator's credentials; give them with --principal and --secret-file"
                ),
                false => format!("{leader}: {error}"),
            },
        )?;
        Ok(snapshot::read(&body)?)
    };
    tokio::select! {
        snapshot = ask => snapshot,
        never = master.follow_leader() => match never {},
    }
}
