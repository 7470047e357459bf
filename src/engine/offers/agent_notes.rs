//! What the gate has learnt about one framework on each agent.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::last_answer::LastAnswer;
use crate::engine::tuning::SAMPLE;
use crate::model::{AgentId, IndexMap, Quantities, Role};
use crate::util::backoff::{Backoff, TimeRange};

/// How long a decline is remembered after its filter has run out: for a framework that has declined more than a
/// [`SAMPLE`] of agents, and for any other.
const DECLINE_MEMORY: TimeRange = TimeRange::new(Duration::from_secs(20), Duration::from_secs(600));

#[derive(Default)]
pub(crate) struct AgentNotes {
    by_agent: IndexMap<AgentId, SmallVec<[(Role, AgentNote); 1]>>,
    /// How many agents were left when old entries were last forgotten.
    kept: usize,
}

/// For one agent and one role. Each mechanism has its own part.
pub(crate) struct AgentNote {
    pub answer: LastAnswer,
    pub views: ViewCursor,
    /// The master has offered it the agent, though by all that the gate knows it would not.
    pub is_offered_anyway: bool,
    /// It has no claim there at all meanwhile, because the master does not offer it the agent.
    pub bar: Backoff,
    /// No room is gathered for it there meanwhile, because the last hold never filled.
    pub hold_pause: Backoff,
    /// Until when it gets no trial offer there, because a launch has failed there.
    pub no_trial_until: Instant,
}

/// Which view of an offer from the agent comes next.
#[derive(Clone, Copy, Default)]
pub(crate) struct ViewCursor {
    pub(super) position: usize,
    /// How many it has declined since its last filter.
    pub(super) tried: usize,
}

impl ViewCursor {
    /// Whether it has declined some views of an offer, and has more to see.
    pub(crate) fn is_midway(self) -> bool {
        self.tried > 0
    }

    pub(crate) fn note_decline(&mut self, has_next_view: bool) {
        self.position += 1;
        self.tried = if has_next_view { self.tried + 1 } else { 0 };
    }

    pub(crate) fn note_launch(&mut self) {
        self.tried = 0;
    }
}

impl AgentNote {
    fn blank(now: Instant) -> Self {
        Self {
            answer: LastAnswer::none(now),
            views: ViewCursor::default(),
            is_offered_anyway: false,
            bar: Backoff::default(),
            hold_pause: Backoff::default(),
            no_trial_until: now,
        }
    }

    /// Whether there is no point in meaning `amounts` for the framework.
    pub(crate) fn rules_out(&self, amounts: &Quantities, now: Instant) -> bool {
        self.bar.is_running(now) || self.answer.is_too_soon_for(amounts, now)
    }

    /// When the last of its filters and pauses ends.
    fn matters_until(&self) -> Instant {
        let pauses = self.bar.until().into_iter().chain(self.hold_pause.until());
        pauses.fold(self.answer.refused_until().max(self.no_trial_until), Instant::max)
    }
}

impl AgentNotes {
    pub(crate) fn get(&self, agent: &AgentId, role: &Role) -> Option<&AgentNote> {
        self.by_agent.get(agent)?.iter().find(|(own, _)| own == role).map(|(_, note)| note)
    }

    pub(crate) fn get_mut(&mut self, agent: &AgentId, role: &Role) -> Option<&mut AgentNote> {
        self.by_agent.get_mut(agent)?.iter_mut().find(|(own, _)| own == role).map(|(_, note)| note)
    }

    pub(crate) fn entry(&mut self, agent: &AgentId, role: &Role, now: Instant) -> &mut AgentNote {
        if self.by_agent.len() >= 2 * self.kept.max(SAMPLE) {
            self.forget_old(now);
        }
        let by_role = self.by_agent.entry(agent.clone()).or_default();
        let index = by_role.iter().position(|(own, _)| own == role).unwrap_or_else(|| {
            by_role.push((role.clone(), AgentNote::blank(now)));
            by_role.len() - 1
        });
        &mut by_role[index].1
    }

    /// Shortens filters to a new `max_refuse`, and forgets old ones.
    pub(crate) fn prune(&mut self, now: Instant, max_refuse: Duration) {
        for (_, note) in self.by_agent.values_mut().flatten() {
            note.answer.shorten_filter(max_refuse);
        }
        self.forget_old(now);
    }

    fn forget_old(&mut self, now: Instant) {
        let memory =
            if self.by_agent.len() > SAMPLE { DECLINE_MEMORY.shortest } else { DECLINE_MEMORY.longest };
        self.by_agent.retain(|_, by_role| {
            by_role.retain(|(_, note)| now < note.matters_until() + memory);
            !by_role.is_empty()
        });
        self.kept = self.by_agent.len();
        self.by_agent.shrink_to(2 * self.kept);
    }

    /// Returns when the last of them would have ended.
    pub(crate) fn clear_filters_on(&mut self, agent: &AgentId, now: Instant) -> Option<Instant> {
        let notes = self.by_agent.get_mut(agent)?;
        notes.iter_mut().map(|(_, note)| note.answer.clear_filter(now)).max()
    }

    /// The same, on all agents.
    pub(crate) fn clear_filters(&mut self, roles: &BTreeSet<Role>, now: Instant) -> Option<Instant> {
        let notes = self.by_agent.values_mut().flatten().filter(|(role, _)| roles.contains(role));
        notes.map(|(_, note)| note.answer.clear_filter(now)).max()
    }
}
