//! Which victims may go together, and how much room that makes on one agent. It changes nothing.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::due::Due;
use super::outlook::{Outlook, Party, parties_of};
use super::victims::{BusyExecutors, Victim};
use crate::engine::share::Fraction;
use crate::engine::state::{Agent, Basis, Member, Need};
use crate::engine::tuning::MOST_KILLS;
use crate::model::{AgentId, Name, Ports, Quantities, Role, Scalar, Supply};

/// What holds for one entitlement and role, whichever the agent.
pub(super) struct Terms<'a> {
    pub outlook: &'a Outlook<'a>,
    pub due: &'a Due,
    pub role: &'a Role,
    /// The limits above the seeker, each with what is drawn on it.
    ceilings: Vec<(Party, Quantities, Quantities)>,
    /// Victims that would only make room under the tightest of those.
    elsewhere: OnceCell<Vec<Victim>>,
}

/// One agent, with those who might go for room there.
pub(super) struct Site<'a> {
    terms: &'a Terms<'a>,
    id: &'a AgentId,
    candidates: Vec<Victim>,
    untouched: Plan,
}

/// Some victims, and what there would be without them.
#[derive(Clone, Default)]
pub(super) struct Plan {
    /// By position among the candidates, with the part of each that its owner can spare.
    chosen: Vec<(usize, f64)>,
    relief: BTreeMap<Party, Quantities>,
    pub supply: Supply,
    pub ports: Ports,
}

impl<'a> Terms<'a> {
    pub(super) fn new(outlook: &'a Outlook<'a>, due: &'a Due, role: &'a Role) -> Self {
        let state = outlook.state;
        let nodes = state.groups().ceiling_keys(outlook.seeker.node()).map(|key| {
            let node = state.groups().node(key);
            (
                Party::Node(key),
                &node.limits,
                state.groups().kept_within(key, outlook.seeker.node()) + &node.load.shown,
            )
        });
        let quotas = state.quotas().iter().enumerate().filter(|(_, quota)| role.inherits(&quota.role));
        let quotas =
            quotas.map(|(position, quota)| (Party::Quota(position), &quota.limits, Quantities::default()));
        let limited = nodes.chain(quotas).filter(|(_, limits, _)| !limits.is_unbounded());
        let ceilings =
            limited.map(|(party, limits, shown)| (party, limits.clone(), outlook.held(party) + &shown));
        Self { outlook, due, role, ceilings: ceilings.collect(), elsewhere: OnceCell::new() }
    }

    /// The most that one launch may take. For a guarantee, the last task may go `past` it.
    pub(super) fn bound(&self, amount: &Quantities, past: bool) -> Quantities {
        let seeker = self.outlook.seeker;
        let least = match self.due.entitlement.basis {
            Basis::Guarantee if past => seeker.need().unwrap_or_default(),
            _ => seeker.rule.min_offer.clone(),
        };
        let mut bound = amount.map(|name, most| most.max(least.get(name)));
        bound.tighten(&seeker.rule.max_offer);
        bound.tighten(&self.beside_quota_guarantees());
        bound
    }

    /// `None` if the master would not offer the agent, or the gate does not know enough to.
    pub(super) fn site(&'a self, id: &'a AgentId, agent: &'a Agent, busy: BusyExecutors) -> Option<Site<'a>> {
        let (outlook, profile) = (self.outlook, agent.profile.as_ref()?);
        let (mut supply, mut ports) = (profile.stock.clone(), profile.ports.clone());
        for (_, charge) in outlook.occupants_of(agent) {
            supply -= &Supply::of_ordinary(charge.resources.iter());
            ports = ports.without(&charge.ports);
        }
        supply -= &Supply::unreserved(agent.kept_from(outlook.seeker.group()));
        let mut candidates = outlook.victims_on(agent, self.due, busy);
        candidates.extend(self.elsewhere().iter().filter(|victim| victim.agent != *id).cloned());
        Some(Site { terms: self, id, candidates, untouched: Plan { supply, ports, ..Plan::default() } })
    }

    fn elsewhere(&self) -> &[Victim] {
        self.elsewhere.get_or_init(|| {
            let wanted = self.due.amount.max(&self.outlook.seeker.need().unwrap_or_default());
            let is_tight = |(party, limits, drawn): &&(Party, Quantities, Quantities)| {
                let is_own =
                    matches!(party, Party::Node(key) if !self.outlook.state.groups().node(*key).is_group());
                !is_own && !(drawn.clone() + &wanted).is_within(limits)
            };
            let tightest = self.ceilings.iter().rfind(is_tight);
            let has_spare = |owner: Member<'_>| {
                self.spare_part(&Plan::default(), parties_of(self.outlook.state, owner), &owner.usage()) > 0.0
            };
            tightest
                .map(|(party, ..)| self.outlook.victims_in(*party, self.due, has_spare))
                .unwrap_or_default()
        })
    }

    /// While the cluster has too little free for other roles' quota guarantees, the master offers a role only its own.
    fn beside_quota_guarantees(&self) -> Quantities {
        let state = self.outlook.state;
        let (mut own, mut others) = (Quantities::default(), Quantities::default());
        for (position, quota) in
            state.quotas().iter().enumerate().filter(|(_, quota)| !quota.guarantees.is_zero())
        {
            let unmet = quota.guarantees.clone() - &self.outlook.held(Party::Quota(position));
            *if self.role.inherits(&quota.role) { &mut own } else { &mut others } += &unmet;
        }
        let short = others - &(state.groups().total().clone() - &state.groups().used());
        short
            .iter()
            .filter(|(_, amount)| !amount.is_zero())
            .map(|(name, _)| (name.clone(), own.get(name)))
            .collect()
    }

