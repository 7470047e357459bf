//! `offergate groups`

use super::client::{Client, Target};
use super::print::{against, amounts, moment, percent, table_with_resources, weight};
use super::{Result, overrides};
use crate::api::{Budget, Group};

pub(super) fn run(target: Target) -> Result {
    let client = Client::new(target)?;
    let groups: Vec<Group> = client.get("groups")?;
    let resources = client.resources(groups.iter().flat_map(|group| [&group.used, &group.limits]))?;
    client.show(&groups, |groups| list(groups, &resources))
}

fn list(groups: &[Group], resources: &[String]) -> String {
    if groups.is_empty() {
        return "No groups. A rule's `group` puts frameworks in one.".into();
    }
    let rows = groups.iter().map(|group| {
        let mut other_limits = group.limits.clone();
        other_limits.retain(|name, _| !resources.contains(name));
        let queued = if group.queued > 0 { group.queued.to_string() } else { String::new() };
        let rest = [
            weight(group.weight, group.effective_weight),
            group.past_share.map(percent).unwrap_or_default(),
            format!("{} / {}", percent(group.share), percent(group.fair_share)),
            amounts(&group.guarantees),
            amounts(&other_limits),
            group.budget.as_ref().map(budget).unwrap_or_default(),
            Vec::from_iter(group.overrides.iter().filter(|one| !one.superseded).map(overrides::title))
                .join("; "),
        ];
        let used = resources.iter().map(|name| against(name, &group.used, &group.limits));
        ([group.name.clone(), group.frameworks.to_string(), queued], used.collect(), rest)
    });
    let rest = ["WEIGHT", "PAST SHARE", "SHARE / FAIR", "GUARANTEES", "OTHER LIMITS", "BUDGET", "OVERRIDES"];
    table_with_resources((["GROUP", "FRAMEWORKS", "QUEUED"], resources, rest), rows)
}

fn budget(budget: &Budget) -> String {
    format!("{} spent, until {}", percent(budget.part), moment(budget.renews))
}
