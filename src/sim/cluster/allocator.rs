//! Mesos's allocator: each agent goes whole to the first framework in DRF order that does not refuse it.

use std::collections::{BTreeMap, BTreeSet};

use super::quotas::Consumption;
use super::{Cluster, Framework, Offered};
use crate::model::{AgentId, FrameworkId, Name, Offer, Quantities, Role};

/// Frameworks go by their share, and then by who has had fewer offers.
type Rank = (u64, u64, FrameworkId);

impl Framework {
    pub(super) fn open_roles(&self) -> impl Iterator<Item = &Role> {
        self.info.roles.iter().filter(|role| !self.suppressed.contains(role))
    }
}

impl Cluster {
    /// What is free on the agent has changed.
    pub(super) fn note_room(&mut self, id: &AgentId) {
        let Some((rationing, agent)) = self.rationing.as_mut().zip(self.agents.get(id)) else { return };
        let is_offerable = !agent.is_retired && self.flags.is_allocatable(&agent.free);
        rationing.note_room(id, is_offerable.then_some(&agent.free));
    }

    /// In random order.
    fn agents_to_offer(&mut self) -> Vec<AgentId> {
        if let Some(rationing) = &self.rationing {
            return rationing.agents_to_offer(&self.listening, self.now, &mut self.random);
        }
        let available = self.agents.iter().filter(|(_, agent)| {
            !agent.is_recovering && !agent.is_retired && self.flags.is_allocatable(&agent.free)
        });
        let mut agents: Vec<AgentId> = available.map(|(id, _)| id.clone()).collect();
        self.random.shuffle(&mut agents);
        agents
    }

    fn offers_in_a_run(&self, id: &FrameworkId) -> usize {
        self.rationing.as_ref().map_or(usize::MAX, |rationing| rationing.offers_in_a_run(id, self.now))
    }

    pub(super) fn allocate(&mut self) -> BTreeMap<FrameworkId, Vec<Offer>> {
        let agents = self.agents_to_offer();
        let total = self.total.clone();
        self.spent.runs += 1;
        self.spent.agents_visited += self.agents.len() as u64;
        if agents.is_empty() {
            return BTreeMap::new();
        }
        let share = |amounts: &Quantities| amounts.dominant_fraction(&total).to_bits();
        let mut order: BTreeMap<Role, BTreeSet<Rank>> = BTreeMap::new();
        let rank = |id: &FrameworkId, f: &Framework| (share(&f.allocated), f.allocations, id.clone());
        let listening = self.listening.iter().map(|id| (id, &self.frameworks[id]));
        for (id, framework) in listening.filter(|(id, f)| f.is_connected && self.offers_in_a_run(id) > 0) {
            for role in framework.open_roles() {
                order.entry(role.clone()).or_default().insert(rank(id, framework));
            }
        }

        let has_role_order = order.len() > 1 || !self.quotas.is_empty();
        let mut roles = if has_role_order { Consumption::of(self) } else { Consumption::default() };
        let mut batches: BTreeMap<FrameworkId, Vec<Offer>> = BTreeMap::new();
        for agent in agents {
            if order.values().all(BTreeSet::is_empty) {
                break;
            }
            let mut by_share = Vec::from_iter(order.iter().filter(|(_, members)| !members.is_empty()));
            by_share.sort_by_cached_key(|(role, members)| {
                let weight = self.weights.get(*role).unwrap_or(&1.0);
                let share = roles.held_by(role).dominant_fraction(&total) / weight;
                let offers_so_far = members.first().map(|(_, allocations, _)| *allocations);
                (!roles.is_under_guarantee(role, &self.quotas), share.to_bits(), offers_so_far)
            });
            let taker = by_share.into_iter().find_map(|(role, members)| {
                let amounts = roles.offerable(role, &self.agents[&agent].free, &self.quotas);
                let takes = |(.., id): &&Rank| self.takes(&self.frameworks[id], role, &agent, &amounts);
                Some((members.iter().find(takes)?.clone(), role.clone(), amounts))
            });
            let Some((old_rank, role, amounts)) = taker else { continue };
            let id = &old_rank.2;
            if let Some(own) = self.frameworks[id].info.roles.first() {
                roles.add(own, &amounts);
            }
            let batch = batches.entry(id.clone()).or_default();
            batch.extend(self.offer(id, Offered { agent, role, amounts }));
            let takes_more = batch.len() < self.offers_in_a_run(id);
            for members in order.values_mut() {
                if members.remove(&old_rank) && takes_more {
                    members.insert(rank(id, &self.frameworks[id]));
                }
            }
        }
        batches
    }

    fn takes(&self, framework: &Framework, role: &Role, id: &AgentId, amounts: &Quantities) -> bool {
        let is_kept = self.flags.filter_gpu_resources && !self.agents[id].total.get(&Name::Gpus).is_zero();
        let mut filters = framework.filters.get(&(id.clone(), role.clone())).into_iter().flatten();
        (framework.info.takes_gpus || !is_kept)
            && self.agents[id].is_open_to(role)
            && self.flags.is_allocatable(amounts)
            && !filters.any(|(refused, until)| self.now < *until && refused.contains(amounts))
    }

    fn offer(&mut self, framework: &FrameworkId, offered: Offered) -> Option<Offer> {
        let Offered { agent: id, role, amounts } = offered;
        let framework = self.frameworks.get_mut(framework)?;
        let agent = self.agents.get_mut(&id)?;
        agent.free -= &amounts;
        self.last_id += 1;
        self.spent.offers += 1;
        let offer = Offer {
            id: format!("O{}", self.last_id).as_str().into(),
            agent: id.clone(),
            host: agent.host.clone(),
            role: Some(role.clone()),
            resources: agent.resources(&amounts).into(),
            ..Offer::default()
        };
        framework.allocated += &amounts;
        framework.allocations += 1;
        framework.offers.insert(offer.id.clone(), Offered { agent: id, role, amounts });
        self.note_room(&offer.agent);
        Some(offer)
    }
}
