//! All agents, with the indexes over them and their totals.

#[cfg(test)]
use std::collections::BTreeMap;
use std::collections::BTreeSet;
use std::time::Instant;

use super::agent::{Agent, Occupant};
use super::ledger;
use super::pools::Pools;
use super::turnover::End;
use crate::engine::ids::FrameworkKey;
use crate::engine::tuning::STRIDE;
use crate::model::{
    AgentCondition, AgentId, AgentState, IndexMap, IndexSet, Name, Offer, Quantities, Resource, Role,
    Snapshot, Supply,
};
use crate::policy::Policy;

#[derive(Default)]
pub(crate) struct Agents {
    agents: IndexMap<AgentId, Agent>,
    /// Agents with room for a task.
    open: IndexSet<AgentId>,
    /// Agents that would have room for one if their offers came back.
    roomy: IndexSet<AgentId>,
    /// How many have anything that the master would offer.
    offerable: usize,
    pools: Pools,
    /// The frameworks on whose promised agents something has changed.
    changed_promises: BTreeSet<FrameworkKey>,
    totals: Totals,
    /// What they will be once the snapshot that is being taken in is complete.
    pending_totals: Totals,
}

#[derive(Default)]
struct Totals {
    total: Quantities,
    /// Without the agents that are deactivated, draining or disconnected.
    in_service: Quantities,
    /// The most that any one agent has of each resource.
    largest: Quantities,
    /// Agents that count toward the total, and from which the master makes no offers.
    inactive: Vec<AgentId>,
    /// Roles that have dynamic reservations or volumes, which the gate cannot tell are free.
    roles_with_reservations: BTreeSet<Role>,
}

impl Totals {
    fn add(&mut self, agent: &Quantities, is_in_service: bool) {
        if is_in_service {
            self.in_service += agent;
        }
        self.total += agent;
        self.largest = self.largest.max(agent);
    }
}

impl Agents {
    pub(crate) fn total(&self) -> &Quantities {
        &self.totals.total
    }

    /// What percentages and shares are of.
    pub(crate) fn in_service(&self) -> &Quantities {
        &self.totals.in_service
    }

    pub(crate) fn pools(&self) -> &Pools {
        &self.pools
    }

    /// The most that any one agent has of each resource.
    pub(crate) fn largest(&self) -> &Quantities {
        &self.totals.largest
    }

    /// Those that are deactivated, draining, disconnected or yet to find a new leader.
    pub(crate) fn inactive_agents(&self) -> impl Iterator<Item = &Agent> {
        self.totals.inactive.iter().filter_map(|id| self.agents.get(id)).filter(|agent| !agent.is_active)
    }

    pub(crate) fn get(&self, id: &AgentId) -> Option<&Agent> {
        self.agents.get(id)
    }

    pub(crate) fn get_key_value(&self, id: &AgentId) -> Option<(&AgentId, &Agent)> {
        self.agents.get_key_value(id)
    }

    pub(crate) fn get_mut(&mut self, id: &AgentId) -> Option<&mut Agent> {
        self.agents.get_mut(id)
    }

    /// One copy of an id takes less memory, and compares by its address.
    pub(crate) fn intern_id(&self, id: &mut AgentId) {
        if let Some((known, _)) = self.agents.get_key_value(id) {
            *id = known.clone();
        }
    }

    pub(crate) fn open_agents(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        self.open.iter().filter_map(|id| self.agents.get_key_value(id))
    }

    pub(crate) fn roomy_agents(&self) -> impl Iterator<Item = (&AgentId, &Agent)> {
        self.roomy.iter().filter_map(|id| self.agents.get_key_value(id))
    }

    pub(crate) fn roomy_agent(&self, position: usize) -> Option<(&AgentId, &Agent)> {
        self.agents.get_key_value(self.roomy.get_index(position)?)
    }

    /// `count` of all agents from the position `start` on, going round.
    pub(crate) fn window(&self, start: usize, count: usize) -> impl Iterator<Item = (&AgentId, &Agent)> {
        let size = self.agents.len();
        (0..count.min(size)).filter_map(move |step| self.agents.get_index((start + step) % size))
    }

    pub(crate) fn pop_changed_promise(&mut self) -> Option<FrameworkKey> {
        self.changed_promises.pop_first()
    }

    pub(crate) fn roomy_count(&self) -> usize {
        self.roomy.len()
    }

    pub(crate) fn offerable(&self) -> usize {
        self.offerable
    }

