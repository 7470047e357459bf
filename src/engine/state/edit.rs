//! The one way to change a framework.

use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::time::Instant;

use super::State;
use super::agent::Occupant;
use super::earmark::Earmark;
use super::framework::{Framework, Rule};
use super::groups::GroupTree;
use super::node::{Node, Side};
use super::offers::ShownOffer;
use super::trials::LaunchInHand;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::model::{AgentId, Mode};
use crate::policy::units::NEVER;

/// Changes to one framework. The indexes, the loads of its groups and the use of its agents catch up
/// when this is dropped, so that a batch of offers costs one re-ranking. It lends the whole [`State`] too.
pub(in crate::engine) struct Edit<'a> {
    state: &'a mut State,
    key: FrameworkKey,
}

impl<'a> Edit<'a> {
    pub(super) fn new(state: &'a mut State, key: FrameworkKey) -> Self {
        Self { state, key }
    }

    pub(in crate::engine) fn key(&self) -> FrameworkKey {
        self.key
    }

    pub(in crate::engine) fn framework(&self) -> &Framework {
        &self.state.frameworks[self.key]
    }

    pub(in crate::engine) fn framework_mut(&mut self) -> &mut Framework {
        &mut self.state.frameworks[self.key]
    }

    /// For a change that reads the groups, or takes ticks, as it goes.
    pub(in crate::engine) fn split(&mut self) -> (&mut Framework, &GroupTree, &mut Tick) {
        (&mut self.state.frameworks[self.key], &self.state.groups, &mut self.state.last_tick)
    }

    /// Records a decision about this framework.
    pub(in crate::engine) fn decide(&mut self, reason: Reason, action: impl Display) {
        self.state.log(self.key, reason, action);
    }

    pub(in crate::engine) fn advance_penalty_and_demand(&mut self) {
        let now = self.now;
        let framework = self.framework_mut();
        framework.penalty.advance(now);
        framework.demand.advance(now, framework.rule.has_min_offer());
        framework.turn.advance(now);
    }

    /// Takes the offer out of the headroom at once, since the next offer of a batch must fit beside it.
    pub(in crate::engine) fn show(&mut self, offer: ShownOffer, due: Instant) {
        let framework = &mut self.state.frameworks[self.key];
        self.state.groups.add_shown(framework.node, &offer.cost, &offer.expected);
        framework.offers.put(offer, due);
    }

    pub(in crate::engine) fn note_launch(&mut self, tick: Tick) {
        let node = self.framework().node;
        self.state.groups.note_launch(node, tick);
    }

    /// Call it as a task ends, while the groups' loads still have that task.
    pub(in crate::engine) fn note_peak_use(&mut self) {
        let (node, now) = (self.framework().node, self.now);
        self.state.groups.note_peak_use(node, now);
    }

    /// Gives the framework the settings and the group that the policy has for it as it now is.
    pub(in crate::engine) fn apply_rule(&mut self) {
        let State { frameworks, groups, policy, mode_switch, now, history, .. } = &mut *self.state;
        let framework = &mut frameworks[self.key];
        let was_enforced = framework.is_enforced();
        let mut rule = Rule::new(policy, &framework.info, groups.total());
        let own_mode = if framework.paused_until.is_some() { Mode::Enforce } else { rule.settings.mode };
        rule.settings.mode = mode_switch.unwrap_or(own_mode);
        let old_rule = std::mem::replace(&mut framework.rule, rule);
        let stays = old_rule.group == framework.rule.group && was_enforced == framework.is_enforced();

        let side = if framework.is_enforced() { Side::Managed } else { Side::Unmanaged };
        let parent = groups.ensure_group(side, &framework.rule.group, policy);
        let node =
            groups.attach(self.key, parent, framework.rule.limits.clone(), framework.rule.settings.weight);
        groups.attach_to_user(node, side, &framework.info.user, policy);
        let old_node = std::mem::replace(&mut framework.node, node);
        groups.note_launch(node, framework.demand.last_launch);
        if let Some(old) = groups.get(old_node).filter(|_| stays && policy.sharing.half_life.is_some()) {
            groups.set_past_factor(node, old.past_factor());
        }
        framework.over_budget = groups.review_budgets(node, history);
        framework.rule.needs_usage =
            groups.is_limited(node) || framework.info.principal.is_none() && policy.reads_principals();

        let preempts = |node: &Node| node.preempt_after.or(node.share_preempt_after).is_some();
        let may_be_due =
            framework.rule.settings.share_preempt_after < NEVER || groups.lineage(node).any(preempts);
        let trials = &mut framework.trials;
        trials.search.next_review =
            (may_be_due && policy.may_preempt()).then(|| trials.search.next_review.unwrap_or(*now));
        if trials.search.next_review.is_none() || old_rule.group != framework.rule.group {
            (trials.entitlements, trials.due) = Default::default();
        }

        // Whoever already runs something is admitted, and the rest queue up if they have moved.
        let is_open = groups.ceilings(node).all(|node| node.max_frameworks.is_none());
        framework.is_admitted = !framework.ledger.usage().is_zero()
            || framework.session().is_some() && (is_open || stays && framework.is_admitted);
        groups.set_load(node, framework.load(false));
        // Only now, so that its group is not dropped and made anew.
        groups.detach(old_node);
    }

