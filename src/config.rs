//! The config file: the settings of the process itself, and the reader of those and of the policy.

pub(crate) mod address;
pub(crate) mod file;
mod lint;
pub(crate) mod report;
mod summary;
#[cfg(test)]
pub(crate) mod tests;

pub(crate) use address::{MasterAddress, Masters, ZooKeeperAddress};
pub(crate) use file::without_comments;
pub(crate) use file::{
    Files, MOST_INCLUDED, policy_only, read, read_order, read_with_includes, salvage_proxy,
};
pub(crate) use lint::check_against_cluster;
pub(crate) use report::Report;

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;

use crate::policy::{Policy, units};
use file::ADMIN_TOKEN;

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
