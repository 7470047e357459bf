//! Reads the answer to GET_STATE, or those to GET_AGENTS and GET_FRAMEWORKS one after the other.
//! It goes piece by piece, and holds no more than one entry.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::sync::Arc;

use crate::model::{
    AgentCondition, AgentId, AgentProfile, AgentState, ExecutorState, FrameworkId, FrameworkState, Resource,
    Role, Snapshot, TaskId, TaskRun, TaskState,
};
use crate::util::text::bounded;
use crate::wire::event::is_live;
use crate::wire::message::Message;
use crate::wire::parts::{read_executor, read_framework, read_host};
use crate::wire::protobuf::{self, Header};
use crate::wire::schema::pb::drain_info::DrainState;
use crate::wire::schema::{
    Field, agent_entry, agent_info, agent_list, allocation, drain_info, executor_entry, executor_info,
    executor_list, framework_entry, framework_list, operator_response, resource, state, task, task_list,
    task_status, time_info,
};
use crate::wire::trial::read_profile;
use crate::wire::{Encoding, Error, Result};

/// A message of the answer that is entered, and not held whole.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    Response,
    State,
    Tasks,
    Executors,
    Frameworks,
    Agents,
}

#[derive(Clone, Copy)]
enum Treatment {
    Enter(Part),
    Read(fn(&mut Reader, Message<'_>) -> Result<()>),
}

/// All other fields are skipped.
const FIELDS: [(Part, Field, Treatment); 15] = [
    (Part::Response, operator_response::GET_AGENTS, Treatment::Enter(Part::Agents)),
    (Part::Response, operator_response::GET_FRAMEWORKS, Treatment::Enter(Part::Frameworks)),
    (Part::Response, operator_response::GET_STATE, Treatment::Enter(Part::State)),
    (Part::State, state::GET_TASKS, Treatment::Enter(Part::Tasks)),
    (Part::State, state::GET_EXECUTORS, Treatment::Enter(Part::Executors)),
    (Part::State, state::GET_FRAMEWORKS, Treatment::Enter(Part::Frameworks)),
    (Part::State, state::GET_AGENTS, Treatment::Enter(Part::Agents)),
    (Part::Tasks, task_list::TASKS, Treatment::Read(Reader::read_task)),
    (Part::Tasks, task_list::PENDING_TASKS, Treatment::Read(Reader::read_task)),
    (Part::Tasks, task_list::COMPLETED_TASKS, Treatment::Read(Reader::read_completed_task)),
    (Part::Executors, executor_list::EXECUTORS, Treatment::Read(Reader::read_executor)),
    (Part::Frameworks, framework_list::FRAMEWORKS, Treatment::Read(Reader::read_framework)),
    (
        Part::Frameworks,
        framework_list::COMPLETED_FRAMEWORKS,
        Treatment::Read(Reader::read_completed_framework),
    ),
    (Part::Agents, agent_list::AGENTS, Treatment::Read(Reader::read_agent)),
    (Part::Agents, agent_list::RECOVERED_AGENTS, Treatment::Read(Reader::read_recovering)),
];

#[derive(Default)]
pub(crate) struct Reader {
    unread: Vec<u8>,
    /// Where in the answer `unread` starts, and where the next field does.
    start: usize,
    next: usize,
    /// The parts that have been entered, each with its end.
    open: Vec<(Part, usize)>,
    entered: Vec<Part>,
    snapshot: Snapshot,
    /// With their start times. They come before their frameworks.
    tasks: HashMap<FrameworkId, Vec<(f64, TaskState)>>,
    ended: Vec<(FrameworkId, TaskId)>,
    /// What each framework would be called if its first task were an executor of Spark's.
    spark_apps: HashMap<FrameworkId, Option<String>>,
    executors: Vec<(FrameworkId, ExecutorState)>,
    runs: HashMap<FrameworkId, Vec<TaskRun>>,
    /// One copy of each does for all the tasks that have it.
    agents: HashSet<AgentId>,
    roles: HashSet<Role>,
    resources: HashSet<Arc<[Resource]>>,
    profiles: HashSet<Arc<AgentProfile>>,
}

impl Reader {
    pub(crate) fn push(&mut self, piece: &[u8]) -> Result<()> {
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(piece);
        while self.step(unread.get(self.next - self.start..).unwrap_or_default())? {}
        let done = unread.len().min(self.next - self.start);
        unread.drain(..done);
        self.unread = unread;
        self.start += done;
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Snapshot> {
        let Self { mut snapshot, tasks, ended, spark_apps, executors, runs, .. } = self;
        if !self.open.is_empty() || !self.unread.is_empty() || self.next != self.start {
            return Err(Error::Protobuf);
        }
        for (owner, mut tasks) in tasks {
            tasks.sort_by(|(a, _), (b, _)| a.total_cmp(b));
            let tasks = tasks.into_iter().map(|(_, task)| task);
            snapshot.frameworks.entry(owner).and_modify(|framework| framework.tasks = tasks.collect());
        }
        for (owner, app) in spark_apps {
            let framework = snapshot.frameworks.entry(owner);
            framework.and_modify(|framework| {
                framework.has_spark_executors = app.as_ref() == Some(&framework.info.name)
            });
        }
        for (owner, task) in ended {
            snapshot.frameworks.entry(owner).and_modify(|framework| framework.ended.push(task));
        }
        for (owner, executor) in executors {
            snapshot.frameworks.entry(owner).and_modify(|framework| framework.executors.push(executor));
        }
        for (owner, runs) in runs {
            snapshot.frameworks.entry(owner).and_modify(|framework| framework.runs = runs);
        }
        snapshot.is_survey = !self.entered.contains(&Part::State);
        let is_whole = !snapshot.is_survey
            || [Part::Agents, Part::Frameworks].iter().all(|part| self.entered.contains(part));
        is_whole.then_some(snapshot).ok_or(Error::Missing(operator_response::GET_STATE.name))
    }

    /// Deals with the field that `rest` starts with. Returns false if more must arrive first.
    fn step(&mut self, rest: &[u8]) -> Result<bool> {
        while self.open.pop_if(|(_, end)| *end == self.next).is_some() {}
        let Some(Header { tag, size, payload }) = protobuf::header(rest)? else { return Ok(false) };
        let (part, limit) = self.open.last().copied().unwrap_or((Part::Response, usize::MAX));
        let end =
            (self.next + size).checked_add(payload).filter(|end| *end <= limit).ok_or(Error::Protobuf)?;
        let is_it =
            |of: Part, field: Field| of == part && protobuf::tag(field.number, protobuf::DELIMITED) == tag;
        match FIELDS.iter().find(|(of, field, _)| is_it(*of, *field)).map(|(.., treatment)| *treatment) {
            Some(Treatment::Enter(inner)) => {
                self.open.push((inner, end));
                if !self.entered.contains(&inner) {
                    self.entered.push(inner);
                }
                self.next += size;
                return Ok(true);
            }
            Some(Treatment::Read(read)) => {
                let Some(entry) = rest.get(size..size + payload) else { return Ok(false) };
                read(self, Message::parse(Encoding::Protobuf, entry)?)?;
            }
            None => {}
        }
        self.next = end;
        Ok(true)
    }

    fn read_task(&mut self, entry: Message<'_>) -> Result<()> {
        let owner = entry.required_id(task::FRAMEWORK_ID)?;
        let id = entry.required_id(task::TASK_ID)?;
        if !entry.enumeration(task::STATE)?.is_none_or(is_live) {
            self.ended.push((owner, id));
            return self.read_completed_task(entry);
        }
        let (started, _) = start_and_end(&entry)?;
        let (resources, ports) = entry.resources_and_ports(task::RESOURCES)?;
        let task = TaskState {
            id,
            agent: share(&mut self.agents, entry.required_id(task::AGENT_ID)?),
            role: share(&mut self.roles, allocated_role(&entry, task::RESOURCES)?),
            executor: entry.id(task::EXECUTOR_ID)?,
            resources: share(&mut self.resources, resources.into()),
            ports,
            started: started.is_finite().then_some(started),
        };
        if !self.spark_apps.contains_key(&owner) {
            self.spark_apps.insert(owner.clone(), spark_app_of(&entry, &task.id)?);
        }
        if started.is_finite() {
            let run = TaskRun { resources: task.resources.clone(), started, ended: f64::INFINITY };
            self.runs.entry(owner.clone()).or_default().push(run);
        }
        self.tasks.entry(owner).or_default().push((started, task));
        Ok(())
    }

    fn read_completed_task(&mut self, entry: Message<'_>) -> Result<()> {
        let (started, ended) = start_and_end(&entry)?;
        if ended.is_finite() {
            let resources = share(&mut self.resources, entry.resources(task::RESOURCES)?.into());
            let runs = self.runs.entry(entry.required_id(task::FRAMEWORK_ID)?).or_default();
            runs.push(TaskRun { resources, started, ended });
        }
        Ok(())
    }

    fn read_executor(&mut self, entry: Message<'_>) -> Result<()> {
        let info = entry.required(executor_entry::EXECUTOR_INFO)?;
        let agent = share(&mut self.agents, entry.required_id(executor_entry::AGENT_ID)?);
        let role = share(&mut self.roles, allocated_role(&info, executor_info::RESOURCES)?);
        let state = ExecutorState { agent, role, executor: read_executor(&info)? };
        self.executors.extend(info.id(executor_info::FRAMEWORK_ID)?.map(|owner| (owner, state)));
        Ok(())
    }

    fn read_framework(&mut self, entry: Message<'_>) -> Result<()> {
        self.snapshot.frameworks.extend([framework_state(&entry)?]);
        Ok(())
    }

    fn read_completed_framework(&mut self, entry: Message<'_>) -> Result<()> {
        self.snapshot.completed.extend([framework_state(&entry)?]);
        Ok(())
    }

    fn read_agent(&mut self, entry: Message<'_>) -> Result<()> {
        let info = entry.required(agent_entry::AGENT_INFO)?;
        let pid = entry.string(agent_entry::PID)?.unwrap_or_default();
        let (process, address) = pid.split_once('@').unwrap_or_default();
        let agent = AgentState {
            host: read_host(&info, agent_info::HOSTNAME, agent_info::ATTRIBUTES)?,
            profile: share(&mut self.profiles, read_profile(&entry, process)?.into()),
            address: address.parse().ok(),
            resources: share(&mut self.resources, entry.resources(agent_entry::TOTAL_RESOURCES)?.into()),
            condition: match entry
                .message_or_empty(agent_entry::DRAIN_INFO)?
                .enumeration(drain_info::STATE)?
            {
                Some(DrainState::Draining) => AgentCondition::Draining,
                Some(DrainState::Drained) => AgentCondition::Drained,
                _ if entry.flag(agent_entry::DEACTIVATED) => AgentCondition::Deactivated,
                _ if entry.flag(agent_entry::ACTIVE) => AgentCondition::Active,
                _ => AgentCondition::Disconnected,
            },
            unavailability: None,
            is_busy: !entry.list(agent_entry::ALLOCATED_RESOURCES, |_| Ok(()))?.is_empty(),
            offered: Resource::sum(&entry.resources(agent_entry::OFFERED_RESOURCES)?),
        };
        self.snapshot.agents.insert(share(&mut self.agents, info.required_id(agent_info::ID)?), agent);
        Ok(())
    }

    fn read_recovering(&mut self, info: Message<'_>) -> Result<()> {
        self.snapshot.recovering.insert(info.required_id(agent_info::ID)?);
        Ok(())
    }
}

fn framework_state(entry: &Message<'_>) -> Result<(FrameworkId, FrameworkState)> {
    let time = |field| -> Result<Option<f64>> {
        Ok(entry
            .message_or_empty(field)?
            .long(time_info::NANOSECONDS)
            .map(|nanoseconds| nanoseconds as f64 / 1e9))
    };
    let state = FrameworkState {
        info: read_framework(&entry.required(framework_entry::FRAMEWORK_INFO)?)?,
        connected: entry.flag(framework_entry::CONNECTED),
        registered: time(framework_entry::REGISTERED_TIME)?,
        unregistered: time(framework_entry::UNREGISTERED_TIME)?,
        recovered: entry.flag(framework_entry::RECOVERED),
        allocated: Resource::sum(&entry.resources(framework_entry::ALLOCATED_RESOURCES)?),
        offered: Resource::sum(&entry.resources(framework_entry::OFFERED_RESOURCES)?),
        ..FrameworkState::default()
    };
    Ok((state.info.id.clone().unwrap_or_default(), state))
}

/// Spark numbers its executors, and names each after the application and that number.
fn spark_app_of(entry: &Message<'_>, id: &TaskId) -> Result<Option<String>> {
    let name = entry.string(task::NAME)?.unwrap_or_default();
    let Some((app, number)) = name.rsplit_once(' ') else { return Ok(None) };
    Ok((number.as_bytes() == id.as_ref() && number.parse::<u32>().is_ok()).then(|| bounded(app)))
}

fn allocated_role(entry: &Message<'_>, resources: Field) -> Result<Role> {
    let mut role = None;
    entry.list(resources, |resource| {
        if role.is_none() {
            let text = resource.message_or_empty(resource::ALLOCATION_INFO)?.string(allocation::ROLE)?;
            role = text.as_deref().map(bounded);
        }
        Ok(())
    })?;
    Ok(role.unwrap_or_default().as_str().into())
}

/// The times of a task's first update and of its terminal one. Each is infinite if there is none.
fn start_and_end(task: &Message<'_>) -> Result<(f64, f64)> {
    let updates = task.list(task::STATUSES, |status| {
        let is_terminal = !status.enumeration(task_status::STATE)?.is_none_or(is_live);
        Ok((status.double(task_status::TIMESTAMP)?.unwrap_or(f64::INFINITY), is_terminal))
    })?;
    let first = |only_terminal: bool| {
        let wanted = updates.iter().filter(|(_, is_terminal)| *is_terminal || !only_terminal);
        wanted.fold(f64::INFINITY, |first, (time, _)| first.min(*time))
    };
    Ok((first(false), first(true)))
}

fn share<T: Clone + Eq + Hash>(known: &mut HashSet<T>, value: T) -> T {
    known.get(&value).cloned().unwrap_or_else(|| {
        known.insert(value.clone());
        value
    })
}
