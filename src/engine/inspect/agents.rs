//! What is on one agent.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::engine::packing::stranding::Needs;
use crate::engine::state::State;
use crate::engine::tuning::STRIDE;
use crate::model::{AgentId, FrameworkId, Host, Name, Process, Quantities, Resource, Scalar};
use crate::policy::GroupPath;

#[derive(Default)]
pub(crate) struct AgentStatus {
    pub used: BTreeMap<FrameworkId, Quantities>,
    /// The framework that room is being gathered or made for there, and how much.
    pub earmark: Option<(FrameworkId, Quantities)>,
    pub kept_free: Vec<(GroupPath, Quantities)>,
    pub stranded: Quantities,
    pub empty_for: Option<Duration>,
    /// Whether the master offers it only to frameworks with GPU_RESOURCES, and with REGION_AWARE.
    pub is_kept_for_gpus: bool,
    pub is_remote: bool,
}

/// A task or an executor.
pub(crate) struct Resident {
    pub framework: FrameworkId,
    pub process: Process,
    pub amounts: Quantities,
    /// In seconds since 1970.
    pub started: f64,
}

/// What is stranded and which agents are empty. It is taken in steps, so that calls wait little.
#[derive(Default)]
pub(crate) struct Spare {
    pub stranded: Quantities,
    pub empty: Vec<EmptyAgent>,
    done: usize,
}

pub(crate) struct EmptyAgent {
    pub id: AgentId,
    pub host: Host,
    pub empty_for: Duration,
}

impl Spare {
    /// Returns whether there are more agents.
    pub(super) fn step(&mut self, state: &State, needs: &Needs) -> bool {
        let count = state.agents().size().saturating_sub(self.done).min(8 * STRIDE);
        for (id, agent) in state.agents().window(self.done, count) {
            self.stranded += &needs.stranded_on(agent);
            if let Some(since) = agent.empty_since() {
                self.empty.push(EmptyAgent {
                    id: id.clone(),
                    host: agent.host.clone(),
                    empty_for: state.now() - since,
                });
            }
        }
        self.done += count;
        count > 0
    }
}

pub(super) fn status(state: &State, id: &AgentId, needs: &Needs) -> AgentStatus {
    let Some(agent) = state.agents().get(id) else { return AgentStatus::default() };
    let mut used = BTreeMap::<FrameworkId, Quantities>::new();
    for occupant in agent.occupants().values() {
        let Some(owner) = state.get(occupant.owner) else { continue };
        let holdings = || owner.ledger.holdings(id).map(|held| held.usage()).unwrap_or_default();
        let is_task = matches!(occupant.process, Process::Task(_));
        used.entry(owner.id.clone())
            .or_insert_with(holdings)
            .add_to(&Name::Tasks, Scalar::ONE * is_task.into());
    }
    let hold = agent.holds.for_launch().or(agent.holds.for_large_task());
    let earmark = hold.and_then(|(owner, amounts)| Some((state.get(owner)?.id.clone(), amounts.clone())));
    let kept_free = agent.holds.for_groups().map(|(group, amounts)| (group.clone(), amounts.clone()));
    AgentStatus {
        used,
        earmark,
        kept_free: kept_free.collect(),
        stranded: needs.stranded_on(agent),
        empty_for: agent.empty_since().map(|since| state.now() - since),
        is_kept_for_gpus: agent.kind().has_gpus && state.flags().filter_gpu_resources,
        is_remote: agent.kind().is_remote,
    }
}

/// The oldest first.
pub(super) fn residents(state: &State, id: &AgentId) -> Vec<Resident> {
    let occupants = state.agents().get(id).into_iter().flat_map(|agent| agent.occupants());
    let residents = occupants.filter_map(|(tick, occupant)| {
        let owner = state.get(occupant.owner)?;
        let charge = owner.ledger.charge(&occupant.process, *tick)?;
        let launched = state.time() - (state.now() - occupant.since).as_secs_f64();
        Some(Resident {
            framework: owner.id.clone(),
            process: occupant.process.clone(),
            amounts: Resource::sum(charge.resources.iter()),
            started: charge.running_since.unwrap_or(launched),
        })
    });
    residents.collect()
}
