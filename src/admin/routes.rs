//! The handlers of `/api/v1/`.

use std::time::Duration;

use axum::Extension;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;

use super::amounts::used;
use super::guard::Actor;
use super::history::Subject;
use super::overview::SUBSCRIBING;
use super::{Admin, Parameters, Refusal, Result, json, parse};
use crate::api::{
    Done, Explanation, FrameworksQuery, HistoryQuery, ModeBody, PauseBody, PriorityBody, RecordingQuery,
    SWITCH_OFF, Status, TokenInUse,
};
use crate::engine::AdminCommand;
use crate::gate::observe::is_removal;
use crate::model::Mode;
use crate::policy::units::{self, NEVER};
use crate::storage::recording::file::Header;

pub(super) async fn status(
    State(admin): State<Admin>,
    Extension(token): Extension<Option<TokenInUse>>,
) -> Result<Response> {
    admin.work_in(&admin.node.lanes.monitoring, |admin| json(&Status { token, ..admin.status() })).await
}

pub(super) async fn frameworks(
    State(admin): State<Admin>,
    query: Parameters<FrameworksQuery>,
) -> Result<Response> {
    let finished = query.map_err(Refusal::bad_request)?.finished;
    let list = move |admin: &Admin| {
        let active = admin.active()?;
        let mut rows = active.rows(&active.overview(), |_| true);
        if let Some(most) = finished {
            rows.extend(admin.finished_rows(&rows, most)?);
        }
        json(&rows)
    };
    match finished {
        Some(_) => admin.read_records(&admin.node.lanes.reports, list).await,
        None => admin.work(list).await,
    }
}

pub(super) async fn explain(State(admin): State<Admin>, Path(name): Path<String>) -> Result<Response> {
    let file = admin.node.config.lock().file.clone();
    let text = name.clone();
    let present = admin.work(move |admin| admin.active()?.explain(&text, file)).await;
    let name = match &present {
        Err(Refusal(StatusCode::NOT_FOUND, _)) => name,
        // The scheduler of a framework that has been removed may go on trying.
        Ok(Explanation { framework, timeline, .. })
            if framework.reason == SUBSCRIBING
                && timeline.iter().any(|step| step.detail.as_deref().is_some_and(is_removal)) =>
        {
            framework.id.clone()
        }
        _ => return json(&present?),
    };
    let policy = admin.active()?.gate.inspect(|engine| engine.policy());
    let explain = move |admin: &Admin| admin.explain_finished(&name, &policy.sharing.time_zone);
    let finished = admin.read_records(&admin.node.lanes.reports, explain).await?;
    let Some(mut finished) = finished else { return json(&present?) };
    finished.explanation.extend(present.map(|attempt| attempt.explanation).unwrap_or_default());
    json(&finished)
}

/// All that the framework with this id has used, whether or not it has finished.
pub(super) async fn lifetime_use(State(admin): State<Admin>, Path(id): Path<String>) -> Result<Response> {
    let read = move |admin: &Admin| {
        let record = admin.node.usage.find_frameworks(&id, 1)?.pop().filter(|record| record.id == id);
        json(&record.map(|record| used(&record.usage)))
    };
    admin.read_records(&admin.node.lanes.reports, read).await
}

pub(super) async fn history(State(admin): State<Admin>, query: Parameters<HistoryQuery>) -> Result<Response> {
    let subject = match query.map_err(Refusal::bad_request)?.0 {
        HistoryQuery { framework: Some(id), .. } => Subject::Framework(id),
        HistoryQuery { group: Some(name), .. } => Subject::Group(name),
        _ => Subject::Cluster,
    };
    admin.work(move |admin| json(&admin.active()?.history.lock().of(&subject))).await
}

