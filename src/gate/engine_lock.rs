//! The engine behind its one lock. It keeps the engine's timers, and carries out its effects.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, mpsc};
use tokio::task::yield_now;
use tokio::time::timeout_at;

use super::books::Books;
use super::fuse::Fused;
use super::observe::Observers;
use super::outbox::{Item, SessionChannels};
use super::poll_schedule::PollWishes;
use super::records::Records;
use crate::engine::{Effect, Engine, Input, Inspector, Question, SessionId, Teardown};
use crate::model::StateRecord;
use crate::policy::Policy;
use crate::storage::usage::Event;
use crate::util::fault::LastFault;

/// The timer runs at least this often, so that a longer gap shows that the process was frozen.
pub(super) const PULSE: Duration = Duration::from_millis(500);
const FREEZE: Duration = Duration::from_secs(2);
/// How long the engine's pending work may keep a call waiting.
const WORK_SLICE: Duration = Duration::from_micros(200);

pub(super) struct EngineLock {
    core: Mutex<Core>,
    timer_moved: Notify,
    work_pending: Notify,
    fault: Arc<LastFault>,
    // Where effects go.
    records: Arc<Records>,
    books: Arc<Books>,
    wishes: Arc<PollWishes>,
    observers: Arc<Observers>,
    teardowns: mpsc::Sender<Teardown>,
}

/// What is under the lock.
pub(super) struct Core {
    pub engine: Engine,
    pub channels: HashMap<SessionId, Arc<SessionChannels>>,
    timer_due: Instant,
}

impl EngineLock {
    pub(super) fn new(
        policy: Policy,
        fault: Arc<LastFault>,
        records: Arc<Records>,
        books: Arc<Books>,
        wishes: Arc<PollWishes>,
        observers: Arc<Observers>,
        teardowns: mpsc::Sender<Teardown>,
    ) -> Self {
        let now = Instant::now();
        let core =
            Core { engine: Engine::new(policy, now), channels: HashMap::new(), timer_due: now + PULSE };
        Self {
            core: core.into(),
            timer_moved: Notify::new(),
            work_pending: Notify::new(),
            fault,
            records,
            books,
            wishes,
            observers,
            teardowns,
        }
    }

    /// Reads the engine, and then lets a waiting call go first.
    pub(super) fn inspect<T>(&self, look: impl FnOnce(Inspector<'_>) -> T) -> T {
        let core = self.core.lock();
        let seen = look(core.engine.inspect());
        MutexGuard::unlock_fair(core);
        seen
    }

    /// Whether the gate has just been frozen, or has had to turn connections away.
    pub(super) fn had_fault(&self) -> bool {
        // After a freeze, the timer may not have had its turn yet.
        self.handle(Input::Timeout);
        self.fault.is_recent()
    }

    pub(super) fn handle(&self, input: Input) {
        self.with_core(|core, now| core.engine.handle(now, input));
    }

    pub(super) fn ask<T>(&self, put: impl FnOnce(Question<'_>) -> T) -> T {
        self.with_core(|core, now| put(core.engine.ask(now)))
    }

    /// For an input together with what must happen under the same lock. Its effects reach the outboxes
    /// before the lock is released, so that each framework sees them in the order in which they were decided.
    pub(super) fn with_core<T>(&self, input: impl FnOnce(&mut Core, Instant) -> T) -> T {
        let mut core = Fused::lock(&self.core);
        let now = Instant::now();
        if now > core.timer_due + FREEZE {
            self.fault.note();
            self.books.note_lost_sight();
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
                Effect::SnapshotWanted(wanted) => self.wishes.want(wanted),
                Effect::TearDown(teardown) => _ = self.teardowns.try_send(teardown),
                Effect::Steered { cost } => {
                    self.observers.metrics.steering_runs.inc();
                    self.observers.metrics.steering_cost.inc_by(cost);
                }
                Effect::Persist(_, StateRecord::Checkpoint(Some(checkpoint))) => {
                    self.books.seal(Arc::unwrap_or_clone(checkpoint))
                }
                Effect::Persist(framework, record) => self.records.persist(framework, record),
                Effect::AccountOpened(account, time) => {
                    self.books.note_event(Event::AccountOpened(account, time))
                }
                Effect::Marked(mark) => self.observers.recorder.note(mark, core.engine.inspect().time()),
                Effect::Used(posting) => self.books.post(*posting),
                Effect::Departed(id, departure, time) => {
                    self.books.note_event(Event::Departed(id, departure, time))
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
    pub(super) async fn finish_pending_work(&self) {
        while self.work_a_little() {
            yield_now().await;
        }
    }

    /// Returns whether there is more. It is not counted as an input, since it is no event's doing.
    fn work_a_little(&self) -> bool {
        let mut core = Fused::lock(&self.core);
        let started = Instant::now();
        while core.engine.has_pending_work() && started.elapsed() < WORK_SLICE {
            core.engine.handle(started, Input::Work);
        }
        let has_more = core.engine.has_pending_work();
        self.carry_out(core);
        has_more
    }

    pub(super) async fn keep_working(&self) -> Infallible {
        loop {
            self.work_pending.notified().await;
            self.finish_pending_work().await;
        }
    }

    pub(super) async fn keep_time(&self) -> Infallible {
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
