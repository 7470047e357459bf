//! What could be killed, in the units in which it dies.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::due::Due;
use super::projection::{Party, Projection, parties_of};
use super::tuning::MOST_KILLS;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::shares::measure::{self, VictimRank};
use crate::engine::state::{Agent, Charge, ChargeState, Member, Occupant};
use crate::model::{AgentId, ExecutorId, Name, Ports, Process, Quantities, Role, Scalar, Supply};

/// Killing a task that works is worse than killing as many idle ones as one launch may.
const HARM_OF_WORK: u64 = MOST_KILLS as u64 + 1;

/// What becomes of a custom executor that has tasks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum BusyExecutors {
    Stay,
    Go,
}

/// A task, an idle executor, an executor with all its tasks, or all that a gang runs.
#[derive(Clone)]
pub(super) struct Victim {
    pub owner: FrameworkKey,
    pub parties: Vec<Party>,
    /// The agent that it was found on, with what it has there.
    pub agent: AgentId,
    pub supply: Supply,
    pub ports: Ports,
    pub members: Vec<Casualty>,
    /// Of all its members, with the number of tasks.
    pub amounts: Quantities,
    pub is_gang: bool,
    pub rank: VictimRank,
    /// Whether its owner is likely to launch a smaller one in what is left of its room.
    pub may_shrink: bool,
}

#[derive(Clone)]
pub(super) struct Casualty {
    pub process: Process,
    pub agent: AgentId,
    pub role: Role,
    pub started: Tick,
    pub amounts: Quantities,
    /// Set for the executor of a pod.
    pub ends_with_tasks: bool,
}

impl Victim {
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let traits = |one: &Self| (one.owner, one.agent.clone(), one.amounts.clone(), one.harm());
        traits(self) == traits(other) && self.ports.is_empty() && other.ports.is_empty()
    }

    /// Each loss of the same work is twice as bad as the last, since frameworks give up after a few. A task
    /// that is idle loses no work.
    pub(super) fn harm(&self) -> u64 {
        let tasks = self.amounts.most_tasks().unwrap_or_default();
        if self.rank.is_working { (tasks * HARM_OF_WORK) << self.rank.losses.min(16) } else { tasks }
    }
}

impl Casualty {
    fn of((occupant, charge): Entry<'_>) -> Self {
        let count = Scalar::ONE * u64::from(matches!(occupant.process, Process::Task(_)));
        Self {
            process: occupant.process.clone(),
            agent: charge.agent.clone(),
            role: charge.role.clone(),
            started: charge.started,
            amounts: Supply::of_ordinary(charge.resources.iter()).total()
                + &Quantities::of(Name::Tasks, count),
            ends_with_tasks: charge.runs_groups,
        }
    }
}

type Entry<'a> = (&'a Occupant, &'a Charge);

