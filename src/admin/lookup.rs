//! Finds a framework by id, by name, or by the end of its id.

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::http::StatusCode;

use super::active_state::ActiveState;
use super::overview::{Overview, newcomer_id};
use super::{Refusal, Result};
use crate::api::{self, Failure};
use crate::model::{Entry, FrameworkId};

/// An id and a name.
type Known = (String, String);

impl ActiveState {
    pub(super) fn find(&self, overview: &Overview, text: &str) -> Result<api::Framework> {
        let found = matches(known(overview).collect(), text);
        let names: BTreeSet<&str> = found.iter().map(|(_, name)| name.as_str()).collect();
        let mut rows = self.rows(overview, |name| names.contains(name));
        rows.retain(|row| found.contains(&(row.id.clone(), row.name.clone())));
        rows.dedup_by(|one, other| one.id == other.id);
        only(rows, text)
    }

    /// Its id and name.
    pub(super) fn find_subscribed(&self, text: &str) -> Result<(FrameworkId, String)> {
        let overview = self.overview();
        let api::Framework { id, name, .. } = self.find(&overview, text)?;
        let status = overview.statuses.iter().find(|status| status.id.text() == id);
        let pending = || Refusal::new(StatusCode::CONFLICT, format!("{name:?} has yet to subscribe"));
        Ok((status.ok_or_else(pending)?.id.clone(), name))
    }

    /// The ids of all frameworks, here or in the log, that `text` fits. A job that was started again has several.
    pub(super) fn find_in_log(&self, text: &str, entries: &[Arc<Entry>]) -> Result<BTreeSet<String>> {
        let logged = entries.iter().filter_map(|entry| entry.framework.clone().zip(entry.name.clone()));
        let found = matches(known(&self.overview()).chain(logged).collect(), text);
        Some(BTreeSet::from_iter(found.into_iter().map(|(id, _)| id)))
            .filter(|ids| !ids.is_empty())
            .ok_or_else(|| not_found(text))
    }
}

fn known(overview: &Overview) -> impl Iterator<Item = Known> {
    let statuses = overview.statuses.iter().map(|status| (status.id.text(), status.info.name.clone()));
    statuses.chain(overview.newcomers.iter().map(|attempt| (newcomer_id(attempt), attempt.info.name.clone())))
}

fn not_found(text: &str) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("no framework has the id, id suffix or name {text:?}"))
}

/// A whole id wins. A name and another framework's suffix are ambiguous, since a framework picks its name.
fn matches(mut known: BTreeSet<Known>, text: &str) -> BTreeSet<Known> {
    let is_id = known.iter().any(|(id, _)| id == text);
    known.retain(
        |(id, name)| if is_id { id == text } else { name == text || !text.is_empty() && id.ends_with(text) },
    );
    known
}

fn only(mut rows: Vec<api::Framework>, text: &str) -> Result<api::Framework> {
    if rows.len() > 1 {
        let error = format!(
            "{text:?} could be any of {} frameworks; name one by its id, or the end of it",
            rows.len()
        );
        return Err(Refusal(StatusCode::CONFLICT, Failure { error, candidates: rows }));
    }
    rows.pop().ok_or_else(|| not_found(text))
}
