//! Reports of use, as JSON and as CSV. Amounts are in resource-seconds.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::Amounts;
use crate::util::text::safe;

const UNITS: &str = "amount x seconds (mem and disk in MiB)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum By {
    #[default]
    Group,
    User,
    Principal,
    Role,
    Framework,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct UsageQuery {
    pub by: Option<By>,
    /// Seconds since 1970, an age, or a time that is in `sharing.time_zone` unless it has an offset.
    pub since: Option<String>,
    pub until: Option<String>,
    /// Such as 2027-01, in place of those two.
    pub month: Option<String>,
    /// Whether a group leaves out those below it, so that rows add up.
    pub flat: Option<bool>,
    /// A group. The rows are then those right below it, and its own frameworks.
    pub within: Option<String>,
    /// Words, each of which is in a row's name or id.
    pub search: Option<String>,
    pub limit: Option<usize>,
    /// The rows with the most of this come first. By default it is cpus.
    pub resource: Option<String>,
    /// Into how many equal parts a series is cut.
    pub steps: Option<usize>,
    /// Whether a series is cut by the clock and the calendar instead.
    pub calendar: Option<bool>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Used {
    pub allocated: Amounts,
    pub measured: Amounts,
    pub held: Amounts,
    pub preempted: Amounts,
    pub made_room: Amounts,
    pub waiting_seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct UsageRow {
    pub name: String,
    /// Only a framework has one.
    pub id: Option<String>,
    #[serde(flatten)]
    pub used: Used,
    /// The parts of `allocated` that went to observed frameworks, and to those that go around the gate.
    pub observed: Amounts,
    pub bypassing: Amounts,
    /// Whether it includes the rows of the groups below it.
    pub is_total: bool,
    /// For how much of the stretch the whole report has no record.
    pub missing_seconds: f64,
}

/// How far a report can be relied on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Coverage {
    /// The stretch of the report, as far as it has passed, and the same as text in `sharing.time_zone`.
    pub since: f64,
    pub until: f64,
    pub period: [String; 2],
    pub time_zone: String,
    /// When the records begin, and the calendar months since then, the latest first.
    pub recorded_since: Option<f64>,
    pub months: Vec<String>,
    pub estimated_seconds: f64,
    pub missing_seconds: f64,
    pub missing: Vec<Stretch>,
    /// Those of the missing stretches in which a gate of the election is known to have been active.
    pub elsewhere: Vec<Elsewhere>,
    /// The same in sentences.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Stretch {
    pub since: f64,
    pub until: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Elsewhere {
    pub gate: String,
    pub since: f64,
    pub until: f64,
}

/// One step of a series. Its rows add up, so by default it has only the top level of groups.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct UsageStep {
    pub since: f64,
    pub until: f64,
    /// The same as text in `sharing.time_zone`.
    pub period: [String; 2],
    /// How much of it has passed and has records. A mean is of this time.
    pub recorded_seconds: f64,
    /// The largest, and what was allocated to all.
    pub rows: Vec<UsageRow>,
    pub total: Amounts,
}

/// What is known of a framework that has gone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Finished {
    pub started: f64,
    /// Or when it was last seen, if its end was not.
    pub ended: f64,
    /// `torn_down`, `left`, `not_returned`, `unlisted` or `unknown`.
    pub how: String,
    #[serde(flatten)]
    pub used: Used,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Budget {
    pub allowed: Amounts,
    pub spent: Amounts,
    /// The largest part that is spent of any resource.
    pub part: f64,
    pub per: String,
    pub then: String,
    pub renews: f64,
}

/// Each row names the period and the units, so that it can be pasted anywhere.
pub(crate) fn usage_csv(rows: &[UsageRow], coverage: &Coverage) -> Result<Vec<u8>, csv::Error> {
    type Kind = (&'static str, fn(&UsageRow) -> &Amounts);
    const KINDS: [Kind; 5] = [
        ("allocated", |row| &row.used.allocated),
        ("measured", |row| &row.used.measured),
        ("held", |row| &row.used.held),
        ("observed", |row| &row.observed),
        ("bypassing", |row| &row.bypassing),
    ];
    let named = rows.iter().flat_map(|row| row.used.allocated.keys().chain(row.used.held.keys()));
    let resources: BTreeSet<&str> = named.map(String::as_str).chain(["cpus", "mem"]).collect();
    let columns = || KINDS.iter().flat_map(|kind| resources.iter().map(move |resource| (kind, *resource)));

    let mut writer = csv::Writer::from_writer(Vec::new());
    let titles = columns().map(|((kind, _), resource)| format!("{kind}_{}_seconds", safe(resource)));
    let notes = [
        "is_total",
        "since",
        "until",
        "estimated_seconds",
        "missing_seconds",
        "preempted_cpus_seconds",
        "made_room_cpus_seconds",
        "units",
    ]
    .map(String::from);
    writer.write_record(
        ["name", "id", "waiting_seconds"].map(String::from).into_iter().chain(titles).chain(notes),
    )?;
    for row in rows {
        let amounts =
            columns().map(|((_, amounts), resource)| amounts(row).get(resource).copied().unwrap_or_default());
        let figures = [row.used.waiting_seconds].into_iter().chain(amounts).map(|figure| figure.to_string());
        let names = [&row.name, row.id.as_deref().unwrap_or_default()].map(as_text);
        let [since, until] = coverage.period.clone();
        let [estimated, missing] =
            [coverage.estimated_seconds, row.missing_seconds].map(|seconds| seconds.to_string());
        let [preempted, made_room] = [&row.used.preempted, &row.used.made_room]
            .map(|time| time.get("cpus").copied().unwrap_or_default().to_string());
        let notes =
            [row.is_total.to_string(), since, until, estimated, missing, preempted, made_room, UNITS.into()];
        writer.write_record(names.into_iter().chain(figures).chain(notes))?;
    }
    writer.into_inner().map_err(|error| error.into_error().into())
}

/// A spreadsheet reads a cell that starts with a sign as a formula, unless an apostrophe comes first.
/// Some also end a cell at a semicolon.
fn as_text(name: &str) -> String {
    let guard = |part: &str| match part
        .trim_start_matches([' ', '"'])
        .starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
    {
        true => format!("'{part}"),
        false => part.into(),
    };
    Vec::from_iter(safe(name).split(';').map(guard)).join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_in_a_csv_reads_as_a_formula() {
        let names = ["=1+1", " @a", "-2", "\t=3", "a;=4", "a,\"b\"\n=5", "plain"];
        let csv = usage_csv(
            &names.map(|name| UsageRow { name: name.into(), ..UsageRow::default() }),
            &Coverage::default(),
        )
        .unwrap();
        let cells =
            csv::Reader::from_reader(csv.as_slice()).into_records().map(|row| row.unwrap()[0].to_owned());
        assert_eq!(
            Vec::from_iter(cells),
            ["'=1+1", "' @a", "'-2", "\\t=3", "a;'=4", "a,\"b\"\\n=5", "plain"]
        );
    }
}
