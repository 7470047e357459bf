//! What the engine is told, and the values in its replies.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ids::SessionId;
use crate::model::{
    AgentId, CpuReading, Departure, ExecutorId, FrameworkId, GateCall, Mode, Offer, Rewrite, Snapshot,
    Source, StateRecord, TaskUpdate,
};
use crate::policy::Policy;

pub(crate) enum Input {
    /// Only time has passed.
    Timeout,
    /// What the wall clock says, in seconds since 1970.
    Clock(f64),
    /// Starts a round of accounting.
    Tally {
        with_checkpoint: bool,
    },
    /// The process has been frozen since then, so what its streams tell next is old.
    Thawed(Instant),
    /// One step of what a snapshot, a new policy or a tally has left to do. Other inputs may come between steps.
    Work,
    /// It is ignored if the session is stale.
    Session(SessionId, SessionInput),
    /// Comes just before the master is asked for a snapshot, once the last has been taken in.
    SnapshotRequested,
    /// `None` if the master gave none.
    Snapshot(Option<Box<Snapshot>>),
    Policy(Box<Policy>),
    Measured(CpuReading),
    /// The master has torn the framework down, at the request of the gate.
    TornDown(FrameworkId, Departure),
    /// The emergency switch, which overrides every rule's mode.
    ModeSwitch(Option<Mode>),
    /// What an earlier run persisted. The first snapshot drops what is outdated.
    Restore(FrameworkId, StateRecord),
    /// What is left of a pause, which is stored by the wall clock.
    RestorePause(FrameworkId, Duration),
}

pub(crate) enum SessionInput {
    /// The framework has been sent SUBSCRIBED, so other events may follow.
    Ready,
    Offers(Vec<Arc<Offer>>),
    /// Whether it is far behind in reading its events. Offers would be stuck behind those, out of everybody's reach.
    Backlog(bool),
    Update(TaskUpdate),
    /// An executor has exited, or with none named, its agent is gone.
    Failure(AgentId, Option<ExecutorId>),
    /// A session has one call at the master at a time. This follows each request that is forwarded, and each call of
    /// the gate's.
    CallCompleted(Outcome),
    /// The stream has ended, and the master has dropped its offers and filters.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Taken,
    /// The master said no, and did nothing. If it is unknown what it did, close the session instead.
    Refused,
}

/// An operator steps in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AdminCommand {
    Reclaim,
    Revive,
    Pause(Duration),
    Resume,
    Forgive,
    /// For so long. `None` leaves it to the rule again.
    Priority(Option<i32>, Duration),
}

#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    /// Send it on with these changes.
    Forward(Rewrite),
    /// Answer it as the master would. The gate will say the same to the master later.
    Absorb,
    /// The same, once the effects so far would survive a crash. It comes back as [`NextCall::Held`], or its tasks fail.
    Hold,
    /// The session is over, so the call must have no effect.
    Stale,
}

#[derive(Debug, PartialEq)]
pub(crate) enum NextCall {
    Own(GateCall),
    /// Send it with these changes, once the effects so far would survive a crash.
    Held(Source, Rewrite),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum CommandRefused {
    #[error("the gate does not know it yet, or no longer")]
    Unknown,
    #[error("it goes around the gate, so the gate has no say in its offers")]
    Bypassing,
    #[error("it is not subscribed through this gate")]
    NotSubscribed,
    #[error("it is paused; resume it instead")]
    Paused,
    #[error("it has suppressed offers itself, and the gate never undoes that")]
    Suppressed,
}
