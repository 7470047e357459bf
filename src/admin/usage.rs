//! The handlers of `/api/v1/usage`. A standby answers too, for the stretches in which it was active.

use std::ops::Range;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};

use super::amounts::{resource_seconds, used};
use super::{Admin, Parameters, Refusal, Result, json};
use crate::api::{self, By, Elsewhere, UsageQuery, UsageRow, UsageStep, usage_csv};
use crate::clock::unix_time;
use crate::model::ResourceTime;
use crate::policy::units::{show_seconds, show_time};
use crate::text::counted;
use crate::usage::{self, Coverage, Row};

const USUAL_SPAN: f64 = 7.0 * 86_400.0;
const USUAL_ROWS: usize = 1_000;
const MOST_ROWS: usize = 100_000;
const MOST_STEPS: usize = 100;
const ROWS_IN_A_STEP: usize = 50;
const MOST_NOTED_TERMS: usize = 10;
/// Later than any record.
const END_OF_TIME: f64 = 1.0e11;

pub(super) async fn rows(State(admin): State<Admin>, query: Parameters<UsageQuery>) -> Result<Response> {
    admin.report(query, |rows| json(&rows)).await
}

pub(super) async fn csv(State(admin): State<Admin>, query: Parameters<UsageQuery>) -> Result<Response> {
    let encode = |rows: Vec<UsageRow>| {
        let body = usage_csv(&rows).map_err(Refusal::internal)?;
        Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], body).into_response())
    };
    admin.report(query, encode).await
}

pub(super) async fn series(State(admin): State<Admin>, query: Parameters<UsageQuery>) -> Result<Response> {
    let query = query.map_err(Refusal::bad_request)?.0;
    let (during, by, steps) =
        (stretch(&query)?, query.by.unwrap_or_default(), query.steps.unwrap_or(24).clamp(1, MOST_STEPS));
    let length = (query.until.map_or_else(unix_time, |_| during.end) - during.start).max(0.0) / steps as f64;
    admin
        .work(move |admin| {
            let step = |index: usize| {
                let since = during.start + length * index as f64;
                let report = |by, most| {
                    admin.node.usage.read(|records| records.report(by, &(since..since + length), most))
                };
                let mut groups = report(By::Group, 0)?;
                groups.retain(|group| !group.name.contains('/'));
                let mut total = ResourceTime::default();
                for group in &groups {
                    total += &group.usage.allocated;
                }
                let rows = if by == By::Group { groups } else { report(by, ROWS_IN_A_STEP)? };
                let (rows, total) = (rows.into_iter().map(row).collect(), resource_seconds(&total));
                Ok(UsageStep { since, until: since + length, rows, total })
            };
            json(&(0..steps).map(step).collect::<Result<Vec<_>>>()?)
        })
        .await
}

pub(super) async fn coverage(State(admin): State<Admin>, query: Parameters<UsageQuery>) -> Result<Response> {
    let during = stretch(&query.map_err(Refusal::bad_request)?.0)?;
    admin
        .work(move |admin| {
            json(&admin.describe(admin.node.usage.read(|records| records.coverage(&during))?, &during))
        })
        .await
}

impl Admin {
    /// So that what is read next is up to the moment.
    pub(super) async fn save_accounts(&self) {
        if let Some(active) = &self.active {
            let _turn = self.node.workers.acquire().await;
            active.gate.save_accounts().await;
        }
    }

    async fn report(
        &self,
        query: Parameters<UsageQuery>,
        encode: impl FnOnce(Vec<UsageRow>) -> Result<Response> + Send + 'static,
    ) -> Result<Response> {
        let query = query.map_err(Refusal::bad_request)?.0;
        let (during, most) = (stretch(&query)?, query.limit.unwrap_or(USUAL_ROWS).min(MOST_ROWS));
        self.save_accounts().await;
        self.work(move |admin| {
            let rows = admin
                .node
                .usage
                .read(|records| records.report(query.by.unwrap_or_default(), &during, most))?;
            encode(rows.into_iter().map(row).collect())
        })
        .await
    }

    fn describe(&self, Coverage { recorded, gaps }: Coverage, during: &Range<f64>) -> api::Coverage {
        let at = |time: f64| show_time(time, &jiff::tz::TimeZone::UTC);
        let (mut coverage, mut estimates) = (api::Coverage::default(), 0);
        for usage::Gap { during, gate } in gaps {
            if let Some(gate) = gate {
                coverage.elsewhere.push(Elsewhere { gate, since: during.start, until: during.end });
            } else {
                coverage.estimated_seconds += during.end - during.start;
                estimates += 1;
            }
        }
        coverage.recorded_since = recorded.as_ref().map(|recorded| recorded.start);
        let notes = &mut coverage.notes;
        if let Some(since) = coverage.recorded_since.filter(|since| during.start < *since) {
            let cause = if self.node.usage.is_on_disk() {
                ""
            } else {
                " They are only in memory, since proxy.state_dir is not set."
            };
            notes.push(format!("This gate's records begin on {}.{cause}", at(since)));
        }
        if estimates > 0 {
            let length = show_seconds(coverage.estimated_seconds);
            let outages = counted(estimates, "outage");
            notes.push(format!("The use in {length} is estimated, for {outages} of the gate or the master."));
        }
        if let earlier @ 1.. = coverage.elsewhere.len().saturating_sub(MOST_NOTED_TERMS) {
            notes.push(format!("Other gates have the use of {} too.", counted(earlier, "earlier term")));
        }
        for Elsewhere { gate, since, until } in coverage.elsewhere.iter().rev().take(MOST_NOTED_TERMS).rev() {
            notes.push(format!(
                "The use from {} to {} is not included. The gate at {gate} has it.",
                at(*since),
                at(*until)
            ));
        }
        if self.active.is_none() {
            let since = recorded
                .map_or("It has no records".into(), |own| format!("It has no records after {}", at(own.end)));
            notes.push(format!("This gate is {}. {since}.", self.node.standby_note()));
        }
        notes.extend(
            self.node.usage.trouble().map(|trouble| format!("The latest use is missing: {trouble}.")),
        );
        coverage
    }
}

fn row(Row { name, id, usage, observed, bypassing }: Row) -> UsageRow {
    let name = if name.is_empty() { api::NO_NAME.into() } else { name };
    UsageRow {
        name,
        id,
        used: used(&usage),
        observed: resource_seconds(&observed),
        bypassing: resource_seconds(&bypassing),
    }
}

fn stretch(query: &UsageQuery) -> Result<Range<f64>> {
    let since = query.since.unwrap_or_else(|| query.until.unwrap_or_else(unix_time) - USUAL_SPAN);
    let during = since.clamp(0.0, END_OF_TIME)..query.until.unwrap_or(END_OF_TIME).clamp(0.0, END_OF_TIME);
    if during.is_empty() { Err(Refusal::bad_request("`since` must be before `until`")) } else { Ok(during) }
}
