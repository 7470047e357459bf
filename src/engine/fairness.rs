//! Who should get what. It reads the state and returns values, and changes nothing.

mod claims;
mod contention;
mod division;
mod earmarks;
mod resources;

use std::time::Duration;

pub(super) use contention::{Contention, contention, is_kept_from_hoarder};
pub(super) use division::{Division, is_behind};
pub(super) use earmarks::{Seeker, fills_earmark, plenty};
pub(super) use resources::{AgentResources, Claim, ClaimKind, is_offered};

use super::state::State;

/// The questions whose answer also depends on what an allocation run costs.
#[derive(Clone, Copy)]
pub(super) struct Fairness<'a> {
    pub state: &'a State,
    pub pacing: Pacing,
}

/// What the budget allows at present.
#[derive(Clone, Copy)]
pub(super) struct Pacing {
    /// If so, each small wrong is put right at once. Otherwise only what the master will not mend by itself.
    pub are_runs_cheap: bool,
    /// How long a framework waits for its next turn.
    pub rest: Duration,
}
