//! `offergate agents`

use std::collections::BTreeSet;

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::Result;
use super::client::{Client, Target, encode};
use super::print::{amount, facts, moment, nonzero, section, table, table_with_resources};
use crate::api::{Agent, AgentDetails, AgentsQuery, Amounts, Earmark, Maintenance, Reservation};
use crate::model::AgentCondition;
use crate::util::text::safe;

#[derive(Args)]
pub(super) struct Arguments {
    /// Words of a hostname, an id, a reserved role or an attribute such as rack=r1; one agent that fits is shown in full
    search: Vec<String>,
    /// Only those in this state
    #[arg(long, value_parser = PossibleValuesParser::new(AgentCondition::ALL.map(AgentCondition::as_str)))]
    state: Option<String>,
    /// How many are on a page
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=5000))]
    limit: u16,
    /// Which page, in order of hostname
    #[arg(long, value_name = "NUMBER", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    page: u32,
}

pub(super) fn run(target: Target, Arguments { search, state, limit, page }: Arguments) -> Result {
    let client = Client::new(target)?;
    let limit = usize::from(limit);
    let offset = Some((page as usize - 1) * limit);
    // One more shows whether there is another page.
    let query = AgentsQuery { search: Some(search.join(" ")), state, offset, limit: Some(limit + 1) };
    let mut agents: Vec<Agent> = client.get(&format!("agents?{}", serde_urlencoded::to_string(query)?))?;
    let has_more = agents.len() > limit;
    agents.truncate(limit);
    if let [agent] = agents.as_slice()
        && !search.is_empty()
        && !has_more
    {
        let details: AgentDetails = client.get(&format!("agents/{}", encode(&agent.id)))?;
        return client.show(&[details], |[details]| describe(details));
    }
    client.show(&agents, |agents| if agents.is_empty() { "No agents.".into() } else { list(agents) })?;
    if has_more {
        eprintln!("note: there are more; see --page {}, or search", page + 1);
    }
    Ok(())
}

fn list(agents: &[Agent]) -> String {
    let others: BTreeSet<&str> =
        agents.iter().flat_map(|agent| agent.total.keys()).map(String::as_str).collect();
    let resources = Vec::from_iter(
        ["cpus", "mem"].into_iter().chain(others.into_iter().filter(|name| !["cpus", "mem"].contains(name))),
    );
    let titles = Vec::from_iter(resources.iter().map(|name| format!("{name} free")));
    let last = [
        "CPUS USED",
        "CPUS OFFERED",
        "STRANDED",
        "FRAMEWORKS",
        "RESERVED FOR",
        "ONLY FOR",
        "ROOM KEPT FOR",
        "MAINTENANCE",
    ];
    let rows = agents.iter().map(|agent| {
        let of = |amounts: &Amounts, name: &str| amount(name, amounts.get(name).copied().unwrap_or_default());
        let free = resources.iter().map(|name| match agent.total.contains_key(*name) {
            true => format!("{} / {}", of(&agent.free, name), of(&agent.total, name)),
            false => String::new(),
        });
        let kept = Vec::from_iter(agent.earmarks.iter().map(|earmark| earmark.name.as_str())).join(", ");
        let roles = BTreeSet::from_iter(agent.reservations.iter().map(|one| one.role.as_str()));
        let last = [
            of(&agent.used, "cpus"),
            of(&agent.offered, "cpus"),
            stranded(agent),
            agent.frameworks.len().to_string(),
            Vec::from_iter(roles).join(", "),
            only(agent).unwrap_or_default(),
            kept,
            agent.maintenance.as_ref().map(maintenance).unwrap_or_default(),
        ];
        ([agent.hostname.clone(), agent.state.clone()], free.collect(), last)
    });
    table_with_resources((["HOST", "STATE"], &titles, last), rows)
}

fn describe(AgentDetails { agent, tasks }: &AgentDetails) -> String {
    let rule = agent.rule.as_ref().map(|rule| {
        format!("{}:{}, for agents where {}", rule.file.as_deref().unwrap_or("line"), rule.line, rule.matches)
    });
    let about = facts([
        ("id", agent.id.clone()),
        (
            "attributes",
            Vec::from_iter(agent.attributes.iter().map(|(name, value)| format!("{name}={value}"))).join(", "),
        ),
        ("only for", only(agent).unwrap_or_default()),
        ("rule", rule.unwrap_or_default()),
        ("maintenance", agent.maintenance.as_ref().map(maintenance).unwrap_or_default()),
        ("total", nonzero(&agent.total)),
        ("used", nonzero(&agent.used)),
        ("offered", offered(agent)),
        ("free", nonzero(&agent.free)),
        ("stranded", stranded(agent)),
    ]);
    let tenants = agent
        .frameworks
        .iter()
        .map(|one| [one.name.clone(), one.id.clone(), nonzero(&one.used), nonzero(&one.offered)]);
    let earmarks = agent.earmarks.iter().map(|Earmark { framework, name, resources }| {
        [
            framework.as_ref().map_or(format!("the group {name}"), |id| format!("{name} ({id})")),
            nonzero(resources),
        ]
    });
    let access: String = agent.access.iter().map(|sentence| safe(sentence) + "\n").collect();
    let reservations = agent.reservations.iter().map(reservation);
    let volumes = agent
        .volumes
        .iter()
        .map(|one| [one.id.clone(), one.role.clone().unwrap_or_default(), amount("disk", one.size)]);
    let tasks = tasks.iter().map(|one| {
        [one.kind.clone(), one.id.clone(), one.name.clone(), nonzero(&one.resources), moment(one.started)]
    });
    [
        section(&format!("{} is {}", safe(&agent.hostname), safe(&agent.state)), &(access + &about))
            .trim_start()
            .into(),
        section("Reservations", &table(["ROLE", "KIND", "RESOURCES", "PRINCIPAL", "LABELS"], reservations)),
        section("Volumes", &table(["ID", "ROLE", "SIZE"], volumes)),
        section("Frameworks", &table(["NAME", "ID", "USED", "OFFERED"], tenants)),
        section("Room is kept for", &table([""; 2], earmarks)),
        section("Tasks", &table(["KIND", "ID", "FRAMEWORK", "RESOURCES", "STARTED"], tasks)),
    ]
    .concat()
}

fn offered(agent: &Agent) -> String {
    match nonzero(&agent.offered_elsewhere) {
        elsewhere if elsewhere.is_empty() => nonzero(&agent.offered),
        elsewhere => {
            format!("{}; of that, {elsewhere} to frameworks that go around the gate", nonzero(&agent.offered))
        }
    }
}

fn reservation(Reservation { role, dynamic, principal, labels, resources }: &Reservation) -> [String; 5] {
    [
        role.clone(),
        if *dynamic { "dynamic" } else { "static" }.into(),
        nonzero(resources),
        principal.clone().unwrap_or_default(),
        Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(", "),
    ]
}

fn maintenance(Maintenance { start, end }: &Maintenance) -> String {
    let end = end.map_or(", with no end".into(), |end| format!(" to {}", moment(end)));
    format!("from {}{end}", moment(*start))
}

/// Every full agent strands some disk, which is no news.
fn stranded(agent: &Agent) -> String {
    let mut stranded = agent.stranded.clone();
    stranded.retain(|name, amount| name != "disk" && *amount > 0.0);
    if stranded.is_empty() { String::new() } else { nonzero(&stranded) }
}

fn only(agent: &Agent) -> Option<String> {
    agent.only.as_ref().map(|groups| if groups.is_empty() { "nobody".into() } else { groups.join(", ") })
}
