//! Reads the tables that the main file and those that it includes may all have.

use std::collections::BTreeMap;

use super::table::{Item, Table};
use super::{amounts, budget, values};
use crate::config::report::Report;
use crate::policy::group::GroupRule;
use crate::policy::matcher::{Conditions, Subject};
use crate::policy::schedule::Schedule;
use crate::policy::user::UserRule;
use crate::policy::{AgentMatch, AgentRule, FrameworkMatch, Override, Place, Policy, Rule, Settings};

pub(super) fn read_into(root: &mut Table<'_>, policy: &mut Policy) {
    let rules = root.sections("frameworks", |table| Rule {
        place: table.place(),
        keys: table.key_places(),
        matcher: FrameworkMatch(table.section("match", read_framework_match)),
        settings: read_settings(table, policy.defaults.clone()),
    });
    policy.rules.extend(rules);
    policy.groups.extend(root.section("groups", Table::entries).iter().filter_map(read_group));
    policy.users.extend(root.section("users", Table::entries).iter().filter_map(read_user));
    policy.agents.extend(root.sections("agents", read_agents));
    let overrides = root.sections("overrides", |table| read_override(table, policy));
    policy.overrides.extend(overrides.into_iter().flatten());
}

/// Within one file, TOML itself refuses them.
pub(super) fn refuse_duplicates(policy: &Policy, report: &mut Report) {
    let groups = policy.groups.iter().map(|rule| (format!("the group \"{}\"", rule.name.path), &rule.place));
    let users = policy.users.iter().map(|rule| (format!("the user {}", rule.name), &rule.place));
    let mut first = BTreeMap::<String, &Place>::new();
    for (what, place) in groups.chain(users) {
        if let Some(earlier) = first.get(&what).filter(|earlier| earlier.file != place.file) {
            report.blame(earlier);
            let earlier = earlier.within(&report.file);
            report.error(place, format!("{what} is also defined at {earlier}"));
        }
        first.entry(what).or_insert(place);
    }
}

/// A table changes `settings` key by key, and resource by resource.
pub(super) fn read_settings(table: &mut Table<'_>, mut settings: Settings) -> Settings {
    settings.limits.override_with(table.value("limits", amounts::limits));
    settings.min_offer.override_with(table.value("min_offer", amounts::resources));
    settings.max_offer.override_with(table.value("max_offer", amounts::resources));
    let hold = table.value("hold", values::positive_duration);
    let contended_hold = table.value("contended_hold", values::positive_duration);
    table.set("max_refuse", &mut settings.max_refuse, values::positive_duration);
    table.set("keep_room", &mut settings.keep_room, values::duration);
    table.set("weight", &mut settings.weight, values::weight);
    table.set("group", &mut settings.group, values::template);
    table.set("gang", &mut settings.gang, values::flag);
    table.set("preemptible", &mut settings.preemptible, values::flag);
    table.set("min_run_time", &mut settings.min_run_time, values::duration);
    table.set("preempt_grace", &mut settings.preempt_grace, values::grace);
    table.set("share_preempt_after", &mut settings.share_preempt_after, values::duration);
    table.set("priority", &mut settings.priority, values::priority);
    table.set("max_run_time", &mut settings.max_run_time, values::positive_duration);
    table.set("max_idle", &mut settings.max_idle, values::positive_duration);
    table.set("mode", &mut settings.mode, values::mode);
    settings.set_deadlines(hold, contended_hold, settings.gang && table.has("gang"));
    settings
}

fn read_framework_match(table: &mut Table<'_>) -> Conditions {
    let plain = [
        ("name", Subject::Name),
        ("role", Subject::Role),
        ("principal", Subject::Principal),
        ("user", Subject::User),
        ("hostname", Subject::Hostname),
        ("id", Subject::Id),
    ];
    read_conditions(table, plain, ("labels", Subject::Label))
}

