//! Runs the engine: owns its lock and its timers, gives it inputs, and carries out its effects.

mod absent_agents;
mod accounts;
mod broadcasts;
mod calls_ready;
mod commands;
mod failover;
mod fuse;
mod hidden;
mod orders;
mod outbox;
mod overrides;
mod persist;
mod poll_schedule;
mod session;
mod snapshot_reader;
mod snapshots;

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::task::yield_now;
use tokio::time::timeout_at;

pub(crate) use absent_agents::REREGISTER_TIMEOUT;
pub(crate) use failover::{Awaited, Failover};
pub(crate) use outbox::{Ending, Item, SessionChannels};
pub(crate) use session::SessionHandle;

use crate::election::Leadership;
use crate::engine::{Effect, Engine, Input, Inspector, Reply, SessionId};
use crate::fault::LastFault;
use crate::master::Master;
use crate::model::{FrameworkId, StateRecord};
use crate::observe::Observers;
use crate::policy::{FailoverConfig, Policy};
use crate::recording::Recorder;
use crate::store::Store;
use crate::usage::{Event, UsageStore};
use fuse::Fused;
use snapshots::LastPoll;

/// The timer runs at least this often, so that a longer gap shows that the process was frozen.
const PULSE: Duration = Duration::from_millis(500);
const FREEZE: Duration = Duration::from_secs(2);
/// How long the engine's pending work may keep a call waiting.
const WORK_SLICE: Duration = Duration::from_micros(200);

pub(crate) struct Gate {
    core: Mutex<Core>,
    /// Taken before `core`, if both are.
    timetable: Mutex<overrides::Timetable>,
    failover: Failover,
    observers: Arc<Observers>,
    master: Arc<Master>,
    store: Arc<Store>,
    usage: Arc<UsageStore>,
    accounts: accounts::Accounts,
    undated: Mutex<persist::Undated>,
    /// The keys of the operators' orders that are in ZooKeeper.
    shared_orders: Mutex<BTreeSet<u64>>,
    started: Instant,
    leadership: Option<Arc<Leadership>>,
    fault: Arc<LastFault>,
    timer_moved: Notify,
    work_pending: Notify,
    snapshot_wanted: Notify,
    poll_schedule: Mutex<poll_schedule::PollSchedule>,
    hidden: hidden::Hidden,
    broadcasts: broadcasts::Broadcasts,
    /// `None` until the master has first been asked for a snapshot, whatever came of it.
    last_poll: watch::Sender<Option<LastPoll>>,
}

pub(crate) struct GateDeps {
    pub master: Arc<Master>,
    pub store: Arc<Store>,
    pub usage: Arc<UsageStore>,
    pub recorder: Arc<Recorder>,
    pub fault: Arc<LastFault>,
    /// `None` without an election.
    pub leadership: Option<Arc<Leadership>>,
}

/// What is under the lock.
struct Core {
    engine: Engine,
    channels: HashMap<SessionId, Arc<SessionChannels>>,
    timer_due: Instant,
}

/// What `/readyz` says.
pub(crate) struct Health {
    pub obstacle: Option<String>,
    pub warnings: Vec<String>,
}

/// A successor might be active, so nothing may reach the master in a framework's name.
#[derive(Debug, thiserror::Error)]
#[error("this gate is no longer the active one")]
pub(crate) struct Deposed;

impl Gate {
    pub(crate) fn new(policy: Policy, failover: FailoverConfig, deps: GateDeps) -> Self {
        let (GateDeps { master, store, usage, recorder, fault, leadership }, now) = (deps, Instant::now());
        let (timetable, policy) = overrides::Timetable::new(&policy);
        let engine = Engine::new(policy, now);
        let core = Core { engine, channels: HashMap::new(), timer_due: now + PULSE };
        Self {
            core: core.into(),
            timetable: timetable.into(),
            failover: Failover::new(failover, store.clone()),
            observers: Observers::new(store.clone(), recorder).into(),
            master,
            store,
            usage,
            accounts: accounts::Accounts::default(),
            undated: Mutex::default(),
            shared_orders: Mutex::default(),
            started: now,
            leadership,
            fault,
            timer_moved: Notify::new(),
            work_pending: Notify::new(),
            snapshot_wanted: Notify::new(),
            poll_schedule: Mutex::default(),
            hidden: hidden::Hidden::default(),
            broadcasts: broadcasts::Broadcasts::default(),
            last_poll: watch::Sender::new(None),
        }
    }

