//! What can stand between a framework and more resources.

use super::fragments::Fragments;
use super::quotas::Shortfall;
use crate::engine::ids::FrameworkKey;
use crate::engine::reason::Reason;
use crate::engine::state::NodeKey;
use crate::model::{AgentId, Name};

pub(super) const UNHINDERED: &str = "receiving_offers";

pub(super) enum Obstacle {
    None,
    Bypassing,
    Disconnected,
    Paused,
    Suppressed,
    UsageUnknown,
    Queued,
    OverBudget(NodeKey),
    /// Its next task does not fit within this.
    Reached(Ceiling),
    /// It declines what this leaves of its offers. Nobody knows whether it would take more.
    MayBeTooLow(Ceiling),
    /// Its `min_offer` of this resource is more than any agent has.
    NoAgentFits(Name),
    /// What is free would run a task, but is less than its `min_offer`.
    BelowMinOffer,
    Penalised,
    /// It is far behind in reading its events.
    Backlog,
    /// It turns down what is free.
    Declining,
    /// What is free, perhaps on this agent, goes to others.
    Yielding(Option<AgentId>),
    AgentKept(AgentId),
    RoomKept(AgentId),
    /// The master does not offer it this agent, which has room.
    NotOffered(AgentId),
    /// The master has long failed to offer it this agent, and the gate does not know why.
    Withheld(AgentId),
    /// Its role is at the limit of the master's quota.
    QuotaLimit(Shortfall),
    /// The master keeps what is free for the quota of another role.
    QuotaGuarantee(Shortfall),
    /// This framework goes around the gate, and sits on offers that would do.
    HeldAtMaster(FrameworkKey),
    InactiveAgents,
    /// Much is free, in pieces that its task does not fit.
    Fragmented(Fragments),
    ClusterFull,
}

/// A limit or a `max_offer` on one resource.
#[derive(PartialEq)]
pub(super) struct Ceiling {
    pub reason: Reason,
    /// Whose it is.
    pub node: NodeKey,
    pub resource: Name,
}

impl Obstacle {
    /// Whether more agents of the right size would remove it.
    pub(super) fn is_lack_of_room(&self) -> bool {
        matches!(
            self,
            Self::ClusterFull
                | Self::Fragmented(_)
                | Self::NoAgentFits(_)
                | Self::BelowMinOffer
                | Self::Yielding(None)
                | Self::AgentKept(_)
                | Self::RoomKept(_)
                | Self::QuotaGuarantee(_)
        )
    }

    pub(super) fn as_str(&self) -> &'static str {
        let reason = match self {
            Self::None => return UNHINDERED,
            Self::Bypassing => return "bypassing",
            Self::Disconnected => return "disconnected",
            Self::Suppressed => return "suppressed",
            Self::NotOffered(_)
            | Self::Withheld(_)
            | Self::QuotaLimit(_)
            | Self::QuotaGuarantee(_)
            | Self::HeldAtMaster(_) => return "not_offered",
            Self::InactiveAgents => return "agents_inactive",
            Self::Fragmented(_) => return "fragmented",
            Self::ClusterFull => return "cluster_full",
            Self::Paused => Reason::Paused,
            Self::UsageUnknown => Reason::UsageUnknown,
            Self::Queued => Reason::Queued,
            Self::OverBudget(_) => Reason::OverBudget,
            Self::Reached(ceiling) | Self::MayBeTooLow(ceiling) => ceiling.reason,
            Self::NoAgentFits(_) | Self::BelowMinOffer => Reason::BelowMinOffer,
            Self::Penalised | Self::Backlog => Reason::Penalised,
            Self::Declining => Reason::Filtered,
            Self::Yielding(_) => Reason::Yielding,
            Self::AgentKept(_) => Reason::AgentKept,
            Self::RoomKept(_) => Reason::RoomKept,
        };
        reason.as_str()
    }
}
