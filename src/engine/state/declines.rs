//! A framework's last word on each agent.
//!
//! The gate keeps this copy of its filters because a REVIVE wipes the master's, and because the
//! master's also cover what was trimmed off.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::backoff::Backoff;
use crate::engine::tuning::{DECLINE_MEMORY, SAMPLE};
use crate::model::{AgentId, IndexMap, Quantities, Role};

#[derive(Default)]
pub(in crate::engine) struct Declines {
    by_agent: IndexMap<AgentId, SmallVec<[(Role, Decline); 1]>>,
    /// How many agents were left when old entries were last forgotten.
    kept: usize,
}

/// What it declined on one agent in one role, or left over when it launched there.
#[derive(Clone, Debug)]
pub(in crate::engine) struct Decline {
    pub at: Instant,
    pub amounts: Quantities,
    pub extras: u64,
    /// How many offers it has declined there since its last launch.
    pub count: u32,
    pub was_launch: bool,
    /// Which view of an offer from there comes next, and how many it has declined since its last filter.
    pub view: usize,
    pub views_tried: usize,
    /// The master has offered it the agent, though by all that the gate knows it would not.
    pub is_offered_anyway: bool,
    /// The end of the framework's own filter.
    pub refused_until: Instant,
    /// Until when that much is not meant for it again, even with a shorter filter.
    pub rests_until: Instant,
    /// It has no claim there at all meanwhile, because the master does not offer it the agent.
    pub bar: Backoff,
    /// No room is gathered for it there meanwhile, because the last hold never filled.
    pub hold_pause: Backoff,
    /// Until when it gets no trial offer there, because a launch has failed there.
    pub no_trial_until: Instant,
}

impl Decline {
    fn blank(now: Instant) -> Self {
        Self {
            at: now,
            amounts: Quantities::default(),
            extras: 0,
            count: 0,
            was_launch: false,
            view: 0,
            views_tried: 0,
            is_offered_anyway: false,
            refused_until: now,
            rests_until: now,
            bar: Backoff::default(),
            hold_pause: Backoff::default(),
            no_trial_until: now,
        }
    }

    /// As in Mesos, a filter covers what was refused and any part of that.
    pub(in crate::engine) fn refuses(&self, amounts: &Quantities, now: Instant) -> bool {
        now < self.refused_until && self.amounts.contains(amounts)
    }

    /// Whether there is no point in meaning `amounts` for the framework.
    pub(in crate::engine) fn rules_out(&self, amounts: &Quantities, now: Instant) -> bool {
        self.bar.is_running(now)
            || now < self.refused_until.max(self.rests_until) && self.amounts.contains(amounts)
    }
}

impl Declines {
    pub(in crate::engine) fn get(&self, agent: &AgentId, role: &Role) -> Option<&Decline> {
        self.by_agent.get(agent)?.iter().find(|(own, _)| own == role).map(|(_, decline)| decline)
    }

    pub(in crate::engine) fn get_mut(&mut self, agent: &AgentId, role: &Role) -> Option<&mut Decline> {
        self.by_agent.get_mut(agent)?.iter_mut().find(|(own, _)| own == role).map(|(_, decline)| decline)
    }

    pub(in crate::engine) fn entry(&mut self, agent: &AgentId, role: &Role, now: Instant) -> &mut Decline {
        if self.by_agent.len() >= 2 * self.kept.max(SAMPLE) {
            self.forget_old(now);
        }
        let by_role = self.by_agent.entry(agent.clone()).or_default();
        let index = by_role.iter().position(|(own, _)| own == role).unwrap_or_else(|| {
            by_role.push((role.clone(), Decline::blank(now)));
            by_role.len() - 1
        });
        &mut by_role[index].1
    }

    /// Shortens filters to a new `max_refuse`, and forgets old ones.
    pub(in crate::engine) fn prune(&mut self, now: Instant, max_refuse: Duration) {
        for (_, decline) in self.by_agent.values_mut().flatten() {
            decline.refused_until = decline.refused_until.min(decline.at + max_refuse);
        }
        self.forget_old(now);
    }

    fn forget_old(&mut self, now: Instant) {
        let memory =
            if self.by_agent.len() > SAMPLE { DECLINE_MEMORY.shortest } else { DECLINE_MEMORY.longest };
        self.by_agent.retain(|_, by_role| {
            by_role.retain(|(_, decline)| {
                let pauses = decline.bar.until().into_iter().chain(decline.hold_pause.until());
                now < pauses.fold(decline.refused_until.max(decline.no_trial_until), Instant::max) + memory
            });
            !by_role.is_empty()
        });
        self.kept = self.by_agent.len();
        self.by_agent.shrink_to(2 * self.kept);
    }

    pub(super) fn clear_filters(&mut self, roles: &BTreeSet<Role>, now: Instant) {
        for (_, decline) in self.by_agent.values_mut().flatten().filter(|(role, _)| roles.contains(role)) {
            decline.refused_until = now;
            decline.rests_until = now;
            decline.amounts = Quantities::default();
        }
    }
}
