//! What an operator asks of the gate. Each command is in the log and on disk before it is answered.

use std::sync::Arc;

use super::engine_lock::EngineLock;
use super::observe::Observers;
use super::records::Records;
use crate::clock::unix_time;
use crate::engine::{AdminCommand, CommandRefused, Decision, Input, Reason};
use crate::model::{FrameworkId, Mode, StateRecord};
use crate::policy::units::{NEVER, show_duration};

pub(crate) struct Commands {
    engine: Arc<EngineLock>,
    records: Arc<Records>,
    observers: Arc<Observers>,
}

impl Commands {
    pub(super) fn new(engine: Arc<EngineLock>, records: Arc<Records>, observers: Arc<Observers>) -> Self {
        Self { engine, records, observers }
    }

    /// Returns what was done, in the imperative.
    pub(crate) async fn execute(
        &self,
        framework: &FrameworkId,
        name: &str,
        command: AdminCommand,
        actor: &str,
    ) -> Result<String, CommandRefused> {
        let done = self.engine.with_core(|core, now| {
            let done = core.engine.ask(now).command(framework, command);
            if let (Ok(_), AdminCommand::Pause(duration)) = (&done, command) {
                self.records.persist(
                    framework.clone(),
                    StateRecord::Pause(Some(unix_time() + duration.as_secs_f64())),
                );
            }
            done
        })?;
        let (reason, action) = match command {
            AdminCommand::Pause(NEVER) => (Reason::Paused, format!("pause it, and {done}")),
            AdminCommand::Pause(duration) => {
                (Reason::Paused, format!("pause it for {}, and {done}", show_duration(duration)))
            }
            AdminCommand::Reclaim => (Reason::Reclaimed, done),
            AdminCommand::Revive => (Reason::Revived, done),
            AdminCommand::Resume => (Reason::Resumed, done),
            AdminCommand::Forgive => (Reason::Forgiven, done),
            AdminCommand::Priority(..) => (Reason::Prioritised, done),
        };
        self.observers.note_order(
            &Decision {
                framework: framework.clone(),
                name: name.into(),
                mode: Mode::Enforce,
                reason,
                action: action.clone(),
            },
            actor,
        );
        self.records.commit_all().await;
        Ok(action)
    }

    pub(crate) async fn set_mode_switch(&self, mode: Option<Mode>, actor: &str) -> String {
        self.engine.with_core(|core, now| {
            core.engine.handle(now, Input::ModeSwitch(mode));
            self.records.persist(FrameworkId::default(), StateRecord::Switch(mode));
        });
        self.engine.finish_pending_work().await;
        let action = match mode {
            Some(mode) => format!("{mode} for every framework, whatever the config says"),
            None => "give each framework the mode that the config says".into(),
        };
        self.observers.note_order(&Decision::for_gate(Reason::ModeSwitched, action.clone()), actor);
        self.records.commit_all().await;
        action
    }
}
