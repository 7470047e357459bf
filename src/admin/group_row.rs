//! A group's settings as the API gives them.

use super::amounts::{amounts, resource_seconds};
use crate::api;
use crate::engine::{BudgetStanding, GroupStatus};

/// That of a group without frameworks.
pub(super) fn idle(settings: &GroupStatus) -> api::Group {
    api::Group {
        name: settings.path.text(),
        order: settings.order.as_str().into(),
        weight: settings.weight,
        effective_weight: settings.effective_weight,
        past_share: settings.past_share,
        budget: settings.budget.as_ref().map(budget),
        limits: amounts(&settings.limits),
        guarantees: amounts(&settings.guarantees),
        keep_free: amounts(&settings.keep_free),
        ..api::Group::default()
    }
}

fn budget(standing: &BudgetStanding) -> api::Budget {
    let BudgetStanding { budget, spent, renews } = standing;
    let spent = budget.allowed.iter().map(|(name, _)| (name.as_str().into(), spent.get(name).max(0.0)));
    api::Budget {
        allowed: resource_seconds(&budget.allowed),
        spent: spent.collect(),
        part: standing.part(),
        per: budget.per.as_str().into(),
        then: budget.then.as_str().into(),
        renews: *renews,
    }
}
