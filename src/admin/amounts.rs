//! Amounts and resource-time as the API gives them.

use crate::api::{Amounts, Used};
use crate::model::{Quantities, ResourceTime, Usage};

pub(super) fn amounts(quantities: &Quantities) -> Amounts {
    quantities.iter().map(|(name, amount)| (name.as_str().into(), amount.to_f64())).collect()
}

pub(super) fn used(usage: &Usage) -> Used {
    Used {
        allocated: resource_seconds(&usage.allocated),
        measured: resource_seconds(&usage.measured),
        held: resource_seconds(&usage.held),
        preempted: resource_seconds(&usage.preempted),
        made_room: resource_seconds(&usage.made_room),
        waiting_seconds: rounded(usage.waiting),
    }
}

pub(super) fn resource_seconds(time: &ResourceTime) -> Amounts {
    time.iter().map(|(name, seconds)| (name.as_str().into(), rounded(seconds))).collect()
}

fn rounded(seconds: f64) -> f64 {
    (seconds.max(0.0) * 1000.0).round() / 1000.0
}
