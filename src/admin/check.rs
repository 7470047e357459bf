//! The handler of `/api/v1/check/files`: what a config would change here. The gate reads none of its own files for it.

use std::path::PathBuf;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::body::Body as _;
use tokio::time::timeout;

use super::amounts::amounts;
use super::overview::Overview;
use super::{Admin, Refusal, Result, json, parse};
use crate::api::{Change, CheckBody, Checked, ConfigFile};
use crate::clock::unix_time;
use crate::config::{self, Masters, Report};
use crate::engine::FrameworkStatus;
use crate::gate::Gate;
use crate::model::{FrameworkInfo, Mode};
use crate::policy::units::{show_duration, show_seconds};
use crate::policy::{GroupPath, Policy, WhenSpent};
use crate::storage::usage::FrameworkRecord;
use crate::util::small_file;
use crate::util::text::clip;

/// A rule for a nightly job is not idle because it is day.
const MOST_FINISHED: usize = 5_000;
const LONGEST_PATH: usize = 4096;
/// The main file and those that it includes, each at its largest and in base64.
const LARGEST_BODY: usize = 3 * small_file::LARGEST as usize;
const BODY_DEADLINE: Duration = Duration::from_secs(30);

/// The body is read only in its turn, so that those who wait take no memory.
pub(super) async fn files(State(admin): State<Admin>, body: Body) -> Result<Response> {
    let too_large = || {
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MiB", LARGEST_BODY >> 20))
    };
    if body.size_hint().lower() > LARGEST_BODY as u64 {
        return Err(too_large());
    }
    let turn = admin.node.lanes.checks.turn().await?;
    let slow = |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, format!("the body took over {BODY_DEADLINE:?}"));
    let body = timeout(BODY_DEADLINE, to_bytes(body, LARGEST_BODY)).await.map_err(slow)?;
    let body = body.map_err(|_| too_large())?;
    turn.run(move || json(&admin.check(parse(&body)?)?)).await
}

impl Admin {
    fn check(&self, CheckBody { files, at }: CheckBody) -> Result<Checked> {
        if files.len() > 1 + config::MOST_INCLUDED {
            return Err(Refusal::bad_request(format!(
                "a config may include at most {} files",
                config::MOST_INCLUDED
            )));
        }
        let mut files = files.into_iter().map(|ConfigFile { name, base64 }| {
            (
                PathBuf::from(clip(&name, LONGEST_PATH)),
                BASE64_STANDARD.decode(base64).map_err(|error| error.to_string()),
            )
        });
        let Some((main, Ok(bytes))) = files.next() else {
            return Err(Refusal::bad_request("the first file is missing"));
        };
        let read =
            config::read_with_includes(&main, &bytes, Some(&Masters::default()), |_| Ok(files.collect()));
        let active = self.active()?;
        let policy = read.map_err(Refusal::bad_request)?.0.policy;
        let overview = active.overview();
        let directory = active.gate.observers().directory();

        let finished = self.node.usage.latest_frameworks(MOST_FINISHED).unwrap_or_default();
        let present = overview.statuses.iter().map(|status| status.info.clone());
        let frameworks = Vec::from_iter(present.chain(finished.into_iter().map(info_of)));
        let hosts = Vec::from_iter(directory.agents().map(|site| &site.host));
        let mut report = Report::new(&main);
        config::check_against_cluster(&policy, (&frameworks, &hosts, &overview.total), &mut report);
        Ok(Checked {
            changes: changes(
                &active.gate,
                &overview,
                &active.gate.timetable().policy_from(policy, at.unwrap_or_else(unix_time)),
            ),
            warnings: report.lines().collect(),
            total: amounts(&overview.total),
        })
    }
}

fn changes(gate: &Gate, overview: &Overview, new: &Policy) -> Vec<Change> {
    let changes = overview.statuses.iter().map(|status| Change {
        id: status.id.text(),
        name: status.info.name.clone(),
        changes: overview.policy.changes_for(new, &status.info),
        would_end: would_end(gate, new, status),
    });
    changes.filter(|change| !change.changes.is_empty() || change.would_end.is_some()).collect()
}

fn would_end(gate: &Gate, new: &Policy, status: &FrameworkStatus) -> Option<String> {
    let settings = new.settings_for(&status.info);
    let mode = gate.inspect(|engine| engine.mode_switch()).unwrap_or(settings.mode);
    if !status.was_served || mode == Mode::Observe {
        return None;
    }
    let limits = [
        ("run", status.run_time, "max_run_time", settings.max_run_time),
        ("been idle", status.quiet, "max_idle", settings.max_idle),
    ];
    for (verb, elapsed, key, limit) in limits {
        if let Some(elapsed) = elapsed.filter(|elapsed| *elapsed >= limit) {
            let elapsed = show_seconds(elapsed.as_secs_f64());
            return Some(format!("it has {verb} for {elapsed}, and its {key} is {}", show_duration(limit)));
        }
    }
    let is_spent = |group: &GroupPath| {
        let budget = new.group(group).budget.filter(|budget| budget.then == WhenSpent::Kill);
        budget.is_some_and(|budget| gate.inspect(|engine| engine.standing_with(group, budget)).part() >= 1.0)
    };
    if status.used.is_zero() {
        return None;
    }
    let spender = settings.groups_of(&status.info).keys().flat_map(GroupPath::lineage).find(is_spent)?;
    Some(format!("the group \"{spender}\" has spent a budget that kills its tasks"))
}

/// Its labels and hostname are not recorded.
fn info_of(FrameworkRecord { id, name, owner, .. }: FrameworkRecord) -> FrameworkInfo {
    FrameworkInfo {
        id: Some(id.as_str().into()),
        name,
        roles: owner.each_role().map(Into::into).collect(),
        user: owner.user,
        principal: Some(owner.principal).filter(|principal| !principal.is_empty()),
        ..FrameworkInfo::default()
    }
}