    pub(crate) async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.keep_time() => never,
            never = self.keep_working() => never,
            never = self.keep_timetable() => never,
            never = self.follow_cluster() => never,
            never = self.observers.run(&self.master) => never,
        }
    }

    /// The master's first answer says what time it is.
    async fn follow_cluster(&self) -> Infallible {
        self.master.leader().await;
        self.restore_dated();
        tokio::select! {
            never = self.keep_accounts() => never,
            never = self.poll_snapshots() => never,
        }
    }

    pub(crate) fn master(&self) -> &Arc<Master> {
        &self.master
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub(crate) fn failover(&self) -> &Failover {
        &self.failover
    }

    pub(crate) fn observers(&self) -> &Observers {
        &self.observers
    }

    /// Reads the engine, and then lets a waiting call go first.
    pub(crate) fn inspect<T>(&self, look: impl FnOnce(Inspector<'_>) -> T) -> T {
        let core = self.core.lock();
        let seen = look(core.engine.inspect());
        MutexGuard::unlock_fair(core);
        seen
    }

    /// Whether the gate has just been frozen, or has had to turn connections away.
    pub(crate) fn had_fault(&self) -> bool {
        // After a freeze, the timer may not have had its turn yet.
        self.handle(Input::Timeout);
        self.fault.is_recent()
    }

    pub(crate) fn health(&self) -> Health {
        let (no_usage, has_limits) = (self.usage_trouble(), self.inspect(|engine| engine.has_limits()));
        let obstacle = self.master.status().obstacle().or(no_usage.clone().filter(|_| has_limits));
        let no_usage = no_usage.filter(|_| obstacle.is_none());
        let unmirrored = self.leadership.as_ref().and_then(|leadership| leadership.mirror.trouble());
        Health {
            obstacle,
            warnings: no_usage
                .into_iter()
                .chain(self.store.trouble())
                .chain(self.usage.trouble())
                .chain(self.observers.recorder.trouble())
                .chain(unmirrored)
                .chain(self.hidden.warnings())
                .collect(),
        }
    }

    pub(crate) fn may_act(&self) -> bool {
        self.leadership.as_ref().is_none_or(|leadership| leadership.is_held())
    }

    pub(crate) fn ensure_active(&self) -> Result<(), Deposed> {
        self.may_act().then_some(()).ok_or(Deposed)
    }

    pub(crate) fn is_elected(&self) -> bool {
        self.leadership.is_some()
    }

    /// Whether the framework last subscribed at another gate of the election than `standby`, or than this one.
    pub(crate) fn has_moved(&self, framework: &FrameworkId, standby: Option<&str>) -> bool {
        let Some(leadership) = &self.leadership else { return false };
        leadership
            .mirror
            .served_by(framework)
            .is_some_and(|gate| gate != standby.unwrap_or(&leadership.address))
    }

    fn handle(&self, input: Input) -> Reply {
        self.with_core(|core, now| core.engine.handle(now, input))
    }

    /// For an input together with what must happen under the same lock. Its effects reach the outboxes
    /// before the lock is released, so that each framework sees them in the order in which they were decided.
    fn with_core<T>(&self, input: impl FnOnce(&mut Core, Instant) -> T) -> T {
        let mut core = Fused::lock(&self.core);
        let now = Instant::now();
        if now > core.timer_due + FREEZE {
            self.fault.note();
            self.note_lost_sight();
            let frozen_since = core.timer_due;
            core.engine.handle(now, Input::Thawed(frozen_since));
        }
        let had_work = core.engine.has_pending_work();
        let result = input(&mut core, now);
        if core.engine.has_pending_work() && !had_work {
            self.work_pending.notify_one();
        }
        self.observers.metrics.engine_inputs.inc();
        self.observers.metrics.engine_seconds.inc_by(now.elapsed().as_secs_f64());
        self.carry_out(core);
        result
    }

    fn carry_out(&self, mut core: Fused<'_, Core>) {
        let mut decisions = Vec::new();
        while let Some(effect) = core.engine.poll_effect() {
            let push = |session, item| {
                if let Some(channels) = core.channels.get(&session) {
                    channels.events.push(item);
                }
            };
            match effect {
                Effect::Show(session, views) => push(session, Item::Offers(views)),
                Effect::ShowTrial(session, offer) => push(session, Item::Trial(offer)),
                Effect::TaskStaging(session, task, agent) => push(session, Item::TaskStaging(task, agent)),
                Effect::Rescind(session, offer) => push(session, Item::Rescind(offer)),
                Effect::TaskFailed(session, failure) => push(session, Item::TaskFailed(failure)),
                Effect::OperationFailed(session, id, message) => {
                    push(session, Item::OperationFailed(id, message))
                }
                Effect::CallReady(session) => {
                    if let Some(channels) = core.channels.get(&session) {
                        channels.calls_ready.set();
                    }
                }
                Effect::SnapshotWanted(wanted) => self.want_snapshot(wanted),
                Effect::Steered { cost } => {
                    self.observers.metrics.steering_runs.inc();
                    self.observers.metrics.steering_cost.inc_by(cost);
                }
                Effect::Persist(_, StateRecord::Checkpoint(Some(checkpoint))) => {
                    self.seal(Arc::unwrap_or_clone(checkpoint))
                }
                Effect::Persist(framework, record) => self.persist(framework, record),
                Effect::AccountOpened(account, time) => self.note_event(Event::AccountOpened(account, time)),
                Effect::Marked(mark) => self.observers.recorder.note(mark, core.engine.inspect().time()),
                Effect::Used(posting) => self.post(*posting),
                Effect::Departed(id, departure, time) => {
                    self.note_event(Event::Departed(id, departure, time))
                }
                Effect::Held(time) => self.observers.metrics.holds.observe(time.as_secs_f64()),
                Effect::Decided(decision) => decisions.push(decision),
            }
        }
        if core.engine.poll_timeout().is_some_and(|timeout| timeout < core.timer_due) {
            self.timer_moved.notify_one();
        }
        drop(core);
        for decision in &decisions {
            self.observers.note_decision(decision);
        }
    }

    /// Completes when the engine has taken in the last snapshot or policy. Calls go on meanwhile.
    async fn finish_pending_work(&self) {
        while self.work_a_little() {
            yield_now().await;
        }
    }

    /// Returns whether there is more. It is not counted as an input, since it is no event's doing.
    fn work_a_little(&self) -> bool {
        let (mut core, started) = (Fused::lock(&self.core), Instant::now());
        while core.engine.has_pending_work() && started.elapsed() < WORK_SLICE {
            core.engine.handle(started, Input::Work);
        }
        let has_more = core.engine.has_pending_work();
        self.carry_out(core);
        has_more
    }

    async fn keep_working(&self) -> Infallible {
        loop {
            self.work_pending.notified().await;
            self.finish_pending_work().await;
        }
    }

    async fn keep_time(&self) -> Infallible {
        loop {
            let due = self.with_core(|core, now| {
                core.engine.handle(now, Input::Timeout);
                core.timer_due = core.engine.poll_timeout().map_or(now + PULSE, |due| due.min(now + PULSE));
                core.timer_due
            });
            _ = timeout_at(due.into(), self.timer_moved.notified()).await;
        }
    }
}