    pub(in crate::engine) fn add_earmark(&mut self, earmark: Earmark) {
        let Some(agent) = self.state.agents.get_mut(&earmark.agent) else { return };
        agent.earmarked_for = Some(self.key);
        self.framework_mut().earmarks.list.push(earmark);
    }

    /// A task has ended on the agent, so its earmark is making progress.
    pub(in crate::engine) fn extend_earmark(&mut self, id: &AgentId) {
        let stalls_at = self.now + self.framework().rule.settings.keep_room;
        for earmark in self.framework_mut().earmarks.list.iter_mut().filter(|earmark| earmark.agent == *id) {
            earmark.stalls_at = earmark.stalls_at.max(stalls_at);
        }
    }

    pub(in crate::engine) fn release_earmark(&mut self, id: &AgentId) {
        self.framework_mut().earmarks.list.retain(|earmark| earmark.agent != *id);
        if let Some(agent) = self.state.agents.get_mut(id) {
            agent.earmarked_for = None;
        }
        self.state.freed.insert(id.clone());
    }

    pub(in crate::engine) fn hold_launch(&mut self, launch: LaunchInHand) {
        if let Some(agent) = self.state.agents.get_mut(&launch.trial.agent) {
            agent.promised_to = Some(self.key);
        }
        self.framework_mut().trials.launches.push(launch);
    }

    pub(in crate::engine) fn take_launch(&mut self, id: &AgentId) -> Option<LaunchInHand> {
        let launches = &mut self.framework_mut().trials.launches;
        let launch = launches.extract_if(.., |launch| launch.trial.agent == *id).next()?;
        if let Some(agent) = self.state.agents.get_mut(id) {
            agent.promised_to = None;
        }
        self.state.freed.insert(id.clone());
        Some(launch)
    }

    /// Lets the indexes catch up now, for an edit whose next step depends on them.
    pub(in crate::engine) fn catch_up(&mut self) {
        self.publish_changes();
        let is_eligible = self.is_eligible(self.framework());
        self.release_needless_earmarks(is_eligible);
        let framework = &mut self.state.frameworks[self.key];
        let is_candidate = is_eligible && framework.wants_more_and_may();
        framework.candidate_since = is_candidate.then(|| framework.candidate_since.unwrap_or(self.state.now));
        if is_candidate {
            framework.candidate_need = framework.least_need().unwrap_or_default();
        }
        self.state.groups.set_load(framework.node, framework.load(is_eligible));
        framework.meter.set_rates(framework.rates(), self.state.now);
        self.state.indexes.update(framework, is_eligible);
    }

    fn release_needless_earmarks(&mut self, is_eligible: bool) {
        let framework = self.framework_mut();
        let wants_room = is_eligible && framework.may_want_room();
        if !wants_room {
            framework.earmarks.window = 0;
        }
        let needless =
            framework.earmarks.all().iter().filter(|one| !wants_room || framework.has_outgrown(one));
        for id in Vec::from_iter(needless.map(|earmark| earmark.agent.clone())) {
            self.release_earmark(&id);
        }
    }

    fn publish_changes(&mut self) {
        let State { frameworks, agents, freed, effects, now, last_tick, .. } = &mut *self.state;
        let framework = &mut frameworks[self.key];
        for change in framework.ledger.take_changes() {
            effects.push_back(Effect::Marked(framework.mark_of(&change)));
            if change.is_release {
                let losses = agents.vacate(&change, *now).map_or(0, |gone| gone.losses);
                framework.losses.note_end(&change.process, losses);
                freed.insert(change.agent);
            } else {
                let (process, losses) =
                    (change.process.clone(), framework.losses.note_start(&change.process));
                agents.occupy(&change, Occupant { owner: self.key, process, since: *now, losses });
            }
        }
        effects.extend(
            framework.mark_identity().into_iter().chain(framework.mark_demand(last_tick)).map(Effect::Marked),
        );
        let records = framework.ledger.take_records().into_iter().chain(framework.penalty.take_record());
        effects.extend(records.map(|record| Effect::Persist(framework.id.clone(), record)));
        if let Some(session) = framework.session()
            && framework.calls.take_has_new_call()
        {
            effects.push_back(Effect::CallReady(session));
        }
    }
}

impl Drop for Edit<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.catch_up();
        }
    }
}

impl Deref for Edit<'_> {
    type Target = State;

    fn deref(&self) -> &State {
        self.state
    }
}

impl DerefMut for Edit<'_> {
    fn deref_mut(&mut self) -> &mut State {
        self.state
    }
}
