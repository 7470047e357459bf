//! Scheduler events: reading the master's, and making the gate's own.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::message::Message;
use super::schema::pb::event::Type;
use super::schema::pb::{self, StatusReason, TaskState};
use super::schema::{
    Field, error, event, failure, inverse_offer, inverse_offers, operation_status, operation_update, rescind,
    subscribed, task_status, update,
};
use super::value::Value;
use super::{Encoding, Result, offers};
use crate::model::{
    AgentId, ExecutorId, Failure, FrameworkId, InverseOffer, Offer, OfferId, OperationId, Progress,
    TaskFailure, TaskId, TaskUpdate,
};

/// A longer message is left out, since a secret that is cut short may not be recognised.
const LONGEST_FAILURE: usize = 4096;

#[derive(Debug)]
pub(crate) enum Event {
    /// With the time between heartbeats.
    Subscribed(FrameworkId, Option<Duration>),
    /// Never empty.
    Offers(Vec<Arc<Offer>>),
    Rescind(OfferId),
    InverseOffers(Vec<InverseOffer>),
    Update(TaskUpdate),
    /// An executor exited, or with none named, its agent is gone.
    Failure(AgentId, Option<ExecutorId>),
    Heartbeat,
    Other,
}

pub(crate) fn read(encoding: Encoding, record: &Bytes) -> Result<Event> {
    let offers = offers::read(encoding, record)?;
    if !offers.is_empty() {
        return Ok(Event::Offers(offers));
    }
    let message = Message::parse(encoding, record)?;
    Ok(match message.enumeration(event::TYPE)? {
        Some(Type::Subscribed) => {
            let payload = message.required(event::SUBSCRIBED)?;
            let seconds = payload.double(subscribed::HEARTBEAT_INTERVAL_SECONDS)?;
            let interval = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            Event::Subscribed(payload.required_id(subscribed::FRAMEWORK_ID)?, interval)
        }
        Some(Type::Rescind) => {
            Event::Rescind(message.required(event::RESCIND)?.required_id(rescind::OFFER_ID)?)
        }
        Some(Type::InverseOffers) => {
            let read = |offer: Message<'_>| {
                Ok(InverseOffer {
                    id: offer.required_id(inverse_offer::ID)?,
                    agent: offer.id(inverse_offer::AGENT_ID)?.unwrap_or_default(),
                    unavailability: offer
                        .message_or_empty(inverse_offer::UNAVAILABILITY)?
                        .bytes()
                        .into_owned(),
                })
            };
            Event::InverseOffers(
                message.required(event::INVERSE_OFFERS)?.list(inverse_offers::INVERSE_OFFERS, read)?,
            )
        }
        Some(Type::Update) => {
            Event::Update(read_status(&message.required(event::UPDATE)?.required(update::STATUS)?)?)
        }
        Some(Type::Failure) => {
            let payload = message.required(event::FAILURE)?;
            let executor = payload.id(failure::EXECUTOR_ID)?;
            payload.id(failure::AGENT_ID)?.map_or(Event::Other, |agent| Event::Failure(agent, executor))
        }
        Some(Type::Heartbeat) => Event::Heartbeat,
        Some(Type::Offers | Type::Error | Type::Message | Type::UpdateOperationStatus) | None => Event::Other,
    })
}

/// An INVERSE_OFFERS event with only those that are `kept`.
pub(crate) fn keep_inverse_offers(encoding: Encoding, record: &[u8], kept: &[bool]) -> Result<Vec<u8>> {
    let message = Message::parse(encoding, record)?;
    let payload = message.required(event::INVERSE_OFFERS)?;
    let all = payload.list(inverse_offers::INVERSE_OFFERS, |offer| Ok(Value::Encoded(offer.bytes())))?;
    let rest = all.into_iter().zip(kept).filter_map(|(offer, is_kept)| is_kept.then_some(offer));
    let payload = payload.with([(inverse_offers::INVERSE_OFFERS, Value::list(rest))]);
    Ok(message.with([(event::INVERSE_OFFERS, payload.into())]))
}

fn read_status(status: &Message<'_>) -> Result<TaskUpdate> {
    let uuid = status.text(task_status::UUID)?.filter(|uuid| !uuid.is_empty());
    // An executor can give any reason, but its updates always carry a uuid.
    let from_master = uuid.is_none();
    let reason = status.enumeration(task_status::REASON)?;
    let reason = if from_master { reason } else { None };
    let state = status.enumeration(task_status::STATE)?.unwrap_or(TaskState::TaskUnknown);
    let progress = match reason {
        _ if is_live(state) => Progress::Live,
        _ if state == TaskState::TaskUnknown => Progress::Doubtful,
        Some(StatusReason::ReasonReconciliation) => Progress::Doubtful,
        Some(_) => Progress::Rejected,
        None if from_master => Progress::Lost,
        None => Progress::Ended,
    };
    let has_failed =
        progress != Progress::Live && !matches!(state, TaskState::TaskFinished | TaskState::TaskKilled);
    let failure = has_failed.then(|| {
        let message =
            status.string(task_status::MESSAGE).ok().flatten().filter(|text| text.len() <= LONGEST_FAILURE);
        message.map_or(state.as_str_name().into(), |text| format!("{}: {text}", state.as_str_name()).into())
    });
    Ok(TaskUpdate {
        task: status.required_id(task_status::TASK_ID)?,
        agent: status.id(task_status::AGENT_ID)?,
        progress,
        uuid: uuid.map(Into::into),
        failure,
    })
}

