//! Warnings about a policy that is valid but cannot be what its author meant.

mod shadows;

use std::collections::{BTreeMap, BTreeSet};

use super::report::Report;
use super::{Config, StateDir};
use crate::model::{FrameworkInfo, Host, Name, Quantities};
use crate::policy::amounts::Amount;
use crate::policy::group::GroupName;
use crate::policy::matcher::Subject;
use crate::policy::prefix_index::PrefixIndex;
use crate::policy::units::NEVER;
use crate::policy::{Amounts, GroupPath, Place, Policy, Settings};
use shadows::shadowed;

/// How many rules that start alike one rule is compared with, so that the checks take time in proportion to the file.
const MOST_COMPARED: usize = 200;

pub(super) fn check(Config { proxy, policy, .. }: &Config, report: &mut Report) {
    let rules = policy.rules.iter().map(|rule| (&rule.place, &rule.matcher.0));
    shadowed(rules.collect(), &[Subject::Name, Subject::User, Subject::Id, Subject::Role], report);
    shadowed(
        policy.agents.iter().map(|rule| (&rule.place, &rule.matcher.0)).collect(),
        &[Subject::Hostname],
        report,
    );
    for rule in &policy.rules {
        unusable_offers(&rule.place, &rule.settings, report);
    }
    unmeasured_idleness(proxy.measure_interval, policy, report);
    unreachable_groups(policy, report);
    guarantees(policy, report);
    idle_preemption(policy, report);
    let is_forgetful = proxy.state_dir == StateDir::Nowhere && proxy.election.is_none();
    for rule in policy.groups.iter().filter(|rule| is_forgetful && rule.has_budget()) {
        report.warn(&rule.place, "each restart renews this budget, since proxy.state_dir is false");
    }
}

/// Warns of what matches nothing in a running cluster.
pub(crate) fn check_against_cluster(
    policy: &Policy,
    (frameworks, hosts, total): (&[FrameworkInfo], &[&Host], &Quantities),
    report: &mut Report,
) {
    for rule in policy.rules.iter().filter(|rule| !frameworks.iter().any(|info| rule.matcher.matches(info))) {
        report.warn(&rule.place, "this rule matches no framework that the gate has, or has had lately");
    }
    for rule in
        policy.users.iter().filter(|rule| !frameworks.iter().any(|info| rule.name.matches(&info.user)))
    {
        report.warn(
            &rule.place,
            format!("no framework that the gate has, or has had lately, runs as {}", rule.name),
        );
    }
    // A gate that has yet to hear from the master knows no agent.
    if hosts.is_empty() {
        return;
    }
    for rule in policy.agents.iter().filter(|rule| !hosts.iter().any(|host| rule.matcher.matches(host))) {
        report.warn(&rule.place, "this rule matches no agent");
    }
    let mut warned = BTreeSet::new();
    for (place, name) in named_resources(policy) {
        if name != Name::Tasks && total.get(&name).is_zero() && warned.insert(name.clone()) {
            report.warn(&place, format!("no agent has the resource `{name}`"));
        }
    }
}

/// Those of `[defaults]` first, which rules inherit.
fn named_resources(policy: &Policy) -> Vec<(Place, Name)> {
    let mut named = Vec::new();
    let mut add = |place: &Place, all: &[&Amounts]| {
        named.extend(
            all.iter().flat_map(|amounts| amounts.0.keys()).map(|name| (place.clone(), name.clone())),
        );
    };
    let rules = policy.rules.iter().map(|rule| (&rule.place, &rule.settings));
    for (place, settings) in [(&Place::default(), &policy.defaults)].into_iter().chain(rules) {
        add(place, &[&settings.limits, &settings.min_offer, &settings.max_offer]);
    }
    for rule in policy.groups.iter().chain(policy.overrides.iter().map(|one| &one.rule)) {
        add(&rule.place, &[&rule.limits, &rule.guarantees, &rule.keep_free]);
    }
    for rule in &policy.users {
        add(&rule.place, &[&rule.limits]);
    }
    for rule in &policy.groups {
        let budgeted = rule.budget.iter().flatten().flat_map(|budget| budget.allowed.iter());
        named.extend(budgeted.map(|(name, _)| (rule.place.clone(), name.clone())));
    }
    named
}

fn unusable_offers(place: &Place, settings: &Settings, report: &mut Report) {
    for (key, most) in [("limits", &settings.limits), ("max_offer", &settings.max_offer)] {
        if let Some(name) = excess([&settings.min_offer], most) {
            report.warn(place, format!("min_offer has more {name} than {key}, so no offer would be shown"));
        }
    }
}

fn unmeasured_idleness(interval: std::time::Duration, policy: &Policy, report: &mut Report) {
    let top = Place::default();
    let rules = policy.rules.iter().map(|rule| (&rule.place, &rule.settings));
    let mut all = [(&top, &policy.defaults)].into_iter().chain(rules);
    if interval >= NEVER
        && let Some((place, _)) = all.find(|(_, settings)| settings.max_idle < NEVER)
    {
        report.warn(place, "max_idle does nothing, since proxy.measure_interval is \"never\"");
    }
}

