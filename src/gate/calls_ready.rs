//! Says that the gate has calls to make in a session's name. One task waits for it, and others can see it.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct CallsReady {
    is_set: AtomicBool,
    waiter: Notify,
}

impl CallsReady {
    pub(super) fn set(&self) {
        self.is_set.store(true, SeqCst);
        self.waiter.notify_one();
    }

    pub(crate) fn clear(&self) {
        self.is_set.store(false, SeqCst);
    }

    pub(crate) fn is_set(&self) -> bool {
        self.is_set.load(SeqCst)
    }

    pub(crate) async fn wait(&self) {
        while !self.is_set() {
            self.waiter.notified().await;
        }
    }
}
