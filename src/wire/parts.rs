//! Readers for the messages that calls, events and snapshots have in common.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::constraints::read_filters;
use super::message::{Message, lossy, read_name};
use super::schema::{
    Field, attribute, capability, command, disk, disk_source, environment, executor_info, framework_info, id,
    label, labels, pb, persistence, range, ranges, reservation, resource, scalar, text, variable,
};
use super::{Error, Result};
use crate::model::{
    Command, Executor, FrameworkId, FrameworkInfo, Host, Ports, Reservation, Resource, Role, Scalar, secrets,
};
use crate::util::text::bounded;

const MOST_FRAMEWORK_LABELS: usize = 1000;

/// An identifier type of the model.
pub(crate) trait Id: for<'a> From<&'a [u8]> {}
impl<T: for<'a> From<&'a [u8]>> Id for T {}

impl Message<'_> {
    pub(crate) fn id<T: Id>(&self, field: Field) -> Result<Option<T>> {
        self.message(field)?.map(read_id).transpose()
    }

    pub(crate) fn required_id<T: Id>(&self, field: Field) -> Result<T> {
        read_id(self.required(field)?)
    }

    pub(crate) fn ids<T: Id>(&self, field: Field) -> Result<Vec<T>> {
        self.list(field, read_id)
    }

    pub(crate) fn roles(&self, field: Field) -> Result<Vec<Role>> {
        Ok(self.texts(field)?.iter().map(|role| Role::from(&**role)).collect())
    }

    pub(super) fn role(&self, field: Field) -> Result<Option<Role>> {
        Ok(self.text(field)?.map(|role| Role::from(&*role)))
    }

    /// The scalar entries of a resource list.
    pub(crate) fn resources(&self, field: Field) -> Result<Vec<Resource>> {
        Ok(self.resources_and_ports(field)?.0)
    }

    pub(super) fn resources_and_ports(&self, field: Field) -> Result<(Vec<Resource>, Ports)> {
        let mut scalars = Vec::new();
        let mut ports = Ports::default();
        self.list(field, |entry| {
            match read_resource(&entry)? {
                Some(scalar) => scalars.push(scalar),
                None => ports.extend(read_ports(&entry)?),
            }
            Ok(())
        })?;
        Ok((scalars, ports))
    }

    /// For a text that the gate keeps.
    fn bounded_string(&self, field: Field) -> Result<Option<String>> {
        Ok(self.text(field)?.map(|text| bounded(&lossy(&text))))
    }

    pub(super) fn labels(&self, field: Field) -> Result<Vec<(String, String)>> {
        self.message_or_empty(field)?.list(labels::LABELS, |entry| {
            let part = |field| entry.string(field).map(Option::unwrap_or_default);
            Ok((part(label::KEY)?, part(label::VALUE)?))
        })
    }
}

fn read_id<T: Id>(message: Message<'_>) -> Result<T> {
    Ok(T::from(&message.text(id::VALUE)?.ok_or(Error::Missing(id::VALUE.name))?))
}

/// `None` for ranges and sets, which no policy limits.
pub(super) fn read_resource(entry: &Message<'_>) -> Result<Option<Resource>> {
    let Some(value) = entry.message(resource::SCALAR)? else { return Ok(None) };
    let name = entry.text(resource::NAME)?.unwrap_or_default();
    let (role, reservation) = read_reservation(entry)?;
    let (volume, source) = match &entry.message(resource::DISK)? {
        None => (None, None),
        Some(disk) => (
            disk.message_or_empty(disk::PERSISTENCE)?.text(persistence::ID)?,
            disk.message_or_empty(disk::SOURCE)?.enumeration::<pb::DiskType>(disk_source::TYPE)?,
        ),
    };
    Ok(Some(Resource {
        name: read_name(&name),
        amount: Scalar::from_f64(value.double(scalar::VALUE)?.unwrap_or_default()),
        role,
        reservation,
        volume: volume.map(|id| (*id).into()),
        whole_disk: source.is_some_and(|source| source != pb::DiskType::Path),
        revocable: entry.message(resource::REVOCABLE)?.is_some(),
    }))
}

/// Empty for any other resource, and for reserved ports.
pub(super) fn read_ports(entry: &Message<'_>) -> Result<Vec<RangeInclusive<u32>>> {
    if entry.text(resource::NAME)?.as_deref() != Some(Ports::NAME.as_bytes())
        || read_reservation(entry)?.0.is_some()
    {
        return Ok(Vec::new());
    }
    entry.message_or_empty(resource::RANGES)?.list(ranges::RANGE, |part| {
        let port = |field| part.long(field).unwrap_or_default().clamp(0, i32::MAX.into()) as u32;
        Ok(port(range::BEGIN)..=port(range::END))
    })
}

