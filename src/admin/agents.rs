//! The handlers of `/api/v1/agents`. Only the agents of one page are looked up in the engine.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;

use super::active_state::ActiveState;
use super::amounts::amounts;
use super::overview::Overview;
use super::{Admin, Parameters, Refusal, Result, agent_access, json, rule_at, search};
use crate::api::{Agent, AgentDetails, AgentsQuery, Earmark, Task, Tenant};
use crate::engine::{AgentStatus, Resident};
use crate::gate::observe::Site;
use crate::model::{AgentCondition, AgentId, FrameworkId, IndexSet, Process, Quantities, Resource};

const USUAL_PAGE: usize = 100;
const LARGEST_PAGE: usize = 10_000;

type Parts = BTreeMap<FrameworkId, Quantities>;

pub(super) async fn list(State(admin): State<Admin>, query: Parameters<AgentsQuery>) -> Result<Response> {
    let AgentsQuery { search, state, offset, limit } = query.map_err(Refusal::bad_request)?.0;
    let words = search::words(search.as_deref())?;
    let states = AgentCondition::ALL.map(AgentCondition::as_str);
    if let Some(unknown) = state.as_deref().filter(|state| !states.contains(state)) {
        return Err(Refusal::bad_request(format!(
            "{unknown:?} is not a state; use one of {}",
            states.join(", ")
        )));
    }
    admin
        .work(move |admin| {
            let active = admin.active()?;
            let file = admin.node.config.lock().file.clone();
            let directory = active.gate.observers().directory();
            let in_state = directory
                .agents()
                .filter(|site| state.as_ref().is_none_or(|state| state == site.condition.as_str()));
            let mut sites = matching(in_state.collect(), search.as_deref().unwrap_or_default(), &words);
            sites.sort_by_cached_key(|site| (site.host.raw_name(), &site.agent));
            let page = sites
                .into_iter()
                .skip(offset.unwrap_or(0))
                .take(limit.unwrap_or(USUAL_PAGE).min(LARGEST_PAGE));
            json(&active.agent_rows(&active.overview(), &Vec::from_iter(page), file.as_deref()))
        })
        .await
}

pub(super) async fn show(State(admin): State<Admin>, Path(id): Path<String>) -> Result<Response> {
    admin
        .work(move |admin| {
            let active = admin.active()?;
            let file = admin.node.config.lock().file.clone();
            let directory = active.gate.observers().directory();
            let unknown = || Refusal::new(StatusCode::NOT_FOUND, format!("no agent has the id {id:?}"));
            let site = directory.agents().find(|site| site.agent.text() == id).ok_or_else(unknown)?;
            let overview = active.overview();
            let agent = active.agent_rows(&overview, &[site], file.as_deref()).pop().ok_or_else(unknown)?;
            let residents = active.gate.inspect(|engine| engine.residents(&site.agent));
            let tasks = residents.into_iter().map(|resident| task(resident, &overview)).collect();
            json(&AgentDetails { agent, tasks })
        })
        .await
}

fn task(Resident { framework, process, amounts: used, started }: Resident, overview: &Overview) -> Task {
    let (kind, id) = match process {
        Process::Task(task) => ("task", task.text()),
        Process::Executor(_, executor) => ("executor", executor.text()),
    };
    let name = overview.name_of(&framework);
    Task { kind: kind.into(), id, framework: framework.text(), name, resources: amounts(&used), started }
}

/// A whole hostname or id wins, so that agent1 can be asked for beside agent17.
fn matching<'a>(mut sites: Vec<&'a Site>, search: &str, words: &BTreeSet<String>) -> Vec<&'a Site> {
    let is_it =
        |site: &&Site| [site.host.raw_name(), site.agent.as_ref()].contains(&search.trim().as_bytes());
    if sites.iter().any(is_it) {
        sites.retain(is_it);
    } else if !words.is_empty() {
        sites.retain(|site| {
            let attributes: String =
                site.host.masked_attributes().map(|(name, value)| format!(" {name}={value}")).collect();
            let roles: String =
                site.resources.iter().filter_map(|one| Some(format!(" {}", one.role.as_ref()?))).collect();
            let text =
                format!("{} {}{attributes}{roles}", site.host.name(), site.agent.text()).to_lowercase();
            words.iter().all(|word| is_found(word, &text))
        });
    }
    sites
}

