//! Mesos's allocator: each agent goes whole to the first framework in DRF order that does not refuse it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::{Cluster, Framework, Offered};
use crate::model::{AgentId, FrameworkId, IndexSet, Name, Offer, Quantities, Resource, Role, Scalar};

/// About so many offers may be made in vain in one replay.
const SPARE_OFFERS: f64 = 4.0e6;
const LEAST_OFFERS: usize = 2;
/// How many agents are looked at for each offer that is wanted, since filters rule some out.
const CHOICE: usize = 4;

/// Frameworks go by their share, and then by who has had fewer offers.
type Rank = (u64, u64, FrameworkId);

/// An allocator for long replays. Nearly all offers of a real master are declined, and this one leaves most of
/// those out: a framework gets only a few more than it has lately been using, and room that no task fits is skipped.
pub(in crate::sim) struct Sparing {
    /// No task is smaller in any resource.
    least: Quantities,
    /// The agents that have that much free.
    open: IndexSet<AgentId>,
    /// How many more offers a framework gets in a run than it has lately been using.
    extra_offers: usize,
    /// For how long one that has no use for offers gets none, unless it revives or one of its tasks ends.
    rest: Duration,
}

impl Sparing {
    /// `None` for a replay that is short enough to afford every offer.
    pub(in crate::sim) fn for_replay(
        least: Quantities,
        seconds: f64,
        frameworks: usize,
        agents: usize,
    ) -> Option<Self> {
        let in_a_second = SPARE_OFFERS / seconds / frameworks.max(1) as f64;
        let extra_offers = LEAST_OFFERS.max(in_a_second as usize);
        let rest = Duration::from_secs((LEAST_OFFERS as f64 / in_a_second) as u64);
        (extra_offers < agents).then(|| Self { least, open: IndexSet::default(), extra_offers, rest })
    }

    fn offers_in_a_run(&self, framework: &Framework, now: Instant) -> usize {
        let is_resting = framework.sated_at.is_some_and(|at| now < at + self.rest);
        if is_resting { 0 } else { (framework.appetite + self.extra_offers).min(framework.most_offers) }
    }
}

impl Framework {
    pub(super) fn open_roles(&self) -> impl Iterator<Item = &Role> {
        self.info.roles.iter().filter(|role| !self.suppressed.contains(role))
    }

    pub(super) fn note_answer(&mut self, is_accept: bool, offers: usize, now: Instant) {
        self.appetite = if is_accept {
            self.appetite + 2 * offers
        } else {
            self.appetite.saturating_sub(offers).min(self.appetite / 2)
        };
        self.sated_at = (self.appetite == 0).then_some(now);
    }
}

impl Cluster {
    /// What is free on the agent has changed.
    pub(super) fn note_room(&mut self, id: &AgentId) {
        let Some((sparing, agent)) = self.sparing.as_mut().zip(self.agents.get(id)) else { return };
        if !agent.is_retired && is_allocatable(&agent.free) && agent.free.contains(&sparing.least) {
            sparing.open.insert(id.clone());
        } else {
            sparing.open.swap_remove(id);
        }
    }

    /// In random order.
    fn agents_to_offer(&mut self) -> Vec<AgentId> {
        let Some(sparing @ Sparing { open, .. }) = &self.sparing else {
            let available = self.agents.iter().filter(|(_, agent)| {
                !agent.is_recovering && !agent.is_retired && is_allocatable(&agent.free)
            });
            let mut agents: Vec<AgentId> = available.map(|(id, _)| id.clone()).collect();
            self.random.shuffle(&mut agents);
            return agents;
        };
        let listening = self.listening.iter().map(|id| &self.frameworks[id]);
        let wanted: usize = listening
            .take_while(|_| !open.is_empty())
            .map(|framework| sparing.offers_in_a_run(framework, self.now))
            .sum();
        let (before, after) = open.as_slice().split_at(self.random.usize(..=open.len()));
        after.iter().chain(before).take(wanted * CHOICE).cloned().collect()
    }

    pub(super) fn allocate(&mut self) -> BTreeMap<FrameworkId, Vec<Offer>> {
        let (agents, total) = (self.agents_to_offer(), self.total.clone());
        self.spent.runs += 1;
        self.spent.agents_visited += self.agents.len() as u64;
        if agents.is_empty() {
            return BTreeMap::new();
        }
        let share = |amounts: &Quantities| amounts.dominant_fraction(&total).to_bits();
        let mut order: BTreeMap<Role, BTreeSet<Rank>> = BTreeMap::new();
        let rank = |id: &FrameworkId, f: &Framework| (share(&f.allocated), f.allocations, id.clone());
        let gets_offers = |f: &Framework| {
            self.sparing.as_ref().is_none_or(|sparing| sparing.offers_in_a_run(f, self.now) > 0)
        };
        let listening = self.listening.iter().map(|id| (id, &self.frameworks[id]));
        for (id, framework) in listening.filter(|(_, f)| f.is_connected && gets_offers(f)) {
            for role in framework.open_roles() {
                order.entry(role.clone()).or_default().insert(rank(id, framework));
            }
        }

        let mut roles: BTreeMap<Role, Quantities> = BTreeMap::new();
        let competing = self.frameworks.values().take_while(|_| order.len() > 1);
        for (framework, role) in competing.filter_map(|f| Some((f, f.info.roles.first()?))) {
            *roles.entry(role.clone()).or_default() += &framework.allocated;
        }

        let mut batches: BTreeMap<FrameworkId, Vec<Offer>> = BTreeMap::new();
        for agent in agents {
            if order.values().all(BTreeSet::is_empty) {
                break;
            }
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
            let batch = batches.entry(id.clone()).or_default();
            batch.extend(self.offer(id, role, agent));
            let takes_more = self
                .sparing
                .as_ref()
                .is_none_or(|sparing| batch.len() < sparing.offers_in_a_run(&self.frameworks[id], self.now));
            for members in order.values_mut() {
                if members.remove(&old_rank) && takes_more {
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
        self.note_room(&offer.agent);
        Some(offer)
    }
}

fn is_allocatable(free: &Quantities) -> bool {
    free.get(&Name::Cpus) >= Scalar::from_f64(0.01) || free.get(&Name::Mem) >= Scalar::ONE * 32
}
