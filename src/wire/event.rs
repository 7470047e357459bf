//! Scheduler events: reading the master's, trimming its offers, and making the gate's own.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use bytes::Bytes;

use super::parts::{read_host, read_resource};
use super::schema::pb::{self, StatusReason, TaskState, event::Type};
use super::schema::{
    Field, allocation, error, event, failure, offer, offers, operation_status, operation_update, rescind,
    resource, scalar, subscribed, task_status, update,
};
use super::{Encoding, Message, Result, Value};
use crate::model::{
    AgentId, ExecutorId, Failure, FrameworkId, Offer, OfferId, OperationId, Origin, Progress, Resource,
    TaskFailure, TaskUpdate, View,
};

/// mesos-go reads no record over 4 MiB, so offers from several events are not merged past this.
const MERGED_RECORD_LIMIT: usize = 2 << 20;

#[derive(Debug)]
pub(crate) enum Event {
    /// With the time between heartbeats.
    Subscribed(FrameworkId, Option<Duration>),
    Offers(Vec<Offer>),
    Rescind(OfferId),
    Update(TaskUpdate),
    /// An executor exited, or with none named, its agent is gone.
    Failure(AgentId, Option<ExecutorId>),
    Heartbeat,
    Other,
}

pub(crate) fn read(encoding: Encoding, record: &Bytes) -> Result<Event> {
    let message = Message::parse(encoding, record)?;
    Ok(match message.enumeration(event::TYPE)? {
        Some(Type::Subscribed) => {
            let payload = message.required(event::SUBSCRIBED)?;
            let seconds = payload.double(subscribed::HEARTBEAT_INTERVAL_SECONDS)?;
            let interval = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            Event::Subscribed(payload.required_id(subscribed::FRAMEWORK_ID)?, interval)
        }
        Some(Type::Offers) => Event::Offers(read_offers(&message, record)?),
        Some(Type::Rescind) => {
            Event::Rescind(message.required(event::RESCIND)?.required_id(rescind::OFFER_ID)?)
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
        Some(Type::Error | Type::Message | Type::UpdateOperationStatus) | None => Event::Other,
    })
}

fn read_offers(message: &Message<'_>, record: &Bytes) -> Result<Vec<Offer>> {
    let payload = message.message_or_empty(event::OFFERS)?;
    let emptied = payload.with([(offers::OFFERS, Value::ABSENT)]);
    let envelope = Bytes::from(message.with([(event::OFFERS, emptied.into())]));
    let mut list = payload.list(offers::OFFERS, |entry| {
        let (resources, extras) = read_offered(&entry)?;
        Ok(Offer {
            id: entry.required_id(offer::ID)?,
            agent: entry.required_id(offer::AGENT_ID)?,
            host: read_host(&entry, offer::HOSTNAME, offer::ATTRIBUTES)?,
            role: entry.message_or_empty(offer::ALLOCATION_INFO)?.role(allocation::ROLE)?,
            resources,
            extras,
            origin: Origin {
                offer: record.slice_ref(&entry.bytes()),
                event: record.clone(),
                envelope: envelope.clone(),
                offers_in_event: 0,
            },
        })
    })?;
    let count = list.len();
    list.iter_mut().for_each(|offer| offer.origin.offers_in_event = count);
    Ok(list)
}

/// The scalar entries of an offer, and a digest of its extras that ignores their order.
fn read_offered(entry: &Message<'_>) -> Result<(Vec<Resource>, u64)> {
    let (mut scalars, mut extras) = (Vec::new(), 0u64);
    entry.list(offer::RESOURCES, |message| {
        let scalar = read_resource(&message)?;
        if scalar.as_ref().is_none_or(|scalar| scalar.role.is_some() || scalar.revocable || scalar.whole_disk)
        {
            let mut hasher = DefaultHasher::new();
            message.bytes().hash(&mut hasher);
            extras = extras.wrapping_add(hasher.finish());
        }
        scalars.extend(scalar);
        Ok(())
    })?;
    Ok((scalars, extras))
}

fn read_status(status: &Message<'_>) -> Result<TaskUpdate> {
    let uuid = status.text(task_status::UUID)?.filter(|uuid| !uuid.is_empty());
    // An executor can give any reason, but its updates always carry a uuid.
    let from_master = uuid.is_none();
    let reason = status.enumeration(task_status::REASON)?.filter(|_| from_master);
    let state = status.enumeration(task_status::STATE)?.unwrap_or(TaskState::TaskUnknown);
    let progress = match reason {
        _ if is_live(state) => Progress::Live,
        _ if state == TaskState::TaskUnknown => Progress::Doubtful,
        Some(StatusReason::ReasonReconciliation) => Progress::Doubtful,
        Some(_) => Progress::Rejected,
        None if from_master => Progress::Lost,
        None => Progress::Ended,
    };
    Ok(TaskUpdate {
        task: status.required_id(task_status::TASK_ID)?,
        agent: status.id(task_status::AGENT_ID)?,
        progress,
        uuid: uuid.map(Into::into),
    })
}

/// Whether a task in this state holds resources at the master.
pub(super) fn is_live(state: TaskState) -> bool {
    use TaskState::{TaskKilling, TaskRunning, TaskStaging, TaskStarting};
    matches!(state, TaskStaging | TaskStarting | TaskRunning | TaskKilling)
}

/// OFFERS events for `views`, none of them empty. An event shown in full keeps its bytes.
pub(crate) fn offers(encoding: Encoding, mut views: &[View]) -> Result<Vec<Bytes>> {
    if let Some(View { offer, .. }) = views.first() {
        let untouched = |view: &View| {
            view.offer.origin.event.as_ptr() == offer.origin.event.as_ptr() && !view.is_trimmed()
        };
        if views.len() == offer.origin.offers_in_event && views.iter().all(untouched) {
            return Ok(vec![offer.origin.event.clone()]);
        }
    }
    let mut records = Vec::new();
    while let Some(first) = views.first() {
        let (mut list, mut size) = (Vec::new(), 0);
        while size < MERGED_RECORD_LIMIT
            && let Some(view) = views.split_off_first()
        {
            size += view.offer.origin.offer.len();
            list.push(trim(encoding, view)?);
        }
        let envelope = Message::parse(encoding, &first.offer.origin.envelope)?;
        let payload = envelope.required(event::OFFERS)?.with([(offers::OFFERS, Value::List(list))]);
        records.push(envelope.with([(event::OFFERS, payload.into())]).into());
    }
    Ok(records)
}

fn trim(encoding: Encoding, view: &View) -> Result<Value<'_>> {
    let original = &view.offer.origin.offer;
    if !view.is_trimmed() {
        return Ok(Value::Encoded(original.as_ref().into()));
    }
    let message = Message::reparse(encoding, original)?;
    let mut scalars = view.entries();
    let entries = message.list(offer::RESOURCES, |entry| {
        let value = entry.message(resource::SCALAR)?;
        Ok(match value.and_then(|value| Some((value, scalars.next()?))) {
            Some((_, (_, shown))) if shown.is_zero() => None,
            Some((value, (offered, shown))) if shown != offered.amount => {
                let value = value.with([(scalar::VALUE, Value::Double(shown.to_f64()))]);
                Some(entry.with([(resource::SCALAR, value.into())]).into())
            }
            _ => Some(Value::Encoded(entry.bytes())),
        })
    })?;
    Ok(message.with([(offer::RESOURCES, Value::list(entries.into_iter().flatten()))]).into())
}

