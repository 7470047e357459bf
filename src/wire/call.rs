//! Scheduler calls: reading a framework's, rewriting its answers, and making the gate's own.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::time::Duration;

use prost::Message as _;

use super::constraints::read_constraints;
use super::message::Message;
use super::parts::read_framework;
use super::schema::pb::call::Type;
use super::schema::{
    Field, accept, call, decline, filters, framework_info, inverse_answer, kill, pb, reconcile,
    reconciled_task, registration, roles,
};
use super::value::Value;
use super::{Encoding, Error, Result, operation};
use crate::model::{
    FrameworkId, GateCall, InverseAnswer, OfferResponse, Registration, Request, Rewrite, Role, TaskId,
};

/// Twice the agents of the largest cluster, for a DECLINE of all at once.
const MOST_OFFERS: usize = 100_000;
const DEFAULT_REFUSE: Duration = Duration::from_secs(5);
const LONGEST_REFUSE: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Debug)]
pub(crate) struct Call {
    pub framework: Option<FrameworkId>,
    pub kind: Kind,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Subscribe(Registration),
    Request(Request),
    Kill(TaskId),
    Reconcile,
    /// Of the type that is called UNKNOWN.
    Unknown,
    /// Of no concern to policy, or lacking its payload, which the master will say.
    Other,
}

pub(crate) fn read(encoding: Encoding, body: &[u8]) -> Result<Call> {
    let entries = Cell::new(0);
    let message = Message::parse(encoding, body)?.counting(&entries);
    let kind = read_kind(&message)?.unwrap_or(Kind::Other);
    Ok(Call { framework: message.id(call::FRAMEWORK_ID)?, kind })
}

fn read_kind(message: &Message<'_>) -> Result<Option<Kind>> {
    let registered = |field| message.message(field)?.as_ref().map(read_registration).transpose();
    let named_roles = |field| message.message_or_empty(field)?.roles(roles::ROLES);
    let Some(kind) = message.enumeration(call::TYPE)? else { return Ok(None) };
    let request = match kind {
        Type::Subscribe => return Ok(registered(call::SUBSCRIBE)?.map(Kind::Subscribe)),
        Type::Kill => return Ok(message.message_or_empty(call::KILL)?.id(kill::TASK_ID)?.map(Kind::Kill)),
        Type::Reconcile => return Ok(Some(Kind::Reconcile)),
        Type::Unknown => return Ok(Some(Kind::Unknown)),
        Type::UpdateFramework => registered(call::UPDATE_FRAMEWORK)?.map(Request::Update),
        Type::Accept => AnswerLayout::ACCEPT.read(message)?.map(Request::Respond),
        Type::Decline => AnswerLayout::DECLINE.read(message)?.map(Request::Respond),
        Type::AcceptInverseOffers => read_inverse_answer(message, true)?,
        Type::DeclineInverseOffers => read_inverse_answer(message, false)?,
        Type::Revive => Some(Request::Revive(named_roles(call::REVIVE)?)),
        Type::Suppress => Some(Request::Suppress(named_roles(call::SUPPRESS)?)),
        Type::Teardown => Some(Request::Teardown),
        _ => None,
    };
    Ok(request.map(Kind::Request))
}

fn read_registration(payload: &Message<'_>) -> Result<Registration> {
    Ok(Registration {
        info: read_framework(&payload.required(registration::FRAMEWORK_INFO)?)?,
        suppressed: payload.roles(registration::SUPPRESSED_ROLES)?.into_iter().collect(),
        constraints: read_constraints(payload).unwrap_or_default(),
    })
}

fn read_inverse_answer(message: &Message<'_>, accepts: bool) -> Result<Option<Request>> {
    let field = if accepts { call::ACCEPT_INVERSE_OFFERS } else { call::DECLINE_INVERSE_OFFERS };
    let layout = AnswerLayout {
        payload: field,
        offers: inverse_answer::INVERSE_OFFER_IDS,
        operations: None,
        filters: inverse_answer::FILTERS,
    };
    let answer = |OfferResponse { offers, refuse, .. }| InverseAnswer { offers, accepts, refuse };
    Ok(layout.read(message)?.map(answer).map(Request::AnswerInverse))
}