    /// How much of `amounts` is above every floor of these parties, which one of its resources must be.
    fn spare_part(&self, plan: &Plan, parties: impl Iterator<Item = Party>, amounts: &Quantities) -> f64 {
        let parts = parties.flat_map(|party| {
            self.floors(party).into_iter().filter(|floor| floor.overlaps(amounts)).map(move |floor| {
                let held = plan.relieve(party, self.outlook.surely_held(party));
                let guarded = floor.iter().filter(|(_, least)| !least.is_zero());
                let above =
                    guarded.map(|(name, least)| (held.get(name) - least).fraction_of(amounts.get(name)));
                above.fold(0.0, f64::max)
            })
        });
        parts.fold(1.0, f64::min)
    }

    /// What a party that the seeker is not in may not be taken below.
    fn floors(&self, party: Party) -> [Quantities; 2] {
        let (outlook, none) = (self.outlook, Quantities::default);
        match party {
            Party::Node(key) if outlook.path().contains(&key) => [none(), none()],
            Party::Node(key) => {
                let is_for_share = self.due.entitlement.basis == Basis::FairShare;
                let share = if is_for_share { outlook.fair_share(key) } else { none() };
                [outlook.state.groups().node(key).guarantees.clone(), share]
            }
            Party::Quota(position) => {
                let quota = &outlook.state.quotas()[position];
                [if self.role.inherits(&quota.role) { none() } else { quota.guarantees.clone() }, none()]
            }
        }
    }
}

impl Site<'_> {
    /// What the seeker could launch in, within the limits above it.
    pub(super) fn room(&self, plan: &Plan) -> Quantities {
        plan.supply.usable_by(self.terms.role).within(&self.headroom(plan))
    }

    pub(super) fn headroom(&self, plan: &Plan) -> Quantities {
        let mut headroom = Quantities::default();
        for (party, limits, drawn) in &self.terms.ceilings {
            headroom.tighten(&(limits.clone() - &plan.relieve(*party, drawn.clone())));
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
    pub(super) fn toward(&self, need: &Need) -> Plan {
        self.choose(0..self.candidates.len(), |plan, victim| self.helps(plan, victim, need))
    }

    /// The least harmful plan found that is enough.
    pub(super) fn fewest(&self, need: &Need) -> Option<Plan> {
        let mut largest_first = Vec::from_iter(0..self.candidates.len());
        largest_first.sort_by_cached_key(|position| {
            let victim = &self.candidates[*position];
            let help = victim.amounts.within(&need.pools.total()).dominant_fraction(&need.pools.total());
            (victim.agent != *self.id, Reverse(Fraction::from(help / victim.harm().max(1) as f64)))
        });
        let by_size = self.choose(largest_first.into_iter(), |plan, victim| self.helps(plan, victim, need));
        let sufficient = [self.toward(need), by_size].into_iter().filter(|plan| self.suffices(plan, need));
        sufficient.map(|plan| self.spare_the_needless(plan, need)).min_by_key(|plan| self.harm(plan))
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
        let (mut plan, mut oversize) = (self.untouched.clone(), Vec::new());
        for position in order {
            let victim = &self.candidates[position];
            if plan.chosen.len() < MOST_KILLS && is_wanted(&plan, victim) {
                match self.spare_part(&plan, victim) {
                    1.0.. => self.add(&mut plan, position, 1.0),
                    _ => oversize.extend(victim.may_shrink.then_some(position)),
                }
            }
        }
        for position in oversize {
            let victim = &self.candidates[position];
            // What is left must be enough for its owner to come back in.
            let least = &self.terms.outlook.state[victim.owner].rule.min_offer;
            let part = self.spare_part(&plan, victim).min(1.0 - least.dominant_fraction(&victim.amounts));
            let is_of_use = part > 0.0 && victim.amounts.scaled(part).can_run_a_task();
            if plan.chosen.len() < MOST_KILLS && is_of_use && is_wanted(&plan, victim) {
                self.add(&mut plan, position, part);
            }
        }
        plan
    }

    fn spare_part(&self, plan: &Plan, victim: &Victim) -> f64 {
        self.terms.spare_part(plan, victim.parties.iter().copied(), &victim.amounts)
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
        let frees_room = self.missing(plan, need).overlaps(&victim.supply.usable_by(self.terms.role))
            || need.ports.overlaps(&victim.ports);
        let frees_headroom = |(party, limits, drawn): &(Party, Quantities, Quantities)| {
            let drawn = plan.relieve(*party, drawn.clone()) + &need.amounts;
            victim.parties.contains(party)
                && limits.map(|name, most| drawn.get(name) - most).overlaps(&victim.amounts)
        };
        victim.agent == *self.id && frees_room || self.terms.ceilings.iter().any(frees_headroom)
    }

    fn missing(&self, plan: &Plan, need: &Need) -> Quantities {
        let mut missing = need.amounts.clone() - &plan.supply.usable_by(self.terms.role);
        missing.set(&Name::Tasks, Scalar::ZERO);
        missing.max(&need.pools.beyond(&plan.supply))
    }
}

impl Plan {
    fn relieve(&self, party: Party, held: Quantities) -> Quantities {
        self.relief.get(&party).into_iter().fold(held, |held, relief| held - relief)
    }
}
