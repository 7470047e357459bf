//! The handlers of `/api/v1/check`: what a config would change here. The gate reads none of its own files for it.

use std::path::PathBuf;

use axum::extract::State;
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;

use super::amounts::amounts;
use super::overview::Overview;
use super::{Admin, Refusal, Result, json, parse};
use crate::api::{Change, CheckBody, Checked, ConfigFile};
use crate::clock::unix_time;
use crate::model::FrameworkInfo;
use crate::policy::{self, Masters, Policy, Report};
use crate::usage::FrameworkRecord;

/// A rule for a nightly job is not idle because it is day.
const MOST_FINISHED: usize = 5_000;

pub(super) async fn one_file(State(admin): State<Admin>, body: Bytes) -> Result<Response> {
    admin
        .work(move |admin| {
            let (config, _) = policy::read("config".as_ref(), &body, Some(&Masters::default()))
                .map_err(Refusal::bad_request)?;
            let active = admin.active()?;
            json(&changes(&active.overview(), &active.gate.policy_from(config.policy, unix_time())))
        })
        .await
}

pub(super) async fn files(State(admin): State<Admin>, body: Bytes) -> Result<Response> {
    admin
        .work(move |admin| {
            let CheckBody { files, at } = parse(&body)?;
            let mut files = files.into_iter().map(|ConfigFile { name, base64 }| {
                (PathBuf::from(name), BASE64_STANDARD.decode(base64).map_err(|error| error.to_string()))
            });
            let Some((main, Ok(bytes))) = files.next() else {
                return Err(Refusal::bad_request("the first file is missing"));
            };
            let read =
                policy::read_with_includes(&main, &bytes, Some(&Masters::default()), |_| Ok(files.collect()));
            let (active, policy) = (admin.active()?, read.map_err(Refusal::bad_request)?.0.policy);
            let (overview, directory) = (active.overview(), active.gate.observers().directory());

            let finished =
                admin.node.usage.read(|records| records.latest_frameworks(MOST_FINISHED)).unwrap_or_default();
            let present = overview.statuses.iter().map(|status| status.info.clone());
            let frameworks = Vec::from_iter(present.chain(finished.into_iter().map(info_of)));
            let (hosts, mut report) =
                (Vec::from_iter(directory.agents().map(|site| &site.host)), Report::new(&main));
            policy::check_against_cluster(&policy, (&frameworks, &hosts, &overview.total), &mut report);
            json(&Checked {
                changes: changes(&overview, &active.gate.policy_from(policy, at.unwrap_or_else(unix_time))),
                warnings: report.lines().collect(),
                total: amounts(&overview.total),
            })
        })
        .await
}

fn changes(overview: &Overview, new: &Policy) -> Vec<Change> {
    let changes = overview.statuses.iter().map(|status| Change {
        id: status.id.text(),
        name: status.info.name.clone(),
        changes: overview.policy.changes_for(new, &status.info),
    });
    changes.filter(|change| !change.changes.is_empty()).collect()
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
