//! The calls that the gate makes to the operator API, always in protobuf.

use prost::Message as _;

use super::call::id;
use super::event::is_live;
use super::parts::{read_executor, read_framework, read_host};
use super::schema::pb::operator_call::Type;
use super::schema::{
    agent_entry, agent_info, agent_list, executor_entry, executor_info, executor_list, flag, flag_list,
    framework_entry, framework_list, operator_response, pb, state, task, task_list, task_status, time_info,
};
use super::{Encoding, Message, Result};
use crate::model::{
    AgentId, AgentState, ExecutorState, FrameworkId, FrameworkState, Resource, Snapshot, TaskState,
};

pub(crate) fn request() -> Vec<u8> {
    pb::OperatorCall { r#type: Some(Type::GetState.into()), teardown: None }.encode_to_vec()
}

pub(crate) fn flags_request() -> Vec<u8> {
    pb::OperatorCall { r#type: Some(Type::GetFlags.into()), teardown: None }.encode_to_vec()
}

pub(crate) fn flag(body: &[u8], name: &str) -> Result<Option<String>> {
    let list = Message::parse(Encoding::Protobuf, body)?.required(operator_response::GET_FLAGS)?;
    let flags =
        list.list(flag_list::FLAGS, |entry| Ok((entry.string(flag::NAME)?, entry.string(flag::VALUE)?)))?;
    Ok(flags.into_iter().find(|(other, _)| other.as_deref() == Some(name)).and_then(|(_, value)| value))
}

pub(crate) fn teardown(framework: &FrameworkId) -> Vec<u8> {
    let teardown = pb::Teardown { framework_id: Some(id(framework)) };
    pb::OperatorCall { r#type: Some(Type::Teardown.into()), teardown: Some(teardown) }.encode_to_vec()
}

/// The master's copy of one FrameworkInfo, as it is encoded in a snapshot.
pub(crate) fn framework_info(body: &[u8], framework: &FrameworkId) -> Result<Option<Vec<u8>>> {
    let state = Message::parse(Encoding::Protobuf, body)?.required(operator_response::GET_STATE)?;
    let infos = state.message_or_empty(state::GET_FRAMEWORKS)?.list(framework_list::FRAMEWORKS, |entry| {
        let info = entry.required(framework_entry::FRAMEWORK_INFO)?;
        Ok((read_framework(&info)?.id.as_ref() == Some(framework)).then(|| info.bytes().into_owned()))
    })?;
    Ok(infos.into_iter().flatten().next())
}

pub(crate) fn read(body: &[u8]) -> Result<Snapshot> {
    let state = Message::parse(Encoding::Protobuf, body)?.required(operator_response::GET_STATE)?;
    let agents = state.message_or_empty(state::GET_AGENTS)?;
    let recovering = agents.list(agent_list::RECOVERED_AGENTS, |info| info.required_id(agent_info::ID))?;
    let frameworks = state.message_or_empty(state::GET_FRAMEWORKS)?;
    let mut snapshot = Snapshot {
        frameworks: frameworks.list(framework_list::FRAMEWORKS, read_entry)?.into_iter().collect(),
        agents: agents.list(agent_list::AGENTS, read_agent)?.into_iter().collect(),
        recovering: recovering.into_iter().collect(),
    };

    let lists = state.message_or_empty(state::GET_TASKS)?;
    let mut tasks = lists.list(task_list::TASKS, read_task)?;
    tasks.extend(lists.list(task_list::PENDING_TASKS, read_task)?);
    let mut tasks: Vec<_> = tasks.into_iter().flatten().collect();
    tasks.sort_by(|(a, ..), (b, ..)| a.total_cmp(b));
    for (_, owner, task) in tasks {
        snapshot.frameworks.entry(owner).and_modify(|framework| framework.tasks.push(task));
    }

    state.message_or_empty(state::GET_EXECUTORS)?.list(executor_list::EXECUTORS, |entry| {
        let info = entry.required(executor_entry::EXECUTOR_INFO)?;
        let agent = entry.required_id(executor_entry::AGENT_ID)?;
        let owner = info.id(executor_info::FRAMEWORK_ID)?;
        if let Some(framework) = owner.and_then(|id: FrameworkId| snapshot.frameworks.get_mut(&id)) {
            framework.executors.push(ExecutorState { agent, executor: read_executor(&info)? });
        }
        Ok(())
    })?;
    Ok(snapshot)
}

fn read_entry(entry: Message<'_>) -> Result<(FrameworkId, FrameworkState)> {
    let info = read_framework(&entry.required(framework_entry::FRAMEWORK_INFO)?)?;
    let state = FrameworkState {
        connected: entry.flag(framework_entry::CONNECTED),
        registered: entry
            .message_or_empty(framework_entry::REGISTERED_TIME)?
            .long(time_info::NANOSECONDS)
            .map(|time| time as f64 / 1e9),
        recovered: entry.flag(framework_entry::RECOVERED),
        allocated: Resource::sum(&entry.resources(framework_entry::ALLOCATED_RESOURCES)?),
        info,
        ..FrameworkState::default()
    };
    Ok((state.info.id.clone().unwrap_or_default(), state))
}

fn read_agent(entry: Message<'_>) -> Result<(AgentId, AgentState)> {
    let info = entry.required(agent_entry::AGENT_INFO)?;
    let agent = AgentState {
        host: read_host(&info, agent_info::HOSTNAME, agent_info::ATTRIBUTES)?,
        address: entry.string(agent_entry::PID)?.and_then(|pid| pid.split_once('@')?.1.parse().ok()),
        resources: entry.resources(agent_entry::TOTAL_RESOURCES)?,
        active: entry.flag(agent_entry::ACTIVE) && !entry.flag(agent_entry::DEACTIVATED),
    };
    Ok((info.required_id(agent_info::ID)?, agent))
}

/// A live task with its start time and owner. The list also has ended, unacknowledged ones.
fn read_task(entry: Message<'_>) -> Result<Option<(f64, FrameworkId, TaskState)>> {
    if !entry.enumeration(task::STATE)?.is_none_or(is_live) {
        return Ok(None);
    }
    let times = entry.list(task::STATUSES, |status| status.double(task_status::TIMESTAMP))?;
    let started = times.into_iter().flatten().fold(f64::INFINITY, f64::min);
    let task = TaskState {
        id: entry.required_id(task::TASK_ID)?,
        agent: entry.required_id(task::AGENT_ID)?,
        executor: entry.id(task::EXECUTOR_ID)?,
        resources: entry.resources(task::RESOURCES)?,
    };
    Ok(Some((started, entry.required_id(task::FRAMEWORK_ID)?, task)))
}
