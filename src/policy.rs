//! The config file, turned into validated rules.

mod address;
mod budget;
mod diagnostic;
mod file;
mod group;
mod lint;
mod matcher;
mod rule;
#[cfg(test)]
mod tests;
pub(crate) mod units;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

pub(crate) use address::MasterAddress;
pub(crate) use budget::Budget;
pub(crate) use diagnostic::{Diagnostic, Report};
pub(crate) use file::read;
pub(crate) use group::{GroupPath, GroupSettings};
pub(crate) use matcher::{AgentMatch, FrameworkMatch};
pub(crate) use rule::{Mode, Rule, Settings};

use crate::model::{FrameworkInfo, Host};
use group::GroupRule;
use rule::Overrides;

#[derive(Clone, Debug, Default)]
pub(crate) struct Config {
    pub proxy: ProxyConfig,
    pub mesos: MesosConfig,
    pub policy: Policy,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ProxyConfig {
    pub listen: SocketAddr,
    pub admin: SocketAddr,
    /// The `host:port` that frameworks reach the gate at, where their requests do not say.
    pub advertise: Option<String>,
    pub state_dir: Option<PathBuf>,
}

impl Default for ProxyConfig {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 5055).into(),
            admin: (Ipv4Addr::LOCALHOST, 5056).into(),
            advertise: None,
            state_dir: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct MesosConfig {
    pub masters: Vec<MasterAddress>,
    pub principal: Option<String>,
    pub secret_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

/// Everything that the engine decides by.
#[derive(Clone, Debug, Default)]
pub(crate) struct Policy {
    /// What a framework gets that no rule matches.
    pub defaults: Settings,
    pub rules: Vec<Rule>,
    pub groups: Vec<GroupRule>,
    pub agents: Vec<AgentRule>,
}

/// Keeps the agents that match for some groups and those below them.
#[derive(Clone, Debug)]
pub(crate) struct AgentRule {
    pub line: usize,
    pub matcher: AgentMatch,
    pub only: Vec<GroupPath>,
}

impl Policy {
    pub(crate) fn settings_for(&self, framework: &FrameworkInfo) -> &Settings {
        let rule = self.rules.iter().find(|rule| rule.matcher.matches(framework));
        rule.map_or(&self.defaults, |rule| &rule.settings)
    }

    /// Patterns apply in file order, and the exact name last.
    pub(crate) fn group(&self, path: &GroupPath) -> GroupSettings {
        let (exact, patterns): (Vec<_>, Vec<_>) =
            self.groups.iter().filter(|rule| rule.name.covers(path)).partition(|r| r.name.is_exact());
        patterns.into_iter().chain(exact).fold(GroupSettings::default(), |sum, rule| rule.apply_to(sum))
    }

    /// The groups that an agent is kept for, or `None` if anyone may use it.
    pub(crate) fn keepers_of(&self, host: &Host) -> Option<&[GroupPath]> {
        self.agents.iter().find(|rule| rule.matcher.matches(host)).map(|rule| &*rule.only)
    }
}
