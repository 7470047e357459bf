//! One framework's usage: its tasks, executors, launches in flight and reservations.
//!
//! Where the streams leave doubt, the ledger keeps the charge and asks for a snapshot.

mod audit;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::by_role::ByRole;
use super::holdings::Holdings;
use super::recent::push_recent;
use crate::engine::ids::Tick;
use crate::model::{
    AgentId, ExecutorId, Name, Ports, Process, Progress, Quantities, Resource, Role, Scalar, StateRecord,
    Supply, TaskId, TaskUpdate,
};

/// Of the launches of one executor id. The master takes only one shape, so more are a flood.
const MOST_COMPARED_LAUNCHES: usize = 8;

/// One launch of a process. An id can be launched again while the first launch lives.
#[derive(Clone, Debug)]
pub(crate) struct Charge {
    pub agent: AgentId,
    /// That of the offer that it was launched on.
    pub role: Role,
    pub resources: Arc<[Resource]>,
    pub ports: Ports,
    pub executor: Option<ExecutorId>,
    /// For an executor, whether its tasks die together.
    pub runs_groups: bool,
    pub state: ChargeState,
    pub started: Tick,
    /// In seconds since 1970, if it began before the gate knew of it.
    pub running_since: Option<f64>,
    /// From when the master knows of it, so that a later snapshot must list it.
    pub settled: Option<Tick>,
}

impl Charge {
    /// For a launch that the master is sure to turn down.
    pub(crate) fn invalid(started: Tick) -> Self {
        Self { state: ChargeState::Invalid, ..Self::launching(AgentId::default(), Arc::default(), started) }
    }

