//! `offergate run`

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use sd_notify::NotifyState;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tracing::{Level, info, warn};

use super::{LogFormat, Result, parse_masters, start_logging};
use crate::app::{self, App, Setup, Source};
use crate::policy::{Config, Masters};
use crate::server::MOST_CONNECTIONS;

#[derive(Args)]
#[command(group(ArgGroup::new("source").required(true).multiple(true).args(["config", "master"])))]
pub(super) struct Arguments {
    /// The config file, which is reloaded when it is saved
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// host:port, several with commas between, or zk://host:port/path; replaces mesos.masters
    #[arg(long, value_name = "ADDR")]
    master: Option<String>,
    /// How log lines are written to standard error
    #[arg(long, value_enum, default_value = "text", env = "OFFERGATE_LOG_FORMAT")]
    log_format: LogFormat,
    /// error, warn, info, or debug for every repeat of a routine decision
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "OFFERGATE_LOG_LEVEL")]
    log_level: Level,
}

pub(super) fn run(arguments: Arguments) -> Result {
    let masters = parse_masters(arguments.master)?;
    start_logging(arguments.log_format, arguments.log_level);
    // Each connection from a framework can have one to the master beside it.
    _ = rlimit::increase_nofile_limit(3 * MOST_CONNECTIONS as u64);
    // One thread serves many times what a master can take, and a second costs a wake-up for each call.
    // Snapshots, the admin API and the store have threads of their own.
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(serve(arguments.config, masters));
    runtime.shutdown_background();
    result
}

async fn serve(file: Option<PathBuf>, masters: Option<Masters>) -> Result {
    let [mut hangup, mut terminate, mut interrupt] =
        [signal(SignalKind::hangup())?, signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
    let mut source = file.map(|file| Source::new(file, masters.clone()));
    let setup = match &mut source {
        Some(source) => source.load()?,
        None => Setup::load(Config::for_masters(masters.unwrap_or_default()))?,
    };
    if setup.config.proxy.state_dir.is_none() {
        warn!(
            "proxy.state_dir is not set, so a restart forgets drivers, pauses, strikes and who made which reservation"
        );
    }
    let mut app = App::start(setup)?;
    let (sender, mut outcomes) = mpsc::channel(1);
    let force = source.map(|source| source.watch(sender)).transpose()?;
    _ = sd_notify::notify(&[NotifyState::Ready]);
    loop {
        tokio::select! {
            outcome = outcomes.recv(), if force.is_some() => app.reload(outcome.ok_or(app::Error::Crashed)?),
            error = app.failed() => return Err(error.into()),
            _ = hangup.recv() => force.iter().for_each(|force| _ = force.try_send(())),
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    drop(force);
    info!("stopping; tasks run on while their frameworks wait for the gate");
    _ = sd_notify::notify(&[NotifyState::Stopping]);
    app.stop().await;
    Ok(())
}
