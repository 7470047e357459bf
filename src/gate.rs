//! Runs the engine: owns its lock and its timers, and carries out its effects.

mod absent_agents;
mod arrivals;
mod bell;
mod commands;
mod directory;
mod failover;
mod fuse;
mod journal;
mod memory;
mod meters;
mod monitor;
mod orders;
mod outbox;
mod poll;
mod reader;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::task::yield_now;
use tokio::time::timeout_at;

pub(crate) use arrivals::{Attempt, Pending, Stage, Timeline};
pub(crate) use directory::Directory;
pub(crate) use failover::{Awaited, Failover};
pub(crate) use outbox::{Ending, Item, Outbox};

use crate::election::Seat;
use crate::engine::{Decision, Effect, Engine, SessionId};
use crate::master::Master;
use crate::model::{FrameworkId, Memo, Registration};
use crate::policy::{FailoverConfig, Policy};
use crate::repeats::LastFault;
use crate::store::Store;
use arrivals::Arrivals;
use bell::Bell;
use commands::Commands;
use fuse::Fused;
use journal::Journal;
use meters::Meters;
use monitor::Monitor;
use poll::Polled;

/// The timer runs at least this often, so that a longer gap shows that the process was frozen.
const PULSE: Duration = Duration::from_millis(500);
/// How long chores may keep a call waiting.
const SLICE: Duration = Duration::from_micros(200);
const FREEZE: Duration = Duration::from_secs(2);

pub(crate) struct Gate {
    pub master: Arc<Master>,
    pub failover: Failover,
    pub store: Arc<Store>,
    pub arrivals: Arc<Arrivals>,
    pub commands: Arc<Commands>,
    pub journal: Journal,
    pub meters: Meters,
    pub monitor: Monitor,
    directory: Arc<Mutex<Arc<Directory>>>,
    seat: Option<Arc<Seat>>,
    fault: Arc<LastFault>,
    core: Mutex<Core>,
    timer: Notify,
    chores: Notify,
    snapshot_wanted: Notify,
    /// `None` until the master has first been asked for a snapshot, whatever came of it.
    last_poll: watch::Sender<Option<Polled>>,
}

/// What a gate is given to work with.
pub(crate) struct Surroundings {
    pub master: Arc<Master>,
    pub store: Arc<Store>,
    pub fault: Arc<LastFault>,
    /// `None` without an election.
    pub seat: Option<Arc<Seat>>,
}

/// Where the effects of one session go.
#[derive(Default)]
pub(crate) struct Outlet {
    pub events: Outbox,
    /// Rings when the gate has calls to make in the session's name.
    pub own_calls: Bell,
}

