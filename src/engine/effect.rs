//! What the engine asks its driver to do, and why.

use std::fmt;
use std::time::Duration;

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
    /// Offers were answered or taken back after this long.
    Held(Duration),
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

macro_rules! reasons {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum Reason { $($variant,)* }

        impl Reason {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

reasons! {
    AtLimit = "at_limit",
    GroupAtLimit = "group_at_limit",
    MaxOffer = "max_offer",
    BelowMinOffer = "below_min_offer",
    UsageUnknown = "usage_unknown",
    Queued = "queued",
    AgentKept = "agent_kept",
    RoomKept = "room_kept",
    Yielding = "yielding",
    Filtered = "filtered",
    MaxRefuse = "max_refuse",
    Penalised = "penalised",
    Hoarding = "hoarding",
    LateAccept = "late_accept",
    Overreach = "overreach",
    OverLimit = "over_limit",
    PolicyChanged = "policy_changed",
    HasClaim = "has_claim",
    Turn = "turn",
    ReviveStorm = "revive_storm",
    Preempted = "preempted",
    Hidden = "hidden",
    NotReturned = "not_returned",
    Paused = "paused",
    Resumed = "resumed",
    Reclaimed = "reclaimed",
    Revived = "revived",
    Forgiven = "forgiven",
    ModeSwitched = "mode_switched",
    ConfigLoaded = "config_loaded",
    ConfigRejected = "config_rejected",
}

impl Reason {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.as_str() == name)
    }

    pub(crate) fn is_operators(self) -> bool {
        use Reason::{
            ConfigLoaded, ConfigRejected, Forgiven, ModeSwitched, Paused, Reclaimed, Resumed, Revived,
        };
        matches!(
            self,
            Paused | Resumed | Reclaimed | Revived | Forgiven | ModeSwitched | ConfigLoaded | ConfigRejected
        )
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
                | Self::NotReturned
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// "1 offer", "2 offers".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
