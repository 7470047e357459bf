//! Which victims may go together, and how much room that makes on one agent. It changes nothing.

use std::cmp::Reverse;

use super::conditions::{Conditions, Relief};
use super::quotas::Ceiling;
use super::trials::Need;
use super::tuning::MOST_KILLS;
use super::victims::{BusyExecutors, Victim};
use crate::engine::shares::measure::Fraction;
use crate::engine::state::Agent;
use crate::model::{AgentId, Name, Ports, Quantities, Scalar, Supply};

/// How many other choices of victims are tried for one launch, after the obvious ones.
const MOST_COMPARED_PLANS: usize = 1024;

/// One agent, with those who might go for room there.
pub(super) struct Candidates<'a> {
    conditions: &'a Conditions<'a>,
    id: &'a AgentId,
    candidates: Vec<Victim>,
    untouched: Plan,
}

/// Some victims, and what there would be without them.
#[derive(Clone, Default)]
pub(super) struct Plan {
    /// By position among the candidates, with the part of each that its owner can spare.
    chosen: Vec<(usize, f64)>,
    relief: Relief,
    pub supply: Supply,
    pub ports: Ports,
}

impl<'a> Conditions<'a> {
    /// `None` if the master would not offer the agent, or the gate does not know enough to.
    pub(super) fn site(
        &'a self,
        id: &'a AgentId,
        agent: &'a Agent,
        busy: BusyExecutors,
    ) -> Option<Candidates<'a>> {
        let projection = self.projection;
        let profile = agent.profile.as_ref()?;
        let mut supply = profile.stock.clone();
        let mut ports = profile.ports.clone();
        for (_, charge) in projection.occupants_of(agent) {
            supply -= &Supply::of_ordinary(charge.resources.iter());
            ports = ports.without(&charge.ports);
        }
        supply -= &Supply::unreserved(agent.kept_free_from(projection.preemptor.group()));
        let mut candidates = projection.victims_on(agent, self.due, busy);
        let is_new = |victim: &&Victim| victim.members.iter().all(|member| member.agent != *id);
        candidates.extend(self.elsewhere().iter().filter(is_new).cloned());
        Some(Candidates {
            conditions: self,
            id,
            candidates,
            untouched: Plan { supply, ports, ..Plan::default() },
        })
    }
}

