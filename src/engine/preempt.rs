//! Kills tasks of preemptible frameworks for a group that stays under its guarantee.
//!
//! Each round makes room for one task on one agent, and the next waits until the group has
//! launched something. A group that only seemed to want more therefore costs one round.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::claims::{Lot, is_offered};
use super::cluster::Agent;
use super::ledger::Stage;
use super::room::Purpose;
use super::tree::Node;
use super::{Engine, Key, Reason, Tick};
use crate::model::{AgentId, GateCall, Process, Quantities, Resource, Role};
use crate::policy::GroupPath;
use crate::policy::units::NEVER;

const ROUND_INTERVAL: Duration = Duration::from_millis(500);
const MOST_KILLS: usize = 64;
/// How long the room is kept for killed tasks to end.
const KILL_PATIENCE: Duration = Duration::from_secs(30);

/// A group's time under its guarantee.
#[derive(Default)]
pub(super) struct Shortfall {
    since: Option<Instant>,
    last_round: Option<(Instant, Tick)>,
}

#[derive(Clone)]
struct Victim {
    key: Key,
    process: Process,
    amounts: Quantities,
    /// Idle executors first, then the largest weighted share, then the youngest.
    order: (bool, Reverse<u64>, Reverse<Tick>),
}

struct Plan {
    agent: AgentId,
    role: Role,
    need: Quantities,
    victims: Vec<Victim>,
}

impl Engine {
    pub(super) fn preempt(&mut self) {
        if !self.policy.may_preempt() {
            return;
        }
        let short = self
            .tree
            .groups()
            .filter(|group| group.unmet_guarantee(&group.load.used, &group.guarantees).is_some());
        let short: BTreeSet<GroupPath> = short.map(|group| group.group.clone()).collect();
        self.shortfalls.retain(|path, _| short.contains(path));
        for path in short {
            let after = self.policy.group(&path).preempt_after;
            let Some(group) = self.tree.group(&path).filter(|_| after < NEVER) else { continue };
            let seeker = self.seeker_in(&path);
            let shortfall = self.shortfalls.entry(path.clone()).or_default();
            shortfall.since = seeker.map(|_| shortfall.since.unwrap_or(self.now));
            let is_due = shortfall.since.is_some_and(|since| since + after <= self.now)
                && shortfall
                    .last_round
                    .is_none_or(|(at, tick)| at + ROUND_INTERVAL <= self.now && tick < group.served);
            if let Some(key) = seeker.filter(|key| is_due && !self.fits_anywhere(*key, Agent::unused))
                && let Some(plan) = self.plan(key, group)
            {
                self.carry_out(key, &path, plan);
            }
        }
    }

    /// The member with demand that has waited longest.
    fn seeker_in(&self, group: &GroupPath) -> Option<Key> {
        let members = self.line.iter().map(|(_, key)| *key).filter(|key| {
            let framework = &self.frameworks[*key];
            let headroom = self.tree.headroom(framework.node);
            framework.group.is_within(group)
                && framework.may_want_room()
                && framework.has_room_in(&headroom)
                && framework.need().is_none_or(|need| need.is_within(&headroom))
        });
        members.min_by_key(|key| self.frameworks[*key].demand.served)
    }

    fn plan(&self, key: Key, group: &Node) -> Option<Plan> {
        let seeker = &self.frameworks[key];
        let need = seeker.need();
        group.unmet_guarantee(&group.load.used, need.as_ref().unwrap_or(&group.guarantees))?;
        let deficit = (group.guarantees.clone() - &group.load.used).within(&self.tree.headroom(seeker.node));
        let plans = self.candidates(&group.group).into_iter().filter_map(|(id, mut candidates)| {
            let agent =
                self.cluster.get(&id).filter(|agent| agent.is_active() && is_offered(seeker, agent))?;
            let lot = Lot { id: &id, agent, supply: agent.capacity() };
            let role = seeker.open_roles().find(|role| self.visible(key, role, lot).is_some())?.clone();
            candidates.sort_by_key(|victim| victim.order);
            let free = agent.unused().usable_by(&role);
            // With tasks of unknown size, the most that the guarantee can ask of this agent.
            let all = || {
                self.choose(&candidates, &deficit, &free, &group.group)
                    .iter()
                    .fold(free.clone(), |sum, v| sum + &v.amounts)
            };
            let need =
                need.clone().unwrap_or_else(|| deficit.map(|name, amount| amount.min(all().get(name))));
            let victims = self.fewest(&candidates, &need, &free, &group.group)?;
            Some(Plan { agent: id, role, need, victims })
        });
        plans.min_by_key(|plan| {
            let kills =
                plan.victims.iter().filter(|victim| matches!(victim.process, Process::Task(_))).count();
            (
                Reverse(plan.need.dominant_fraction(self.tree.total()).to_bits()),
                kills,
                plan.victims.first().map(|v| v.order),
            )
        })
    }

