//! The spans of a recording, sorted by what they are about. Times are in seconds from the start of the stretch.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::workload::PlannedAgent;
use crate::model::{Ending, Quantities, RecordedAgent, RecordedFramework, Span, Subject};
use crate::policy::units::show_seconds;

/// In seconds. A shorter stretch has too little in it, and a recording never has a longer one.
const LENGTHS: Range<f64> = 1.0..400.0 * 86_400.0;

pub(super) struct Traffic {
    /// In seconds since 1970.
    pub start: f64,
    pub seconds: f64,
    pub agents: Vec<PlannedAgent>,
    pub frameworks: Vec<History>,
    /// For how many seconds the gate was not recording, and how many policies it had.
    missing: f64,
    policies: usize,
}

/// One framework, across restarts of the gate.
pub(super) struct History {
    pub identity: RecordedFramework,
    pub present: Stretch,
    /// Both in order of their starts.
    pub tasks: Vec<RecordedTask>,
    pub demands: Vec<Stretch>,
}

pub(super) struct RecordedTask {
    pub stretch: Stretch,
    pub shape: Quantities,
    /// A position in [`Traffic::agents`].
    pub agent: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Stretch {
    pub since: f64,
    pub until: f64,
    pub ending: Ending,
}

impl Traffic {
    /// Of the part of `wanted` in which the gate was recording. `None` if there is none.
    pub(super) fn of(mut spans: Vec<Span>, wanted: Range<f64>) -> Option<Self> {
        spans.retain(|span| span.since <= span.until);
        spans.sort_by(|one, other| one.since.total_cmp(&other.since).then(one.key.cmp(&other.key)));
        // The gate knows the agents only a moment after it has started.
        let agents = spans.iter().filter(|span| matches!(span.subject, Subject::Agent(_)));
        let start = agents.clone().next()?.since.max(wanted.start);
        let seconds = agents.map(|span| span.until).fold(start, f64::max).min(wanted.end) - start;
        LENGTHS.contains(&seconds).then_some(())?;
        spans.retain(|span| span.until >= start && span.since < start + seconds);

        let mut traffic = Self {
            start,
            seconds,
            agents: Vec::new(),
            frameworks: Vec::new(),
            missing: seconds,
            policies: 0,
        };
        let mut by_key = BTreeMap::new();
        let mut by_id = BTreeMap::new();
        let mut digests = BTreeSet::new();
        let mut cut_agents = BTreeMap::<String, usize>::new();
        let mut first_agents = BTreeMap::new();
        for span in &spans {
            let stretch = traffic.stretch_of(span);
            match &span.subject {
                Subject::Policy(digest) => {
                    traffic.missing -= (stretch.until - stretch.since.max(0.0)).max(0.0);
                    digests.insert(digest);
                }
                Subject::Agent(agent) => {
                    let index = traffic.add_agent(agent, stretch, &mut cut_agents);
                    first_agents.entry(agent.id.clone()).or_insert(index);
                }
                Subject::Framework(identity) => {
                    let index = *by_id.entry(&identity.id).or_insert(traffic.frameworks.len());
                    traffic.add_framework(index, identity, stretch);
                    by_key.insert(span.key, index);
                }
                Subject::Task { .. } | Subject::Demand(_) => {}
            }
        }
        traffic.policies = digests.len();
        for span in spans {
            let stretch = traffic.stretch_of(&span);
            let (Subject::Task { framework, .. } | Subject::Demand(framework)) = span.subject else {
                continue;
            };
            let Some(history) = by_key.get(&framework).map(|index| &mut traffic.frameworks[*index]) else {
                continue;
            };
            match span.subject {
                _ if stretch.until <= 0.0 || stretch.since >= seconds => {}
                Subject::Task { resources, .. } if resources.is_zero() => {}
                Subject::Task { resources: shape, agent, .. } => {
                    let agent = agent.and_then(|id| first_agents.get(&*id).copied());
                    history.tasks.push(RecordedTask { stretch, shape, agent });
                }
                _ => history.add_demand(stretch),
            }
        }
        Some(traffic)
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let missing = (self.missing > 0.01 * self.seconds).then(|| {
            let length = show_seconds(self.missing);
            format!("For {length} of the stretch this gate was down or standing by, and recorded nothing.")
        });
        let changed = (self.policies > 1).then(|| {
            "The config changed during the stretch. What was recorded is partly the outcome of another policy.".into()
        });
        missing.into_iter().chain(changed).collect()
    }

    /// What goes on beyond the end is cut there.
    fn stretch_of(&self, span: &Span) -> Stretch {
        let since = span.since - self.start;
        let until = span.until - self.start;
        // Times are saved in milliseconds.
        let goes_on = until > self.seconds || span.ending == Ending::Cut && until > self.seconds - 0.01;
        if goes_on {
            Stretch { since, until: self.seconds, ending: Ending::Cut }
        } else {
            Stretch { since, until, ending: span.ending }
        }
    }

    /// One that a restart of the gate has cut is the same when it turns up again. Returns its position.
    fn add_agent(
        &mut self,
        agent: &RecordedAgent,
        stretch: Stretch,
        cut: &mut BTreeMap<String, usize>,
    ) -> usize {
        let index = cut.remove(&agent.id).unwrap_or_else(|| {
            let present = stretch.since.max(0.0)..stretch.until;
            self.agents.push(PlannedAgent { host: agent.host(), total: agent.resources.clone(), present });
            self.agents.len() - 1
        });
        self.agents[index].present.end = stretch.until;
        if stretch.ending == Ending::Cut {
            cut.insert(agent.id.clone(), index);
        }
        index
    }

    fn add_framework(&mut self, index: usize, identity: &RecordedFramework, stretch: Stretch) {
        let Some(known) = self.frameworks.get_mut(index) else {
            return self.frameworks.push(History {
                identity: identity.clone(),
                present: stretch,
                tasks: Vec::new(),
                demands: Vec::new(),
            });
        };
        // A new run of the gate has yet to learn its habits.
        known.identity = RecordedFramework {
            is_elastic: known.identity.is_elastic && identity.is_elastic,
            hoards: identity.hoards || known.identity.hoards && identity.habits.is_none(),
            habits: identity.habits.or(known.identity.habits),
            ..identity.clone()
        };
        known.present = Stretch { since: known.present.since, ..stretch };
    }
}

impl History {
    /// Demand that a restart of the gate has cut goes on.
    fn add_demand(&mut self, stretch: Stretch) {
        match self.demands.last_mut() {
            Some(last) if last.ending == Ending::Cut => *last = Stretch { since: last.since, ..stretch },
            _ => self.demands.push(stretch),
        }
    }
}
