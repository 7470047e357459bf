//! The handlers of `/api/v1/overrides`.

use axum::Extension;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use bytes::Bytes;

use super::guard::Actor;
use super::override_rows::OverrideRows;
use super::{Admin, Parameters, Refusal, Result, json, parse};
use crate::api::{Done, GroupQuery, OverrideBody};
use crate::clock::unix_time;
use crate::model::OverrideOrder;
use crate::policy::units::{NEVER, show_time};
use crate::policy::{GroupPath, coming_moment};

const LARGEST_ORDER: usize = 2000;

pub(super) async fn list(State(admin): State<Admin>, query: Parameters<GroupQuery>) -> Result<Response> {
    let group = query.map_err(Refusal::bad_request)?.0.group;
    let group = group.as_deref().map(GroupPath::parse).transpose().map_err(Refusal::bad_request)?;
    admin
        .work(move |admin| {
            let policy = admin.active()?.gate.inspect(|engine| engine.policy());
            let file = admin.node.config.lock().file.clone();
            let rows = OverrideRows { policy: &policy, file: file.as_deref() };
            json(&group.map_or_else(|| rows.all(), |group| rows.bearing_on(&group)))
        })
        .await
}

pub(super) async fn add(
    State(admin): State<Admin>,
    Extension(Actor(actor)): Extension<Actor>,
    body: Bytes,
) -> Result<Response> {
    if body.len() > LARGEST_ORDER {
        return Err(Refusal::bad_request(format!(
            "an override with its note may have at most {LARGEST_ORDER} bytes"
        )));
    }
    let OverrideBody { group, limits, guarantees, weight, keep_free, seconds, from, until, note } =
        parse(&body)?;
    let gate = admin.active()?.gate.clone();
    let now = unix_time();
    let zone = gate.inspect(|engine| engine.policy()).sharing.time_zone.clone();
    let moment = |text: &str, after: f64| coming_moment(text, after, &zone).map_err(Refusal::bad_request);
    let from = from.map_or(Ok(now), |from| moment(&from, now))?;
    let until = match (seconds, until) {
        (Some(seconds), None) if seconds < NEVER.as_secs_f64() => from + seconds,
        (None, Some(until)) => moment(&until, from)?,
        _ => {
            return Err(Refusal::bad_request(
                "an override must end; say either for how long it holds, or until when",
            ));
        }
    };
    if until <= now {
        return Err(Refusal::bad_request(format!(
            "it would end in the past, on {}",
            show_time(until, &zone)
        )));
    }
    let order = OverrideOrder {
        id: 0,
        group,
        limits,
        guarantees,
        weight,
        keep_free,
        from: from.floor(),
        until: until.ceil(),
        note,
        actor,
    };
    let (id, message, warnings) = gate.timetable().add_override(order).await.map_err(Refusal::bad_request)?;
    let warning = warnings.into_iter().chain(admin.unsaved()).reduce(|all, next| format!("{all}; {next}"));
    json(&Done { id: Some(id.to_string()), message, warning })
}

pub(super) async fn cancel(
    State(admin): State<Admin>,
    Extension(Actor(actor)): Extension<Actor>,
    Path(id): Path<String>,
) -> Result<Response> {
    let unknown = || {
        Refusal::new(
            StatusCode::NOT_FOUND,
            format!("no override that was given by command has the id {id:?}"),
        )
    };
    let cancelled =
        admin.active()?.gate.timetable().cancel_override(id.parse().map_err(|_| unknown())?, &actor).await;
    json(&Done { message: cancelled.ok_or_else(unknown)?, id: Some(id), warning: None })
}
