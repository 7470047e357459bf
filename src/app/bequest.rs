//! What outlives the process: the listening socket at systemd, and more through an upgrade.
//!
//! A libmesos driver drops, for good and in silence, each call that finds the port closed. One that follows
//! ZooKeeper tells its scheduler that it is disconnected when the leader's entry goes, and Marathon then exits.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::process::{self, Command};
use std::{env, io};

use listenfd::ListenFd;
use socket2::SockRef;

const ELECTION_ENTRY: &str = "OFFERGATE_ELECTION_ENTRY";

#[derive(Default)]
pub(crate) struct Bequest {
    pub socket: Option<TcpListener>,
    /// The path of this gate's entry in ZooKeeper.
    pub election_entry: Option<String>,
}

impl Bequest {
    /// What the process was started with. It changes the environment, so no other thread may run yet.
    pub(crate) fn inherited() -> Result<Self, String> {
        let mut sockets = ListenFd::from_env();
        if let count @ 2.. = sockets.len() {
            return Err(format!("LISTEN_FDS has {count} sockets; pass just the one for frameworks"));
        }
        let socket = sockets.take_tcp_listener(0);
        let socket = socket.map_err(|error| format!("cannot use the socket in LISTEN_FDS: {error}"))?;
        Ok(Self { socket, election_entry: env::var(ELECTION_ENTRY).ok() })
    }

    /// `successor` is to replace this process. It finds the socket as it would find systemd's.
    pub(crate) fn leave_to(&self, successor: &mut Command) -> io::Result<()> {
        if let Some(socket) = &self.socket {
            SockRef::from(socket).set_cloexec(false)?;
            successor.env("LISTEN_FDS", "1");
            successor.env("LISTEN_PID", process::id().to_string());
            successor.env("LISTEN_FDS_FIRST_FD", socket.as_raw_fd().to_string());
        }
        successor.env(ELECTION_ENTRY, self.election_entry.as_deref().unwrap_or_default());
        Ok(())
    }
}

/// The same for two runs only if the port was open all the time between them.
pub(super) fn identity(socket: &TcpListener) -> io::Result<String> {
    let inode = File::from(OwnedFd::from(socket.try_clone()?)).metadata()?.ino();
    Ok(format!("{}/{inode}", fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim()))
}