/// Applies `changes` to a call that [`read`] found to be an answer.
pub(crate) fn rewrite(encoding: Encoding, body: &[u8], changes: &Rewrite) -> Result<Vec<u8>> {
    let message = Message::parse(encoding, body)?;
    let is_accept = message.enumeration(call::TYPE)? == Some(Type::Accept);
    let layout = if is_accept { AnswerLayout::ACCEPT } else { AnswerLayout::DECLINE };
    let original = message.required(layout.payload)?;

    let mut fields = Vec::new();
    if let Some(offers) = &changes.offers {
        fields.push((layout.offers, Value::list(offers.iter().map(Value::id))));
    }
    if let Some(refuse) = changes.refuse {
        let seconds = (filters::REFUSE_SECONDS, Value::Double(refuse.as_secs_f64()));
        fields.push((layout.filters, original.message_or_empty(layout.filters)?.with([seconds]).into()));
    }
    if !changes.cuts.is_empty() {
        let mut positions = 0..;
        let kept = original.list(accept::OPERATIONS, |message| {
            operation::rewrite(message, positions.next().unwrap_or_default(), changes)
        })?;
        fields.push((accept::OPERATIONS, Value::list(kept.into_iter().flatten())));
    }
    Ok(message.with([(layout.payload, original.with(fields).into())]))
}

/// The tasks that a RECONCILE asks about. With none, it asks about all.
pub(crate) fn reconciled_tasks(encoding: Encoding, body: &[u8]) -> Result<BTreeSet<TaskId>> {
    let payload = Message::parse(encoding, body)?.required(call::RECONCILE)?;
    let tasks = payload.list(reconcile::TASKS, |task| task.required_id(reconciled_task::TASK_ID))?;
    Ok(tasks.into_iter().collect())
}

pub(crate) fn reconcile_without(
    encoding: Encoding,
    body: &[u8],
    answered: &BTreeSet<TaskId>,
) -> Result<Vec<u8>> {
    let message = Message::parse(encoding, body)?;
    let payload = message.required(call::RECONCILE)?;
    let rest = payload.list(reconcile::TASKS, |task| {
        let is_answered = answered.contains(&task.required_id(reconciled_task::TASK_ID)?);
        Ok((!is_answered).then(|| Value::Encoded(task.bytes())))
    })?;
    let payload = payload.with([(reconcile::TASKS, Value::list(rest.into_iter().flatten()))]);
    Ok(message.with([(call::RECONCILE, payload.into())]))
}

/// Where ACCEPT and DECLINE keep the parts that they share.
struct AnswerLayout {
    payload: Field,
    offers: Field,
    operations: Option<Field>,
    filters: Field,
}

impl AnswerLayout {
    const ACCEPT: Self = Self {
        payload: call::ACCEPT,
        offers: accept::OFFER_IDS,
        operations: Some(accept::OPERATIONS),
        filters: accept::FILTERS,
    };
    const DECLINE: Self = Self {
        payload: call::DECLINE,
        offers: decline::OFFER_IDS,
        operations: None,
        filters: decline::FILTERS,
    };

    fn read(&self, message: &Message<'_>) -> Result<Option<OfferResponse>> {
        let Some(payload) = message.message(self.payload)? else { return Ok(None) };
        let operations = self.operations.map(|field| operation::read_all(&payload, field));
        let refuse = match payload.message_or_empty(self.filters)?.double(filters::REFUSE_SECONDS)? {
            Some(seconds) if seconds >= 0.0 => {
                Duration::from_secs_f64(seconds.min(LONGEST_REFUSE.as_secs_f64()).abs())
            }
            _ => DEFAULT_REFUSE,
        };
        let offers = payload.ids(self.offers)?;
        if offers.len() > MOST_OFFERS {
            return Err(Error::TooMany("offers", MOST_OFFERS));
        }
        let operations = operations.transpose()?.unwrap_or_default();
        Ok(Some(OfferResponse { offers, operations, refuse, ..OfferResponse::default() }))
    }
}

