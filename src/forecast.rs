//! What a policy would have done to recorded traffic, beside what the policy in force does to it.

mod ceilings;
mod demand;
mod effects;
mod html;
mod measure;
mod replay;
mod sparing;
#[cfg(test)]
mod tests;
mod timeline;
mod traffic;
mod workload;

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

pub(crate) use effects::{Listing, show_mean};
pub(crate) use html::page;
pub(crate) use measure::Figures;

use crate::api::NO_NAME;
use crate::config::{self, Masters, Report};
use crate::engine::shares::measure::dominant;
use crate::model::{Mode, Quantities};
use crate::policy::summary::changes_between;
use crate::policy::units::show_seconds;
use crate::policy::{GroupPath, Policy};
use crate::storage::recording::file::{Header, Recording};
use crate::util::text::counted;
use measure::{Party, measure};
use replay::{TooLong, replay};
use traffic::Traffic;
use workload::Workload;

/// As a part of the cluster. A replay that is further from what was recorded is not to be trusted.
const MOST_ERROR: f64 = 0.05;
const MOST_NAMED: usize = 8;
const MOST_LISTED_CHANGES: usize = 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "nothing was recorded in that stretch; the gate keeps what it saw while it was active, for proxy.keep_recording"
    )]
    NoData,
    #[error("no task ran in that stretch, so there is nothing to replay")]
    NoTasks,
    #[error("the policy in the recording cannot be read: {0}")]
    Policy(#[from] Report),
    #[error(
        "the replay would launch far more tasks than were recorded, and take too long; choose a stretch of {0} or \
         less with --since and --until, or limit the frameworks that want more"
    )]
    TooLong(String),
}

impl From<TooLong> for Error {
    fn from(TooLong { affordable_seconds }: TooLong) -> Self {
        Self::TooLong(show_seconds(affordable_seconds * 0.8))
    }
}

#[derive(Serialize)]
pub(crate) struct Forecast {
    /// How the proposed policy differs from the one in force.
    pub changes: Vec<String>,
    /// In seconds since 1970.
    pub since: f64,
    pub until: f64,
    /// What the agents had on average.
    pub cluster: Quantities,
    /// The largest part of the cluster by which a group's mean use under the policy in force is not what was recorded.
    pub replay_error: f64,
    pub is_trusted: bool,
    pub warnings: Vec<String>,
    /// Those that lose the most come first.
    pub groups: Vec<Row>,
    pub frameworks: Vec<Row>,
}

#[derive(Serialize)]
pub(crate) struct Row {
    pub name: String,
    /// Only a framework has one.
    pub id: Option<String>,
    /// From the current to the proposed mean, as a part of the cluster.
    pub change: f64,
    pub recorded: Figures,
    pub current: Figures,
    pub proposed: Figures,
}

impl Forecast {
    /// At least one line, and never so many that they hide who loses.
    pub(crate) fn changes_in_brief(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.changes.iter().take(MOST_LISTED_CHANGES).cloned());
        match self.changes.len() {
            0 => lines.push("nothing in the policy".into()),
            1..=MOST_LISTED_CHANGES => {}
            count => lines.push(format!("and {} more", count - MOST_LISTED_CHANGES)),
        }
        lines
    }

    /// The warning not to rely on it, if there is one, and the others.
    pub(crate) fn distrust_and_doubts(&self) -> (Option<&String>, &[String]) {
        match self.warnings.split_first() {
            Some((distrust, doubts)) if !self.is_trusted => (Some(distrust), doubts),
            _ => (None, &self.warnings),
        }
    }
}

