//! Frameworks come and go, and the policy gives each its place.

use std::mem::take;

use super::calls::Flight;
use super::framework::{Framework, Presence, Record};
use super::holdings::Holdings;
use super::tree::Side;
use super::{Effect, Engine, Key, Reason, SessionId, relist};
use crate::model::{FrameworkId, FrameworkInfo, Memo, Mode, Registration};

impl Engine {
    /// The master has sent SUBSCRIBED. Any earlier session of the framework is over.
    pub(crate) fn subscribed(&mut self, id: FrameworkId, registration: Registration) -> SessionId {
        let key = self.ensure(&id);
        self.end_session(key);
        let since = self.tick();
        let framework = &mut self.frameworks[key];
        framework.presence = Presence::Connected(since);
        (framework.was_served, framework.unlisted) = (true, None);
        framework.demand.subscribed(since);
        framework.record = Record { subscribed: Some(self.now), ..Record::default() };
        framework.is_new = registration.info.id.is_none();
        // The master fills in the principal that it authenticated, which only a snapshot shows.
        framework.usage_known =
            framework.is_new && (registration.info.principal.is_some() || !self.policy.reads_principals());
        if !framework.usage_known || !self.has_snapshot {
            self.effects.push_back(Effect::SnapshotWanted);
        }
        self.updated(key, registration);
        SessionId { key, since }
    }

    /// The session's stream has ended. The master has dropped its offers and filters.
    pub(crate) fn closed(&mut self, session: SessionId) {
        let Some(key) = self.current(session) else { return };
        self.end_session(key);
        self.effects.push_back(Effect::SnapshotWanted);
        self.admit_queued();
        self.steer_freed();
    }

    /// Whether the framework has a scheduler, here or at the master.
    pub(crate) fn is_connected(&self, id: &FrameworkId) -> bool {
        self.by_id.get(id).is_some_and(|key| self.frameworks[*key].presence != Presence::Away)
    }

    pub(super) fn ensure(&mut self, id: &FrameworkId) -> Key {
        if let Some(key) = self.by_id.get(id) {
            return *key;
        }
        let mut framework = Framework { id: id.clone(), arrived: self.tick(), ..Framework::default() };
        if self.polling.is_some() {
            framework.ledger.expect_snapshot();
        }
        let key = self.frameworks.insert(framework);
        self.by_id.insert(id.clone(), key);
        self.place(key);
        key
    }

    pub(super) fn updated(&mut self, key: Key, Registration { info, suppressed }: Registration) {
        let changed = self.tick();
        let framework = &mut self.frameworks[key];
        let principal = info.principal.or(framework.info.principal.take());
        framework.info = FrameworkInfo { id: Some(framework.id.clone()), principal, ..info };
        framework.changed = changed;
        framework.agenda.set_suppressed(suppressed);
        self.place(key);
        self.admit_queued();
        self.reclaim_excess(key, Reason::PolicyChanged);
    }

    /// The master has removed the framework, and its tasks with it.
    pub(super) fn remove(&mut self, key: Key) {
        self.end_session(key);
        let framework = &mut self.frameworks[key];
        framework.ledger.release_all(|_, _| true);
        for agent in framework.ledger.agents_with_property() {
            framework.ledger.alter_property(&agent, |held| held.keep_owned_within(&mut Holdings::default()));
        }
        framework.conduct.forgive();
        let ended = [
            framework.paused_until.take().map(|_| Memo::Pause(None)),
            framework.was_served.then_some(Memo::Served(None)),
        ];
        self.effects
            .extend(ended.into_iter().flatten().map(|memo| Effect::Remember(framework.id.clone(), memo)));
        self.refresh(key);
        let Some(mut framework) = self.frameworks.remove(key) else { return };
        relist(&mut self.timers, key, &mut framework.wake, None);
        self.tree.detach(framework.node);
        self.by_id.remove(&framework.id);
        self.removed.extend(self.polling.map(|_| framework.id));
        self.admit_queued();
    }

    fn end_session(&mut self, key: Key) {
        let changed = self.tick();
        let framework = &mut self.frameworks[key];
        (framework.presence, framework.changed) = (Presence::Away, changed);
        let in_flight = match framework.flight.take() {
            // It may have arrived, so its charges stay until a snapshot says otherwise.
            Some(Flight::Answer(answered)) => {
                answered.checked.charged.iter().for_each(|process| framework.ledger.settle(process, changed));
                if answered.checked.converts {
                    framework.converted = changed;
                }
                answered.offers.into_iter().map(|shown| shown.view.offer).collect()
            }
            Some(Flight::Return(offers)) => offers,
            _ => Vec::new(),
        };
        framework.admitted &= !framework.ledger.usage().is_zero();
        self.queue.remove(&framework.arrived);
        let (tray, agenda) = (take(&mut framework.tray), take(&mut framework.agenda));
        self.forget_offers(tray.into_offers().chain(agenda.into_offers()).chain(in_flight));
        self.refresh(key);
    }

    /// Applies the policy to a framework whose info or presence has changed.
    pub(super) fn place(&mut self, key: Key) {
        let old = self.frameworks[key].node;
        self.plant(key);
        // Only now, so that its group is not dropped and made anew.
        self.tree.detach(old);
        self.refresh(key);
    }

    fn plant(&mut self, key: Key) {
        let (framework, total) = (&mut self.frameworks[key], self.tree.total().clone());
        let was_enforced = framework.is_enforced();
        framework.settings = self.policy.settings_for(&framework.info).clone();
        let own_mode = framework.paused_until.map_or(framework.settings.mode, |_| Mode::Enforce);
        framework.settings.mode = self.switch.unwrap_or(own_mode);
        let settings = &framework.settings;
        let group = settings.group.as_ref().map(|group| group.expand(&framework.info)).unwrap_or_default();
        let stays = std::mem::replace(&mut framework.group, group) == framework.group
            && was_enforced == framework.is_enforced();
        framework.limits = settings.limits.resolve(&total);
        framework.min_offer = settings.min_offer.resolve(&total);
        framework.max_offer = settings.max_offer.resolve(&total);

        let side = if framework.is_enforced() { Side::Shared } else { Side::Outside };
        let parent = self.tree.ensure_group(side, &framework.group, &self.policy);
        framework.node = self.tree.attach(key, parent, framework.limits.clone(), settings.weight);
        self.tree.serve(framework.node, framework.demand.served);
        framework.needs_usage = self.tree.is_limited(framework.node)
            || framework.info.principal.is_none() && self.policy.reads_principals();

        // Whoever already runs something has a place, and the rest line up if they have moved.
        let is_open = self.tree.lineage(framework.node).all(|node| node.max_frameworks.is_none());
        framework.admitted = !framework.ledger.usage().is_zero()
            || framework.session(key).is_some() && (is_open || stays && framework.admitted);
        self.tree.set_load(framework.node, framework.load(false));
        self.queue.remove(&framework.arrived);
        if !framework.admitted && framework.session(key).is_some() {
            self.queue.insert(framework.arrived, key);
        }
        if was_enforced && !framework.is_enforced() && framework.agenda.has_steered {
            self.revive_all(key);
        }
    }

    /// Gives free places in groups to the frameworks that wait for one, in order of arrival.
    pub(super) fn admit_queued(&mut self) {
        if self.is_regrouping() {
            return;
        }
        for (arrived, key) in self.queue.clone() {
            let framework = &mut self.frameworks[key];
            if !framework.ledger.usage().is_zero() || self.tree.has_vacancy(framework.node) {
                framework.admitted = true;
                self.queue.remove(&arrived);
                self.refresh(key);
            }
        }
    }
}