    pub(crate) fn launching(agent: AgentId, resources: Arc<[Resource]>, started: Tick) -> Self {
        Self {
            agent,
            role: Role::default(),
            resources,
            ports: Ports::default(),
            executor: None,
            runs_groups: false,
            state: ChargeState::Launching,
            started,
            running_since: None,
            settled: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChargeState {
    /// The master is sure to turn it down. It costs nothing, and stands in for its own rejection.
    Invalid,
    Launching,
    Running,
    /// A snapshot says that it has ended, and the stream has until the next one to say so too.
    Ending,
}

/// Resources that were taken or given up on an agent.
pub(crate) struct Change {
    pub agent: AgentId,
    pub role: Role,
    pub process: Process,
    pub started: Tick,
    pub running_since: Option<f64>,
    pub supply: Supply,
    pub is_release: bool,
}

/// Whether the ledger needs checking against the master.
#[derive(PartialEq)]
#[must_use]
pub(crate) enum Certainty {
    Sure,
    InDoubt,
}

#[derive(Default)]
pub(crate) struct Ledger {
    charges: BTreeMap<Process, SmallVec<[Charge; 1]>>,
    holdings: BTreeMap<AgentId, Holdings>,
    /// The agents on which it owns a reservation or a volume.
    owning: BTreeSet<AgentId>,
    usage: Quantities,
    by_role: ByRole,
    last_launched: Arc<[Resource]>,
    changes: Vec<Change>,
    records: Vec<StateRecord>,
    /// Hashes of the uuids of terminal updates, which agents send again until they are acknowledged.
    ended: VecDeque<u64>,
    lost: VecDeque<(TaskId, Charge)>,
    /// What was released while a snapshot was on its way, which may still list it.
    released: Option<Released>,
}

#[derive(Default)]
struct Released {
    processes: BTreeSet<Process>,
    amounts: Quantities,
}

impl Ledger {
    pub(crate) fn usage(&self) -> &Quantities {
        &self.usage
    }

    pub(crate) fn by_role(&self) -> &ByRole {
        &self.by_role
    }

    pub(crate) fn holdings(&self, agent: &AgentId) -> Option<&Holdings> {
        self.holdings.get(agent)
    }

    /// On the agent, or with none named, anywhere.
    pub(crate) fn has_executor(&self, agent: Option<&AgentId>) -> bool {
        let first = Process::Executor(agent.cloned().unwrap_or_default(), ExecutorId::default());
        let next = self.charges.range(first..).next();
        matches!(next, Some((Process::Executor(on, _), _)) if agent.is_none_or(|agent| agent == on))
    }

    pub(crate) fn executors_on<'a>(&'a self, agent: &'a AgentId) -> impl Iterator<Item = &'a ExecutorId> {
        let from_first = self.charges.range(Process::Executor(agent.clone(), ExecutorId::default())..);
        from_first.map_while(move |(process, _)| match process {
            Process::Executor(on, id) if on == agent => Some(id),
            _ => None,
        })
    }

    pub(crate) fn has_reservations(&self) -> bool {
        !self.owning.is_empty()
    }

    pub(crate) fn agents_with_reservations(&self) -> Vec<AgentId> {
        self.owning.iter().cloned().collect()
    }

    pub(crate) fn charges(&self) -> impl Iterator<Item = (&Process, &Charge)> {
        self.charges.iter().flat_map(|(process, charges)| charges.iter().map(move |charge| (process, charge)))
    }

    pub(crate) fn charge(&self, process: &Process, started: Tick) -> Option<&Charge> {
        self.charges.get(process)?.iter().find(|charge| charge.started == started)
    }

    /// Whether `process` is already paid for with just these resources.
    pub(crate) fn covers(&self, process: &Process, resources: &[Resource]) -> bool {
        let mut latest = self.charges.get(process).into_iter().flatten().rev().take(MOST_COMPARED_LAUNCHES);
        latest.any(|charge| is_alike(&charge.resources, resources))
    }

    /// One copy does for a run of tasks of the same shape.
    pub(crate) fn intern(&mut self, resources: Vec<Resource>) -> Arc<[Resource]> {
        if *self.last_launched != *resources {
            self.last_launched = resources.into();
        }
        self.last_launched.clone()
    }

    pub(super) fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    pub(crate) fn add(&mut self, process: Process, charge: Charge) {
        if !charge.resources.is_empty() {
            let holdings = self.holdings.entry(charge.agent.clone()).or_default();
            let mut part = holdings.part_for(charge.resources.iter());
            self.usage -= &part.usage();
            part.reserved_usage().for_each(|(role, usage)| self.by_role.subtract(&role, &usage));
            part.occupy(charge.resources.iter());
            self.usage += &part.usage();
            part.reserved_usage().for_each(|(role, usage)| self.by_role.add(&role, &usage));
            holdings.occupy(charge.resources.iter());
        }
        self.usage.add_to(&Name::Tasks, tasks_in(&process, &charge));
        self.by_role.add(&charge.role, &plain_usage(&process, &charge));
        self.note(&process, &charge, false);
        self.charges.entry(process).or_default().push(charge);
    }

    /// Changes which reservations and volumes the framework owns on an agent.
    pub(crate) fn alter_reservations(&mut self, agent: &AgentId, change: impl FnOnce(&mut Holdings)) {
        let owned = |ledger: &Self| ledger.holdings(agent).map(Holdings::owned).unwrap_or_default();
        let before = owned(self);
        self.alter(agent, change);
        let after = owned(self);
        if after != before {
            if after.is_empty() {
                self.owning.remove(agent);
            } else {
                self.owning.insert(agent.clone());
            }
            self.records.pop_if(|last| matches!(last, StateRecord::Reservations(on, _) if on == agent));
            self.records.push(StateRecord::Reservations(agent.clone(), after));
        }
    }

    pub(super) fn take_records(&mut self) -> Vec<StateRecord> {
        std::mem::take(&mut self.records)
    }

    fn alter(&mut self, agent: &AgentId, change: impl FnOnce(&mut Holdings)) {
        let holdings = self.holdings.entry(agent.clone()).or_default();
        self.usage -= &holdings.usage();
        holdings.reserved_usage().for_each(|(role, usage)| self.by_role.subtract(&role, &usage));
        change(holdings);
        self.usage += &holdings.usage();
        holdings.reserved_usage().for_each(|(role, usage)| self.by_role.add(&role, &usage));
        if holdings.is_empty() {
            self.holdings.remove(agent);
        }
    }

    pub(crate) fn settle(&mut self, process: &Process, at: Tick) {
        for charge in self.charges.get_mut(process).into_iter().flatten() {
            charge.settled.get_or_insert(at);
        }
    }

    /// Undoes the charges of a call that the master refused.
    pub(crate) fn roll_back(&mut self, process: &Process) {
        let last_unsettled =
            |charges: &SmallVec<[Charge; 1]>| charges.iter().rposition(|c| c.settled.is_none());
        while let Some(index) = self.charges.get(process).and_then(last_unsettled) {
            self.release_at(process, index);
        }
    }

    pub(crate) fn update(&mut self, update: &TaskUpdate, now: Tick) -> Certainty {
        let process = Process::Task(update.task.clone());
        let is_it = |charge: &Charge| {
            charge.state != ChargeState::Invalid
                && update.agent.as_ref().is_none_or(|agent| *agent == charge.agent)
        };
        match update.progress {
            Progress::Live => {
                if let Some(charge) = self.charges.get_mut(&process).into_iter().flatten().find(|c| is_it(c))
                {
                    if charge.state == ChargeState::Launching {
                        charge.state = ChargeState::Running;
                    }
                    return Certainty::Sure;
                }
                let returned =
                    self.lost.iter().position(|(task, charge)| *task == update.task && is_it(charge));
                if let Some((_, charge)) = returned.and_then(|index| self.lost.remove(index)) {
                    self.add(process, Charge { settled: Some(now), ..charge });
                }
                Certainty::InDoubt
            }
            Progress::Ended => {
                let hash = update
                    .uuid
                    .as_ref()
                    .map(|uuid| BuildHasherDefault::<DefaultHasher>::new().hash_one(uuid));
                if let Some(hash) = hash.filter(|hash| !self.ended.contains(hash)) {
                    push_recent(&mut self.ended, hash);
                    self.release(&process, is_it);
                }
                Certainty::Sure
            }
            Progress::Lost => {
                if let Some(charge) = self.release(&process, is_it) {
                    push_recent(&mut self.lost, (update.task.clone(), charge));
                }
                Certainty::Sure
            }
            Progress::Rejected => self.reject(&process),
            Progress::Doubtful if self.charges.contains_key(&process) => Certainty::InDoubt,
            Progress::Doubtful => Certainty::Sure,
        }
    }

    fn reject(&mut self, process: &Process) -> Certainty {
        if self.release(process, |charge| charge.state == ChargeState::Invalid).is_some() {
            return Certainty::Sure;
        }
        let is_launching = |charge: &Charge| charge.state == ChargeState::Launching;
        let launches = self.charges.get(process).into_iter().flatten().filter(|c| is_launching(c)).count();
        // Of two launches it could be either, and an executor may or may not have started.
        match self.release(process, |charge| launches == 1 && is_launching(charge)) {
            Some(Charge { executor: None, .. }) => Certainty::Sure,
            _ => Certainty::InDoubt,
        }
    }

    pub(crate) fn executor_exited(&mut self, agent: &AgentId, executor: &ExecutorId) -> Certainty {
        // A launch that crossed the news of the exit has started the executor again.
        if self.is_awaited(agent, executor) {
            return Certainty::InDoubt;
        }
        self.release(&Process::Executor(agent.clone(), executor.clone()), |_| true);
        Certainty::Sure
    }

    fn is_awaited(&self, agent: &AgentId, executor: &ExecutorId) -> bool {
        self.charges().any(|(_, charge)| {
            charge.state == ChargeState::Launching
                && charge.agent == *agent
                && charge.executor.as_ref() == Some(executor)
        })
    }

    /// Releases everything that `is_gone` picks.
    pub(crate) fn release_all(&mut self, is_gone: impl Fn(&Process, &Charge) -> bool) {
        let gone = self.charges().filter(|(process, charge)| is_gone(process, charge));
        for process in gone.map(|(process, _)| process.clone()).collect::<Vec<_>>() {
            self.release(&process, |charge| is_gone(&process, charge));
        }
    }

    /// Releases the oldest charge of `process` that `is_it` picks.
    fn release(&mut self, process: &Process, is_it: impl Fn(&Charge) -> bool) -> Option<Charge> {
        self.release_at(process, self.charges.get(process)?.iter().position(is_it)?)
    }

    fn release_at(&mut self, process: &Process, index: usize) -> Option<Charge> {
        let charges = self.charges.get_mut(process)?;
        let charge = charges.remove(index);
        if charges.is_empty() {
            self.charges.remove(process);
        }
        if charge.state != ChargeState::Invalid
            && let Some(released) = &mut self.released
        {
            released.processes.insert(process.clone());
            released.amounts += &Resource::sum(charge.resources.iter());
        }
        self.alter(&charge.agent, |holdings| holdings.vacate(&charge.resources));
        self.usage.take(&Name::Tasks, tasks_in(process, &charge));
        self.by_role.subtract(&charge.role, &plain_usage(process, &charge));
        self.note(process, &charge, true);
        Some(charge)
    }

    fn note(&mut self, process: &Process, charge: &Charge, is_release: bool) {
        if charge.state != ChargeState::Invalid {
            self.changes.push(Change {
                agent: charge.agent.clone(),
                role: charge.role.clone(),
                process: process.clone(),
                started: charge.started,
                running_since: charge.running_since,
                supply: Supply::of(charge.resources.iter()),
                is_release,
            });
        }
    }
}

/// Whether two lists cost the same in any holdings, however their entries are ordered or split.
fn is_alike(one: &[Resource], other: &[Resource]) -> bool {
    let held = |resources: &[Resource]| {
        let mut holdings = Holdings::default();
        holdings.occupy(resources.iter().filter(|resource| !resource.amount.is_zero()));
        holdings
    };
    one == other || held(one) == held(other)
}

/// What it adds to the usage outside of reservations and volumes.
fn plain_usage(process: &Process, charge: &Charge) -> Quantities {
    let mut usage = Resource::sum(charge.resources.iter().filter(|resource| resource.is_plain()));
    usage.add_to(&Name::Tasks, tasks_in(process, charge));
    usage
}

fn tasks_in(process: &Process, charge: &Charge) -> Scalar {
    Scalar::ONE * u64::from(matches!(process, Process::Task(_)) && charge.state != ChargeState::Invalid)
}