/// An attribute with its value must be found whole, or rack=r1 would find r10.
fn is_found(word: &str, text: &str) -> bool {
    match word.split_once('=') {
        Some((_, value)) if !value.is_empty() => text.split(' ').any(|whole| whole == word),
        _ => text.contains(word),
    }
}

impl ActiveState {
    fn agent_rows(&self, overview: &Overview, sites: &[&Site], file: Option<&str>) -> Vec<Agent> {
        let ids = IndexSet::from_iter(sites.iter().map(|site| site.agent.clone()));
        let mut offers = BTreeMap::<AgentId, Parts>::new();
        for holder in overview.statuses.iter().filter(|status| status.offers > 0) {
            for (agent, amounts) in self.gate.inspect(|engine| engine.offered_on(&holder.id, &ids)) {
                *offers.entry(agent).or_default().entry(holder.id.clone()).or_default() += &amounts;
            }
        }
        // Otherwise the master's older figure differs from the gate's only by offers that have been answered since.
        let is_any_held_elsewhere =
            overview.statuses.iter().any(|status| status.offers == 0 && !status.offered.is_zero());
        let needs = self.gate.inspect(|engine| engine.needs());
        let time = self.gate.inspect(|engine| engine.time());
        let rows = sites.iter().map(|site| {
            let status = self.gate.inspect(|engine| engine.agent(&site.agent, &needs));
            let offered = offers.remove(&site.agent).unwrap_or_default();
            let rule = overview.policy.agent_rule(&site.host);
            let access = agent_access::describe(site, &status, rule);
            let AgentStatus { used, earmark, kept_free, stranded, empty_for, .. } = status;
            let sum = |parts: &Parts| parts.values().fold(Quantities::default(), |sum, part| sum + part);
            let part = |parts: &Parts, id| parts.get(id).map(amounts).unwrap_or_default();
            let tenants = used.keys().chain(offered.keys().filter(|id| !used.contains_key(id)));
            let tenants = tenants.map(|id| Tenant {
                id: id.text(),
                name: overview.name_of(id),
                used: part(&used, id),
                offered: part(&offered, id),
            });
            let gathered = earmark.iter().map(|(id, room)| Earmark {
                framework: Some(id.text()),
                name: overview.name_of(id),
                resources: amounts(room),
            });
            let kept = kept_free.iter().map(|(group, room)| Earmark {
                framework: None,
                name: group.text(),
                resources: amounts(room),
            });
            let total = Resource::sum(site.resources.iter().filter(|resource| !resource.revocable));
            let unclaimed = if site.condition == AgentCondition::Active {
                total.clone() - &sum(&used) - &sum(&offered)
            } else {
                total.scaled(0.0)
            };
            let beyond_gate = site.offered.clone() - &sum(&offered);
            let elsewhere =
                if is_any_held_elsewhere { beyond_gate.within(&unclaimed) } else { Quantities::default() };
            let free = unclaimed - &elsewhere;
            Agent {
                id: site.agent.text(),
                hostname: site.host.name().into(),
                attributes: site.host.masked_attributes().collect(),
                state: site.condition.as_str().into(),
                total: amounts(&total),
                used: amounts(&sum(&used)),
                offered: amounts(&(sum(&offered) + &elsewhere)),
                offered_elsewhere: amounts(&elsewhere),
                free: amounts(&free),
                stranded: amounts(&stranded),
                empty_since: empty_for.map(|length| time - length.as_secs_f64()),
                frameworks: tenants.collect(),
                earmarks: gathered.chain(kept).collect(),
                only: rule.map(|rule| rule.only.iter().map(|group| group.text()).collect()),
                rule: rule.map(|rule| rule_at(&rule.place, file, &rule.matcher)),
                access,
                reservations: agent_access::reservations(site),
                volumes: agent_access::volumes(site),
                maintenance: self.gate.observers().maintenance_of(&site.agent).map(agent_access::maintenance),
            }
        });
        rows.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::is_found;

    #[test]
    fn an_attribute_is_found_by_its_whole_value_or_by_its_name() {
        let found = ["rack=r10", "rack=", "r1", "rack=r1"].map(|word| is_found(word, "agent7 s7 rack=r10"));
        assert_eq!(found, [true, true, true, false]);
    }
}
