//! Why the gate intervened: one value for the log and the metrics, whose names `explain` uses too.

use std::fmt;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Routine,
    /// It costs a framework something, or needs an operator.
    Notable,
    /// An operator did it.
    Operators,
}

macro_rules! reasons {
    ($($variant:ident = $name:literal, $kind:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) enum Reason { $($variant,)* }

        impl Reason {
            pub(crate) const ALL: &[Self] = &[$(Self::$variant,)*];

            pub(crate) fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }
        }
    };
}

// The names are released, and never change.
reasons! {
    AtLimit = "at_limit", Routine;
    GroupAtLimit = "group_at_limit", Routine;
    UserAtLimit = "user_at_limit", Routine;
    RoleAtQuota = "role_at_quota", Routine;
    MaxOffer = "max_offer", Routine;
    BelowMinOffer = "below_min_offer", Routine;
    UsageUnknown = "usage_unknown", Routine;
    Queued = "queued", Routine;
    AgentKept = "agent_kept", Routine;
    RoomKept = "room_kept", Routine;
    Yielding = "yielding", Routine;
    Packing = "packing", Routine;
    Filtered = "filtered", Routine;
    MaxRefuse = "max_refuse", Routine;
    Penalised = "penalised", Routine;
    Hoarding = "hoarding", Notable;
    LateAccept = "late_accept", Notable;
    Overreach = "overreach", Notable;
    OverLimit = "over_limit", Notable;
    OverBudget = "over_budget", Notable;
    BudgetLow = "budget_low", Notable;
    BudgetRenewed = "budget_renewed", Routine;
    PolicyChanged = "policy_changed", Routine;
    HasClaim = "has_claim", Routine;
    Turn = "turn", Routine;
    ReviveStorm = "revive_storm", Routine;
    TrialOffer = "trial_offer", Routine;
    Preempted = "preempted", Notable;
    PreemptionFailed = "preemption_failed", Notable;
    Hidden = "hidden", Notable;
    NotReturned = "not_returned", Notable;
    EndingSoon = "ending_soon", Notable;
    Ended = "ended", Notable;
    Killed = "killed", Operators;
    Prioritised = "prioritised", Operators;
    Paused = "paused", Operators;
    Resumed = "resumed", Operators;
    Reclaimed = "reclaimed", Operators;
    Revived = "revived", Operators;
    Forgiven = "forgiven", Operators;
    ModeSwitched = "mode_switched", Operators;
    Overridden = "overridden", Operators;
    OverrideBegan = "override_began", Operators;
    OverrideEnded = "override_ended", Operators;
    ConfigLoaded = "config_loaded", Operators;
    ConfigRejected = "config_rejected", Operators;
}

impl Reason {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|reason| reason.as_str() == name)
    }

    /// Whether it is a lack of headroom, which the framework's own answers and the ends of tasks relieve.
    pub(super) fn is_limit(self) -> bool {
        matches!(self, Self::AtLimit | Self::GroupAtLimit | Self::UserAtLimit)
    }

    pub(crate) fn is_operators(self) -> bool {
        self.kind() == Kind::Operators
    }

    pub(crate) fn is_notable(self) -> bool {
        self.kind() == Kind::Notable
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
