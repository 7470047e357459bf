//! `offergate groups`

use super::Result;
use super::client::{Client, Target};
use super::print::{against, amounts, moment, percent, table, weight};
use crate::api::{Budget, Group};

pub(super) fn run(target: Target) -> Result {
    let client = Client::new(target)?;
    client.show(&client.get::<Vec<Group>>("groups")?, |groups| list(groups))
}

fn list(groups: &[Group]) -> String {
    if groups.is_empty() {
        return "No groups. A rule's `group` puts frameworks in one.".into();
    }
    let cells = groups.iter().map(|group| {
        let mut other_limits = group.limits.clone();
        other_limits.retain(|name, _| !["cpus", "mem", "tasks"].contains(&name.as_str()));
        [
            group.name.clone(),
            group.frameworks.to_string(),
            if group.queued > 0 { group.queued.to_string() } else { String::new() },
            against("cpus", &group.used, &group.limits),
            against("mem", &group.used, &group.limits),
            against("tasks", &group.used, &group.limits),
            weight(group.weight, group.effective_weight),
            group.past_share.map(percent).unwrap_or_default(),
            format!("{} / {}", percent(group.share), percent(group.fair_share)),
            amounts(&group.guarantees),
            amounts(&other_limits),
            group.budget.as_ref().map(budget).unwrap_or_default(),
        ]
    });
    table(
        [
            "GROUP",
            "FRAMEWORKS",
            "QUEUED",
            "CPUS",
            "MEM",
            "TASKS",
            "WEIGHT",
            "PAST SHARE",
            "SHARE / FAIR",
            "GUARANTEES",
            "OTHER LIMITS",
            "BUDGET",
        ],
        cells,
    )
}

fn budget(budget: &Budget) -> String {
    format!("{} spent, until {}", percent(budget.part), moment(budget.renews))
}
