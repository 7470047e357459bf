//! Replaces the process with the program that is now on disk.

use std::env::args_os;
use std::io;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use tokio::time::timeout;

use crate::app::socket;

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
pub(super) fn replace_process(socket: &TcpListener) -> io::Error {
    let mut successor = successor();
    socket::bequeath(socket, &mut successor).err().unwrap_or_else(|| successor.exec())
}

/// By the name that it was started with, since an upgrade may have moved a symbolic link.
fn successor() -> Command {
    let mut words = args_os();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}
