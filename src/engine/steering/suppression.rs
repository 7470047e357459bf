//! Who stops listening, so that the master offers an agent to someone else.

use std::sync::Arc;
use std::time::Duration;

use super::{Steering, eligible_count, give_up_revive};
use crate::engine::fairness::ClaimKind;
use crate::engine::ids::FrameworkKey;
use crate::engine::reason::Reason;
use crate::engine::share;
use crate::engine::state::{Edit, State};
use crate::engine::tuning::{ALLOCATION_INTERVAL, ALLOCATION_WAIT, LEAD_REVIEW, LONGEST_GATE_SUPPRESSION};
use crate::model::{AgentId, Offer, Role};

impl Steering {
    /// The master keeps offering what was freed for `key` to others, so those that it prefers stop listening.
    pub(in crate::engine) fn clear_the_way(&self, state: &mut State, key: FrameworkKey) {
        let share = |key: &FrameworkKey| share::dominant(state[*key].ledger.usage(), state.groups().total());
        let eligible = state.indexes().round_robin.iter().map(|(_, other)| *other);
        for other in Vec::from_iter(eligible.filter(|other| share(other) <= share(&key))) {
            let mut edit = state.edit(other);
            for role in Vec::from_iter(edit.framework().open_roles().cloned()) {
                self.suppress(&mut edit, &role, ALLOCATION_WAIT);
            }
        }
    }

    /// Declines an offer that the framework never saw, with `filter` unless its own covers the offer.
    pub(in crate::engine) fn send_back(
        &self,
        edit: &mut Edit<'_>,
        offer: Arc<Offer>,
        reason: Reason,
        filter: Duration,
    ) {
        let (key, role) = (edit.key(), edit.framework().role_of(&offer));
        let revived = edit.agents().get(&offer.agent).and_then(|agent| agent.reviving());
        let is_about_this_offer =
            matches!(reason, Reason::Filtered | Reason::BelowMinOffer | Reason::RoomKept | Reason::Penalised);
        // Reviving it again for what it cannot be shown would spin.
        if revived == Some(key) && is_about_this_offer {
            give_up_revive(edit, &offer.agent);
        }
        let framework = edit.framework();
        let own_filter = framework.declines.get(&offer.agent, &role).filter(|decline| {
            reason == Reason::Filtered && decline.amounts.contains(offer.resources.total())
        });
        let refuse = match own_filter {
            Some(decline) => decline.refused_until.saturating_duration_since(edit.now()),
            None => filter,
        };
        let is_parked = match reason {
            // With a task about to end it would miss a run, and one that sits on its headroom soon has it back.
            _ if reason.is_limit() => !framework.is_churning(edit.now()) && !framework.offers.has_shown(),
            Reason::Paused | Reason::Queued | Reason::UsageUnknown | Reason::OverBudget => true,
            _ => false,
        };
        if is_parked {
            self.suppress(edit, &role, LONGEST_GATE_SUPPRESSION);
        } else if offer.resources.total().can_run_a_task() {
            self.make_way(edit, &offer.agent, &role);
        }
        edit.framework_mut().calls.decline(offer, refuse);
    }

    /// The framework has no use for the agent. Suppresses it if the master keeps preferring it to one that has.
    pub(in crate::engine) fn make_way(&self, edit: &mut Edit<'_>, id: &AgentId, role: &Role) {
        let (now, framework, fairness) = (edit.now(), edit.framework(), self.fairness(edit));
        if framework.calls.gate_suppressed.contains(role) {
            return;
        }
        let Some(waiting) = fairness.waiting_claim(framework.key, id) else { return };
        let mut length = LONGEST_GATE_SUPPRESSION;
        if !fairness.pacing.are_runs_cheap {
            let (is_for_turn, is_churning) = (waiting.kind == ClaimKind::Turn, framework.is_churning(now));
            // Coming back takes a run or two, which is dear for one that is about to launch.
            let is_exempt = framework.demand.is_choosy() || is_for_turn && is_churning;
            let is_long_overdue = fairness.is_long_overdue(waiting.key);
            if is_for_turn && self.rounds.budget.credit() <= 0.0 || is_exempt && !is_long_overdue {
                return;
            }
            // With no gate, its next offer would have come after about this long.
            let usual_wait =
                ALLOCATION_INTERVAL * eligible_count(edit) / edit.agents().roomy_count().max(1) as u32;
            if is_churning && !is_long_overdue {
                length = ALLOCATION_INTERVAL / 2;
            } else if is_for_turn && usual_wait < fairness.pacing.rest {
                length = usual_wait.max(ALLOCATION_INTERVAL / 2);
            }
        }
        self.suppress(edit, role, length);
    }

    /// Suppresses the framework until `rival` has caught up with it.
    pub(in crate::engine) fn suppress_while_ahead(
        &self,
        edit: &mut Edit<'_>,
        role: &Role,
        rival: FrameworkKey,
    ) {
        self.suppress(edit, role, LEAD_REVIEW);
        let calls = &mut edit.framework_mut().calls;
        calls.ahead_of = calls.gate_suppressed.contains(role).then_some(rival);
    }

    /// Leaves alone a role with reservations or volumes, whose owner must always get to see them,
    /// one that waits for a launch in hand, and anyone that a slow master could not bring back soon.
    fn suppress(&self, edit: &mut Edit<'_>, role: &Role, longest: Duration) {
        let (ends, is_launching) = (edit.now() + longest, !edit.framework().trials.launches().is_empty());
        if !edit.agents().has_reservations_of(role) && !is_launching && self.rounds.budget.can_revive_soon() {
            edit.framework_mut().calls.suppress_by_gate(role, ends);
        }
    }
}
