//! Keeps usage true: from the event streams as things happen, and from snapshots where they drift.

use std::collections::BTreeMap;
use std::time::Duration;

use super::calls::Flight;
use super::framework::Presence;
use super::holdings::Holdings;
use super::ledger::Certainty;
use super::tray::Fate;
use super::tree::Node;
use super::{Effect, Engine, Key, Reason, SessionId, Tick};
use crate::model::{
    AgentId, AgentState, ExecutorId, FrameworkId, FrameworkState, Memo, OfferId, Process, Progress, Resource,
    Snapshot, TaskUpdate,
};

/// The master lists a framework a moment before the gate hears that it has subscribed.
const ARRIVING: Duration = Duration::from_secs(3);
/// How long reservations keep their owner while the master lists not it, or not their agent.
const ABSENCE: Duration = Duration::from_secs(3600);

impl Engine {
    pub(crate) fn task_updated(&mut self, session: SessionId, update: &TaskUpdate) {
        let Some(key) = self.current(session) else { return };
        let tick = self.tick();
        let framework = &mut self.frameworks[key];
        if update.progress == Progress::Ended {
            // It often has another task to run.
            framework.demand.stir(self.now);
        }
        let certainty = framework.ledger.update(update, tick);
        if let Some(agent) = update.agent.as_ref().filter(|_| update.progress == Progress::Rejected) {
            self.launch_rejected(key, agent);
        }
        self.look_at_rooms();
        self.accounted(key, certainty);
    }

    /// An executor has exited, or with none named, its agent is gone.
    pub(crate) fn failed(&mut self, session: SessionId, agent: &AgentId, executor: Option<&ExecutorId>) {
        let Some(key) = self.current(session) else { return };
        let ledger = &mut self.frameworks[key].ledger;
        let certainty = match executor {
            Some(executor) => ledger.executor_exited(agent, executor),
            None => {
                ledger.release_all(|process, _| matches!(process, Process::Executor(on, _) if on == agent));
                self.cluster.deactivate(agent);
                Certainty::InDoubt
            }
        };
        self.accounted(key, certainty);
    }

    /// The master has withdrawn an offer. The framework hears of it only if it holds the offer.
    pub(crate) fn rescinded(&mut self, session: SessionId, id: &OfferId) -> bool {
        let Some(key) = self.current(session) else { return true };
        let framework = &mut self.frameworks[key];
        let mut shown = framework.tray.take(id);
        if let Some(Flight::Answer(answered)) = &mut framework.flight {
            shown = shown.or(answered.offers.extract_if(.., |shown| shown.view.offer.id == *id).next());
        }
        let is_news = shown.is_some() || framework.tray.fate(id) == Some(Fate::Spent);
        if shown.is_some() {
            framework.tray.retire(id.clone(), Fate::Spent);
        }
        let waiting = framework.tray.waiting.extract_if(.., |waiting| waiting.offer.id == *id).next();
        self.forget_offers(shown.map(|shown| shown.view.offer).or(waiting.map(|waiting| waiting.offer)));
        self.refresh(key);
        is_news
    }

    fn accounted(&mut self, key: Key, certainty: Certainty) {
        self.refresh(key);
        if certainty == Certainty::InDoubt {
            self.effects.push_back(Effect::SnapshotWanted);
            self.reclaim_overdraft(key);
        }
        self.steer_freed();
    }

    /// Takes back what an earlier run was told to remember. The first snapshot drops what is outdated.
    pub(crate) fn recall(&mut self, id: &FrameworkId, memo: &Memo) {
        let key = self.ensure(id);
        let framework = &mut self.frameworks[key];
        match memo {
            Memo::Strikes(strikes) => framework.conduct.recall(*strikes, self.now),
            Memo::Property(agent, property) => {
                framework
                    .ledger
                    .alter_property(agent, |held| property.iter().for_each(|part| held.own(part)));
            }
            Memo::Lease(_) | Memo::Served(_) => framework.was_served = true,
            _ => {}
        }
        self.refresh(key);
    }

    /// Call this just before asking the master for a snapshot.
    pub(crate) fn expect_snapshot(&mut self) {
        self.polling = Some(self.tick());
        self.removed.clear();
        self.frameworks.values_mut().for_each(|framework| framework.ledger.expect_snapshot());
    }

    /// The answer to [`Self::expect_snapshot`], or `None` if the master gave none.
    pub(crate) fn snapshot(&mut self, snapshot: Option<Snapshot>) {
        if let Some((asked, snapshot)) = self.polling.take().zip(snapshot) {
            self.merge(snapshot, asked);
        }
        self.frameworks.values_mut().for_each(|framework| framework.ledger.forget_snapshot());
    }

