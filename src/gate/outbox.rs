//! The events that wait for one framework to read them.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::calls_ready::CallsReady;
use crate::model::{AgentId, OfferId, OperationId, TaskFailure, TaskId, TrialOffer, View};

/// Past this the master's stream is not read on, and its events wait at the master.
const FULL: usize = 32 << 20;
/// Past this the framework gets no offers, so that none is stuck in the stream once the outbox is full.
const BACKLOG: usize = FULL / 2;
/// The gate's own events cannot wait, so this bounds a framework that calls and never reads.
const CAPACITY: usize = 4 * FULL;
/// While a full outbox stands still, the gate hears of no task's end either.
const STALL: Duration = Duration::from_secs(30);
/// About what an item takes in memory beside its bytes.
const OVERHEAD: usize = 256;

pub(crate) enum Item {
    /// An event that stays as the master sent it.
    Record(Bytes),
    Heartbeat(Bytes),
    Offers(Vec<View>),
    Trial(Box<TrialOffer>),
    Rescind(OfferId),
    /// The update for a task that the gate has killed, and the cause.
    Preempted(Bytes, String),
    TaskStaging(TaskId, AgentId),
    TaskFailed(TaskFailure),
    OperationFailed(OperationId, String),
    Error(String),
}

impl Item {
    fn size(&self) -> usize {
        match self {
            Self::Record(bytes) | Self::Heartbeat(bytes) | Self::Preempted(bytes, _) => {
                OVERHEAD + bytes.len()
            }
            Self::Offers(views) => views.iter().map(|view| OVERHEAD + view.offer.origin.span.len()).sum(),
            Self::Error(message) => OVERHEAD + message.len(),
            Self::Trial(_) => 4 * OVERHEAD,
            Self::TaskStaging(task, agent) => OVERHEAD + task.as_ref().len() + agent.as_ref().len(),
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

/// Where the effects of one session go.
#[derive(Default)]
pub(crate) struct SessionChannels {
    pub events: Outbox,
    pub calls_ready: CallsReady,
}

#[derive(Default)]
pub(crate) struct Outbox {
    state: Mutex<State>,
    /// Notified when an item is taken from a full outbox.
    progress: Notify,
    /// Cancelled when events were dropped. The framework must then subscribe again.
    pub overflow: CancellationToken,
}

#[derive(Default)]
struct State {
    items: VecDeque<Item>,
    size: usize,
    was_behind: bool,
    ending: Option<Ending>,
    last_words: Option<String>,
    reader: Option<Waker>,
}

impl State {
    fn wake_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}

impl Outbox {
    /// The last item may go past the capacity, so that one large event always fits.
    pub(crate) fn push(&self, item: Item) {
        let mut state = self.state.lock();
        if state.size > CAPACITY {
            self.drop_all(&mut state);
        } else if state.ending.is_none() {
            state.size += item.size();
            state.items.push_back(item);
        }
        state.wake_reader();
    }

    /// Whether the reader is far behind, if that has changed since this was last asked.
    pub(crate) fn take_backlog_change(&self) -> Option<bool> {
        let mut state = self.state.lock();
        let is_behind = state.size > BACKLOG;
        (std::mem::replace(&mut state.was_behind, is_behind) != is_behind).then_some(is_behind)
    }

    /// Completes once the outbox is not full. It overflows if its reader makes no progress meanwhile.
    pub(crate) async fn room(&self) {
        while self.state.lock().size > FULL {
            if Box::pin(timeout(STALL, self.progress.notified())).await.is_err() {
                self.drop_all(&mut self.state.lock());
            }
        }
    }

    /// The reader gets these as an ERROR, if the master ends the stream.
    pub(super) fn set_last_words(&self, words: Option<String>) {
        self.state.lock().last_words = words;
    }

    /// The reader gets what is queued, and then the first ending that was given.
    pub(crate) fn end(&self, ending: Ending) {
        let mut state = self.state.lock();
        if let Some(words) = state.last_words.take()
            && ending == Ending::Clean
        {
            let item = Item::Error(words);
            state.size += item.size();
            state.items.push_back(item);
        }
        state.ending.get_or_insert(ending);
        state.wake_reader();
    }

    pub(crate) fn poll_next(&self, context: &Context<'_>) -> Poll<Result<Item, Ending>> {
        let mut state = self.state.lock();
        if let Some(item) = state.items.pop_front() {
            if state.size > FULL {
                self.progress.notify_one();
            }
            state.size -= item.size();
            return Poll::Ready(Ok(item));
        }
        state.reader = Some(context.waker().clone());
        state.ending.map_or(Poll::Pending, |ending| Poll::Ready(Err(ending)))
    }

    fn drop_all(&self, state: &mut State) {
        *state = State { ending: Some(Ending::Cut), reader: state.reader.take(), ..State::default() };
        self.overflow.cancel();
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    fn overfull() -> Outbox {
        let outbox = Outbox::default();
        let record = Bytes::from(vec![0; FULL / 8]);
        (0..16).for_each(|_| outbox.push(Item::Record(record.clone())));
        outbox
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_holds_the_stream_up_and_loses_nothing() {
        let outbox = overfull();
        let start = tokio::time::Instant::now();
        let read = async {
            for _ in 0..16 {
                sleep(STALL / 2).await;
                assert!(matches!(outbox.poll_next(&Context::from_waker(Waker::noop())), Poll::Ready(Ok(_))));
            }
        };
        let ((), waited) = tokio::join!(read, async {
            outbox.room().await;
            start.elapsed()
        });
        assert!(waited > STALL * 4 && !outbox.overflow.is_cancelled());
    }

    #[tokio::test(start_paused = true)]
    async fn a_reader_that_makes_no_progress_is_cut_off() {
        let outbox = overfull();
        outbox.room().await;
        let next = outbox.poll_next(&Context::from_waker(Waker::noop()));
        assert!(matches!(next, Poll::Ready(Err(Ending::Cut))) && outbox.overflow.is_cancelled());
    }
}
