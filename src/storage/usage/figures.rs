//! Usage as a row of numbers, which is quick to add up.
//!
//! A blob has little-endian doubles: the seconds of waiting, and then for each resource by its position what was
//! allocated, held and measured. Zeros at the end are left out. A resource that was preempted has a second position,
//! with what was lost and what ran in the room that this made.

use rusqlite::Connection;
use rusqlite::functions::FunctionFlags;

use crate::model::{Name, ResourceTime, Usage};

/// Agents choose the names.
const MOST_RESOURCES: usize = 64;
/// Less is what rounding has left.
pub(super) const LEAST_FIGURE: f64 = 1.0e-3;
/// Before the name at a resource's second position. Mesos ends a resource at a semicolon, so no name has one.
const PREEMPTION: &str = "preemption;";

#[derive(Clone, Debug, Default)]
pub(super) struct Figures(Vec<f64>);

/// What is at each position.
pub(super) struct Resources(Vec<(Position, Name)>);

#[derive(Clone, Copy, PartialEq)]
enum Position {
    First,
    Second,
}

impl Position {
    fn kinds(self, usage: &Usage) -> [Option<&ResourceTime>; 3] {
        match self {
            Self::First => [Some(&usage.allocated), Some(&usage.held), Some(&usage.measured)],
            Self::Second => [Some(&usage.preempted), Some(&usage.made_room), None],
        }
    }
}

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

pub(super) fn figure_at(blob: &[u8], position: usize) -> f64 {
    blob.as_chunks().0.get(position).map_or(0.0, |bytes| f64::from_le_bytes(*bytes))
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
        let names = query.query_map([], |row| {
            let name = row.get_ref(0)?.as_str()?;
            Ok(match name.strip_prefix(PREEMPTION) {
                Some(name) => (Position::Second, name.into()),
                None => (Position::First, name.into()),
            })
        })?;
        Ok(Self(names.collect::<Result<_, _>>()?))
    }

    /// Gives a position to each resource that is new.
    pub(super) fn encode(&mut self, connection: &Connection, usage: &Usage) -> rusqlite::Result<Figures> {
        for (position, prefix) in [(Position::First, ""), (Position::Second, PREEMPTION)] {
            for (name, _) in position.kinds(usage).into_iter().flatten().flat_map(ResourceTime::iter) {
                let entry = (position, name.clone());
                if !self.0.contains(&entry) && self.0.len() < MOST_RESOURCES {
                    let stored = format!("{prefix}{}", name.as_str());
                    connection
                        .execute("INSERT INTO resources VALUES (?, ?)", (self.0.len() as i64, stored))?;
                    self.0.push(entry);
                }
            }
        }
        let amounts = self.0.iter().flat_map(|(position, name)| {
            position.kinds(usage).map(|kind| kind.map_or(0.0, |kind| kind.get(name)))
        });
        Ok(Figures([usage.waiting].into_iter().chain(amounts).collect()))
    }

    /// Where in a blob the allocated time of this resource is, if it has ever had any.
    pub(super) fn position_of_allocated(&self, resource: &Name) -> Option<usize> {
        let index =
            self.0.iter().position(|(position, name)| *position == Position::First && name == resource);
        index.map(|index| 1 + 3 * index)
    }

    pub(super) fn decode(&self, figures: &Figures) -> Usage {
        let figure = |index: usize| figures.0.get(index).copied().unwrap_or_default();
        let kind = |wanted: Position, offset: usize| {
            let entries = self.0.iter().enumerate().filter(|(_, (position, _))| *position == wanted);
            entries.map(|(index, (_, name))| (name.clone(), figure(1 + 3 * index + offset))).collect()
        };
        Usage {
            allocated: kind(Position::First, 0),
            held: kind(Position::First, 1),
            measured: kind(Position::First, 2),
            preempted: kind(Position::Second, 0),
            made_room: kind(Position::Second, 1),
            waiting: figure(0),
        }
    }
}

/// A correction can leave part of a stretch below zero, which reads as none. It may be in another book than what it
/// corrects, so this comes after all are added up.
pub(super) fn drop_negatives(usage: &mut Usage) {
    let Usage { allocated, held, measured, preempted, made_room, .. } = usage;
    for kind in [allocated, held, measured, preempted, made_room] {
        kind.retain(|_, seconds| seconds >= LEAST_FIGURE);
    }
    if usage.waiting < LEAST_FIGURE {
        usage.waiting = 0.0;
    }
}
