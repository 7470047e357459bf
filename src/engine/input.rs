//! All that can change the engine, and what it replies at once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ids::SessionId;
use crate::model::{
    AgentId, ExecutorId, FrameworkId, GateCall, InverseOffer, Mode, Offer, OfferId, Registration, Request,
    Rewrite, Snapshot, Source, StateRecord, TaskId, TaskUpdate,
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
    /// The master has sent SUBSCRIBED, which ends any earlier session. The reply is the new one.
    Subscribed(FrameworkId, Box<Registration>),
    /// It is ignored if the session is stale.
    Session(SessionId, SessionInput),
    /// Comes just before the master is asked for a snapshot, once the last has been taken in.
    SnapshotRequested,
    /// `None` if the master gave none.
    Snapshot(Option<Box<Snapshot>>),
    Policy(Box<Policy>),
    /// The emergency switch, which overrides every rule's mode.
    ModeSwitch(Option<Mode>),
    /// The reply is what was done.
    Command(FrameworkId, AdminCommand),
    /// What an earlier run persisted. The first snapshot drops what is outdated.
    Restore(FrameworkId, StateRecord),
    /// What is left of a pause, which is stored by the wall clock.
    RestorePause(FrameworkId, Duration),
}

/// A session has one call at the master at a time: [`Self::CallCompleted`] follows each
/// [`Self::Request`] that is forwarded, and each [`Self::NextCall`] that gives a call.
pub(crate) enum SessionInput {
    /// The framework has been sent SUBSCRIBED, so other events may follow.
    Ready,
    Offers(Vec<Arc<Offer>>),
    /// Whether it is far behind in reading its events. Offers would be stuck behind those, out of everybody's reach.
    Backlog(bool),
    /// The reply is whether the framework is to hear of it.
    Rescind(OfferId),
    /// The reply says which of them the framework is to see.
    InverseOffers(Vec<InverseOffer>),
    Update(TaskUpdate),
    /// An executor has exited, or with none named, its agent is gone.
    Failure(AgentId, Option<ExecutorId>),
    /// The framework's own call. The reply is a [`Verdict`].
    Request(Request),
    /// These matter once a call has been [held](Verdict::Hold). The reply is the tasks that the gate has answered for.
    Kill(TaskId),
    Reconcile(BTreeSet<TaskId>),
    /// The reply is the next call that the gate wants to make in the framework's name.
    NextCall,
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
}

pub(crate) enum Reply {
    /// The input has no reply, or its session is stale.
    None,
    Session(SessionId),
    Relay(bool),
    RelayEach(Vec<bool>),
    Verdict(Verdict),
    Answered(BTreeSet<TaskId>),
    Call(Option<NextCall>),
    Command(Result<String, CommandRefused>),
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
    #[error("it goes around the gate, so the gate cannot keep offers from it")]
    Bypassing,
    #[error("it is not subscribed through this gate")]
    NotSubscribed,
    #[error("it is paused; resume it instead")]
    Paused,
    #[error("it has suppressed offers itself, and the gate never undoes that")]
    Suppressed,
}

impl Reply {
    pub(crate) fn session(self) -> SessionId {
        if let Self::Session(session) = self { session } else { SessionId::default() }
    }

    pub(crate) fn is_relayed(&self) -> bool {
        !matches!(self, Self::Relay(false))
    }

    pub(crate) fn verdict(self) -> Verdict {
        if let Self::Verdict(verdict) = self { verdict } else { Verdict::Stale }
    }

    pub(crate) fn answered(self) -> BTreeSet<TaskId> {
        if let Self::Answered(tasks) = self { tasks } else { BTreeSet::new() }
    }

    pub(crate) fn call(self) -> Option<NextCall> {
        if let Self::Call(call) = self { call } else { None }
    }

    /// What was done, in the imperative.
    pub(crate) fn action(self) -> Result<String, CommandRefused> {
        if let Self::Command(action) = self { action } else { Err(CommandRefused::Unknown) }
    }
}
