//! The admin port: health, the JSON API, metrics and the dashboard.

mod active_state;
mod agent_access;
mod agents;
mod amounts;
mod assets;
mod capacity;
mod check;
mod explain;
mod finished;
mod group_row;
mod groups;
mod guard;
mod history;
mod labels;
mod lane;
mod log;
mod lookup;
mod metrics;
mod node_state;
mod offers;
mod override_rows;
mod overrides;
mod overview;
mod parent_task;
mod preemptions;
mod routes;
mod search;
mod status;
mod usage;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

pub(crate) use active_state::ActiveState;
pub(crate) use guard::Token;
pub(crate) use node_state::NodeState;

use crate::api::{Failure, Rule};
use crate::clock::unix_time;
use crate::front::libprocess::LibprocessFront;
use crate::gate::Health;
use crate::policy::Place;
use crate::storage::sqlite;
use lane::Lane;

/// For all but a check, which reads its own.
const LARGEST_BODY: usize = 64 << 10;
const FIRST_POLL: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct Admin {
    node: Arc<NodeState>,
    drivers: Arc<LibprocessFront>,
    /// `None` while the gate stands by.
    active: Option<Arc<ActiveState>>,
}

struct Refusal(StatusCode, Failure);

type Result<T> = std::result::Result<T, Refusal>;

type Parameters<T> = std::result::Result<Query<T>, QueryRejection>;

pub(crate) fn router(
    node: Arc<NodeState>,
    drivers: Arc<LibprocessFront>,
    active: Option<Arc<ActiveState>>,
) -> Router {
    let admin = Admin { node, drivers, active };
    Router::new()
        .route("/api/v1/status", get(routes::status))
        .route("/api/v1/frameworks", get(routes::frameworks))
        .route("/api/v1/frameworks/{name}", get(routes::explain))
        .route("/api/v1/frameworks/{name}/use", get(routes::lifetime_use))
        .route("/api/v1/frameworks/{name}/{action}", post(routes::act))
        .route("/api/v1/groups", get(groups::list))
        .route("/api/v1/offers", get(offers::list))
        .route("/api/v1/history", get(routes::history))
        .route("/api/v1/log", get(log::entries))
        .route("/api/v1/log/reasons", get(log::reasons))
        .route("/api/v1/usage", get(usage::rows))
        .route("/api/v1/usage/csv", get(usage::csv))
        .route("/api/v1/usage/series", get(usage::series))
        .route("/api/v1/usage/coverage", get(usage::coverage))
        .route("/api/v1/recording", get(routes::recording))
        .route("/api/v1/mode", post(routes::mode))
        .route("/api/v1/agents", get(agents::list))
        .route("/api/v1/agents/{id}", get(agents::show))
        .route("/api/v1/capacity", get(capacity::show))
        .route("/api/v1/overrides", get(overrides::list).post(overrides::add))
        .route("/api/v1/overrides/{id}/cancel", post(overrides::cancel))
        .route("/api/v1/check/files", post(check::files))
        .route("/metrics", get(metrics::scrape))
        .route_layer(middleware::from_fn_with_state(admin.clone(), guard::admit))
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .fallback(assets::serve)
        .layer(middleware::map_response(guard::secure))
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(admin)
}

/// Takes the engine's lock, so that a gate which is stuck does not look alive.
async fn alive(State(admin): State<Admin>) -> &'static str {
    if let Some(active) = &admin.active {
        active.gate.inspect(|_| ());
    }
    "ok\n"
}

async fn ready(State(admin): State<Admin>) -> (StatusCode, String) {
    let Health { obstacle, warnings } = admin.health();
    let warnings: String = warnings.iter().map(|warning| format!("warning: {warning}\n")).collect();
    match obstacle {
        Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, format!("not ready: {obstacle}\n{warnings}")),
        None => (StatusCode::OK, format!("ready\n{warnings}")),
    }
}

/// An empty body is an empty object.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(if body.is_empty() { b"{}" } else { body }).map_err(Refusal::bad_request)
}

/// `main` is the config file.
fn rule_at(place: &Place, main: Option<&str>, matches: &impl ToString) -> Rule {
    let file = place.file.as_ref().map(|file| file.display().to_string()).or(main.map(String::from));
    Rule { file, line: place.line.unwrap_or_default(), matches: matches.to_string() }
}

fn json(value: &(impl Serialize + ?Sized)) -> Result<Response> {
    Ok(([(CONTENT_TYPE, "application/json")], serde_json::to_vec(value).map_err(Refusal::internal)?)
        .into_response())
}

impl Admin {
    fn active(&self) -> Result<Arc<ActiveState>> {
        let standing_by = || {
            Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("this gate is {}", self.node.standby_note()),
            )
        };
        self.active.clone().ok_or_else(standing_by)
    }

    /// For a view of the gate as it is.
    async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.work_in(&self.node.lanes.views, work).await
    }

    async fn work_in<T: Send + 'static>(
        &self,
        lane: &Lane,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let admin = self.clone();
        lane.turn().await?.run(move || work(&admin)).await
    }

    /// For work on the records of use or the recording, which are first brought up to the moment.
    async fn read_records<T: Send + 'static>(
        &self,
        lane: &Lane,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.read_records_until(lane, |admin, _| work(admin)).await
    }

    /// `work` also gets the moment up to which the records should now reach.
    async fn read_records_until<T: Send + 'static>(
        &self,
        lane: &Lane,
        work: impl FnOnce(&Self, f64) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = lane.turn().await?;
        let mut asked = unix_time();
        if let Some(active) = &self.active {
            // A gate that has just started knows nothing to save until it has read the master.
            if self.node.master.status().current().is_some() {
                _ = timeout(FIRST_POLL, active.gate.poller().first_poll()).await;
            }
            active.gate.accounts().save().await;
        } else if let Some(replication) = &self.node.replication {
            asked = replication.refresh().await.unwrap_or(asked);
        }
        let admin = self.clone();
        turn.run(move || work(&admin, asked)).await
    }
}

impl Refusal {
    fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self(status, Failure { error: error.into(), candidates: Vec::new() })
    }

    fn internal(error: impl ToString) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    }

    fn bad_request(error: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error.to_string())
    }
}

impl From<sqlite::Fault> for Refusal {
    fn from(fault: sqlite::Fault) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, fault.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(self.1)).into_response()
    }
}
