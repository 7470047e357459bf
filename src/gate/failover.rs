//! Frameworks whose `failover_timeout` the gate answers for.
//!
//! The master has been told a long timeout, so that it kills nothing when the gate goes away. The gate
//! removes a framework sooner only on evidence that it could have come back and did not.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::config::FailoverConfig;
use crate::engine::SessionId;
use crate::model::{FrameworkId, Lease, Snapshot, StateRecord, Way};
use crate::storage::state::Store;

/// A framework that stays connected for longer is at another gate, not on a dead connection.
const HALF_OPEN: Duration = Duration::from_secs(35);

pub(crate) struct Failover {
    config: Mutex<FailoverConfig>,
    entries: Mutex<HashMap<FrameworkId, Entry>>,
    store: Arc<Store>,
}

struct Entry {
    lease: Lease,
    holder: Holder,
}

enum Holder {
    Session(SessionId),
    Awaited(Absence),
}

struct Absence {
    since: Instant,
    evidence: Evidence,
    /// Since when the master has had it connected, with no session here.
    elsewhere: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Evidence {
    /// Anything may be keeping it out.
    None,
    /// It could have come back at any time since.
    OpenSince(Instant),
    /// Its process was found dead, so that only its own timeout counts.
    GoneSince(Instant),
}

/// A framework that the gate expects back.
pub(crate) struct Awaited {
    pub framework: FrameworkId,
    pub since: Instant,
    /// `None` while it is left to the master's timeout.
    pub removal: Option<Instant>,
}

impl Failover {
    pub(super) fn new(config: FailoverConfig, store: Arc<Store>) -> Self {
        Self { config: config.into(), entries: Mutex::default(), store }
    }

    pub(super) fn restore(&self, framework: &FrameworkId, lease: Lease, now: Instant) {
        self.entries.lock().entry(framework.clone()).or_insert(Entry { lease, holder: Holder::awaited(now) });
    }

    pub(crate) fn configure(&self, config: FailoverConfig) {
        *self.config.lock() = config;
    }

    pub(crate) fn lease_for(&self, own_timeout: f64) -> Lease {
        Lease::new(own_timeout, self.config.lock().floor.as_secs_f64())
    }

    /// A framework has subscribed, which shows that its way is open to the others that came by it.
    pub(crate) fn hold(&self, framework: &FrameworkId, session: SessionId, lease: Lease, now: Instant) {
        let mut entries = self.entries.lock();
        let old = entries.insert(framework.clone(), Entry { lease, holder: Holder::Session(session) });
        if old.is_none_or(|old| old.lease != lease) {
            self.store.persist(framework.clone(), StateRecord::Lease(Some(lease)));
        }
        for absence in absences_by(&mut entries, |way| Some(way) == lease.way) {
            absence.note_open(now);
        }
    }

    /// The framework has changed its own timeout.
    pub(crate) fn update(&self, framework: &FrameworkId, lease: Lease) {
        if let Some(entry) = self.entries.lock().get_mut(framework) {
            entry.lease = Lease { way: entry.lease.way, ..lease };
            self.store.persist(framework.clone(), StateRecord::Lease(Some(entry.lease)));
        }
    }

    /// The master has the framework's own timeout again, or is done with the framework.
    pub(crate) fn release(&self, framework: &FrameworkId, session: SessionId) {
        let mut entries = self.entries.lock();
        if entries.get(framework).is_some_and(|entry| entry.holder.is(session)) {
            entries.remove(framework);
            self.store.persist(framework.clone(), StateRecord::Lease(None));
        }
    }

    /// The session has ended, and perhaps through no wish of the framework's.
    pub(crate) fn interrupt(&self, framework: &FrameworkId, session: SessionId, now: Instant) {
        if let Some(entry) = self.entries.lock().get_mut(framework).filter(|entry| entry.holder.is(session)) {
            entry.holder = Holder::awaited(now);
        }
    }

    /// Its close has reached this gate, so it knows that it is out, and knows the way back.
    pub(crate) fn note_hang_up(&self, framework: &FrameworkId, now: Instant) {
        self.with_absence(framework, |absence| absence.note_open(now));
    }

    pub(crate) fn note_death(&self, framework: &FrameworkId, now: Instant) {
        self.with_absence(framework, |absence| absence.evidence = Evidence::GoneSince(now));
    }

    /// It is alive, and not yet able to subscribe.
    pub(crate) fn note_kept_out(&self, framework: &FrameworkId) {
        self.with_absence(framework, |absence| absence.evidence = Evidence::None);
    }

