//! Frameworks that have gone, from the records of use.

use std::collections::HashSet;

use jiff::tz::TimeZone;

use super::amounts::used;
use super::overview::SUBSCRIBING;
use super::{Admin, Result};
use crate::api::{self, Explanation, Finished};
use crate::model::{Departure, Name, Oversight, ResourceTime};
use crate::policy::units::{show_resource_time, show_seconds, show_time};
use crate::storage::usage::FrameworkRecord;

const FINISHED: &str = "finished";
const MOST_LISTED: usize = 100_000;

impl Admin {
    /// The latest that are not among the `present` ones.
    pub(super) fn finished_rows(
        &self,
        present: &[api::Framework],
        most: usize,
    ) -> Result<Vec<api::Framework>> {
        let (trying, present): (Vec<_>, Vec<_>) = present.iter().partition(|row| row.reason == SUBSCRIBING);
        let [trying, present]: [HashSet<&str>; 2] =
            [trying, present].map(|rows| rows.iter().map(|row| row.id.as_str()).collect());
        let is_gone = |record: &&FrameworkRecord| {
            !present.contains(record.id.as_str())
                && (record.departure.is_some() || !trying.contains(record.id.as_str()))
        };
        let most = most.min(MOST_LISTED);
        let latest = self.node.usage.latest_frameworks(most + present.len())?;
        Ok(latest.iter().filter(is_gone).take(most).map(row).collect())
    }

    /// Of several that `text` fits, the latest.
    pub(super) fn explain_finished(&self, text: &str, zone: &TimeZone) -> Result<Option<Explanation>> {
        let found = self.node.usage.find_frameworks(text, 2)?;
        let Some(record) = found.first() else { return Ok(None) };
        let mut explanation = describe(record, zone);
        if found.len() > 1 {
            explanation.push(format!(
                "It is the latest that {text:?} fits. `offergate frameworks --all` lists others."
            ));
        }
        let started = Some(record.first_seen);
        let mut explained =
            Explanation { framework: row(record), explanation, started, ..Explanation::default() };
        self.active()?.add_from_log(&mut explained);
        Ok(Some(explained))
    }
}

fn row(
    FrameworkRecord { id, name, owner, first_seen, last_seen, departure, usage }: &FrameworkRecord,
) -> api::Framework {
    let optional = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let how = departure.map_or("unknown", Departure::as_str).into();
    api::Framework {
        id: id.clone(),
        name: name.clone(),
        user: owner.user.clone(),
        principal: optional(&owner.principal),
        roles: owner.each_role().map(String::from).collect(),
        group: optional(&owner.group),
        mode: if owner.oversight == Oversight::Observed { "observe" } else { "enforce" }.into(),
        reason: FINISHED.into(),
        finished: Some(Finished { started: *first_seen, ended: *last_seen, how, used: used(usage) }),
        ..api::Framework::default()
    }
}

fn describe(
    FrameworkRecord { owner, first_seen, last_seen, departure, usage, .. }: &FrameworkRecord,
    zone: &TimeZone,
) -> Vec<String> {
    let length = |seconds: f64| show_seconds(seconds.round());
    let ending = match departure {
        Some(Departure::TornDown) => "It ended itself, with TEARDOWN.",
        Some(Departure::Left) => {
            "The master removed it, since its scheduler had left or somebody tore it down there."
        }
        Some(Departure::NotReturned) => {
            "The gate removed it, since it was cut off and did not come back in time."
        }
        Some(Departure::Unlisted) => "The master removed it while it was not subscribed through this gate.",
        Some(Departure::Killed) => "An operator ended it, with `offergate kill`.",
        Some(Departure::MaxRunTime) => "The gate ended it, since it had run for its max_run_time.",
        Some(Departure::MaxIdle) => "The gate ended it, since it had been idle for its max_idle.",
        None => "No gate saw it end.",
    };
    let since = show_time(*first_seen, zone);
    let until = show_time(*last_seen, zone);
    let mut sentences = vec![
        format!("It ran from {since} to {until}, for {}. {ending}", length(last_seen - first_seen)),
        format!(
            "It was allocated {}, and waited {} for resources.",
            list(&usage.allocated),
            length(usage.waiting)
        ),
    ];
    if !usage.measured.is_empty() {
        sentences.push(format!("On the agents it was measured to use {}.", list(&usage.measured)));
    }
    if let held @ 1.0.. = usage.held.get(&Name::Cpus) {
        sentences.push(format!("It held {} in offers.", show_resource_time(&Name::Cpus, held)));
    }
    if owner.oversight == Oversight::Bypassing {
        sentences.push("It went around the gate.".into());
    }
    sentences
}

fn list(time: &ResourceTime) -> String {
    let parts = Vec::from_iter(time.iter().map(|(name, seconds)| show_resource_time(name, seconds)));
    if parts.is_empty() { "nothing".into() } else { parts.join(" and ") }
}
