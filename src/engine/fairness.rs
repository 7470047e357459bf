//! Who should get what. It reads the state and returns values, and changes nothing.

mod candidates;
mod claims;
mod contention;
mod division;
mod earmarks;
mod resources;

use std::time::Duration;

pub(super) use candidates::{undecided, with_earmark};
pub(super) use contention::{Rivals, is_contended, is_kept_from_hoarder};
pub(super) use division::Division;
pub(super) use earmarks::{fills_earmark, may_see_earmark, plenty};
pub(super) use resources::{AgentResources, Claim, ClaimKind, is_offered, visible};

use super::state::State;

/// The questions whose answer also depends on how many revives the master can take.
#[derive(Clone, Copy)]
pub(super) struct Fairness<'a> {
    pub state: &'a State,
    pub pacing: Pacing,
}

/// What the revive budget allows at present.
#[derive(Clone, Copy)]
pub(super) struct Pacing {
    /// How many frameworks could be revived soon.
    pub reach: usize,
    /// How long a framework waits for its next turn.
    pub rest: Duration,
    pub has_turn: bool,
    /// Whether a close call should go to whoever has the offer, which costs no revive.
    pub is_strained: bool,
}
