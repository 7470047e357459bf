//! Trial offers, written as the master writes its own, and what the gate must know of an agent for that.

use std::collections::BTreeMap;

use prost::Message as _;

use super::event::build;
use super::message::Message;
use super::parts::{read_ports, read_resource};
use super::schema::pb::{self, ValueType};
use super::schema::{
    Field, address, agent_entry, agent_info, allocation, attribute, domain, event, fault_domain, named,
    offer, offers, range, ranges, reservation, resource, scalar, set, text, time_info, unavailability, url,
};
use super::value::Value;
use super::{Encoding, Result};
use crate::model::{AgentProfile, Ports, Role, Supply, TrialOffer, Unavailability};

/// From an agent's entry in a snapshot.
pub(super) fn read_profile(entry: &Message<'_>, process: &str) -> Result<AgentProfile> {
    let mut stock = Vec::new();
    let mut ports = Ports::default();
    entry.list(agent_entry::TOTAL_RESOURCES, |part| {
        // A disk with a source could not be told from the root disk.
        if part.message(resource::DISK)?.is_none() {
            stock.extend(read_resource(&part)?);
            ports.extend(read_ports(&part)?);
        }
        Ok(())
    })?;
    let info = entry.required(agent_entry::AGENT_INFO)?;
    let copy = |field| Ok((field, Value::List(info.list(field, |part| Ok(Value::Encoded(part.bytes())))?)));
    Ok(AgentProfile {
        stock: Supply::of_ordinary(&stock),
        ports,
        region: read_domain(&info, agent_info::DOMAIN, fault_domain::REGION)?,
        zone: read_domain(&info, agent_info::DOMAIN, fault_domain::ZONE)?,
        non_text_attributes: read_non_text_attributes(&info)?,
        process: process.into(),
        traits: Message::empty(Encoding::Protobuf)
            .with([copy(agent_info::ATTRIBUTES)?, copy(agent_info::DOMAIN)?]),
    })
}

/// The name of the region or the zone, as `part` says.
pub(super) fn read_domain(owner: &Message<'_>, field: Field, part: Field) -> Result<Option<Vec<u8>>> {
    let fault_domain = owner.message_or_empty(field)?.message_or_empty(domain::FAULT_DOMAIN)?;
    Ok(fault_domain.message_or_empty(part)?.text(named::NAME)?.map(Into::into))
}

/// Of several with one name, the master goes by the first.
fn read_non_text_attributes(info: &Message<'_>) -> Result<Vec<String>> {
    let mut is_text = BTreeMap::new();
    info.list(agent_info::ATTRIBUTES, |entry| {
        let kind = entry.enumeration(attribute::TYPE)?;
        is_text
            .entry(entry.string(attribute::NAME)?.unwrap_or_default())
            .or_insert(kind == Some(ValueType::Text));
        Ok(())
    })?;
    Ok(is_text.into_iter().filter(|(_, is_text)| !is_text).map(|(name, _)| name).collect())
}

/// An OFFERS event.
pub(crate) fn event(encoding: Encoding, trial: &TrialOffer) -> Vec<u8> {
    let traits = pb::AgentInfo::decode(trial.profile.traits.as_slice()).unwrap_or_default();
    let ip = trial.address.map(|at| at.ip().to_string());
    let path = format!("/{}", trial.profile.process);
    let url = trial.address.zip(ip.as_ref()).map(|(at, ip)| {
        let address = Value::message([
            (address::HOSTNAME, Value::text(trial.host.raw_name())),
            (address::IP, Value::text(ip)),
            (address::PORT, Value::Integer(at.port().into())),
        ]);
        Value::message([
            (url::SCHEME, Value::text("http")),
            (url::ADDRESS, address),
            (url::PATH, Value::text(&path)),
        ])
    });
    let scalars = trial.resources.iter().map(|entry| {
        let amount = (resource::SCALAR, scalar_value(entry.amount.to_f64()));
        resource_value(trial, entry.name.as_str(), entry.role.as_ref(), ValueType::Scalar, amount)
    });
    let ports = (!trial.ports.is_empty()).then(|| {
        let spans = trial.ports.ranges().map(|ports| ((*ports.start()).into(), (*ports.end()).into()));
        resource_value(trial, Ports::NAME, None, ValueType::Ranges, (resource::RANGES, ranges_value(spans)))
    });
    let offer = Value::message([
        (offer::ID, Value::id(&trial.id)),
        (offer::FRAMEWORK_ID, Value::id(&trial.framework)),
        (offer::AGENT_ID, Value::id(&trial.agent)),
        (offer::HOSTNAME, Value::text(trial.host.raw_name())),
        (offer::RESOURCES, Value::list(scalars.chain(ports))),
        (offer::EXECUTOR_IDS, Value::list(trial.executors.iter().map(Value::id))),
        (offer::ATTRIBUTES, Value::list(traits.attributes.iter().map(attribute_value))),
        (offer::URL, or_absent(url)),
        (offer::UNAVAILABILITY, or_absent(trial.unavailability.map(unavailability_value))),
        (offer::ALLOCATION_INFO, allocation_value(trial)),
        (offer::DOMAIN, or_absent(traits.domain.as_ref().map(domain_value))),
    ]);
    build(encoding, pb::event::Type::Offers, event::OFFERS, (offers::OFFERS, Value::list([offer])))
}

