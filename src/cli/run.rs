//! `offergate run`

use std::path::PathBuf;
use std::process::exit;

use clap::{ArgGroup, Args};
use futures_util::FutureExt;
use futures_util::future::{Fuse, FusedFuture};
use sd_notify::NotifyState;
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tracing::{Level, error, info};

use super::{Result, parse_masters, upgrade};
use crate::app::{self, App, Bequest, Setup, Source, state_dir};
use crate::config::{Config, Masters};
use crate::net::server::Capacity;
use crate::util::logging;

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
    log_format: logging::Format,
    /// error, warn, info, or debug for every repeat of a routine decision
    #[arg(long, value_name = "LEVEL", default_value = "info", env = "OFFERGATE_LOG_LEVEL")]
    log_level: Level,
    /// Load the config and the files that it names, and exit without serving
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(arguments: Arguments) -> Result {
    let masters = parse_masters(arguments.master)?;
    let source = arguments.config.map(|file| Source::new(file, masters.clone()));
    if arguments.dry_run {
        return try_out(source, masters);
    }
    let inherited = Bequest::inherited()?;
    logging::start(arguments.log_format, arguments.log_level);
    // Each connection from a framework can have one to the master beside it.
    _ = rlimit::increase_nofile_limit(3 * Capacity::FRAMEWORKS.most as u64);
    // One thread serves many times what a master can take, and a second costs a wake-up for each call.
    // Snapshots, the admin API and the store have threads of their own.
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(serve(source, masters, inherited));
    runtime.shutdown_background();
    let is_log_read = logging::finish();
    let failure = match served {
        Ok(None) => return Ok(()),
        Ok(Some(bequest)) => {
            format!("cannot start the new program: {}", upgrade::replace_process(&bequest)).into()
        }
        Err(error) => error,
    };
    // Printing the cause would block for good.
    if !is_log_read {
        exit(1);
    }
    Err(failure)
}

fn load(mut source: Option<Source>, masters: Option<Masters>) -> Result<(Option<Source>, Setup)> {
    let setup = match &mut source {
        Some(source) => source.load()?,
        None => Setup::load(Config::for_masters(masters.unwrap_or_default()))?,
    };
    Ok((source, setup))
}

/// An included file with a fault is no reason to fail, if the program can read its last good text.
fn try_out(source: Option<Source>, masters: Option<Masters>) -> Result {
    let (source, setup) = load(source, masters)?;
    state_dir::prepare(&setup.config.proxy)?;
    match source {
        Some(source) if source.is_own_fault(&setup.faults) => Err(setup.faults.into()),
        _ => Ok(()),
    }
}

/// Returns what the new program is to inherit if the gate has stopped for an upgrade.
async fn serve(
    source: Option<Source>,
    masters: Option<Masters>,
    inherited: Bequest,
) -> Result<Option<Bequest>> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut upgrade = signal(SignalKind::user_defined2())?;
    upgrade::release_signals()?;
    let (source, setup) = load(source, masters)?;
    let mut app = App::start(setup.clone(), state_dir::prepare(&setup.config.proxy)?, inherited)?;
    let (sender, mut setups) = mpsc::channel(1);
    let force = source.map(|source| source.watch(setup, sender)).transpose()?;
    tokio::spawn(logging::report_dropped_lines());
    _ = sd_notify::notify(&[NotifyState::Ready]);
    let mut trial = Box::pin(Fuse::terminated());
    let is_upgrading = loop {
        tokio::select! {
            setup = setups.recv(), if force.is_some() => app.reload(setup.ok_or(app::Error::Crashed)?),
            error = app.failed() => return Err(error.into()),
            _ = hangup.recv() => if let Some(force) = &force { _ = force.try_send(()); },
            _ = terminate.recv() => break false,
            _ = interrupt.recv() => break false,
            _ = upgrade.recv(), if trial.is_terminated() => trial.set(upgrade::try_out().fuse()),
            verdict = &mut trial => match verdict {
                Ok(()) => break true,
                Err(cause) => error!("refusing to upgrade, since the program on disk would not start: {cause}"),
            },
        }
    };
    drop(force);
    if is_upgrading {
        info!("upgrading to the program on disk; the port stays open");
    } else {
        info!("stopping; tasks run on while their frameworks wait for the gate");
        _ = sd_notify::notify(&[NotifyState::Stopping]);
    }
    let stopped = app.stop(is_upgrading);
    tokio::pin!(stopped);
    // A stop that is asked for during an upgrade must not be lost with this process's memory.
    tokio::select! {
        bequest = &mut stopped => return Ok(is_upgrading.then_some(bequest)),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    stopped.await;
    Ok(None)
}
