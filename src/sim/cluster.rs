//! A master and its agents, with no I/O. It knows plain scalar resources and command tasks.

mod allocator;
mod answers;
mod quotas;
mod snapshot;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::job::reserved;
use super::rationing::Rationing;
use super::spent::Spent;
use crate::model::{
    AgentId, AllocatorFlags, FrameworkId, FrameworkInfo, Host, IndexMap, Offer, OfferId, Progress,
    Quantities, Quota, Registration, Request, Resource, Role, Task, TaskId, TaskUpdate,
};

/// The rest of what an offer costs is for sending it, and for taking it back.
const ALLOCATORS_PART: f64 = 0.4;

pub(crate) enum Notice {
    Offers(Vec<Offer>),
    Update(TaskUpdate),
    Removed,
}

pub(crate) struct Agent {
    pub host: Host,
    pub total: Quantities,
    pub free: Quantities,
    /// The role that all of it is statically reserved for.
    pub reserved_for: Option<Role>,
    /// The master makes no offers from it, and nothing in a snapshot shows that.
    pub is_off_whitelist: bool,
    tasks: usize,
    /// Set while it has yet to find a new leader.
    pub is_recovering: bool,
    /// The master makes no more offers from it, and forgets it once its tasks have ended.
    pub is_retired: bool,
}

impl Agent {
    pub(crate) fn is_open_to(&self, role: &Role) -> bool {
        !self.is_off_whitelist && self.reserved_for.as_ref().is_none_or(|own| own == role)
    }

    pub(crate) fn resources(&self, amounts: &Quantities) -> Vec<Resource> {
        reserved(amounts, self.reserved_for.as_ref())
    }
}

#[derive(Default)]
pub(crate) struct Framework {
    pub info: FrameworkInfo,
    pub is_connected: bool,
    pub suppressed: BTreeSet<Role>,
    /// Refused amounts with their expiry.
    pub filters: BTreeMap<(AgentId, Role), Vec<(Quantities, Instant)>>,
    pub offers: BTreeMap<OfferId, Offered>,
    /// Tasks and offers together, as the allocator counts.
    pub allocated: Quantities,
    pub allocations: u64,
    tasks: BTreeMap<TaskId, (AgentId, Quantities)>,
    pub used: Quantities,
    /// How long its tasks take to end after a KILL.
    pub kill_time: Duration,
    removal: Option<Instant>,
}

pub(crate) struct Offered {
    pub agent: AgentId,
    pub role: Role,
    pub amounts: Quantities,
}

pub(crate) struct Cluster {
    pub(crate) now: Instant,
    pub(crate) agents: BTreeMap<AgentId, Agent>,
    pub(crate) frameworks: IndexMap<FrameworkId, Framework>,
    pub(crate) random: fastrand::Rng,
    pub(crate) notices: Vec<(FrameworkId, Notice)>,
    pub(crate) last_id: u64,
    /// What each allocation takes on top of its cost, for a master that is overloaded.
    pub(crate) allocation_time: Duration,
    pub(crate) spent: Spent,
    pub(crate) total: Quantities,
    pub(crate) rationing: Option<Box<dyn Rationing>>,
    pub(crate) flags: AllocatorFlags,
    /// Those of roles. Any other weighs 1.
    pub(crate) weights: BTreeMap<Role, f64>,
    pub(crate) quotas: Vec<Quota>,
    /// The frameworks with a role that is not suppressed, so that a run need not look at the others.
    listening: BTreeSet<FrameworkId>,
    next_allocation: Instant,
    is_allocation_due: bool,
    /// The allocation in progress: when it is done, and its offers.
    allocating: Option<(Instant, BTreeMap<FrameworkId, Vec<Offer>>)>,
    removals: BTreeSet<(Instant, FrameworkId)>,
    pub(crate) endings: BTreeSet<(Instant, FrameworkId, TaskId)>,
}

impl Cluster {
    pub(crate) fn new(agents: &[Quantities], seed: u64, now: Instant) -> Self {
        let mut cluster = Self {
            now,
            agents: BTreeMap::new(),
            total: Quantities::default(),
            rationing: None,
            flags: AllocatorFlags::default(),
            weights: BTreeMap::new(),
            quotas: Vec::new(),
            frameworks: IndexMap::default(),
            random: fastrand::Rng::with_seed(seed),
            notices: Vec::new(),
            last_id: 0,
            allocation_time: Duration::ZERO,
            spent: Spent::default(),
            listening: BTreeSet::new(),
            is_allocation_due: false,
            next_allocation: now + AllocatorFlags::default().allocation_interval,
            allocating: None,
            removals: BTreeSet::new(),
            endings: BTreeSet::new(),
        };
        for (index, total) in agents.iter().enumerate() {
            let host = Host::named(format!("agent{index}").as_bytes(), &mut Vec::new());
            cluster.add_agent(host.raw_name().into(), host, total.clone());
        }
        cluster
    }

