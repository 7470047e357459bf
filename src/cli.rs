//! The command line.

mod agents;
mod check;
mod client;
mod commands;
mod demo;
mod explain;
mod frameworks;
mod groups;
mod health;
mod init;
mod jobs;
mod log;
mod overrides;
mod print;
mod run;
mod status;
mod time;
mod upgrade;
mod usage;
mod whatif;

use std::error::Error;
use std::io::{Write, stdout};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::config::{Masters, Report};
use client::Target;
use commands::Named;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

/// Caps, fair shares and hoarding control for Apache Mesos frameworks.
#[derive(Parser)]
#[command(version, after_help = "Exit codes: 0 for success, 1 for a failure, 2 for a bad command line.")]
struct Cli {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve frameworks in front of a Mesos master
    Run(run::Arguments),
    /// Validate a config file, and print each rule as it takes effect
    Check(check::Arguments),
    /// Replay recent traffic under a proposed config, and show who would gain and lose
    Whatif(whatif::Arguments),
    /// Run misbehaving frameworks on a simulated cluster, without the gate and with it
    Demo(demo::Arguments),
    /// Print a starter config, in observe mode, for the frameworks at a master
    Init(init::Arguments),
    /// Show the gate, the cluster, what observe mode left undone, and who depends on the gate
    Status,
    /// List frameworks with what they use, and why they wait
    Frameworks(frameworks::Arguments),
    /// List groups against their limits and fair shares
    Groups,
    /// List agents with what is free and who may use them, or show one in full
    Agents(agents::Arguments),
    /// Say why a framework is not getting resources, and what it runs
    Explain(Named),
    /// Report who used what, in resource-time
    Usage(usage::Arguments),
    /// Show the decision log
    Log(log::Arguments),
    /// Take back all offers that a framework holds, with no strike
    Reclaim(Named),
    /// Clear a framework's filters, so that it sees what is free now
    Revive(Named),
    /// Take back a framework's offers and show it no more; its tasks run on
    Pause(commands::Pause),
    /// End a pause
    Resume(Named),
    /// Clear a framework's strikes for hoarding
    Forgive(Named),
    /// Move a framework ahead of the others in its group, or behind them
    Priority(jobs::Priority),
    /// Tear a framework down, with all its tasks
    Kill(jobs::Kill),
    /// Change a group's limits, guarantees, weight or keep_free for a time
    Override(overrides::Arguments),
    /// List the overrides in the config and those given by command
    Overrides,
    /// Set the emergency switch, which overrides the mode of every rule
    Mode(commands::Switch),
    /// Exit with 0 if the gate is alive
    Health(health::Arguments),
    /// Print a script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
}

/// Runs the `offergate` program with this process's arguments.
pub fn main() -> ExitCode {
    let Cli { target, command } = Cli::parse();
    let result = match command {
        Command::Run(_) | Command::Demo(_)
            if std::env::args_os().any(|word| word.as_encoded_bytes().starts_with(b"--admin")) =>
        {
            let cause =
                "--admin names a gate to ask; where a gate listens is set by proxy.admin in its config";
            Cli::command().error(clap::error::ErrorKind::ArgumentConflict, cause).exit()
        }
        Command::Run(arguments) => run::run(arguments),
        Command::Check(arguments) => check::run(target, arguments),
        Command::Whatif(arguments) => whatif::run(target, arguments),
        Command::Demo(arguments) => demo::run(arguments),
        Command::Init(arguments) => init::run(arguments),
        Command::Status => status::run(target),
        Command::Frameworks(arguments) => frameworks::run(target, arguments),
        Command::Groups => groups::run(target),
        Command::Explain(named) => explain::run(target, named),
        Command::Usage(arguments) => usage::run(target, arguments),
        Command::Log(arguments) => log::run(target, arguments),
        Command::Reclaim(named) => commands::give(target, named, "reclaim", None),
        Command::Revive(named) => commands::give(target, named, "revive", None),
        Command::Pause(pause) => commands::give(target, pause.named, "pause", pause.duration),
        Command::Resume(named) => commands::give(target, named, "resume", None),
        Command::Forgive(named) => commands::give(target, named, "forgive", None),
        Command::Priority(arguments) => jobs::prioritise(target, arguments),
        Command::Kill(arguments) => jobs::kill(target, arguments),
        Command::Agents(arguments) => agents::run(target, arguments),
        Command::Override(arguments) => overrides::give(target, arguments),
        Command::Overrides => overrides::list(target),
        Command::Mode(switch) => commands::switch(target, switch),
        Command::Health(arguments) => health::run(target, arguments),
        Command::Completions { shell } => print_completions(shell),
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

fn print_completions(shell: clap_complete::Shell) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "offergate", &mut script);
    Ok(stdout().write_all(&script)?)
}

/// Parsed apart from clap, which would quote a bad value, password and all.
fn parse_masters(text: Option<String>) -> Result<Option<Masters>> {
    Ok(text.map(|text| text.parse()).transpose().map_err(|error| format!("--master: {error}"))?)
}

fn is_broken_pipe(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::BrokenPipe
}
