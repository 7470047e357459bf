//! The connection that the gate opens to a driver. Its closing is how the gate learns of a death.

use std::io;
use std::time::{Duration, Instant};

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::server::tune;
use crate::wire::libprocess::{Letter, Pid};

const DIAL_DEADLINE: Duration = Duration::from_secs(5);
/// A link that breaks this soon after it was dialled is not dialled again.
const SHORT_LIFE: Duration = Duration::from_secs(1);

pub(super) struct Link {
    /// Who the driver takes the gate for.
    pub signer: Pid,
    pub to: Pid,
    stream: TcpStream,
    dialled: Instant,
}

impl Link {
    pub(super) async fn dial(signer: Pid, to: Pid) -> io::Result<Self> {
        let stream = timeout(DIAL_DEADLINE, TcpStream::connect(to.address)).await??;
        tune(&stream);
        Ok(Self { signer, to, stream, dialled: Instant::now() })
    }

    /// A failure shows in [`Self::broken`].
    pub(super) async fn send(&mut self, letter: &Letter) {
        let message = letter.encode(&self.signer, &self.to);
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
        self.dialled.elapsed() > SHORT_LIFE
            && Self::dial(self.signer.clone(), self.to.clone()).await.map(|link| *self = link).is_ok()
    }

    /// Waits a moment, so that closing with answers unread does not reset what was just sent.
    pub(super) async fn close(mut self) {
        _ = timeout(SHORT_LIFE / 2, self.broken()).await;
    }
}
