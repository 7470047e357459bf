//! The body of a SUBSCRIBE response: one whole record in each chunk.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio_util::sync::DropGuard;

use super::CloseConnection;
use crate::clock::unix_time;
use crate::gate::{Ending, Item, SessionChannels};
use crate::wire::{Encoding, event, offers, recordio, trial};

pub(super) struct Events {
    channels: Arc<SessionChannels>,
    encoding: Encoding,
    frames: VecDeque<Bytes>,
    /// Clients that read JSON by lines see an event only once the next one starts.
    needs_flush: bool,
    is_cutting: bool,
    /// Tells the session when hyper drops this body, which it does when the client hangs up.
    _hang_up: DropGuard,
}

impl Events {
    pub(super) fn new(channels: Arc<SessionChannels>, encoding: Encoding, hang_up: DropGuard) -> Self {
        Self {
            channels,
            encoding,
            frames: VecDeque::new(),
            needs_flush: false,
            is_cutting: false,
            _hang_up: hang_up,
        }
    }

    fn render(&mut self, item: Item) {
        let encoding = self.encoding;
        self.needs_flush = encoding == Encoding::Json && !matches!(item, Item::Heartbeat(_));
        let record = match item {
            Item::Offers(views) => return self.frames.extend(offers::frames(encoding, &views)),
            Item::Record(record) | Item::Heartbeat(record) => record,
            Item::Trial(offer) => trial::event(encoding, &offer).into(),
            Item::Preempted(record, cause) => {
                event::with_cause(encoding, &record, &cause).map_or(record, Bytes::from)
            }
            Item::TaskStaging(task, agent) => {
                event::task_staging(encoding, &task, &agent, unix_time()).into()
            }
            Item::Error(message) => event::error(encoding, &message).into(),
            Item::Rescind(offer) => event::rescind(encoding, &offer).into(),
            Item::OperationFailed(id, message) => event::operation_failure(encoding, &id, &message).into(),
            Item::TaskFailed(failure) => event::task_failure(encoding, &failure, unix_time()).into(),
        };
        self.frames.push_back(recordio::frame(&record));
    }
}

impl Body for Events {
    type Data = Bytes;
    type Error = CloseConnection;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, CloseConnection>>> {
        loop {
            if let Some(frame) = self.frames.pop_front() {
                return Poll::Ready(Some(Ok(Frame::data(frame))));
            }
            let item = match self.channels.events.poll_next(context) {
                Poll::Ready(Ok(item)) => item,
                Poll::Ready(Err(Ending::Clean)) => return Poll::Ready(None),
                _ if self.needs_flush => Item::Heartbeat(event::heartbeat(self.encoding).into()),
                Poll::Pending => return Poll::Pending,
                Poll::Ready(Err(Ending::Cut)) if self.is_cutting => {
                    return Poll::Ready(Some(Err(CloseConnection)));
                }
                // hyper drops what it has buffered when a body fails, so let it write that first.
                Poll::Ready(Err(Ending::Cut)) => {
                    self.is_cutting = true;
                    context.waker().wake_by_ref();
                    return Poll::Pending;
                }
            };
            self.render(item);
        }
    }
}
