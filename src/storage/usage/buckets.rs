//! Use by time. Recent use is in short buckets, which are added up into longer ones and later dropped.
//!
//! A report takes the longest buckets that fit, so its work hardly grows with the time that it covers.

use std::ops::Range;

use foldhash::HashMap;
use jiff::tz::TimeZone;
use rusqlite::Connection;

use super::figures::Figures;
use crate::model::Oversight;
use crate::policy::Period;

const HOUR: i64 = 3600;
pub(super) const DAY: i64 = 24 * HOUR;
/// The length of each kind of bucket, and for how long it is kept within the retention. Each divides the next.
const SPANS: [(i64, Option<i64>); 5] = [
    (10, Some(HOUR / 4)),
    (300, Some(DAY + 2 * HOUR)),
    (HOUR, Some(35 * DAY)),
    (DAY, None),
    (30 * DAY, None),
];
/// The position of hours in [`SPANS`].
const HOURS: usize = 2;
/// Stands for the span of a bucket from a local midnight to the end of that day in UTC. With it, a report can cut a
/// day at that midnight when the shorter buckets are gone.
pub(super) const MIDNIGHT_SPAN: i64 = 0;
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
    /// Those that have buckets, in order.
    midnights: Vec<i64>,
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
        // A copy may be part of the way through them.
        if levels.len() < SPANS.len() {
            levels = SPANS.map(|(span, _)| Level { span, kept_from: 0, filled_until: 0 }).into();
            // Use goes straight into the shortest.
            levels[0].filled_until = i64::MAX;
        }
        let mut query = connection.prepare_cached("SELECT time FROM midnights ORDER BY time")?;
        let midnights = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        Ok(Self { connection, levels, midnights, now })
    }

    /// From when on reports have anything.
    pub(super) fn kept_from(&self) -> i64 {
        self.levels.iter().map(|level| level.kept_from).min().unwrap_or_default()
    }

    /// Fills the buckets that have ended.
    pub(super) fn roll_up(&mut self) -> rusqlite::Result<()> {
        for index in 1..self.levels.len() {
            let shorter = self.levels[index - 1];
            let level = &mut self.levels[index];
            let until = floor(self.now, level.span).max(level.filled_until);
            let mut fill = self.connection.prepare_cached(&format!(
                "INSERT INTO buckets SELECT series, ?1, start - start % ?1, subject, figures FROM buckets
                 WHERE series IN (0, 1) AND span = ?2 AND start >= ?3 AND start < ?4 {ADD}"
            ))?;
            fill.execute((level.span, shorter.span, level.filled_until, until))?;
            level.filled_until = until;
        }
        self.save_levels()
    }

    /// Fills a bucket for each midnight in `zone` whose day has ended, and still has its hours. Returns the first.
    pub(super) fn keep_midnights(&mut self, zone: &TimeZone) -> rusqlite::Result<f64> {
        let first = "SELECT min(start) FROM buckets WHERE series = 0 AND span = ?";
        let first: Option<i64> =
            self.connection.prepare_cached(first)?.query_one([HOUR], |row| row.get(0))?;
        let mut time = first.map_or(self.now, |first| (first - DAY).max(self.levels[HOURS].kept_from) as f64);
        let mut earliest = f64::INFINITY;
        loop {
            time = Period::Day.end_after(time, zone);
            if time >= floor(self.now, DAY) as f64 {
                return Ok(earliest);
            }
            let midnight = time as i64;
            if let Err(position) = self.midnights.binary_search(&midnight)
                && midnight % DAY != 0
            {
                self.fill_midnight(midnight)?;
                self.midnights.insert(position, midnight);
                earliest = earliest.min(time);
            }
        }
    }

    fn fill_midnight(&self, midnight: i64) -> rusqlite::Result<()> {
        for series in [Series::Owners, Series::Frameworks] {
            let mut sums = HashMap::<i64, Figures>::default();
            self.scan(series, &rest_of_day(midnight), |subject, blob, part| {
                sums.entry(subject).or_default().add_blob(blob, part)
            })?;
            for (subject, figures) in sums {
                self.insert(series, MIDNIGHT_SPAN, midnight, subject, figures.to_blob(1.0))?;
            }
        }
        self.connection.execute("INSERT INTO midnights VALUES (?)", [midnight]).map(drop)
    }

    /// Stops keeping the short buckets that are old, and all from before `oldest`.
    pub(super) fn let_age(&mut self, oldest: f64) -> rusqlite::Result<()> {
        for (index, (span, kept_for)) in SPANS.into_iter().enumerate() {
            let wanted = floor(kept_for.map_or(oldest, |time| oldest.max(self.now - time as f64)), span);
            let rolled_up = self.levels.get(index + 1).map_or(i64::MAX, |longer| longer.filled_until);
            let Some(level) = self.levels.get_mut(index) else { break };
            // If the clock was ahead and has been put right, use from now on is kept in them again.
            level.kept_from = wanted.min(rolled_up).max(level.kept_from).min(floor(self.now, span) + span);
        }
        self.save_levels()
    }

    pub(super) fn drop_unkept(&self) -> rusqlite::Result<()> {
        let days_kept_from = self.levels.get(HOURS + 1).map_or(0, |days| days.kept_from);
        let levels = self.levels.iter().map(|level| (level.span, level.kept_from));
        for bounds in levels.chain([(MIDNIGHT_SPAN, days_kept_from)]) {
            let drop = "DELETE FROM buckets WHERE series IN (0, 1) AND span = ? AND start < ?";
            self.connection.prepare_cached(drop)?.execute(bounds)?;
        }
        self.connection
            .prepare_cached("DELETE FROM midnights WHERE time < ?")?
            .execute([days_kept_from])
            .map(drop)
    }

    fn save_levels(&self) -> rusqlite::Result<()> {
        let mut note = self.connection.prepare_cached("REPLACE INTO spans VALUES (?, ?, ?)")?;
        for level in &self.levels {
            note.execute((level.span, level.kept_from, level.filled_until))?;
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
        let during = during.start.min(during.end - 1.0e-3)..during.end;
        let part_in = |bucket: Range<f64>| overlap(&during, &bucket) / (during.end - during.start);
        for level in &self.levels {
            let first = floor(during.start, level.span).max(level.kept_from);
            for start in
                (first..level.filled_until.min(during.end.ceil() as i64)).step_by(level.span as usize)
            {
                let part = part_in(start as f64..(start + level.span) as f64);
                self.insert(series, level.span, start, subject, figures.to_blob(part))?;
            }
        }
        let reached =
            self.midnights.iter().rev().take_while(|midnight| rest_of_day(**midnight).end > during.start);
        for midnight in reached {
            let part = part_in(rest_of_day(*midnight));
            self.insert(series, MIDNIGHT_SPAN, *midnight, subject, figures.to_blob(part))?;
        }
        Ok(())
    }

    fn insert(
        &self,
        series: Series,
        span: i64,
        start: i64,
        subject: i64,
        figures: Vec<u8>,
    ) -> rusqlite::Result<()> {
        let mut insert =
            self.connection.prepare_cached(&format!("INSERT INTO buckets VALUES (?, ?, ?, ?, ?) {ADD}"))?;
        insert.execute((series as i64, span, start, subject, figures)).map(drop)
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
        let during = self.cut_at_midnights(during.start.max(0.0)..during.end, &mut slices);
        self.cover(self.levels.len() - 1, during, &mut slices);
        for Slice { span, starts, part } in slices {
            let mut rows = query.query((series as i64, span, starts.start, starts.end))?;
            while let Some(row) = rows.next()? {
                visit(row.get(0)?, row.get_ref(1)?.as_blob()?, part);
            }
        }
        Ok(())
    }

    /// Moves each end that is a kept midnight on to the end of its day, and makes up for that with its buckets.
    fn cut_at_midnights(&self, mut during: Range<f64>, slices: &mut Vec<Slice>) -> Range<f64> {
        let kept = |time: f64| self.midnights.iter().copied().find(|midnight| *midnight as f64 == time);
        let slice =
            |midnight: i64, part: f64| Slice { span: MIDNIGHT_SPAN, starts: midnight..midnight + 1, part };
        if let Some(midnight) = kept(during.end) {
            slices.push(slice(midnight, -1.0));
            during.end = rest_of_day(midnight).end;
        }
        if let Some(midnight) = kept(during.start).filter(|midnight| rest_of_day(*midnight).end <= during.end)
        {
            slices.push(slice(midnight, 1.0));
            during.start = rest_of_day(midnight).end;
        }
        during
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

/// In how short steps use is still kept after so many seconds.
pub(crate) fn finest_span(age: f64) -> i64 {
    let is_kept = |(_, kept_for): &(i64, Option<i64>)| kept_for.is_none_or(|time| age <= time as f64);
    SPANS.into_iter().find(is_kept).map_or(DAY, |(span, _)| span)
}

/// Every span that a bucket can have.
pub(super) fn spans() -> impl Iterator<Item = i64> {
    SPANS.into_iter().map(|(span, _)| span).chain([MIDNIGHT_SPAN])
}

fn rest_of_day(midnight: i64) -> Range<f64> {
    midnight as f64..(floor(midnight as f64, DAY) + DAY) as f64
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
