//! Finds the folder for what must survive a restart.

use std::env;
use std::fs::DirBuilder;
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

use crate::config::{ProxyConfig, StateDir};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no home folder to keep state in; set proxy.state_dir, or STATE_DIRECTORY")]
    NoHome,
    #[error("cannot keep state in {folder}: {1}; set proxy.state_dir, or STATE_DIRECTORY", folder = .0.display())]
    Forbidden(PathBuf, io::Error),
}

/// `None` if nothing is to be kept.
pub(crate) fn locate(config: &ProxyConfig) -> Result<Option<PathBuf>, Error> {
    match &config.state_dir {
        StateDir::At(folder) => return Ok(Some(folder.clone())),
        StateDir::Nowhere => return Ok(None),
        StateDir::Usual => {}
    }
    let from_systemd = env::var_os("STATE_DIRECTORY").and_then(|list| env::split_paths(&list).next());
    if let Some(folder) = from_systemd.filter(|folder| folder.is_absolute()) {
        return Ok(Some(folder));
    }
    let home = Xdg::new().ok().and_then(|xdg| xdg.state_dir()).ok_or(Error::NoHome)?;
    let address = format!("{}_{}", config.listen.ip(), config.listen.port());
    Ok(Some(home.join("offergate").join(address)))
}

/// Also makes the usual folder. A disk that fails may come back, but one that the gate may not write never will.
pub(crate) fn prepare(config: &ProxyConfig) -> Result<Option<PathBuf>, Error> {
    let Some(folder) = locate(config)? else { return Ok(None) };
    if config.state_dir != StateDir::Usual {
        return Ok(Some(folder));
    }
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&folder);
    match made.and_then(|()| tempfile::tempfile_in(&folder)) {
        Err(cause) if is_lasting(&cause) => Err(Error::Forbidden(folder, cause)),
        _ => Ok(Some(folder)),
    }
}

fn is_lasting(cause: &io::Error) -> bool {
    use ErrorKind::{NotADirectory, NotFound, PermissionDenied, ReadOnlyFilesystem};
    matches!(cause.kind(), NotADirectory | NotFound | PermissionDenied | ReadOnlyFilesystem)
}