fn unreachable_groups(policy: &Policy, report: &mut Report) {
    let declared = policy
        .groups
        .iter()
        .chain(policy.overrides.iter().map(|one| &one.rule))
        .map(|rule| (&rule.place, rule.name.clone()));
    let keepers = policy.agents.iter().flat_map(|rule| {
        rule.only.iter().filter_map(|path| Some((&rule.place, GroupName::new(path.clone()).ok()?)))
    });
    let templates = Vec::from_iter(policy.templates());
    let index = PrefixIndex::from_iter(templates.iter().map(|template| template.fixed_levels()));
    for (place, name) in declared.chain(keepers) {
        let levels = name.fixed_levels();
        let mut related = index.starts_of(&levels).chain(index.extensions_of(&levels));
        let is_reached =
            related.by_ref().take(MOST_COMPARED).any(|position| templates[position].may_reach(&name));
        if !is_reached && related.next().is_none() {
            report.warn(place, format!("no rule puts a framework in the group \"{}\"", name.path));
        }
    }
}

/// Guarantees must fit the group's own limits, and those of siblings must fit what is above them.
fn guarantees(policy: &Policy, report: &mut Report) {
    let mut promised: BTreeMap<GroupPath, (&Place, Vec<Amounts>)> = BTreeMap::new();
    let mut rules: Vec<_> = policy.groups.iter().map(|rule| (&rule.place, &rule.name.path)).collect();
    rules.sort_by_key(|(_, path)| *path);
    for &(place, path) in &rules {
        let group = policy.group(path);
        if let Some(name) = excess([&group.guarantees], &group.limits) {
            report.warn(place, format!("\"{path}\" is guaranteed more {name} than its limit allows"));
        }
        // Count it toward each ancestor, up to the first that has a guarantee to cover it.
        let mut above = path.parent();
        while !group.guarantees.is_empty()
            && let Some(ancestor) = above
        {
            let covers =
                policy.table_named(&ancestor).is_some() && !policy.group(&ancestor).guarantees.is_empty();
            above = if covers { None } else { ancestor.parent() };
            let (last, parts) = promised.entry(ancestor).or_insert((place, Vec::new()));
            *last = place.max(*last);
            parts.push(group.guarantees.clone());
        }
    }
    for (path, (place, parts)) in promised {
        let group = policy.group(&path);
        let percentages = parts.iter().flat_map(Amounts::percentages).take(MOST_COMPARED);
        let everything = percentages.map(|(name, _)| (name.clone(), Amount::Percent(100.0)));
        let bounds = [
            (Amounts(everything.collect()), "the whole cluster".to_owned()),
            (group.limits, format!("the limit of \"{path}\"")),
            (group.guarantees, format!("the guarantee of \"{path}\"")),
        ];
        if let Some((name, bound)) =
            bounds.iter().find_map(|(most, what)| Some((excess(&parts, most)?, what)))
        {
            report.warn(
                place,
                format!("guarantees cannot all be met: their {name} add up to more than {bound}"),
            );
        }
    }
}

fn idle_preemption(policy: &Policy, report: &mut Report) {
    let may_preempt = policy.may_preempt();
    for rule in policy.groups.iter().filter(|rule| rule.preempt_after.is_some_and(|after| after < NEVER)) {
        if rule.name.is_exact() && policy.group(&rule.name.path).guarantees.is_empty() {
            report.warn(&rule.place, "preempt_after does nothing for a group without guarantees");
        } else if !may_preempt {
            report.warn(&rule.place, "preempt_after does nothing, since no rule is preemptible");
        }
    }
    let groups = policy.groups.iter().filter_map(|rule| Some((&rule.place, rule.share_preempt_after?)));
    let rules = policy.rules.iter().map(|rule| (&rule.place, rule.settings.share_preempt_after));
    let top = Place::default();
    let mut afters = groups.chain(rules).chain([(&top, policy.defaults.share_preempt_after)]);
    if let Some((place, _)) = afters.find(|(_, after)| *after < NEVER && !may_preempt) {
        report.warn(place, "share_preempt_after does nothing, since no rule is preemptible");
    }
}

/// A resource of which the parts add up to more than `most`, whatever the size of the cluster.
fn excess<'a>(parts: impl IntoIterator<Item = &'a Amounts> + Clone, most: &Amounts) -> Option<&Name> {
    let exceeded = |(name, most): &(&Name, &Amount)| {
        let mut absolute = 0.0;
        let mut percent = 0.0;
        for part in parts.clone().into_iter().filter_map(|part| part.0.get(name)) {
            match part {
                Amount::Absolute(amount) => absolute += amount.to_f64(),
                Amount::Percent(part) => percent += part,
                Amount::OfParent(_) | Amount::Unlimited => {}
            }
        }
        match most {
            Amount::Absolute(most) => absolute > most.to_f64() + 1e-6,
            Amount::Percent(most) => percent > most + 1e-6 || percent >= *most && absolute > 0.0,
            Amount::OfParent(_) | Amount::Unlimited => false,
        }
    };
    most.0.iter().find(exceeded).map(|(name, _)| name)
}