impl Candidates<'_> {
    /// What the preemptor could launch in, within the limits above it.
    pub(super) fn room(&self, plan: &Plan) -> Quantities {
        plan.supply.usable_by(self.conditions.role).within(&self.headroom(plan))
    }

    pub(super) fn headroom(&self, plan: &Plan) -> Quantities {
        let mut headroom = Quantities::default();
        for ceiling in &self.conditions.ceilings {
            headroom.tighten(&plan.headroom_under(ceiling));
        }
        headroom
    }

    pub(super) fn victims(&self, plan: &Plan) -> impl Iterator<Item = (&Victim, f64)> {
        plan.chosen.iter().map(|(position, part)| (&self.candidates[*position], *part))
    }

    pub(super) fn harm(&self, plan: &Plan) -> u64 {
        self.victims(plan).map(|(victim, _)| victim.harm()).sum()
    }

    /// With all that may go.
    pub(super) fn largest(&self) -> Plan {
        self.choose(0..self.candidates.len(), |_, _| true)
    }

    /// With victims in their order while they help, whether or not that is enough.
    fn toward(&self, need: &Need) -> Plan {
        self.choose(0..self.candidates.len(), |plan, victim| self.helps(plan, victim, need))
    }

    /// The same, but no victim is added once `need` will be free somewhere, as it may be after a gang has gone.
    pub(super) fn modestly_toward(&self, need: &Need) -> Plan {
        self.choose(0..self.candidates.len(), |plan, victim| {
            let gangs = self.victims(plan).filter(|(chosen, _)| chosen.is_gang);
            let freed = gangs.fold(Quantities::default(), |sum, (gang, _)| sum + &gang.amounts);
            !freed.contains(&need.amounts) && self.helps(plan, victim, need)
        })
    }

    /// The least harmful plan found that is enough.
    pub(super) fn fewest(&self, need: &Need) -> Option<Plan> {
        let mut largest_first = Vec::from_iter(0..self.candidates.len());
        largest_first.sort_by_cached_key(|position| {
            let victim = &self.candidates[*position];
            let help =
                victim.supply.total().within(&need.pools.total()).dominant_fraction(&need.pools.total());
            (victim.agent != *self.id, Reverse(Fraction::from(help / victim.harm().max(1) as f64)))
        });
        let by_size = self.choose(largest_first.into_iter(), |plan, victim| self.helps(plan, victim, need));
        let sufficient = [self.toward(need), by_size].into_iter().filter(|plan| self.suffices(plan, need));
        let mut best =
            sufficient.map(|plan| self.spare_the_needless(plan, need)).min_by_key(|plan| self.harm(plan));
        let mut tries = MOST_COMPARED_PLANS;
        self.improve(&self.untouched, need, &mut best, &mut tries);
        best
    }

    /// Tries each way to add victims to `plan` that does less harm than `best`. Of several like ones it takes the first.
    fn improve(&self, plan: &Plan, need: &Need, best: &mut Option<Plan>, tries: &mut usize) {
        let first = plan.chosen.last().map_or(0, |(position, _)| position + 1);
        let mut tried: Vec<&Victim> = Vec::new();
        for (position, victim) in self.candidates.iter().enumerate().skip(first) {
            let is_better =
                best.as_ref().is_none_or(|best| self.harm(plan) + victim.harm() < self.harm(best));
            if *tries == 0 || plan.chosen.len() == MOST_KILLS {
                return;
            }
            if !is_better
                || tried.iter().any(|other| victim.is_like(other))
                || !self.helps(plan, victim, need)
            {
                continue;
            }
            tried.push(victim);
            *tries -= 1;
            if self.spare_part(plan, victim) < 1.0 {
                continue;
            }
            let mut larger = plan.clone();
            self.add(&mut larger, position, 1.0);
            if self.suffices(&larger, need) {
                *best = Some(larger);
            } else {
                self.improve(&larger, need, best, tries);
            }
        }
    }

    pub(super) fn suffices(&self, plan: &Plan, need: &Need) -> bool {
        self.missing(plan, need).is_zero()
            && need.amounts.is_within(&self.headroom(plan))
            && need.ports.clone().without(&plan.ports).is_empty()
    }

    fn spare_the_needless(&self, mut plan: Plan, need: &Need) -> Plan {
        for (spared, _) in plan.chosen.clone().into_iter().rev() {
            let others =
                plan.chosen.iter().map(|(position, _)| *position).filter(|position| *position != spared);
            let without = self.choose(others, |_, _| true);
            if self.suffices(&without, need) {
                plan = without;
            }
        }
        plan
    }

    /// Those that their owners can spare whole come first.
    fn choose(&self, order: impl Iterator<Item = usize>, is_wanted: impl Fn(&Plan, &Victim) -> bool) -> Plan {
        let mut plan = self.untouched.clone();
        let mut oversize = Vec::new();
        for position in order {
            let victim = &self.candidates[position];
            if plan.chosen.len() < MOST_KILLS && is_wanted(&plan, victim) {
                match self.spare_part(&plan, victim) {
                    1.0.. => self.add(&mut plan, position, 1.0),
                    _ if victim.may_shrink => oversize.push(position),
                    _ => {}
                }
            }
        }
        for position in oversize {
            let victim = &self.candidates[position];
            // What is left must be enough for its owner to come back in.
            let least = self.conditions.projection.state[victim.owner]
                .rule
                .min_offer
                .max(&Quantities::of(Name::Cpus, Scalar::ONE));
            let part = self.spare_part(&plan, victim).min(1.0 - least.dominant_fraction(&victim.amounts));
            let is_of_use = part > 0.0 && victim.amounts.scaled(part).can_run_a_task();
            if plan.chosen.len() < MOST_KILLS && is_of_use && is_wanted(&plan, victim) {
                self.add(&mut plan, position, part);
            }
        }
        plan
    }

    fn spare_part(&self, plan: &Plan, victim: &Victim) -> f64 {
        self.conditions.spare_part(&plan.relief, victim.parties.iter().copied(), &victim.amounts)
    }

    fn add(&self, plan: &mut Plan, position: usize, part: f64) {
        let victim = &self.candidates[position];
        // One that comes back smaller is still a task.
        let freed = victim
            .amounts
            .scaled(part)
            .map(|name, amount| if *name == Name::Tasks && part < 1.0 { Scalar::ZERO } else { amount });
        for party in &victim.parties {
            *plan.relief.entry(*party).or_default() += &freed;
        }
        if victim.agent == *self.id {
            plan.supply += &victim.supply.scaled(part);
            plan.ports.add(&victim.ports);
        }
        plan.chosen.push((position, part));
    }

    fn helps(&self, plan: &Plan, victim: &Victim, need: &Need) -> bool {
        let frees_room = self.missing(plan, need).overlaps(&victim.supply.usable_by(self.conditions.role))
            || need.ports.overlaps(&victim.ports);
        let frees_headroom = |ceiling: &Ceiling| {
            let short = plan.headroom_under(ceiling).map(|name, left| need.amounts.get(name) - left);
            victim.parties.contains(&ceiling.party) && short.overlaps(&victim.amounts)
        };
        victim.agent == *self.id && frees_room || self.conditions.ceilings.iter().any(frees_headroom)
    }

    fn missing(&self, plan: &Plan, need: &Need) -> Quantities {
        let mut missing = need.amounts.clone() - &plan.supply.usable_by(self.conditions.role);
        missing.set(&Name::Tasks, Scalar::ZERO);
        missing.max(&need.pools.beyond(&plan.supply))
    }
}

impl Plan {
    fn headroom_under(&self, ceiling: &Ceiling) -> Quantities {
        ceiling.headroom(self.relief.get(&ceiling.party).unwrap_or(&Quantities::default()))
    }
}