/// Reads both formats alike. The stack wins where a resource carries both.
fn read_reservation(entry: &Message<'_>) -> Result<(Option<Role>, Option<Arc<Reservation>>)> {
    let mut top = None;
    entry.list(resource::RESERVATIONS, |level| {
        top = Some(level);
        Ok(())
    })?;
    let (role, dynamic) = match top {
        Some(top) => {
            let is_dynamic = top.enumeration(reservation::TYPE)? == Some(pb::ReservationType::Dynamic);
            (top.text(reservation::ROLE)?, is_dynamic.then_some(top))
        }
        None => (entry.text(resource::ROLE)?, entry.message(resource::RESERVATION)?),
    };
    let role = role.filter(|role| **role != *Role::DEFAULT.as_bytes()).map(|role| Role::from(&*role));
    let (Some(owner), Some(dynamic)) = (role.clone(), dynamic) else { return Ok((role, None)) };
    let labels = dynamic.labels(reservation::LABELS)?;
    let principal = dynamic.string(reservation::PRINCIPAL)?;
    Ok((role, Some(Arc::new(Reservation::new(owner, principal, labels)))))
}

pub(super) fn read_executor(info: &Message<'_>) -> Result<Executor> {
    let (resources, ports) = info.resources_and_ports(executor_info::RESOURCES)?;
    Ok(Executor {
        id: info.required_id(executor_info::EXECUTOR_ID)?,
        resources,
        ports,
        runs_groups: info.enumeration(executor_info::TYPE)? == Some(pb::ExecutorType::Default),
        command: read_command(info, executor_info::COMMAND)?,
    })
}

pub(super) fn read_command(owner: &Message<'_>, field: Field) -> Result<Option<Command>> {
    let Some(info) = owner.message(field)? else { return Ok(None) };
    let mut line = info.string(command::VALUE)?.unwrap_or_default();
    let arguments = info.texts(command::ARGUMENTS)?;
    let repeats_program = arguments.first().is_some_and(|first| line.as_bytes().ends_with(first));
    for argument in arguments.iter().skip(repeats_program.into()).map(|text| String::from_utf8_lossy(text)) {
        if !line.is_empty() {
            line.push(' ');
        }
        match argument.is_empty() || argument.contains(|c: char| c.is_whitespace() || "'\"\\;".contains(c)) {
            true => line += &format!("'{}'", argument.replace('\'', r"'\''")),
            false => line += &argument,
        }
    }
    let environment = info.message_or_empty(command::ENVIRONMENT)?.list(environment::VARIABLES, |entry| {
        let part = |field| entry.string(field).map(Option::unwrap_or_default);
        Ok((part(variable::NAME)?, part(variable::VALUE)?))
    })?;
    Ok(Some(Command { line, environment, labels: Vec::new() }))
}

pub(super) fn read_framework(info: &Message<'_>) -> Result<FrameworkInfo> {
    let capabilities = info.list(framework_info::CAPABILITIES, |c| c.enumeration(capability::TYPE))?;
    let has = |capability: pb::CapabilityType| capabilities.contains(&Some(capability));
    let roles = if has(pb::CapabilityType::MultiRole) {
        info.roles(framework_info::ROLES)?
    } else {
        vec![info.role(framework_info::ROLE)?.unwrap_or_else(|| Role::DEFAULT.into())]
    };
    let labels = info.labels(framework_info::LABELS)?;
    Ok(FrameworkInfo {
        id: info.id::<FrameworkId>(framework_info::ID)?.filter(|id| !id.as_ref().is_empty()),
        name: info.bounded_string(framework_info::NAME)?.unwrap_or_default(),
        user: info.bounded_string(framework_info::USER)?.unwrap_or_default(),
        principal: info.bounded_string(framework_info::PRINCIPAL)?,
        hostname: info.bounded_string(framework_info::HOSTNAME)?,
        webui_url: info.string(framework_info::WEBUI_URL)?.as_deref().map(secrets::bounded_value),
        roles,
        labels: labels.iter().take(MOST_FRAMEWORK_LABELS).map(secrets::bounded_label).collect(),
        failover_timeout: info.double(framework_info::FAILOVER_TIMEOUT)?.unwrap_or_default(),
        // The master judges whether they are valid.
        offer_filters: read_filters(info).unwrap_or_default(),
        takes_gpus: has(pb::CapabilityType::GpuResources),
        is_region_aware: has(pb::CapabilityType::RegionAware),
        is_multi_role: has(pb::CapabilityType::MultiRole),
        refines_reservations: has(pb::CapabilityType::ReservationRefinement),
    })
}

pub(super) fn read_host(message: &Message<'_>, name: Field, attributes: Field) -> Result<Host> {
    let mut packed = Vec::new();
    message.list(attributes, |entry| {
        let value = match entry.message(attribute::SCALAR)? {
            Some(number) => {
                number.double(scalar::VALUE)?.map(|number| number.to_string().into_bytes().into())
            }
            None => entry.message_or_empty(attribute::TEXT)?.text(text::VALUE)?,
        };
        Host::add_attribute(
            &entry.text(attribute::NAME)?.unwrap_or_default(),
            &value.unwrap_or_default(),
            &mut packed,
        );
        Ok(())
    })?;
    Ok(Host::named(&message.text(name)?.unwrap_or_default(), &mut packed))
}