    /// By agent, the tasks and idle executors of preemptible frameworks outside `group`.
    fn candidates(&self, group: &GroupPath) -> BTreeMap<AgentId, Vec<Victim>> {
        let mut candidates: BTreeMap<AgentId, Vec<Victim>> = BTreeMap::new();
        for (key, framework) in &self.frameworks {
            let is_reachable = framework.is_enforced() && framework.session(key).is_some();
            if !framework.settings.preemptible || !is_reachable || framework.group.is_within(group) {
                continue;
            }
            let weight: f64 = self.tree.lineage(framework.node).map(|node| node.weight).product();
            let share = framework.ledger.usage().dominant_fraction(self.tree.total()) / weight;
            let busy: BTreeSet<_> = framework
                .ledger
                .charges()
                .filter_map(|(_, c)| Some((&c.agent, c.executor.as_ref()?)))
                .collect();
            for (process, charge) in
                framework.ledger.charges().filter(|(_, charge)| charge.stage != Stage::Doomed)
            {
                if matches!(process, Process::Executor(agent, id) if busy.contains(&(agent, id))) {
                    continue;
                }
                // What is reserved would only go back to its role.
                let amounts =
                    Resource::sum(charge.resources.iter().filter(|resource| resource.role.is_none()));
                let order =
                    (matches!(process, Process::Task(_)), Reverse(share.to_bits()), Reverse(charge.started));
                candidates.entry(charge.agent.clone()).or_default().push(Victim {
                    key,
                    process: process.clone(),
                    amounts,
                    order,
                });
            }
        }
        candidates
    }

    /// The smallest set of victims found that frees `need`, or `None` if there is none or none is needed.
    fn fewest(
        &self,
        candidates: &[Victim],
        need: &Quantities,
        free: &Quantities,
        group: &GroupPath,
    ) -> Option<Vec<Victim>> {
        let suffices =
            |victims: &[Victim]| victims.iter().fold(free.clone(), |sum, v| sum + &v.amounts).contains(need);
        let mut largest_first = candidates.to_vec();
        largest_first
            .sort_by_key(|v| (v.order.0, Reverse(v.amounts.within(need).dominant_fraction(need).to_bits())));
        let choices = [candidates, &largest_first].map(|ordered| {
            let mut victims = self.choose(ordered, need, free, group);
            for index in (0..victims.len()).rev() {
                let spared = victims.remove(index);
                if !suffices(&victims) {
                    victims.insert(index, spared);
                }
            }
            victims
        });
        let tasks = |victims: &Vec<Victim>| victims.iter().filter(|victim| victim.order.0).count();
        choices.into_iter().filter(|victims| !victims.is_empty() && suffices(victims)).min_by_key(tasks)
    }

    /// Takes candidates in order while they help, and none that its own guarantee protects.
    fn choose(
        &self,
        candidates: &[Victim],
        need: &Quantities,
        free: &Quantities,
        group: &GroupPath,
    ) -> Vec<Victim> {
        let mut missing = need.clone() - free;
        let mut chosen: Vec<Victim> = Vec::new();
        for victim in candidates {
            let helps =
                missing.iter().any(|(name, amount)| !amount.is_zero() && !victim.amounts.get(name).is_zero());
            let is_protected = self.tree.lineage(self.frameworks[victim.key].node).any(|node| {
                let within =
                    chosen.iter().filter(|other| self.frameworks[other.key].group.is_within(&node.group));
                let left = within.chain([victim]).fold(node.load.used.clone(), |left, v| left - &v.amounts);
                !group.is_within(&node.group) && node.unmet_guarantee(&left, &victim.amounts).is_some()
            });
            if helps && !is_protected && chosen.len() < MOST_KILLS {
                missing -= &victim.amounts;
                chosen.push(victim.clone());
            }
        }
        chosen
    }

    fn carry_out(&mut self, key: Key, group: &GroupPath, plan: Plan) {
        for Victim { key: owner, process, amounts, .. } in plan.victims {
            let (call, what) = match process {
                Process::Task(task) => {
                    let what = format!("kill task {task}");
                    (GateCall::Kill { task, agent: plan.agent.clone() }, what)
                }
                Process::Executor(agent, executor) => {
                    let what = format!("shut down idle executor {executor}");
                    (GateCall::Shutdown { executor, agent }, what)
                }
            };
            self.frameworks[owner].agenda.end(call);
            self.decide(
                owner,
                Reason::Preempted,
                format_args!("{what} ({amounts}) for the guarantee of \"{group}\""),
            );
            self.refresh(owner);
        }
        let round = (self.now, self.tick());
        self.shortfalls.entry(group.clone()).or_default().last_round = Some(round);
        self.frameworks[key].demand.hunger();
        self.open_room(key, &plan.agent, plan.role, plan.need, KILL_PATIENCE, Purpose::Preempted);
    }
}
