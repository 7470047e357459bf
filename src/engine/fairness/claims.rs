//! Who has a claim on an agent's resources.

use std::time::Instant;

use super::Fairness;
use super::contention::is_kept_from_hoarder;
use super::resources::{AgentResources, Claim, ClaimKind, visible_within};
use crate::engine::ids::FrameworkKey;
use crate::engine::state::Framework;
use crate::engine::tuning::{ALLOCATION_WAIT, HUNGRY_WAIT, LONG_WAIT, MOST_SLICES, NEW_DEMAND, SCAN};
use crate::model::{AgentId, Name, Quantities, Role, Scalar};

impl Fairness<'_> {
    /// The best claims of those that want more. One that cannot use the resources takes up no place here.
    pub(in crate::engine) fn demand_claims(self, resources: AgentResources<'_>) -> Vec<Claim> {
        self.hungry_claims(resources, None, SCAN, |_| true)
    }

    /// The same at each level above the holder, so that no number of other groups hides its own siblings.
    pub(in crate::engine) fn rivals(self, holder: &Framework, resources: AgentResources<'_>) -> Vec<Claim> {
        if !resources.supply.total().can_run_a_task() {
            return Vec::new();
        }
        self.state.groups().candidates_beside(holder.node(), SCAN, &|key| self.demand_claim(key, resources))
    }

    pub(in crate::engine) fn is_in_demand(
        self,
        resources: AgentResources<'_>,
        except: Option<FrameworkKey>,
    ) -> bool {
        !self.hungry_claims(resources, except, 1, |_| true).is_empty()
    }

    /// The claims of those whose turn is due, the longest due first.
    pub(in crate::engine) fn turn_claims(self, resources: AgentResources<'_>) -> impl Iterator<Item = Claim> {
        let due = self.state.indexes().turns_due_by(self.state.now());
        due.filter_map(move |key| self.turn_claim(key, resources))
    }

    pub(in crate::engine) fn turn_claim(
        self,
        key: FrameworkKey,
        resources: AgentResources<'_>,
    ) -> Option<Claim> {
        let framework =
            self.state.get(key).filter(|framework| !self.state.groups().is_shut_out(framework.node()))?;
        let is_ranked = framework.is_candidate()
            && (framework.calls.ahead_of.is_some() || self.demand_claim(key, resources).is_some());
        if is_ranked { None } else { self.claim(key, resources, ClaimKind::Turn) }
    }

    /// A framework's claim in any of its roles, whatever its demand.
    pub(in crate::engine) fn claim(
        self,
        key: FrameworkKey,
        resources: AgentResources<'_>,
        kind: ClaimKind,
    ) -> Option<Claim> {
        let framework = self.state.get(key).filter(|framework| framework.takes_turns())?;
        framework.open_roles().find_map(|role| self.claim_in_role(framework, role, resources, kind))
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
        let with_demand = holder.demand.is_present();
        with_demand
            .then(|| self.claim_in_role(holder, role, resources, ClaimKind::Demand))
            .flatten()
            .unwrap_or_else(|| {
                let is_of_use = || {
                    !self.pacing.are_runs_cheap
                        || self.claim_in_role(holder, role, resources, ClaimKind::Turn).is_some()
                };
                let kind = if may_have_turn && is_of_use() { ClaimKind::Turn } else { ClaimKind::Fallback };
                sized_claim(holder, role, resources, &self.state.headroom(holder), holder.least_need(), kind)
            })
    }

    /// Whether the master has had its chance to serve the claim by itself. Where runs are cheap it gets none.
    pub(in crate::engine) fn is_waiting(self, claim: &Claim) -> bool {
        let framework = &self.state[claim.key];
        let (now, is_suppressed) = (self.state.now(), framework.calls.gate_suppressed.contains(&claim.role));
        if self.pacing.are_runs_cheap && (framework.demand.is_present() || is_suppressed) {
            return true;
        }
        let (since, wait) = match claim.kind {
            ClaimKind::Turn => (framework.turn.due(), ALLOCATION_WAIT),
            _ if framework.is_churning(now) => (framework.candidate_since(), ALLOCATION_WAIT),
            _ => (framework.candidate_since(), HUNGRY_WAIT),
        };
        let has_listened = framework.calls.unsuppressed_at.is_none_or(|at| at + ALLOCATION_WAIT <= now);
        !is_suppressed && has_listened && since.is_some_and(|since| since + wait <= now)
    }

    /// Whether it has seen nothing since it began to want more, or for as long as idle frameworks wait between turns.
    pub(in crate::engine) fn is_unserved(self, key: FrameworkKey) -> bool {
        let (seen, since) = (self.state[key].turn.last_seen(), self.state[key].candidate_since());
        seen < since || seen.is_some_and(|seen| seen + self.pacing.rest <= self.state.now())
    }

    /// Whether its demand is new and the master is making it offers, which will mostly meet that demand.
    pub(in crate::engine) fn is_being_served(self, claim: &Claim) -> bool {
        let framework = &self.state[claim.key];
        let is_recent = |at: Option<Instant>| at.is_some_and(|at| self.state.now() < at + NEW_DEMAND);
        is_recent(framework.candidate_since())
            && is_recent(framework.offers.last_shown)
            && !framework.calls.gate_suppressed.contains(&claim.role)
    }

    pub(in crate::engine) fn is_long_overdue(self, key: FrameworkKey) -> bool {
        self.state[key].turn.due().is_some_and(|due| due + LONG_WAIT <= self.state.now())
    }

    /// The claim of a framework other than `key` that waits for what no task uses on the agent.
    pub(in crate::engine) fn waiting_claim(self, key: FrameworkKey, id: &AgentId) -> Option<Claim> {
        let agent = self.state.agents().get(id).filter(|_| self.state.indexes().has_other_than(key))?;
        let resources = AgentResources { id, agent, supply: &agent.unused() };
        if let Some(owner) = agent.earmarked_for() {
            return self.earmark_claim(owner, resources).filter(|_| owner != key);
        }
        let hungry = self.hungry_claims(resources, Some(key), 1, |claim| self.is_waiting(claim)).pop();
        hungry.or_else(|| {
            self.turn_claims(resources).take(SCAN).find(|turn| turn.key != key && self.is_waiting(turn))
        })
    }

    fn hungry_claims(
        self,
        resources: AgentResources<'_>,
        except: Option<FrameworkKey>,
        most: usize,
        is_wanted: impl Fn(&Claim) -> bool,
    ) -> Vec<Claim> {
        if !resources.supply.total().can_run_a_task() {
            return Vec::new();
        }
        self.state.groups().candidates(most, &|key| {
            Some(key)
                .filter(|key| Some(*key) != except)
                .and_then(|key| self.demand_claim(key, resources))
                .filter(&is_wanted)
        })
    }

    /// A choosy framework has a claim only where it has been launching.
    fn demand_claim(self, key: FrameworkKey, resources: AgentResources<'_>) -> Option<Claim> {
        let framework = &self.state[key];
        // Most claims that fail do so for want of headroom.
        if !self.state.groups().has_room_for(framework.node(), framework.candidate_need()) {
            return None;
        }
        let launches_there =
            |role| framework.declines.get(resources.id, role).is_some_and(|last| last.was_launch);
        let mut roles =
            framework.open_roles().filter(|role| !framework.demand.is_choosy() || launches_there(role));
        roles.find_map(|role| self.claim_in_role(framework, role, resources, ClaimKind::Demand))
    }

    fn claim_in_role(
        self,
        framework: &Framework,
        role: &Role,
        resources: AgentResources<'_>,
        kind: ClaimKind,
    ) -> Option<Claim> {
        let (now, has_demand) = (self.state.now(), kind == ClaimKind::Demand);
        // Its next task may be smaller than its last.
        let may_fit = !has_demand && framework.demand.no_slivers_until.is_none_or(|until| until <= now);
        let least_need = framework.least_need();
        let has_room = |need| self.state.groups().has_room_for(framework.node(), need);
        if !may_fit && framework.is_enforced() && !least_need.as_ref().is_none_or(has_room) {
            return None;
        }
        let headroom = self.state.headroom(framework);
        let amounts = visible_within(framework, role, resources, &headroom)
            .filter(|amounts| may_fit || least_need.as_ref().is_none_or(|need| amounts.contains(need)))?;
        let decline = framework.declines.get(resources.id, role);
        if decline.is_some_and(|decline| {
            now < decline.lapses(&amounts, has_demand || framework.demand.is_present())
        }) {
            return None;
        }
        if framework.is_restricted() && has_demand
            || is_kept_from_hoarder(self.state, framework, resources.id, &amounts)
        {
            return None;
        }
        Some(sized_claim(framework, role, resources, &headroom, least_need, kind))
    }
}

fn sized_claim(
    framework: &Framework,
    role: &Role,
    resources: AgentResources<'_>,
    headroom: &Quantities,
    least_need: Option<Quantities>,
    kind: ClaimKind,
) -> Claim {
    let amounts = resources.supply.usable_by(role);
    let reachable = amounts.within(headroom);
    let need = least_need.filter(|need| reachable.contains(need));
    let is_guess = need.is_none();
    let task =
        (&need.unwrap_or_else(|| slice(&amounts)) * (1 << framework.demand.doublings)).within(&reachable);
    Claim { key: framework.key, node: framework.node(), role: role.clone(), kind, task, is_guess }
}

/// A stand-in for a task of unknown shape: about a cpu, with its part of the memory.
fn slice(amounts: &Quantities) -> Quantities {
    let parts = amounts.get(&Name::Cpus).count(Scalar::ONE).unwrap_or(1).clamp(1, MOST_SLICES);
    [Name::Cpus, Name::Mem].into_iter().map(|name| (name.clone(), amounts.get(&name).split(parts))).collect()
}
