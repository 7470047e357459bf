//! Asks agents what their tasks really use.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use dashmap::DashMap;
use futures_util::future::join_all;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Method, StatusCode};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::sleep;
use tracing::warn;

use super::directory::Directory;
use crate::api::Measured;
use crate::master::{self, Master, Outgoing};
use crate::model::{AgentId, FrameworkId, Name, ResourceTime};
use crate::policy::MasterAddress;
use crate::policy::units::NEVER;
use crate::throttle::Throttle;

/// At most this many agents are asked at once, with a second's pause before the next.
const BATCH: usize = 32;
const DEADLINE: Duration = Duration::from_secs(3);
const LARGEST_ANSWER: usize = 8 << 20;
/// An agent that did not answer is left alone for this many intervals.
const BACK_OFF: u32 = 3;

#[derive(Default)]
pub(crate) struct AgentUsage {
    interval: Mutex<Duration>,
    readings: DashMap<AgentId, Reading>,
    /// What each framework was measured to use since that was last taken.
    untaken: DashMap<FrameworkId, ResourceTime>,
}

struct Reading {
    at: Instant,
    /// `None` if the agent did not answer.
    executors: Option<Vec<Use>>,
}

struct Use {
    framework: FrameworkId,
    executor: String,
    timestamp: f64,
    cpu_seconds: f64,
    /// Those since the reading before, or all if it was not in that.
    new_cpu_seconds: f64,
    measured: Measured,
}

#[derive(Deserialize)]
struct Report {
    framework_id: String,
    executor_id: String,
    #[serde(default)]
    statistics: Statistics,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Statistics {
    timestamp: f64,
    cpus_user_time_secs: f64,
    cpus_system_time_secs: f64,
    mem_rss_bytes: f64,
}

impl AgentUsage {
    pub(crate) fn set_interval(&self, interval: Duration) {
        *self.interval.lock() = interval;
    }

    /// Leaves out agents that do not answer.
    pub(crate) fn totals(&self) -> HashMap<FrameworkId, Measured> {
        let mut totals = HashMap::<FrameworkId, Measured>::new();
        for reading in &self.readings {
            for Use { framework, measured, .. } in reading.executors.iter().flatten() {
                let sum = totals.entry(framework.clone()).or_default();
                sum.mem += measured.mem;
                sum.cpus = sum.cpus.into_iter().chain(measured.cpus).reduce(|sum, more| sum + more);
            }
        }
        totals
    }

    pub(crate) fn take_measured(&self, framework: &FrameworkId) -> ResourceTime {
        self.untaken.remove(framework).map(|(_, measured)| measured).unwrap_or_default()
    }

    fn is_due(&self, agent: &AgentId, interval: Duration) -> bool {
        let wait =
            |reading: &Reading| if reading.executors.is_some() { interval } else { interval * BACK_OFF };
        self.readings.get(agent).is_none_or(|reading| reading.at.elapsed() >= wait(&reading))
    }

