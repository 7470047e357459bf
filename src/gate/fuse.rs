//! Ends the process if the engine panics halfway through a change.

use std::ops::{Deref, DerefMut};

use parking_lot::{Mutex, MutexGuard};
use tracing::error;

use crate::util::logging;

/// A lock that is never released by a panic. A half-changed engine could pass a cap or kill a task,
/// while a restart loads the truth from the master.
pub(super) struct Fused<'a, T>(MutexGuard<'a, T>);

impl<'a, T> Fused<'a, T> {
    pub(super) fn lock(mutex: &'a Mutex<T>) -> Self {
        Self(mutex.lock())
    }
}

impl<T> Drop for Fused<'_, T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            error!("exiting, since the engine may be half changed; tasks run on, and a restart is safe");
            logging::finish();
            std::process::exit(1);
        }
    }
}

impl<T> Deref for Fused<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Fused<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

#[cfg(test)]
mod tests {
    use std::env;
    use std::process::Command;

    use super::*;

    /// Runs itself in a second process, in which a caught panic would otherwise pass.
    #[test]
    fn a_panic_under_the_lock_ends_the_process() {
        if env::var_os("BLOW_THE_FUSE").is_some() {
            let caught = std::thread::spawn(|| {
                let mutex = Mutex::new(());
                let _held = Fused::lock(&mutex);
                panic!("halfway");
            });
            return assert!(caught.join().is_err());
        }
        let mut itself = Command::new(env::current_exe().unwrap());
        itself.arg("a_panic_under_the_lock_ends_the_process").env("BLOW_THE_FUSE", "1");
        assert_eq!(itself.output().unwrap().status.code(), Some(1));
    }
}