    fn merge(&mut self, mut snapshot: Snapshot, asked: Tick) {
        self.has_snapshot = true;
        // What ran on an agent that has yet to come back is known only if the gate saw it start.
        self.knows_all_agents |= snapshot.recovering.is_empty();
        self.cluster.load(&snapshot.agents, &snapshot.recovering, &self.policy);
        for id in snapshot.frameworks.keys() {
            if !self.removed.contains(id) && !self.by_id.contains_key(id) {
                let key = self.ensure(id);
                self.frameworks[key].changed = Tick::default();
            }
        }
        for key in self.frameworks.keys().collect::<Vec<_>>() {
            let framework = &mut self.frameworks[key];
            let is_current = framework.changed < asked;
            match snapshot.frameworks.remove(&framework.id) {
                Some(state) => self.merge_framework(key, state, &snapshot, asked),
                None if !is_current => {}
                // After a failover the master learns of a framework only from its agents.
                None if framework.session(key).is_none() && snapshot.recovering.is_empty() => {
                    self.unlisted(key)
                }
                None if framework.session(key).is_some() => self.note_hidden(key),
                None => {}
            }
        }
        self.merge_property(&snapshot, asked);
        if self.tree.total() != self.cluster.total() {
            self.replant();
        }

        let keys: Vec<Key> = self.frameworks.keys().collect();
        keys.iter().for_each(|key| self.refresh(*key));
        self.admit_queued();
        for key in keys {
            self.reclaim_excess(key, Reason::OverLimit);
            self.report_excess(key);
            if !self.frameworks[key].tray.waiting.is_empty() {
                self.present(key);
            }
        }
        self.steer_freed();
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
        framework.usage_known |= framework.is_new || !is_partial && self.knows_all_agents;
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

    /// A new leader does not know a framework that has reservations but no tasks, and it may be back.
    fn unlisted(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        let since = *framework.unlisted.get_or_insert(self.now);
        if framework.ledger.agents_with_property().is_empty() || since + ABSENCE <= self.now {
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

    /// Drops the reservations and volumes that are gone, and adopts those that a label assigns.
    fn merge_property(&mut self, snapshot: &Snapshot, asked: Tick) {
        let has_property = |state: &AgentState| {
            state.resources.iter().any(|r| r.reservation.is_some() || r.volume.is_some())
        };
        let with_property = snapshot.agents.iter().filter(|(_, state)| has_property(state));
        let mut existing: BTreeMap<&AgentId, Holdings> =
            with_property.map(|(id, state)| (id, Holdings::existing(&state.resources))).collect();

        let absent_before = std::mem::take(&mut self.absent_agents);
        // Where two share a reservation, the one that acted last is the one whose call failed or gave it up.
        let mut owners: Vec<_> = self.frameworks.values_mut().collect();
        owners.sort_by_key(|framework| framework.converted);
        for framework in
            owners.into_iter().filter(|f| f.converted < asked && !matches!(f.flight, Some(Flight::Answer(_))))
        {
            for id in &framework.ledger.agents_with_property() {
                if !snapshot.agents.contains_key(id) {
                    let since = absent_before.get(id).copied().unwrap_or(self.now);
                    self.absent_agents.insert(id.clone(), since);
                    if self.now < since + ABSENCE {
                        continue;
                    }
                }
                let mut nothing = Holdings::default();
                let there = existing.get_mut(id).unwrap_or(&mut nothing);
                framework.ledger.alter_property(id, |held| held.keep_owned_within(there));
            }
        }

        for (id, there) in &mut existing {
            let reservations = snapshot.agents[*id].resources.iter().filter_map(|r| r.reservation.as_ref());
            for (_, value) in reservations.flat_map(|reservation| &reservation.labels) {
                let Some(key) = self.by_id.get(&FrameworkId::from(value.as_str())) else { continue };
                let framework = &mut self.frameworks[*key];
                if framework.converted < asked && !matches!(framework.flight, Some(Flight::Answer(_))) {
                    framework.ledger.alter_property(id, |held| {
                        held.adopt(there, |r| r.labels.iter().any(|(_, v)| v == value))
                    });
                }
            }
        }
    }

    /// Usage has grown without the gate's consent, so offers anywhere under the same limits may not fit.
    fn reclaim_overdraft(&mut self, key: Key) {
        let is_overdrawn = |node: &Node| !(node.load.used.clone() + &node.load.shown).is_within(&node.limits);
        if self.tree.lineage(self.frameworks[key].node).any(is_overdrawn) {
            self.frameworks
                .keys()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|key| self.reclaim_excess(key, Reason::OverLimit));
        }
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
