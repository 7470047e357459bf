//! Warnings about a policy that is valid but cannot be what its author meant.

use std::collections::BTreeMap;

use super::amounts::Amount;
use super::group::GroupName;
use super::matcher::Conditions;
use super::units::NEVER;
use super::{Amounts, Config, GroupPath, Policy, Report, Settings};
use crate::model::Name;

pub(super) fn check(Config { proxy, policy, .. }: &Config, report: &mut Report) {
    shadowed(policy.rules.iter().map(|rule| (rule.line, &rule.matcher.0)).collect(), report);
    shadowed(policy.agents.iter().map(|rule| (rule.line, &rule.matcher.0)).collect(), report);
    for rule in &policy.rules {
        unusable_offers(rule.line, &rule.settings, report);
    }
    unreachable_groups(policy, report);
    guarantees(policy, report);
    idle_preemption(policy, report);
    let is_forgetful = proxy.state_dir.is_none() && proxy.election.is_none();
    for rule in policy.groups.iter().filter(|rule| is_forgetful && rule.has_budget()) {
        report.warn(rule.line, "each restart renews this budget, since proxy.state_dir is not set");
    }
}

fn shadowed(rules: Vec<(usize, &Conditions)>, report: &mut Report) {
    for (index, (line, conditions)) in rules.iter().enumerate() {
        if let Some((first, _)) = rules[..index].iter().find(|(_, earlier)| earlier.shadows(conditions)) {
            report.warn(*line, format!("this rule can never match: the one on line {first} comes first"));
        }
    }
}

fn unusable_offers(line: usize, settings: &Settings, report: &mut Report) {
    for (key, most) in [("limits", &settings.limits), ("max_offer", &settings.max_offer)] {
        if let Some(name) = excess([&settings.min_offer], most) {
            report.warn(line, format!("min_offer has more {name} than {key}, so no offer would be shown"));
        }
    }
}

fn unreachable_groups(policy: &Policy, report: &mut Report) {
    let declared = policy.groups.iter().map(|rule| (rule.line, rule.name.clone()));
    let keepers = policy.agents.iter().flat_map(|rule| {
        rule.only.iter().filter_map(|path| Some((rule.line, GroupName::new(path.clone()).ok()?)))
    });
    for (line, name) in declared.chain(keepers) {
        if !policy.all_settings().filter_map(|s| s.group.as_ref()).any(|group| group.may_reach(&name)) {
            report.warn(line, format!("no rule puts a framework in the group \"{}\"", name.path));
        }
    }
}

/// Guarantees must fit the group's own limits, and those of siblings must fit what is above them.
fn guarantees(policy: &Policy, report: &mut Report) {
    let mut promised: BTreeMap<GroupPath, (usize, Vec<Amounts>)> = BTreeMap::new();
    let mut rules: Vec<_> = policy.groups.iter().map(|rule| (rule.line, &rule.name.path)).collect();
    rules.sort_by_key(|(_, path)| *path);
    for &(line, path) in &rules {
        let group = policy.group(path);
        if let Some(name) = excess([&group.guarantees], &group.limits) {
            report.warn(line, format!("\"{path}\" is guaranteed more {name} than its limit allows"));
        }
        // Count it toward each ancestor, up to the first that has a guarantee to cover it.
        let mut above = path.parent();
        while let Some(ancestor) = above.filter(|_| !group.guarantees.is_empty()) {
            let covers = rules.iter().any(|(_, path)| **path == ancestor)
                && !policy.group(&ancestor).guarantees.is_empty();
            above = ancestor.parent().filter(|_| !covers);
            let (last_line, parts) = promised.entry(ancestor).or_default();
            *last_line = line.max(*last_line);
            parts.push(group.guarantees.clone());
        }
    }
    for (path, (line, parts)) in promised {
        let group = policy.group(&path);
        let everything = parts.iter().flat_map(|b| b.0.keys()).map(|n| (n.clone(), Amount::Percent(100.0)));
        let bounds = [
            (Amounts(everything.collect()), "the whole cluster".to_owned()),
            (group.limits, format!("the limit of \"{path}\"")),
            (group.guarantees, format!("the guarantee of \"{path}\"")),
        ];
        if let Some((name, bound)) =
            bounds.iter().find_map(|(most, what)| Some((excess(&parts, most)?, what)))
        {
            report.warn(
                line,
                format!("guarantees cannot all be met: their {name} add up to more than {bound}"),
            );
        }
    }
}

fn idle_preemption(policy: &Policy, report: &mut Report) {
    for rule in policy.groups.iter().filter(|rule| rule.preempt_after.is_some_and(|after| after < NEVER)) {
        if rule.name.is_exact() && policy.group(&rule.name.path).guarantees.is_empty() {
            report.warn(rule.line, "preempt_after does nothing for a group without guarantees");
        } else if !policy.may_preempt() {
            report.warn(rule.line, "preempt_after does nothing, since no rule is preemptible");
        }
    }
    let groups = policy.groups.iter().filter_map(|rule| Some((rule.line, rule.share_preempt_after?)));
    let rules = policy.rules.iter().map(|rule| (rule.line, rule.settings.share_preempt_after));
    let mut afters = groups.chain(rules).chain([(1, policy.defaults.share_preempt_after)]);
    if let Some((line, _)) = afters.find(|(_, after)| *after < NEVER && !policy.may_preempt()) {
        report.warn(line, "share_preempt_after does nothing, since no rule is preemptible");
    }
}

/// A resource of which the parts add up to more than `most`, whatever the size of the cluster.
fn excess<'a>(parts: impl IntoIterator<Item = &'a Amounts> + Clone, most: &Amounts) -> Option<&Name> {
    let exceeded = |(name, most): &(&Name, &Amount)| {
        let (mut absolute, mut percent) = (0.0, 0.0);
        for part in parts.clone().into_iter().filter_map(|part| part.0.get(name)) {
            match part {
                Amount::Absolute(amount) => absolute += amount.to_f64(),
                Amount::Percent(part) => percent += part,
                Amount::Unlimited => {}
            }
        }
        match most {
            Amount::Absolute(most) => absolute > most.to_f64() + 1e-6,
            Amount::Percent(most) => percent > most + 1e-6 || percent >= *most && absolute > 0.0,
            Amount::Unlimited => false,
        }
    };
    most.0.iter().find(exceeded).map(|(name, _)| name)
}
