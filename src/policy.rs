//! The rules that the engine decides by, for frameworks, groups, users and agents. `config` reads them from the file.

pub(crate) mod amounts;
pub(crate) mod budget;
pub(crate) mod dispatcher;
pub(crate) mod group;
pub(crate) mod matcher;
mod origin;
mod overrides;
pub(crate) mod pattern;
pub(crate) mod place;
pub(crate) mod prefix_index;
mod rule;
pub(crate) mod schedule;
pub(crate) mod summary;
pub(crate) mod units;
pub(crate) mod user;

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

pub(crate) use amounts::Amounts;
pub(crate) use budget::{Budget, Period, WhenSpent};
pub(crate) use group::{GroupPath, GroupSettings, Order};
pub(crate) use matcher::{AgentMatch, FrameworkMatch};
pub(crate) use origin::Origin;
pub(crate) use overrides::Override;
pub(crate) use place::Place;
pub(crate) use rule::{Rule, Settings};
pub(crate) use schedule::coming_moment;

pub(crate) use crate::model::Mode;

use crate::model::{FrameworkInfo, Host, Quantities};
use amounts::Amount;
use group::{GroupName, GroupRule, Template};
use place::KeyPlaces;
use prefix_index::PrefixIndex;
use user::UserRule;

/// Everything that the engine decides by.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    /// What a framework gets that no rule matches.
    pub defaults: Settings,
    default_keys: KeyPlaces,
    pub rules: Vec<Rule>,
    pub groups: Vec<GroupRule>,
    pub agents: Vec<AgentRule>,
    pub users: Vec<UserRule>,
    pub sharing: Sharing,
    /// Those in files, and then those given by command. None applies before [`Self::as_of`].
    pub overrides: Vec<Override>,
    in_force: Vec<usize>,
    indexes: Arc<Indexes>,
}

/// Positions in the lists of a [`Policy`], so that finding a table takes no longer as the file grows.
#[derive(Debug, Default)]
struct Indexes {
    groups: PrefixIndex,
    users: PrefixIndex,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sharing {
    /// In how long past use fades by half. `None` if it does not count.
    pub half_life: Option<Duration>,
    pub time_zone: TimeZone,
    /// Whether tasks are steered to the agents that they fit best.
    pub pack: bool,
}

impl Default for Sharing {
    fn default() -> Self {
        Self { half_life: None, time_zone: TimeZone::UTC, pack: false }
    }
}

/// Keeps the agents that match for some groups and those below them.
#[derive(Clone, Debug)]
pub(crate) struct AgentRule {
    pub place: Place,
    pub keys: KeyPlaces,
    pub matcher: AgentMatch,
    pub only: Vec<GroupPath>,
}

impl Policy {
    /// Add its tables, and then [`Self::index`] it.
    pub(crate) fn new(defaults: Settings, default_keys: KeyPlaces, sharing: Sharing) -> Self {
        Self { defaults, default_keys, sharing, ..Self::default() }
    }

    pub(crate) fn settings_for(&self, framework: &FrameworkInfo) -> &Settings {
        self.rule_for(framework).map_or(&self.defaults, |rule| &rule.settings)
    }

