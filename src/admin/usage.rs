//! The handlers of `/api/v1/usage`. A standby answers too, from its copies of the books.

mod steps;

use std::collections::BTreeSet;
use std::ops::Range;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use jiff::tz::TimeZone;

use super::amounts::{resource_seconds, used};
use super::{Admin, Parameters, Refusal, Result, json, search};
use crate::api::{self, By, Elsewhere, Stretch, UsageQuery, UsageRow, UsageStep, usage_csv};
use crate::clock::unix_time;
use crate::model::{Name, ResourceTime};
use crate::policy::budget;
use crate::policy::units::{self, show_seconds, show_time};
use crate::storage::usage::{Coverage, Grouping, Missing, Row, Selection, sort_by_largest};
use crate::util::text::counted;

const USUAL_SPAN: f64 = 7.0 * 86_400.0;
const USUAL_ROWS: usize = 1_000;
const MOST_ROWS: usize = 100_000;
const ROWS_IN_A_STEP: usize = 50;
const MOST_NOTED_STRETCHES: usize = 10;
/// Later than any record.
const END_OF_TIME: f64 = 1.0e11;

pub(super) async fn rows(State(admin): State<Admin>, query: Parameters<UsageQuery>) -> Result<Response> {
    admin.report(query, |rows, _| json(&rows)).await
}

pub(super) async fn csv(State(admin): State<Admin>, query: Parameters<UsageQuery>) -> Result<Response> {
    let encode = |rows: Vec<UsageRow>, coverage: api::Coverage| {
        let body = usage_csv(&rows, &coverage).map_err(Refusal::internal)?;
        Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], body).into_response())
    };
    admin.report(query, encode).await
}

pub(super) async fn series(State(admin): State<Admin>, query: Parameters<UsageQuery>) -> Result<Response> {
    let query = query.map_err(Refusal::bad_request)?.0;
    let mut selection = admin.selection(&query)?;
    if selection.grouping == Grouping::Tree {
        selection.grouping = Grouping::Within(String::new());
    }
    if query.calendar == Some(true) && query.steps.is_some() {
        return Err(Refusal::bad_request("give either `steps` or `calendar`"));
    }
    admin
        .read_records_until(&admin.node.lanes.reports, move |admin, asked| {
            let Range { start, end } = selection.during;
            let coverage = admin.node.usage.coverage(&selection.during, asked)?;
            let steps = if query.calendar == Some(true) {
                steps::by_calendar(start..end.min(asked), asked, &admin.node.usage.zone())
            } else {
                steps::equal(start..if end < END_OF_TIME { end } else { asked }, query.steps)
            };
            let steps = steps.into_iter().map(|during| {
                let recorded_seconds = coverage.recorded_seconds(during.start..during.end.min(asked));
                admin.step(Selection { during, most: ROWS_IN_A_STEP, ..selection.clone() }, recorded_seconds)
            });
            json(&steps.collect::<Result<Vec<_>>>()?)
        })
        .await
}

pub(super) async fn coverage(State(admin): State<Admin>, query: Parameters<UsageQuery>) -> Result<Response> {
    let during = admin.selection(&query.map_err(Refusal::bad_request)?.0)?.during;
    admin
        .read_records_until(&admin.node.lanes.reports, move |admin, asked| {
            json(&admin.coverage(&during, asked)?)
        })
        .await
}

impl Admin {
    async fn report(
        &self,
        query: Parameters<UsageQuery>,
        encode: impl FnOnce(Vec<UsageRow>, api::Coverage) -> Result<Response> + Send + 'static,
    ) -> Result<Response> {
        let selection = self.selection(&query.map_err(Refusal::bad_request)?.0)?;
        self.read_records_until(&self.node.lanes.reports, move |admin, asked| {
            let coverage = admin.coverage(&selection.during, asked)?;
            let missing_seconds = coverage.missing_seconds;
            let mut rows = admin.node.usage.report(&selection)?;
            // No rows at all would read as no use.
            if rows.is_empty() && missing_seconds > 0.0 {
                rows.push(Row::default());
            }
            encode(rows.into_iter().map(|one| UsageRow { missing_seconds, ..row(one) }).collect(), coverage)
        })
        .await
    }

    fn step(&self, selection: Selection, recorded_seconds: f64) -> Result<UsageStep> {
        let usage = &self.node.usage;
        let groups =
            usage.report(&Selection { by: By::Group, words: BTreeSet::new(), ..selection.clone() })?;
        let mut total = ResourceTime::default();
        for group in &groups {
            total += &group.usage.allocated;
        }
        let has_these_groups = selection.by == By::Group && selection.words.is_empty();
        let mut rows = if has_these_groups { groups } else { usage.report(&selection)? };
        // The top level is listed in full, as groups are in any report.
        if selection.grouping != Grouping::Within(String::new()) {
            sort_by_largest(&mut rows, &selection.resource);
            rows.truncate(selection.most);
        }
        let Range { start: since, end: until } = selection.during;
        Ok(UsageStep {
            since,
            until,
            period: [since, until].map(|time| units::show_with_offset(time, &usage.zone())),
            recorded_seconds,
            rows: rows.into_iter().map(row).collect(),
            total: resource_seconds(&total),
        })
    }