    /// A client was refused or not understood, and may have been any framework of its host.
    pub(crate) fn note_turned_away(&self, host: IpAddr) {
        for absence in absences_by(&mut self.entries.lock(), |way| way.host == host) {
            absence.evidence = Evidence::None;
        }
    }

    pub(crate) fn is_awaited(&self, framework: &FrameworkId) -> bool {
        self.with_absence(framework, |_| ()).is_some()
    }

    pub(crate) fn awaited(&self) -> Vec<Awaited> {
        let grace = self.config.lock().grace;
        let awaited = |(framework, Entry { lease, holder }): (&FrameworkId, &Entry)| {
            let Holder::Awaited(absence) = holder else { return None };
            let removal = absence.removal(*lease, grace);
            Some(Awaited { framework: framework.clone(), since: absence.since, removal })
        };
        self.entries.lock().iter().filter_map(awaited).collect()
    }

    /// Drops the leases that have lapsed, and returns the frameworks that are due for removal. The gate
    /// and the master have been able to serve a SUBSCRIBE since `serving`, and earlier time does not count.
    pub(super) fn review(&self, snapshot: &Snapshot, asked: Instant, serving: Instant) -> Vec<FrameworkId> {
        let grace = self.config.lock().grace;
        let mut overdue = Vec::new();
        self.entries.lock().retain(|framework, Entry { lease, holder }| {
            let Holder::Awaited(absence) = holder else { return true };
            if asked < absence.since {
                return true;
            }
            absence.count_from(serving);
            let stands = match snapshot.frameworks.get(framework) {
                None => !snapshot.recovering.is_empty(),
                Some(_) if !lease.is_raised() => asked < absence.since.max(serving) + grace,
                // The master would wait for it for good, so the gate does too.
                Some(state) if state.recovered => {
                    absence.evidence = Evidence::None;
                    true
                }
                // It has subscribed without the gate since.
                Some(state) if state.info.failover_timeout != lease.timeout => false,
                Some(state) if state.connected => {
                    absence.count_from(asked);
                    asked < *absence.elsewhere.get_or_insert(asked) + HALF_OPEN.min(grace)
                }
                Some(_) => {
                    if absence.removal(*lease, grace).is_some_and(|due| due <= asked) {
                        overdue.push(framework.clone());
                    }
                    true
                }
            };
            if !stands {
                self.store.persist(framework.clone(), StateRecord::Lease(None));
            }
            stands
        });
        overdue
    }

    /// Whether a framework that was found overdue has shown no sign of life since.
    pub(super) fn is_still_away(&self, framework: &FrameworkId, asked: Instant) -> bool {
        let is_away = |absence: &mut Absence| match absence.evidence {
            Evidence::None => false,
            Evidence::OpenSince(since) | Evidence::GoneSince(since) => since <= asked,
        };
        self.with_absence(framework, is_away) == Some(true)
    }

    fn with_absence<T>(&self, framework: &FrameworkId, look: impl FnOnce(&mut Absence) -> T) -> Option<T> {
        self.entries.lock().get_mut(framework)?.holder.absence().map(look)
    }
}

fn absences_by(
    entries: &mut HashMap<FrameworkId, Entry>,
    is_wanted: impl Fn(Way) -> bool,
) -> impl Iterator<Item = &mut Absence> {
    let wanted = entries.values_mut().filter(move |entry| entry.lease.way.is_some_and(&is_wanted));
    wanted.filter_map(|entry| entry.holder.absence())
}

impl Holder {
    fn awaited(since: Instant) -> Self {
        Self::Awaited(Absence { since, evidence: Evidence::None, elsewhere: None })
    }

    fn is(&self, session: SessionId) -> bool {
        matches!(self, Self::Session(holder) if *holder == session)
    }

    fn absence(&mut self) -> Option<&mut Absence> {
        match self {
            Self::Session(_) => None,
            Self::Awaited(absence) => Some(absence),
        }
    }
}

impl Absence {
    fn note_open(&mut self, now: Instant) {
        if self.evidence == Evidence::None {
            self.evidence = Evidence::OpenSince(now);
        }
    }

    fn count_from(&mut self, start: Instant) {
        if let Evidence::OpenSince(since) | Evidence::GoneSince(since) = &mut self.evidence {
            *since = start.max(*since);
        }
    }

    fn removal(&self, lease: Lease, grace: Duration) -> Option<Instant> {
        if !lease.is_raised() {
            return None;
        }
        let own = Duration::try_from_secs_f64(lease.own_timeout.max(0.0)).ok()?;
        match self.evidence {
            Evidence::None => None,
            Evidence::OpenSince(since) => since.checked_add(own.max(grace)),
            Evidence::GoneSince(since) => since.checked_add(own),
        }
    }
}
