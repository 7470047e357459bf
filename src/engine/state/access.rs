//! What a framework may have, by the policy and by what is held for others.

use std::time::Duration;

use super::State;
use super::agent::Agent;
use super::framework::Framework;
use super::indexes::List;
use super::member::Member;
use crate::engine::preemption::trials::{LaunchInHand, Leaving};
use crate::engine::reason::Reason;
use crate::model::{AgentId, Quantities};
use crate::policy::units::NEVER;
use crate::policy::{GroupPath, WhenSpent};

impl Agent {
    /// Whether room on the agent is held for another framework.
    pub(crate) fn is_held_against(&self, framework: &Framework) -> bool {
        self.promised_to().is_some() || self.gathered_against(framework).is_some()
    }

    /// What the framework must leave to others there.
    pub(crate) fn kept_from(&self, framework: Member<'_>) -> Quantities {
        let mut kept = self.kept_free_from(framework.group());
        if let Some(need) = self.gathered_against(&framework) {
            kept += need;
        }
        kept
    }

    /// The room that is gathered for another's large task. The master chooses among all who listen, so that may go to
    /// any task that is at least as large, or whose size is unknown.
    pub(crate) fn gathered_against(&self, framework: &Framework) -> Option<&Quantities> {
        let (owner, need) = self.holds.for_large_task()?;
        let may_take =
            framework.is_claiming() && framework.known_task().is_none_or(|task| task.contains(need));
        (owner != framework.key && !may_take).then_some(need)
    }
}

impl State {
    /// What the framework may still be shown, under its own limits and those of its groups.
    pub(crate) fn headroom(&self, framework: Member<'_>) -> Quantities {
        self.groups.headroom(framework.node())
    }

    /// Whether only the offers that others hold keep it from another task.
    pub(crate) fn awaits_headroom(&self, framework: Member<'_>) -> bool {
        !framework.has_room_in(&self.headroom(framework))
            && framework.has_room_in(&self.groups.lasting_headroom(framework.node()))
    }

    /// The most that one offer may add to the framework's usage.
    pub(crate) fn offer_bound(&self, framework: Member<'_>) -> Quantities {
        let mut bound = self.headroom(framework);
        bound.tighten(&framework.rule.max_offer);
        bound
    }

    pub(crate) fn packs_for(&self, framework: &Framework) -> bool {
        self.policy().sharing.pack && framework.is_enforced()
    }

    /// For so long the master's own choice stands.
    pub(crate) fn patience(&self) -> Duration {
        self.flags().allocation_interval.mul_f64(self.tuning().patience)
    }

    /// Whether the policy says nothing that tells `one` apart from `other`. A rule that lets `one` preempt does.
    pub(crate) fn are_equals(&self, one: Member<'_>, other: Member<'_>) -> bool {
        let weight = |framework: Member<'_>| self.groups.node(framework.node()).weight;
        let parent = |framework: Member<'_>| self.groups.parent_of(framework.node());
        let preempts_for_share = |framework: Member<'_>| framework.rule.settings.share_preempt_after < NEVER;
        parent(one) == parent(other)
            && weight(one) == weight(other)
            && self.precedence(one) == self.precedence(other)
            && !preempts_for_share(one)
    }

    /// Whether it is for the master's sharing between roles to say how much `other` may have beside the framework. It
    /// is unless the policy tells them apart, or the framework has nothing at all.
    pub(crate) fn is_left_to_roles(&self, framework: Member<'_>, other: Member<'_>) -> bool {
        framework.roles() != other.roles()
            && self.are_equals(framework, other)
            && !framework.usage().is_zero()
    }

    /// The launch in hand that an agent is promised to.
    pub(crate) fn launch_on(&self, id: &AgentId) -> Option<&LaunchInHand> {
        self.get(self.agents.get(id)?.promised_to()?)?.trials.launch_on(id)
    }

    pub(crate) fn is_running(&self, victim: &Leaving) -> bool {
        self.agents.get(&victim.agent).is_some_and(|agent| agent.occupants().contains_key(&victim.started))
    }

    /// Whether a launch in hand needs what is free on this other agent to stay free. The master keeps a certain amount
    /// for quotas, wherever it is. If that were taken here once victims have ended, it would keep their room instead.
    pub(crate) fn is_kept_for_quotas(&self, id: &AgentId) -> bool {
        let mut launches = self.listed(List::InPreemption).flat_map(|framework| framework.trials.launches());
        let has_freed_some =
            |launch: &LaunchInHand| launch.victims.iter().any(|victim| !self.is_running(victim));
        !self.quotas.is_empty()
            && self.launch_on(id).is_none()
            && launches.any(|launch| launch.is_beside_quotas && has_freed_some(launch))
    }

    /// Whether a framework has a claim on anything, leaving aside the limits of its groups.
    pub(crate) fn is_eligible(&self, framework: &Framework) -> bool {
        framework.is_listening()
            && framework.is_enforced()
            && framework.members().any(|member| self.exclusion(member).is_none())
            && framework.fits_in(&framework.own_headroom())
    }

    /// Why a framework gets no offers at all, whatever its usage.
    pub(crate) fn exclusion(&self, framework: Member<'_>) -> Option<Reason> {
        let stands_alone =
            || *framework.group() == GroupPath::default() && self.groups.user_of(framework.node()).is_none();
        let knows_group = self.knows_all_agents || stands_alone();
        let is_known = self.has_snapshot && framework.sync.is_usage_known() && knows_group;
        if framework.standing.is_paused() {
            Some(Reason::Paused)
        } else if framework.standing.has_backlog() {
            Some(Reason::Hoarding)
        } else if framework.over_budget() >= Some(WhenSpent::Stop) {
            Some(Reason::OverBudget)
        } else if !is_known && framework.rule.needs_usage {
            Some(Reason::UsageUnknown)
        } else {
            (!framework.standing.is_admitted()).then_some(Reason::Queued)
        }
    }
}
