//! An offer of the gate's own making, of room that could be freed, and the grounds for it.

use std::time::Instant;

use crate::engine::state::MemberId;
use crate::model::{AgentId, OfferId, Ports, Quantities, Role};

pub(crate) struct Trial {
    pub id: OfferId,
    pub agent: AgentId,
    pub role: Role,
    pub amounts: Quantities,
    pub ports: Ports,
    pub entitlement: Entitlement,
    pub expires: Instant,
}

/// Why a framework is due room.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Entitlement {
    pub member: MemberId,
    pub basis: Basis,
    /// Where on its path from the root the node stands that has too little.
    pub depth: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Basis {
    Guarantee,
    FairShare,
}

impl Basis {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Guarantee => "guarantee",
            Self::FairShare => "fair share",
        }
    }
}
