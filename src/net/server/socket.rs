//! A TCP stream that keeps its [`Connection`] up to date, and loses nothing that a driver has sent.

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use super::connection::{Connection, Phase, Sender};

pub(crate) struct Socket {
    stream: TcpStream,
    pub connection: Arc<Connection>,
}

impl Socket {
    pub(super) fn new(stream: TcpStream, connection: Arc<Connection>) -> Self {
        Self { stream, connection }
    }

    pub(super) async fn first_bytes(&self) {
        _ = self.stream.readable().await;
    }

    /// Makes the close a reset, which is how a body without chunks shows that it was cut short.
    pub(super) fn reset_on_close(&self) {
        _ = self.stream.set_zero_linger();
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        let mut state = self.connection.state();
        if buffer.filled().len() > before && matches!(state.phase, Phase::Unused | Phase::Idle) {
            state.enter(Phase::Head);
        }
        match state.sender {
            Sender::Client => {}
            Sender::Driver => state.waker = Some(context.waker().clone()),
            // It answers with a close of its own, which comes after its last message.
            Sender::DismissedDriver => _ = SockRef::from(&self.stream).shutdown(Shutdown::Write),
        }
        read
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(data)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        data: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = match data {
            [only] => Pin::new(&mut self.stream).poll_write(context, only),
            _ => Pin::new(&mut self.stream).poll_write_vectored(context, data),
        };
        let mut state = self.connection.state();
        state.is_blocked = written.is_pending();
        match written {
            // A driver sends its last messages and exits. An error here would drop those still unread.
            Poll::Ready(Err(_)) if state.sender != Sender::Client => {
                Poll::Ready(Ok(data.iter().map(|slice| slice.len()).sum()))
            }
            written => written,
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