struct Core {
    engine: Engine,
    outlets: HashMap<SessionId, Arc<Outlet>>,
    /// When the timer is due.
    armed: Instant,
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
        Surroundings { master, store, fault, seat }: Surroundings,
    ) -> Self {
        let now = Instant::now();
        let core = Core {
            engine: Engine::new(policy, now),
            outlets: HashMap::new(),
            armed: now + PULSE,
            polled: Err("usage has not been loaded yet".into()),
        };
        Self {
            master,
            failover: Failover::new(failover, store.clone()),
            arrivals: Arc::default(),
            commands: Commands::new(store.clone()).into(),
            meters: Meters::default(),
            monitor: Monitor::default(),
            directory: Arc::default(),
            seat,
            fault,
            store,
            core: core.into(),
            journal: Journal::default(),
            timer: Notify::new(),
            chores: Notify::new(),
            snapshot_wanted: Notify::new(),
            last_poll: watch::Sender::new(None),
        }
    }

    pub(crate) async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.keep_time() => never,
            never = self.do_chores() => never,
            never = self.keep_records() => never,
            never = self.measure_agents() => never,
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
            self.seat
                .iter()
                .for_each(|seat| self.remember(id.clone(), Memo::Served(Some(seat.address.clone()))));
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
        self.with(|engine| engine.set_policy(policy));
    }

    /// Whether the gate has just been frozen, or has had to turn connections away.
    pub(crate) fn had_fault(&self) -> bool {
        self.with_core(|_| self.fault.is_recent())
    }

    /// Completes when the gate knows all that it is going to about who is connected.
    pub(crate) async fn settled(&self) {
        _ = self.last_poll.subscribe().wait_for(Option::is_some).await;
    }

    pub(crate) fn health(&self) -> Health {
        let (no_usage, has_limits) =
            self.with_core(|core| (core.polled.clone().err(), core.engine.has_limits()));
        let obstacle = self.master.leadership().obstacle().or(no_usage.clone().filter(|_| has_limits));
        let no_usage = no_usage.filter(|_| obstacle.is_none());
        let unmirrored = self.seat.as_ref().and_then(|seat| seat.mirror.trouble());
        Health {
            obstacle,
            warnings: no_usage.into_iter().chain(self.store.trouble()).chain(unmirrored).collect(),
        }
    }

    /// False once a successor might be active. Nothing may then reach the master in a framework's name.
    pub(crate) fn may_act(&self) -> bool {
        self.seat.as_ref().is_none_or(|seat| seat.is_held())
    }

    pub(crate) fn ensure_active(&self) -> Result<(), &'static str> {
        self.may_act().then_some(()).ok_or("this gate is no longer the active one")
    }

    pub(crate) fn is_elected(&self) -> bool {
        self.seat.is_some()
    }

    pub(crate) fn directory(&self) -> Arc<Directory> {
        self.directory.lock().clone()
    }

    /// Reads the engine from a thread that may block, and then lets a waiting call go first.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&Engine) -> T) -> T {
        let core = self.core.lock();
        let seen = look(&core.engine);
        MutexGuard::unlock_fair(core);
        seen
    }

    fn decided(&self, decision: &Decision) {
        let labels = [("reason", decision.reason.as_str()), ("mode", decision.mode.as_str())];
        self.meters.interventions.get_or_create(&labels).inc();
        self.journal.write(decision);
    }

    fn with_core<T>(&self, input: impl FnOnce(&mut Core) -> T) -> T {
        let mut core = Fused::lock(&self.core);
        let now = Instant::now();
        if now > core.armed + FREEZE {
            self.fault.note();
        }
        core.engine.advance(now);
        let had_chores = core.engine.has_chores();
        let result = input(&mut core);
        if core.engine.has_chores() && !had_chores {
            self.chores.notify_one();
        }
        self.meters.engine_inputs.inc();
        self.meters.engine_seconds.inc_by(now.elapsed().as_secs_f64());
        self.carry_out(core);
        result
    }

    fn carry_out(&self, mut core: Fused<'_, Core>) {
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
                    core.outlets.get(&session).inspect(|outlet| outlet.own_calls.ring());
                    continue;
                }
                Effect::SnapshotWanted => {
                    self.snapshot_wanted.notify_one();
                    continue;
                }
                Effect::Remember(framework, memo) => {
                    self.remember(framework, memo);
                    continue;
                }
                Effect::Held(time) => {
                    self.meters.holds.observe(time.as_secs_f64());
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
        decisions.iter().for_each(|decision| self.decided(decision));
    }

    /// Completes when the engine has taken in the last snapshot or policy. Calls go on meanwhile.
    async fn finish_chores(&self) {
        while self.work_a_little() {
            yield_now().await;
        }
    }

    /// Not counted as an input, since it is no event's doing.
    fn work_a_little(&self) -> bool {
        let (mut core, until) = (Fused::lock(&self.core), Instant::now() + SLICE);
        while core.engine.work() && Instant::now() < until {}
        let has_more = core.engine.has_chores();
        self.carry_out(core);
        has_more
    }

    async fn do_chores(&self) -> Infallible {
        loop {
            self.chores.notified().await;
            self.finish_chores().await;
        }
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
