//! The listening socket, which can outlive the process: at systemd, or through an upgrade.
//!
//! A libmesos driver drops, for good and in silence, each call that finds the port closed.

use std::fs::{self, File};
use std::io;
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::process::{self, Command};

use listenfd::ListenFd;
use socket2::SockRef;

/// The socket that the process was started with. It changes the environment, so no other thread may run yet.
pub(crate) fn inherited() -> Result<Option<TcpListener>, String> {
    let mut sockets = ListenFd::from_env();
    match sockets.len() {
        0 | 1 => sockets
            .take_tcp_listener(0)
            .map_err(|error| format!("cannot use the socket in LISTEN_FDS: {error}")),
        count => Err(format!("LISTEN_FDS has {count} sockets; pass just the one for frameworks")),
    }
}

/// Has `successor`, which is to replace this process, find the socket as it would find systemd's.
pub(crate) fn bequeath(socket: &TcpListener, successor: &mut Command) -> io::Result<()> {
    SockRef::from(socket).set_cloexec(false)?;
    successor.env("LISTEN_FDS", "1");
    successor.env("LISTEN_PID", process::id().to_string());
    successor.env("LISTEN_FDS_FIRST_FD", socket.as_raw_fd().to_string());
    Ok(())
}

/// The same for two runs only if the port was open all the time between them.
pub(super) fn identity(socket: &TcpListener) -> io::Result<String> {
    let inode = File::from(OwnedFd::from(socket.try_clone()?)).metadata()?.ino();
    Ok(format!("{}/{inode}", fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim()))
}
