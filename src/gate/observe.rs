//! What the gate keeps for operators to see. Of all this, only the measured use of cpu bears on a decision.

mod agent_usage;
mod decision_log;
pub(crate) mod directory;
mod group_totals;
mod metrics;
mod recorded_agents;
pub(crate) mod registrations;
mod task_commands;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

pub(crate) use directory::{Directory, Site};
pub(crate) use registrations::{Attempt, Pending, RegistrationStep, Timeline, is_removal};

use crate::engine::{Decision, Reason};
use crate::model::{AgentId, CpuReading, FrameworkId, Snapshot, StateRecord, Unavailability};
use crate::net::master::Master;
use crate::storage::recording::Recorder;
use crate::storage::state::Store;
use agent_usage::AgentUsage;
use decision_log::DecisionLog;
use group_totals::GroupTotals;
use metrics::Metrics;
use recorded_agents::RecordedAgents;
use registrations::Registrations;
use task_commands::TaskCommands;

const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Observers {
    pub decision_log: DecisionLog,
    pub registrations: Arc<Registrations>,
    pub task_commands: Arc<TaskCommands>,
    pub agent_usage: AgentUsage,
    pub group_totals: GroupTotals,
    pub metrics: Metrics,
    pub recorder: Arc<Recorder>,
    recorded_agents: Mutex<RecordedAgents>,
    directory: Mutex<Arc<Directory>>,
    maintenance: Mutex<HashMap<AgentId, Unavailability>>,
    store: Arc<Store>,
}

impl Observers {
    pub(crate) fn new(store: Arc<Store>, recorder: Arc<Recorder>) -> Self {
        recorder.end_last_term();
        Self {
            recorder,
            recorded_agents: Mutex::default(),
            decision_log: DecisionLog::default(),
            registrations: Arc::default(),
            task_commands: TaskCommands::new(store.clone()).into(),
            agent_usage: AgentUsage::default(),
            group_totals: GroupTotals::default(),
            metrics: Metrics::default(),
            directory: Mutex::default(),
            maintenance: Mutex::default(),
            store,
        }
    }

    pub(crate) async fn run(&self, master: &Master, report: impl Fn(CpuReading)) -> Infallible {
        let save = async {
            loop {
                sleep(SAVE_INTERVAL).await;
                self.registrations.review();
                self.save().await;
            }
        };
        tokio::select! {
            never = save => never,
            never = self.agent_usage.poll(master, || self.directory(), report) => never,
        }
    }

    pub(crate) fn directory(&self) -> Arc<Directory> {
        self.directory.lock().clone()
    }

    /// What the master's schedule plans for the agent.
    pub(crate) fn maintenance_of(&self, agent: &AgentId) -> Option<Unavailability> {
        self.maintenance.lock().get(agent).copied()
    }

    pub(crate) fn note_maintenance(&self, planned: HashMap<AgentId, Unavailability>) {
        *self.maintenance.lock() = planned;
    }

    pub(crate) fn note_decision(&self, decision: &Decision) {
        self.note(decision, None);
    }

    /// `actor` is the name of the token that it was given with.
    pub(crate) fn note_order(&self, decision: &Decision, actor: &str) {
        self.note(decision, Some(actor));
    }

    fn note(&self, decision: &Decision, actor: Option<&str>) {
        let labels = [("reason", decision.reason.as_str()), ("mode", decision.mode.as_str())];
        self.metrics.interventions.get_or_create(&labels).inc();
        self.decision_log.write(decision, actor);
    }

    /// Logs a change to the whole gate.
    pub(crate) fn note_change(&self, reason: Reason, action: &str) {
        self.note_decision(&Decision::for_gate(reason, action.into()));
    }

    /// Takes the commands of executors out of a snapshot that was asked for at the time `asked`.
    pub(crate) fn note_snapshot(&self, snapshot: &mut Snapshot, asked: f64) {
        self.task_commands.sync(snapshot, asked);
        self.recorded_agents.lock().update(snapshot, &self.recorder);
        let fresh = Arc::new(self.directory().updated_by(snapshot, asked));
        let _freed_after_the_lock = std::mem::replace(&mut *self.directory.lock(), fresh);
    }

    /// Returns whether the record is an observer's.
    pub(crate) fn restore(&self, framework: &FrameworkId, record: &StateRecord) -> bool {
        match record {
            StateRecord::Entry(_, Some(entry)) => self.decision_log.restore(entry),
            StateRecord::Command(process, Some(launched)) => {
                self.task_commands.restore(framework, process, launched)
            }
            _ => return false,
        }
        true
    }

    /// Hands what is new to the store.
    pub(crate) async fn save(&self) {
        self.decision_log.save(&self.store);
        if self.task_commands.has_unsaved() {
            let task_commands = self.task_commands.clone();
            _ = spawn_blocking(move || task_commands.save()).await;
        }
    }
}
