//! Translates between a libmesos driver's messages and the v1 API.
//!
//! A driver also takes v1 events, but it then drops the uuid of updates, and frameworks that
//! acknowledge for themselves stall.

mod separate_calls;

use std::collections::BTreeSet;

use bytes::Bytes;
use prost::Message as _;

pub(crate) use separate_calls::as_call;

use super::Encoding::Protobuf;
use super::Result;
use super::call::id;
use super::libprocess::{DriverMessage, Pid};
use super::message::Message;
use super::schema::pb::event::Type;
use super::schema::{
    Field, address, authenticate_message, authentication_mechanisms_message, authentication_step_message,
    call, driver_subscribe, event, executor_message, executor_to_framework_message, exited_executor_message,
    failure, framework_error_message, framework_info, framework_registered_message, lost_slave_message,
    offer, offers, pb, registration, rescind, rescind_resource_offer_message, resource_offers_message,
    status_update, status_update_message, subscribed, task_status, update, url,
};
use super::value::Value;
use crate::model::{AgentId, FrameworkId, OfferId, Role, TaskId};

pub(crate) const CALL: &str = "mesos.scheduler.Call";
pub(crate) const DEACTIVATE: &str = "mesos.internal.DeactivateFrameworkMessage";
/// What the names of all other messages start with.
pub(crate) const INTERNAL: &str = "mesos.internal.";

fn driver_message<const N: usize>(name: &str, fields: [(Field, Value<'_>); N]) -> DriverMessage {
    DriverMessage { name: format!("{INTERNAL}{name}"), body: Message::empty(Protobuf).with(fields).into() }
}

/// A copy of a submessage, or nothing.
fn part<'a>(message: &Message<'a>, field: Field) -> Result<Value<'a>> {
    Ok(message.message(field)?.map_or(Value::ABSENT, |part| Value::Encoded(part.bytes())))
}

/// A driver's call as v1 has it, and for a SUBSCRIBE whether it may take the id from another scheduler.
pub(crate) fn to_v1(body: &Bytes) -> Result<(Bytes, bool)> {
    let message = Message::parse(Protobuf, body)?;
    let Some(old) = message.message(call::SUBSCRIBE)? else { return Ok((body.clone(), false)) };
    let roles = old.texts(driver_subscribe::SUPPRESSED_ROLES)?;
    let new = Value::message([
        (registration::FRAMEWORK_INFO, part(&old, driver_subscribe::FRAMEWORK_INFO)?),
        (registration::SUPPRESSED_ROLES, Value::list(roles.iter().map(Value::text))),
        (registration::OFFER_CONSTRAINTS, part(&old, driver_subscribe::OFFER_CONSTRAINTS)?),
    ]);
    Ok((message.with([(call::SUBSCRIBE, new)]).into(), old.flag(driver_subscribe::FORCE)))
}

/// A SUBSCRIBE that asks for what `source`, a v1 SUBSCRIBE or UPDATE_FRAMEWORK, did, but with these changes.
pub(crate) fn subscribe(
    source: &[u8],
    framework: Option<&FrameworkId>,
    principal: Option<&str>,
    suppressed: &BTreeSet<Role>,
) -> Result<Bytes> {
    let source = Message::parse(Protobuf, source)?;
    let payload = source.required(super::call::registration_field(&source)?)?;
    let framework = || framework.map_or(Value::ABSENT, Value::id);
    let old = payload.required(registration::FRAMEWORK_INFO)?;
    let declared = old.text(framework_info::PRINCIPAL)?;
    let principal = principal.map(str::as_bytes).or(declared.as_deref()).map_or(Value::ABSENT, Value::Text);
    let info = old.with([(framework_info::ID, framework()), (framework_info::PRINCIPAL, principal)]);
    let roles = Value::list(suppressed.iter().map(Value::text));
    let payload =
        payload.with([(registration::FRAMEWORK_INFO, info.into()), (registration::SUPPRESSED_ROLES, roles)]);
    let kind = pb::call::Type::Subscribe.into();
    let fields = [(call::FRAMEWORK_ID, framework()), (call::TYPE, kind), (call::SUBSCRIBE, payload.into())];
    Ok(Message::empty(Protobuf).with(fields).into())
}