    pub(crate) fn add_agent(&mut self, id: AgentId, host: Host, total: Quantities) {
        self.total += &total;
        let agent = Agent {
            host,
            free: total.clone(),
            total,
            reserved_for: None,
            is_off_whitelist: false,
            tasks: 0,
            is_recovering: false,
            is_retired: false,
        };
        self.agents.insert(id.clone(), agent);
        self.note_room(&id);
    }

    pub(crate) fn retire_agent(&mut self, id: &AgentId) {
        if let Some(agent) = self.agents.get_mut(id) {
            agent.is_retired = true;
            self.total -= &agent.total;
        }
        self.note_room(id);
    }

    /// Starts a task with no offer. Returns whether there was room for it on the agent.
    pub(crate) fn place(&mut self, id: &FrameworkId, task: &Task) -> bool {
        let amounts = Resource::sum(&task.resources);
        let Some(agent) = self.agents.get_mut(&task.agent) else {
            return false;
        };
        if !agent.free.contains(&amounts) {
            return false;
        }
        agent.free -= &amounts;
        self.frameworks.entry(id.clone()).and_modify(|framework| framework.allocated += &amounts);
        self.note_room(&task.agent);
        self.launch(id, task, &mut Offered { agent: task.agent.clone(), role: Role::default(), amounts })
    }

    /// What the frameworks with this name hold in tasks, and in offers.
    pub(crate) fn holdings(&self, name: &str) -> (Quantities, Quantities) {
        let named = self.frameworks.values().filter(|framework| framework.info.name == name);
        named.fold(Default::default(), |(used, offered), framework| {
            (used + &framework.used, offered + &(framework.allocated.clone() - &framework.used))
        })
    }

    pub(crate) fn advance(&mut self, now: Instant) {
        self.now = now;
        while let Some((_, framework, task)) = self.endings.first().filter(|(at, ..)| *at <= now).cloned() {
            self.endings.pop_first();
            self.end_task(&framework, &task);
        }
        while let Some((at, id)) = self.removals.first().filter(|(at, _)| *at <= now).cloned() {
            self.removals.pop_first();
            if self.frameworks.get(&id).is_some_and(|framework| framework.removal == Some(at)) {
                self.remove(&id);
            }
        }
        for (id, mut offers) in
            self.allocating.take_if(|(done, _)| *done <= now).into_iter().flat_map(|(_, made)| made)
        {
            offers
                .retain(|offer| self.frameworks.get(&id).is_some_and(|to| to.offers.contains_key(&offer.id)));
            if !offers.is_empty() {
                self.notices.push((id, Notice::Offers(offers)));
            }
        }
        if (self.is_allocation_due || self.next_allocation <= now) && self.allocating.is_none() {
            let before = self.spent.time();
            let offers = self.allocate();
            let done = now + self.allocation_time + (self.spent.time() - before).mul_f64(ALLOCATORS_PART);
            if self.next_allocation <= now {
                self.next_allocation = done + self.flags.allocation_interval;
            }
            self.is_allocation_due = false;
            self.allocating = Some((done, offers));
        }
    }

    pub(crate) fn next_deadline(&self) -> Instant {
        let next = if self.is_allocation_due { self.now } else { self.next_allocation };
        let allocator = self.allocating.as_ref().map_or(next, |(done, _)| *done);
        self.endings.first().map_or(allocator, |(at, ..)| allocator.min(*at))
    }

    pub(crate) fn subscribe(&mut self, registration: Registration) -> FrameworkId {
        self.last_id += 1;
        let id = registration
            .info
            .id
            .clone()
            .unwrap_or_else(|| format!("framework-{}", self.last_id).as_str().into());
        self.disconnect(&id);
        let framework = self.frameworks.entry(id.clone()).or_default();
        framework.is_connected = true;
        framework.removal = None;
        self.call(&id, Request::Update(registration));
        self.is_allocation_due = true;
        id
    }

    pub(crate) fn disconnect(&mut self, id: &FrameworkId) {
        let Some(framework) = self.frameworks.get_mut(id) else { return };
        let timeout = Duration::try_from_secs_f64(framework.info.failover_timeout).unwrap_or_default();
        framework.is_connected = false;
        framework.removal = self.now.checked_add(timeout);
        self.removals.extend(framework.removal.map(|at| (at, id.clone())));
        framework.filters.clear();
        for Offered { agent, amounts, .. } in std::mem::take(&mut framework.offers).into_values() {
            self.recover(id, &agent, &amounts);
        }
    }

