//! The operations of an ACCEPT.

use super::parts::{read_command, read_executor, read_resource};
use super::schema::pb::OperationType;
use super::schema::{
    grow_volume, launch, launch_group, operation, reserve, task_group, task_info, unreserve, volumes,
};
use super::{Message, Result, Value};
use crate::model::{Action, Command, Operation, Resource, Rewrite, Task};

/// Like the master, goes by `type` and ignores the other payloads.
pub(super) fn read(message: Message<'_>) -> Result<Operation> {
    let payload = |field| message.message_or_empty(field);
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
    let command = read_command(&info, task_info::COMMAND)?;
    Ok(Task {
        id: info.required_id(task_info::TASK_ID)?,
        agent: info.required_id(task_info::AGENT_ID)?,
        resources: info.resources(task_info::RESOURCES)?,
        executor: info.message(task_info::EXECUTOR)?.as_ref().map(read_executor).transpose()?,
        is_spark_executor: command.as_ref().is_some_and(Command::is_spark_executor),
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
