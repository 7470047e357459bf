//! `offergate priority` and `offergate kill`

use std::io::{Write, stderr, stdin};
use std::time::Duration;

use clap::Args;

use super::Result;
use super::client::{Client, Target, encode};
use super::commands::{Named, parse_span, post, post_with};
use super::print::{facts, nonzero, span};
use crate::api::{Explanation, Framework, PriorityBody, SWITCH_OFF};
use crate::policy::units;
use crate::util::text::safe;

#[derive(Args)]
pub(super) struct Priority {
    #[command(flatten)]
    named: Named,
    /// A whole number, where the higher goes first; config goes back to what the file says
    #[arg(value_name = "N", allow_negative_numbers = true, value_parser = parse_priority)]
    priority: Ordered,
    /// End the order after this long, such as 2h
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_span)]
    duration: Option<Duration>,
}

/// `None` leaves the priority to the rule.
#[derive(Clone)]
struct Ordered(Option<i32>);

#[derive(Args)]
pub(super) struct Kill {
    #[command(flatten)]
    named: Named,
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

pub(super) fn prioritise(target: Target, Priority { named, priority, duration }: Priority) -> Result {
    let body =
        PriorityBody { priority: priority.0, seconds: duration.map(|duration| duration.as_secs_f64()) };
    post(target, &format!("frameworks/{}/priority", encode(&named.framework)), serde_json::to_vec(&body)?)
}

pub(super) fn kill(target: Target, Kill { named, yes }: Kill) -> Result {
    let client = Client::new(target)?;
    let Explanation { framework, .. } = client.get(&format!("frameworks/{}", encode(&named.framework)))?;
    if framework.finished.is_some() {
        return Err(format!("{:?} has already ended", framework.name).into());
    }
    eprintln!(
        "This ends {} for good, with all its tasks.\n{}",
        safe(&framework.name),
        describe(&framework).trim_end()
    );
    if !yes && !is_confirmed()? {
        return Err("nothing was ended; answer y, or give --yes".into());
    }
    // By its id, since a name may have come to mean another framework meanwhile.
    post_with(&client, &format!("frameworks/{}/kill", encode(&framework.id)), b"{}".into())
}

fn describe(framework: &Framework) -> String {
    facts([
        ("id", framework.id.clone()),
        ("user", framework.user.clone()),
        ("group", framework.group.clone().unwrap_or_default()),
        ("uses", nonzero(&framework.used)),
        ("has run for", framework.run_seconds.map(span).unwrap_or_default()),
        ("idle for", framework.idle_seconds.map(span).unwrap_or_default()),
    ])
}

fn is_confirmed() -> Result<bool> {
    eprint!("End it? [y/N] ");
    stderr().flush()?;
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn parse_priority(text: &str) -> std::result::Result<Ordered, String> {
    if text == SWITCH_OFF {
        Ok(Ordered(None))
    } else {
        units::priority(text).map(|priority| Ordered(Some(priority)))
    }
}
