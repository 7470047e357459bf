//! Turns one agent's counters, which run for the whole life of each executor, into use since its last answer.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::api::Measured;
use crate::model::{FrameworkId, IndexMap, Name, ResourceTime};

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
    cpus_user_time_secs: Option<f64>,
    cpus_system_time_secs: f64,
    mem_rss_bytes: f64,
}

#[derive(Default)]
pub(super) struct Samples {
    answered: Option<Instant>,
    /// `None` if a try failed between the last two answers.
    answered_before: Option<Instant>,
    has_gap: bool,
    by_executor: HashMap<(FrameworkId, String), Sample>,
}

struct Sample {
    taken: Instant,
    timestamp: f64,
    cpu_seconds: f64,
    measured: Measured,
    /// Whether the agent gave its use of cpu in both of its last answers.
    is_proven: bool,
}

impl Samples {
    /// Of the executors in the last answer.
    pub(super) fn latest(&self) -> impl Iterator<Item = (&FrameworkId, &Measured)> {
        let present = self.by_executor.iter().filter(|(_, sample)| Some(sample.taken) == self.answered);
        present.map(|((framework, _), sample)| (framework, &sample.measured))
    }

    pub(super) fn answered_before(&self) -> Option<Instant> {
        self.answered_before
    }

    /// The cpus of each framework's busiest executor between the last two answers, if all of them are known.
    pub(super) fn busiest(&self) -> IndexMap<FrameworkId, f64> {
        let mut busiest = IndexMap::<FrameworkId, f64>::default();
        for ((framework, _), sample) in
            self.by_executor.iter().filter(|(_, sample)| Some(sample.taken) == self.answered)
        {
            let cpus = if sample.is_proven { sample.measured.cpus } else { None };
            let most = busiest.entry(framework.clone()).or_default();
            *most = most.max(cpus.unwrap_or(f64::INFINITY));
        }
        busiest.retain(|_, cpus| cpus.is_finite());
        busiest
    }

    /// The agent has not answered. An average over the gap could hide a burst of work.
    pub(super) fn note_gap(&mut self) {
        self.has_gap = true;
    }

    /// Returns what each executor has used since it was last heard of, on an agent with so many `cpus`.
    pub(super) fn update(
        &mut self,
        reports: Vec<Report>,
        cpus: f64,
        now: Instant,
    ) -> Vec<(FrameworkId, ResourceTime)> {
        self.answered_before = if std::mem::take(&mut self.has_gap) { None } else { self.answered };
        let since_answer = self.answered.replace(now).map_or(0.0, |last| (now - last).as_secs_f64());
        let listed = reports.len();
        let mut used = Vec::new();
        for Report { framework_id, executor_id, statistics } in reports {
            let key = (FrameworkId::from(framework_id.as_str()), executor_id);
            let cpu_seconds =
                statistics.cpus_user_time_secs.unwrap_or_default() + statistics.cpus_system_time_secs;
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
            let is_proven = statistics.cpus_user_time_secs.is_some()
                && last.is_some_and(|last| Some(last.taken) == self.answered_before);
            self.by_executor.insert(
                key,
                Sample { taken: now, timestamp: statistics.timestamp, cpu_seconds, measured, is_proven },
            );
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
                    cpus_user_time_secs: Some(cpus_user_time_secs),
                    ..Statistics::default()
                },
            });
            let used = samples.update(report.into_iter().collect(), 8.0, start + Duration::from_secs(step));
            sum += used.iter().map(|(_, used)| used.get(&Name::Cpus)).sum::<f64>();
        }
        (sum, samples.latest().find_map(|(_, measured)| measured.cpus))
    }

    #[test]
    fn only_two_answers_in_a_row_that_give_the_use_of_cpu_prove_it() {
        let mut samples = Samples::default();
        let start = Instant::now();
        let answer = |samples: &mut Samples, second: u64, cpus_user_time_secs: Option<f64>| {
            let statistics =
                Statistics { timestamp: second as f64, cpus_user_time_secs, ..Statistics::default() };
            let report = Report { framework_id: "f".into(), executor_id: "e".into(), statistics };
            samples.update(vec![report], 8.0, start + Duration::from_secs(second));
            samples.busiest().into_values().next()
        };
        assert_eq!(answer(&mut samples, 0, Some(0.0)), None);
        assert_eq!(answer(&mut samples, 10, Some(0.0)), Some(0.0));
        assert_eq!(answer(&mut samples, 20, None), None);
        samples.note_gap();
        assert_eq!(answer(&mut samples, 30, Some(0.0)), None);
        assert_eq!(answer(&mut samples, 40, Some(5.0)), Some(0.5));
    }

    #[test]
    fn an_executor_is_charged_only_what_it_has_used_since_the_gate_began_to_look() {
        assert_eq!(charged(&[Some(MONTH), Some(MONTH + 5.0)]), (5.0, Some(0.5)));
        assert_eq!(charged(&[Some(MONTH), None, Some(MONTH + 20.0)]), (20.0, Some(1.0)));
        assert_eq!(charged(&[None, Some(MONTH), Some(MONTH + 5.0), None]), (5.0, None));
        assert_eq!(charged(&[None, Some(3.0), Some(9.0), Some(2.0)]), (11.0, None));
    }
}
