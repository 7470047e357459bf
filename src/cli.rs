//! The command line.

mod check;
mod demo;
mod run;

use std::error::Error;
use std::io::{IsTerminal, stderr};
use std::process::ExitCode;

use clap::{Parser, Subcommand, ValueEnum};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::policy::Report;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Caps, fair shares and hoarding control for Apache Mesos frameworks.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve frameworks in front of a Mesos master
    Run(run::Arguments),
    /// Validate a config file, and print each rule as it takes effect
    Check(check::Arguments),
    /// Run misbehaving frameworks on a simulated cluster, without the gate and with it
    Demo,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

/// Runs the `offergate` program with this process's arguments.
pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run(arguments) => run::run(arguments),
        Command::Check(arguments) => check::run(arguments),
        Command::Demo => demo::run(),
    };
    match result {
        Ok(()) => return ExitCode::SUCCESS,
        // As in `offergate check FILE | head`.
        Err(error) if error.downcast_ref().is_some_and(is_broken_pipe) => {}
        Err(error) if error.is::<Report>() => eprintln!("{error}"),
        Err(error) => eprintln!("error: {error}"),
    }
    ExitCode::FAILURE
}

fn is_broken_pipe(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::BrokenPipe
}

/// Other crates stay quiet at any level, since their debug lines can quote credentials.
fn start_logging(format: LogFormat, level: tracing::Level) {
    let logs =
        tracing_subscriber::fmt::layer().with_target(false).with_writer(stderr).log_internal_errors(false);
    let logs = match format {
        LogFormat::Text => logs.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => logs.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(logs).with(Targets::new().with_target("offergate", level)).init();
}
