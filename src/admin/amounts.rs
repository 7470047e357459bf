//! Amounts and resource-time as the API gives them.

use crate::api::{Amounts, Used};
use crate::model::{Quantities, ResourceTime, Usage};

pub(super) fn amounts(quantities: &Quantities) -> Amounts {
    quantities.iter().map(|(name, amount)| (name.as_str().into(), amount.to_f64())).collect()
}

pub(super) fn used(usage: &Usage) -> Used {
    let [allocated, measured, held] = [&usage.allocated, &usage.measured, &usage.held].map(resource_seconds);
    Used { allocated, measured, held, waiting_seconds: rounded(usage.waiting) }
}

pub(super) fn resource_seconds(time: &ResourceTime) -> Amounts {
    time.iter().map(|(name, seconds)| (name.as_str().into(), rounded(seconds))).collect()
}

fn rounded(seconds: f64) -> f64 {
    (seconds.max(0.0) * 1000.0).round() / 1000.0
}