/// The gate's own calls are always protobuf; the master takes any mix of encodings.
pub(crate) fn encode(framework: &FrameworkId, own: &GateCall) -> Vec<u8> {
    let named =
        |roles: &[Role]| pb::Roles { roles: roles.iter().map(|role| role.as_ref().to_vec()).collect() };
    let mut call = pb::Call { framework_id: Some(id(framework)), ..Default::default() };
    let kind = match own {
        GateCall::Decline { offers, refuse } => {
            call.decline = Some(pb::Decline {
                offer_ids: offers.iter().map(id).collect(),
                filters: Some(pb::Filters { refuse_seconds: Some(refuse.as_secs_f64()) }),
            });
            Type::Decline
        }
        GateCall::AnswerInverse(InverseAnswer { offers, accepts, refuse }) => {
            let (payload, kind) = match accepts {
                true => (&mut call.accept_inverse_offers, Type::AcceptInverseOffers),
                false => (&mut call.decline_inverse_offers, Type::DeclineInverseOffers),
            };
            *payload = Some(pb::InverseAnswer {
                inverse_offer_ids: offers.iter().map(id).collect(),
                filters: Some(pb::Filters { refuse_seconds: Some(refuse.as_secs_f64()) }),
            });
            kind
        }
        GateCall::Suppress { roles } => {
            call.suppress = Some(named(roles));
            Type::Suppress
        }
        GateCall::Revive { roles } => {
            call.revive = Some(named(roles));
            Type::Revive
        }
        GateCall::Kill { task, agent, grace } => {
            let period = |grace: Duration| pb::TimeInfo { nanoseconds: grace.as_nanos().try_into().ok() };
            let kill_policy = grace.map(|grace| pb::KillPolicy { grace_period: Some(period(grace)) });
            call.kill = Some(pb::Kill { task_id: Some(id(task)), agent_id: Some(id(agent)), kill_policy });
            Type::Kill
        }
        GateCall::Shutdown { executor, agent } => {
            call.shutdown = Some(pb::Shutdown { executor_id: Some(id(executor)), agent_id: Some(id(agent)) });
            Type::Shutdown
        }
    };
    call.set_type(kind);
    call.encode_to_vec()
}

/// A call that changes nothing, to ask the master whether it takes some credentials.
pub(crate) fn probe(framework: &FrameworkId) -> Vec<u8> {
    let framework_id = Some(id(framework));
    let request = Some(pb::Marker {});
    pb::Call { framework_id, r#type: Some(Type::Request.into()), request, ..Default::default() }
        .encode_to_vec()
}

/// The same call made harmless, unless it has nothing beside a REVIVE that the master could refuse.
pub(crate) fn probe_like(encoding: Encoding, body: &[u8]) -> Result<Option<Vec<u8>>> {
    let message = Message::parse(encoding, body)?;
    let is_plain = message.has_only(&[call::FRAMEWORK_ID, call::TYPE, call::REVIVE]);
    Ok((!is_plain)
        .then(|| message.with([(call::TYPE, Type::Request.into()), (call::REQUEST, Value::message([]))])))
}

pub(super) fn id(value: &impl AsRef<[u8]>) -> pb::Id {
    pb::Id { value: Some(value.as_ref().to_vec()) }
}

/// The FrameworkInfo of a SUBSCRIBE or UPDATE_FRAMEWORK, still encoded.
pub(crate) fn info_of(encoding: Encoding, body: &[u8]) -> Result<Vec<u8>> {
    let message = Message::parse(encoding, body)?;
    let payload = message.required(registration_field(&message)?)?;
    Ok(payload.required(registration::FRAMEWORK_INFO)?.bytes().into_owned())
}

/// A SUBSCRIBE or UPDATE_FRAMEWORK with another `failover_timeout`.
pub(crate) fn with_failover_timeout(encoding: Encoding, body: &[u8], seconds: f64) -> Result<Vec<u8>> {
    let message = Message::parse(encoding, body)?;
    let field = registration_field(&message)?;
    let payload = message.required(field)?;
    let timeout = (framework_info::FAILOVER_TIMEOUT, Value::Double(seconds));
    let info = payload.required(registration::FRAMEWORK_INFO)?.with([timeout]);
    Ok(message.with([(field, payload.with([(registration::FRAMEWORK_INFO, info.into())]).into())]))
}

/// An UPDATE_FRAMEWORK that gives an encoded FrameworkInfo its id, a timeout and perhaps a principal.
pub(crate) fn update(
    encoding: Encoding,
    framework: &FrameworkId,
    info: &[u8],
    seconds: f64,
    principal: Option<&str>,
) -> Result<Vec<u8>> {
    let changes = [
        (framework_info::ID, Value::id(framework)),
        (framework_info::FAILOVER_TIMEOUT, Value::Double(seconds)),
    ];
    let mut info = Message::parse(encoding, info)?.with(changes);
    if let Some(principal) = principal {
        info = Message::parse(encoding, &info)
            .map(|info| info.with([(framework_info::PRINCIPAL, Value::text(principal))]))?;
    }
    Ok(Message::empty(encoding).with([
        (call::FRAMEWORK_ID, Value::id(framework)),
        (call::TYPE, Type::UpdateFramework.into()),
        (call::UPDATE_FRAMEWORK, Value::message([(registration::FRAMEWORK_INFO, info.into())])),
    ]))
}

pub(super) fn registration_field(message: &Message<'_>) -> Result<Field> {
    let is_update = message.enumeration(call::TYPE)? == Some(Type::UpdateFramework);
    Ok(if is_update { call::UPDATE_FRAMEWORK } else { call::SUBSCRIBE })
}