/// Whether a task in this state holds resources at the master.
pub(super) fn is_live(state: TaskState) -> bool {
    use TaskState::{TaskKilling, TaskRunning, TaskStaging, TaskStarting};
    matches!(state, TaskStaging | TaskStarting | TaskRunning | TaskKilling)
}

/// Whether it answers a RECONCILE about a task that the master still has. If that task has ended, the
/// master has it only because the agent's update has yet to be acknowledged.
pub(crate) fn is_of_known_task(encoding: Encoding, record: &[u8]) -> bool {
    let text = || {
        let status = Message::parse(encoding, record)?.required(event::UPDATE)?.required(update::STATUS)?;
        status.string(task_status::MESSAGE)
    };
    text().is_ok_and(|text| text.as_deref() == Some("Reconciliation: Latest task state"))
}

/// The message of an ERROR event.
pub(crate) fn error_in(encoding: Encoding, record: &[u8]) -> Option<String> {
    Message::parse(encoding, record).ok()?.message(event::ERROR).ok()??.string(error::MESSAGE).ok()?
}

pub(crate) fn heartbeat(encoding: Encoding) -> Vec<u8> {
    Message::empty(encoding).with([(event::TYPE, Type::Heartbeat.into())])
}

pub(crate) fn error(encoding: Encoding, message: &str) -> Vec<u8> {
    build(encoding, Type::Error, event::ERROR, (error::MESSAGE, Value::text(message)))
}

pub(crate) fn rescind(encoding: Encoding, offer: &OfferId) -> Vec<u8> {
    build(encoding, Type::Rescind, event::RESCIND, (rescind::OFFER_ID, Value::id(offer)))
}

pub(crate) fn task_failure(encoding: Encoding, failed: &TaskFailure, unix_time: f64) -> Vec<u8> {
    let (state, reason) = match failed.failure {
        Failure::TaskInvalid => (TaskState::TaskError, StatusReason::ReasonTaskInvalid),
        Failure::GroupInvalid => (TaskState::TaskError, StatusReason::ReasonTaskGroupInvalid),
        Failure::KilledLate => (TaskState::TaskKilled, StatusReason::ReasonInvalidOffers),
        Failure::KilledInHand => (TaskState::TaskKilled, StatusReason::ReasonTaskKilledDuringLaunch),
    };
    own_update(encoding, (&failed.task, &failed.agent), (state, reason), &failed.message, unix_time)
}

/// The answer to a RECONCILE about a task whose launch the gate holds.
pub(crate) fn task_staging(encoding: Encoding, task: &TaskId, agent: &AgentId, unix_time: f64) -> Vec<u8> {
    let state = (TaskState::TaskStaging, StatusReason::ReasonReconciliation);
    own_update(encoding, (task, agent), state, "offergate: room is being made for it", unix_time)
}

/// Has no uuid, like the master's own, so that nobody acknowledges it.
fn own_update(
    encoding: Encoding,
    (task, agent): (&TaskId, &AgentId),
    (state, reason): (TaskState, StatusReason),
    message: &str,
    unix_time: f64,
) -> Vec<u8> {
    let status = Value::message([
        (task_status::TASK_ID, Value::id(task)),
        (task_status::STATE, state.into()),
        (task_status::MESSAGE, Value::text(message)),
        (task_status::AGENT_ID, Value::id(agent)),
        (task_status::TIMESTAMP, Value::Double(unix_time)),
        (task_status::SOURCE, pb::StatusSource::SourceMaster.into()),
        (task_status::REASON, reason.into()),
    ]);
    build(encoding, Type::Update, event::UPDATE, (update::STATUS, status))
}

/// A terminal UPDATE with `cause` before its message, unless the task has finished by itself.
pub(crate) fn with_cause(encoding: Encoding, record: &[u8], cause: &str) -> Result<Vec<u8>> {
    let message = Message::parse(encoding, record)?;
    let payload = message.required(event::UPDATE)?;
    let status = payload.required(update::STATUS)?;
    if status.enumeration(task_status::STATE)? == Some(TaskState::TaskFinished) {
        return Ok(record.into());
    }
    let text = status.string(task_status::MESSAGE)?.map_or(cause.into(), |own| format!("{cause}; {own}"));
    let status = status.with([(task_status::MESSAGE, Value::text(&text))]);
    Ok(message.with([(event::UPDATE, payload.with([(update::STATUS, status.into())]).into())]))
}

pub(crate) fn operation_failure(encoding: Encoding, id: &OperationId, message: &str) -> Vec<u8> {
    let status = Value::message([
        (operation_status::OPERATION_ID, Value::id(id)),
        (operation_status::STATE, pb::OperationState::OperationError.into()),
        (operation_status::MESSAGE, Value::text(message)),
    ]);
    let content = (operation_update::STATUS, status);
    build(encoding, Type::UpdateOperationStatus, event::UPDATE_OPERATION_STATUS, content)
}

/// An event whose payload has one field.
pub(crate) fn build(encoding: Encoding, kind: Type, payload: Field, content: (Field, Value<'_>)) -> Vec<u8> {
    Message::empty(encoding).with([(event::TYPE, kind.into()), (payload, Value::message([content]))])
}
