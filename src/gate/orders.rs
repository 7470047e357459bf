//! What an operator asks of the gate. Each order is in the log and on disk before it is answered.

use super::Gate;
use crate::clock::unix_time;
use crate::engine::{Decision, Order, Reason};
use crate::model::{FrameworkId, Memo, Mode};
use crate::policy::units::{NEVER, show_duration};

impl Gate {
    /// Returns what was done, in the imperative, or why it cannot be.
    pub(crate) async fn obey(
        &self,
        framework: &FrameworkId,
        name: &str,
        order: Order,
    ) -> Result<String, &'static str> {
        let done = self.with(|engine| -> Result<_, &str> {
            let done = engine.obey(framework, order)?;
            if let Order::Pause(duration) = order {
                self.remember(framework.clone(), Memo::Pause(Some(unix_time() + duration.as_secs_f64())));
            }
            Ok(done)
        })?;
        let (reason, action) = match order {
            Order::Pause(NEVER) => (Reason::Paused, format!("pause it, and {done}")),
            Order::Pause(duration) => {
                (Reason::Paused, format!("pause it for {}, and {done}", show_duration(duration)))
            }
            Order::Reclaim => (Reason::Reclaimed, done),
            Order::Revive => (Reason::Revived, done),
            Order::Resume => (Reason::Resumed, done),
            Order::Forgive => (Reason::Forgiven, done),
        };
        let (framework, name) = (framework.clone(), name.into());
        self.decided(&Decision { framework, name, mode: Mode::Enforce, reason, action: action.clone() });
        self.commit_all().await;
        Ok(action)
    }

    pub(crate) async fn set_switch(&self, switch: Option<Mode>) -> String {
        self.with(|engine| {
            engine.set_switch(switch);
            self.remember(FrameworkId::default(), Memo::Switch(switch));
        });
        self.finish_chores().await;
        let action = match switch {
            Some(mode) => format!("{mode} for every framework, whatever the config says"),
            None => "give each framework the mode that the config says".into(),
        };
        self.note(Reason::ModeSwitched, &action);
        self.commit_all().await;
        action
    }

    /// Logs a change to the whole gate.
    pub(crate) fn note(&self, reason: Reason, action: &str) {
        let (framework, name) = Default::default();
        self.decided(&Decision { framework, name, mode: Mode::Enforce, reason, action: action.into() });
    }
}
