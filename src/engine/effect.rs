//! What the engine asks its driver to do, and why.

use std::fmt;

use super::SessionId;
use crate::model::{FrameworkId, Memo, OfferId, OperationId, TaskFailure, View};
use crate::policy::Mode;

#[derive(Debug)]
pub(crate) enum Effect {
    /// Never empty.
    Show(SessionId, Vec<View>),
    Rescind(SessionId, OfferId),
    TaskFailed(SessionId, TaskFailure),
    OperationFailed(SessionId, OperationId, String),
    /// [`super::Engine::poll_call`] has something for this session.
    CallReady(SessionId),
    SnapshotWanted,
    /// Keep this for [`super::Engine::recall`] after a restart.
    Remember(FrameworkId, Memo),
    Decided(Decision),
}

/// One intervention, or in observe mode one that was left undone.
#[derive(Clone, Debug)]
pub(crate) struct Decision {
    pub framework: FrameworkId,
    pub name: String,
    pub mode: Mode,
    pub reason: Reason,
    /// In the imperative, such as "take back 3 offers".
    pub action: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Reason {
    AtLimit,
    GroupAtLimit,
    MaxOffer,
    BelowMinOffer,
    UsageUnknown,
    Queued,
    AgentKept,
    RoomKept,
    Yielding,
    Filtered,
    MaxRefuse,
    Penalised,
    Hoarding,
    LateAccept,
    Overreach,
    OverLimit,
    PolicyChanged,
    HasClaim,
    Turn,
    ReviveStorm,
    Preempted,
    Hidden,
}

impl Reason {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::AtLimit => "at_limit",
            Self::GroupAtLimit => "group_at_limit",
            Self::MaxOffer => "max_offer",
            Self::BelowMinOffer => "below_min_offer",
            Self::UsageUnknown => "usage_unknown",
            Self::Queued => "queued",
            Self::AgentKept => "agent_kept",
            Self::RoomKept => "room_kept",
            Self::Yielding => "yielding",
            Self::Filtered => "filtered",
            Self::MaxRefuse => "max_refuse",
            Self::Penalised => "penalised",
            Self::Hoarding => "hoarding",
            Self::LateAccept => "late_accept",
            Self::Overreach => "overreach",
            Self::OverLimit => "over_limit",
            Self::PolicyChanged => "policy_changed",
            Self::HasClaim => "has_claim",
            Self::Turn => "turn",
            Self::ReviveStorm => "revive_storm",
            Self::Preempted => "preempted",
            Self::Hidden => "hidden",
        }
    }

    /// Whether this costs a framework something or needs an operator. The rest is routine.
    pub(crate) fn is_notable(self) -> bool {
        matches!(
            self,
            Self::Hoarding
                | Self::LateAccept
                | Self::Overreach
                | Self::OverLimit
                | Self::Preempted
                | Self::Hidden
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// "1 offer", "2 offers".
pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
