//! `offergate status`

use super::Result;
use super::client::{Client, Target};
use super::print::{amount, facts, moment, nonzero, section, span, table};
use crate::api::{Amounts, Cluster, SWITCH_OFF, Status};
use crate::util::text::counted;

pub(super) fn run(target: Target) -> Result {
    let client = Client::new(target)?;
    client.show(&client.get("status")?, describe)
}

fn describe(status: &Status) -> String {
    let observed = status.observed.iter().filter(|framework| !framework.would.is_empty()).map(|framework| {
        let would = framework.would.iter().map(|(reason, count)| format!("{reason} {count}"));
        [framework.id.clone(), framework.name.clone(), Vec::from_iter(would).join(", ")]
    });
    let over = status.observed.iter().flat_map(|framework| {
        framework.over.iter().map(move |over| {
            let of = |figure: f64| amount(&over.resource, figure);
            [
                framework.name.clone(),
                over.resource.clone(),
                of(over.own_use),
                over.whose.clone(),
                of(over.limit),
                of(over.by),
            ]
        })
    });
    let victims = status.observed.iter().flat_map(|framework| {
        framework.would_preempt.iter().map(|victim| {
            [victim.task.clone(), victim.name.clone(), nonzero(&victim.resources), framework.name.clone()]
        })
    });
    let drivers =
        status.drivers.iter().map(|driver| [driver.id.clone(), driver.name.clone(), driver.pid.clone()]);
    let awaited = status.awaited.iter().map(|framework| {
        let fate = framework.removal.map_or("left to the master's failover timeout".into(), |due| {
            format!("to be removed in {}", span((due - status.time).max(0.0)))
        });
        let away = format!("away for {}", span(status.time - framework.since));
        [framework.id.clone(), framework.name.clone(), away, fate]
    });
    let gates = status.gates.iter().map(|gate| {
        let role = if gate.active { "active" } else { "standby" };
        [
            gate.address.clone(),
            role.into(),
            format!("version {}", gate.version),
            format!("policy {}", gate.policy),
        ]
    });
    [
        summary(status) + "\n",
        section("Gates", &table([""; 4], gates)),
        section(
            &format!("Cluster of {}", counted(status.cluster.agents, "agent")),
            &cluster(&status.cluster),
        ),
        section("What enforcement would have done, by reason", &table([""; 3], observed)),
        section(
            "Use that is over a limit",
            &table(["FRAMEWORK", "RESOURCE", "USES", "LIMIT OF", "LIMIT", "OVER BY"], over),
        ),
        section("Tasks that preemption would take", &table(["TASK", "OF", "RESOURCES", "FOR"], victims)),
        section("Frameworks that are awaited back", &table([""; 4], awaited)),
        section("Drivers that depend on this gate", &table([""; 3], drivers)),
        section(
            &format!("Real use cannot be measured on {}", counted(status.unmeasured_agents, "agent")),
            &table(
                [""; 2],
                status.unmeasured.iter().map(|agent| [agent.hostname.clone(), agent.cause.clone()]),
            ),
        ),
    ]
    .concat()
}

fn summary(status: &Status) -> String {
    let config = &status.config;
    let reasons = status.frameworks.iter().map(|(reason, count)| format!("{count} {reason}"));
    let mode = match status.mode.as_str() {
        _ if status.mode_unknown => "unknown, since no active gate has told this one".into(),
        SWITCH_OFF if status.rules_in_other_mode > 0 => {
            format!(
                "{}, by the config, but not for {}",
                status.mode_in_force,
                counted(status.rules_in_other_mode, "rule")
            )
        }
        SWITCH_OFF => format!("{}, by the config", status.mode_in_force),
        mode => format!("{mode}, set by the emergency switch; `offergate mode config` releases it"),
    };
    let file = config.file.as_deref().unwrap_or("no file");
    let known = [
        ("gate", status.obstacle.as_ref().map_or("ready".into(), |cause| format!("not ready: {cause}"))),
        ("version", format!("{}, up for {}", status.version, span(status.time - status.started))),
        ("master", status.leader.clone().unwrap_or_default()),
        ("mode", mode),
        ("config", format!("{file}, policy {}, loaded {}", config.policy, moment(config.loaded))),
        ("frameworks", Vec::from_iter(reasons).join(", ")),
    ];
    let rejected = config.error.iter().flat_map(|error| error.lines()).map(|line| ("rejected", line.into()));
    facts(
        known.into_iter().chain(rejected).chain(
            status.warnings.iter().chain(&config.warnings).map(|warning| ("warning", warning.clone())),
        ),
    )
}

fn cluster(Cluster { total, running, offered, free, unavailable, stranded, .. }: &Cluster) -> String {
    let rows = total.keys().map(|name| {
        let part = |of: &Amounts| amount(name, of.get(name).copied().unwrap_or_default());
        [
            name.clone(),
            part(total),
            part(running),
            part(offered),
            part(free),
            part(stranded),
            part(unavailable),
        ]
    });
    if total.is_empty() {
        String::new()
    } else {
        table(["", "TOTAL", "RUNNING", "OFFERED", "FREE", "STRANDED", "UNAVAILABLE"], rows)
    }
}
