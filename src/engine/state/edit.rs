//! The one way to change a framework.

use std::fmt::Display;
use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use super::State;
use super::agent::Occupant;
use super::demand::Wants;
use super::earmark::Earmark;
use super::framework::Framework;
use super::groups::GroupTree;
use super::offers::ShownOffer;
use super::trials::LaunchInHand;
use super::turnover::End;
use crate::engine::ids::{FrameworkKey, Tick};
use crate::engine::output::Effect;
use crate::engine::reason::Reason;
use crate::model::{AgentId, Role};

/// Changes to one framework. The indexes, the loads of its groups and the use of its agents catch up
/// when this is dropped, so that a batch of offers costs one re-ranking. It lends the whole [`State`] too.
pub(in crate::engine) struct Edit<'a> {
    pub(super) state: &'a mut State,
    pub(super) key: FrameworkKey,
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
    }

    /// Takes the offer out of the headroom at once, since the next offer of a batch must fit beside it.
    pub(in crate::engine) fn show(&mut self, offer: ShownOffer, due: Instant) {
        let framework = &mut self.state.frameworks[self.key];
        self.state.groups.add_shown(framework.member_in(&offer.role).node(), &offer.cost);
        framework.offers.put(offer, due);
    }

    pub(in crate::engine) fn note_launch(&mut self, role: &Role, tick: Tick) {
        let node = self.framework().member_in(role).node();
        self.framework_mut().last_launch = tick;
        self.state.groups.note_launch(node, tick);
    }

    /// Call it as a task ends, while the groups' loads still have that task.
    pub(in crate::engine) fn note_peak_use(&mut self) {
        let State { frameworks, groups, now, .. } = &mut *self.state;
        frameworks[self.key].members().for_each(|member| groups.note_peak_use(member.node(), *now));
    }

    pub(in crate::engine) fn add_earmark(&mut self, earmark: Earmark) {
        let Some(agent) = self.state.agents.get_mut(&earmark.agent) else { return };
        agent.earmarked_for = Some(self.key);
        self.framework_mut().earmarks.list.push(earmark);
    }

    pub(in crate::engine) fn release_earmark(&mut self, id: &AgentId) {
        self.framework_mut().earmarks.list.retain(|earmark| earmark.agent != *id);
        if let Some(agent) = self.state.agents.get_mut(id) {
            agent.earmarked_for = None;
        }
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
        Some(launch)
    }

    /// Lets the indexes catch up now, for an edit whose next step depends on them.
    pub(in crate::engine) fn catch_up(&mut self) {
        self.publish_changes();
        let is_eligible = self.is_eligible(self.framework());
        self.framework_mut().is_eligible = is_eligible;
        self.release_needless_earmarks();
        self.state.is_stirred = true;
        let framework = &mut self.state.frameworks[self.key];
        let was_claiming =
            std::mem::replace(&mut framework.was_claiming, framework.demand.wants() == Wants::Surely);
        if framework.is_claiming() && !was_claiming {
            self.state.newest_claim = Some((self.key, self.state.last_tick.next()));
        }
        for (node, load) in framework.loads() {
            self.state.groups.set_load(node, load);
        }
        framework.meter.set_rates(framework.rates(), self.state.now);
        self.state.indexes.update(framework);
    }

    fn release_needless_earmarks(&mut self) {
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

    fn publish_changes(&mut self) {
        let time = self.time();
        let State { frameworks, agents, turnover, effects, now, last_tick, .. } = &mut *self.state;
        let framework = &mut frameworks[self.key];
        let mut progressing = Vec::new();
        for change in framework.ledger.take_changes() {
            effects.push_back(Effect::Marked(framework.mark_of(&change)));
            if change.is_release {
                let end = End {
                    at: *now,
                    owner: self.key,
                    role: change.role.clone(),
                    agent: change.agent.clone(),
                    supply: change.supply.clone(),
                };
                turnover.note(end.clone());
                if let Some(gone) = agents.vacate(&change, end) {
                    framework.note_end(&gone, &change.supply.total(), *now);
                }
                let owner = agents.get(&change.agent).and_then(|agent| agent.earmarked_for);
                progressing.extend(owner.map(|owner| (owner, change.agent)));
            } else {
                let losses = framework.losses.note_start(&change.process);
                let age =
                    change.running_since.and_then(|since| Duration::try_from_secs_f64(time - since).ok());
                let since = age.and_then(|age| now.checked_sub(age)).unwrap_or(*now);
                agents.occupy(
                    &change,
                    Occupant { owner: self.key, process: change.process.clone(), since, losses },
                );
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
        for (owner, agent) in progressing {
            self.state.extend_earmark(owner, &agent);
        }
    }
}

impl State {
    /// A task has ended on the agent, so its earmark is making progress.
    fn extend_earmark(&mut self, owner: FrameworkKey, id: &AgentId) {
        let Some(framework) = self.frameworks.get_mut(owner) else { return };
        let stalls_at = self.now + framework.rule.settings.keep_room;
        for earmark in framework.earmarks.list.iter_mut().filter(|earmark| earmark.agent == *id) {
            earmark.stalls_at = stalls_at;
        }
        self.indexes.update(framework);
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
