//! The handler of `/api/v1/groups`.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;

use super::active_state::ActiveState;
use super::override_rows::OverrideRows;
use super::overview::Overview;
use super::{Admin, Parameters, Refusal, Result, group_row, json};
use crate::api::{Group, GroupQuery};
use crate::policy::{GroupPath, Policy};

pub(super) async fn list(State(admin): State<Admin>, query: Parameters<GroupQuery>) -> Result<Response> {
    let asked = query.map_err(Refusal::bad_request)?.0.group;
    let asked = asked.as_deref().map(GroupPath::parse).transpose().map_err(Refusal::bad_request)?;
    admin
        .work(move |admin| {
            let file = admin.node.config.lock().file.clone();
            json(&admin.active()?.groups(asked, file.as_deref())?)
        })
        .await
}

impl ActiveState {
    /// All, or the one that is `asked` for with those above it. Parents come first.
    fn groups(&self, asked: Option<GroupPath>, file: Option<&str>) -> Result<Vec<Group>> {
        let Overview { groups, policy, .. } = self.overview();
        let mut present = BTreeMap::from_iter(groups.into_iter().map(|sum| (sum.settings.path, sum.row)));
        let wanted = match asked {
            Some(path) if present.contains_key(&path) || policy.may_have_group(&path) => vec![path],
            Some(path) => {
                let cause =
                    format!("the config names no group \"{path}\", and no rule puts a framework in it");
                return Err(Refusal::new(StatusCode::NOT_FOUND, cause));
            }
            None => present.keys().cloned().chain(self.groups_with_spending(&policy)).collect(),
        };
        let overrides = OverrideRows { policy: &policy, file };
        let paths = BTreeSet::from_iter(wanted.iter().flat_map(GroupPath::lineage));
        let rows = paths.into_iter().map(|path| {
            let idle = || group_row::idle(&self.gate.inspect(|engine| engine.group(path.clone())));
            let row = present.remove(&path).unwrap_or_else(idle);
            let in_force = policy.overrides_of(&path).map(|one| overrides.row(one, Some(&path)));
            Group { overrides: in_force.collect(), ..row }
        });
        Ok(rows.collect())
    }

    /// Those that have spent some of their budget, which stays spent while they run nothing.
    fn groups_with_spending(&self, policy: &Policy) -> Vec<GroupPath> {
        let mut names = Vec::<String>::new();
        while policy.has_budgets() {
            let more = self.gate.inspect(|engine| engine.groups_with_past(names.last().map(String::as_str)));
            if more.is_empty() {
                break;
            }
            names.extend(more);
        }
        let has_spent = |path: &GroupPath| {
            let Some(budget) = policy.group(path).budget else { return false };
            self.gate.inspect(|engine| engine.standing_with(path, budget)).part() > 0.0
        };
        names.iter().filter_map(|name| GroupPath::parse(name).ok()).filter(has_spent).collect()
    }
}
