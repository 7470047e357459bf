//! Keeps usage true from the event streams, as things happen.

use super::calls::Flight;
use super::ledger::Certainty;
use super::tray::Fate;
use super::tree::Node;
use super::{Effect, Engine, Key, Reason, SessionId};
use crate::model::{AgentId, ExecutorId, FrameworkId, Memo, OfferId, Process, Progress, TaskUpdate};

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
}
