//! Mesos's allocator: each agent goes whole to the first framework in DRF order that does not refuse it.

use std::collections::BTreeMap;

use super::cluster::{Cluster, Offered};
use crate::model::{AgentId, FrameworkId, Name, Offer, Quantities, Resource, Role, Scalar};

impl Cluster {
    pub(super) fn allocate(&mut self) -> BTreeMap<FrameworkId, Vec<Offer>> {
        let total = self.agents.values().fold(Quantities::default(), |sum, agent| sum + &agent.total);
        let available =
            self.agents.iter().filter(|(_, agent)| !agent.is_recovering && is_allocatable(&agent.free));
        let mut agents: Vec<AgentId> = available.map(|(id, _)| id.clone()).collect();
        self.random.shuffle(&mut agents);

        let mut batches: BTreeMap<FrameworkId, Vec<Offer>> = BTreeMap::new();
        for agent in agents {
            if let Some((framework, role)) = self.first_taker(&agent, &total) {
                let offer = self.offer(&framework, role, agent);
                batches.entry(framework).or_default().extend(offer);
            }
        }
        batches
    }

    /// Roles by their share, then frameworks by theirs, then whoever has had fewer offers. A
    /// framework's whole allocation counts toward its first role.
    fn first_taker(&self, id: &AgentId, total: &Quantities) -> Option<(FrameworkId, Role)> {
        let agent = &self.agents[id];
        let mut roles: BTreeMap<&Role, Quantities> = BTreeMap::new();
        for (framework, role) in self.frameworks.values().filter_map(|f| Some((f, f.info.roles.first()?))) {
            *roles.entry(role).or_default() += &framework.allocated;
        }
        let share = |amounts: &Quantities| amounts.dominant_fraction(total).to_bits();
        let capable = self.frameworks.iter().filter(|(_, framework)| {
            framework.is_connected && (framework.info.takes_gpus || agent.total.get(&Name::Gpus).is_zero())
        });
        let takers = capable.flat_map(|(key, f)| f.info.roles.iter().map(move |role| (key, f, role))).filter(
            |(_, f, role)| {
                let mut filters = f.filters.get(&(id.clone(), (*role).clone())).into_iter().flatten();
                !f.suppressed.contains(role)
                    && !filters.any(|(refused, until)| self.now < *until && refused.contains(&agent.free))
            },
        );
        let first = takers.min_by_key(|(_, f, role)| {
            (roles.get(role).map_or(0, share), share(&f.allocated), f.allocations)
        });
        first.map(|(key, _, role)| (key.clone(), role.clone()))
    }

    fn offer(&mut self, framework: &FrameworkId, role: Role, id: AgentId) -> Option<Offer> {
        let (framework, agent) = (self.frameworks.get_mut(framework)?, self.agents.get_mut(&id)?);
        let amounts = std::mem::take(&mut agent.free);
        self.last_id += 1;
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
