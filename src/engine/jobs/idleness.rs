//! For how long all of a framework's tasks have been measured to use next to no cpu.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::model::AgentId;

/// A framework is marked as idle after so many readings or so long, whichever is sooner.
const READINGS_TO_MARK: u32 = 30;
const TIME_TO_MARK: Duration = Duration::from_secs(300);
/// After so many its tasks are the first victims. Some tasks must die then, so less proof will do.
const READINGS_TO_PREFER: u32 = 3;
/// The proof is outdated once an agent has been silent for this long, and for a tenth of the idle time on top.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Idleness {
    by_agent: BTreeMap<AgentId, Quiet>,
    /// What holds on all of its agents.
    overall: Option<Quiet>,
    /// When one of its tasks last began or ended.
    last_change: Option<Instant>,
}

/// An unbroken series of readings with next to no use.
#[derive(Clone, Copy)]
struct Quiet {
    since: Instant,
    until: Instant,
    readings: u32,
}

impl Idleness {
    /// Only time that was measured counts.
    pub(crate) fn measured(&self, now: Instant) -> Option<Duration> {
        let quiet = self.overall?;
        let length = quiet.until - quiet.since;
        (now - quiet.until <= LONGEST_SILENCE + length / 10).then_some(length)
    }

    /// The same, once it is long enough to tell an operator who has set `max_idle`, or has not.
    pub(crate) fn marked(&self, max_idle: Duration, now: Instant) -> Option<Duration> {
        let has_many_readings = self.overall?.readings >= READINGS_TO_MARK;
        self.measured(now).filter(|length| has_many_readings || *length >= TIME_TO_MARK.min(max_idle / 2))
    }

    pub(crate) fn is_first_victim(&self, now: Instant) -> bool {
        self.measured(now).is_some() && self.overall.is_some_and(|quiet| quiet.readings >= READINGS_TO_PREFER)
    }

    pub(super) fn is_quiet_on(&self, agent: &AgentId) -> bool {
        self.by_agent.contains_key(agent)
    }

    /// A framework that starts and ends tasks is at work.
    pub(crate) fn note_change_of_tasks(&mut self, now: Instant) {
        *self = Self { last_change: Some(now), ..Self::default() };
    }

    pub(super) fn note_quiet(&mut self, agent: &AgentId, since: Instant, now: Instant) {
        let since = self.last_change.map_or(since, |change| change.max(since));
        let quiet = self.by_agent.entry(agent.clone()).or_insert(Quiet { since, until: now, readings: 0 });
        quiet.until = now;
        quiet.readings = quiet.readings.saturating_add(1);
    }

    /// The agent says that it works, or does not say.
    pub(super) fn note_doubt(&mut self, agent: &AgentId) {
        self.by_agent.remove(agent);
        self.overall = None;
    }

    /// These are all the agents on which it runs anything.
    pub(super) fn sum_up<'a>(&mut self, agents: impl Iterator<Item = &'a AgentId>) {
        let each: Option<Vec<Quiet>> = agents.map(|agent| self.by_agent.get(agent).copied()).collect();
        self.overall = each.into_iter().flatten().reduce(|all, one| Quiet {
            since: all.since.max(one.since),
            until: all.until.min(one.until),
            readings: all.readings.min(one.readings),
        });
    }
}