    pub(crate) fn has_reservations_of(&self, role: &Role) -> bool {
        self.totals.roles_with_reservations.iter().any(|owner| role.inherits(owner))
    }

    pub(crate) fn note_reservations<'a>(&mut self, resources: impl IntoIterator<Item = &'a Resource>) {
        for role in
            resources.into_iter().filter(|resource| !resource.is_plain()).filter_map(|r| r.role.as_ref())
        {
            self.totals.roles_with_reservations.insert(role.clone());
            self.pending_totals.roles_with_reservations.insert(role.clone());
        }
    }

    pub(super) fn occupy(&mut self, change: &ledger::Change, occupant: Occupant) {
        self.alter(&change.agent, |agent| {
            agent.used += &change.supply;
            agent.occupants.insert(change.started, occupant);
        });
    }

    pub(super) fn vacate(&mut self, change: &ledger::Change, end: End) -> Option<Occupant> {
        self.alter(&change.agent, |agent| {
            agent.note_end(end);
            agent.used -= &change.supply;
            agent.occupants.remove(&change.started)
        })
    }

    /// Returns whether the gate had not known the agent to be in service.
    pub(crate) fn note_offered(&mut self, offer: &Offer, policy: &Policy, now: Instant) -> bool {
        self.note_reservations(offer.resources.iter());
        let supply = offer.resources.supply();
        let known = self.get(&offer.agent);
        let is_new = known.is_none_or(|agent| agent.total == Supply::default());
        let is_news = is_new || known.is_some_and(|agent| !agent.is_active || agent.host != offer.host);
        if is_new {
            self.totals.add(&supply.total(), true);
        }
        if is_news {
            self.alter_pool(&offer.agent, |agent| {
                // The offer stands for all that it has.
                if is_new {
                    agent.total = supply.clone();
                    agent.total += &agent.used;
                }
                agent.is_active = true;
                agent.describe(&offer.host, policy);
            });
        }
        self.alter(&offer.agent, |agent| {
            agent.offered += supply;
            agent.last_offered = Some(now);
            if let Some(meant) = &mut agent.meant {
                meant.since = None;
            }
        });
        is_news
    }

    pub(super) fn note_returned(&mut self, offer: &Offer) {
        self.alter(&offer.agent, |agent| {
            agent.offered -= offer.resources.supply();
            agent.was_refused = true;
        });
    }

    pub(crate) fn deactivate(&mut self, id: &AgentId) {
        self.alter_pool(id, |agent| agent.is_active = false);
    }

    /// Takes the next few agents from `cursor` on. Returns whether there are more.
    pub(crate) fn apply_policy(&mut self, policy: &Policy, cursor: &mut usize) -> bool {
        let next = *cursor..self.agents.len().min(*cursor + STRIDE);
        *cursor = next.end;
        for agent in self.agents.get_range_mut(next).into_iter().flat_map(|agents| agents.values_mut()) {
            self.pools.remove(agent);
            agent.describe(&agent.host.clone(), policy);
            self.pools.add(agent);
        }
        *cursor < self.agents.len()
    }

    /// Starts taking in a snapshot: [`Self::load`] each agent, [`Self::drop_unlisted`], and [`Self::end_snapshot`].
    pub(crate) fn begin_snapshot(&mut self) {
        self.pending_totals = Totals::default();
    }

    pub(crate) fn load(
        &mut self,
        id: &AgentId,
        state: &AgentState,
        masters_region: Option<&[u8]>,
        policy: &Policy,
        now: Instant,
    ) {
        let is_active = state.condition == AgentCondition::Active;
        let lasting = Resource::sum(state.resources.iter().filter(|resource| !resource.revocable));
        self.pending_totals.add(&lasting, is_active);
        self.note_reservations(state.resources.iter());
        let total = Supply::of(state.resources.iter());
        let is_remote =
            state.profile.region.as_deref().zip(masters_region).is_some_and(|(own, other)| own != other);
        if !is_active {
            self.pending_totals.inactive.push(id.clone());
        }
        let is_same = |agent: &Agent| {
            agent.total == total
                && (agent.is_active, agent.kind.is_remote, agent.address)
                    == (is_active, is_remote, state.address)
                && agent.host == state.host
                && agent.unavailability == state.unavailability
                && agent.profile.as_ref() == Some(&state.profile)
        };
        if !self.get(id).is_some_and(is_same) {
            self.alter_pool(id, |agent| {
                agent.total = total;
                agent.is_active = is_active;
                agent.kind.is_remote = is_remote;
                agent.address = state.address;
                agent.unavailability = state.unavailability;
                agent.profile = Some(state.profile.clone());
                agent.describe(&state.host, policy);
            });
        }
        let agent = &mut self.agents[id];
        agent.known_since.get_or_insert(now);
        agent.has_reservations = !state.resources.iter().all(Resource::is_plain);
    }

    pub(crate) fn size(&self) -> usize {
        self.agents.len()
    }

    /// Looks at the last few of the first `left` agents, since removing one moves only a later one.
    pub(crate) fn drop_unlisted(&mut self, snapshot: &Snapshot, left: &mut usize) {
        let next = left.saturating_sub(STRIDE)..*left;
        *left = next.start;
        let ids = self.agents.get_range(next).into_iter().flat_map(|agents| agents.keys());
        let unlisted: Vec<AgentId> = ids.filter(|id| !snapshot.agents.contains_key(*id)).cloned().collect();
        for id in &unlisted {
            self.deactivate(id);
            let agent = &self.agents[id];
            // Percentages must not shrink while agents find the new leader.
            if snapshot.recovering.contains(id) {
                self.pending_totals.add(&agent.total.total(), true);
                self.pending_totals.inactive.push(id.clone());
            } else if agent.used.total().is_zero() && agent.offered.total().is_zero() {
                self.agents.swap_remove(id);
            }
        }
    }

    pub(crate) fn end_snapshot(&mut self) {
        self.totals = std::mem::take(&mut self.pending_totals);
    }

    /// For a change of what the agent has, or of who can reach it.
    fn alter_pool(&mut self, id: &AgentId, change: impl FnOnce(&mut Agent)) {
        if let Some(agent) = self.agents.get(id) {
            self.pools.remove(agent);
        }
        self.alter(id, change);
        self.pools.add(&self.agents[id]);
    }

    fn alter<T>(&mut self, id: &AgentId, change: impl FnOnce(&mut Agent) -> T) -> T {
        let agent = match self.agents.get_mut(id) {
            Some(agent) => agent,
            None => self.agents.entry(id.clone()).or_default(),
        };
        let changed = change(agent);
        self.changed_promises.extend(agent.promised_to());
        let unused = agent.total.total() - &agent.used.total();
        let idle = unused.clone() - &agent.offered.total();
        relist(&mut self.open, id, &mut agent.is_open, agent.is_active && idle.can_run_a_task());
        relist(&mut self.roomy, id, &mut agent.is_roomy, agent.is_active && unused.can_run_a_task());
        let has_anything = [Name::Cpus, Name::Mem].iter().any(|name| !unused.get(name).is_zero());
        let was_offerable = std::mem::replace(&mut agent.is_offerable, agent.is_active && has_anything);
        self.offerable = self.offerable + usize::from(agent.is_offerable) - usize::from(was_offerable);
        changed
    }

    #[cfg(test)]
    pub(super) fn check_invariants(
        &self,
        used: &BTreeMap<&AgentId, Supply>,
        earmarks: &BTreeMap<&AgentId, FrameworkKey>,
        promises: &BTreeMap<&AgentId, FrameworkKey>,
    ) {
        let sum = |sum: Quantities, supply: &Supply| sum + &supply.total();
        let active = self.agents.values().filter(|agent| agent.is_active).map(|agent| &agent.total);
        let pooled = self.pools.iter().map(|(_, supply)| supply);
        assert_eq!(pooled.fold(Quantities::default(), sum), active.fold(Quantities::default(), sum));
        for (id, agent) in &self.agents {
            let charged = used.get(id).map(Supply::total).unwrap_or_default();
            assert!(agent.used.total().contains(&charged) && charged.contains(&agent.used.total()));
            assert_eq!(agent.earmarked_for(), earmarks.get(id).copied());
            assert_eq!(agent.promised_to(), promises.get(id).copied());
            assert_eq!(self.open.contains(id), agent.is_active && agent.idle().total().can_run_a_task());
            assert_eq!(self.roomy.contains(id), agent.is_active && agent.unused().total().can_run_a_task());
        }
    }
}

/// Adds `id` to an index or takes it out, where `is_listed` remembers whether it is there.
fn relist(index: &mut IndexSet<AgentId>, id: &AgentId, is_listed: &mut bool, belongs: bool) {
    match (std::mem::replace(is_listed, belongs), belongs) {
        (false, true) => _ = index.insert(id.clone()),
        (true, false) => _ = index.swap_remove(id),
        _ => {}
    }
}
