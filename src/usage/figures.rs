//! Usage as a row of numbers, which is quick to add up.
//!
//! A blob has little-endian doubles: the seconds of waiting, and then for each resource by its position what was
//! allocated, held and measured. Zeros at the end are left out.

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;

use crate::model::{Name, Usage};

/// Agents choose the names.
const MOST_RESOURCES: usize = 64;
/// Less is what rounding has left.
pub(super) const LEAST_FIGURE: f64 = 1.0e-3;
const ALLOCATED_CPUS: usize = 1;

#[derive(Clone, Debug, Default)]
pub(super) struct Figures(Vec<f64>);

/// The name at each position.
pub(super) struct Resources(Vec<Name>);

impl Figures {
    pub(super) fn add_blob(&mut self, blob: &[u8], factor: f64) {
        self.add(blob.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes) * factor));
    }

    pub(super) fn add_figures(&mut self, other: &Self) {
        self.add(other.0.iter().copied());
    }

    pub(super) fn to_blob(&self, factor: f64) -> Vec<u8> {
        let length = self.0.iter().rposition(|figure| *figure != 0.0).map_or(0, |last| last + 1);
        self.0[..length].iter().flat_map(|figure| (figure * factor).to_le_bytes()).collect()
    }

    fn add(&mut self, figures: impl ExactSizeIterator<Item = f64>) {
        self.0.resize(self.0.len().max(figures.len()), 0.0);
        for (sum, figure) in self.0.iter_mut().zip(figures) {
            *sum += figure;
        }
    }
}

pub(super) fn allocated_cpus(blob: &[u8]) -> f64 {
    blob.as_chunks().0.get(ALLOCATED_CPUS).map_or(0.0, |bytes| f64::from_le_bytes(*bytes))
}

/// Gives SQL the function `add_figures(blob, blob)`.
pub(super) fn register(connection: &Connection) -> rusqlite::Result<()> {
    connection.create_scalar_function("add_figures", 2, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
        let mut sum = Figures::default();
        sum.add_blob(call.get_raw(0).as_blob()?, 1.0);
        sum.add_blob(call.get_raw(1).as_blob()?, 1.0);
        Ok(sum.to_blob(1.0))
    })
}

impl Resources {
    pub(super) fn load(connection: &Connection) -> rusqlite::Result<Self> {
        let mut query = connection.prepare_cached("SELECT name FROM resources ORDER BY position")?;
        let names = query.query_map([], |row| Ok(row.get_ref(0)?.as_str()?.into()))?;
        Ok(Self(names.collect::<Result<_, _>>()?))
    }

    /// Gives a position to each resource that is new.
    pub(super) fn encode(&mut self, connection: &Connection, usage: &Usage) -> rusqlite::Result<Figures> {
        let kinds = [&usage.allocated, &usage.held, &usage.measured];
        for (name, _) in kinds.iter().flat_map(|kind| kind.iter()) {
            if !self.0.contains(name) && self.0.len() < MOST_RESOURCES {
                connection
                    .execute("INSERT INTO resources VALUES (?, ?)", (self.0.len() as i64, name.as_str()))?;
                self.0.push(name.clone());
            }
        }
        let amounts = self.0.iter().flat_map(|name| kinds.map(|kind| kind.get(name)));
        Ok(Figures([usage.waiting].into_iter().chain(amounts).collect()))
    }

    pub(super) fn decode(&self, figures: &Figures) -> Usage {
        let figure = |index: usize| figures.0.get(index).copied().unwrap_or_default();
        let kind = |offset: usize| {
            let positions = self.0.iter().enumerate();
            positions.map(|(position, name)| (name.clone(), figure(1 + 3 * position + offset))).collect()
        };
        Usage { allocated: kind(0), held: kind(1), measured: kind(2), waiting: figure(0) }
    }
}

/// A correction can leave part of a stretch below zero, which reads as none. It may be in another book than what it
/// corrects, so this comes after all are added up.
pub(super) fn drop_negatives(usage: &mut Usage) {
    for kind in [&mut usage.allocated, &mut usage.held, &mut usage.measured] {
        kind.retain(|_, seconds| seconds >= LEAST_FIGURE);
    }
    if usage.waiting < LEAST_FIGURE {
        usage.waiting = 0.0;
    }
}
