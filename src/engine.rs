//! Every decision that the gate makes, with no socket, clock or encoding in sight.
//!
//! A driver moves time on with [`Engine::advance`], reports what the master and the frameworks
//! say, and carries out the [`Effect`]s. A session has one call at the master at a time: after
//! [`Engine::request`] or [`Engine::poll_call`], it reports the outcome to [`Engine::settle`].

mod agenda;
mod answer;
mod budget;
mod calls;
mod check;
mod chores;
mod claims;
mod cluster;
mod conduct;
mod demand;
mod diagnosis;
mod effect;
mod framework;
mod hoarding;
mod holdings;
mod ledger;
mod membership;
mod merge;
mod operator;
mod preempt;
mod present;
mod replant;
mod report;
mod room;
mod shares;
mod steer;
#[cfg(test)]
mod tests;
mod tray;
mod tree;
mod trim;
mod truth;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt::Display;
use std::sync::Arc;
use std::time::Instant;

use slotmap::SlotMap;

pub(crate) use calls::{Outcome, Verdict};
pub(crate) use diagnosis::Diagnosis;
pub(crate) use effect::{Decision, Effect, Reason, counted};
pub(crate) use operator::Order;
pub(crate) use report::{GroupStanding, Standing};

use crate::model::{AgentId, FrameworkId, IndexSet, Mode};
use crate::policy::{GroupPath, Policy};
use budget::ReviveBudget;
use chores::Chores;
use cluster::Cluster;
use framework::{Framework, Presence};
use preempt::Shortfall;
use tree::Tree;

/// How many frameworks or agents one decision looks at, so that its cost does not grow with the cluster.
const SCAN: usize = 64;

slotmap::new_key_type! {
    /// A framework that the engine knows.
    struct Key;
}

/// One subscription. It goes stale when its stream ends or the framework subscribes again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(test, derive(Default))]
pub(crate) struct SessionId {
    key: Key,
    since: Tick,
}

/// A logical time, which orders what happened within one instant too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Tick(u64);

impl Tick {
    fn next(&mut self) -> Self {
        self.0 += 1;
        *self
    }
}

pub(crate) struct Engine {
    now: Instant,
    last_tick: Tick,
    policy: Arc<Policy>,
    /// The emergency switch, which overrides every rule's mode.
    switch: Option<Mode>,
    frameworks: SlotMap<Key, Framework>,
    by_id: BTreeMap<FrameworkId, Key>,
    cluster: Cluster,
    tree: Tree,
    /// Frameworks that may get offers. The one that has gone longest without a look comes first.
    line: BTreeSet<(Tick, Key)>,
    /// Observed and bypassing frameworks, which may want offers but cannot be steered.
    outsiders: BTreeSet<Key>,
    /// Frameworks that wait for a place in their group, by arrival.
    queue: BTreeMap<Tick, Key>,
    /// Frameworks that room is being kept for.
    rooms: BTreeSet<Key>,
    shortfalls: BTreeMap<GroupPath, Shortfall>,
    budget: ReviveBudget,
    /// Agents that have had resources returned since they were last steered.
    freed: IndexSet<AgentId>,
    timers: BTreeSet<(Instant, Key)>,
    sweep_at: Instant,
    /// When the snapshot that is on its way was asked for.
    polling: Option<Tick>,
    /// Frameworks that were removed since then, which it may still list.
    removed: BTreeSet<FrameworkId>,
    /// Agents with reservations that the master has not listed since then.
    absent_agents: BTreeMap<AgentId, Instant>,
    has_snapshot: bool,
    knows_all_agents: bool,
    chores: Chores,
    effects: VecDeque<Effect>,
}

impl Engine {
    pub(crate) fn new(policy: Policy, now: Instant) -> Self {
        Self {
            now,
            last_tick: Tick::default(),
            policy: policy.into(),
            switch: None,
            frameworks: SlotMap::default(),
            by_id: BTreeMap::new(),
            cluster: Cluster::default(),
            tree: Tree::default(),
            line: BTreeSet::new(),
            outsiders: BTreeSet::new(),
            queue: BTreeMap::new(),
            rooms: BTreeSet::new(),
            shortfalls: BTreeMap::new(),
            budget: ReviveBudget::new(now),
            freed: IndexSet::default(),
            timers: BTreeSet::new(),
            sweep_at: now,
            polling: None,
            removed: BTreeSet::new(),
            absent_agents: BTreeMap::new(),
            has_snapshot: false,
            knows_all_agents: false,
            chores: Chores::default(),
            effects: VecDeque::new(),
        }
    }

