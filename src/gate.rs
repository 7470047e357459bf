//! Runs the engine: owns its lock and its timers, and carries out its effects.

mod journal;
mod leases;
mod outbox;
mod poll;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout_at;
use tokio_util::sync::CancellationToken;

pub(crate) use leases::Leases;
pub(crate) use outbox::{Ending, Item, Outbox};

use crate::engine::{Effect, Engine, SessionId};
use crate::master::Master;
use crate::model::{FrameworkId, Memo, Registration};
use crate::policy::{FailoverConfig, Policy};
use crate::repeats::LastFault;
use crate::store::Store;
use journal::Journal;

/// The timer runs at least this often, so that a longer gap shows that the process was frozen.
const PULSE: Duration = Duration::from_millis(500);
const FREEZE: Duration = Duration::from_secs(2);

pub(crate) struct Gate {
    pub master: Master,
    pub leases: Leases,
    pub store: Arc<Store>,
    fault: Arc<LastFault>,
    core: Mutex<Core>,
    journal: Journal,
    timer: Notify,
    snapshot_wanted: Notify,
    /// Cancelled once the master has first been asked for a snapshot, whatever came of it.
    first_poll: CancellationToken,
}

/// Where the effects of one session go.
#[derive(Default)]
pub(crate) struct Outlet {
    pub events: Outbox,
    pub call_ready: Notify,
}

struct Core {
    engine: Engine,
    outlets: HashMap<SessionId, Arc<Outlet>>,
    /// When the timer is due.
    armed: Instant,
    has_limits: bool,
    /// Whether the last snapshot came, or why not.
    polled: Result<(), String>,
}

/// What `/readyz` says.
pub(crate) struct Health {
    pub obstacle: Option<String>,
    pub warnings: Vec<String>,
}

impl Gate {
    pub(crate) fn new(
        policy: Policy,
        failover: FailoverConfig,
        master: Master,
        store: Store,
        fault: Arc<LastFault>,
    ) -> Self {
        let (now, store) = (Instant::now(), Arc::new(store));
        let core = Core {
            has_limits: policy.has_limits(),
            engine: Engine::new(policy, now),
            outlets: HashMap::new(),
            armed: now + PULSE,
            polled: Err("usage has not been loaded yet".into()),
        };
        Self {
            master,
            leases: Leases::new(failover, store.clone()),
            fault,
            store,
            core: core.into(),
            journal: Journal::default(),
            timer: Notify::new(),
            snapshot_wanted: Notify::new(),
            first_poll: CancellationToken::new(),
        }
    }

    /// Takes in what an earlier run remembered.
    pub(crate) fn recall(&self, memos: &[(FrameworkId, Memo)]) {
        for (framework, memo) in memos {
            self.with(|engine| engine.recall(framework, memo));
            if let Memo::Lease(Some(lease)) = memo {
                self.leases.recall(framework, *lease);
            }
        }
    }

    pub(crate) async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.keep_time() => never,
            never = self.master.follow_leader() => never,
            never = self.poll_snapshots() => never,
        }
    }

    /// Gives the engine an input. Its effects reach the outboxes before the lock is released, so
    /// that each framework sees them in the order in which they were decided.
    pub(crate) fn with<T>(&self, input: impl FnOnce(&mut Engine) -> T) -> T {
        self.with_core(|core| input(&mut core.engine))
    }

    pub(crate) fn open(&self, id: FrameworkId, registration: Registration, outlet: Arc<Outlet>) -> SessionId {
        self.with_core(|core| {
            let session = core.engine.subscribed(id, registration);
            core.outlets.insert(session, outlet);
            session
        })
    }

    pub(crate) fn close(&self, session: SessionId) {
        self.with_core(|core| {
            core.outlets.remove(&session);
            core.engine.closed(session);
        });
    }

    pub(crate) fn set_policy(&self, policy: Policy) {
        self.with_core(|core| {
            core.has_limits = policy.has_limits();
            core.engine.set_policy(policy);
        });
    }

    /// Whether the gate has just been frozen, or has had to turn connections away.
    pub(crate) fn had_fault(&self) -> bool {
        self.with_core(|_| self.fault.is_recent())
    }

    /// Completes when the gate knows all that it is going to about who is connected.
    pub(crate) async fn settled(&self) {
        self.first_poll.cancelled().await;
    }

    pub(crate) fn health(&self) -> Health {
        let leadership = self.master.leadership();
        let core = self.core.lock();
        let no_usage = core.polled.clone().err();
        let obstacle = match leadership.current() {
            None => Some(format!(
                "no leading master: {}",
                leadership.trouble.as_deref().unwrap_or("still asking")
            )),
            Some(_) => no_usage.clone().filter(|_| core.has_limits),
        };
        let no_usage = no_usage.filter(|_| obstacle.is_none());
        Health { obstacle, warnings: no_usage.into_iter().chain(self.store.trouble()).collect() }
    }

    fn with_core<T>(&self, input: impl FnOnce(&mut Core) -> T) -> T {
        let mut core = self.core.lock();
        let now = Instant::now();
        if now > core.armed + FREEZE {
            self.fault.note();
        }
        core.engine.advance(now);
        let result = input(&mut core);

        let mut decisions = Vec::new();
        while let Some(effect) = core.engine.poll_effect() {
            let (session, item) = match effect {
                Effect::Show(session, views) => (session, Item::Offers(views)),
                Effect::Rescind(session, offer) => (session, Item::Rescind(offer)),
                Effect::TaskFailed(session, failure) => (session, Item::TaskFailed(failure)),
                Effect::OperationFailed(session, id, message) => {
                    (session, Item::OperationFailed(id, message))
                }
                Effect::CallReady(session) => {
                    core.outlets.get(&session).inspect(|outlet| outlet.call_ready.notify_one());
                    continue;
                }
                Effect::SnapshotWanted => {
                    self.snapshot_wanted.notify_one();
                    continue;
                }
                Effect::Remember(framework, memo) => {
                    self.store.remember(framework, memo);
                    continue;
                }
                Effect::Decided(decision) => {
                    decisions.push(decision);
                    continue;
                }
            };
            if let Some(outlet) = core.outlets.get(&session) {
                outlet.events.push(item);
            }
        }
        if core.engine.next_deadline().is_some_and(|deadline| deadline < core.armed) {
            self.timer.notify_one();
        }
        drop(core);
        decisions.into_iter().for_each(|decision| self.journal.write(decision));
        result
    }

    async fn keep_time(&self) -> Infallible {
        loop {
            let due = self.with_core(|core| {
                let pulse = Instant::now() + PULSE;
                core.armed = core.engine.next_deadline().map_or(pulse, |deadline| deadline.min(pulse));
                core.armed
            });
            _ = timeout_at(due.into(), self.timer.notified()).await;
        }
    }
}
