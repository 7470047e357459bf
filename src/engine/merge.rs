//! Takes in the master's own account of the cluster, step by step, to heal where the streams drift.

mod property;

use std::time::Duration;

use super::chores::{STRIDE, after};
use super::framework::Presence;
use super::{Engine, Key, Reason, Tick};
use crate::model::{AgentId, FrameworkId, FrameworkState, Resource, Snapshot};

/// The master lists a framework a moment before the gate hears that it has subscribed.
const ARRIVING: Duration = Duration::from_secs(3);
/// How long reservations keep their owner while the master lists not it, or not their agent.
const ABSENCE: Duration = Duration::from_secs(3600);

pub(super) struct Merge {
    snapshot: Snapshot,
    asked: Tick,
    phase: Phase,
    /// The agents that have reservations or volumes.
    with_property: Vec<AgentId>,
}

enum Phase {
    Agents(usize),
    UnlistedAgents(usize),
    NewFrameworks(Option<FrameworkId>),
    Frameworks(Vec<Key>),
    Excess(Vec<Key>),
    /// Even freeing a snapshot takes too long for one step.
    Free,
}

impl Engine {
    /// Call this just before asking the master for a snapshot, once the last has been taken in.
    pub(crate) fn expect_snapshot(&mut self) {
        self.polling = Some(self.tick());
        self.removed.clear();
        self.frameworks.values_mut().for_each(|framework| framework.ledger.expect_snapshot());
    }

    /// The answer to [`Self::expect_snapshot`], or `None` if the master gave none. It takes effect
    /// as [`Self::work`] is called.
    pub(crate) fn snapshot(&mut self, snapshot: Option<Snapshot>) {
        let Some((asked, snapshot)) = self.polling.zip(snapshot) else {
            self.polling = None;
            return self.frameworks.values_mut().for_each(|framework| framework.ledger.forget_snapshot());
        };
        self.cluster.begin_census();
        self.chores.merge =
            Some(Merge { snapshot, asked, phase: Phase::Agents(0), with_property: Vec::new() }.into());
    }

    pub(super) fn merge_step(&mut self) {
        let Some(mut merge) = self.chores.merge.take() else { return };
        let Merge { snapshot, asked, phase, with_property } = &mut *merge;
        match phase {
            Phase::Agents(done) if *done < snapshot.agents.len() => {
                for (id, state) in snapshot.agents.as_slice()[*done..].iter().take(STRIDE) {
                    self.cluster.load(id, state, &self.policy);
                    with_property
                        .extend((!state.resources.iter().all(Resource::is_plain)).then(|| id.clone()));
                }
                *done += STRIDE;
            }
            Phase::Agents(_) => *phase = Phase::UnlistedAgents(self.cluster.size()),
            Phase::UnlistedAgents(left @ 1..) => self.cluster.drop_unlisted(snapshot, left),
            Phase::UnlistedAgents(_) => {
                self.cluster.end_census();
                *phase = Phase::NewFrameworks(None);
            }
            Phase::NewFrameworks(cursor) => {
                let next = snapshot.frameworks.range(after(cursor)).take(STRIDE / 4).map(|(id, _)| id);
                for id in next.clone() {
                    if !self.removed.contains(id) && !self.by_id.contains_key(id) {
                        let key = self.ensure(id);
                        self.frameworks[key].changed = Tick::default();
                    }
                }
                *phase = next.last().map_or_else(
                    || Phase::Frameworks(self.keys_to_pop()),
                    |id| Phase::NewFrameworks(Some(id.clone())),
                );
            }
            Phase::Frameworks(keys) if !keys.is_empty() => {
                let mut effort = 0;
                while effort < STRIDE
                    && let Some(key) = keys.pop()
                {
                    effort += 4 + self.merge_key(key, snapshot, *asked);
                }
            }
            Phase::Frameworks(_) => {
                self.merge_property(snapshot, with_property, *asked);
                // What ran on an agent that has yet to come back is known only if the gate saw it start.
                self.knows_all_agents |= snapshot.recovering.is_empty();
                (self.has_snapshot, self.polling) = (true, None);
                if self.tree.total() != self.cluster.total() {
                    self.replant(false);
                }
                self.admit_queued();
                *phase = Phase::Excess(self.keys_to_pop());
            }
            Phase::Excess(keys) if !keys.is_empty() => {
                for key in std::iter::from_fn(|| keys.pop()).take(STRIDE / 4) {
                    self.frameworks.contains_key(key).then(|| self.deal_with_excess(key));
                }
            }
            Phase::Excess(_) => *phase = Phase::Free,
            Phase::Free if snapshot.agents.is_empty() => return,
            Phase::Free => (0..STRIDE).for_each(|_| _ = snapshot.agents.pop()),
        }
        self.chores.merge = Some(merge);
    }

