//! Asks the master for the parts of one snapshot.

use std::collections::HashMap;

use hyper::StatusCode;

use super::absent_agents::Elected;
use super::reader::{Reader, Reading};
use crate::config::MasterAddress;
use crate::gate::engine_lock::EngineLock;
use crate::gate::observe::Observers;
use crate::model::{AllocatorFlags, FrameworkId, Quota, Snapshot, TaskRun};
use crate::net::master::{self, Master};
use crate::util::offload;
use crate::wire;
use crate::wire::snapshot::{self, MasterState, Query, departed};

#[derive(Debug, thiserror::Error)]
pub(super) enum PollError {
    #[error(transparent)]
    Master(#[from] master::Error),
    #[error("the gate has no thread to read its answer on")]
    NoReader,
    #[error("its answer is unreadable: {0}")]
    Unreadable(#[from] wire::Error),
}

pub(super) struct Fetch<'a> {
    pub master: &'a Master,
    pub leader: &'a MasterAddress,
    pub engine: &'a EngineLock,
    pub observers: &'a Observers,
}

impl Fetch<'_> {
    /// `None` for a survey whose parts may be from two terms of the master.
    pub(super) async fn snapshot(
        &self,
        reader: &Reader,
        with_tasks: bool,
        term: &mut Elected,
    ) -> Result<Option<Snapshot>, PollError> {
        // Agents first: once none is recovering, the frameworks are complete.
        let (label, queries): (_, &[Query]) = if with_tasks {
            ("tasks", &[Query::GetState])
        } else {
            ("survey", &[Query::GetAgents, Query::GetFrameworks])
        };
        self.observers.metrics.polls.get_or_create(&[("kind", label)]).inc();
        let Reading { pieces, elected, read } = reader.begin().await;
        for query in queries {
            self.master.operate_into(self.leader, snapshot::request(*query), pieces.clone()).await?;
        }
        drop(pieces);
        let MasterState { elected: elected_time, region, ignores_offer_constraints } =
            self.master_state().await?;
        if std::mem::replace(term, elected_time) != elected_time {
            self.master.forget_flags().await;
            if !with_tasks {
                return Ok(None);
            }
        }
        _ = elected.send(elected_time);
        let quotas = self.quotas().await;
        let flags =
            AllocatorFlags { ignores_offer_constraints, ..self.master.allocator_flags(self.leader).await };
        let mut snapshot =
            Snapshot { region, quotas, flags, ..read.await.map_err(|_| PollError::NoReader)?? };
        self.add_maintenance(&mut snapshot).await;
        for (id, gone) in &mut snapshot.completed {
            if self.engine.inspect(|engine| engine.wants_tasks_of(id, gone)) {
                // Without them its last use is estimated. A master that fails once is not asked again.
                let Some(runs) = self.runs(id).await else { break };
                gone.runs = runs;
            }
        }
        Ok(Some(snapshot))
    }

    async fn runs(&self, framework: &FrameworkId) -> Option<Vec<TaskRun>> {
        let answer = self.master.get(self.leader, departed::target(framework).parse().ok()?).await.ok()?;
        offload::in_proportion(answer.len(), move || departed::read(&answer).ok()).await
    }

    /// Without them a trial offer may fail, or room be meant for a role in vain, which the gate survives.
    async fn quotas(&self) -> Vec<Quota> {
        let answer = self.master.operate(self.leader, snapshot::request(Query::GetQuota)).await;
        answer.ok().and_then(|answer| snapshot::quotas(&answer).ok()).unwrap_or_default()
    }

    /// For trial offers, and for operators to see.
    async fn add_maintenance(&self, snapshot: &mut Snapshot) {
        let maintenance = self.maintenance().await;
        let mut planned = HashMap::new();
        if !maintenance.is_empty() {
            for (id, agent) in &mut snapshot.agents {
                agent.unavailability = maintenance.of(agent);
                planned.extend(agent.unavailability.map(|window| (id.clone(), window)));
            }
        }
        self.observers.note_maintenance(planned);
    }

    async fn maintenance(&self) -> snapshot::Maintenance {
        let answer = self.master.operate(self.leader, snapshot::request(Query::GetMaintenanceSchedule)).await;
        answer.ok().and_then(|answer| snapshot::Maintenance::read(&answer).ok()).unwrap_or_default()
    }

    pub(super) async fn master_state(&self) -> Result<MasterState, master::Error> {
        match self.master.operate(self.leader, snapshot::request(Query::GetMaster)).await {
            Ok(answer) => Ok(snapshot::master_state(&answer).unwrap_or_default()),
            // Usage is worth having even from a master that will not tell this.
            Err(master::Error::Status(status) | master::Error::Denied(status))
                if status != StatusCode::SERVICE_UNAVAILABLE =>
            {
                Ok(MasterState::default())
            }
            Err(error) => Err(error),
        }
    }
}