/// An UPDATE_FRAMEWORK that asks for what `source`, a v1 SUBSCRIBE, does.
pub(crate) fn update(source: &[u8], framework: &FrameworkId, principal: Option<&str>) -> Result<Bytes> {
    let roles =
        Message::parse(Protobuf, source)?.required(call::SUBSCRIBE)?.roles(registration::SUPPRESSED_ROLES)?;
    let completed = subscribe(source, Some(framework), principal, &roles.into_iter().collect())?;
    let message = Message::parse(Protobuf, &completed)?;
    let changes = [
        (call::TYPE, pb::call::Type::UpdateFramework.into()),
        (call::SUBSCRIBE, Value::ABSENT),
        (call::UPDATE_FRAMEWORK, part(&message, call::SUBSCRIBE)?),
    ];
    Ok(message.with(changes).into())
}

/// With no tasks, it asks about all that the master knows.
pub(crate) fn reconcile<'a>(
    framework: &FrameworkId,
    tasks: impl IntoIterator<Item = (&'a TaskId, &'a AgentId)>,
) -> Vec<u8> {
    let tasks = tasks
        .into_iter()
        .map(|(task, agent)| pb::ReconciledTask { task_id: Some(id(task)), agent_id: Some(id(agent)) });
    let framework_id = Some(id(framework));
    let reconcile = Some(pb::Reconcile { tasks: tasks.collect() });
    pb::Call { framework_id, r#type: Some(pb::call::Type::Reconcile.into()), reconcile, ..Default::default() }
        .encode_to_vec()
}

/// The answer to a driver's SUBSCRIBE, from the master's SUBSCRIBED.
pub(crate) fn registered(record: &[u8], is_again: bool) -> Result<DriverMessage> {
    let payload = Message::parse(Protobuf, record)?.required(event::SUBSCRIBED)?;
    let fields = [
        (framework_registered_message::FRAMEWORK_ID, part(&payload, subscribed::FRAMEWORK_ID)?),
        (framework_registered_message::MASTER_INFO, part(&payload, subscribed::MASTER_INFO)?),
    ];
    Ok(driver_message(
        if is_again { "FrameworkReregisteredMessage" } else { "FrameworkRegisteredMessage" },
        fields,
    ))
}

/// Its answer says whether the scheduler exists, but only for a kind of message that the driver knows. This one
/// reaches no callback: libmesos ignores it for its sender, and mesos-go for having more PIDs than offers.
pub(crate) fn knock() -> DriverMessage {
    driver_message("ResourceOffersMessage", [(resource_offers_message::PIDS, Value::text(""))])
}

/// Any error makes a driver abort.
pub(crate) fn error(message: &str) -> DriverMessage {
    driver_message("FrameworkErrorMessage", [(framework_error_message::MESSAGE, Value::text(message))])
}

pub(crate) fn rescinded(offer: &OfferId) -> DriverMessage {
    driver_message(
        "RescindResourceOfferMessage",
        [(rescind_resource_offer_message::OFFER_ID, Value::id(offer))],
    )
}

/// What a master would have told a driver in place of an event. Some events have no counterpart.
pub(crate) fn from_v1(
    record: &[u8],
    framework: &FrameworkId,
    master_pid: &Pid,
) -> Result<Vec<DriverMessage>> {
    let message = Message::parse(Protobuf, record)?;
    let one = match message.enumeration(event::TYPE)? {
        Some(Type::Offers) => return resource_offers(&message.required(event::OFFERS)?),
        Some(Type::Rescind) => rescinded(&message.required(event::RESCIND)?.required_id(rescind::OFFER_ID)?),
        Some(Type::Update) => {
            status(&message.required(event::UPDATE)?.required(update::STATUS)?, framework, master_pid)?
        }
        Some(Type::Failure) => failed(&message.required(event::FAILURE)?, framework)?,
        Some(Type::Message) => {
            let payload = message.required(event::MESSAGE)?;
            let data = payload.text(executor_message::DATA)?.unwrap_or_default();
            let fields = [
                (executor_to_framework_message::SLAVE_ID, part(&payload, executor_message::AGENT_ID)?),
                (executor_to_framework_message::FRAMEWORK_ID, Value::id(framework)),
                (executor_to_framework_message::EXECUTOR_ID, part(&payload, executor_message::EXECUTOR_ID)?),
                (executor_to_framework_message::DATA, Value::text(&data)),
            ];
            driver_message("ExecutorToFrameworkMessage", fields)
        }
        _ => return Ok(Vec::new()),
    };
    Ok(vec![one])
}

/// No message has two offers of one agent, since Spark would leave the second unanswered.
fn resource_offers(payload: &Message<'_>) -> Result<Vec<DriverMessage>> {
    let list = payload.list(offers::OFFERS, |entry| {
        Ok((entry.required_id::<AgentId>(offer::AGENT_ID)?, agent_pid(&entry)?, entry.bytes()))
    })?;
    let mut agents = BTreeSet::new();
    let mut batches = vec![Vec::new()];
    for (agent, pid, bytes) in &list {
        if !agents.insert(agent) {
            agents = [agent].into();
            batches.push(Vec::new());
        }
        if let Some(batch) = batches.last_mut() {
            batch.push((Value::Encoded(bytes.clone()), Value::text(pid)));
        }
    }
    let messages = batches.into_iter().map(|batch| {
        let (offers, pids) = batch.into_iter().unzip();
        let fields = [
            (resource_offers_message::OFFERS, Value::List(offers)),
            (resource_offers_message::PIDS, Value::List(pids)),
        ];
        driver_message("ResourceOffersMessage", fields)
    });
    Ok(messages.collect())
}

/// Where the driver sends messages for executors. With an empty one it sends them through the master.
fn agent_pid(offer: &Message<'_>) -> Result<String> {
    let url = offer.message_or_empty(offer::URL)?;
    let address = url.message_or_empty(url::ADDRESS)?;
    Ok(match (url.string(url::PATH)?, address.string(address::IP)?, address.integer(address::PORT)) {
        (Some(path), Some(ip), Some(port)) => format!("{}@{ip}:{port}", path.trim_start_matches('/')),
        _ => String::new(),
    })
}

/// A driver acknowledges an update only if it has both a uuid and a pid.
fn status(status: &Message<'_>, framework: &FrameworkId, master_pid: &Pid) -> Result<DriverMessage> {
    let uuid = status.text(task_status::UUID)?.filter(|uuid| !uuid.is_empty());
    let pid = uuid.as_ref().map(|_| master_pid.to_string());
    let update = Value::message([
        (status_update::FRAMEWORK_ID, Value::id(framework)),
        (status_update::EXECUTOR_ID, part(status, task_status::EXECUTOR_ID)?),
        (status_update::SLAVE_ID, part(status, task_status::AGENT_ID)?),
        (status_update::STATUS, Value::Encoded(status.bytes())),
        (status_update::TIMESTAMP, Value::Double(status.double(task_status::TIMESTAMP)?.unwrap_or_default())),
        (status_update::UUID, uuid.as_ref().map_or(Value::ABSENT, Value::text)),
    ]);
    let pid = pid.as_ref().map_or(Value::ABSENT, Value::text);
    Ok(driver_message(
        "StatusUpdateMessage",
        [(status_update_message::UPDATE, update), (status_update_message::PID, pid)],
    ))
}

fn failed(payload: &Message<'_>, framework: &FrameworkId) -> Result<DriverMessage> {
    let agent = part(payload, failure::AGENT_ID)?;
    if payload.message(failure::EXECUTOR_ID)?.is_none() {
        return Ok(driver_message("LostSlaveMessage", [(lost_slave_message::SLAVE_ID, agent)]));
    }
    let fields = [
        (exited_executor_message::SLAVE_ID, agent),
        (exited_executor_message::FRAMEWORK_ID, Value::id(framework)),
        (exited_executor_message::EXECUTOR_ID, part(payload, failure::EXECUTOR_ID)?),
        (exited_executor_message::STATUS, Value::Integer(payload.long(failure::STATUS).unwrap_or(-1))),
    ];
    Ok(driver_message("ExitedExecutorMessage", fields))
}

/// The scheduler that an AuthenticateMessage is for.
pub(crate) fn authenticating(body: &[u8]) -> Option<Pid> {
    Message::parse(Protobuf, body).ok()?.string(authenticate_message::PID).ok()??.parse().ok()
}

pub(crate) fn mechanisms(name: &str) -> DriverMessage {
    driver_message(
        "AuthenticationMechanismsMessage",
        [(authentication_mechanisms_message::MECHANISMS, Value::text(name))],
    )
}

pub(crate) fn challenge(data: &str) -> DriverMessage {
    driver_message("AuthenticationStepMessage", [(authentication_step_message::DATA, Value::text(data))])
}

pub(crate) fn response_in(body: &[u8]) -> Option<String> {
    Message::parse(Protobuf, body).ok()?.string(authentication_step_message::DATA).ok()?
}

pub(crate) fn verdict(is_authentic: bool) -> DriverMessage {
    driver_message(
        if is_authentic { "AuthenticationCompletedMessage" } else { "AuthenticationFailedMessage" },
        [],
    )
}