    /// Sets the time for the inputs that follow, and does what has come due.
    pub(crate) fn advance(&mut self, now: Instant) {
        self.now = self.now.max(now);
        let due = self.timers.iter().take_while(|(at, _)| *at <= self.now);
        for key in due.map(|(_, key)| *key).collect::<Vec<_>>() {
            self.tend(key);
        }
        if !self.line.is_empty() && self.sweep_at <= self.now {
            self.sweep_at = self.now + steer::SWEEP_INTERVAL;
            self.budget.advance(self.now);
            self.sweep();
            if !self.has_chores() {
                self.preempt();
            }
        }
        self.steer_freed();
    }

    /// When [`Self::advance`] next has work to do.
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let sweep = (!self.line.is_empty()).then_some(self.sweep_at);
        self.timers.first().map(|(at, _)| *at).into_iter().chain(sweep).min()
    }

    pub(crate) fn poll_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    fn tend(&mut self, key: Key) {
        let place = self.tick();
        let framework = &mut self.frameworks[key];
        framework.conduct.advance(self.now);
        framework.demand.advance(self.now, place, !framework.min_offer.is_zero());
        self.tend_pause(key);
        self.tend_revives(key);
        self.tend_room(key);
        self.inspect(key);
        self.refresh(key);
        if self.frameworks[key].tray.waits_until().is_some_and(|until| until <= self.now) {
            self.present(key);
        }
    }

    /// Brings all that is derived from a framework's state up to date. Follows every change to it.
    fn refresh(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        for change in framework.ledger.take_changes() {
            if self.cluster.apply(&change) {
                self.freed.insert(change.agent);
            }
        }
        let memos = framework.ledger.take_memos().into_iter().chain(framework.conduct.take_memo());
        self.effects.extend(memos.map(|memo| Effect::Remember(framework.id.clone(), memo)));
        if let Some(session) = framework.session(key).filter(|_| framework.agenda.take_alarm()) {
            self.effects.push_back(Effect::CallReady(session));
        }

        let is_eligible = self.is_eligible(key);
        self.review_room(key, is_eligible);
        let framework = &mut self.frameworks[key];
        self.tree.set_load(framework.node, framework.load(is_eligible));
        relist(&mut self.line, key, &mut framework.place, is_eligible.then(|| framework.demand.place()));
        let wake = framework.next_deadline();
        relist(&mut self.timers, key, &mut framework.wake, wake);
        match framework.is_outsider() {
            true => self.outsiders.insert(key),
            false => self.outsiders.remove(&key),
        };
    }

    /// Whether a framework has a claim on anything, leaving aside the limits of its groups.
    fn is_eligible(&self, key: Key) -> bool {
        let framework = &self.frameworks[key];
        framework.is_listening()
            && framework.is_enforced()
            && self.exclusion(key).is_none()
            && framework.has_room_in(&framework.own_headroom())
    }

    /// Why a framework gets no offers at all, whatever its usage.
    fn exclusion(&self, key: Key) -> Option<Reason> {
        let framework = &self.frameworks[key];
        let knows_group = self.knows_all_agents || framework.group == GroupPath::default();
        let is_known = self.has_snapshot && framework.usage_known && knows_group;
        if framework.paused_until.is_some() {
            Some(Reason::Paused)
        } else if !is_known && framework.needs_usage {
            Some(Reason::UsageUnknown)
        } else {
            (!framework.admitted).then_some(Reason::Queued)
        }
    }

    fn current(&self, session: SessionId) -> Option<Key> {
        let framework = self.frameworks.get(session.key)?;
        (framework.presence == Presence::Connected(session.since)).then_some(session.key)
    }

    fn tick(&mut self) -> Tick {
        self.last_tick.next()
    }

    fn tell(&mut self, key: Key, effect: impl FnOnce(SessionId) -> Effect) {
        self.effects.extend(self.frameworks[key].session(key).map(effect));
    }

    fn decide(&mut self, key: Key, reason: Reason, action: impl Display) {
        let framework = &self.frameworks[key];
        self.effects.push_back(Effect::Decided(Decision {
            framework: framework.id.clone(),
            name: framework.info.name.clone(),
            mode: framework.settings.mode,
            reason,
            action: action.to_string(),
        }));
    }
}

/// Moves `key` within a sorted index, where `listed` remembers its position.
fn relist<P: Copy + Ord, K: Copy + Ord>(
    index: &mut BTreeSet<(P, K)>,
    key: K,
    listed: &mut Option<P>,
    new: Option<P>,
) {
    if *listed != new {
        if let Some(old) = std::mem::replace(listed, new) {
            index.remove(&(old, key));
        }
        index.extend(new.map(|position| (position, key)));
    }
}
