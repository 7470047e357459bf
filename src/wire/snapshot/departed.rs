//! The tasks of a framework that the master has removed. GET_STATE leaves them out in protobuf, so they come
//! from the endpoint `/tasks`.

use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::Deserialize;
use serde_json::Value;

use crate::model::{FrameworkId, Resource, Scalar, TaskRun};

/// The master's default for `--max_completed_tasks_per_framework`.
const MOST_TASKS: usize = 1000;

#[derive(Deserialize)]
struct Answer {
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
struct Task {
    /// Scalars are numbers, and the rest is text.
    resources: BTreeMap<String, Value>,
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    timestamp: f64,
}

pub(crate) fn target(framework: &FrameworkId) -> String {
    format!("/tasks?limit={MOST_TASKS}&framework_id={}", percent_encode(framework.as_ref(), NON_ALPHANUMERIC))
}

/// All of them have ended, so each ran from its first update to its last.
pub(crate) fn read(body: &[u8]) -> serde_json::Result<Vec<TaskRun>> {
    let runs = serde_json::from_slice::<Answer>(body)?.tasks.into_iter().filter_map(
        |Task { resources, statuses }| {
            let scalars = resources.iter().filter_map(|(name, amount)| {
                Some(Resource::unreserved(name.as_str().into(), Scalar::from_f64(amount.as_f64()?)))
            });
            let started = statuses.first()?.timestamp;
            let ended = statuses.last()?.timestamp;
            Some(TaskRun { resources: scalars.collect(), started, ended })
        },
    );
    Ok(runs.collect())
}
