//! A connection for scheduler calls or an event stream. The task that needs it works it, where
//! hyper's client would pass each message to another task and keep some 30 KiB while it is idle.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use hyper::StatusCode;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::client::{Error, Socket};
use crate::policy::MasterAddress;
use crate::wire::http::{Framing, Post, Response};

const LARGEST_ANSWER: usize = 16 << 20;
/// What is kept between messages, which fits most of them.
const LEAST_ROOM: usize = 2 << 10;
/// The most that is read at once, or copied to go out in one write with its head.
const MOST_ROOM: usize = 64 << 10;

pub(crate) struct Line {
    pub(super) master: MasterAddress,
    socket: TokioIo<Socket>,
    buffer: Vec<u8>,
    framing: Framing,
    /// Putting a timer off costs far less than setting a new one.
    timer: Pin<Box<Sleep>>,
    patience: Duration,
}

impl Line {
    pub(super) fn new(master: MasterAddress, socket: Socket) -> Box<Self> {
        Box::new(Self {
            master,
            socket: TokioIo::new(socket),
            buffer: Vec::with_capacity(LEAST_ROOM),
            framing: Framing::default(),
            timer: Box::pin(sleep(Duration::ZERO)),
            patience: Duration::ZERO,
        })
    }

    /// From then on, whatever has to wait fails with [`Error::Timeout`].
    pub(crate) fn set_deadline(&mut self, now: Instant, patience: Duration) {
        self.timer.as_mut().reset((now + patience).into());
        self.patience = patience;
    }

    /// Between calls there is nothing to read, unless the master has closed it.
    pub(super) fn is_open(&mut self) -> bool {
        let mut context = Context::from_waker(Waker::noop());
        Pin::new(&mut self.socket).poll_read(&mut context, &mut ReadBuf::new(&mut [0])).is_pending()
    }

    pub(super) fn is_reusable(&self) -> bool {
        self.framing.is_reusable() && self.buffer.is_empty()
    }

    /// Returns with the head of the answer.
    pub(super) async fn send(&mut self, post: &Post<'_>) -> Result<Response, Error> {
        let (start, rest) = post.body.split_at(post.body.len().min(MOST_ROOM));
        post.write_head(&self.master.authority, &mut self.buffer);
        self.buffer.extend_from_slice(start);
        let written = async {
            self.socket.write_all(&self.buffer).await?;
            self.socket.write_all(rest).await?;
            self.socket.flush().await
        };
        in_time(&mut self.timer, self.patience, written).await?;
        self.buffer.clear();
        while self.fill().await? {
            let mut unread = self.buffer.as_slice();
            if let Some((response, framing)) = Response::read_head(&mut unread)? {
                self.buffer.drain(..self.buffer.len() - unread.len());
                self.framing = framing;
                return match response.status {
                    StatusCode::SERVICE_UNAVAILABLE | StatusCode::TEMPORARY_REDIRECT => {
                        Err(Error::NotLeading(response.status))
                    }
                    _ => Ok(response),
                };
            }
        }
        Err(Error::Exchange("it closed the connection without an answer".into()))
    }

    /// Gives `sink` some more of the body, or returns false at its end. No byte is lost if this is cancelled.
    pub(crate) async fn read(&mut self, mut sink: impl FnMut(&[u8])) -> Result<bool, Error> {
        while !self.framing.is_done() {
            let mut unread = self.buffer.as_slice();
            self.framing.read(&mut unread, &mut sink)?;
            if unread.len() < self.buffer.len() {
                self.buffer.drain(..self.buffer.len() - unread.len());
                return Ok(true);
            }
            if !self.fill().await? && !self.framing.close() {
                return Err(Error::Exchange("it closed the connection in the middle of an answer".into()));
            }
        }
        Ok(false)
    }

    pub(crate) async fn read_to_end(&mut self, body: &mut Vec<u8>) -> Result<(), Error> {
        while self.read(|piece| body.extend_from_slice(piece)).await? {
            if body.len() > LARGEST_ANSWER {
                return Err(Error::Exchange(format!("its answer is over {} MiB", LARGEST_ANSWER >> 20)));
            }
        }
        Ok(())
    }

    /// Returns false if the master has closed the connection.
    async fn fill(&mut self) -> Result<bool, Error> {
        let room = self.buffer.len() + LEAST_ROOM + self.framing.expected().min(MOST_ROOM);
        if self.framing.expected() == 0 {
            self.buffer.shrink_to(room);
        }
        self.buffer.reserve_exact(room - self.buffer.len());
        Ok(in_time(&mut self.timer, self.patience, self.socket.read_buf(&mut self.buffer)).await? > 0)
    }
}

async fn in_time<T>(
    timer: &mut Pin<Box<Sleep>>,
    patience: Duration,
    work: impl Future<Output = std::io::Result<T>>,
) -> Result<T, Error> {
    tokio::select! {
        biased;
        outcome = work => Ok(outcome?),
        () = timer => Err(Error::Timeout(patience)),
    }
}
