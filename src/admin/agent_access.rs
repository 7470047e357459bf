//! Who may use an agent, by all that Mesos and the gate keep it for.

use std::collections::BTreeMap;

use super::amounts::amounts;
use crate::api::{Maintenance, Reservation, Volume};
use crate::engine::AgentStatus;
use crate::gate::observe::Site;
use crate::model::{AgentCondition, Quantities, Resource, Unavailability, secrets};
use crate::policy::AgentRule;

pub(super) fn reservations(site: &Site) -> Vec<Reservation> {
    let mut pools = BTreeMap::<_, Quantities>::new();
    for resource in site.resources.iter() {
        let Some(role) = &resource.role else { continue };
        let pool = pools.entry((role, resource.reservation.as_deref())).or_default();
        pool.add_to(&resource.name, resource.amount);
    }
    let rows = pools.into_iter().map(|((role, dynamic), reserved)| {
        let labels = dynamic.into_iter().flat_map(|reservation| &reservation.labels);
        Reservation {
            role: role.text(),
            dynamic: dynamic.is_some(),
            principal: dynamic.and_then(|reservation| reservation.principal.clone()),
            labels: labels.map(|(key, value)| (key.clone(), secrets::mask_value(key, value))).collect(),
            resources: amounts(&reserved),
        }
    });
    rows.collect()
}

pub(super) fn volumes(site: &Site) -> Vec<Volume> {
    let volumes = site.resources.iter().filter_map(|resource| {
        Some(Volume {
            id: resource.volume.as_ref()?.text(),
            role: resource.role.as_ref().map(|role| role.text()),
            size: resource.amount.to_f64(),
        })
    });
    volumes.collect()
}

pub(super) fn maintenance(planned: Unavailability) -> Maintenance {
    let seconds = |nanoseconds: i64| nanoseconds as f64 / 1e9;
    let start = seconds(planned.start);
    Maintenance { start, end: planned.duration.map(|duration| start + seconds(duration)) }
}

/// Never empty.
pub(super) fn describe(site: &Site, status: &AgentStatus, rule: Option<&AgentRule>) -> Vec<String> {
    let capabilities = [
        (status.is_kept_for_gpus, "It has GPUs, so Mesos offers it only to frameworks with GPU_RESOURCES."),
        (
            status.is_remote,
            "It is in another region, so Mesos offers it only to frameworks with REGION_AWARE.",
        ),
    ];
    let capabilities =
        capabilities.into_iter().filter(|(holds, _)| *holds).map(|(_, sentence)| sentence.into());
    let is_room_kept = status.earmark.is_some() || !status.kept_free.is_empty();
    let sentences =
        (outage(site.condition).map(|cause| format!("Nobody is offered it, since {cause}.")).into_iter())
            .chain(describe_reservations(site))
            .chain(capabilities)
            .chain(rule.map(describe_rule))
            .chain(is_room_kept.then(|| "The gate keeps some room on it from others at present.".into()));
    let sentences = Vec::from_iter(sentences);
    if sentences.is_empty() { vec!["Anyone may use it.".into()] } else { sentences }
}

fn outage(condition: AgentCondition) -> Option<&'static str> {
    Some(match condition {
        AgentCondition::Active => return None,
        AgentCondition::Disconnected => "its connection to the master has broken",
        AgentCondition::Deactivated => "an operator has deactivated it",
        AgentCondition::Draining => "an operator is draining it",
        AgentCondition::Drained => "an operator has drained it",
        AgentCondition::Recovering => "it has yet to come back after a failover of the master",
        AgentCondition::Unreachable => "the master no longer lists it",
    })
}

fn describe_reservations(site: &Site) -> Option<String> {
    let mut roles = Vec::from_iter(site.resources.iter().filter_map(|resource| resource.role.as_ref()));
    roles.sort();
    roles.dedup();
    let noun = if roles.len() == 1 { "role" } else { "roles" };
    let roles =
        roles.iter().map(|role| format!("\"{role}\"")).reduce(|all, next| format!("{all} and {next}"))?;
    let open = Resource::sum(site.resources.iter().filter(|resource| resource.role.is_none()));
    let reserved = Resource::sum(site.resources.iter().filter(|resource| resource.role.is_some()));
    let whole = reserved.iter().filter(|(name, _)| open.get(name).is_zero()).map(|(name, _)| name.as_str());
    let part = match Vec::from_iter(whole) {
        _ if open.is_zero() => "all of it".into(),
        whole if whole.is_empty() => "a part of it".into(),
        whole if whole.len() == reserved.iter().count() => format!("all of its {}", whole.join(" and ")),
        whole => format!("all of its {}, and a part of the rest,", whole.join(" and ")),
    };
    Some(format!("Mesos reserves {part} for the {noun} {roles}."))
}

fn describe_rule(rule: &AgentRule) -> String {
    let noun = if rule.only.len() == 1 { "group" } else { "groups" };
    match rule.only.iter().map(|group| format!("\"{group}\"")).reduce(|all, next| format!("{all} and {next}"))
    {
        Some(groups) => format!("Among enforced frameworks, a rule keeps it for the {noun} {groups}."),
        None => "A rule keeps all enforced frameworks off it.".into(),
    }
}