pub(super) async fn recording(
    State(admin): State<Admin>,
    query: Parameters<RecordingQuery>,
) -> Result<Response> {
    let RecordingQuery { since, until } = query.map_err(Refusal::bad_request)?.0;
    let (policy, switch) = admin.active()?.gate.inspect(|engine| (engine.policy(), engine.mode_switch()));
    let header = Header {
        files: admin.node.policy_files.lock().clone(),
        overrides: policy.overrides.iter().filter_map(|one| one.order.as_deref().cloned()).collect(),
        mode_switch: switch.map(|mode| mode.to_string()),
        ..Header::default()
    };
    let export = move |admin: &Admin| {
        admin.node.recorder.export(since..until.unwrap_or(f64::MAX), header)?.map_err(Refusal::internal)
    };
    Ok(admin.read_records(&admin.node.lanes.exports, export).await?.into_response())
}

pub(super) async fn act(
    State(admin): State<Admin>,
    Extension(Actor(actor)): Extension<Actor>,
    Path((name, action)): Path<(String, String)>,
    body: Bytes,
) -> Result<Response> {
    let command = match action.as_str() {
        "reclaim" => AdminCommand::Reclaim,
        "revive" => AdminCommand::Revive,
        "resume" => AdminCommand::Resume,
        "forgive" => AdminCommand::Forgive,
        "pause" => AdminCommand::Pause(duration_of(parse::<PauseBody>(&body)?.seconds)?),
        "priority" => {
            let PriorityBody { priority, seconds } = parse(&body)?;
            let priority = priority.map(|priority| units::priority(&priority.to_string())).transpose();
            AdminCommand::Priority(priority.map_err(Refusal::bad_request)?, duration_of(seconds)?)
        }
        "kill" => return kill(admin, name, &actor).await,
        _ => {
            return Err(Refusal::new(
                StatusCode::NOT_FOUND,
                "the actions are reclaim, revive, pause, resume, forgive, priority and kill",
            ));
        }
    };
    let (id, name) = admin.work(move |admin| admin.active()?.find_subscribed(&name)).await?;
    let done = admin.active()?.gate.commands().execute(&id, &name, command, &actor).await;
    let message = done
        .map_err(|cause| Refusal::new(StatusCode::CONFLICT, format!("cannot {action} {name:?}: {cause}")))?;
    let warning = matches!(command, AdminCommand::Pause(_) | AdminCommand::Priority(..))
        .then(|| admin.unsaved())
        .flatten();
    json(&Done { id: Some(id.text()), message, warning })
}

async fn kill(admin: Admin, name: String, actor: &str) -> Result<Response> {
    let (id, name) = admin.work(move |admin| admin.active()?.find_subscribed(&name)).await?;
    let gate = admin.active()?.gate.clone();
    let actor = actor.to_owned();
    let framework = id.clone();
    // A client that hangs up must not leave a teardown out of the log.
    let killing = tokio::spawn(async move { gate.teardowns().kill(&framework, &actor).await });
    let done = killing.await.map_err(Refusal::internal)?;
    let message =
        done.map_err(|cause| Refusal::new(StatusCode::CONFLICT, format!("cannot kill {name:?}: {cause}")))?;
    json(&Done { id: Some(id.text()), message, warning: None })
}

/// With no `seconds`, an order has no end.
fn duration_of(seconds: Option<f64>) -> Result<Duration> {
    match seconds {
        None => Ok(NEVER),
        Some(seconds) if seconds > 0.0 => {
            Ok(Duration::try_from_secs_f64(seconds).unwrap_or(NEVER).min(NEVER))
        }
        Some(_) => Err(Refusal::bad_request("`seconds` must be more than 0")),
    }
}

pub(super) async fn mode(
    State(admin): State<Admin>,
    Extension(Actor(actor)): Extension<Actor>,
    body: Bytes,
) -> Result<Response> {
    let switch = match parse::<ModeBody>(&body)?.mode.as_str() {
        SWITCH_OFF => None,
        name => Some(
            Mode::named(name).ok_or_else(|| Refusal::bad_request("`mode` is observe, enforce or config"))?,
        ),
    };
    let message = admin.active()?.gate.commands().set_mode_switch(switch, &actor).await;
    admin.node.publish_mode_switch(switch);
    json(&Done { id: None, message, warning: switch.and_then(|_| admin.unsaved()) })
}
