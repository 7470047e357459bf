//! A simulated cluster with its jobs, perhaps with a gate in front.

use std::error::Error;
use std::net::SocketAddr;
use std::path::Path;

use super::client::Runner;
use super::master::SimulatedMaster;
use crate::app::{App, Bequest, Setup};
use crate::config;
use crate::model::{Name, Quantities};
use crate::sim::Job;
use crate::wire::Encoding;

pub(crate) type Result<T> = std::result::Result<T, Box<dyn Error>>;

pub(crate) struct Testbed {
    master: SimulatedMaster,
    gate: Option<App>,
    pub jobs: Vec<Runner>,
}

impl Testbed {
    /// It has a gate if there is a policy.
    pub(crate) fn new(agents: &[Quantities], policy: Option<&str>) -> Result<Self> {
        let master = SimulatedMaster::start(agents)?;
        let Some(policy) = policy else { return Ok(Self { master, gate: None, jobs: Vec::new() }) };
        let any_port = "proxy = { listen = '127.0.0.1:0', admin = '127.0.0.1:0', state_dir = false }";
        let text = format!("{any_port}\nmesos.masters = '{}'\n{policy}", master.address);
        let (config, _) = config::read(Path::new("demo"), text.as_bytes(), None)?;
        let mut setup = Setup::load(config)?;
        setup.file = Some("demo".into());
        setup.policy_files = vec![("demo".into(), policy.into())];
        Ok(Self { master, gate: Some(App::start(setup, None, Bequest::default())?), jobs: Vec::new() })
    }

    pub(crate) fn admin(&self) -> Option<SocketAddr> {
        self.gate.as_ref().map(|gate| gate.admin)
    }

    pub(crate) fn launch(&self, job: Job) -> Result<Runner> {
        let address = self.gate.as_ref().map_or(self.master.address, |gate| gate.listen);
        Ok(Runner::start(job, address, Encoding::Json, Encoding::Json)?)
    }

    /// In tasks, and in offers.
    pub(crate) fn cpus(&self, name: &str) -> (f64, f64) {
        let (used, offered) = self.master.inspect(|cluster| cluster.holdings(name));
        (used.get(&Name::Cpus).to_f64(), offered.get(&Name::Cpus).to_f64())
    }
}
