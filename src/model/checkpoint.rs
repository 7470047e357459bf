//! The accounts at one moment, from which a restarted gate or a successor carries on.

use std::ops::Range;

use super::account::{Oversight, Payer};
use super::ids::FrameworkId;
use super::quantities::Quantities;
use super::resource_time::ResourceTime;

/// Times are in seconds since 1970. Each array has the day, the week and the month.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Checkpoint {
    /// All use up to here is counted.
    pub time: f64,
    /// The periods of budgets that were running.
    pub periods: [Range<f64>; 3],
    pub balances: Vec<(Payer, Balance)>,
    /// What each framework had, for the estimate of what follows.
    pub allocations: Vec<Allocation>,
    /// The latest active gates, each with when it took over. Outside an election a gate is [`Self::LONE_GATE`].
    pub terms: Vec<(String, f64)>,
    /// That of the machine on which it was taken.
    pub boot: Option<Boot>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Boot {
    pub id: String,
    pub time: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Allocation {
    pub framework: FrameworkId,
    pub oversight: Oversight,
    /// At the start of the unchecked stretch, if there is one.
    pub amounts: Quantities,
    pub unchecked: Unchecked,
}

/// The time up to a checkpoint in which a framework's use was only estimated. The next gate corrects that.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Unchecked {
    pub metered: ResourceTime,
    /// In how many seconds that was counted, and for how many more nothing was.
    pub metered_seconds: f64,
    pub unmetered_seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Balance {
    /// What was allocated, with each second faded by its age.
    pub past: ResourceTime,
    /// What was allocated in the periods that are running.
    pub spent: [ResourceTime; 3],
}

impl Checkpoint {
    pub(crate) const LONE_GATE: &str = "-";
}
