//! A master and its agents, with no I/O. It knows plain scalar resources and command tasks.

mod allocator;
mod quotas;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::job::{reserved, run_time};
use super::spent::Spent;
use crate::model::{
    AgentCondition, AgentId, AgentProfile, AgentState, AllocatorFlags, FrameworkId, FrameworkInfo,
    FrameworkState, Host, IndexMap, Offer, OfferId, OfferResponse, Ports, Progress, Quantities, Quota,
    Registration, Request, Resource, Role, Snapshot, Supply, Task, TaskId, TaskState, TaskUpdate,
};

pub(super) use allocator::Sparing;

/// The rest of what an offer costs is for sending it, and for taking it back.
const ALLOCATORS_PART: f64 = 0.4;

pub(super) enum Notice {
    Offers(Vec<Offer>),
    Update(TaskUpdate),
    Removed,
}

pub(super) struct Agent {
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
    pub(super) fn is_open_to(&self, role: &Role) -> bool {
        !self.is_off_whitelist && self.reserved_for.as_ref().is_none_or(|own| own == role)
    }

    pub(super) fn resources(&self, amounts: &Quantities) -> Vec<Resource> {
        reserved(amounts, self.reserved_for.as_ref())
    }
}

#[derive(Default)]
pub(super) struct Framework {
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
    /// How many offers it gets in a run of a [sparing](Sparing) allocator, and how many it could use at most.
    pub appetite: usize,
    pub most_offers: usize,
    /// When it last declined with no appetite left.
    pub sated_at: Option<Instant>,
    removal: Option<Instant>,
}

pub(super) struct Offered {
    pub agent: AgentId,
    pub role: Role,
    pub amounts: Quantities,
}

pub(crate) struct Cluster {
    pub(super) now: Instant,
    pub(super) agents: BTreeMap<AgentId, Agent>,
    pub(super) frameworks: IndexMap<FrameworkId, Framework>,
    pub(super) random: fastrand::Rng,
    pub(super) notices: Vec<(FrameworkId, Notice)>,
    pub(super) last_id: u64,
    /// What each allocation takes on top of its cost, for a master that is overloaded.
    pub(super) allocation_time: Duration,
    pub(super) spent: Spent,
    pub(super) total: Quantities,
    pub(super) sparing: Option<Sparing>,
    pub(super) flags: AllocatorFlags,
    /// Those of roles. Any other weighs 1.
    pub(super) weights: BTreeMap<Role, f64>,
    pub(super) quotas: Vec<Quota>,
    /// The frameworks with a role that is not suppressed, so that a run need not look at the others.
    listening: BTreeSet<FrameworkId>,
    next_allocation: Instant,
    is_allocation_due: bool,
    /// The allocation in progress: when it is done, and its offers.
    allocating: Option<(Instant, BTreeMap<FrameworkId, Vec<Offer>>)>,
    removals: BTreeSet<(Instant, FrameworkId)>,
    pub(super) endings: BTreeSet<(Instant, FrameworkId, TaskId)>,
}

