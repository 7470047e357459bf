//! The accounts at one moment, from which a restarted gate or a successor carries on.

use std::ops::Range;

use super::{FrameworkId, Oversight, Quantities, ResourceTime};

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
    /// The latest active gates of an election, each with when it took over.
    pub terms: Vec<(String, f64)>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Allocation {
    pub framework: FrameworkId,
    pub oversight: Oversight,
    pub amounts: Quantities,
}

/// Whose past use is remembered. It outlasts frameworks, so that none can shed its past by subscribing anew.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Payer {
    /// With the groups below it.
    Group(String),
    /// All frameworks of one name and user in a group.
    Job { group: String, user: String, name: String },
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Balance {
    /// What was allocated, with each second faded by its age.
    pub past: ResourceTime,
    /// What was allocated in the periods that are running.
    pub spent: [ResourceTime; 3],
}
