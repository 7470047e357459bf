//! The agents, and what is believed to be free on each.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::chores::STRIDE;
use super::ledger::Change;
use super::steer::Summons;
use super::{Key, Tick};
use crate::model::{
    AgentId, AgentState, Host, IndexMap, IndexSet, Name, Offer, Quantities, Resource, Role, Snapshot, Supply,
};
use crate::policy::{GroupPath, Policy};

/// Looks may take up a tenth of an agent's time while a hungry framework waits for it.
const LOOK_INTEREST: u32 = 10;
const LOOK_CREDIT: Duration = Duration::from_secs(2);
const MOST_LOOK_DEBT: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(super) struct Agent {
    pub host: Host,
    /// The groups that an `[[agents]]` rule keeps it for.
    pub keepers: Option<Vec<GroupPath>>,
    /// The framework that its freed resources are being gathered for.
    pub kept_for: Option<Key>,
    pub summons: Option<Summons>,
    /// Who was last revived for it and when, if it has not been offered since.
    pub revived_for: Option<(Key, Instant)>,
    /// Until when it pays off the time that it spent with frameworks that only looked.
    look_debt: Option<Instant>,
    /// How far down the line the last search for a framework got.
    pub line_cursor: Tick,
    /// Set when a task ends on it, until it is next steered.
    pub has_churned: bool,
    is_active: bool,
    /// Whether the cluster lists it as open, and as roomy.
    listed: [bool; 2],
    total: Supply,
    used: Supply,
    offered: Supply,
}

impl Agent {
    pub(super) fn capacity(&self) -> &Supply {
        &self.total
    }

    /// What no task uses, though it may be on offer.
    pub(super) fn unused(&self) -> Supply {
        let mut unused = self.total.clone();
        unused -= &self.used;
        unused
    }

    /// What the master could offer now.
    pub(super) fn idle(&self) -> Supply {
        let mut idle = self.unused();
        idle -= &self.offered;
        idle
    }

    /// Whether it can spare the time for a look while a hungry framework waits.
    pub(super) fn affords_look(&self, now: Instant) -> bool {
        self.look_debt.is_none_or(|until| until <= now + LOOK_CREDIT)
    }

    pub(super) fn lend_for_look(&mut self, took: Duration, now: Instant) {
        let owed = self.look_debt.map_or(Duration::ZERO, |until| until.saturating_duration_since(now));
        self.look_debt = Some(now + (owed + took * LOOK_INTEREST).min(MOST_LOOK_DEBT));
    }

    pub(super) fn is_active(&self) -> bool {
        self.is_active
    }

    pub(super) fn has_gpus(&self) -> bool {
        !self.total.total().get(&Name::Gpus).is_zero()
    }

    pub(super) fn admits(&self, group: &GroupPath) -> bool {
        self.keepers.as_ref().is_none_or(|keepers| keepers.iter().any(|keeper| group.is_within(keeper)))
    }

    fn describe(&mut self, host: &Host, policy: &Policy) {
        self.host = host.clone();
        self.keepers = policy.keepers_of(host).map(<[_]>::to_vec);
    }
}

#[derive(Default)]
pub(super) struct Cluster {
    agents: IndexMap<AgentId, Agent>,
    /// Agents with room for a task.
    open: IndexSet<AgentId>,
    /// Agents that would have room for one if their offers came back.
    roomy: IndexSet<AgentId>,
    sweep_cursor: usize,
    total: Quantities,
    /// Roles that have dynamic reservations or volumes, which the gate cannot tell are free.
    roles_with_property: BTreeSet<Role>,
    census: Census,
}

/// What the cluster will have once the snapshot that is being taken in is complete.
#[derive(Default)]
struct Census {
    total: Quantities,
    roles_with_property: BTreeSet<Role>,
}

impl Cluster {
    pub(super) fn total(&self) -> &Quantities {
        &self.total
    }

    pub(super) fn get(&self, id: &AgentId) -> Option<&Agent> {
        self.agents.get(id)
    }

    pub(super) fn get_mut(&mut self, id: &AgentId) -> Option<&mut Agent> {
        self.agents.get_mut(id)
    }

    /// One copy of an id takes less memory, and compares by its address.
    pub(super) fn share_id(&self, id: &mut AgentId) {
        if let Some((known, _)) = self.agents.get_key_value(id) {
            *id = known.clone();
        }
    }

    pub(super) fn open_agents(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        let (swept, rest) = self.open.as_slice().split_at(self.sweep_cursor.min(self.open.len()));
        rest.iter().chain(swept).filter_map(|id| self.agents.get_key_value(id))
    }

    pub(super) fn roomy_agents(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        self.roomy.iter().filter_map(|id| self.agents.get_key_value(id))
    }

    /// The next few open agents, in rotation.
    pub(super) fn next_to_sweep(&mut self, count: usize) -> Vec<AgentId> {
        let ids: Vec<_> = self.open_agents().take(count).map(|(id, _)| id.clone()).collect();
        self.sweep_cursor = ids.last().and_then(|id| self.open.get_index_of(id)).map_or(0, |last| last + 1);
        ids
    }

