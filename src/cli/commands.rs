//! The commands that step in: `reclaim`, `revive`, `pause`, `resume`, `forgive` and `mode`.

use std::time::Duration;

use clap::Args;

use super::Result;
use super::client::{Client, Target, encode};
use crate::api::{Done, ModeBody, PauseBody, SWITCH_OFF};
use crate::policy::units;
use crate::util::text::safe;

#[derive(Args)]
pub(super) struct Named {
    /// The framework's id, the end of its id, or its name
    #[arg(value_name = "ID-or-NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub framework: String,
}

#[derive(Args)]
pub(super) struct Pause {
    #[command(flatten)]
    pub named: Named,
    /// End the pause after this long, such as 30m
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_span)]
    pub duration: Option<Duration>,
}

#[derive(Args)]
pub(super) struct Switch {
    /// observe changes nothing for any framework; config goes back to what the file says
    #[arg(value_parser = ["observe", "enforce", SWITCH_OFF])]
    mode: String,
}

pub(super) fn give(
    target: Target,
    Named { framework }: Named,
    action: &str,
    duration: Option<Duration>,
) -> Result {
    let body = PauseBody { seconds: duration.map(|duration| duration.as_secs_f64()) };
    post(target, &format!("frameworks/{}/{action}", encode(&framework)), serde_json::to_vec(&body)?)
}

pub(super) fn switch(target: Target, Switch { mode }: Switch) -> Result {
    post(target, "mode", serde_json::to_vec(&ModeBody { mode })?)
}

pub(super) fn post(target: Target, route: &str, body: Vec<u8>) -> Result {
    post_with(&Client::new(target)?, route, body)
}

pub(super) fn post_with(client: &Client, route: &str, body: Vec<u8>) -> Result {
    let done: Done = client.post(route, body)?;
    if let Some(warning) = &done.warning {
        eprintln!("warning: {}", safe(warning));
    }
    client.show(&done, |Done { id, message, .. }| match id {
        Some(id) if route.starts_with("frameworks/") => safe(&format!("Done for {id}: {message}.")),
        _ => safe(&format!("Done: {message}.")),
    })
}

pub(super) fn parse_span(text: &str) -> std::result::Result<Duration, String> {
    Some(units::duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or("it must be longer than 0".into())
}
