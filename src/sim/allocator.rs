//! Mesos's allocator: each agent goes whole to the first framework in DRF order that does not refuse it.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster::{Cluster, Framework, Offered};
use crate::model::{AgentId, FrameworkId, Name, Offer, Quantities, Resource, Role, Scalar};

/// Frameworks go by their share, and then by who has had fewer offers.
type Rank = (u64, u64, FrameworkId);

impl Cluster {
    pub(super) fn allocate(&mut self) -> BTreeMap<FrameworkId, Vec<Offer>> {
        let total = self.agents.values().fold(Quantities::default(), |sum, agent| sum + &agent.total);
        let available =
            self.agents.iter().filter(|(_, agent)| !agent.is_recovering && is_allocatable(&agent.free));
        let mut agents: Vec<AgentId> = available.map(|(id, _)| id.clone()).collect();
        self.random.shuffle(&mut agents);

        self.spent.runs += 1;
        self.spent.agents_visited += self.agents.len() as u64;
        let mut roles: BTreeMap<Role, Quantities> = BTreeMap::new();
        for (framework, role) in self.frameworks.values().filter_map(|f| Some((f, f.info.roles.first()?))) {
            *roles.entry(role.clone()).or_default() += &framework.allocated;
        }
        let share = |amounts: &Quantities| amounts.dominant_fraction(&total).to_bits();
        let mut order: BTreeMap<Role, BTreeSet<Rank>> = BTreeMap::new();
        let rank = |id: &FrameworkId, f: &Framework| (share(&f.allocated), f.allocations, id.clone());
        for (id, framework) in self.frameworks.iter().filter(|(_, framework)| framework.is_connected) {
            for role in framework.info.roles.iter().filter(|role| !framework.suppressed.contains(role)) {
                order.entry(role.clone()).or_default().insert(rank(id, framework));
            }
        }

        let mut batches: BTreeMap<FrameworkId, Vec<Offer>> = BTreeMap::new();
        for agent in agents {
            // Roles by their share. A framework's whole allocation counts toward its first role.
            let firsts = order.iter().filter_map(|(role, members)| {
                let first = members.iter().find(|(.., id)| self.takes(&self.frameworks[id], role, &agent))?;
                Some((roles.get(role).map_or(0, share), first.clone(), role.clone()))
            });
            let Some((_, old_rank, role)) = firsts.min() else { continue };
            let id = &old_rank.2;
            if let Some(own) = self.frameworks[id].info.roles.first().and_then(|role| roles.get_mut(role)) {
                *own += &self.agents[&agent].free;
            }
            batches.entry(id.clone()).or_default().extend(self.offer(id, role, agent));
            for members in order.values_mut() {
                if members.remove(&old_rank) {
                    members.insert(rank(id, &self.frameworks[id]));
                }
            }
        }
        batches
    }

    fn takes(&self, framework: &Framework, role: &Role, id: &AgentId) -> bool {
        let agent = &self.agents[id];
        let mut filters = framework.filters.get(&(id.clone(), role.clone())).into_iter().flatten();
        (framework.info.takes_gpus || agent.total.get(&Name::Gpus).is_zero())
            && !filters.any(|(refused, until)| self.now < *until && refused.contains(&agent.free))
    }

    fn offer(&mut self, framework: &FrameworkId, role: Role, id: AgentId) -> Option<Offer> {
        let (framework, agent) = (self.frameworks.get_mut(framework)?, self.agents.get_mut(&id)?);
        let amounts = std::mem::take(&mut agent.free);
        self.last_id += 1;
        self.spent.offers += 1;
        let offer = Offer {
            id: format!("O{}", self.last_id).as_str().into(),
            agent: id.clone(),
            host: agent.host.clone(),
            role: Some(role.clone()),
            resources: Resource::list(&amounts).into(),
            ..Offer::default()
        };
        framework.allocated += &amounts;
        framework.allocations += 1;
        framework.offers.insert(offer.id.clone(), Offered { agent: id, role, amounts });
        Some(offer)
    }
}

fn is_allocatable(free: &Quantities) -> bool {
    free.get(&Name::Cpus) >= Scalar::from_f64(0.01) || free.get(&Name::Mem) >= Scalar::ONE * 32
}