impl<'a> Projection<'a> {
    pub(super) fn occupants_of(&self, agent: &'a Agent) -> impl Iterator<Item = Entry<'a>> {
        let state = self.state;
        self.spend(agent.occupants().len());
        agent.occupants().iter().filter_map(move |(started, occupant)| {
            Some((occupant, state.get(occupant.owner)?.ledger.charge(&occupant.process, *started)?))
        })
    }

    /// In the order in which they should go.
    pub(super) fn victims_on(&self, agent: &'a Agent, due: &Due, busy: BusyExecutors) -> Vec<Victim> {
        let mut units: Vec<Vec<Entry<'_>>> = Vec::new();
        let mut by_executor: BTreeMap<(FrameworkKey, &ExecutorId), Vec<Entry<'_>>> = BTreeMap::new();
        let mut gangs: BTreeMap<FrameworkKey, Entry<'_>> = BTreeMap::new();
        for entry @ (occupant, charge) in self.occupants_of(agent) {
            match (&occupant.process, &charge.executor) {
                _ if !self.may_lose(self.state[occupant.owner].member_in(&charge.role), due) => {}
                _ if self.state[occupant.owner].rule.settings.gang => _ = gangs.insert(occupant.owner, entry),
                (Process::Executor(_, id), _) | (_, Some(id)) => {
                    by_executor.entry((occupant.owner, id)).or_default().push(entry)
                }
                (Process::Task(_), None) => units.push(vec![entry]),
            }
        }
        for unit in by_executor.into_values() {
            if busy == BusyExecutors::Go
                || unit.len() == 1
                || unit.iter().any(|(_, charge)| charge.runs_groups)
            {
                units.push(unit);
            } else {
                units.extend(
                    unit.into_iter().filter(|(_, charge)| charge.executor.is_some()).map(|task| vec![task]),
                );
            }
        }
        units.extend(gangs.into_values().map(|entry| self.whole_gang(entry)));
        let free_to_go = units.iter().filter(|unit| unit.iter().all(|entry| self.may_go(*entry)));
        let mut victims = Vec::from_iter(free_to_go.filter_map(|unit| self.victim(unit, agent)));
        victims.sort_by_key(|victim| victim.rank);
        victims
    }

    /// Some from anywhere in a party, for the sake of its limit.
    pub(super) fn victims_in(
        &self,
        party: Party,
        due: &Due,
        has_spare: impl Fn(Member<'_>) -> bool,
    ) -> Vec<Victim> {
        self.spend(self.state.framework_count());
        let is_member =
            |owner: Member<'_>| parties_of(self.state, owner, owner.roles()).any(|own| own == party);
        let owners = self
            .state
            .members()
            .filter(|owner| self.may_lose(*owner, due) && is_member(*owner) && has_spare(*owner));
        let owners: BTreeSet<FrameworkKey> = owners.map(|owner| owner.key).take(MOST_KILLS).collect();
        let charges = owners.iter().flat_map(|owner| self.state[*owner].ledger.charges().take(MOST_KILLS));
        let agents: BTreeSet<&AgentId> = charges.map(|(_, charge)| &charge.agent).collect();
        let agents = agents.into_iter().filter_map(|id| self.state.agents().get(id)).take(MOST_KILLS);
        let victims = agents.flat_map(|agent| self.victims_on(agent, due, BusyExecutors::Stay));
        let mut gangs = BTreeSet::new();
        let is_wanted = |victim: &Victim| {
            owners.contains(&victim.owner) && (!victim.is_gang || gangs.insert(victim.owner))
        };
        let mut victims = Vec::from_iter(victims.filter(is_wanted).take(2 * MOST_KILLS));
        victims.sort_by_key(|victim| victim.rank);
        victims
    }

    /// With this entry first.
    fn whole_gang(&self, first @ (occupant, _): Entry<'a>) -> Vec<Entry<'a>> {
        let state = self.state;
        let charges =
            state[occupant.owner].ledger.charges().filter(|(_, charge)| charge.started != first.1.started);
        let others = charges.filter_map(|(_, charge)| {
            Some((state.agents().get(&charge.agent)?.occupants().get(&charge.started)?, charge))
        });
        let gang = Vec::from_iter([first].into_iter().chain(others));
        self.spend(gang.len());
        gang
    }

    /// The KILL goes out in the owner's name, so it needs a session.
    fn may_lose(&self, owner: Member<'_>, due: &Due) -> bool {
        let path = self.state.groups().path(owner.node());
        owner.rule.settings.preemptible
            && owner.session().is_some()
            && owner.key != self.preemptor.key
            && path.contains(&due.scope)
            && !path.contains(&due.node)
    }

    fn may_go(&self, (occupant, charge): Entry<'_>) -> bool {
        let owner = &self.state[occupant.owner];
        occupant.since + owner.rule.settings.min_run_time <= self.state.now()
            && charge.state != ChargeState::Ending
            && !owner.losses.is_ending(&occupant.process)
    }

    fn victim(&self, unit: &[Entry<'_>], agent: &Agent) -> Option<Victim> {
        let (first, first_charge) = unit.first()?;
        let owner = self.state[first.owner].member_in(&first_charge.role);
        let groups = self.state.groups();
        let mut supply = Supply::default();
        let mut ports = Ports::default();
        for (_, charge) in unit.iter().filter(|(_, charge)| charge.agent == first_charge.agent) {
            supply += &Supply::of_ordinary(charge.resources.iter());
            ports.add(&charge.ports);
        }
        let members = Vec::from_iter(unit.iter().copied().map(Casualty::of));
        let amounts = members.iter().fold(Quantities::default(), |sum, member| sum + &member.amounts);
        let weight = groups.lineage(owner.node()).map(|node| node.weight).product();
        let rank = VictimRank {
            is_task: !amounts.get(&Name::Tasks).is_zero(),
            is_working: !owner.idleness.is_first_victim(self.state.now()),
            priority: if owner.group() == self.preemptor.group() {
                owner.priority().saturating_sub(self.preemptor.priority()).min(0)
            } else {
                0
            },
            is_within_budget: owner.over_budget().is_none(),
            losses: unit.iter().map(|(occupant, _)| occupant.losses).max()?,
            owner_share: Reverse(measure::weighted(
                &self.held(Party::Node(owner.node())),
                groups.total(),
                weight,
            )),
            started: Reverse(members.iter().map(|member| member.started).max()?),
        };
        // After a restart of the gate, a second one beside it is all that shows its size to be fixed.
        let has_twin = || {
            agent.occupants().iter().any(|(started, other)| {
                let is_other = other.owner == first.owner && *started != first_charge.started;
                is_other
                    && owner
                        .ledger
                        .charge(&other.process, *started)
                        .is_some_and(|twin| twin.resources == first_charge.resources)
            })
        };
        Some(Victim {
            owner: owner.key,
            parties: parties_of(self.state, owner, std::slice::from_ref(&first_charge.role)).collect(),
            agent: first_charge.agent.clone(),
            is_gang: owner.rule.settings.gang,
            may_shrink: owner.demand.is_elastic()
                && !owner.rule.settings.gang
                && unit.len() == 1
                && !has_twin(),
            members,
            supply,
            amounts,
            ports,
            rank,
        })
    }
}
