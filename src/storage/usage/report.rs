//! Adds up the use in a stretch of time, over all books.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::once;
use std::ops::Range;

use foldhash::HashMap;

use super::buckets::{Buckets, Series, split_subject};
use super::figures::{Figures, LEAST_FIGURE, Resources, drop_negatives, figure_at};
use super::{Book, UsageStore};
use crate::api::{By, NO_NAME};
use crate::model::{Name, Oversight, Owner, ResourceTime, Usage};
use crate::storage::sqlite::Fault;

#[derive(Clone)]
pub(crate) struct Selection {
    pub by: By,
    pub during: Range<f64>,
    /// So many rows, with the most of `resource`. It does not bound groups.
    pub most: usize,
    pub resource: Name,
    pub grouping: Grouping,
    /// Each of these is in a row's name or id. They are in lower case.
    pub words: BTreeSet<String>,
}

/// Which groups get a row.
#[derive(Clone, PartialEq)]
pub(crate) enum Grouping {
    /// All, each with those below it.
    Tree,
    /// All, each with only its own frameworks.
    Flat,
    /// Those right below this one, each with those below it, and this one with only its own frameworks. The empty
    /// name stands for the whole cluster.
    Within(String),
}

impl Selection {
    fn finds(&self, name: &str, id: &str) -> bool {
        let text = format!("{name} {id}").to_lowercase();
        self.words.iter().all(|word| text.contains(word))
    }
}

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
    /// Whether it includes other rows.
    pub is_total: bool,
}

/// For each [`Oversight`].
type Sums = [Figures; 3];

impl UsageStore {
    /// Blocks while it reads. Groups come as a tree, and other rows with the largest first.
    pub(crate) fn report(&self, selection: &Selection) -> Result<Vec<Row>, Fault> {
        let Selection { by, during, most, resource, grouping, .. } = selection;
        let parts = if *by == By::Framework {
            let largest = self.shelf.read(|book| book.largest_frameworks(selection))?;
            let ids = BTreeSet::from_iter(largest.into_iter().flatten());
            self.shelf.read(|book| book.by_framework(during, &ids))?
        } else {
            self.shelf.read(|book| book.by_owner(selection))?
        };
        let mut by_subject = BTreeMap::<String, Row>::new();
        for part in parts.into_iter().flatten() {
            by_subject.entry(part.id.as_ref().unwrap_or(&part.name).clone()).or_default().add(part);
        }
        let mut rows = Vec::from_iter(by_subject.into_values().filter_map(Row::without_negatives));
        let is_found = |row: &Row| {
            let name = if row.name.is_empty() { NO_NAME } else { &row.name };
            selection.finds(name, row.id.as_deref().unwrap_or_default())
        };
        if *by != By::Group {
            rows.retain(is_found);
            sort_by_largest(&mut rows, resource);
            rows.truncate(*most);
            return Ok(rows);
        }
        rows.sort_by(|one, other| one.name.split('/').cmp(other.name.split('/')));
        for next in 1..rows.len() {
            let below = rows[next].name.strip_prefix(&rows[next - 1].name);
            rows[next - 1].is_total =
                *grouping == Grouping::Tree && below.is_some_and(|below| below.starts_with('/'));
        }
        rows.retain(is_found);
        Ok(rows)
    }
}

pub(crate) fn sort_by_largest(rows: &mut [Row], resource: &Name) {
    let size = |row: &Row| row.usage.allocated.get(resource);
    rows.sort_by(|one, other| size(other).total_cmp(&size(one)));
}