impl Row {
    pub(crate) fn runs(&self) -> [(&'static str, &Figures); 3] {
        [("recorded", &self.recorded), ("current", &self.current), ("proposed", &self.proposed)]
    }
}

/// `progress` hears how far it has got, from 0 to 1.
pub(crate) fn forecast(
    recording: Recording,
    mut proposed: Policy,
    progress: &dyn Fn(f64),
) -> Result<Forecast, Error> {
    let Recording { header, spans } = recording;
    let mut current = policy_in(&header)?;
    let switch = header.mode_switch.as_deref().and_then(Mode::named);
    let mut changes = changes_between(current.sections(), proposed.sections());
    changes.extend(
        switch.map(|mode| format!("the mode switch is on {mode}, and is taken to be back on config")),
    );
    for (order, _) in header.overrides.iter().filter_map(|order| config::read_order(order).ok()) {
        current.overrides.push(order.clone());
        proposed.overrides.push(order);
    }
    let traffic = Traffic::of(spans, header.since..header.until).ok_or(Error::NoData)?;
    let mut warnings = traffic.warnings();
    let (workload, recorded) = demand::infer(traffic);
    if recorded.tasks.is_empty() {
        return Err(Error::NoTasks);
    }
    warnings.extend(doubts(&workload, &proposed));

    let parties = parties_of(&workload, &proposed);
    let cluster = mean_cluster(&workload);
    let figures =
        |outcome, policy, switch| measure(&outcome, &parties, (&workload, &cluster), (policy, switch));
    let changed = figures(replay(&workload, &proposed, None, &|part| progress(part / 2.0))?, &proposed, None);
    let replayed =
        figures(replay(&workload, &current, switch, &|part| progress(0.5 + part / 2.0))?, &current, switch);
    let recorded = figures(recorded, &current, switch);

    let rows = parties.iter().zip(recorded).zip(replayed).zip(changed).map(
        |(((party, recorded), current), proposed)| Row {
            name: party.name.clone(),
            id: party.id.clone(),
            change: dominant(&proposed.mean, &cluster) - dominant(&current.mean, &cluster),
            recorded,
            current,
            proposed,
        },
    );
    let mut rows = Vec::from_iter(rows);
    rows.sort_by(|one, other| one.change.total_cmp(&other.change));
    let (frameworks, groups): (Vec<Row>, Vec<Row>) = rows.into_iter().partition(|row| row.id.is_some());

    let error_of = |Row { recorded, current, .. }: &Row| {
        dominant(
            &(recorded.mean.clone() - &current.mean).max(&(current.mean.clone() - &recorded.mean)),
            &cluster,
        )
    };
    let worst =
        groups.iter().chain(&frameworks).max_by(|one, other| error_of(one).total_cmp(&error_of(other)));
    let replay_error = worst.map_or(0.0, error_of);
    if replay_error > MOST_ERROR
        && let Some(worst) = worst
    {
        let percent = replay_error * 100.0;
        let name = &worst.name;
        warnings.insert(0, format!("Do not rely on this forecast: even under the policy in force, the replay is {percent:.1}% of the cluster away from what was recorded for {name:?}."));
    }
    let since = workload.start;
    let until = workload.start + workload.seconds;
    Ok(Forecast {
        changes,
        since,
        until,
        cluster,
        replay_error,
        is_trusted: replay_error <= MOST_ERROR,
        warnings,
        groups,
        frameworks,
    })
}

fn policy_in(header: &Header) -> Result<Policy, Report> {
    let Some(((main, text), included)) = header.files.split_first() else { return Ok(Policy::default()) };
    let included = included.iter().map(|(name, text)| (name.into(), Ok(text.clone().into_bytes())));
    let read =
        config::read_with_includes(Path::new(main), text.as_bytes(), Some(&Masters::default()), |_| {
            Ok(included.collect())
        });
    Ok(read?.0.policy)
}

/// Each framework, and the groups that the proposed policy makes, so that all three columns are of the same frameworks.
fn parties_of(workload: &Workload, proposed: &Policy) -> Vec<Party> {
    let mut groups = BTreeMap::<GroupPath, Vec<usize>>::new();
    let mut frameworks = Vec::new();
    for (index, job) in workload.jobs.iter().enumerate() {
        let group = proposed.settings_for(&job.info).group_of(&job.info);
        for path in group.lineage().chain(Some(group.clone()).filter(|group| group.parent().is_none())) {
            groups.entry(path).or_default().push(index);
        }
        let id = job.info.id.as_ref().map(|id| id.text());
        frameworks.push(Party { name: job.info.name.clone(), id, group: None, jobs: vec![index] });
    }
    let groups = groups.into_iter().map(|(path, jobs)| {
        let name = Some(path.text()).filter(|name| !name.is_empty()).unwrap_or(NO_NAME.into());
        Party { name, id: None, group: Some(path), jobs }
    });
    groups.chain(frameworks).collect()
}

fn mean_cluster(workload: &Workload) -> Quantities {
    let parts = workload.agents.iter().map(|agent| {
        agent.total.scaled((agent.present.end.min(workload.seconds) - agent.present.start) / workload.seconds)
    });
    parts.fold(Quantities::default(), |sum, part| sum + &part)
}

fn doubts(workload: &Workload, proposed: &Policy) -> Vec<String> {
    let mut doubts = Vec::new();
    let endless = Vec::from_iter(workload.jobs.iter().filter(|job| job.backlog.is_some()));
    if !endless.is_empty() {
        let names = endless.iter().take(MOST_NAMED).map(|job| format!("{:?}", job.info.name));
        let names = Vec::from_iter(names.chain((endless.len() > MOST_NAMED).then(|| "…".into()))).join(", ");
        let count = counted(endless.len(), "framework");
        doubts.push(format!("Nobody saw how much more {count} wanted at the end, so that is taken to be without limit: {names}."));
    }
    if workload.jobs.iter().all(|job| proposed.settings_for(&job.info).mode == Mode::Observe) {
        doubts.push("The proposed file only observes, so its limits and weights have no effect. Set mode = \"enforce\" in it.".into());
    }
    doubts
}
