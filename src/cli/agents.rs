//! `offergate agents`

use std::collections::BTreeSet;

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::Result;
use super::client::{Client, Target};
use super::print::{amount, facts, nonzero, section, table, table_with_resources};
use crate::api::{Agent, AgentsQuery, Amounts, Earmark};
use crate::model::AgentCondition;
use crate::util::text::safe;

#[derive(Args)]
pub(super) struct Arguments {
    /// Words of a hostname, an id or an attribute such as rack=r1; one agent that fits is shown in full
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
    client.show(&agents, |agents| match agents.as_slice() {
        [] => "No agents.".into(),
        [agent] if !search.is_empty() && !has_more => describe(agent),
        _ => list(agents),
    })?;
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
    let last = ["CPUS USED", "CPUS OFFERED", "STRANDED", "FRAMEWORKS", "ONLY FOR", "ROOM KEPT FOR"];
    let rows = agents.iter().map(|agent| {
        let of = |amounts: &Amounts, name: &str| amount(name, amounts.get(name).copied().unwrap_or_default());
        let free = resources.iter().map(|name| match agent.total.contains_key(*name) {
            true => format!("{} / {}", of(&agent.free, name), of(&agent.total, name)),
            false => String::new(),
        });
        let kept = Vec::from_iter(agent.earmarks.iter().map(|earmark| earmark.name.as_str())).join(", ");
        let last = [
            of(&agent.used, "cpus"),
            of(&agent.offered, "cpus"),
            stranded(agent),
            agent.frameworks.len().to_string(),
            only(agent).unwrap_or_default(),
            kept,
        ];
        ([agent.hostname.clone(), agent.state.clone()], free.collect(), last)
    });
    table_with_resources((["HOST", "STATE"], &titles, last), rows)
}

fn describe(agent: &Agent) -> String {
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
        ("rule", rule.unwrap_or("none, so anyone may use it".into())),
        ("total", nonzero(&agent.total)),
        ("used", nonzero(&agent.used)),
        ("offered", nonzero(&agent.offered)),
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
    [
        section(&format!("{} is {}", safe(&agent.hostname), safe(&agent.state)), &about).trim_start().into(),
        section("Frameworks", &table(["NAME", "ID", "USED", "OFFERED"], tenants)),
        section("Room is kept for", &table([""; 2], earmarks)),
    ]
    .concat()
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
