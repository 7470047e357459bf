//! The messages of the simulated master and frameworks, in either encoding.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::model::{
    AgentCondition, FrameworkId, FrameworkInfo, Name, Offer, OfferResponse, Progress, Quantities, Resource,
    Scalar, Snapshot, TaskUpdate,
};
use crate::wire::event::build;
use crate::wire::schema::pb::{self, StatusReason, TaskState};
use crate::wire::schema::{
    Field, accept, agent_entry, agent_info, agent_list, call, decline, event, filters, framework_entry,
    framework_info, framework_list, launch, offer, offers, operation, operator_response, registration,
    resource, scalar, state, subscribed, task, task_info, task_list, task_status, update,
};
use crate::wire::snapshot::Query;
use crate::wire::{Encoding, Message, Value};

pub(super) fn subscribe(encoding: Encoding, info: &FrameworkInfo) -> Vec<u8> {
    let payload = Value::message([(registration::FRAMEWORK_INFO, describe(info))]);
    Message::empty(encoding).with([
        (call::FRAMEWORK_ID, info.id.as_ref().map_or(Value::ABSENT, Value::id)),
        (call::TYPE, pb::call::Type::Subscribe.into()),
        (call::SUBSCRIBE, payload),
    ])
}

pub(super) fn answer(encoding: Encoding, framework: &FrameworkId, answer: &OfferResponse) -> Vec<u8> {
    let ids = Value::list(answer.offers.iter().map(Value::id));
    let filters = Value::message([(filters::REFUSE_SECONDS, Value::Double(answer.refuse.as_secs_f64()))]);
    if answer.operations.is_empty() {
        let payload = Value::message([(decline::OFFER_IDS, ids), (decline::FILTERS, filters)]);
        return request(encoding, framework, pb::call::Type::Decline, (call::DECLINE, payload));
    }
    let operations = answer.operations.iter().map(|launch| {
        let tasks = launch.action.tasks().iter().map(|task| {
            Value::message([
                (task_info::NAME, Value::text(&task.id)),
                (task_info::TASK_ID, Value::id(&task.id)),
                (task_info::AGENT_ID, Value::id(&task.agent)),
                (task_info::RESOURCES, resources(&task.resources)),
            ])
        });
        Value::message([
            (operation::TYPE, pb::OperationType::Launch.into()),
            (operation::LAUNCH, Value::message([(launch::TASK_INFOS, Value::list(tasks))])),
        ])
    });
    let payload =
        [(accept::OFFER_IDS, ids), (accept::OPERATIONS, Value::list(operations)), (accept::FILTERS, filters)];
    request(encoding, framework, pb::call::Type::Accept, (call::ACCEPT, Value::message(payload)))
}

pub(super) fn revive(encoding: Encoding, framework: &FrameworkId) -> Vec<u8> {
    request(encoding, framework, pb::call::Type::Revive, (call::REVIVE, Value::ABSENT))
}

