//! The operations of an ACCEPT.

use super::message::Message;
use super::parts::{read_command, read_executor, read_resource};
use super::schema::pb::OperationType;
use super::schema::{
    Field, grow_volume, launch, launch_group, operation, reserve, task_group, task_info, unreserve, volumes,
};
use super::value::Value;
use super::{Error, Result};
use crate::model::{Action, Command, Operation, Resource, Rewrite, Task};

/// These bound the time for which one ACCEPT holds the engine. It is for a single agent, and 256 cpus
/// hold about this many of the smallest tasks that Mesos allows.
const MOST_TASKS: usize = 25_000;
const MOST_OPERATIONS: usize = MOST_TASKS;
/// Each is checked against all those before it.
const MOST_CONVERTED: usize = 1_000;

/// Counts one kind of thing in a call.
struct Tally {
    kind: &'static str,
    most: usize,
    total: usize,
}

impl Tally {
    fn new(kind: &'static str, most: usize) -> Self {
        Self { kind, most, total: 0 }
    }

    fn add(&mut self, count: usize) -> Result<()> {
        self.total += count;
        if self.total > self.most { Err(Error::TooMany(self.kind, self.most)) } else { Ok(()) }
    }
}

pub(super) fn read_all(accept: &Message<'_>, field: Field) -> Result<Vec<Operation>> {
    let mut operations = Tally::new("operations", MOST_OPERATIONS);
    let mut tasks = Tally::new("tasks", MOST_TASKS);
    let mut converted =
        Tally::new("resources to reserve, unreserve, create, grow or destroy", MOST_CONVERTED);
    accept.list(field, |message| {
        operations.add(1)?;
        let operation = read(&message, &mut tasks)?;
        converted.add(match &operation.action {
            Action::Reserve(all) | Action::Unreserve(all) | Action::Create(all) | Action::Destroy(all) => {
                all.len()
            }
            Action::Grow(_) => 1,
            Action::Launch(_) | Action::LaunchGroup(..) | Action::Neutral | Action::Unknown => 0,
        })?;
        Ok(operation)
    })
}

/// Like the master, goes by `type` and ignores the other payloads.
fn read(message: &Message<'_>, tasks: &mut Tally) -> Result<Operation> {
    let payload = |field| message.message_or_empty(field);
    let read_task = |info| tasks.add(1).and_then(|()| read_task(info));
    let action = match message.enumeration(operation::TYPE)? {
        Some(OperationType::Launch) => {
            Action::Launch(payload(operation::LAUNCH)?.list(launch::TASK_INFOS, read_task)?)
        }
        Some(OperationType::LaunchGroup) => match message.message(operation::LAUNCH_GROUP)? {
            Some(group) => Action::LaunchGroup(
                read_executor(&group.required(launch_group::EXECUTOR)?)?,
                group.required(launch_group::TASK_GROUP)?.list(task_group::TASKS, read_task)?,
            ),
            None => Action::Neutral,
        },
        Some(OperationType::Reserve) => {
            Action::Reserve(payload(operation::RESERVE)?.resources(reserve::RESOURCES)?)
        }
        Some(OperationType::Unreserve) => {
            Action::Unreserve(payload(operation::UNRESERVE)?.resources(unreserve::RESOURCES)?)
        }
        Some(OperationType::Create) => {
            Action::Create(payload(operation::CREATE)?.resources(volumes::VOLUMES)?)
        }
        Some(OperationType::Destroy) => {
            Action::Destroy(payload(operation::DESTROY)?.resources(volumes::VOLUMES)?)
        }
        Some(OperationType::GrowVolume) => read_growth(&payload(operation::GROW_VOLUME)?)?,
        Some(OperationType::ShrinkVolume | OperationType::CreateDisk | OperationType::DestroyDisk) => {
            Action::Neutral
        }
        None => Action::Unknown,
    };
    Ok(Operation { id: message.id(operation::ID)?, action })
}

/// The operation at `index` as the master should get it, or `None` if it is cut.
pub(super) fn rewrite<'a>(
    message: Message<'a>,
    index: usize,
    changes: &Rewrite,
) -> Result<Option<Value<'a>>> {
    if changes.removes(index, None) {
        return Ok(None);
    }
    if changes.cuts.binary_search_by_key(&index, |cut| cut.operation).is_err() {
        return Ok(Some(Value::Encoded(message.bytes())));
    }
    let payload = message.required(operation::LAUNCH)?;
    let tasks = payload.list(launch::TASK_INFOS, |task| Ok(Value::Encoded(task.bytes())))?;
    let kept = tasks.into_iter().enumerate().filter(|(task, _)| !changes.removes(index, Some(*task)));
    let payload = payload.with([(launch::TASK_INFOS, Value::list(kept.map(|(_, task)| task)))]);
    Ok(Some(message.with([(operation::LAUNCH, payload.into())]).into()))
}

fn read_task(info: Message<'_>) -> Result<Task> {
    let labels = info.labels(task_info::LABELS)?;
    let command = read_command(&info, task_info::COMMAND)?.map(|command| Command { labels, ..command });
    let (resources, ports) = info.resources_and_ports(task_info::RESOURCES)?;
    Ok(Task {
        id: info.required_id(task_info::TASK_ID)?,
        agent: info.required_id(task_info::AGENT_ID)?,
        resources,
        ports,
        executor: info.message(task_info::EXECUTOR)?.as_ref().map(read_executor).transpose()?,
        is_spark_executor: command.as_ref().is_some_and(Command::is_spark_executor),
        is_withdrawn: false,
        command,
    })
}

fn read_growth(payload: &Message<'_>) -> Result<Action> {
    let part = |field| read_resource(&payload.message_or_empty(field)?);
    Ok(match (part(grow_volume::VOLUME)?, part(grow_volume::ADDITION)?) {
        (Some(volume), Some(addition)) => {
            Action::Grow(Resource { amount: volume.amount + addition.amount, ..volume })
        }
        _ => Action::Neutral,
    })
}
