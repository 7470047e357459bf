//! Use by time. Recent use is in short buckets, which are added up into longer ones and later dropped.
//!
//! A report takes the longest buckets that fit, so its work hardly grows with the time that it covers.

use std::ops::Range;

use rusqlite::Connection;

use super::figures::Figures;
use crate::model::Oversight;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// The length of each kind of bucket, and for how long it is kept within the retention. Each divides the next.
const SPANS: [(i64, Option<i64>); 5] = [
    (10, Some(HOUR / 4)),
    (300, Some(DAY + 2 * HOUR)),
    (HOUR, Some(35 * DAY)),
    (DAY, None),
    (30 * DAY, None),
];
const ADD: &str = "ON CONFLICT DO UPDATE SET figures = add_figures(figures, excluded.figures)";

/// The numbers are stored.
#[derive(Clone, Copy)]
pub(super) enum Series {
    Owners = 0,
    Frameworks = 1,
}

pub(super) struct Buckets<'c> {
    connection: &'c Connection,
    /// The shortest first.
    levels: Vec<Level>,
    now: f64,
}

#[derive(Clone, Copy, PartialEq)]
struct Level {
    span: i64,
    kept_from: i64,
    filled_until: i64,
}

/// Some buckets of one span, and the part of them that counts.
struct Slice {
    span: i64,
    starts: Range<i64>,
    part: f64,
}

impl<'c> Buckets<'c> {
    pub(super) fn load(connection: &'c Connection, now: f64) -> rusqlite::Result<Self> {
        let mut query =
            connection.prepare_cached("SELECT span, kept_from, filled_until FROM spans ORDER BY span")?;
        let levels = query.query_map([], |row| {
            Ok(Level { span: row.get(0)?, kept_from: row.get(1)?, filled_until: row.get(2)? })
        })?;
        let mut levels: Vec<Level> = levels.collect::<Result<_, _>>()?;
        if levels.is_empty() {
            levels.extend(SPANS.map(|(span, _)| Level { span, kept_from: 0, filled_until: 0 }));
            // Use goes straight into the shortest.
            levels[0].filled_until = i64::MAX;
        }
        Ok(Self { connection, levels, now })
    }

    /// From when on reports have anything.
    pub(super) fn kept_from(&self) -> i64 {
        self.levels.iter().map(|level| level.kept_from).min().unwrap_or_default()
    }

    /// Fills the buckets that have ended, and drops the short ones that are old and all from before `oldest`.
    pub(super) fn roll_up(&mut self, oldest: f64) -> rusqlite::Result<()> {
        let before = self.levels.clone();
        for index in 1..self.levels.len() {
            let (shorter, level) = (self.levels[index - 1], &mut self.levels[index]);
            let until = floor(self.now, level.span).max(level.filled_until);
            let mut fill = self.connection.prepare_cached(&format!(
                "INSERT INTO buckets SELECT series, ?1, start - start % ?1, subject, figures FROM buckets
                 WHERE series IN (0, 1) AND span = ?2 AND start >= ?3 AND start < ?4 {ADD}"
            ))?;
            fill.execute((level.span, shorter.span, level.filled_until, until))?;
            level.filled_until = until;
        }
        for (index, (span, kept_for)) in SPANS.into_iter().enumerate() {
            let wanted = floor(kept_for.map_or(oldest, |time| oldest.max(self.now - time as f64)), span);
            let rolled_up = self.levels.get(index + 1).map_or(i64::MAX, |longer| longer.filled_until);
            let Some(level) = self.levels.get_mut(index) else { break };
            level.kept_from = wanted.min(rolled_up).max(level.kept_from);
            if *level != before[index] {
                let drop = "DELETE FROM buckets WHERE series IN (0, 1) AND span = ? AND start < ?";
                self.connection.prepare_cached(drop)?.execute((span, level.kept_from))?;
                let note = "REPLACE INTO spans VALUES (?, ?, ?)";
                self.connection.prepare_cached(note)?.execute((span, level.kept_from, level.filled_until))?;
            }
        }
        Ok(())
    }