impl Book<'_> {
    fn scan(
        &self,
        series: Series,
        during: &Range<f64>,
        visit: impl FnMut(i64, &[u8], f64),
    ) -> rusqlite::Result<()> {
        let Some(extent) = self.extent()? else { return Ok(()) };
        Buckets::load(self.connection, extent.end)?.scan(series, during, visit)
    }

    fn by_owner(&self, selection: &Selection) -> rusqlite::Result<Vec<Row>> {
        let mut by_key = HashMap::<i64, Figures>::default();
        self.scan(Series::Owners, &selection.during, |key, blob, part| {
            by_key.entry(key).or_default().add_blob(blob, part)
        })?;
        let mut by_name = BTreeMap::<String, Sums>::new();
        for (key, figures) in by_key {
            let Some(owner) = self.owner(key)? else { continue };
            for name in names_of(&owner, selection) {
                by_name.entry(name.into()).or_default()[owner.oversight as usize].add_figures(&figures);
            }
        }
        let resources = Resources::load(self.connection)?;
        Ok(by_name.into_iter().map(|(name, sums)| Row::new(name, None, &sums, &resources)).collect())
    }

    /// Their ids. There may be millions, so this pass adds up only one figure.
    fn largest_frameworks(&self, selection: &Selection) -> rusqlite::Result<Vec<String>> {
        let most = selection.most;
        let position = Resources::load(self.connection)?.position_of_allocated(&selection.resource);
        let mut sizes = HashMap::<i64, f64>::default();
        self.scan(Series::Frameworks, &selection.during, |subject, blob, part| {
            let size = position.map_or(0.0, |position| figure_at(blob, position));
            *sizes.entry(split_subject(subject).0).or_default() += size * part;
        })?;
        let mut largest = Vec::new();
        if selection.words.is_empty() {
            largest.extend(sizes);
        } else {
            self.each_framework(|key, id, name| {
                largest.extend(sizes.remove_entry(&key).filter(|_| selection.finds(name, id)));
            })?;
        }
        if most < largest.len() {
            largest.select_nth_unstable_by(most, |one, other| {
                other.1.total_cmp(&one.1).then(one.0.cmp(&other.0))
            });
            largest.truncate(most);
        }
        let mut ids = Vec::new();
        for (key, _) in largest {
            ids.extend(self.framework_names(key)?.map(|(id, _)| id));
        }
        Ok(ids)
    }

    fn by_framework(&self, during: &Range<f64>, ids: &BTreeSet<String>) -> rusqlite::Result<Vec<Row>> {
        let mut by_key = HashMap::<i64, Sums>::default();
        for id in ids {
            by_key.extend(self.framework_key(id)?.map(|key| (key, Sums::default())));
        }
        self.scan(Series::Frameworks, during, |subject, blob, part| {
            let (key, oversight) = split_subject(subject);
            if let Some(sums) = by_key.get_mut(&key) {
                sums[oversight as usize].add_blob(blob, part);
            }
        })?;
        let resources = Resources::load(self.connection)?;
        let mut rows = Vec::new();
        for (key, sums) in by_key {
            rows.extend(
                self.framework_names(key)?.map(|(id, name)| Row::new(name, Some(id), &sums, &resources)),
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
        let observed = allocated(Oversight::Observed);
        let bypassing = allocated(Oversight::Bypassing);
        Self { name, id, usage: resources.decode(&all), observed, bypassing, is_total: false }
    }

    fn add(&mut self, part: Self) {
        self.name = part.name;
        self.id = part.id;
        self.usage += &part.usage;
        self.observed += &part.observed;
        self.bypassing += &part.bypassing;
    }

    /// `None` if nothing is left.
    fn without_negatives(mut self) -> Option<Self> {
        drop_negatives(&mut self.usage);
        for part in [&mut self.observed, &mut self.bypassing] {
            part.retain(|_, seconds| seconds >= LEAST_FIGURE);
        }
        (!self.usage.is_empty()).then_some(self)
    }
}

/// The rows that an owner's use counts in.
fn names_of<'a>(owner: &'a Owner, selection: &Selection) -> Vec<&'a str> {
    match (selection.by, &selection.grouping) {
        (By::Group, Grouping::Tree) if !owner.group.is_empty() => owner.groups().collect(),
        (By::Group, Grouping::Within(parent)) => {
            let mut lineage = once("").chain(owner.groups());
            let found = lineage.find(|group| group == parent);
            Vec::from_iter(found.map(|parent| lineage.next().unwrap_or(parent)))
        }
        (By::Group | By::Framework, _) => vec![&owner.group],
        (By::User, _) => vec![&owner.user],
        (By::Principal, _) => vec![&owner.principal],
        (By::Role, _) => vec![&owner.roles],
    }
}