    fn selection(&self, query: &UsageQuery) -> Result<Selection> {
        let by = query.by.unwrap_or_default();
        let grouping = match (&query.within, query.flat.unwrap_or_default()) {
            (None, false) => Grouping::Tree,
            (None, true) => Grouping::Flat,
            (Some(group), false) if by == By::Group => Grouping::Within(group.clone()),
            (Some(_), _) => {
                return Err(Refusal::bad_request("`within` needs a report by group, without `flat`"));
            }
        };
        Ok(Selection {
            by,
            during: stretch(query, &self.node.usage.zone()).map_err(Refusal::bad_request)?,
            most: query.limit.unwrap_or(USUAL_ROWS).min(MOST_ROWS),
            resource: query.resource.as_deref().map_or(Name::Cpus, Name::from),
            grouping,
            words: search::words(query.search.as_deref())?,
        })
    }

    fn coverage(&self, during: &Range<f64>, asked: f64) -> Result<api::Coverage> {
        let found = self.node.usage.coverage(during, asked)?;
        let zone = self.node.usage.zone();
        let until = during.end.min(asked).max(during.start);
        let missing = found.missing.iter().map(|missing| &missing.during);
        let elsewhere = found.missing.iter().filter_map(|Missing { during, gate }| {
            Some(Elsewhere { gate: gate.clone()?, since: during.start, until: during.end })
        });
        Ok(api::Coverage {
            since: during.start,
            until,
            period: [during.start, until].map(|time| units::show_with_offset(time, &zone)),
            time_zone: zone.iana_name().unwrap_or("UTC").into(),
            recorded_since: found.recorded_since,
            months: steps::months(found.recorded_since.unwrap_or(asked)..asked, &zone),
            estimated_seconds: length_of(&found.outages),
            missing_seconds: length_of(missing.clone()),
            missing: missing.map(|during| Stretch { since: during.start, until: during.end }).collect(),
            elsewhere: elsewhere.collect(),
            notes: self.notes(&found, during, &zone),
        })
    }

    fn notes(&self, coverage: &Coverage, during: &Range<f64>, zone: &TimeZone) -> Vec<String> {
        let Coverage { recorded_since, outages, missing } = coverage;
        let at = |time: f64| show_time(time, zone);
        let mut notes = Vec::new();
        if let Some(since) = recorded_since.filter(|since| during.start < *since) {
            let is_on_disk = self.node.usage.is_on_disk();
            let cause =
                if is_on_disk { "" } else { " They are only in memory, since proxy.state_dir is false." };
            notes.push(format!("The records begin on {}.{cause}", at(since)));
        }
        if !outages.is_empty() {
            let length = show_seconds(length_of(outages));
            let outages = counted(outages.len(), "outage");
            notes.push(format!("The use in {length} is estimated, for {outages} of the gate or the master."));
        }
        let unnoted = missing.len().saturating_sub(MOST_NOTED_STRETCHES);
        if unnoted > 0 {
            notes.push(format!("The use of {} is missing too.", counted(unnoted, "earlier period")));
        }
        for Missing { during, gate } in &missing[unnoted..] {
            let whose =
                gate.as_ref().map(|gate| format!(" The gate at {gate} was active, and may still have it."));
            let since = at(during.start);
            let until = at(during.end);
            notes.push(format!("The use from {since} to {until} is missing.{}", whose.unwrap_or_default()));
        }
        if !missing.is_empty() {
            let cause = self.node.usage.trouble().or(self.health().obstacle);
            notes.extend(cause.map(|cause| format!("At this gate: {cause}.")));
        }
        notes
    }
}

fn length_of<'a>(stretches: impl IntoIterator<Item = &'a Range<f64>>) -> f64 {
    stretches.into_iter().fold(0.0, |sum, stretch| sum + stretch.end - stretch.start)
}

fn row(Row { name, id, usage, observed, bypassing, is_total }: Row) -> UsageRow {
    let name = if name.is_empty() { api::NO_NAME.into() } else { name };
    UsageRow {
        name,
        id,
        used: used(&usage),
        observed: resource_seconds(&observed),
        bypassing: resource_seconds(&bypassing),
        is_total,
        missing_seconds: 0.0,
    }
}

fn stretch(query: &UsageQuery, zone: &TimeZone) -> std::result::Result<Range<f64>, String> {
    let now = unix_time();
    let time = |text: &Option<String>| {
        let read = |text: &str| text.parse().or_else(|_| units::moment_or_age(text, zone, now));
        text.as_deref().map(read).transpose()
    };
    let (since, until) = match (&query.month, time(&query.since)?, time(&query.until)?) {
        (Some(month), None, None) => return budget::month(month, zone),
        (Some(_), ..) => return Err("give either `month`, or `since` and `until`".into()),
        (None, since, until) => {
            (since.unwrap_or(until.unwrap_or(now) - USUAL_SPAN), until.unwrap_or(END_OF_TIME))
        }
    };
    let during = since.clamp(0.0, END_OF_TIME)..until.clamp(0.0, END_OF_TIME);
    if during.is_empty() { Err("`since` must be before `until`".into()) } else { Ok(during) }
}
