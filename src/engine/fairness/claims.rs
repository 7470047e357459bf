//! Who has a claim on an agent's resources.

use std::time::Duration;

use super::Fairness;
use super::candidates;
use super::contention::is_kept_from_hoarder;
use super::division::Division;
use super::resources::{AgentResources, Claim, ClaimKind, visible_within};
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::state::Framework;
use crate::engine::tuning::{MOST_SLICES, TURN_GRACE};
use crate::model::{AgentId, Name, Quantities, Role, Scalar};

impl Fairness<'_> {
    /// The claims of those `candidates` that want the resources, as many as could be served soon.
    pub(in crate::engine) fn demand_claims(
        self,
        candidates: &[FrameworkKey],
        resources: AgentResources<'_>,
        except: Option<FrameworkKey>,
    ) -> Vec<Claim> {
        let others = candidates.iter().filter(|key| Some(**key) != except);
        others
            .filter_map(|key| self.claim(*key, resources, ClaimKind::Demand))
            .take(self.pacing.reach)
            .collect()
    }

    /// A framework's claim in any of its roles.
    pub(in crate::engine) fn claim(
        self,
        key: FrameworkKey,
        resources: AgentResources<'_>,
        kind: ClaimKind,
    ) -> Option<Claim> {
        let framework = self.state.get(key).filter(|framework| framework.takes_turns())?;
        framework.open_roles().find_map(|role| {
            let mut delay = Duration::ZERO;
            if kind == ClaimKind::Turn && !framework.calls.gate_suppressed.contains(role) {
                delay += TURN_GRACE;
            }
            // Waiting for its next turn lets one revive show it all agents.
            if kind == ClaimKind::Turn && framework.demand.is_between_turns(self.state.now()) {
                delay += self.pacing.rest;
            }
            self.claim_in_role(framework, role, resources, kind, delay)
        })
    }

    /// The claim of the framework that the master made the offer to. It always has one, if only the weakest.
    pub(in crate::engine) fn holder_claim(
        self,
        holder: &Framework,
        role: &Role,
        resources: AgentResources<'_>,
    ) -> Claim {
        let may_have_turn =
            resources.agent.reviving() == Some(holder.key) || resources.agent.affords_turn(self.state.now());
        let kinds = [
            holder.demand.is_present().then_some(ClaimKind::Demand),
            may_have_turn.then_some(ClaimKind::Turn),
        ];
        let mut kinds = kinds.into_iter().flatten();
        kinds
            .find_map(|kind| self.claim_in_role(holder, role, resources, kind, Duration::ZERO))
            .unwrap_or_else(|| {
                sized_claim(holder, role, resources, &self.state.headroom(holder), ClaimKind::Holder)
            })
    }

    pub(in crate::engine) fn is_in_demand(
        self,
        resources: AgentResources<'_>,
        except: Option<FrameworkKey>,
    ) -> bool {
        let mut others = candidates::with_demand(self.state).filter(|other| Some(other.key) != except);
        others.any(|other| self.claim(other.key, resources, ClaimKind::Demand).is_some())
    }

    /// Whether a framework other than `key` has a claim on what no task uses on the agent.
    pub(in crate::engine) fn is_claimed_by_other(self, key: FrameworkKey, id: &AgentId) -> bool {
        let Some(agent) = self.state.agents().get(id).filter(|_| self.state.indexes().has_other_than(key))
        else {
            return false;
        };
        let resources = AgentResources { id, agent, supply: &agent.unused() };
        // The first framework with demand usually settles it, which spares the whole search.
        agent.is_earmarked_against(key)
            || self.is_in_demand(resources, Some(key))
            || self.next_claim(resources, Some(key)).0.is_some()
    }

    /// Who should get the resources next, and how far into the round robin the search went.
    pub(in crate::engine) fn next_claim(
        self,
        resources: AgentResources<'_>,
        except: Option<FrameworkKey>,
    ) -> (Option<Claim>, Tick) {
        let division = Division::new(self.state.groups());
        let with_demand = self.demand_claims(self.state.groups().candidates(), resources, except);
        let best = division.best(&with_demand);
        let cursor = resources.agent.round_robin_cursor;
        if best.is_some() && !(resources.agent.affords_turn(self.state.now()) && self.pacing.has_turn) {
            return (best.cloned(), cursor);
        }

        let (in_turn, cursor) = candidates::next_turns(self.state, cursor);
        let turn = in_turn
            .filter(|next| Some(next.key) != except && with_demand.iter().all(|claim| claim.key != next.key))
            .filter_map(|next| self.claim(next.key, resources, ClaimKind::Turn))
            .find(|turn| best.is_none_or(|best| division.precedes(turn, best)));
        (turn.or(best.cloned()), cursor)
    }

    fn claim_in_role(
        self,
        framework: &Framework,
        role: &Role,
        resources: AgentResources<'_>,
        kind: ClaimKind,
        delay: Duration,
    ) -> Option<Claim> {
        let (now, headroom) = (self.state.now(), self.state.headroom(framework));
        let amounts = visible_within(framework, role, resources, &headroom)?;
        let has_demand = kind == ClaimKind::Demand;
        let lapses =
            framework.declines.get(resources.id, role).map(|decline| decline.lapses(&amounts, has_demand));
        if lapses.is_some_and(|at| now < at + delay) {
            return None;
        }
        if framework.is_restricted() && has_demand
            || is_kept_from_hoarder(self.state, framework, resources.id, &amounts)
        {
            return None;
        }
        let fits = framework.need().is_none_or(|need| amounts.contains(&need));
        // Its next task may be smaller than its last.
        let may_fit = !has_demand && framework.demand.no_slivers_until.is_none_or(|until| until <= now);
        (fits || may_fit).then(|| sized_claim(framework, role, resources, &headroom, kind))
    }
}

fn sized_claim(
    framework: &Framework,
    role: &Role,
    resources: AgentResources<'_>,
    headroom: &Quantities,
    kind: ClaimKind,
) -> Claim {
    let amounts = resources.supply.usable_by(role);
    let reachable = amounts.within(headroom);
    let need = framework.need().filter(|need| reachable.contains(need));
    let is_guess = need.is_none();
    let task = need.unwrap_or_else(|| slice(&amounts).within(&reachable));
    Claim { key: framework.key, node: framework.node(), role: role.clone(), kind, task, is_guess }
}

/// A stand-in for a task of unknown shape: about a cpu, with its part of the memory.
fn slice(amounts: &Quantities) -> Quantities {
    let parts = amounts.get(&Name::Cpus).count(Scalar::ONE).unwrap_or(1).clamp(1, MOST_SLICES);
    [Name::Cpus, Name::Mem].into_iter().map(|name| (name.clone(), amounts.get(&name).split(parts))).collect()
}
