//! The calls of drivers that have a kind of message for each, as mesos-go and the oldest libmesos do.

use super::{INTERNAL, part};
use crate::wire::Encoding::Protobuf;
use crate::wire::Result;
use crate::wire::message::Message;
use crate::wire::schema::pb::OperationType;
use crate::wire::schema::pb::call::Type;
use crate::wire::schema::{
    Field, accept, acknowledge, call, decline, driver_subscribe, executor_message,
    executor_to_framework_message as framework_message, framework_info, kill, kill_task_message, launch,
    launch_tasks_message, operation, reconcile, reconcile_tasks_message, reconciled_task,
    register_framework_message, reregister_framework_message, revive_offers_message, roles,
    status_update_acknowledgement_message as acknowledgement, task_status, unregister_framework_message,
};
use crate::wire::value::Value;

type Translate = fn(&Message<'_>) -> Result<Vec<u8>>;

/// What makes a driver's Call of the message with this name, as the master does. `None` for any other message.
pub(crate) fn as_call(name: &str) -> Option<impl FnOnce(&[u8]) -> Result<Vec<u8>> + use<>> {
    let translate: Translate = match name.strip_prefix(INTERNAL)? {
        "RegisterFrameworkMessage" => |old| subscribe(old, register_framework_message::FRAMEWORK, false),
        "ReregisterFrameworkMessage" => |old| {
            subscribe(
                old,
                reregister_framework_message::FRAMEWORK,
                old.flag(reregister_framework_message::FAILOVER),
            )
        },
        "UnregisterFrameworkMessage" => {
            |old| call_of(old, unregister_framework_message::FRAMEWORK_ID, Type::Teardown, None)
        }
        "ResourceRequestMessage" => |old| {
            let payload = (call::REQUEST, Value::message([]));
            call_of(old, unregister_framework_message::FRAMEWORK_ID, Type::Request, Some(payload))
        },
        "LaunchTasksMessage" => launch_tasks,
        "KillTaskMessage" => kill_task,
        "ReviveOffersMessage" => revive_offers,
        "ReconcileTasksMessage" => reconcile_tasks,
        "StatusUpdateAcknowledgementMessage" => acknowledge_update,
        "FrameworkToExecutorMessage" => message_executor,
        _ => return None,
    };
    Some(move |body: &[u8]| translate(&Message::parse(Protobuf, body)?))
}

fn call_of<'a>(
    old: &Message<'a>,
    framework_id: Field,
    kind: Type,
    payload: Option<(Field, Value<'a>)>,
) -> Result<Vec<u8>> {
    let head = [(call::FRAMEWORK_ID, part(old, framework_id)?), (call::TYPE, kind.into())];
    Ok(Message::empty(Protobuf).with(head.into_iter().chain(payload)))
}

fn copies<'a>(message: &Message<'a>, field: Field) -> Result<Vec<Value<'a>>> {
    message.list(field, |element| Ok(Value::Encoded(element.bytes())))
}

fn subscribe(old: &Message<'_>, info: Field, force: bool) -> Result<Vec<u8>> {
    let info = old.required(info)?;
    let payload = Value::message([
        (driver_subscribe::FRAMEWORK_INFO, Value::Encoded(info.bytes())),
        (driver_subscribe::FORCE, Value::Flag(force)),
    ]);
    call_of(&info, framework_info::ID, Type::Subscribe, Some((call::SUBSCRIBE, payload)))
}

/// With no tasks, it is a decline.
fn launch_tasks(old: &Message<'_>) -> Result<Vec<u8>> {
    let offers = Value::List(copies(old, launch_tasks_message::OFFER_IDS)?);
    let filters = part(old, launch_tasks_message::FILTERS)?;
    let tasks = copies(old, launch_tasks_message::TASKS)?;
    if tasks.is_empty() {
        let payload = Value::message([(decline::OFFER_IDS, offers), (decline::FILTERS, filters)]);
        return call_of(
            old,
            launch_tasks_message::FRAMEWORK_ID,
            Type::Decline,
            Some((call::DECLINE, payload)),
        );
    }
    let launch = Value::message([
        (operation::TYPE, OperationType::Launch.into()),
        (operation::LAUNCH, Value::message([(launch::TASK_INFOS, Value::List(tasks))])),
    ]);
    let payload = Value::message([
        (accept::OFFER_IDS, offers),
        (accept::OPERATIONS, launch),
        (accept::FILTERS, filters),
    ]);
    call_of(old, launch_tasks_message::FRAMEWORK_ID, Type::Accept, Some((call::ACCEPT, payload)))
}

fn kill_task(old: &Message<'_>) -> Result<Vec<u8>> {
    let payload = Value::message([
        (kill::TASK_ID, part(old, kill_task_message::TASK_ID)?),
        (kill::KILL_POLICY, part(old, kill_task_message::KILL_POLICY)?),
    ]);
    call_of(old, kill_task_message::FRAMEWORK_ID, Type::Kill, Some((call::KILL, payload)))
}

fn revive_offers(old: &Message<'_>) -> Result<Vec<u8>> {
    let named = old.texts(revive_offers_message::ROLES)?;
    let payload = Value::message([(roles::ROLES, Value::list(named.iter().map(Value::text)))]);
    call_of(old, revive_offers_message::FRAMEWORK_ID, Type::Revive, Some((call::REVIVE, payload)))
}

fn reconcile_tasks(old: &Message<'_>) -> Result<Vec<u8>> {
    let tasks = old.list(reconcile_tasks_message::STATUSES, |status| {
        Ok(Value::message([
            (reconciled_task::TASK_ID, part(&status, task_status::TASK_ID)?),
            (reconciled_task::AGENT_ID, part(&status, task_status::AGENT_ID)?),
        ]))
    })?;
    let payload = Value::message([(reconcile::TASKS, Value::List(tasks))]);
    call_of(old, reconcile_tasks_message::FRAMEWORK_ID, Type::Reconcile, Some((call::RECONCILE, payload)))
}

fn acknowledge_update(old: &Message<'_>) -> Result<Vec<u8>> {
    let uuid = old.text(acknowledgement::UUID)?.unwrap_or_default();
    let payload = Value::message([
        (acknowledge::AGENT_ID, part(old, acknowledgement::SLAVE_ID)?),
        (acknowledge::TASK_ID, part(old, acknowledgement::TASK_ID)?),
        (acknowledge::UUID, Value::text(&uuid)),
    ]);
    call_of(old, acknowledgement::FRAMEWORK_ID, Type::Acknowledge, Some((call::ACKNOWLEDGE, payload)))
}

fn message_executor(old: &Message<'_>) -> Result<Vec<u8>> {
    let data = old.text(framework_message::DATA)?.unwrap_or_default();
    let payload = Value::message([
        (executor_message::AGENT_ID, part(old, framework_message::SLAVE_ID)?),
        (executor_message::EXECUTOR_ID, part(old, framework_message::EXECUTOR_ID)?),
        (executor_message::DATA, Value::text(&data)),
    ]);
    call_of(old, framework_message::FRAMEWORK_ID, Type::Message, Some((call::MESSAGE, payload)))
}
