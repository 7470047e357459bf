//! Frameworks whose `failover_timeout` the gate answers for.
//!
//! The master has been told a long timeout, so that it kills nothing when the gate goes away. In
//! return the gate must remove the frameworks that do not come back.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::engine::SessionId;
use crate::model::{FrameworkId, Lease, Memo, Snapshot};
use crate::policy::FailoverConfig;
use crate::store::Store;

/// A framework that stays connected for longer is at another gate, not on a dead connection.
const HALF_OPEN: Duration = Duration::from_secs(35);

pub(crate) struct Leases {
    config: Mutex<FailoverConfig>,
    entries: Mutex<HashMap<FrameworkId, Entry>>,
    store: Arc<Store>,
}

struct Entry {
    lease: Lease,
    holder: Holder,
    /// Since when the master has had it connected, with no session here.
    elsewhere: Option<Instant>,
    /// Whether it is known to be gone, so that only its own timeout counts.
    has_left: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    Session(SessionId),
    /// Cut off since then, or since the gate last could not have served it.
    Awaited(Instant),
}

impl Leases {
    pub(super) fn new(config: FailoverConfig, store: Arc<Store>) -> Self {
        Self { config: config.into(), entries: Mutex::default(), store }
    }

    pub(super) fn recall(&self, framework: &FrameworkId, lease: Lease) {
        let holder = Holder::Awaited(Instant::now());
        self.entries.lock().entry(framework.clone()).or_insert(Entry {
            lease,
            holder,
            elsewhere: None,
            has_left: false,
        });
    }

    pub(crate) fn configure(&self, config: FailoverConfig) {
        *self.config.lock() = config;
    }

    pub(crate) fn terms_for(&self, own_timeout: f64) -> Lease {
        Lease::new(own_timeout, self.config.lock().floor.as_secs_f64())
    }

    /// Completes once the lease would survive a crash.
    pub(crate) async fn hold(&self, framework: &FrameworkId, session: SessionId, lease: Lease) {
        {
            let mut entries = self.entries.lock();
            let old = entries.insert(
                framework.clone(),
                Entry { lease, holder: Holder::Session(session), elsewhere: None, has_left: false },
            );
            if old.is_none_or(|old| old.lease != lease) {
                self.store.remember(framework.clone(), Memo::Lease(Some(lease)));
            }
        }
        self.store.commit().await;
    }

    /// The master has the framework's own timeout again, or is done with the framework.
    pub(crate) fn release(&self, framework: &FrameworkId, session: SessionId) {
        let mut entries = self.entries.lock();
        if entries.get(framework).is_some_and(|entry| entry.holder == Holder::Session(session)) {
            entries.remove(framework);
            self.store.remember(framework.clone(), Memo::Lease(None));
        }
    }

    /// The session has ended through no wish of the framework's.
    pub(crate) fn interrupt(&self, framework: &FrameworkId, session: SessionId) {
        if let Some(entry) =
            self.entries.lock().get_mut(framework).filter(|e| e.holder == Holder::Session(session))
        {
            entry.holder = Holder::Awaited(Instant::now());
        }
    }

    pub(crate) fn waive_grace(&self, framework: &FrameworkId) {
        if let Some(entry) = self.entries.lock().get_mut(framework) {
            entry.has_left = matches!(entry.holder, Holder::Awaited(_));
        }
    }

    /// Whether the gate has cut the framework off and expects it back.
    pub(crate) fn is_awaited(&self, framework: &FrameworkId) -> bool {
        self.entries.lock().get(framework).is_some_and(|entry| matches!(entry.holder, Holder::Awaited(_)))
    }

    /// Time in which a framework could not have come back does not count against it.
    pub(crate) fn restart_grace(&self, framework: Option<&FrameworkId>) {
        let restart = |entry: &mut Entry| {
            if let Holder::Awaited(since) = &mut entry.holder {
                *since = Instant::now();
            }
        };
        let mut entries = self.entries.lock();
        match framework {
            Some(framework) => entries.get_mut(framework).into_iter().for_each(restart),
            None => entries.values_mut().for_each(restart),
        }
    }

    /// Drops the leases that have lapsed, and returns the frameworks that are due for removal.
    pub(super) fn review(&self, snapshot: &Snapshot, asked: Instant) -> Vec<FrameworkId> {
        let (grace, mut overdue) = (self.config.lock().grace, Vec::new());
        self.entries.lock().retain(|framework, Entry { lease, holder, elsewhere, has_left }| {
            let Holder::Awaited(since) = holder else { return true };
            let Some(away) = asked.checked_duration_since(*since) else { return true };
            let stands = match snapshot.frameworks.get(framework) {
                None => !snapshot.recovering.is_empty(),
                Some(_) if !lease.is_raised() => away < grace,
                // The master would wait for it for good, so the gate does too.
                Some(state) if state.recovered => true,
                // It has subscribed without the gate since.
                Some(state) if state.info.failover_timeout != lease.timeout => false,
                Some(state) if state.connected => {
                    *since = asked;
                    asked - *elsewhere.get_or_insert(asked) < HALF_OPEN.min(grace)
                }
                Some(_) => {
                    if (*has_left || away >= grace) && away.as_secs_f64() >= lease.own_timeout {
                        overdue.push(framework.clone());
                    }
                    true
                }
            };
            if !stands {
                self.store.remember(framework.clone(), Memo::Lease(None));
            }
            stands
        });
        overdue
    }

    /// Whether a framework that was found overdue has shown no sign of life since.
    pub(super) fn is_still_away(&self, framework: &FrameworkId, asked: Instant) -> bool {
        let entries = self.entries.lock();
        entries
            .get(framework)
            .is_some_and(|entry| matches!(entry.holder, Holder::Awaited(since) if since < asked))
    }
}
