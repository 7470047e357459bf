//! Why a framework is not getting resources: every obstacle, the binding one first.
//!
//! It goes by the bounds that the engine decides with, by what the engine has lately done with the framework's offers,
//! and by the framework's answers. What holds only between a task's end and the next offer does not count.

use std::time::Instant;

use super::experience::Intervention;
use super::fragments::Fragments;
use super::obstacle::{Ceiling, Obstacle};
use super::quotas::{QuotaUse, lacking};
use super::room::Room;
use crate::engine::calls::pending::KeptOut;
use crate::engine::demand::Wants;
use crate::engine::lifecycle::standing::Presence;
use crate::engine::reason::Reason;
use crate::engine::shares::measure;
use crate::engine::state::{Framework, Member, NodeKey, State};
use crate::engine::tuning::{LATELY, REFILL, SAMPLE};
use crate::model::{AgentId, Name, Quantities, Scalar};

/// How many agents `explain` searches. It is asked seldom, so it can afford more than a decision.
const MOST_EXPLAINED_AGENTS: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Diagnostician<'a> {
    pub state: &'a State,
    pub framework: Member<'a>,
    quotas: &'a QuotaUse<'a>,
}

impl<'a> Diagnostician<'a> {
    /// Of a framework's groups, it takes the first that holds it back.
    pub(super) fn new(state: &'a State, framework: &'a Framework, quotas: &'a QuotaUse<'a>) -> Self {
        let is_held_back = |member: &Member<'_>| {
            let has_room = member.has_room_in(&state.groups().lasting_headroom(member.node()));
            member.open_roles().next().is_some() && (!has_room || member.over_budget().is_some())
        };
        let framework = framework.members().find(is_held_back).unwrap_or(framework.first_member());
        Self { state, framework, quotas }
    }

    /// Never empty.
    pub(super) fn obstacles(self) -> Vec<Obstacle> {
        let mut obstacles = self.before_any_offer();
        if obstacles.is_empty() {
            return self.with_hoard(self.in_cluster(MOST_EXPLAINED_AGENTS));
        }
        // These would be next, once a limit is raised.
        if obstacles.iter().all(|obstacle| matches!(obstacle, Obstacle::Reached(_) | Obstacle::QuotaLimit(_)))
        {
            let room = Room::search(self.state, self.framework, MOST_EXPLAINED_AGENTS, false);
            if !room.has_any() && room.withheld.is_none() {
                obstacles.extend(self.lack_of(room, false, MOST_EXPLAINED_AGENTS));
            }
        }
        obstacles
    }

    /// Cheap enough for a list of all frameworks.
    pub(super) fn binding_obstacle(self) -> Obstacle {
        let first = |obstacles: Vec<Obstacle>| obstacles.into_iter().next();
        first(self.before_any_offer()).or_else(|| first(self.in_cluster(SAMPLE))).unwrap_or(Obstacle::None)
    }

    /// What the policy holds against it, whether or not that is enforced.
    pub(super) fn in_policy(self) -> Vec<Obstacle> {
        let Self { state, framework, .. } = self;
        let exclusion = state.exclusion(framework).and_then(|reason| match reason {
            Reason::Paused => Some(Obstacle::Paused),
            Reason::Queued => Some(Obstacle::Queued),
            Reason::Hoarding => Some(Obstacle::Backlog),
            Reason::OverBudget => self.spent_budget(),
            _ => Some(Obstacle::UsageUnknown),
        });
        let largest = state.agents().largest();
        let too_large = framework
            .rule
            .min_offer
            .iter()
            .filter(|(name, least)| !largest.is_zero() && *least > largest.get(name));
        let is_hoarding = framework.penalty.strikes() > 0 && framework.experience.unanswered > 0;
        (exclusion.into_iter())
            .chain(too_large.map(|(name, _)| Obstacle::NoAgentFits(name.clone())))
            .chain(self.reached_ceilings().map(Obstacle::Reached))
            .chain((is_hoarding || framework.penalty.is_running()).then_some(Obstacle::Penalised))
            .collect()
    }

    /// What the gate has done for this reason lately, and under the policy in force.
    pub(super) fn intervention(self, reason: Reason) -> Option<&'a Intervention> {
        let found = self.framework.framework().experience.intervention(reason, self.state.now());
        found.filter(|one| self.framework.is_enforced() && one.last > self.state.policy_since())
    }

    /// Another framework that has sat on an offer from the agent for longer than an answer takes, and since when.
    pub(super) fn holder_of(self, id: &AgentId) -> Option<(&'a Framework, Instant)> {
        let mut others = self.state.frameworks().filter(|other| other.key != self.framework.key);
        others.find_map(|other| {
            let shown = other.offers.shown().find(|shown| shown.view.offer.agent == *id)?;
            (shown.since + REFILL < self.state.now()).then_some((other, shown.since))
        })
    }

    /// Whether the gate has any idea of the size of its tasks.
    pub(super) fn knows_its_tasks(self) -> bool {
        self.framework.experience.first_launch.is_some() || !self.framework.ledger.usage().is_zero()
    }

    /// Whether it has declined as much as any agent has.
    pub(super) fn has_seen_the_largest_agent(self) -> bool {
        let seen = &self.framework.experience.declined.largest;
        let largest = self.state.agents().largest();
        [Name::Cpus, Name::Mem].iter().all(|name| seen.get(name) >= largest.get(name))
    }

    /// Of those that its tasks need, the one that the cluster uses most of.
    pub(super) fn scarcest_resource(self) -> Name {
        let used = self.state.groups().used();
        let total = self.state.agents().total();
        let need = self.framework.need().unwrap_or([("cpus", 1.0), ("mem", 1.0)].into());
        let needed = need.iter().filter(|(name, some)| !some.is_zero() && !total.get(name).is_zero());
        let part = |name: &Name| used.get(name).fraction_of(total.get(name));
        needed
            .map(|(name, _)| name.clone())
            .reduce(|most, name| if part(&name) > part(&most) { name } else { most })
            .unwrap_or(Name::Cpus)
    }

    /// A group that comes before it, since that wants more and is under a guarantee, with the resource.
    pub(super) fn rivals_guarantee(self) -> Option<(NodeKey, Name)> {
        let groups = self.state.groups();
        let own_path = groups.path(self.framework.node());
        let mut rivals = self.state.members().filter(|other| other.is_claiming() && other.is_enforced());
        rivals.find_map(|rival| {
            let task = rival.known_task()?;
            let mut apart = groups.path(rival.node()).iter().filter(|key| !own_path.contains(key));
            apart.find_map(|key| {
                let node = groups.node(*key);
                measure::unmet_guarantee(&node.guarantees, &node.load.used, &task)?;
                let (name, _) = node.guarantees.iter().find(|(name, _)| !task.get(name).is_zero())?;
                Some((*key, name.clone()))
            })
        })
    }

    /// Each that is why the offers which it declines are no larger.
    pub(super) fn trimming_ceilings(self) -> Vec<Ceiling> {
        let trimmed_to = &self.framework.framework().experience.declined.trimmed_to.amounts;
        let ceiling_on = move |(name, shown): (&Name, Scalar)| {
            let bounds =
                self.bounds().filter_map(|(reason, node, bound)| Some((bound.bound(name)?, reason, node)));
            let (_, reason, node) = bounds.filter(|(bound, ..)| *bound <= shown).min()?;
            Some(Ceiling { reason, node, resource: name.clone() })
        };
        if self.framework.is_enforced() {
            trimmed_to.iter().filter_map(ceiling_on).collect()
        } else {
            Vec::new()
        }
    }

    /// What a node uses, or used until a moment ago if the framework has had no chance to fill that gap.
    pub(super) fn lasting_use(self, node: NodeKey) -> Quantities {
        let node = self.state.groups().node(node);
        let counts = node.peak_use.is_fresh(self.state.now())
            && node.peak_use.at > self.framework.experience.last_left_room;
        if counts { node.load.used.max(&node.peak_use.amounts) } else { node.load.used.clone() }
    }

    /// Such offers look free to the gate, so it would take the master to be slow, or to have a reason.
    fn with_hoard(self, mut obstacles: Vec<Obstacle>) -> Vec<Obstacle> {
        let would_do = |other: &&Framework| {
            other.sync.hoard().is_some_and(|hoard| self.framework.can_use(&hoard.amounts))
        };
        let is_waiting = self.framework.seems_to_want_more() && !self.framework.offers.has_shown();
        if is_waiting && let Some(hoarder) = self.state.frameworks().find(would_do) {
            obstacles.retain(|obstacle| {
                !matches!(
                    obstacle,
                    Obstacle::None
                        | Obstacle::NotOffered(_)
                        | Obstacle::Withheld(_)
                        | Obstacle::ClusterFull
                        | Obstacle::Fragmented(_)
                )
            });
            obstacles.insert(0, Obstacle::HeldAtMaster(hoarder.key));
        }
        obstacles
    }

    fn before_any_offer(self) -> Vec<Obstacle> {
        let framework = self.framework;
        match framework.standing.presence() {
            Presence::Connected(_) => {}
            Presence::Bypassing | Presence::Elsewhere(_) if !framework.sync.was_served() => {
                return vec![Obstacle::Bypassing];
            }
            _ => return vec![Obstacle::Disconnected],
        }
        let mut obstacles = if framework.is_enforced() { self.in_policy() } else { Vec::new() };
        obstacles.extend(self.quotas.reached_limit(framework).map(Obstacle::QuotaLimit));
        if !framework.is_listening() {
            let is_paused = matches!(obstacles.first(), Some(Obstacle::Paused));
            obstacles.insert(is_paused.into(), Obstacle::Suppressed);
        }
        obstacles
    }

    fn in_cluster(self, most_agents: usize) -> Vec<Obstacle> {
        let Self { state, framework, .. } = self;
        let now = self.state.now();
        let experience = &framework.experience;
        let is_hungry = framework.demand.wants() == Wants::Surely && framework.known_task().is_some();
        let is_recent = |at: Option<_>| at.is_some_and(|at| now < at + LATELY);
        let has_left_room = experience.last_left_room > experience.last_took_all;
        let takes_all = is_recent(experience.last_took_all) && !has_left_room;
        let room = Room::search(state, framework, most_agents, takes_all);

        // Its own choice is the obstacle for as long as there is anything to turn down.
        if is_recent(experience.last_left_room) && !is_hungry
            || has_left_room && room.has_any()
            || room.is_filtered && !room.is_open && !(is_hungry && room.going_to_another.is_some())
        {
            return self.declining(room);
        }
        if (room.has_any() || room.withheld.is_some())
            && !framework.offers.has_shown()
            && let Some(guarantee) = self.quotas.others_guarantee(framework)
        {
            return vec![Obstacle::QuotaGuarantee(guarantee)];
        }
        let mut held = framework.offers.shown().filter(|shown| !takes_all || shown.since + REFILL < now);
        let keeps_offers = experience.unanswered > 0 && is_recent(framework.offers.last_shown());
        if room.is_open || keeps_offers || held.any(|shown| framework.can_use(shown.view.quantities())) {
            return vec![Obstacle::None];
        }
        self.lack_of(room, takes_all, most_agents)
    }

    fn declining(self, room: Room) -> Vec<Obstacle> {
        let ceilings = self.trimming_ceilings().into_iter().map(Obstacle::MayBeTooLow);
        if self.knows_its_tasks() {
            return [Obstacle::Declining].into_iter().chain(ceilings).collect();
        }
        // The one agent that it can use may be among those that it never sees.
        let unseen = [
            room.kept.map(Obstacle::AgentKept),
            room.not_offered.map(Obstacle::NotOffered),
            room.withheld.map(Obstacle::Withheld),
        ];
        ceilings.chain([Obstacle::Declining]).chain(unseen.into_iter().flatten()).collect()
    }

    /// Why there is no room that it may have.
    fn lack_of(self, room: Room, takes_all: bool, most_agents: usize) -> Vec<Obstacle> {
        let Self { state, framework, .. } = self;
        let decided_on = |reason| self.intervention(reason).and_then(|one| one.agent.clone());
        let kept_free = decided_on(Reason::RoomKept).filter(|id| {
            state.agents().get(id).is_some_and(|agent| agent.holds.for_groups().next().is_some())
        });
        let has_yielded = self.intervention(Reason::Yielding).is_some()
            || framework.calls.is_kept_out_for(KeptOut::Yielding);
        let is_full = room.going_to_another.is_none() && room.withheld.is_none();
        let is_yielding_first = room.going_to_another.is_some() || has_yielded && !takes_all;
        let knows_its_tasks = self.knows_its_tasks();

        let mut obstacles = Vec::new();
        if is_yielding_first {
            obstacles.push(Obstacle::Yielding(room.going_to_another));
        }
        obstacles.extend(room.kept.map(Obstacle::AgentKept));
        obstacles.extend(room.kept_free.or(kept_free).map(Obstacle::RoomKept));
        if room.is_below_min_offer && knows_its_tasks {
            obstacles.push(Obstacle::BelowMinOffer);
        }
        obstacles.extend(room.withheld.map(Obstacle::Withheld));
        obstacles.extend(room.not_offered.map(Obstacle::NotOffered));
        if is_full {
            let fragments = Fragments::search(state, framework, most_agents);
            obstacles.push(fragments.map_or(Obstacle::ClusterFull, Obstacle::Fragmented));
        }
        if has_yielded && !is_yielding_first {
            obstacles.push(Obstacle::Yielding(None));
        }
        if room.is_below_min_offer && !knows_its_tasks {
            obstacles.push(Obstacle::BelowMinOffer);
        }
        let mut inactive = state.agents().inactive_agents().take(SAMPLE);
        if inactive.any(|agent| framework.can_use(&agent.unused().total())) {
            obstacles.push(Obstacle::InactiveAgents);
        }
        if let Some(guarantee) = self.quotas.claimed_guarantee(framework) {
            obstacles.insert(0, Obstacle::QuotaGuarantee(guarantee));
        }
        // With `then = "yield"`, a spent budget is why others come first.
        if framework.is_enforced()
            && let Some(budget) = self.spent_budget()
        {
            obstacles.insert(0, budget);
        }
        obstacles
    }

    fn spent_budget(self) -> Option<Obstacle> {
        let groups = self.state.groups();
        let strictest = Some(self.framework.over_budget()?);
        let mut path = groups.path(self.framework.node()).iter().copied();
        path.find(|key| groups.node(*key).over_budget == strictest).map(Obstacle::OverBudget)
    }

    /// Each that leaves too little for its next task, its own first.
    fn reached_ceilings(self) -> impl Iterator<Item = Ceiling> {
        let need = self.framework.need().unwrap_or_default();
        self.bounds().flat_map(move |(reason, node, bound)| {
            Vec::from_iter(lacking(&bound, &need).map(|name| Ceiling {
                reason,
                node,
                resource: name.clone(),
            }))
        })
    }

    /// All that bounds one offer, if the framework held none.
    fn bounds(self) -> impl Iterator<Item = (Reason, NodeKey, Quantities)> {
        let groups = self.state.groups();
        let leaf = self.framework.node();
        let limited = groups.ceiling_keys(leaf).rev().filter(|key| !groups.node(*key).limits.is_unbounded());
        let limits = limited.map(move |key| {
            let node = groups.node(key);
            let reason = match node.user {
                Some(_) => Reason::UserAtLimit,
                None if node.is_group() => Reason::GroupAtLimit,
                None => Reason::AtLimit,
            };
            let shown_to_others = node.load.shown.clone() - &groups.node(leaf).load.shown;
            let mut taken = self.lasting_use(key).max(&(shown_to_others + &node.load.used));
            if !self.framework.is_enforced() {
                // Enforced, it would share the limit with those that already are.
                taken += &groups.used_by_twin(key);
            }
            (reason, key, node.limits.clone() - &taken - &groups.kept_within(key, leaf))
        });
        limits.chain([(Reason::MaxOffer, leaf, self.framework.rule.max_offer.clone())])
    }
}

/// `None` if nobody uses any of the resource.
pub(super) fn largest_user<'f>(
    frameworks: impl Iterator<Item = &'f Framework>,
    name: &Name,
) -> Option<&'f Framework> {
    let used = |framework: &&Framework| framework.ledger.usage().get(name);
    frameworks.filter(|framework| !used(framework).is_zero()).max_by_key(used)
}
