//! Validates an ACCEPT as the master would: operations in order, against the offers as they were shown.

use super::in_flight::Validated;
use crate::engine::ids::Tick;
use crate::engine::state::{Charge, Holdings, Ledger};
use crate::model::{
    Action, AgentId, Cut, Executor, Failure, Name, Operation, Process, Quantities, Resource, Role, Scalar,
    Task,
};

/// What an ACCEPT may add to a framework's usage.
pub(super) struct Allowance {
    /// `None` if the offers were shown whole, since the master then checks for itself.
    pub resources: Option<Quantities>,
    pub tasks: Option<u64>,
    /// The framework's own reservations and volumes in the offers, as far as it may give them up and reuse them.
    pub own: Quantities,
    /// Whether operations that the gate cannot account for must be kept out.
    pub is_strict: bool,
}

pub(super) struct Validator<'a, L> {
    pub ledger: &'a mut Ledger,
    pub agent: &'a AgentId,
    pub role: &'a Role,
    pub offered: Vec<&'a Resource>,
    pub allowance: Allowance,
    /// Names the limit on a resource.
    pub limit: L,
    pub last_tick: &'a mut Tick,
    pub validated: Validated,
}

impl<L: Fn(&Name) -> String> Validator<'_, L> {
    /// Charges the ledger for what passes.
    pub(super) fn run(mut self, operations: &[Operation]) -> Validated {
        for (index, operation) in operations.iter().enumerate() {
            let whole = Cut { operation: index, task: None };
            match &operation.action {
                Action::Launch(tasks) => {
                    for (position, task) in tasks.iter().enumerate() {
                        let tasks = std::slice::from_ref(task);
                        let one = Cut { task: Some(position), ..whole };
                        if task.is_withdrawn {
                            self.validated.cuts.push(one);
                        } else if let Err(message) = self.launch(task.executor.as_ref(), tasks) {
                            self.cut(one, tasks, Failure::TaskInvalid, message);
                        }
                    }
                }
                Action::LaunchGroup(_, tasks) if tasks.iter().any(|task| task.is_withdrawn) => {
                    self.validated.cuts.push(whole);
                }
                Action::LaunchGroup(executor, tasks) => {
                    if let Err(message) = self.launch(Some(executor), tasks) {
                        self.cut(whole, tasks, Failure::GroupInvalid, message);
                    }
                }
                action => {
                    self.validated.converts = true;
                    if let Err(message) = self.convert(action) {
                        self.validated
                            .failed_operations
                            .extend(operation.id.clone().map(|id| (id, message.clone())));
                        self.cut(whole, &[], Failure::TaskInvalid, message);
                    }
                }
            }
        }
        self.validated
    }

    fn launch(&mut self, executor: Option<&Executor>, tasks: &[Task]) -> Result<(), String> {
        let count = tasks.len() as u64;
        if self.allowance.tasks.is_some_and(|left| left < count) {
            return Err(format!("offergate: no further task fits {}", (self.limit)(&Name::Tasks)));
        }
        let process = |executor: &Executor| Process::Executor(self.agent.clone(), executor.id.clone());
        let new_executor =
            executor.filter(|executor| !self.ledger.covers(&process(executor), &executor.resources));
        let runs_groups = new_executor.is_some_and(|executor| executor.runs_groups);
        let executor_charge =
            new_executor.map(|executor| (process(executor), &executor.resources, &executor.ports));
        let task_charges =
            tasks.iter().map(|task| (Process::Task(task.id.clone()), &task.resources, &task.ports));
        let charges = executor_charge.into_iter().chain(task_charges);
        let charges =
            charges.map(|(process, resources, ports)| Some((process, self.as_offered(resources)?, ports)));
        let Some(charges) = charges.collect::<Option<Vec<_>>>() else {
            for process in tasks.iter().map(|task| Process::Task(task.id.clone())) {
                self.ledger.add(process.clone(), Charge::invalid(self.last_tick.next()));
                self.validated.charged.push(process);
            }
            return Ok(());
        };

        let resources = || charges.iter().flat_map(|(_, resources, _)| resources);
        self.afford(resources(), |holdings| holdings.occupy(resources()))?;
        self.allowance.tasks = self.allowance.tasks.map(|left| left - count);
        self.validated.launched.push(Resource::shape_of(resources()));
        for (process, resources, ports) in charges {
            let is_task = matches!(process, Process::Task(_));
            let charge = Charge {
                role: self.role.clone(),
                ports: ports.clone(),
                executor: if is_task { executor.map(|executor| executor.id.clone()) } else { None },
                runs_groups: runs_groups && !is_task,
                ..Charge::launching(self.agent.clone(), self.ledger.intern(resources), self.last_tick.next())
            };
            self.ledger.add(process.clone(), charge);
            self.validated.charged.push(process);
        }
        Ok(())
    }

    /// `None` if they include a resource that the offers lack, which the master will refuse. A
    /// reservation or volume that is not there counts as plain, so that made-up names take no memory.
    fn as_offered(&self, resources: &[Resource]) -> Option<Vec<Resource>> {
        let present = resources.iter().filter(|resource| !resource.amount.is_zero());
        let known = present.map(|resource| {
            let offered = self.offered.iter().copied().chain(&self.validated.made);
            let mut namesakes = offered.filter(|other| other.name == resource.name).peekable();
            namesakes.peek()?;
            let is_there = resource.is_plain()
                || namesakes.any(|other| {
                    other.reservation == resource.reservation && other.volume == resource.volume
                });
            Some(if is_there {
                resource.clone()
            } else {
                Resource { reservation: None, volume: None, ..resource.clone() }
            })
        });
        known.collect()
    }

    fn convert(&mut self, action: &Action) -> Result<(), String> {
        let mut made: Vec<Resource> = match action {
            Action::Reserve(resources) => {
                let reserved = resources.iter().filter(|resource| resource.reservation.is_some());
                reserved.map(|resource| Resource { volume: None, ..resource.clone() }).collect()
            }
            Action::Create(volumes) => {
                volumes.iter().filter(|volume| volume.volume.is_some()).cloned().collect()
            }
            Action::Grow(volume) => vec![volume.clone()],
            Action::Unreserve(resources) | Action::Destroy(resources) => {
                // The charge stays until a snapshot shows it gone, so later operations get a credit.
                for resource in resources {
                    let held =
                        self.ledger.holdings(self.agent).map_or(Scalar::ZERO, |held| held.credit(resource));
                    let credit = self.allowance.own.take(&resource.name, held);
                    if let Some(left) = &mut self.allowance.resources {
                        left.add_to(&resource.name, credit);
                    }
                }
                Vec::new()
            }
            Action::Unknown if self.allowance.is_strict => {
                return Err(
                    "offergate: this operation is unknown, so it cannot be validated against limits".into()
                );
            }
            _ => Vec::new(),
        };
        made.retain(|resource| self.offered.iter().any(|offered| offered.name == resource.name));
        let own = |holdings: &mut Holdings| made.iter().for_each(|resource| holdings.own(resource));
        self.afford(&made, own)?;
        self.ledger.alter_reservations(self.agent, own);
        self.validated.made.extend(made);
        Ok(())
    }

    /// Takes what a `change` with these resources would add to the framework's usage out of the allowance.
    fn afford<'r>(
        &mut self,
        resources: impl IntoIterator<Item = &'r Resource>,
        change: impl FnOnce(&mut Holdings),
    ) -> Result<(), String> {
        let Some(left) = &mut self.allowance.resources else { return Ok(()) };
        let mut holdings =
            self.ledger.holdings(self.agent).map(|all| all.part_for(resources)).unwrap_or_default();
        let before = holdings.usage();
        change(&mut holdings);
        let added = holdings.usage() - &before;
        if let Some((name, amount)) = added.iter().find(|(name, amount)| *amount > left.get(name)) {
            let left = left.get(name);
            let limit = (self.limit)(name);
            return Err(format!(
                "offergate: {name}:{amount} is more than the {left} left of the offer, under {limit}"
            ));
        }
        *left -= &added;
        Ok(())
    }

    fn cut(&mut self, cut: Cut, tasks: &[Task], failure: Failure, message: String) {
        self.validated.cuts.push(cut);
        self.validated.failed_tasks.extend(tasks.iter().map(|task| task.failure(failure, &message)));
        self.validated.complaint.get_or_insert(message);
    }
}
