//! Searching the decision log.

use std::collections::{BTreeMap, BTreeSet};

use axum::extract::State;
use axum::response::Response;

use super::preemptions::winner_of;
use super::{Admin, Parameters, Refusal, Result, json, search};
use crate::api::{LogQuery, LoggedReason};
use crate::engine::Reason;
use crate::model::Entry;

const USUAL_LIMIT: usize = 100;

pub(super) async fn entries(State(admin): State<Admin>, query: Parameters<LogQuery>) -> Result<Response> {
    let LogQuery { framework, reason, since, until, after, search, observed, winner, offset, limit } =
        query.map_err(Refusal::bad_request)?.0;
    let framework = framework.filter(|text| !text.is_empty());
    let reason = reason.filter(|text| !text.is_empty());
    if let Some(unknown) = reason.as_ref().filter(|reason| Reason::named(reason).is_none()) {
        let known = Vec::from_iter(Reason::ALL.iter().map(|reason| reason.as_str())).join(", ");
        return Err(Refusal::bad_request(format!("{unknown:?} is not a reason; use one of {known}")));
    }
    let words = search::words(search.as_deref())?;
    admin
        .work(move |admin| {
            let active = admin.active()?;
            let entries = active.gate.observers().decision_log.entries();
            let framework = framework.map(|name| active.find_in_log(&name, &entries)).transpose()?;
            let is_wanted = |entry: &&Entry| {
                framework
                    .as_ref()
                    .is_none_or(|ids| entry.framework.as_ref().is_some_and(|id| ids.contains(id)))
                    && reason.as_ref().is_none_or(|reason| entry.reason == *reason)
                    && since.is_none_or(|since| entry.last_time >= since)
                    && until.is_none_or(|until| entry.time <= until)
                    && after.is_none_or(|after| entry.id > after)
                    && observed.is_none_or(|observed| entry.observed == observed)
                    && winner
                        .as_ref()
                        .is_none_or(|wanted| winner_of(entry).is_some_and(|(id, _)| id == wanted))
                    && mentions(entry, &words)
            };
            let mut wanted: Vec<&Entry> = entries.iter().map(|entry| &**entry).filter(is_wanted).collect();
            // An old entry that is still repeating is among the latest.
            wanted.sort_by(|a, b| b.last_time.total_cmp(&a.last_time).then(b.id.cmp(&a.id)));
            wanted.drain(..offset.unwrap_or_default().min(wanted.len()));
            wanted.truncate(limit.unwrap_or(USUAL_LIMIT));
            wanted.sort_by_key(|entry| entry.id);
            json(&wanted)
        })
        .await
}

pub(super) async fn reasons(State(admin): State<Admin>) -> Result<Response> {
    admin
        .work(|admin| {
            let entries = admin.active()?.gate.observers().decision_log.entries();
            let mut reasons = BTreeMap::new();
            for entry in &entries {
                let first = || LoggedReason { reason: entry.reason.clone(), entries: 0, since: entry.time };
                let logged = reasons.entry(&entry.reason).or_insert_with(first);
                logged.entries += 1;
                logged.since = logged.since.min(entry.time);
            }
            json(&Vec::from_iter(reasons.into_values()))
        })
        .await
}

fn mentions(Entry { framework, name, reason, action, actor, .. }: &Entry, words: &BTreeSet<String>) -> bool {
    let texts = || [framework, name, actor].into_iter().flatten().chain([reason, action]);
    words.iter().all(|word| texts().any(|text| text.to_lowercase().contains(word)))
}
