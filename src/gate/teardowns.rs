//! Has the master tear frameworks down, for an operator or for a rule.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::{Mutex, mpsc};
use tracing::warn;

use super::engine_lock::EngineLock;
use super::observe::Observers;
use super::records::Records;
use crate::engine::{Decision, Input, Reason, Teardown};
use crate::model::{Departure, FrameworkId, Mode};
use crate::net::master::{self, Master};
use crate::wire::snapshot;

/// The engine repeats a wish that finds the queue full.
pub(super) const MOST_WAITING: usize = 4096;

pub(crate) struct Teardowns {
    wanted: Mutex<mpsc::Receiver<Teardown>>,
    master: Arc<Master>,
    engine: Arc<EngineLock>,
    records: Arc<Records>,
    observers: Arc<Observers>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotTornDown {
    #[error("this gate is no longer the active one")]
    Deposed,
    #[error("no master leads at present")]
    NoLeader,
    #[error("the master does not let the gate's principal do that; allow it teardown_frameworks in --acls")]
    Denied,
    #[error("the master did not do it: {0}")]
    Failed(master::Error),
}

impl Teardowns {
    pub(super) fn new(
        wanted: mpsc::Receiver<Teardown>,
        master: Arc<Master>,
        engine: Arc<EngineLock>,
        records: Arc<Records>,
        observers: Arc<Observers>,
    ) -> Self {
        Self { wanted: wanted.into(), master, engine, records, observers }
    }

    /// An operator's command. Returns what was done, in the imperative.
    pub(crate) async fn kill(&self, framework: &FrameworkId, actor: &str) -> Result<String, NotTornDown> {
        let cause = "an operator has killed it".into();
        let teardown = Teardown { framework: framework.clone(), departure: Departure::Killed, cause };
        let decision = self.decision(framework, Reason::Killed, "tear it down, with all its tasks".into());
        self.carry_out(&teardown).await?;
        self.observers.note_order(&decision, actor);
        self.records.commit_all().await;
        Ok(decision.action)
    }

    /// Carries out what the rules ask for.
    pub(super) async fn run(&self) -> Infallible {
        let mut wanted = self.wanted.lock().await;
        while let Some(teardown) = wanted.recv().await {
            // The config or the mode may have changed while it waited.
            if !self.engine.inspect(|engine| engine.is_overdue(&teardown.framework)) {
                continue;
            }
            let action = format!("tear it down, since {}", teardown.cause);
            let decision = self.decision(&teardown.framework, Reason::Ended, action);
            match self.carry_out(&teardown).await {
                Ok(()) => self.observers.note_decision(&decision),
                Err(error) => warn!(framework = %teardown.framework, "cannot {}: {error}", decision.action),
            }
        }
        std::future::pending().await
    }

    async fn carry_out(
        &self,
        Teardown { framework, departure, cause }: &Teardown,
    ) -> Result<(), NotTornDown> {
        if !self.records.may_act() {
            return Err(NotTornDown::Deposed);
        }
        let leader = self.master.status().current().cloned().ok_or(NotTornDown::NoLeader)?;
        self.set_last_words(
            framework,
            Some(format!("offergate: the framework was torn down, since {cause}")),
        );
        match self.master.operate(&leader, snapshot::teardown(framework)).await {
            Ok(_) => {
                self.engine.handle(Input::TornDown(framework.clone(), *departure));
                Ok(())
            }
            Err(error) => {
                self.set_last_words(framework, None);
                Err(if error.is_denial() { NotTornDown::Denied } else { NotTornDown::Failed(error) })
            }
        }
    }

    /// The master just ends the stream, so the gate tells the scheduler why.
    fn set_last_words(&self, framework: &FrameworkId, words: Option<String>) {
        self.engine.with_core(|core, _| {
            let session = core.engine.inspect().session_of(framework);
            if let Some(channels) = session.and_then(|session| core.channels.get(&session)) {
                channels.events.set_last_words(words);
            }
        });
    }

    fn decision(&self, framework: &FrameworkId, reason: Reason, action: String) -> Decision {
        let name = self.engine.inspect(|engine| engine.name(framework));
        Decision { framework: framework.clone(), name, mode: Mode::Enforce, reason, action }
    }
}
