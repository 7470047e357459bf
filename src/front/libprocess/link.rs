//! The connection that the gate opens to a driver. Its closing is how the gate learns of a death.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::net::server::tune;
use crate::wire::libprocess::{DriverMessage, Pid, STATUS_LENGTH, is_delivered};
use crate::wire::v0;

const DIAL_DEADLINE: Duration = Duration::from_secs(5);
/// A link that breaks this soon after it was dialled is not dialled again.
const SHORT_LIFE: Duration = Duration::from_secs(1);

pub(super) struct Link {
    /// Who the driver takes the gate for.
    pub master_pid: Pid,
    pub to: Pid,
    stream: TcpStream,
    dialled: Instant,
}

/// Whether a failed dial shows that the driver is gone, and not just out of reach.
pub(super) fn is_gone(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotFound, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionRefused | ConnectionReset | NotFound | UnexpectedEof)
}

/// Whether a dial failed because the gate is out of files, ports or memory.
fn is_shortage(error: &io::Error) -> bool {
    const ENFILE: i32 = 23;
    const EMFILE: i32 = 24;
    matches!(error.raw_os_error(), Some(ENFILE | EMFILE))
        || matches!(error.kind(), ErrorKind::AddrNotAvailable | ErrorKind::OutOfMemory)
}

impl Link {
    pub(super) async fn connect(master_pid: Pid, to: Pid) -> io::Result<Self> {
        let stream = timeout(DIAL_DEADLINE, TcpStream::connect(to.address)).await??;
        tune(&stream);
        Ok(Self { master_pid, to, stream, dialled: Instant::now() })
    }

    /// Knocks first, since another process may have the port by now. A frozen driver cannot answer.
    pub(super) async fn dial(master_pid: Pid, to: Pid) -> io::Result<Self> {
        let mut link = Self::connect(master_pid, to).await?;
        link.stream.write_all(&v0::knock().encode(&link.master_pid.stranger(), &link.to)).await?;
        let mut status = [0; STATUS_LENGTH];
        let answered = timeout(DIAL_DEADLINE, link.stream.read_exact(&mut status)).await.ok().transpose()?;
        if answered.is_some() && !is_delivered(&status) {
            return Err(io::Error::new(ErrorKind::NotFound, "what answers there is not that driver"));
        }
        // mesos-go takes all messages on a connection to be from the sender of the first.
        Self::connect(link.master_pid, link.to).await
    }

    /// A failure shows in [`Self::broken`].
    pub(super) async fn send(&mut self, message: &DriverMessage) {
        let message = message.encode(&self.master_pid, &self.to);
        let (mut reader, mut writer) = self.stream.split();
        let mut answers = tokio::io::sink();
        tokio::select! {
            biased;
            _ = writer.write_all(&message) => {}
            _ = tokio::io::copy(&mut reader, &mut answers) => {}
        }
    }

    /// Reads and drops the driver's answers until the connection ends.
    pub(super) async fn broken(&mut self) {
        _ = tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await;
    }

    /// Returns whether the driver is still there. A firewall may only have dropped an idle connection.
    pub(super) async fn mend(&mut self) -> bool {
        if self.dialled.elapsed() < SHORT_LIFE {
            return false;
        }
        loop {
            match Self::dial(self.master_pid.clone(), self.to.clone()).await {
                Err(error) if is_shortage(&error) => sleep(SHORT_LIFE).await,
                dialled => return dialled.map(|link| *self = link).is_ok(),
            }
        }
    }

    /// Waits a moment, so that closing with answers unread does not reset what was just sent.
    pub(super) async fn close(mut self) {
        _ = timeout(SHORT_LIFE / 2, self.broken()).await;
    }
}
