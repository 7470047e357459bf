//! Which agent to make room on, and whom to kill there. It changes nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::engine::fairness::{AgentResources, is_offered, visible};
use crate::engine::ids::FrameworkKey;
use crate::engine::share::{self, Fraction, VictimRank};
use crate::engine::state::{ChargeState, Framework, Node, State};
use crate::engine::tuning::MOST_KILLS;
use crate::model::{AgentId, Process, Quantities, Resource, Role};
use crate::policy::GroupPath;

pub(super) struct Plan {
    pub seeker: FrameworkKey,
    pub agent: AgentId,
    pub role: Role,
    pub need: Quantities,
    pub victims: Vec<Victim>,
}

#[derive(Clone)]
pub(super) struct Victim {
    pub owner: FrameworkKey,
    pub process: Process,
    pub amounts: Quantities,
    rank: VictimRank,
}

/// The lower is the better plan.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PlanRank {
    room_made: Reverse<Fraction>,
    kills: usize,
    first_victim: Option<VictimRank>,
}

/// One agent's candidates for making room for `group`.
struct Search<'a> {
    state: &'a State,
    group: &'a GroupPath,
    candidates: &'a [Victim],
    free: &'a Quantities,
}

pub(super) fn plan(state: &State, seeker: &Framework, group: &Node) -> Option<Plan> {
    let need = seeker.need();
    group.unmet_guarantee(&group.load.used, need.as_ref().unwrap_or(&group.guarantees))?;
    let deficit = (group.guarantees.clone() - &group.load.used).within(&state.headroom(seeker));
    let plans = candidates(state, &group.group).into_iter().filter_map(|(id, mut candidates)| {
        let agent = state.agents().get(&id).filter(|agent| {
            agent.is_active() && seeker.open_roles().any(|role| is_offered(seeker, role, &id, agent))
        })?;
        let whole = AgentResources { id: &id, agent, supply: agent.capacity() };
        let role = seeker.open_roles().find(|role| visible(state, seeker, role, whole).is_some())?.clone();
        candidates.sort_by_key(|victim| victim.rank);
        let free = agent.unused().usable_by(&role);
        let search = Search { state, group: &group.group, candidates: &candidates, free: &free };
        // With tasks of unknown size, the most that the guarantee can ask of this agent.
        let need = need.clone().unwrap_or_else(|| {
            let attainable = search.free_after(&search.choose(&candidates, &deficit));
            deficit.map(|name, amount| amount.min(attainable.get(name)))
        });
        let victims = search.fewest(&need)?;
        Some(Plan { seeker: seeker.key, agent: id, role, need, victims })
    });
    plans.min_by_key(|plan| PlanRank {
        room_made: Reverse(share::dominant(&plan.need, state.groups().total()).into()),
        kills: count_tasks(&plan.victims),
        first_victim: plan.victims.first().map(|victim| victim.rank),
    })
}

/// By agent, the tasks and idle executors of preemptible frameworks outside `group`.
fn candidates(state: &State, group: &GroupPath) -> BTreeMap<AgentId, Vec<Victim>> {
    let mut candidates: BTreeMap<AgentId, Vec<Victim>> = BTreeMap::new();
    for owner in state.frameworks() {
        let is_reachable = owner.is_enforced() && owner.session().is_some();
        if !owner.rule.settings.preemptible || !is_reachable || owner.rule.group.is_within(group) {
            continue;
        }
        let weight = state.groups().lineage(owner.node()).map(|node| node.weight).product();
        let owner_share = Reverse(share::weighted(owner.ledger.usage(), state.groups().total(), weight));
        let busy: BTreeSet<_> = owner
            .ledger
            .charges()
            .filter_map(|(_, charge)| Some((&charge.agent, charge.executor.as_ref()?)))
            .collect();
        for (process, charge) in
            owner.ledger.charges().filter(|(_, charge)| charge.state != ChargeState::Invalid)
        {
            if matches!(process, Process::Executor(agent, id) if busy.contains(&(agent, id))) {
                continue;
            }
            // What is reserved would only go back to its role.
            let amounts = Resource::sum(charge.resources.iter().filter(|resource| resource.role.is_none()));
            let is_task = matches!(process, Process::Task(_));
            let rank = VictimRank { is_task, owner_share, started: Reverse(charge.started) };
            let victim = Victim { owner: owner.key, process: process.clone(), amounts, rank };
            candidates.entry(charge.agent.clone()).or_default().push(victim);
        }
    }
    candidates
}

impl Search<'_> {
    /// The smallest set of victims found that frees `need`, or `None` if there is none or none is needed.
    fn fewest(&self, need: &Quantities) -> Option<Vec<Victim>> {
        let suffices = |victims: &[Victim]| self.free_after(victims).contains(need);
        let help = |victim: &Victim| Fraction::from(victim.amounts.within(need).dominant_fraction(need));
        let mut largest_first = self.candidates.to_vec();
        largest_first.sort_by_key(|victim| (victim.rank.is_task, Reverse(help(victim))));
        let choices = [self.candidates, &largest_first].map(|ordered| {
            let mut victims = self.choose(ordered, need);
            for index in (0..victims.len()).rev() {
                let spared = victims.remove(index);
                if !suffices(&victims) {
                    victims.insert(index, spared);
                }
            }
            victims
        });
        let sufficient = choices.into_iter().filter(|victims| !victims.is_empty() && suffices(victims));
        sufficient.min_by_key(|victims| count_tasks(victims))
    }

    /// Takes candidates in order while they help, and none that its own guarantee protects.
    fn choose(&self, ordered: &[Victim], need: &Quantities) -> Vec<Victim> {
        let mut missing = need.clone() - self.free;
        let mut chosen: Vec<Victim> = Vec::new();
        for victim in ordered {
            let helps =
                missing.iter().any(|(name, amount)| !amount.is_zero() && !victim.amounts.get(name).is_zero());
            if helps && chosen.len() < MOST_KILLS && !self.is_protected(victim, &chosen) {
                missing -= &victim.amounts;
                chosen.push(victim.clone());
            }
        }
        chosen
    }

    fn is_protected(&self, victim: &Victim, chosen: &[Victim]) -> bool {
        self.state.groups().lineage(self.state[victim.owner].node()).any(|node| {
            let within =
                chosen.iter().filter(|other| self.state[other.owner].rule.group.is_within(&node.group));
            let left = within.chain([victim]).fold(node.load.used.clone(), |left, gone| left - &gone.amounts);
            !self.group.is_within(&node.group) && node.unmet_guarantee(&left, &victim.amounts).is_some()
        })
    }

    fn free_after(&self, victims: &[Victim]) -> Quantities {
        victims.iter().fold(self.free.clone(), |free, victim| free + &victim.amounts)
    }
}

fn count_tasks(victims: &[Victim]) -> usize {
    victims.iter().filter(|victim| victim.rank.is_task).count()
}