impl Cluster {
    pub(super) fn new(agents: &[Quantities], seed: u64, now: Instant) -> Self {
        let mut cluster = Self {
            now,
            agents: BTreeMap::new(),
            total: Quantities::default(),
            sparing: None,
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

    pub(super) fn add_agent(&mut self, id: AgentId, host: Host, total: Quantities) {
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

    pub(super) fn retire_agent(&mut self, id: &AgentId) {
        if let Some(agent) = self.agents.get_mut(id) {
            agent.is_retired = true;
            self.total -= &agent.total;
        }
        self.note_room(id);
    }

    /// Starts a task with no offer. Returns whether there was room for it on the agent.
    pub(super) fn place(&mut self, id: &FrameworkId, task: &Task) -> bool {
        let (amounts, Some(agent)) = (Resource::sum(&task.resources), self.agents.get_mut(&task.agent))
        else {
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

    pub(super) fn advance(&mut self, now: Instant) {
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
            self.notices.extend((!offers.is_empty()).then_some((id, Notice::Offers(offers))));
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

    pub(super) fn next_deadline(&self) -> Instant {
        let next = if self.is_allocation_due { self.now } else { self.next_allocation };
        let allocator = self.allocating.as_ref().map_or(next, |(done, _)| *done);
        self.endings.first().map_or(allocator, |(at, ..)| allocator.min(*at))
    }

    pub(super) fn subscribe(&mut self, registration: Registration) -> FrameworkId {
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

    pub(super) fn disconnect(&mut self, id: &FrameworkId) {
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

    pub(super) fn call(&mut self, id: &FrameworkId, request: Request) {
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
                framework.sated_at = None;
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

    pub(super) fn kill(&mut self, id: &FrameworkId, task: &TaskId) {
        let ends = self.frameworks.get(id).map(|framework| self.now + framework.kill_time);
        self.endings.extend(ends.map(|at| (at, id.clone(), task.clone())));
    }

    /// The agent's machine is switched off, and its tasks end with it.
    #[cfg(test)]
    pub(super) fn lose_agent(&mut self, id: &AgentId) {
        self.retire_agent(id);
        for (owner, framework) in &self.frameworks {
            let there = framework.tasks.iter().filter(|(_, (agent, _))| agent == id);
            self.endings.extend(there.map(|(task, _)| (self.now, owner.clone(), task.clone())));
        }
    }

    /// What no task uses on each agent that is in service, though it may be on offer.
    #[cfg(test)]
    pub(super) fn unused(&self) -> BTreeMap<&AgentId, Quantities> {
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
    pub(super) fn tasks_on(&self, id: &AgentId) -> Vec<(&FrameworkInfo, &Quantities)> {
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
        framework.sated_at = None;
        self.agents.entry(agent.clone()).and_modify(|agent| agent.tasks -= 1);
        self.recover(id, &agent, &amounts);
        self.report(id, task, &agent, Progress::Ended);
    }

    pub(super) fn remove(&mut self, id: &FrameworkId) {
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

    pub(super) fn snapshot(&self, is_survey: bool) -> Snapshot {
        let (recovering, present): (Vec<_>, Vec<_>) = self
            .agents
            .iter()
            .filter(|(_, agent)| !agent.is_retired || agent.tasks > 0)
            .partition(|(_, agent)| agent.is_recovering);
        let agents = present.into_iter().map(|(id, agent)| {
            (
                id.clone(),
                AgentState {
                    address: None,
                    host: agent.host.clone(),
                    profile: AgentProfile {
                        stock: Supply::of(&agent.resources(&agent.total)),
                        ..AgentProfile::default()
                    }
                    .into(),
                    resources: agent.resources(&agent.total).into(),
                    condition: if agent.is_retired {
                        AgentCondition::Deactivated
                    } else {
                        AgentCondition::Active
                    },
                    unavailability: None,
                    is_busy: agent.tasks > 0,
                },
            )
        });
        let frameworks = self.frameworks.iter().map(|(id, framework)| {
            let known = framework.tasks.iter().filter(|(_, (agent, _))| !self.agents[agent].is_recovering);
            let allocated = known.clone().fold(Quantities::default(), |sum, (_, (_, amounts))| sum + amounts);
            let tasks = known.filter(|_| !is_survey).map(|(id, (agent, amounts))| TaskState {
                id: id.clone(),
                agent: agent.clone(),
                role: framework.info.roles.first().cloned().unwrap_or_default(),
                executor: None,
                resources: self.agents[agent].resources(amounts).into(),
                ports: Ports::default(),
                started: None,
            });
            let (info, connected) = (framework.info.clone(), framework.is_connected);
            (
                id.clone(),
                FrameworkState {
                    info,
                    connected,
                    allocated,
                    tasks: tasks.collect(),
                    ..FrameworkState::default()
                },
            )
        });
        let recovering = recovering.into_iter().map(|(id, _)| id.clone()).collect();
        Snapshot {
            is_survey,
            frameworks: frameworks.collect(),
            agents: agents.collect(),
            recovering,
            quotas: self.quotas.clone(),
            flags: self.flags.clone(),
            ..Snapshot::default()
        }
    }

    fn answer(&mut self, id: &FrameworkId, answer: &OfferResponse) {
        let Some(framework) = self.frameworks.get_mut(id) else { return };
        let mut offers: Vec<Offered> =
            answer.offers.iter().filter_map(|offer| framework.offers.remove(offer)).collect();
        let is_valid =
            offers.len() == answer.offers.len() && offers.iter().all(|offer| offer.agent == offers[0].agent);
        let is_accept = !answer.operations.is_empty();
        framework.note_answer(is_accept, offers.len(), self.now);
        while is_accept && is_valid && offers.len() > 1 {
            let merged = offers.remove(1);
            offers[0].amounts += &merged.amounts;
        }
        for task in answer.operations.iter().flat_map(|operation| operation.action.tasks()) {
            let is_launched =
                offers.first_mut().is_some_and(|offer| is_valid && self.launch(id, task, offer));
            self.report(
                id,
                &task.id,
                &task.agent,
                if is_launched { Progress::Live } else { Progress::Rejected },
            );
        }
        for Offered { agent, role, amounts } in offers {
            self.recover(id, &agent, &amounts);
            if let Some(framework) =
                self.frameworks.get_mut(id).filter(|_| !answer.refuse.is_zero() && (is_valid || !is_accept))
            {
                let filters = framework.filters.entry((agent, role)).or_default();
                filters.retain(|(_, until)| self.now < *until);
                filters.push((amounts, self.now + answer.refuse.max(self.flags.allocation_interval)));
            }
        }
    }

    fn launch(&mut self, id: &FrameworkId, task: &Task, offer: &mut Offered) -> bool {
        let amounts = Resource::sum(&task.resources);
        let Some(framework) = self.frameworks.get_mut(id) else { return false };
        if !offer.amounts.contains(&amounts) || framework.tasks.contains_key(&task.id) {
            return false;
        }
        self.spent.tasks += 1;
        offer.amounts -= &amounts;
        framework.used += &amounts;
        self.agents.entry(offer.agent.clone()).and_modify(|agent| agent.tasks += 1);
        framework.tasks.insert(task.id.clone(), (offer.agent.clone(), amounts));
        self.endings.extend(run_time(&task.id).map(|time| (self.now + time, id.clone(), task.id.clone())));
        true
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