fn resource_value<'a>(
    trial: &'a TrialOffer,
    name: &'a str,
    owner: Option<&'a Role>,
    kind: ValueType,
    amount: (Field, Value<'a>),
) -> Value<'a> {
    let reserved = if trial.refines_reservations {
        let level = |owner| {
            let kind = (reservation::TYPE, pb::ReservationType::Static.into());
            Value::message([(reservation::ROLE, Value::text(owner)), kind])
        };
        (resource::RESERVATIONS, Value::list(owner.map(level)))
    } else {
        (resource::ROLE, owner.map_or(Value::text(Role::DEFAULT), Value::text))
    };
    let allocation = (resource::ALLOCATION_INFO, allocation_value(trial));
    Value::message([
        (resource::NAME, Value::text(name)),
        (resource::TYPE, kind.into()),
        amount,
        reserved,
        allocation,
    ])
}

fn allocation_value(trial: &TrialOffer) -> Value<'_> {
    or_absent(trial.is_multi_role.then(|| Value::message([(allocation::ROLE, Value::text(&trial.role))])))
}

fn attribute_value(entry: &pb::Attribute) -> Value<'_> {
    let spans = |all: &pb::Ranges| ranges_value(all.range.iter().map(|span| (span.begin(), span.end())));
    let items = entry.set.as_ref().map(|set| Value::list(set.item.iter().map(Value::text)));
    let words = entry.text.as_ref().map(|words| Value::text(words.value()));
    Value::message([
        (attribute::NAME, Value::text(entry.name())),
        (attribute::TYPE, entry.r#type().into()),
        (attribute::SCALAR, or_absent(entry.scalar.map(|number| scalar_value(number.value())))),
        (attribute::RANGES, or_absent(entry.ranges.as_ref().map(spans))),
        (attribute::TEXT, or_absent(words.map(|words| Value::message([(text::VALUE, words)])))),
        (attribute::SET, or_absent(items.map(|items| Value::message([(set::ITEM, items)])))),
    ])
}

fn domain_value(place: &pb::Domain) -> Value<'_> {
    fn name(part: Option<&pb::Named>) -> Value<'_> {
        or_absent(part.map(|part| Value::message([(named::NAME, Value::text(part.name()))])))
    }
    let parts = place.fault_domain.as_ref().map(|parts| {
        let region = (fault_domain::REGION, name(parts.region.as_ref()));
        Value::message([region, (fault_domain::ZONE, name(parts.zone.as_ref()))])
    });
    Value::message([(domain::FAULT_DOMAIN, or_absent(parts))])
}

fn unavailability_value<'a>(Unavailability { start, duration }: Unavailability) -> Value<'a> {
    let time = |nanoseconds| Value::message([(time_info::NANOSECONDS, Value::Integer(nanoseconds))]);
    Value::message([
        (unavailability::START, time(start)),
        (unavailability::DURATION, or_absent(duration.map(time))),
    ])
}

fn scalar_value<'a>(amount: f64) -> Value<'a> {
    Value::message([(scalar::VALUE, Value::Double(amount))])
}

fn ranges_value<'a>(spans: impl Iterator<Item = (u64, u64)>) -> Value<'a> {
    let each = spans.map(|(begin, end)| {
        Value::message([
            (range::BEGIN, Value::Integer(begin as i64)),
            (range::END, Value::Integer(end as i64)),
        ])
    });
    Value::message([(ranges::RANGE, Value::list(each))])
}

fn or_absent(value: Option<Value<'_>>) -> Value<'_> {
    value.unwrap_or(Value::ABSENT)
}
