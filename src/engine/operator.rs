//! An operator steps in.

use std::time::Duration;

use super::framework::Presence;
use super::{Effect, Engine, Key, Reason, counted};
use crate::model::{FrameworkId, Memo, Mode, OfferId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Order {
    Reclaim,
    Revive,
    Pause(Duration),
    Resume,
    Forgive,
}

impl Engine {
    /// Returns what was done, in the imperative, or why it cannot be.
    pub(crate) fn obey(&mut self, id: &FrameworkId, order: Order) -> Result<String, &'static str> {
        let key = *self.by_id.get(id).ok_or("the gate does not know it yet, or no longer")?;
        let framework = &mut self.frameworks[key];
        let needs_session = matches!(order, Order::Reclaim | Order::Revive);
        let done = match order {
            Order::Pause(_) if framework.presence == Presence::Bypassing => {
                return Err("it goes around the gate, so the gate cannot keep offers from it");
            }
            _ if needs_session && framework.session(key).is_none() => {
                return Err("it is not subscribed through this gate");
            }
            Order::Revive if framework.paused_until.is_some() => {
                return Err("it is paused; resume it instead");
            }
            Order::Revive if !framework.is_listening() => {
                return Err("it has suppressed offers itself, and the gate never undoes that");
            }
            Order::Revive => {
                framework.demand.revived(&framework.open_roles().cloned().collect(), self.now);
                self.wake(key);
                "clear its filters and revive it".into()
            }
            Order::Reclaim => format!("take back {}", counted(self.reclaim_all(key), "offer")),
            Order::Pause(duration) => {
                self.pause(id, duration);
                match self.frameworks[key].is_enforced() {
                    true => format!("take back {}", counted(self.reclaim_all(key), "offer")),
                    false => "leave its offers alone while the mode switch is on observe".into(),
                }
            }
            Order::Resume if framework.paused_until.is_none() => {
                "leave it as it is, since it is not paused".into()
            }
            Order::Resume => {
                self.resume(key);
                "end its pause".into()
            }
            Order::Forgive => {
                let strikes = framework.conduct.strikes();
                framework.conduct.forgive();
                self.wake(key);
                format!("clear {}", counted(strikes as usize, "strike"))
            }
        };
        self.refresh(key);
        Ok(done)
    }

    /// Also for a framework that has yet to come back after a restart.
    pub(crate) fn pause(&mut self, id: &FrameworkId, duration: Duration) {
        let key = self.ensure(id);
        self.frameworks[key].paused_until = Some(self.now + duration);
        self.place(key);
        self.admit_queued();
    }

    pub(crate) fn switch(&self) -> Option<Mode> {
        self.switch
    }

    pub(crate) fn set_switch(&mut self, switch: Option<Mode>) {
        self.switch = switch;
        self.replant(true);
    }

    pub(super) fn tend_pause(&mut self, key: Key) {
        if self.frameworks[key].paused_until.is_some_and(|until| until <= self.now) {
            self.decide(key, Reason::Resumed, "end its pause, whose time is up");
            self.resume(key);
        }
    }

    fn resume(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        framework.paused_until = None;
        framework.demand.hunger();
        self.effects.push_back(Effect::Remember(framework.id.clone(), Memo::Pause(None)));
        self.place(key);
        self.admit_queued();
        self.wake(key);
    }

    /// An operator's revive does not wait for the budget.
    fn wake(&mut self, key: Key) {
        let framework = &mut self.frameworks[key];
        if framework.is_listening() {
            framework.agenda.revive(framework.open_roles().cloned().collect());
        }
    }

    /// Costs no strike. The filter lets others have the offers first.
    fn reclaim_all(&mut self, key: Key) -> usize {
        let ids: Vec<OfferId> =
            self.frameworks[key].tray.shown().map(|shown| shown.view.offer.id.clone()).collect();
        let is_paused = self.frameworks[key].paused_until.is_some();
        for shown in self.reclaim(key, &ids, self.brief_filter()).iter().filter(|_| !is_paused) {
            self.learn_from_pass(key, shown, self.brief_filter());
        }
        ids.len()
    }
}