    pub(super) fn has_property_of(&self, role: &Role) -> bool {
        self.roles_with_property.iter().any(|owner| role.inherits(owner))
    }

    pub(super) fn note_property<'a>(&mut self, resources: impl IntoIterator<Item = &'a Resource>) {
        for role in
            resources.into_iter().filter(|resource| !resource.is_plain()).filter_map(|r| r.role.as_ref())
        {
            self.roles_with_property.insert(role.clone());
            self.census.roles_with_property.insert(role.clone());
        }
    }

    /// Returns whether the change freed anything.
    pub(super) fn apply(&mut self, change: &Change) -> bool {
        self.alter(&change.agent, |agent| {
            agent.has_churned |= change.is_release;
            if change.is_release { agent.used -= &change.supply } else { agent.used += &change.supply }
        });
        change.is_release
    }

    /// Returns whether the agent is new, in which case the offer stands for all that it has.
    pub(super) fn offered(&mut self, offer: &Offer, policy: &Policy) -> bool {
        self.note_property(offer.resources.iter());
        let supply = offer.resources.supply();
        let is_new = self.get(&offer.agent).is_none_or(|agent| agent.total == Supply::default());
        if is_new {
            self.total += &supply.total();
        }
        self.alter(&offer.agent, |agent| {
            if is_new {
                agent.total = supply.clone();
                agent.total += &agent.used;
            }
            if is_new || agent.host != offer.host {
                agent.describe(&offer.host, policy);
            }
            agent.is_active = true;
            agent.offered += supply;
        });
        is_new
    }

    pub(super) fn returned(&mut self, offer: &Offer) {
        self.alter(&offer.agent, |agent| agent.offered -= offer.resources.supply());
    }

    pub(super) fn deactivate(&mut self, id: &AgentId) {
        self.alter(id, |agent| agent.is_active = false);
    }

    /// Takes the next few agents from `cursor` on. Returns whether there are more.
    pub(super) fn apply_policy(&mut self, policy: &Policy, cursor: &mut usize) -> bool {
        let next = *cursor..self.agents.len().min(*cursor + STRIDE);
        *cursor = next.end;
        for agent in self.agents.get_range_mut(next).into_iter().flat_map(|agents| agents.values_mut()) {
            agent.describe(&agent.host.clone(), policy);
        }
        *cursor < self.agents.len()
    }

    /// Starts taking in a snapshot: [`Self::load`] each agent, [`Self::drop_unlisted`], and [`Self::end_census`].
    pub(super) fn begin_census(&mut self) {
        self.census = Census::default();
    }

    pub(super) fn load(&mut self, id: &AgentId, state: &AgentState, policy: &Policy) {
        self.census.total += &Resource::sum(state.resources.iter().filter(|resource| !resource.revocable));
        self.note_property(state.resources.iter());
        let total = Supply::of(state.resources.iter());
        let is_same = |agent: &Agent| {
            agent.total == total && agent.is_active == state.active && agent.host == state.host
        };
        if !self.get(id).is_some_and(is_same) {
            self.alter(id, |agent| {
                (agent.total, agent.is_active) = (total, state.active);
                agent.describe(&state.host, policy);
            });
        }
    }

    pub(super) fn size(&self) -> usize {
        self.agents.len()
    }

    /// Looks at the last few of the first `left` agents, since removing one moves only a later one.
    pub(super) fn drop_unlisted(&mut self, snapshot: &Snapshot, left: &mut usize) {
        let next = left.saturating_sub(STRIDE)..*left;
        *left = next.start;
        let ids = self.agents.get_range(next).into_iter().flat_map(|agents| agents.keys());
        let unlisted: Vec<AgentId> = ids.filter(|id| !snapshot.agents.contains_key(*id)).cloned().collect();
        for id in &unlisted {
            self.deactivate(id);
            let agent = &self.agents[id];
            // Percentages must not shrink while agents find the new leader.
            if snapshot.recovering.contains(id) {
                self.census.total += &agent.total.total();
            } else if agent.used.total().is_zero() && agent.offered.total().is_zero() {
                self.agents.swap_remove(id);
            }
        }
    }

    pub(super) fn end_census(&mut self) {
        Census { total: self.total, roles_with_property: self.roles_with_property } =
            std::mem::take(&mut self.census);
    }

    fn alter(&mut self, id: &AgentId, change: impl FnOnce(&mut Agent)) {
        let agent = match self.agents.get_mut(id) {
            Some(agent) => agent,
            None => self.agents.entry(id.clone()).or_default(),
        };
        change(agent);
        let unused = agent.total.total() - &agent.used.total();
        let idle = unused.clone() - &agent.offered.total();
        let now = [idle, unused].map(|free| agent.is_active && free.can_run_a_task());
        for ((index, was), is) in [&mut self.open, &mut self.roomy].into_iter().zip(agent.listed).zip(now) {
            match (was, is) {
                (false, true) => _ = index.insert(id.clone()),
                (true, false) => _ = index.swap_remove(id),
                _ => {}
            }
        }
        agent.listed = now;
    }
}