fn request(
    encoding: Encoding,
    framework: &FrameworkId,
    kind: pb::call::Type,
    payload: (Field, Value<'_>),
) -> Vec<u8> {
    Message::empty(encoding).with([
        (call::FRAMEWORK_ID, Value::id(framework)),
        (call::TYPE, kind.into()),
        payload,
    ])
}

pub(super) fn subscribed(encoding: Encoding, framework: &FrameworkId) -> Vec<u8> {
    build(
        encoding,
        pb::event::Type::Subscribed,
        event::SUBSCRIBED,
        (subscribed::FRAMEWORK_ID, Value::id(framework)),
    )
}

pub(super) fn offers(encoding: Encoding, framework: &FrameworkId, list: &[Offer]) -> Vec<u8> {
    let list = list.iter().map(|offer| {
        Value::message([
            (offer::ID, Value::id(&offer.id)),
            (offer::FRAMEWORK_ID, Value::id(framework)),
            (offer::AGENT_ID, Value::id(&offer.agent)),
            (offer::HOSTNAME, Value::text(offer.host.raw_name())),
            (offer::RESOURCES, resources(&offer.resources)),
        ])
    });
    build(encoding, pb::event::Type::Offers, event::OFFERS, (offers::OFFERS, Value::list(list)))
}

pub(super) fn update(encoding: Encoding, update: &TaskUpdate) -> Vec<u8> {
    let (state, reason) = match update.progress {
        Progress::Live => (TaskState::TaskRunning, Value::ABSENT),
        Progress::Ended => (TaskState::TaskFinished, Value::ABSENT),
        _ => (TaskState::TaskLost, StatusReason::ReasonInvalidOffers.into()),
    };
    let in_json = |uuid: &Vec<u8>| BASE64_STANDARD.encode(uuid).into_bytes();
    let uuid =
        if encoding == Encoding::Json { update.uuid.as_ref().map(in_json) } else { update.uuid.clone() };
    let status = Value::message([
        (task_status::TASK_ID, Value::id(&update.task)),
        (task_status::STATE, state.into()),
        (task_status::AGENT_ID, update.agent.as_ref().map_or(Value::ABSENT, Value::id)),
        (task_status::REASON, reason),
        (task_status::UUID, uuid.as_ref().map_or(Value::ABSENT, Value::text)),
    ]);
    build(encoding, pb::event::Type::Update, event::UPDATE, (update::STATUS, status))
}

pub(super) fn state(snapshot: &Snapshot, query: Query) -> Vec<u8> {
    let tasks = snapshot.frameworks.iter().flat_map(|(owner, framework)| {
        framework.tasks.iter().map(move |task| {
            Value::message([
                (task::TASK_ID, Value::id(&task.id)),
                (task::FRAMEWORK_ID, Value::id(owner)),
                (task::AGENT_ID, Value::id(&task.agent)),
                (task::RESOURCES, resources(&task.resources)),
            ])
        })
    });
    let frameworks = snapshot.frameworks.values().map(|framework| {
        Value::message([
            (framework_entry::FRAMEWORK_INFO, describe(&framework.info)),
            (framework_entry::CONNECTED, Value::Flag(framework.connected)),
            (framework_entry::ALLOCATED_RESOURCES, amounts(&framework.allocated)),
        ])
    });
    let agents = snapshot.agents.iter().map(|(id, agent)| {
        let info =
            [(agent_info::HOSTNAME, Value::text(agent.host.raw_name())), (agent_info::ID, Value::id(id))];
        Value::message([
            (agent_entry::AGENT_INFO, Value::message(info)),
            (agent_entry::ACTIVE, Value::Flag(agent.condition == AgentCondition::Active)),
            (agent_entry::TOTAL_RESOURCES, resources(&agent.resources)),
            (
                agent_entry::ALLOCATED_RESOURCES,
                if agent.is_busy { resources(&agent.resources) } else { Value::ABSENT },
            ),
        ])
    });
    let frameworks = Value::message([(framework_list::FRAMEWORKS, Value::list(frameworks))]);
    let agents = Value::message([(agent_list::AGENTS, Value::list(agents))]);
    let answer = match query {
        Query::GetAgents => (operator_response::GET_AGENTS, agents),
        Query::GetFrameworks => (operator_response::GET_FRAMEWORKS, frameworks),
        _ => {
            let tasks = Value::message([(task_list::TASKS, Value::list(tasks))]);
            let parts =
                [(state::GET_TASKS, tasks), (state::GET_FRAMEWORKS, frameworks), (state::GET_AGENTS, agents)];
            (operator_response::GET_STATE, Value::message(parts))
        }
    };
    Message::empty(Encoding::Protobuf).with([answer])
}

fn describe(info: &FrameworkInfo) -> Value<'_> {
    Value::message([
        (framework_info::USER, Value::text(&info.user)),
        (framework_info::NAME, Value::text(&info.name)),
        (framework_info::ID, info.id.as_ref().map_or(Value::ABSENT, Value::id)),
        (framework_info::FAILOVER_TIMEOUT, Value::Double(info.failover_timeout)),
    ])
}

fn resources(list: &[Resource]) -> Value<'_> {
    Value::list(list.iter().map(|entry| amount(&entry.name, entry.amount)))
}

fn amounts(all: &Quantities) -> Value<'_> {
    Value::list(all.iter().map(|(name, value)| amount(name, value)))
}

fn amount(name: &Name, value: Scalar) -> Value<'_> {
    Value::message([
        (resource::NAME, Value::text(name.as_str())),
        (resource::TYPE, pb::ValueType::Scalar.into()),
        (resource::SCALAR, Value::message([(scalar::VALUE, Value::Double(value.to_f64()))])),
    ])
}
