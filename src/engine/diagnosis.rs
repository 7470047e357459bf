//! Why a framework is not getting resources.

mod words;

use std::time::Instant;

use super::claims::is_offered;
use super::framework::{Framework, Presence};
use super::tree::{NodeKey, is_exhausted};
use super::{Engine, Key, Reason};
use crate::model::{AgentId, FrameworkId, Name, Quantities};

/// How many agents with room are searched for one that a framework could use.
const MOST_AGENTS: usize = 4096;

pub(crate) struct Diagnosis {
    pub reason: &'static str,
    pub sentences: Vec<String>,
}

pub(super) enum Obstacle {
    None,
    Bypassing,
    Disconnected,
    Paused,
    Suppressed,
    UsageUnknown,
    Queued,
    AtLimit(Name),
    GroupAtLimit(NodeKey, Name),
    Penalised,
    ClusterFull,
    AgentKept,
    /// Its own filters cover all that is free, the first of them until then.
    Filtered(Instant),
    /// This agent would do, but is another's for now.
    Yielding(AgentId),
}

impl Obstacle {
    pub(super) fn as_str(&self) -> &'static str {
        match self {
            Self::None => "receiving_offers",
            Self::Bypassing => "bypassing",
            Self::Disconnected => "disconnected",
            Self::Suppressed => "suppressed",
            Self::ClusterFull => "cluster_full",
            Self::Paused => Reason::Paused.as_str(),
            Self::UsageUnknown => Reason::UsageUnknown.as_str(),
            Self::Queued => Reason::Queued.as_str(),
            Self::AtLimit(_) => Reason::AtLimit.as_str(),
            Self::GroupAtLimit(..) => Reason::GroupAtLimit.as_str(),
            Self::Penalised => Reason::Penalised.as_str(),
            Self::AgentKept => Reason::AgentKept.as_str(),
            Self::Filtered(_) => Reason::Filtered.as_str(),
            Self::Yielding(_) => Reason::Yielding.as_str(),
        }
    }
}

impl Engine {
    pub(crate) fn explain(&self, id: &FrameworkId) -> Option<Diagnosis> {
        let key = *self.by_id.get(id)?;
        let obstacle = self.diagnose(key, MOST_AGENTS);
        Some(Diagnosis { reason: obstacle.as_str(), sentences: self.describe(key, &obstacle) })
    }

    pub(super) fn diagnose(&self, key: Key, most_agents: usize) -> Obstacle {
        let framework = &self.frameworks[key];
        match framework.presence {
            Presence::Connected(_) => {}
            Presence::Bypassing | Presence::Elsewhere(_) if !framework.was_served => {
                return Obstacle::Bypassing;
            }
            _ => return Obstacle::Disconnected,
        }
        let in_policy = framework.is_enforced().then(|| self.policy_obstacle(key)).flatten();
        match in_policy {
            Some(Obstacle::Paused) => Obstacle::Paused,
            _ if !framework.is_listening() => Obstacle::Suppressed,
            Some(obstacle) => obstacle,
            None if framework.tray.shown().len() > 0 => Obstacle::None,
            None => self.supply_obstacle(key, most_agents),
        }
    }

    fn policy_obstacle(&self, key: Key) -> Option<Obstacle> {
        let framework = &self.frameworks[key];
        match self.exclusion(key) {
            Some(Reason::Paused) => return Some(Obstacle::Paused),
            Some(Reason::Queued) => return Some(Obstacle::Queued),
            Some(_) => return Some(Obstacle::UsageUnknown),
            None => {}
        }
        let own = &self.tree.node(framework.node).load;
        let limit = self.tree.path(framework.node).iter().rev().find_map(|place| {
            let node = self.tree.node(*place);
            let name = lacking(
                framework,
                &(node.limits.clone() - &node.load.used - &(node.load.shown.clone() - &own.shown)),
            )?;
            Some(if node.is_group() { Obstacle::GroupAtLimit(*place, name) } else { Obstacle::AtLimit(name) })
        });
        limit.or(framework.conduct.is_penalised().then_some(Obstacle::Penalised))
    }

    fn supply_obstacle(&self, key: Key, most_agents: usize) -> Obstacle {
        let framework = &self.frameworks[key];
        let (mut obstacle, mut filter_ends) = (Obstacle::ClusterFull, None::<Instant>);
        for (id, agent) in
            self.cluster.roomy_agents().take(most_agents).filter(|(_, a)| is_offered(framework, a))
        {
            let (unused, idle) = (agent.unused(), agent.idle());
            for role in framework.open_roles().filter(|role| framework.can_use(&unused.usable_by(role))) {
                let pass = framework.demand.pass(id, role);
                let seen = self.within_limits(framework, unused.usable_by(role));
                if framework.is_enforced() && !agent.admits(&framework.group) {
                    obstacle =
                        if let Obstacle::ClusterFull = obstacle { Obstacle::AgentKept } else { obstacle };
                } else if let Some(pass) = pass.filter(|pass| pass.refuses(&seen, self.now)) {
                    filter_ends = filter_ends.into_iter().chain([pass.refused_until]).min();
                } else if agent
                    .kept_for
                    .or(agent.summons.as_ref().map(|s| s.key))
                    .is_some_and(|other| other != key)
                    || !framework.can_use(&idle.usable_by(role))
                {
                    obstacle = Obstacle::Yielding(id.clone());
                } else {
                    return Obstacle::None;
                }
            }
        }
        match (obstacle, filter_ends) {
            (Obstacle::Yielding(id), ends) if ends.is_none() || framework.demand.is_hungry() => {
                Obstacle::Yielding(id)
            }
            (_, Some(ends)) => Obstacle::Filtered(ends),
            (obstacle, None) => obstacle,
        }
    }

    fn within_limits(&self, framework: &Framework, amounts: Quantities) -> Quantities {
        match framework.is_enforced() {
            true => amounts.within(&self.tree.headroom(framework.node)).within(&framework.max_offer),
            false => amounts,
        }
    }
}

/// The resource of which `headroom` leaves too little for the framework's next task.
fn lacking(framework: &Framework, headroom: &Quantities) -> Option<Name> {
    let exhausted =
        headroom.iter().find(|(name, left)| is_exhausted(&Quantities::of((*name).clone(), *left)));
    exhausted.map(|(name, _)| name.clone()).or_else(|| framework.need()?.excess_over(headroom).cloned())
}
