//! A signal that one task waits for, and that others can see without taking it away.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

#[derive(Default)]
pub(crate) struct Bell {
    is_ringing: AtomicBool,
    listener: Notify,
}

impl Bell {
    pub(super) fn ring(&self) {
        self.is_ringing.store(true, SeqCst);
        self.listener.notify_one();
    }

    pub(crate) fn silence(&self) {
        self.is_ringing.store(false, SeqCst);
    }

    pub(crate) fn is_ringing(&self) -> bool {
        self.is_ringing.load(SeqCst)
    }

    pub(crate) async fn rung(&self) {
        while !self.is_ringing() {
            self.listener.notified().await;
        }
    }
}