fn read_conditions<const N: usize>(
    table: &mut Table<'_>,
    plain: [(&'static str, Subject); N],
    (pairs_key, pair_subject): (&'static str, fn(String) -> Subject),
) -> Conditions {
    let mut conditions = Conditions::default();
    for (key, subject) in plain {
        conditions.0.extend(table.value(key, values::pattern).map(|pattern| (subject, pattern)));
    }
    for pair in table.section(pairs_key, Table::entries) {
        conditions
            .0
            .extend(pair.read(values::pattern).map(|pattern| (pair_subject(pair.key.into()), pattern)));
    }
    conditions
}

fn read_group(item: &Item<'_>) -> Option<GroupRule> {
    let name = item.read(|item| values::group_name(item, item.key))?;
    item.table(|table| {
        let (limits, max_frameworks) = table.value("limits", amounts::group_limits).unwrap_or_default();
        GroupRule {
            place: table.place(),
            keys: table.key_places(),
            name,
            limits,
            max_frameworks,
            guarantees: table.value("guarantees", amounts::guarantees).unwrap_or_default(),
            weight: table.value("weight", values::weight),
            preempt_after: table.value("preempt_after", values::duration),
            share_preempt_after: table.value("share_preempt_after", values::duration),
            keep_free: table.value("keep_free", amounts::resources).unwrap_or_default(),
            budget: table.value("budget", budget::read),
            order: table.value("order", values::order),
        }
    })
}

fn read_agents(table: &mut Table<'_>) -> AgentRule {
    table.require("only", "only = [\"ml\"]");
    let matcher = table.section("match", |table| {
        read_conditions(table, [("hostname", Subject::Hostname)], ("attributes", Subject::Attribute))
    });
    AgentRule {
        place: table.place(),
        keys: table.key_places(),
        matcher: AgentMatch(matcher),
        only: table.value("only", values::group_paths).unwrap_or_default(),
    }
}

fn read_user(item: &Item<'_>) -> Option<UserRule> {
    let name = item.read(values::user_name)?;
    item.table(|table| {
        let (limits, max_frameworks) = table.value("limits", amounts::group_limits).unwrap_or_default();
        UserRule { place: table.place(), keys: table.key_places(), name, limits, max_frameworks }
    })
}

pub(super) fn read_override(table: &mut Table<'_>, policy: &Policy) -> Option<Override> {
    if let Err(cause) = table.bounds().count_override() {
        table.error(&cause);
    }
    table.require("group", "group = \"batch\"");
    let name = table.value("group", |item| values::group_name(item, item.text()?));
    let zone = &policy.sharing.time_zone;
    let schedule = Schedule {
        weekly: table.value("when", values::windows).unwrap_or_default(),
        from: table.value("from", |item| values::moment(item, zone)),
        until: table.value("until", |item| values::moment(item, zone)),
    };
    let (limits, max_frameworks) = table.value("limits", amounts::group_limits).unwrap_or_default();
    let guarantees = table.value("guarantees", amounts::guarantees).unwrap_or_default();
    let weight = table.value("weight", values::weight);
    let keep_free = table.value("keep_free", amounts::resources).unwrap_or_default();
    let note = table.value("note", |item| item.text().map(String::from));
    if !["when", "from", "until"].iter().any(|key| table.has(key)) {
        table.error("say when it is in force, with `when`, or with `from` and `until`");
    }
    if !["limits", "guarantees", "weight", "keep_free"].iter().any(|key| table.has(key)) {
        table.error("it changes nothing; give it limits, guarantees, weight or keep_free");
    }
    if schedule.from.zip(schedule.until).is_some_and(|(from, until)| until <= from) {
        table.error("`until` is not after `from`");
    }
    let unchanged = GroupRule::new(table.place(), name?);
    let rule = GroupRule {
        keys: table.key_places(),
        limits,
        max_frameworks,
        guarantees,
        weight,
        keep_free,
        ..unchanged
    };
    Some(Override { rule, schedule, note, order: None })
}
