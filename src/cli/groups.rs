//! `offergate groups`

use super::Result;
use super::client::{Client, Target};
use super::print::{against, amounts, percent, table};
use crate::api::Group;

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
            group.weight.to_string(),
            format!("{} / {}", percent(group.share), percent(group.fair_share)),
            amounts(&group.guarantees),
            amounts(&other_limits),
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
            "SHARE / FAIR",
            "GUARANTEES",
            "OTHER LIMITS",
        ],
        cells,
    )
}
