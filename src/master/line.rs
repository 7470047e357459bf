//! A connection for sessions' calls. It is worked by the task that has the call, where hyper's
//! client would hand the call to another task and back.

use std::pin::Pin;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, ReadBuf};
use tokio::time::{Sleep, sleep};

use super::client::{Error, Socket, explain};
use crate::policy::MasterAddress;
use crate::wire::http::{Post, Response};

const LARGEST_ANSWER: usize = 16 << 20;
/// This much of a body goes out in one write with its head, and this much memory is kept between calls.
const ROOM: usize = 16 << 10;

pub(super) struct Line {
    pub master: MasterAddress,
    socket: TokioIo<Socket>,
    buffer: Vec<u8>,
    /// Putting a timer off costs far less than setting a new one.
    timer: Pin<Box<Sleep>>,
}

impl Line {
    pub(super) fn new(master: MasterAddress, socket: Socket) -> Self {
        Self {
            master,
            socket: TokioIo::new(socket),
            buffer: Vec::new(),
            timer: Box::pin(sleep(Duration::ZERO)),
        }
    }

    /// Between calls there is nothing to read, unless the master has closed it.
    pub(super) fn is_open(&mut self) -> bool {
        let mut context = Context::from_waker(Waker::noop());
        Pin::new(&mut self.socket).poll_read(&mut context, &mut ReadBuf::new(&mut [0])).is_pending()
    }

    /// Also returns whether the line can carry another call.
    pub(super) async fn exchange(
        &mut self,
        post: &Post<'_>,
        now: Instant,
        deadline: Duration,
    ) -> Result<(Response, bool), Error> {
        let Self { master, socket, buffer, timer } = self;
        let failed = |error: std::io::Error| Error::Exchange(explain(&error, false));
        let exchange = async {
            let (start, rest) = post.body.split_at(post.body.len().min(ROOM));
            post.write_head(&master.authority, buffer);
            buffer.extend_from_slice(start);
            socket.write_all(buffer).await.map_err(failed)?;
            socket.write_all(rest).await.map_err(failed)?;
            socket.flush().await.map_err(failed)?;
            buffer.clear();
            while buffer.len() <= LARGEST_ANSWER {
                buffer.reserve(512);
                let has_ended = socket.read_buf(buffer).await.map_err(failed)? == 0;
                match Response::read(buffer, has_ended).map_err(|error| Error::Exchange(error.to_string()))? {
                    Some(answer) => return Ok(answer),
                    None if has_ended => {
                        return Err(Error::Exchange("it closed the connection without an answer".into()));
                    }
                    None => {}
                }
            }
            Err(Error::Exchange(format!("its answer is over {} MiB", LARGEST_ANSWER >> 20)))
        };
        timer.as_mut().reset((now + deadline).into());
        let answer = tokio::select! {
            biased;
            answer = exchange => answer,
            () = timer => Err(Error::Timeout(deadline)),
        };
        buffer.clear();
        buffer.shrink_to(2 * ROOM);
        answer
    }
}