    /// Spreads `figures` evenly over `during`.
    pub(super) fn add(
        &self,
        series: Series,
        subject: i64,
        during: &Range<f64>,
        figures: &Figures,
    ) -> rusqlite::Result<()> {
        let mut insert =
            self.connection.prepare_cached(&format!("INSERT INTO buckets VALUES (?, ?, ?, ?, ?) {ADD}"))?;
        let during = during.start.min(during.end - 1.0e-3)..during.end;
        for level in &self.levels {
            let first = floor(during.start, level.span).max(level.kept_from);
            for start in
                (first..level.filled_until.min(during.end.ceil() as i64)).step_by(level.span as usize)
            {
                let part = overlap(&during, &(start as f64..(start + level.span) as f64))
                    / (during.end - during.start);
                insert.execute((series as i64, level.span, start, subject, figures.to_blob(part)))?;
            }
        }
        Ok(())
    }

    /// Calls `visit` with the subject and the figures of each bucket in `during`, and the part of it that counts.
    pub(super) fn scan(
        &self,
        series: Series,
        during: &Range<f64>,
        mut visit: impl FnMut(i64, &[u8], f64),
    ) -> rusqlite::Result<()> {
        let mut query = self.connection.prepare_cached(
            "SELECT subject, figures FROM buckets WHERE series = ? AND span = ? AND start >= ? AND start < ?",
        )?;
        let mut slices = Vec::new();
        self.cover(self.levels.len() - 1, during.start.max(0.0)..during.end, &mut slices);
        for Slice { span, starts, part } in slices {
            let mut rows = query.query((series as i64, span, starts.start, starts.end))?;
            while let Some(row) = rows.next()? {
                visit(row.get(0)?, row.get_ref(1)?.as_blob()?, part);
            }
        }
        Ok(())
    }

    /// Takes the whole buckets of a level, and the rest from shorter ones or, where those are gone, in proportion.
    fn cover(&self, index: usize, during: Range<f64>, slices: &mut Vec<Slice>) {
        let Level { span, filled_until, .. } = self.levels[index];
        let first = -floor(-during.start, span);
        let whole = first..floor(during.end, span).min(filled_until).max(first);
        slices.push(Slice { span, starts: whole.clone(), part: 1.0 });
        let rests = [during.start..during.end.min(whole.start as f64), whole.end as f64..during.end];
        for rest in rests.into_iter().filter(|rest| !rest.is_empty()) {
            let start = floor(rest.start, span);
            if index > 0 && (rest.start >= self.levels[index - 1].kept_from as f64 || start >= filled_until) {
                self.cover(index - 1, rest, slices);
                continue;
            }
            let end = (start + span) as f64;
            // The bucket that is being filled has only what has been so far.
            let filled = start as f64..if self.now > start as f64 { end.min(self.now) } else { end };
            let part = overlap(&rest, &filled) / (filled.end - filled.start);
            slices.push(Slice { span, starts: start..start + 1, part });
        }
    }
}

fn floor(time: f64, span: i64) -> i64 {
    ((time / span as f64).floor() as i64).saturating_mul(span)
}

pub(super) fn overlap(one: &Range<f64>, other: &Range<f64>) -> f64 {
    (one.end.min(other.end) - one.start.max(other.start)).max(0.0)
}

const OVERSIGHTS: i64 = Oversight::ALL.len() as i64;

/// What a framework's use is filed under in [`Series::Frameworks`].
pub(super) fn subject_of(framework: i64, oversight: Oversight) -> i64 {
    framework * OVERSIGHTS + oversight as i64
}

pub(super) fn split_subject(subject: i64) -> (i64, Oversight) {
    (subject / OVERSIGHTS, Oversight::from_stored(subject.rem_euclid(OVERSIGHTS) as usize))
}
