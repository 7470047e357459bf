//! The config file, turned into validated rules.

mod address;
mod amounts;
mod budget;
mod diagnostic;
mod file;
mod group;
mod lint;
mod matcher;
mod origin;
mod overrides;
mod pattern;
mod prefix_index;
mod rule;
mod schedule;
mod summary;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod units;
mod user;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use jiff::tz::TimeZone;

pub(crate) use address::{MasterAddress, Masters, ZooKeeperAddress};
pub(crate) use amounts::Amounts;
pub(crate) use budget::{Budget, Period, WhenSpent};
pub(crate) use diagnostic::{Place, Report};
pub(crate) use file::{
    ADMIN_TOKEN, Files, MOST_INCLUDED, policy_only, read, read_order, read_with_includes, salvage_proxy,
    without_comments,
};
pub(crate) use group::{GroupPath, GroupSettings};
pub(crate) use lint::check_against_cluster;
pub(crate) use matcher::{AgentMatch, FrameworkMatch};
pub(crate) use origin::Origin;
pub(crate) use overrides::Override;
pub(crate) use rule::{Rule, Settings};
pub(crate) use schedule::coming_moment;

pub(crate) use crate::model::Mode;

use crate::model::{FrameworkInfo, Host};
use diagnostic::KeyPlaces;
use group::{GroupRule, Template};
use prefix_index::PrefixIndex;
use user::UserRule;

/// So that a month can be compared with the same one a year before.
const THIRTEEN_MONTHS: Duration = Duration::from_secs(13 * units::MONTH);

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub proxy: ProxyConfig,
    pub mesos: MesosConfig,
    pub policy: Policy,
}

impl Config {
    pub(crate) fn for_masters(masters: Masters) -> Self {
        Self { mesos: MesosConfig { masters, ..MesosConfig::default() }, ..Self::default() }
    }

    /// Whether the main file itself holds a secret.
    pub(crate) fn has_password(&self) -> bool {
        self.mesos.has_password_in_file || self.proxy.election.as_ref().is_some_and(|zk| zk.digest.is_some())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ProxyConfig {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    /// The `host:port` that frameworks reach the gate at, where their requests do not say.
    pub advertise: Option<String>,
    pub state_dir: StateDir,
    pub operator_calls: OperatorCalls,
    pub failover: FailoverConfig,
    pub identity: Option<Identity>,
    pub client_ca_file: Option<PathBuf>,
    pub driver_credentials: Option<PathBuf>,
    pub driver_networks: Vec<IpNet>,
    pub admin_token_file: Option<PathBuf>,
    pub tokens: Vec<TokenFile>,
    pub election: Option<ZooKeeperAddress>,
    /// How often agents are asked what their tasks really use.
    pub measure_interval: Duration,
    /// For how long reports of use can be made.
    pub keep_usage: Duration,
    pub recording: RecordingConfig,
}

/// Where the gate keeps what must survive a restart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StateDir {
    /// Where the system says that programs keep their state.
    Usual,
    At(PathBuf),
    Nowhere,
}

/// What becomes of a request on the frameworks' port that would change something at the master.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum OperatorCalls {
    #[default]
    Refuse,
    Pass,
}

impl OperatorCalls {
    pub(crate) fn as_str(self) -> &'static str {
        if self == Self::Refuse { "refuse" } else { "pass" }
    }
}

/// How much traffic is kept for forecasts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct RecordingConfig {
    pub keep: Duration,
    /// In bytes.
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct FailoverConfig {
    /// The least `failover_timeout` that the master is told.
    pub floor: Duration,
    /// How long a framework that the gate cut off has to come back.
    pub grace: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct TokenFile {
    pub name: String,
    pub file: PathBuf,
    pub may: Permission,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Permission {
    Read,
    Operate,
}

impl Permission {
    pub(crate) fn as_str(self) -> &'static str {
        if self == Self::Read { "read" } else { "operate" }
    }
}

/// The files of a TLS certificate.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Identity {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

impl ProxyConfig {
    /// With that in `admin_token_file` first.
    pub(crate) fn all_tokens(&self) -> Vec<TokenFile> {
        let admin = |file: &PathBuf| TokenFile {
            name: ADMIN_TOKEN.into(),
            file: file.clone(),
            may: Permission::Operate,
        };
        self.admin_token_file.iter().map(admin).chain(self.tokens.clone()).collect()
    }
}

impl Default for ProxyConfig {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 5055).into(),
            admin: (Ipv4Addr::LOCALHOST, 5056).into(),
            advertise: None,
            state_dir: StateDir::Usual,
            operator_calls: OperatorCalls::Refuse,
            failover: FailoverConfig {
                floor: Duration::from_secs(24 * 3600),
                grace: Duration::from_secs(90),
            },
            identity: None,
            client_ca_file: None,
            driver_credentials: None,
            driver_networks: Vec::new(),
            admin_token_file: None,
            tokens: Vec::new(),
            election: None,
            measure_interval: Duration::from_secs(10),
            keep_usage: THIRTEEN_MONTHS,
            recording: RecordingConfig { keep: Duration::from_secs(7 * 86_400), size: 512 << 20 },
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct MesosConfig {
    pub masters: Masters,
    /// Also if the command line has replaced the file's `masters`.
    pub has_password_in_file: bool,
    pub principal: Option<String>,
    pub secret_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub identity: Option<Identity>,
}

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
}

impl Default for Sharing {
    fn default() -> Self {
        Self { half_life: None, time_zone: TimeZone::UTC }
    }
}

/// Keeps the agents that match for some groups and those below them.
#[derive(Clone, Debug)]
pub(crate) struct AgentRule {
    pub place: Place,
    keys: KeyPlaces,
    pub matcher: AgentMatch,
    pub only: Vec<GroupPath>,
}

impl Policy {
    pub(crate) fn settings_for(&self, framework: &FrameworkInfo) -> &Settings {
        self.rule_for(framework).map_or(&self.defaults, |rule| &rule.settings)
    }

    pub(crate) fn rule_for(&self, framework: &FrameworkInfo) -> Option<&Rule> {
        self.rules.iter().find(|rule| rule.matcher.matches(framework))
    }

    /// Overrides apply last.
    pub(crate) fn group(&self, path: &GroupPath) -> GroupSettings {
        let rules = self.tables_of_group(path).chain(self.overrides_of(path).map(|one| &one.rule));
        rules.fold(GroupSettings::default(), |sum, rule| rule.apply_to(sum))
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
    fn table_named(&self, name: &GroupPath) -> Option<&GroupRule> {
        let candidates = self.indexes.groups.starts_of(&name.text());
        candidates.map(|position| &self.groups[position]).find(|rule| rule.name.path == *name)
    }

    /// Once all tables have been read.
    fn index(&mut self) {
        let groups = self.groups.iter().map(|rule| rule.name.literal_start()).collect();
        let users = self.users.iter().map(|rule| pattern::literal_start(rule.name.first()).into()).collect();
        self.indexes = Indexes { groups, users }.into();
    }

    /// The groups that are named in full, which are there even while they have no framework. Some may come twice.
    pub(crate) fn named_groups(&self) -> impl Iterator<Item = &GroupPath> {
        self.group_rules().filter(|rule| rule.name.is_exact()).map(|rule| &rule.name.path)
    }

    fn group_rules(&self) -> impl Iterator<Item = &GroupRule> {
        self.groups.iter().chain(self.overrides_in_force().map(|one| &one.rule))
    }

    /// Each group template of the rules and the defaults.
    fn templates(&self) -> impl Iterator<Item = &Template> {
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
