//! Adds up the use in a stretch of time.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use rusqlite::OptionalExtension;

use super::Database;
use super::Gap;
use super::buckets::{Buckets, Series, split_subject};
use super::figures::{Figures, Resources, allocated_cpus};
use crate::api::By;
use crate::model::{Name, Oversight, Owner, ResourceTime, Usage};

const MOST_GAPS: i64 = 10_000;

#[derive(Debug, Default)]
pub(crate) struct Row {
    /// Empty for frameworks that have no group or principal.
    pub name: String,
    /// Only a framework has one.
    pub id: Option<String>,
    pub usage: Usage,
    /// The parts of what was allocated that the gate had no say in.
    pub observed: ResourceTime,
    pub bypassing: ResourceTime,
}

pub(crate) struct Coverage {
    /// From the first record that is kept to the last save.
    pub recorded: Option<Range<f64>>,
    pub gaps: Vec<Gap>,
}

/// For each [`Oversight`].
type Sums = [Figures; 3];

impl Database<'_> {
    /// Groups come as a tree, each with those below it. Of other rows there are at most `most`, those with the
    /// most cpus first.
    pub(crate) fn report(&self, by: By, during: &Range<f64>, most: usize) -> rusqlite::Result<Vec<Row>> {
        let Some(recorded) = self.recorded()? else { return Ok(Vec::new()) };
        let (buckets, resources) =
            (Buckets::load(self.connection, recorded.end)?, Resources::load(self.connection)?);
        let mut rows = match by {
            By::Framework => self.by_framework(&buckets, &resources, during, most)?,
            _ => self.by_owner(&buckets, &resources, during, by)?,
        };
        rows.retain(|row| !row.usage.is_empty());
        if by == By::Group {
            rows.sort_by(|one, other| one.name.split('/').cmp(other.name.split('/')));
        } else {
            rows.sort_by(|one, other| {
                other.cpus().total_cmp(&one.cpus()).then_with(|| one.id.cmp(&other.id))
            });
            rows.truncate(most);
        }
        Ok(rows)
    }

    pub(crate) fn coverage(&self, during: &Range<f64>) -> rusqlite::Result<Coverage> {
        let mut query = self.connection.prepare_cached(
            "SELECT max(since, ?1), min(until, ?2), nullif(gate, '') FROM gaps
             WHERE until > ?1 AND since < ?2 ORDER BY since LIMIT ?3",
        )?;
        let gaps = query.query_map((during.start, during.end, MOST_GAPS), |row| {
            Ok(Gap { during: row.get(0)?..row.get(1)?, gate: row.get(2)? })
        })?;
        Ok(Coverage { recorded: self.recorded()?, gaps: gaps.collect::<Result<_, _>>()? })
    }

    fn recorded(&self) -> rusqlite::Result<Option<Range<f64>>> {
        self.connection
            .query_one("SELECT since, until FROM extent", [], |row| Ok(row.get(0)?..row.get(1)?))
            .optional()
    }

    fn by_owner(
        &self,
        buckets: &Buckets<'_>,
        resources: &Resources,
        during: &Range<f64>,
        by: By,
    ) -> rusqlite::Result<Vec<Row>> {
        let mut by_key = HashMap::<i64, Figures>::default();
        buckets.scan(Series::Owners, during, |key, blob, part| {
            by_key.entry(key).or_default().add_blob(blob, part)
        })?;
        let mut by_name = BTreeMap::<String, Sums>::new();
        for (key, figures) in by_key {
            let Some(owner) = self.owner(key)? else { continue };
            for name in names_of(&owner, by) {
                by_name.entry(name.into()).or_default()[owner.oversight as usize].add_figures(&figures);
            }
        }
        Ok(by_name.into_iter().map(|(name, sums)| Row::new(name, None, &sums, resources)).collect())
    }

    /// There may be millions, so a first pass only finds the largest.
    fn by_framework(
        &self,
        buckets: &Buckets<'_>,
        resources: &Resources,
        during: &Range<f64>,
        most: usize,
    ) -> rusqlite::Result<Vec<Row>> {
        let mut cpus = HashMap::<i64, f64>::default();
        buckets.scan(Series::Frameworks, during, |subject, blob, part| {
            *cpus.entry(split_subject(subject).0).or_default() += allocated_cpus(blob) * part;
        })?;
        let mut largest = Vec::from_iter(cpus);
        if most < largest.len() {
            largest.select_nth_unstable_by(most, |one, other| {
                other.1.total_cmp(&one.1).then(one.0.cmp(&other.0))
            });
            largest.truncate(most);
        }
        let mut by_key: HashMap<i64, Sums> =
            largest.into_iter().map(|(key, _)| (key, Sums::default())).collect();
        buckets.scan(Series::Frameworks, during, |subject, blob, part| {
            let (key, oversight) = split_subject(subject);
            if let Some(sums) = by_key.get_mut(&key) {
                sums[oversight as usize].add_blob(blob, part);
            }
        })?;
        let mut rows = Vec::new();
        for (key, sums) in by_key {
            rows.extend(
                self.framework_names(key)?.map(|(id, name)| Row::new(name, Some(id), &sums, resources)),
            );
        }
        Ok(rows)
    }
}

impl Row {
    fn new(name: String, id: Option<String>, sums: &Sums, resources: &Resources) -> Self {
        let mut all = Figures::default();
        for figures in sums {
            all.add_figures(figures);
        }
        let allocated = |oversight: Oversight| resources.decode(&sums[oversight as usize]).allocated;
        let (observed, bypassing) = (allocated(Oversight::Observed), allocated(Oversight::Bypassing));
        Self { name, id, usage: resources.decode(&all), observed, bypassing }
    }

    fn cpus(&self) -> f64 {
        self.usage.allocated.get(&Name::Cpus)
    }
}

/// The rows that an owner's use counts in.
fn names_of(owner: &Owner, by: By) -> Vec<&str> {
    match by {
        By::Group if !owner.group.is_empty() => owner.groups().collect(),
        By::Group | By::Framework => vec![""],
        By::User => vec![&owner.user],
        By::Principal => vec![&owner.principal],
        By::Role => vec![&owner.roles],
    }
}
