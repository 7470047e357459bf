//! Runs the engine in the real world: behind a lock, with timers, snapshots of the master and records that last.

mod accounts;
mod books;
mod broadcasts;
mod calls_ready;
mod commands;
mod engine_lock;
mod failover;
mod fuse;
pub(crate) mod observe;
mod outbox;
mod poll_schedule;
mod poller;
mod records;
mod restore;
mod session;
mod teardowns;
mod timetable;

use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;

pub(crate) use failover::{Awaited, Failover};
pub(crate) use outbox::{Ending, Item, SessionChannels};
pub(crate) use poller::absent_agents::REREGISTER_TIMEOUT;
pub(crate) use session::SessionHandle;

use crate::clock::unix_time;
use crate::config::FailoverConfig;
use crate::engine::{Input, Inspector};
use crate::model::FrameworkId;
use crate::net::election::Leadership;
use crate::net::master::Master;
use crate::policy::Policy;
use crate::storage::recording::Recorder;
use crate::storage::state::Store;
use crate::storage::usage::UsageStore;
use crate::util::fault::LastFault;
use accounts::Accounts;
use books::Books;
use broadcasts::Broadcasts;
use commands::Commands;
use engine_lock::EngineLock;
use observe::Observers;
use poll_schedule::PollWishes;
use poller::{Poller, PollerDeps};
use records::Records;
use teardowns::Teardowns;
use timetable::Timetable;

/// It only puts its parts together. Each owns its fields, and holds the parts that it needs.
pub(crate) struct Gate {
    engine: Arc<EngineLock>,
    timetable: Timetable,
    accounts: Accounts,
    poller: Poller,
    commands: Commands,
    teardowns: Teardowns,
    failover: Arc<Failover>,
    records: Arc<Records>,
    observers: Arc<Observers>,
    master: Arc<Master>,
    broadcasts: Broadcasts,
    undated: Mutex<restore::Undated>,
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
        let GateDeps { master, store, usage, recorder, fault, leadership } = deps;
        let policy = policy.as_of(unix_time());
        let observers = Arc::new(Observers::new(store.clone(), recorder));
        let failover = Arc::new(Failover::new(failover, store.clone()));
        let records = Arc::new(Records::new(store, leadership, observers.clone()));
        let books = Arc::new(Books::new(records.clone(), observers.clone()));
        let wishes = Arc::new(PollWishes::default());
        let (teardown_sender, wanted_teardowns) = tokio::sync::mpsc::channel(teardowns::MOST_WAITING);
        let engine = EngineLock::new(
            policy.clone(),
            fault,
            records.clone(),
            books.clone(),
            wishes.clone(),
            observers.clone(),
            teardown_sender,
        );
        let engine = Arc::new(engine);
        let poller = PollerDeps {
            master: master.clone(),
            engine: engine.clone(),
            wishes,
            books: books.clone(),
            failover: failover.clone(),
            records: records.clone(),
            observers: observers.clone(),
        };
        Self {
            timetable: Timetable::new(
                policy,
                engine.clone(),
                records.clone(),
                books.clone(),
                observers.clone(),
            ),
            accounts: Accounts::new(usage, engine.clone(), books, records.clone(), observers.clone()),
            poller: Poller::new(poller),
            teardowns: Teardowns::new(
                wanted_teardowns,
                master.clone(),
                engine.clone(),
                records.clone(),
                observers.clone(),
            ),
            commands: Commands::new(engine.clone(), records.clone(), observers.clone()),
            engine,
            failover,
            records,
            observers,
            master,
            broadcasts: Broadcasts::default(),
            undated: Mutex::default(),
        }
    }

    pub(crate) async fn run(&self) -> Infallible {
        tokio::select! {
            never = self.engine.keep_time() => never,
            never = self.engine.keep_working() => never,
            never = self.timetable.run() => never,
            never = self.follow_cluster() => never,
            never = self.teardowns.run() => never,
            never = self.observers.run(&self.master, |reading| self.engine.handle(Input::Measured(reading))) => never,
        }
    }

    /// The master's first answer says what time it is.
    async fn follow_cluster(&self) -> Infallible {
        self.master.leader().await;
        self.restore_dated();
        tokio::select! {
            never = self.accounts.run() => never,
            never = self.poller.run() => never,
        }
    }

    pub(crate) fn master(&self) -> &Arc<Master> {
        &self.master
    }

    pub(crate) fn store(&self) -> &Arc<Store> {
        self.records.store()
    }

    pub(crate) fn failover(&self) -> &Failover {
        &self.failover
    }

    pub(crate) fn observers(&self) -> &Observers {
        &self.observers
    }

    pub(crate) fn timetable(&self) -> &Timetable {
        &self.timetable
    }

    pub(crate) fn accounts(&self) -> &Accounts {
        &self.accounts
    }

    pub(crate) fn poller(&self) -> &Poller {
        &self.poller
    }

    pub(crate) fn commands(&self) -> &Commands {
        &self.commands
    }

    pub(crate) fn teardowns(&self) -> &Teardowns {
        &self.teardowns
    }

    pub(crate) fn records(&self) -> &Records {
        &self.records
    }

    /// Reads the engine, and then lets a waiting call go first.
    pub(crate) fn inspect<T>(&self, look: impl FnOnce(Inspector<'_>) -> T) -> T {
        self.engine.inspect(look)
    }

    /// Whether the gate has just been frozen, or has had to turn connections away.
    pub(crate) fn had_fault(&self) -> bool {
        self.engine.had_fault()
    }

    /// Completes when the master can afford another call that it tells every agent of.
    pub(crate) async fn pace_broadcast(&self) {
        self.broadcasts.pace(self.inspect(|engine| engine.agent_count())).await;
    }

    pub(crate) fn health(&self) -> Health {
        let no_usage = self.poller.trouble();
        let mut obstacle = self.master.status().obstacle();
        if obstacle.is_none() && self.inspect(|engine| engine.has_limits()) {
            obstacle.clone_from(&no_usage);
        }
        let mut warnings = Vec::new();
        if obstacle.is_none() {
            warnings.extend(no_usage);
        }
        warnings.extend(self.store().trouble());
        warnings.extend(self.accounts.trouble());
        warnings.extend(self.observers.recorder.trouble());
        warnings.extend(self.records.leadership().and_then(|leadership| leadership.mirror.trouble()));
        warnings.extend(self.poller.hidden_from_gate());
        Health { obstacle, warnings }
    }

    pub(crate) fn may_act(&self) -> bool {
        self.records.may_act()
    }

    pub(crate) fn ensure_active(&self) -> Result<(), Deposed> {
        if self.may_act() { Ok(()) } else { Err(Deposed) }
    }

    pub(crate) fn is_elected(&self) -> bool {
        self.records.leadership().is_some()
    }

    /// Whether the framework last subscribed at another gate of the election than `standby`, or than this one.
    pub(crate) fn has_moved(&self, framework: &FrameworkId, standby: Option<&str>) -> bool {
        let Some(leadership) = self.records.leadership() else { return false };
        leadership
            .mirror
            .served_by(framework)
            .is_some_and(|gate| gate != standby.unwrap_or(&leadership.address))
    }
}