    fn keys_to_pop(&self) -> Vec<Key> {
        let mut keys: Vec<Key> = self.frameworks.keys().collect();
        keys.reverse();
        keys
    }

    /// Returns how many tasks it looked at.
    fn merge_key(&mut self, key: Key, snapshot: &mut Snapshot, asked: Tick) -> usize {
        let Some(framework) = self.frameworks.get(key) else { return 0 };
        let state = snapshot.frameworks.remove(&framework.id);
        let tasks = state.as_ref().map_or(0, |state| state.tasks.len());
        match state {
            Some(state) => self.merge_framework(key, state, snapshot, asked),
            None if asked <= framework.changed => {}
            // After a failover the master learns of a framework only from its agents.
            None if framework.session(key).is_none() && snapshot.recovering.is_empty() => self.unlisted(key),
            None if framework.session(key).is_some() => self.note_hidden(key),
            None => {}
        }
        self.frameworks.contains_key(key).then(|| self.refresh(key));
        tasks
    }

    fn deal_with_excess(&mut self, key: Key) {
        self.frameworks[key].ledger.forget_snapshot();
        self.refresh(key);
        self.reclaim_excess(key, Reason::OverLimit);
        self.report_excess(key);
        if !self.frameworks[key].tray.waiting.is_empty() {
            self.present(key);
        }
    }

    fn merge_framework(&mut self, key: Key, mut state: FrameworkState, snapshot: &Snapshot, asked: Tick) {
        let framework = &mut self.frameworks[key];
        let info = std::mem::take(&mut state.info);
        let is_connected = state.connected;
        framework.unlisted = None;
        if let Some(newest) = state.tasks.last().filter(|_| framework.demand.shape().is_none()) {
            framework.demand.learn(Resource::sum(newest.resources.iter().filter(|r| r.volume.is_none())));
        }
        let is_partial = state.is_partial();
        if !is_partial {
            framework.ledger.merge(state, &snapshot.recovering, asked, || self.last_tick.next());
        }
        framework.demand.tidy(self.now, framework.settings.max_refuse);
        if asked < framework.changed {
            return;
        }
        let before = (framework.info.clone(), framework.presence);
        framework.usage_known |=
            framework.is_new || !is_partial && (self.knows_all_agents || snapshot.recovering.is_empty());
        if framework.session(key).is_some() {
            framework.info.principal = info.principal;
        } else {
            framework.info = info;
            framework.admitted &= !framework.ledger.usage().is_zero();
            framework.presence = match framework.presence {
                _ if !is_connected => Presence::Away,
                Presence::Elsewhere(since) if !framework.was_served && since + ARRIVING <= self.now => {
                    Presence::Bypassing
                }
                Presence::Away => Presence::Elsewhere(self.now),
                unchanged => unchanged,
            };
        }
        if before != (framework.info.clone(), framework.presence) {
            self.place(key);
        }
        match is_partial {
            true => self.note_hidden(key),
            false => self.frameworks[key].missed_snapshots = 0,
        }
    }

    /// A new leader does not know a framework that has no tasks. It may be back for its reservations, or
    /// still have a pause to serve.
    fn unlisted(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        let since = *framework.unlisted.get_or_insert(self.now);
        let is_awaited = framework.ledger.has_property() || framework.paused_until.is_some();
        if !is_awaited || since + ABSENCE <= self.now {
            return self.remove(key);
        }
        (framework.presence, framework.admitted) = (Presence::Away, false);
        framework.ledger.release_all(|_, _| true);
    }

    /// Once may be a framework that is just leaving.
    fn note_hidden(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        framework.missed_snapshots += 1;
        if framework.missed_snapshots == 2 {
            let action = "go by its stream alone, since the master hides it or its tasks from the gate; \
                          let the gate's principal view frameworks, tasks, executors and roles in --acls";
            self.decide(key, Reason::Hidden, action);
        }
        let framework = &mut self.frameworks[key];
        framework.usage_known |= framework.is_new;
    }

    fn report_excess(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        let excess = self.tree.lineage(framework.node).rev().find_map(|node| {
            let name = node.load.used.excess_over(&node.limits)?;
            let whose =
                if node.is_group() { format!("the group \"{}\"", node.group) } else { "it".to_owned() };
            Some(format!(
                "{whose} uses {name}:{}, over the limit of {}",
                node.load.used.get(name),
                node.limits.get(name)
            ))
        });
        let was_over = std::mem::replace(&mut framework.is_over, excess.is_some());
        if let Some(excess) = excess.filter(|_| !was_over) {
            self.decide(key, Reason::OverLimit, format_args!("let its usage drain: {excess}"));
        }
    }
}
