//! Puts a framework's holds on agents, and takes them off, so that both sides always agree.

use super::edit::Edit;
use crate::engine::holds::earmark::Earmark;
use crate::engine::holds::hold::{HeldFor, Hold};
use crate::engine::ids::FrameworkKey;
use crate::engine::preemption::trials::LaunchInHand;
use crate::model::AgentId;

impl Edit<'_> {
    pub(crate) fn add_earmark(&mut self, earmark: Earmark) {
        let for_whom = HeldFor::LargeTask(self.key());
        let Some(agent) = self.agents_mut().get_mut(&earmark.agent) else { return };
        agent.holds.place(Hold { for_whom, amounts: earmark.need.clone() });
        self.framework_mut().earmarks.add(earmark);
    }

    pub(crate) fn release_earmark(&mut self, id: &AgentId) {
        self.framework_mut().earmarks.remove(id);
        self.lift_hold(id, &HeldFor::LargeTask(self.key()));
    }

    pub(crate) fn hold_launch(&mut self, launch: LaunchInHand) {
        let for_whom = HeldFor::Launch(self.key());
        if let Some(agent) = self.agents_mut().get_mut(&launch.trial.agent) {
            agent.holds.place(Hold { for_whom, amounts: launch.need.pools.total() });
        }
        self.framework_mut().trials.add_launch(launch);
    }

    pub(crate) fn take_launch(&mut self, id: &AgentId) -> Option<LaunchInHand> {
        let launch = self.framework_mut().trials.remove_launch(id)?;
        self.lift_hold(id, &HeldFor::Launch(self.key()));
        Some(launch)
    }

    pub(super) fn release_needless_earmarks(&mut self) {
        let framework = self.framework();
        let is_needless = |one: &&Earmark| {
            let member = framework.member_in(&one.role);
            !member.is_claiming() || member.over_budget().is_some() || one.size != framework.demand.size()
        };
        let needless = framework.earmarks.all().iter().filter(is_needless);
        for id in Vec::from_iter(needless.map(|earmark| earmark.agent.clone())) {
            self.release_earmark(&id);
        }
    }

    /// A task has ended on an agent that is earmarked for `owner`.
    pub(super) fn note_progress(&mut self, owner: FrameworkKey, id: &AgentId) {
        let Some(framework) = self.get(owner) else { return };
        let stalls_at = self.now() + framework.rule.settings.keep_room;
        self.edit(owner).framework_mut().earmarks.extend(id, stalls_at);
    }

    fn lift_hold(&mut self, id: &AgentId, for_whom: &HeldFor) {
        if let Some(agent) = self.agents_mut().get_mut(id) {
            agent.holds.lift(for_whom);
        }
    }
}