    pub(crate) fn call(&mut self, id: &FrameworkId, request: Request) {
        self.spent.calls += 1;
        let Some(framework) = self.frameworks.get_mut(id) else { return };
        let named = |roles: Vec<Role>| if roles.is_empty() { framework.info.roles.clone() } else { roles };
        match request {
            Request::Respond(answer) => return self.answer(id, &answer),
            Request::AnswerInverse(_) => {}
            Request::Teardown => return self.remove(id),
            Request::Suppress(roles) => framework.suppressed.extend(named(roles)),
            Request::Update(Registration { info, suppressed, .. }) => {
                framework.info = FrameworkInfo { id: Some(id.clone()), ..info };
                framework
                    .filters
                    .retain(|(_, role), _| !framework.suppressed.contains(role) || suppressed.contains(role));
                framework.suppressed = suppressed;
            }
            Request::Revive(roles) => {
                let roles = named(roles);
                framework.suppressed.retain(|role| !roles.contains(role));
                framework.filters.retain(|(_, role), _| !roles.contains(role));
                if let Some(rationing) = &mut self.rationing {
                    rationing.note_new_work(id);
                }
                self.spent.revives += 1;
                self.is_allocation_due = true;
            }
        }
        if framework.open_roles().next().is_some() {
            self.listening.insert(id.clone());
        } else {
            self.listening.remove(id);
        }
    }

    pub(crate) fn kill(&mut self, id: &FrameworkId, task: &TaskId) {
        let ends = self.frameworks.get(id).map(|framework| self.now + framework.kill_time);
        self.endings.extend(ends.map(|at| (at, id.clone(), task.clone())));
    }

    /// The agent's machine is switched off, and its tasks end with it.
    #[cfg(test)]
    pub(crate) fn lose_agent(&mut self, id: &AgentId) {
        self.retire_agent(id);
        for (owner, framework) in &self.frameworks {
            let there = framework.tasks.iter().filter(|(_, (agent, _))| agent == id);
            self.endings.extend(there.map(|(task, _)| (self.now, owner.clone(), task.clone())));
        }
    }

    /// What no task uses on each agent that is in service, though it may be on offer.
    #[cfg(test)]
    pub(crate) fn unused(&self) -> BTreeMap<&AgentId, Quantities> {
        let in_service = self.agents.iter().filter(|(_, agent)| !agent.is_retired);
        let mut unused = BTreeMap::from_iter(in_service.map(|(id, agent)| (id, agent.free.clone())));
        for offer in self.frameworks.values().flat_map(|framework| framework.offers.values()) {
            if let Some(room) = unused.get_mut(&offer.agent) {
                *room += &offer.amounts;
            }
        }
        unused
    }

    #[cfg(test)]
    pub(crate) fn tasks_on(&self, id: &AgentId) -> Vec<(&FrameworkInfo, &Quantities)> {
        let all = self
            .frameworks
            .values()
            .flat_map(|owner| owner.tasks.values().map(move |task| (&owner.info, task)));
        all.filter(|(_, (agent, _))| agent == id).map(|(owner, (_, amounts))| (owner, amounts)).collect()
    }

    fn end_task(&mut self, id: &FrameworkId, task: &TaskId) {
        let Some(framework) = self.frameworks.get_mut(id) else { return };
        let Some((agent, amounts)) = framework.tasks.remove(task) else { return };
        framework.used -= &amounts;
        if let Some(rationing) = &mut self.rationing {
            rationing.note_new_work(id);
        }
        self.agents.entry(agent.clone()).and_modify(|agent| agent.tasks -= 1);
        self.recover(id, &agent, &amounts);
        self.report(id, task, &agent, Progress::Ended);
    }

    pub(crate) fn remove(&mut self, id: &FrameworkId) {
        self.disconnect(id);
        self.listening.remove(id);
        for (agent, amounts) in
            self.frameworks.swap_remove(id).into_iter().flat_map(|gone| gone.tasks.into_values())
        {
            self.agents.entry(agent.clone()).and_modify(|agent| agent.tasks -= 1);
            self.recover(id, &agent, &amounts);
        }
        self.notices.push((id.clone(), Notice::Removed));
    }

    fn recover(&mut self, id: &FrameworkId, agent: &AgentId, amounts: &Quantities) {
        self.frameworks.entry(id.clone()).and_modify(|framework| framework.allocated -= amounts);
        self.agents.entry(agent.clone()).and_modify(|agent| agent.free += amounts);
        self.note_room(agent);
    }

    fn report(&mut self, id: &FrameworkId, task: &TaskId, agent: &AgentId, progress: Progress) {
        self.last_id += 1;
        let uuid = (progress != Progress::Rejected).then(|| format!("{:016}", self.last_id).into_bytes());
        let update =
            TaskUpdate { task: task.clone(), agent: Some(agent.clone()), progress, uuid, failure: None };
        self.notices.push((id.clone(), Notice::Update(update)));
    }
}