    pub(crate) fn rule_for(&self, framework: &FrameworkInfo) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.matcher.matches(framework))
    }

    /// Overrides apply last.
    pub(crate) fn group(&self, path: &GroupPath) -> GroupSettings {
        let rules = self.tables_of_group(path).chain(self.overrides_of(path).map(|one| &one.rule));
        let mut settings = rules.fold(GroupSettings::default(), |sum, rule| rule.apply_to(sum));
        if settings.limits.has_part_of_parent() || settings.guarantees.has_part_of_parent() {
            let above = self.nearest_limits(&path.parent().unwrap_or_default());
            settings.limits = settings.limits.under(&above);
            settings.guarantees = settings.guarantees.under(&above);
        }
        settings
    }

    /// A framework's own, in a cluster that has `total`.
    pub(crate) fn limits_for(&self, framework: &FrameworkInfo, total: &Quantities) -> Quantities {
        let settings = self.settings_for(framework);
        if !settings.limits.has_part_of_parent() {
            return settings.limits.resolve(total);
        }
        settings.limits.clone().under(&self.nearest_limits(&settings.group_of(framework))).resolve(total)
    }

    /// For each resource, the limit of the group or else of the nearest above it that has one.
    fn nearest_limits(&self, path: &GroupPath) -> Amounts {
        let mut nearest = Amounts::default();
        for group in path.lineage() {
            for (name, amount) in self.group(&group).limits.0 {
                if amount != Amount::Unlimited {
                    nearest.0.entry(name).or_insert(amount);
                }
            }
        }
        nearest
    }

    /// In the order in which they apply: patterns in file order, and then the exact name.
    fn tables_of_group(&self, path: &GroupPath) -> impl DoubleEndedIterator<Item = &GroupRule> {
        let candidates =
            self.indexes.groups.starts_of(&path.text()).map(|position| (position, &self.groups[position]));
        let mut covering = Vec::from_iter(candidates.filter(|(_, rule)| rule.name.covers(path)));
        covering.sort_by_key(|(position, rule)| (rule.name.is_exact(), *position));
        covering.into_iter().map(|(_, rule)| rule)
    }

    /// The table whose name, or pattern, is spelt as `name` is.
    pub(crate) fn table_named(&self, name: &GroupPath) -> Option<&GroupRule> {
        let candidates = self.indexes.groups.starts_of(&name.text());
        candidates.map(|position| &self.groups[position]).find(|rule| rule.name.path == *name)
    }

    /// Once all tables have been read.
    pub(crate) fn index(&mut self) {
        let groups = self.groups.iter().map(|rule| rule.name.literal_start()).collect();
        let users = self.users.iter().map(|rule| pattern::literal_start(rule.name.first()).into()).collect();
        self.indexes = Indexes { groups, users }.into();
    }

    /// The groups that are named in full, which are there even while they have no framework. Some may come twice.
    pub(crate) fn named_groups(&self) -> impl Iterator<Item = &GroupPath> {
        self.group_rules().filter(|rule| rule.name.is_exact()).map(|rule| &rule.name.path)
    }

    /// Whether a table or an override covers the group, or a framework could land in it.
    pub(crate) fn may_have_group(&self, path: &GroupPath) -> bool {
        let mut tables = self.groups.iter().chain(self.overrides.iter().map(|one| &one.rule));
        let is_reached = |name: GroupName| self.templates().any(|template| template.may_reach(&name));
        tables.any(|rule| rule.name.covers(path) || rule.name.path.is_within(path))
            || GroupName::new(path.clone()).is_ok_and(is_reached)
    }

    fn group_rules(&self) -> impl Iterator<Item = &GroupRule> {
        self.groups.iter().chain(self.overrides_in_force().map(|one| &one.rule))
    }

    /// Each group template of the rules and the defaults.
    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.all_settings().filter_map(|settings| settings.group.as_ref())
    }

    /// Whether a framework's principal can change what applies to it.
    pub(crate) fn reads_principals(&self) -> bool {
        self.rules.iter().any(|rule| rule.matcher.reads_principal())
            || self.templates().any(Template::reads_principal)
    }

    /// Whether any limit is enforced, which takes usage from the operator API.
    pub(crate) fn has_limits(&self) -> bool {
        let has_limit = |settings: &Settings| {
            !settings.limits.is_empty()
                || !self.users.is_empty()
                || settings.group.is_some() && self.group_rules().next().is_some()
        };
        self.all_settings().any(|settings| settings.mode == Mode::Enforce && has_limit(settings))
    }

    pub(crate) fn may_preempt(&self) -> bool {
        self.all_settings().any(|settings| settings.preemptible)
    }

    pub(crate) fn keeps_free(&self) -> bool {
        self.group_rules().any(|rule| !rule.keep_free.is_empty())
    }

    pub(crate) fn has_budgets(&self) -> bool {
        self.groups.iter().any(GroupRule::has_budget)
    }

    fn all_settings(&self) -> impl Iterator<Item = &Settings> {
        self.rules.iter().map(|rule| &rule.settings).chain([&self.defaults])
    }

    /// `None` if anyone may use the agent.
    pub(crate) fn agent_rule(&self, host: &Host) -> Option<&AgentRule> {
        self.agents.iter().find(|rule| rule.matcher.matches(host))
    }
}
