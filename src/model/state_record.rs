//! What the master cannot tell a gate that has restarted.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use super::checkpoint::Checkpoint;
use super::command::{Launched, Process};
use super::entry::Entry;
use super::framework::Mode;
use super::ids::{AgentId, OfferId, TaskId};
use super::override_order::OverrideOrder;
use super::resource::Resource;

/// One fact about a framework, or under the empty id about the gate. It replaces the last in its [`RecordKey`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StateRecord {
    Strikes(u32),
    /// The reservations and volumes that it made on an agent.
    Reservations(AgentId, Vec<Resource>),
    Lease(Option<Lease>),
    Driver(Option<DriverRecord>),
    /// Whether its driver holds an offer.
    DriverOffer(OfferId, bool),
    /// Where its driver takes a task to be running.
    DriverTask(TaskId, Option<AgentId>),
    /// A task whose launch the gate holds, and of whose end the framework has not heard.
    HeldTask(TaskId, Option<AgentId>),
    /// Until when an operator has paused it, in seconds since 1970.
    Pause(Option<f64>),
    /// The gate of an election that it last subscribed through.
    Served(Option<String>),
    /// With secrets masked.
    Command(Process, Option<Arc<Launched>>),
    /// The emergency switch.
    Switch(Option<Mode>),
    Entry(i64, Option<Arc<Entry>>),
    Checkpoint(Option<Arc<Checkpoint>>),
    Override(u64, Option<Arc<OverrideOrder>>),
    /// An operator's entry in the log, for the other gates of an election.
    Order(u64, Option<Arc<Entry>>),
    Job(Option<JobRecord>),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum RecordKey {
    Strikes,
    Reservations(AgentId),
    Lease,
    Driver,
    DriverOffer(OfferId),
    DriverTask(TaskId),
    HeldTask(TaskId),
    Pause,
    Served,
    Command(Process),
    Switch,
    Entry(i64),
    Checkpoint,
    Override(u64),
    Order(u64),
    Job,
}

impl RecordKey {
    /// The record which says that there is nothing to persist.
    pub(crate) fn blank(self) -> StateRecord {
        match self {
            Self::Strikes => StateRecord::Strikes(0),
            Self::Reservations(agent) => StateRecord::Reservations(agent, Vec::new()),
            Self::Lease => StateRecord::Lease(None),
            Self::Driver => StateRecord::Driver(None),
            Self::DriverOffer(offer) => StateRecord::DriverOffer(offer, false),
            Self::DriverTask(task) => StateRecord::DriverTask(task, None),
            Self::HeldTask(task) => StateRecord::HeldTask(task, None),
            Self::Pause => StateRecord::Pause(None),
            Self::Served => StateRecord::Served(None),
            Self::Command(process) => StateRecord::Command(process, None),
            Self::Switch => StateRecord::Switch(None),
            Self::Entry(id) => StateRecord::Entry(id, None),
            Self::Checkpoint => StateRecord::Checkpoint(None),
            Self::Override(id) => StateRecord::Override(id, None),
            Self::Order(key) => StateRecord::Order(key, None),
            Self::Job => StateRecord::Job(None),
        }
    }
}

/// A framework's place in line, and how long it has run. Times are in seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct JobRecord {
    /// In microseconds since 1970, and never the same for two frameworks.
    pub arrival: i64,
    pub first_launch: Option<f64>,
    /// What an operator has ordered, and until when.
    pub priority: Option<i32>,
    pub priority_until: Option<f64>,
}

/// What it takes to find a libmesos driver again. It holds no secret.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DriverRecord {
    pub pid: String,
    pub peer: String,
    pub signer: String,
    pub principal: Option<String>,
    pub subscribe: Vec<u8>,
    /// The listening socket at which its calls wait, if the gate stopped without losing any.
    pub socket: Option<String>,
}

impl StateRecord {
    pub(crate) fn key(&self) -> RecordKey {
        match self {
            Self::Strikes(_) => RecordKey::Strikes,
            Self::Reservations(agent, _) => RecordKey::Reservations(agent.clone()),
            Self::Lease(_) => RecordKey::Lease,
            Self::Driver(_) => RecordKey::Driver,
            Self::DriverOffer(offer, _) => RecordKey::DriverOffer(offer.clone()),
            Self::DriverTask(task, _) => RecordKey::DriverTask(task.clone()),
            Self::HeldTask(task, _) => RecordKey::HeldTask(task.clone()),
            Self::Pause(_) => RecordKey::Pause,
            Self::Served(_) => RecordKey::Served,
            Self::Command(process, _) => RecordKey::Command(process.clone()),
            Self::Switch(_) => RecordKey::Switch,
            Self::Entry(id, _) => RecordKey::Entry(*id),
            Self::Checkpoint(_) => RecordKey::Checkpoint,
            Self::Override(id, _) => RecordKey::Override(*id),
            Self::Order(key, _) => RecordKey::Order(*key),
            Self::Job(_) => RecordKey::Job,
        }
    }

    pub(crate) fn is_blank(&self) -> bool {
        *self == self.key().blank()
    }
}

/// A subscription through the gate. Its timeouts are in seconds, as in FrameworkInfo.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Lease {
    pub own_timeout: f64,
    /// What the master was told.
    pub timeout: f64,
    /// `None` for a driver, which the gate finds by itself.
    pub way: Option<Way>,
}

/// How a framework reached the gate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Way {
    pub host: IpAddr,
    pub gate: SocketAddr,
}

impl Lease {
    pub(crate) fn new(own_timeout: f64, floor: f64) -> Self {
        let timeout = if own_timeout < floor && floor > 0.0 { floor } else { own_timeout };
        Self { own_timeout, timeout, way: None }
    }

    pub(crate) fn is_raised(self) -> bool {
        self.timeout > self.own_timeout
    }
}
