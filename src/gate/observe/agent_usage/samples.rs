//! Turns one agent's counters, which run for the whole life of each executor, into use since its last answer.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::api::Measured;
use crate::model::{FrameworkId, Name, ResourceTime};

/// An agent that restarts leaves its executors out until it has recovered them, which may take 15 minutes.
const MEMORY: Duration = Duration::from_secs(900);
const MOST_ABSENT: usize = 1000;

#[derive(Deserialize)]
pub(super) struct Report {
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

#[derive(Default)]
pub(super) struct Samples {
    answered: Option<Instant>,
    by_executor: HashMap<(FrameworkId, String), Sample>,
}

struct Sample {
    taken: Instant,
    timestamp: f64,
    cpu_seconds: f64,
    measured: Measured,
}

impl Samples {
    /// Of the executors in the last answer.
    pub(super) fn latest(&self) -> impl Iterator<Item = (&FrameworkId, &Measured)> {
        let present = self.by_executor.iter().filter(|(_, sample)| Some(sample.taken) == self.answered);
        present.map(|((framework, _), sample)| (framework, &sample.measured))
    }

    /// Returns what each executor has used since it was last heard of, on an agent with so many `cpus`.
    pub(super) fn update(
        &mut self,
        reports: Vec<Report>,
        cpus: f64,
        now: Instant,
    ) -> Vec<(FrameworkId, ResourceTime)> {
        let since_answer = self.answered.replace(now).map_or(0.0, |last| (now - last).as_secs_f64());
        let listed = reports.len();
        let mut used = Vec::new();
        for Report { framework_id, executor_id, statistics } in reports {
            let key = (FrameworkId::from(framework_id.as_str()), executor_id);
            let cpu_seconds = statistics.cpus_user_time_secs + statistics.cpus_system_time_secs;
            let mem = statistics.mem_rss_bytes / f64::from(1 << 20);
            // A lower count is that of a new executor with the same id.
            let last = self.by_executor.get(&key).filter(|last| last.cpu_seconds <= cpu_seconds);
            let (new_cpu_seconds, seconds) = match last {
                Some(last) => (cpu_seconds - last.cpu_seconds, (now - last.taken).as_secs_f64()),
                None if cpu_seconds <= cpus * since_answer => (cpu_seconds, since_answer),
                // The whole agent could not have used so much since its last answer, so this executor is older.
                None => (0.0, 0.0),
            };
            used.push((
                key.0.clone(),
                ResourceTime::from_iter([(Name::Cpus, new_cpu_seconds), (Name::Mem, mem * seconds)]),
            ));
            let rate = last.map(|last| new_cpu_seconds / (statistics.timestamp - last.timestamp));
            let measured =
                Measured { cpus: rate.filter(|rate| rate.is_finite()).map(|rate| rate.max(0.0)), mem };
            self.by_executor
                .insert(key, Sample { taken: now, timestamp: statistics.timestamp, cpu_seconds, measured });
        }
        let memory = if self.by_executor.len() > listed + MOST_ABSENT { Duration::ZERO } else { MEMORY };
        self.by_executor.retain(|_, sample| now - sample.taken <= memory);
        used
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MONTH: f64 = 2_592_000.0;

    /// Each answer comes ten seconds after the last, and has the count of one executor or leaves it out.
    fn charged(answers: &[Option<f64>]) -> (f64, Option<f64>) {
        let mut samples = Samples::default();
        let start = Instant::now();
        let mut sum = 0.0;
        for (step, count) in (0..).step_by(10).zip(answers) {
            let report = count.map(|cpus_user_time_secs| Report {
                framework_id: "f".into(),
                executor_id: "e".into(),
                statistics: Statistics {
                    timestamp: step as f64,
                    cpus_user_time_secs,
                    ..Statistics::default()
                },
            });
            let used = samples.update(report.into_iter().collect(), 8.0, start + Duration::from_secs(step));
            sum += used.iter().map(|(_, used)| used.get(&Name::Cpus)).sum::<f64>();
        }
        (sum, samples.latest().find_map(|(_, measured)| measured.cpus))
    }

    #[test]
    fn an_executor_is_charged_only_what_it_has_used_since_the_gate_began_to_look() {
        assert_eq!(charged(&[Some(MONTH), Some(MONTH + 5.0)]), (5.0, Some(0.5)));
        assert_eq!(charged(&[Some(MONTH), None, Some(MONTH + 20.0)]), (20.0, Some(1.0)));
        assert_eq!(charged(&[None, Some(MONTH), Some(MONTH + 5.0), None]), (5.0, None));
        assert_eq!(charged(&[None, Some(3.0), Some(9.0), Some(2.0)]), (11.0, None));
    }
}
