//! What the engine asks the gate to do.

use std::sync::Arc;
use std::time::Duration;

use super::ids::SessionId;
use super::reason::Reason;
use crate::model::{
    Account, AgentId, Departure, FrameworkId, Mark, Mode, OfferId, OperationId, Posting, StateRecord,
    TaskFailure, TaskId, TrialOffer, View,
};

#[derive(Debug)]
pub(crate) enum Effect {
    /// Never empty.
    Show(SessionId, Vec<View>),
    ShowTrial(SessionId, Box<TrialOffer>),
    Rescind(SessionId, OfferId),
    /// The answer to a RECONCILE about a task whose launch is held.
    TaskStaging(SessionId, TaskId, AgentId),
    TaskFailed(SessionId, TaskFailure),
    OperationFailed(SessionId, OperationId, String),
    /// The gate has a call to make in this session.
    CallReady(SessionId),
    SnapshotWanted(Wanted),
    /// It is repeated until the engine hears that it is done.
    TearDown(Teardown),
    /// Keep this, to restore it after a restart.
    Persist(FrameworkId, StateRecord),
    Decided(Decision),
    /// Times here are in seconds since 1970.
    AccountOpened(Arc<Account>, f64),
    /// For the recording that forecasts are made from.
    Marked(Mark),
    Used(Box<Posting>),
    Departed(FrameworkId, Departure, f64),
    /// Offers were answered or taken back after this long.
    Held(Duration),
    /// A round of revives has gone out. Its cost is in what one offer costs the master.
    Steered {
        cost: f64,
    },
}

#[derive(Debug)]
pub(crate) struct Teardown {
    pub framework: FrameworkId,
    pub departure: Departure,
    /// It follows "since", for the scheduler and the log.
    pub cause: String,
}

/// What the engine needs to hear from the master.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wanted {
    /// Its agents, and its frameworks with their totals.
    Survey,
    /// All tasks too, since a cap may depend on them.
    Tasks,
    /// The same, with no hurry.
    TasksSometime,
}

/// One intervention, or in observe mode one that was left undone.
#[derive(Clone, Debug)]
pub(crate) struct Decision {
    /// Empty for a decision about the whole gate.
    pub framework: FrameworkId,
    pub name: String,
    pub mode: Mode,
    pub reason: Reason,
    /// In the imperative, such as "take back 3 offers".
    pub action: String,
}

impl Decision {
    /// One that is about no framework.
    pub(crate) fn for_gate(reason: Reason, action: String) -> Self {
        Self { framework: FrameworkId::default(), name: String::new(), mode: Mode::Enforce, reason, action }
    }
}