/// The message of an ERROR event.
pub(crate) fn error_in(encoding: Encoding, record: &[u8]) -> Option<String> {
    Message::parse(encoding, record).ok()?.message(event::ERROR).ok()??.string(error::MESSAGE).ok()?
}

pub(crate) fn heartbeat(encoding: Encoding) -> Vec<u8> {
    Message::empty(encoding).with([(event::TYPE, Type::Heartbeat.into())])
}

pub(crate) fn rescind(encoding: Encoding, offer: &OfferId) -> Vec<u8> {
    build(encoding, Type::Rescind, event::RESCIND, (rescind::OFFER_ID, Value::id(offer)))
}

/// Has no uuid, like the master's own, so that nobody acknowledges it.
pub(crate) fn task_failure(encoding: Encoding, failed: &TaskFailure, unix_time: f64) -> Vec<u8> {
    let (state, reason) = match failed.failure {
        Failure::TaskInvalid => (TaskState::TaskError, StatusReason::ReasonTaskInvalid),
        Failure::GroupInvalid => (TaskState::TaskError, StatusReason::ReasonTaskGroupInvalid),
        Failure::KilledLate => (TaskState::TaskKilled, StatusReason::ReasonInvalidOffers),
    };
    let status = Value::message([
        (task_status::TASK_ID, Value::id(&failed.task)),
        (task_status::STATE, state.into()),
        (task_status::MESSAGE, Value::text(&failed.message)),
        (task_status::AGENT_ID, Value::id(&failed.agent)),
        (task_status::TIMESTAMP, Value::Double(unix_time)),
        (task_status::SOURCE, pb::StatusSource::SourceMaster.into()),
        (task_status::REASON, reason.into()),
    ]);
    build(encoding, Type::Update, event::UPDATE, (update::STATUS, status))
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
