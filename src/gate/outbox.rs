//! The events that wait for one framework to read them.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::model::{OfferId, OperationId, TaskFailure, View};

/// A framework that is this far behind has stopped reading.
const CAPACITY: usize = 32 << 20;
/// About what an item takes in memory beside its bytes.
const OVERHEAD: usize = 256;

pub(crate) enum Item {
    /// An event that stays as the master sent it.
    Record(Bytes),
    Heartbeat(Bytes),
    Offers(Vec<View>),
    Rescind(OfferId),
    TaskFailed(TaskFailure),
    OperationFailed(OperationId, String),
}

impl Item {
    fn size(&self) -> usize {
        match self {
            Self::Record(bytes) | Self::Heartbeat(bytes) => OVERHEAD + bytes.len(),
            Self::Offers(views) => views.iter().map(|view| OVERHEAD + view.offer.origin.span.len()).sum(),
            Self::Rescind(id) => OVERHEAD + id.as_ref().len(),
            Self::TaskFailed(failed) => OVERHEAD + failed.task.as_ref().len() + failed.agent.as_ref().len(),
            Self::OperationFailed(id, _) => OVERHEAD + id.as_ref().len(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    /// The master has ended the stream.
    Clean,
    /// The framework should subscribe again, which real clients do only after a broken connection.
    Cut,
}

#[derive(Default)]
pub(crate) struct Outbox {
    state: Mutex<State>,
    /// Cancelled when an event did not fit. The framework must then subscribe again.
    pub overflow: CancellationToken,
}

#[derive(Default)]
struct State {
    items: VecDeque<Item>,
    size: usize,
    ending: Option<Ending>,
    reader: Option<Waker>,
}

impl Outbox {
    /// The last item may go past the capacity, so that one large event always fits.
    pub(crate) fn push(&self, item: Item) {
        let mut state = self.state.lock();
        if state.size > CAPACITY {
            *state = State { ending: Some(Ending::Cut), reader: state.reader.take(), ..State::default() };
            self.overflow.cancel();
        } else if state.ending.is_none() {
            state.size += item.size();
            state.items.push_back(item);
        }
        state.reader.take().into_iter().for_each(Waker::wake);
    }

    /// The reader gets what is queued, and then the first ending that was given.
    pub(crate) fn end(&self, ending: Ending) {
        let mut state = self.state.lock();
        state.ending.get_or_insert(ending);
        state.reader.take().into_iter().for_each(Waker::wake);
    }

    pub(crate) fn poll_next(&self, context: &Context<'_>) -> Poll<Result<Item, Ending>> {
        let mut state = self.state.lock();
        if let Some(item) = state.items.pop_front() {
            state.size -= item.size();
            return Poll::Ready(Ok(item));
        }
        state.reader = Some(context.waker().clone());
        state.ending.map_or(Poll::Pending, |ending| Poll::Ready(Err(ending)))
    }
}
