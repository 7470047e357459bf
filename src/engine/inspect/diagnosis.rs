//! Why a framework is not getting resources.

use std::time::Instant;

use crate::engine::fairness::is_offered;
use crate::engine::reason::Reason;
use crate::engine::state::{Framework, NodeKey, Presence, State, is_exhausted};
use crate::model::{AgentId, Name, Quantities};

pub(super) enum Obstacle {
    None,
    Bypassing,
    Disconnected,
    Paused,
    Suppressed,
    UsageUnknown,
    Queued,
    OverBudget(NodeKey),
    AtLimit(Name),
    GroupAtLimit(NodeKey, Name),
    UserAtLimit(NodeKey, Name),
    Penalised,
    ClusterFull,
    AgentKept,
    RoomKept,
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
            Self::OverBudget(_) => Reason::OverBudget.as_str(),
            Self::AtLimit(_) => Reason::AtLimit.as_str(),
            Self::GroupAtLimit(..) => Reason::GroupAtLimit.as_str(),
            Self::UserAtLimit(..) => Reason::UserAtLimit.as_str(),
            Self::Penalised => Reason::Penalised.as_str(),
            Self::AgentKept => Reason::AgentKept.as_str(),
            Self::RoomKept => Reason::RoomKept.as_str(),
            Self::Filtered(_) => Reason::Filtered.as_str(),
            Self::Yielding(_) => Reason::Yielding.as_str(),
        }
    }
}

/// Searches at most `most_agents` for one that the framework could use.
pub(super) fn diagnose(state: &State, framework: &Framework, most_agents: usize) -> Obstacle {
    match framework.presence {
        Presence::Connected(_) => {}
        Presence::Bypassing | Presence::Elsewhere(_) if !framework.sync.was_served => {
            return Obstacle::Bypassing;
        }
        _ => return Obstacle::Disconnected,
    }
    let in_policy = framework.is_enforced().then(|| policy_obstacle(state, framework)).flatten();
    match in_policy {
        Some(Obstacle::Paused) => Obstacle::Paused,
        _ if !framework.is_listening() => Obstacle::Suppressed,
        Some(obstacle) => obstacle,
        None if framework.offers.has_shown() => Obstacle::None,
        None => match supply_obstacle(state, framework, most_agents) {
            taken @ (Obstacle::ClusterFull | Obstacle::Yielding(_)) if framework.is_enforced() => {
                spent_budget(state, framework).unwrap_or(taken)
            }
            obstacle => obstacle,
        },
    }
}

fn spent_budget(state: &State, framework: &Framework) -> Option<Obstacle> {
    let strictest = Some(framework.over_budget?);
    let mut path = state.groups().path(framework.node()).iter();
    path.find(|key| state.groups().node(**key).over_budget == strictest).copied().map(Obstacle::OverBudget)
}

pub(super) fn policy_obstacle(state: &State, framework: &Framework) -> Option<Obstacle> {
    match state.exclusion(framework) {
        Some(Reason::Paused) => return Some(Obstacle::Paused),
        Some(Reason::Queued) => return Some(Obstacle::Queued),
        Some(Reason::OverBudget) => return spent_budget(state, framework),
        Some(_) => return Some(Obstacle::UsageUnknown),
        None => {}
    }
    let own = &state.groups().node(framework.node()).load;
    let limit = state.groups().ceiling_keys(framework.node()).rev().find_map(|place| {
        let node = state.groups().node(place);
        let kept = state.groups().kept_within(place, framework.node());
        let name = lacking(
            framework,
            &(node.limits.clone() - &node.load.used - &(node.load.shown.clone() - &own.shown) - &kept),
        )?;
        Some(match (node.is_group(), &node.user) {
            (_, Some(_)) => Obstacle::UserAtLimit(place, name),
            (true, None) => Obstacle::GroupAtLimit(place, name),
            (false, None) => Obstacle::AtLimit(name),
        })
    });
    limit.or(framework.penalty.is_running().then_some(Obstacle::Penalised))
}

fn supply_obstacle(state: &State, framework: &Framework, most_agents: usize) -> Obstacle {
    let bound = if framework.is_enforced() { state.offer_bound(framework) } else { Quantities::default() };
    let (mut obstacle, mut filter_ends) = (Obstacle::ClusterFull, None::<Instant>);
    for (id, agent) in state.agents().roomy_agents().take(most_agents) {
        let (unused, idle) = (agent.unused(), agent.idle());
        let roles = framework.open_roles().filter(|role| is_offered(framework, role, id, agent));
        for role in roles.filter(|role| framework.can_use(&unused.usable_by(role))) {
            let decline = framework.declines.get(id, role);
            let spare = unused.usable_by(role) - &agent.kept_from(&framework.rule.group);
            let seen = spare.within(&bound);
            if framework.is_enforced() && !agent.admits(&framework.rule.group) {
                if matches!(obstacle, Obstacle::ClusterFull) {
                    obstacle = Obstacle::AgentKept;
                }
            } else if framework.is_enforced() && !framework.can_use(&spare) {
                if matches!(obstacle, Obstacle::ClusterFull) {
                    obstacle = Obstacle::RoomKept;
                }
            } else if let Some(decline) = decline.filter(|decline| decline.refuses(&seen, state.now())) {
                filter_ends = filter_ends.into_iter().chain([decline.refused_until]).min();
            } else if agent
                .promised_to()
                .or(agent.earmarked_for())
                .or(agent.reviving())
                .is_some_and(|other| other != framework.key)
                || !framework.can_use(&idle.usable_by(role))
            {
                obstacle = Obstacle::Yielding(id.clone());
            } else {
                return Obstacle::None;
            }
        }
    }
    match (obstacle, filter_ends) {
        (Obstacle::Yielding(id), ends) if ends.is_none() || framework.demand.is_present() => {
            Obstacle::Yielding(id)
        }
        (_, Some(ends)) => Obstacle::Filtered(ends),
        (obstacle, None) => obstacle,
    }
}

/// The resource of which `headroom` leaves too little for the framework's next task.
fn lacking(framework: &Framework, headroom: &Quantities) -> Option<Name> {
    let exhausted =
        headroom.iter().find(|(name, left)| is_exhausted(&Quantities::of((*name).clone(), *left)));
    exhausted.map(|(name, _)| name.clone()).or_else(|| framework.need()?.excess_over(headroom).cloned())
}
