//! Asks agents what their tasks really use.

mod samples;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use dashmap::DashMap;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::sleep;
use tracing::warn;

use super::directory::{Directory, Site};
use crate::api::{Measured, Unmeasured};
use crate::model::{AgentId, CpuReading, FrameworkId, Name, Resource, ResourceTime};
use crate::net::master::Master;
use crate::policy::units::NEVER;
use crate::util::text::bounded;
use crate::util::throttle::Throttle;
use samples::{Report, Samples};

/// At most this many agents are asked at once, with a second's pause before the next.
const BATCH: usize = 32;
/// An agent that did not answer is left alone for this many intervals.
const BACK_OFF: u32 = 3;
const MOST_LISTED: usize = 20;

#[derive(Default)]
pub(crate) struct AgentUsage {
    interval: Mutex<Duration>,
    readings: DashMap<AgentId, Reading>,
    /// What each framework was measured to use since that was last taken.
    untaken: DashMap<FrameworkId, ResourceTime>,
}

struct Reading {
    asked: Instant,
    samples: Samples,
    /// If the last try failed.
    trouble: Option<Unmeasured>,
}

impl AgentUsage {
    pub(crate) fn set_interval(&self, interval: Duration) {
        *self.interval.lock() = interval;
    }

    /// Leaves out agents that do not answer.
    pub(crate) fn totals(&self) -> HashMap<FrameworkId, Measured> {
        let mut totals = HashMap::<FrameworkId, Measured>::new();
        for reading in self.readings.iter().filter(|reading| reading.trouble.is_none()) {
            for (framework, measured) in reading.samples.latest() {
                let sum = totals.entry(framework.clone()).or_default();
                sum.mem += measured.mem;
                sum.cpus = sum.cpus.into_iter().chain(measured.cpus).reduce(|sum, more| sum + more);
            }
        }
        totals
    }

    /// How many agents that run something cannot be read, and the first of them.
    pub(crate) fn unmeasured(&self) -> (usize, Vec<Unmeasured>) {
        let mut agents = Vec::from_iter(self.readings.iter().filter_map(|reading| reading.trouble.clone()));
        let count = agents.len();
        agents.sort_by(|one, other| one.hostname.cmp(&other.hostname));
        agents.truncate(MOST_LISTED);
        (count, agents)
    }

    pub(crate) fn take_measured(&self, framework: &FrameworkId) -> ResourceTime {
        self.untaken.remove(framework).map(|(_, measured)| measured).unwrap_or_default()
    }

    pub(super) async fn poll(
        &self,
        master: &Master,
        directory: impl Fn() -> Arc<Directory>,
        report: impl Fn(CpuReading),
    ) -> Infallible {
        let warnings = Throttle::default();
        let mut cursor = 0;
        loop {
            sleep(Duration::from_secs(1)).await;
            let directory = directory();
            let interval = *self.interval.lock();
            self.readings.retain(|agent, _| interval < NEVER && directory.site(agent).is_some());
            self.untaken.retain(|framework, _| directory.registered.contains_key(framework));
            let (done, rest) = directory.busy.split_at(cursor.min(directory.busy.len()));
            let sites = rest.iter().chain(done).enumerate();
            let most = if interval < NEVER { BATCH } else { 0 };
            let due: Vec<_> =
                sites.filter(|(_, site)| self.is_due(&site.agent, interval)).take(most).collect();
            cursor = due.last().map_or(0, |(step, _)| (cursor + step + 1) % directory.busy.len());

            let answers = join_all(due.iter().map(|(_, site)| ask(master, site))).await;
            for ((_, site), answer) in due.into_iter().zip(answers) {
                if let Some(cause) = self.record(site, answer) {
                    warnings
                        .then(|| warn!(agent = ?site.host.name(), "cannot measure use on an agent: {cause}"));
                }
                report(self.cpu_reading(&site.agent));
            }
        }
    }

    /// It names no framework if the agent has not answered twice in a row.
    fn cpu_reading(&self, agent: &AgentId) -> CpuReading {
        let reading = self.readings.get(agent).filter(|reading| reading.trouble.is_none());
        let since = reading.as_ref().and_then(|reading| reading.samples.answered_before());
        let busiest = reading.map(|reading| reading.samples.busiest()).unwrap_or_default();
        CpuReading { agent: agent.clone(), since: since.unwrap_or_else(Instant::now), busiest }
    }

    fn is_due(&self, agent: &AgentId, interval: Duration) -> bool {
        let wait = |reading: &Reading| if reading.trouble.is_none() { interval } else { interval * BACK_OFF };
        self.readings.get(agent).is_none_or(|reading| reading.asked.elapsed() >= wait(&reading))
    }

    /// Returns the cause if the agent has just stopped answering.
    fn record(&self, site: &Site, answer: Result<Vec<Report>, String>) -> Option<String> {
        let now = Instant::now();
        let new = || Reading { asked: now, samples: Samples::default(), trouble: None };
        let mut reading = self.readings.entry(site.agent.clone()).or_insert_with(new);
        reading.asked = now;
        let was_answering = reading.trouble.take().is_none();
        match answer {
            Ok(reports) => {
                let cpus = Resource::sum(site.resources.iter()).get(&Name::Cpus).to_f64();
                for (framework, used) in reading.samples.update(reports, cpus, now) {
                    *self.untaken.entry(framework).or_default() += &used;
                }
                None
            }
            Err(cause) => {
                reading.samples.note_gap();
                let hostname = site.host.name().into();
                reading.trouble = Some(Unmeasured { id: site.agent.text(), hostname, cause: cause.clone() });
                was_answering.then_some(cause)
            }
        }
    }
}

async fn ask(master: &Master, site: &Site) -> Result<Vec<Report>, String> {
    let address = site.address.ok_or("the master lists no address for it")?;
    let answer = master.ask_agent(&site.host.name(), address, "/monitor/statistics").await;
    let answer = answer.map_err(|cause| bounded(&cause.to_string()))?;
    serde_json::from_str(&String::from_utf8_lossy(&answer))
        .map_err(|_| "its statistics are unreadable".into())
}
