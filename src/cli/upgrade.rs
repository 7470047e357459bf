//! Replaces the process with the program that is now on disk.

use std::env::args_os;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use tokio::time::timeout;

use crate::app::Bequest;

const TRIAL_DEADLINE: Duration = Duration::from_secs(30);

/// Asks that program whether it would start, and returns its objection if not.
pub(super) async fn try_out() -> Result<(), String> {
    let mut trial = tokio::process::Command::from(successor());
    trial.arg("--dry-run").stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout(TRIAL_DEADLINE, trial.output())
        .await
        .map_err(|_| format!("it has not answered in {TRIAL_DEADLINE:?}"))?
        .map_err(|error| format!("it cannot be run: {error}"))?;
    match output.status.success() {
        true => Ok(()),
        false => Err(format!("{}: {:?}", output.status, String::from_utf8_lossy(&output.stderr).trim())),
    }
}

/// Returns only if it fails.
pub(super) fn replace_process(bequest: &Bequest) -> io::Error {
    let mut successor = successor();
    let prepared = bequest.leave_to(&mut successor).and_then(|()| Ok(held_signals().thread_block()?));
    prepared.err().unwrap_or_else(|| successor.exec())
}

/// For the new program, once it has its handlers. Signals that came meanwhile arrive now.
pub(super) fn release_signals() -> io::Result<()> {
    Ok(held_signals().thread_unblock()?)
}

/// Each would end a program that has yet to set a handler for it.
fn held_signals() -> SigSet {
    SigSet::from_iter([Signal::SIGHUP, Signal::SIGUSR2])
}

/// By the name that it was started with, since an upgrade may have moved a symbolic link.
fn successor() -> Command {
    let mut words = args_os();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}