    /// Returns whether the agent has just stopped answering.
    fn record(&self, agent: &AgentId, reports: Option<Vec<Report>>) -> bool {
        let last = self.readings.remove(agent).map(|(_, reading)| reading);
        let has_stopped = reports.is_none() && last.as_ref().is_none_or(|last| last.executors.is_some());
        let last = last.and_then(|last| Some((last.executors?, last.at.elapsed().as_secs_f64())));
        let before = last.as_ref().map_or(&[][..], |(before, _)| before);
        let executors: Option<Vec<Use>> =
            reports.map(|reports| reports.into_iter().map(|report| Use::new(report, before)).collect());
        if let Some(((_, seconds), executors)) = last.as_ref().zip(executors.as_ref()) {
            for executor in executors {
                let mut untaken = self.untaken.entry(executor.framework.clone()).or_default();
                untaken.add_to(&Name::Cpus, executor.new_cpu_seconds);
                untaken.add_to(&Name::Mem, executor.measured.mem * seconds);
            }
        }
        self.readings.insert(agent.clone(), Reading { at: Instant::now(), executors });
        has_stopped
    }
}

impl Use {
    fn new(Report { framework_id, executor_id: executor, statistics }: Report, before: &[Self]) -> Self {
        let (framework, timestamp) = (FrameworkId::from(framework_id.as_str()), statistics.timestamp);
        let cpu_seconds = statistics.cpus_user_time_secs + statistics.cpus_system_time_secs;
        let last = before.iter().find(|last| last.framework == framework && last.executor == executor);
        let rate = last.map(|last| (cpu_seconds - last.cpu_seconds) / (timestamp - last.timestamp));
        let cpus = rate.filter(|rate| rate.is_finite()).map(|rate| rate.max(0.0));
        let measured = Measured { cpus, mem: statistics.mem_rss_bytes / f64::from(1 << 20) };
        let new_cpu_seconds = (cpu_seconds - last.map_or(0.0, |last| last.cpu_seconds)).max(0.0);
        Self { framework, executor, timestamp, cpu_seconds, new_cpu_seconds, measured }
    }
}

impl AgentUsage {
    pub(super) async fn poll(&self, master: &Master, directory: impl Fn() -> Arc<Directory>) -> Infallible {
        let (warnings, mut cursor) = (Throttle::default(), 0);
        loop {
            sleep(Duration::from_secs(1)).await;
            let (directory, interval) = (directory(), *self.interval.lock());
            self.readings.retain(|agent, _| interval < NEVER && directory.site(agent).is_some());
            self.untaken.retain(|framework, _| directory.registered.contains_key(framework));
            let (done, rest) = directory.busy.split_at(cursor.min(directory.busy.len()));
            let sites = rest.iter().chain(done).enumerate().filter(|_| interval < NEVER);
            let reachable = sites.filter_map(|(step, site)| Some((step, &site.agent, site.address?)));
            let due: Vec<_> =
                reachable.filter(|(_, agent, _)| self.is_due(agent, interval)).take(BATCH).collect();
            cursor = due.last().map_or(0, |(step, ..)| (cursor + step + 1) % directory.busy.len());

            let answers = join_all(due.iter().map(|(_, _, address)| ask_agent(master, *address))).await;
            for ((_, agent, address), answer) in due.into_iter().zip(answers) {
                let cause = answer.as_ref().err().map(ToString::to_string).unwrap_or_default();
                if self.record(agent, answer.ok()) {
                    warnings.then(|| warn!(%address, "cannot measure use on an agent: {cause}"));
                }
            }
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum AskError {
    #[error(transparent)]
    Http(#[from] master::Error),
    #[error("its statistics are unreadable")]
    Unreadable,
}

/// An agent never gets the gate's credential, which would let it act as an operator.
async fn ask_agent(master: &Master, address: SocketAddr) -> Result<Vec<Report>, AskError> {
    let tls = master.status().last.is_some_and(|leader| leader.tls);
    let headers = HeaderMap::from_iter([(CONNECTION, HeaderValue::from_static("close"))]);
    let request = Outgoing {
        method: Method::GET,
        target: PathAndQuery::from_static("/monitor/statistics"),
        headers,
        body: Bytes::new(),
    };
    let agent = MasterAddress { tls, authority: address.to_string() };
    let response = master.client().fetch(&agent, request, LARGEST_ANSWER, DEADLINE).await?;
    if response.status() != StatusCode::OK {
        return Err(master::Error::Status(response.status()).into());
    }
    serde_json::from_str(&String::from_utf8_lossy(response.body())).map_err(|_| AskError::Unreadable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpus_come_from_two_samples_and_a_silent_agent_drops_out() {
        let agent_usage = AgentUsage::default();
        let sample = |agent: &str, timestamp: f64, seconds: f64| {
            let statistics = Statistics {
                timestamp,
                cpus_user_time_secs: seconds,
                cpus_system_time_secs: 1.0,
                mem_rss_bytes: 2097152.0,
            };
            agent_usage.record(
                &agent.into(),
                Some(vec![Report { framework_id: "f".into(), executor_id: "e".into(), statistics }]),
            );
        };
        let total = || agent_usage.totals().values().map(|measured| (measured.cpus, measured.mem)).next();
        sample("a", 100.0, 7.0);
        assert_eq!(total(), Some((None, 2.0)));
        sample("a", 110.0, 12.0);
        sample("b", 110.0, 50.0);
        assert_eq!(total(), Some((Some(0.5), 4.0)));
        assert_eq!(
            [agent_usage.record(&"a".into(), None), agent_usage.record(&"a".into(), None)],
            [true, false]
        );
        assert_eq!(total(), Some((None, 2.0)));
    }
}
