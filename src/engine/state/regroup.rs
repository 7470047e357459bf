//! Gives a framework the settings and the groups that the policy has for it as it now is.

use smallvec::SmallVec;

use super::State;
use super::edit::Edit;
use super::framework::{Framework, ResolvedRule};
use super::groups::GroupTree;
use super::memberships::{Membership, Memberships};
use super::node::{Node, Side};
use crate::model::Mode;
use crate::policy::units::NEVER;

impl Edit<'_> {
    pub(crate) fn apply_rule(&mut self) {
        let was_enforced = self.framework().is_enforced();
        self.framework_mut().rule = self.current_rule();
        let old = self.join_groups(was_enforced);

        let key = self.key();
        let State { frameworks, groups, policy, now, .. } = &mut **self;
        let framework = &mut frameworks[key];
        let has_moved =
            !old.iter().map(|old| &old.group).eq(framework.members().map(|member| member.group()));
        let is_limited = framework.members().any(|member| groups.is_limited(member.node()));
        framework.rule.needs_usage =
            is_limited || framework.info.principal.is_none() && policy.reads_principals();

        if framework.rule.settings.max_run_time.min(framework.rule.settings.max_idle) < NEVER {
            framework.job.review_by(*now);
        }
        let is_reviewed = policy.may_preempt() && may_be_due(groups, framework);
        framework.trials.note_rule(is_reviewed, has_moved, *now);

        // Whoever already runs something is admitted, and the rest queue up if they have moved.
        let is_open =
            groups.ceilings(framework.first_member().node()).all(|node| node.max_frameworks.is_none());
        let stays = !has_moved && was_enforced == framework.is_enforced();
        let has_place = is_open || stays && framework.standing.is_admitted();
        if !framework.ledger.usage().is_zero() || framework.is_expected() && has_place {
            framework.standing.admit();
        } else {
            framework.standing.give_up_place();
        }
        for (node, load) in framework.loads() {
            groups.set_load(node, load);
        }
        // Only now, so that its groups are not dropped and made anew.
        old.iter().for_each(|old| groups.detach(old.node));
    }

    fn current_rule(&self) -> ResolvedRule {
        let framework = self.framework();
        let mut rule = ResolvedRule::new(self.policy(), framework, self.groups().total());
        let own_mode = if framework.standing.is_paused() { Mode::Enforce } else { rule.settings.mode };
        rule.settings.mode = self.mode_switch().unwrap_or(own_mode);
        rule
    }

    /// Returns the memberships that it had, whose leaves are still in the tree.
    fn join_groups(&mut self, was_enforced: bool) -> Memberships {
        let key = self.key();
        let State { frameworks, groups, policy, past_use, .. } = &mut **self;
        let framework = &mut frameworks[key];
        let ResolvedRule { settings, limits, .. } = &framework.rule;
        let side = if framework.is_enforced() { Side::Managed } else { Side::Unmanaged };
        let roles_by_group = settings.groups_of(&framework.info);
        let parents =
            Vec::from_iter(roles_by_group.keys().map(|group| groups.ensure_group(side, group, policy)));
        let leaves = groups.attach(key, &parents, limits, settings.weight);
        let keeps_past = was_enforced == framework.is_enforced() && policy.sharing.half_life.is_some();

        let mut earlier = framework.memberships.iter();
        let mut list = SmallVec::new();
        for ((group, roles), node) in roles_by_group.into_iter().zip(leaves) {
            groups.attach_to_user(node, side, &framework.info.user, policy);
            groups.note_launch(node, framework.last_launch);
            if let Some(old) = earlier.next().filter(|old| keeps_past && old.group == group) {
                groups.set_past_factor(node, groups.node(old.node).past_factor());
            }
            let over_budget = groups.review_budgets(node, past_use);
            list.push(Membership { group, roles: roles.into(), node, over_budget });
        }
        drop(earlier);
        std::mem::replace(&mut framework.memberships, Memberships::new(list))
    }
}

fn may_be_due(groups: &GroupTree, framework: &Framework) -> bool {
    let preempts = |node: &Node| node.preempt_after.or(node.share_preempt_after).is_some();
    framework.rule.settings.share_preempt_after < NEVER
        || framework.members().any(|member| groups.lineage(member.node()).any(preempts))
}
