//! Who is to be revived for an agent's idle resources, and how urgently. It changes nothing.

use std::time::Duration;

use super::rounds::Urgency;
use crate::engine::fairness::{AgentResources, Claim, ClaimKind, Division, Fairness};
use crate::engine::ids::FrameworkKey;
use crate::engine::state::Change;
use crate::engine::tuning::{GATHER, SCAN};
use crate::model::AgentId;

#[derive(Default)]
pub(super) struct Course {
    pub best: Option<Claim>,
    /// Suppressed frameworks that may as well come back in the same round.
    pub others: Vec<Claim>,
    /// Idle frameworks whose turn is void, since one with a smaller share wants more.
    pub outranked: Vec<FrameworkKey>,
    pub urgency: Urgency,
    pub delay: Duration,
}

impl Course {
    /// `None` if there is nothing there to steer, or nobody to steer it to.
    pub(super) fn of(fairness: Fairness<'_>, id: &AgentId, change: Change) -> Option<Self> {
        let Fairness { state, pacing } = fairness;
        let agent = state.agents().get(id).filter(|agent| agent.is_active())?;
        let idle = Some(agent.idle()).filter(|idle| idle.total().can_run_a_task())?;
        let resources = AgentResources { id, agent, supply: &idle };
        let mut course = match agent.earmarked_for() {
            Some(key) => Self { best: fairness.earmark_claim(key, resources), ..Self::default() },
            None => Self::among_all(fairness, resources),
        };
        let Some(best) = &course.best else { return Some(course) };

        let calls = &state[best.key].calls;
        let is_kept_out = calls.gate_suppressed.contains(&best.role) && calls.ahead_of.is_none()
            || change.was_returned && fairness.is_waiting(best);
        course.urgency = match best.kind {
            ClaimKind::Demand if is_kept_out || pacing.are_runs_cheap && !change.has_churned => {
                Urgency::Claim
            }
            ClaimKind::Turn if is_kept_out && state[best.key].demand.is_present() => Urgency::Claim,
            ClaimKind::Turn if is_kept_out => Urgency::Turn,
            _ if change.has_churned => Urgency::Prompt,
            _ => Urgency::None,
        };
        let can_wait = || course.urgency == Urgency::Turn && !fairness.is_in_demand(resources, None);
        if change.was_returned && !pacing.are_runs_cheap || can_wait() {
            course.delay = GATHER;
        }
        Some(course)
    }

    fn among_all(fairness: Fairness<'_>, resources: AgentResources<'_>) -> Self {
        let (Fairness { state, pacing }, agent) = (fairness, resources.agent);
        // An idle framework keeps its turn while others are moved out of its way.
        let pending =
            agent.reviving().filter(|key| state.get(*key).is_some_and(|to| !to.demand.is_present()));
        let pending = pending.and_then(|key| fairness.turn_claim(key, resources));
        if pending.is_some() && pacing.are_runs_cheap {
            return Self { best: pending, ..Self::default() };
        }

        let division = Division::new(state.groups());
        let hungry = fairness.demand_claims(resources);
        let best = division.best(&hungry).cloned();
        let is_suppressed = |claim: &Claim| state[claim.key].calls.gate_suppressed.contains(&claim.role);
        let mut course = Self::default();
        let may_have_turn = best.as_ref().is_none_or(|best| {
            agent.affords_turn(state.now()) && (pacing.are_runs_cheap || !fairness.is_unserved(best.key))
        });
        let mut turns =
            fairness.turn_claims(resources).take_while(|_| may_have_turn).take(SCAN).filter(|turn| {
                let is_next = best.as_ref().is_none_or(|best| division.precedes(turn, best));
                course.outranked.extend((!is_next).then_some(turn.key));
                is_next
            });
        let turn = turns.next();

        let mut others = Vec::new();
        if !pacing.are_runs_cheap {
            // One that listens and is passed over must be served before more are let in ahead of it.
            let places = state.agents().open_count().saturating_sub(state.indexes().booked.len());
            if turn.as_ref().is_some_and(|turn| !fairness.is_waiting(turn)) {
                let is_in_line = |turn: &Claim| !fairness.is_waiting(turn);
                let unbooked =
                    |turn: &Claim| is_suppressed(turn) && state[turn.key].calls.booking().is_none();
                others.extend(turns.take_while(is_in_line).filter(unbooked).take(places));
            }
            let is_kept_out =
                |claim: &&Claim| is_suppressed(claim) && state[claim.key].calls.ahead_of.is_none();
            others.extend(hungry.iter().filter(is_kept_out).cloned());
        }
        Self { best: turn.or(best), others, ..course }
    }
}
