//! Queues what the engine asks the gate to do.

use std::fmt::Display;

use super::State;
use crate::engine::ids::{FrameworkKey, SessionId};
use crate::engine::output::{Decision, Effect};
use crate::engine::reason::Reason;
use crate::model::StateRecord;

impl State {
    pub(crate) fn emit(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    /// Emits an effect for the framework's session, if it has one.
    pub(crate) fn tell(&mut self, key: FrameworkKey, effect: impl FnOnce(SessionId) -> Effect) {
        self.effects.extend(self.frameworks[key].session().map(effect));
    }

    pub(crate) fn persist(&mut self, key: FrameworkKey, record: StateRecord) {
        self.emit(Effect::Persist(self[key].id.clone(), record));
    }

    pub(crate) fn log(&mut self, key: FrameworkKey, reason: Reason, action: impl Display) {
        let framework = &self[key];
        self.emit(Effect::Decided(Decision {
            framework: framework.id.clone(),
            name: framework.info.name.clone(),
            mode: framework.rule.settings.mode,
            reason,
            action: action.to_string(),
        }));
    }

    pub(crate) fn take_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }
}
