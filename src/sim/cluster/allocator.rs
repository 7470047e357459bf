//! Mesos's allocator: each agent goes whole to the first framework in DRF order that does not refuse it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::quotas::Consumption;
use super::{Cluster, Framework, Offered};
use crate::model::{AgentId, FrameworkId, IndexSet, Name, Offer, Quantities, Role};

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
        if !agent.is_retired && self.flags.is_allocatable(&agent.free) && agent.free.contains(&sparing.least)
        {
            sparing.open.insert(id.clone());
        } else {
            sparing.open.swap_remove(id);
        }
    }

    /// In random order.
    fn agents_to_offer(&mut self) -> Vec<AgentId> {
        let Some(sparing @ Sparing { open, .. }) = &self.sparing else {
            let available = self.agents.iter().filter(|(_, agent)| {
                !agent.is_recovering && !agent.is_retired && self.flags.is_allocatable(&agent.free)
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
