//! Who loses and who gains by a file, in the words that a forecast leads with.

use super::measure::Figures;
use super::{Forecast, Row};
use crate::api::NO_NAME;
use crate::model::{Name, Quantities};
use crate::policy::units::{show_amount, show_seconds};

/// A mean has changed if it has moved by the first part of the cluster, or by the second of itself.
const NOTICEABLE_AMOUNT: (f64, f64) = (0.01, 0.05);
/// The same for waiting, in parts of the stretch and of itself. It must pass both.
const NOTICEABLE_WAIT: (f64, f64) = (0.01, 0.1);
const MOST_LISTED: usize = 10;

/// What a file does to one framework or group.
pub(crate) struct Effect<'a> {
    pub row: &'a Row,
    pub trend: Trend,
    /// One for each figure that changes noticeably, the gravest first.
    pub phrases: Vec<String>,
    /// The part of the cluster that it loses or gains, in the resource where that is largest.
    size: f64,
}

/// One that loses anything counts as losing, whatever else it gains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trend {
    Loses,
    Gains,
    Stays,
}

/// The first few with one trend.
pub(crate) struct Listing<'a> {
    pub title: &'static str,
    pub effects: Vec<Effect<'a>>,
    pub unlisted: usize,
}

/// One figure that changes.
struct Shift {
    trend: Trend,
    size: f64,
    phrase: String,
}

impl Forecast {
    pub(crate) fn has_groups(&self) -> bool {
        self.groups.iter().any(|group| group.name != NO_NAME)
    }

    /// Only those that have somebody in them.
    pub(crate) fn listings(&self) -> Vec<Listing<'_>> {
        let groups = if self.has_groups() { &self.groups[..] } else { &[] };
        let kinds = [
            ("Frameworks that lose", &self.frameworks[..], Trend::Loses),
            ("Groups that lose", groups, Trend::Loses),
            ("Frameworks that gain", &self.frameworks[..], Trend::Gains),
            ("Groups that gain", groups, Trend::Gains),
        ];
        let listings = kinds.into_iter().map(|(title, rows, trend)| {
            let mut effects = self.effects_on(rows);
            effects.retain(|effect| effect.trend == trend);
            let unlisted = effects.len().saturating_sub(MOST_LISTED);
            effects.truncate(MOST_LISTED);
            Listing { title, effects, unlisted }
        });
        listings.filter(|listing| !listing.effects.is_empty()).collect()
    }

    /// What to say in place of the losers, if there are none.
    pub(crate) fn all_clear(&self) -> Option<&'static str> {
        let mut rows = self.frameworks.iter().chain(&self.groups);
        let has_loser = rows.any(|row| self.effect_on(row).trend == Trend::Loses);
        (!has_loser).then_some(
            "In the replay, nobody gets noticeably less, waits longer or has more tasks preempted.",
        )
    }

    /// Those that lose come first, and then those that gain, each with the largest first.
    pub(super) fn effects_on<'a>(&self, rows: &'a [Row]) -> Vec<Effect<'a>> {
        let mut effects = Vec::from_iter(rows.iter().map(|row| self.effect_on(row)));
        effects.sort_by(|one, other| one.trend.cmp(&other.trend).then(other.size.total_cmp(&one.size)));
        effects
    }

    fn effect_on<'a>(&self, row: &'a Row) -> Effect<'a> {
        let Row { current, proposed, .. } = row;
        let amounts = self.cluster.iter().filter_map(|(name, _)| amount_shift(name, row, &self.cluster));
        let others =
            [preemption_shift(current, proposed), wait_shift(current, proposed, self.until - self.since)];
        let mut shifts = Vec::from_iter(amounts.chain(others.into_iter().flatten()));
        shifts.sort_by(|one, other| one.trend.cmp(&other.trend).then(other.size.total_cmp(&one.size)));
        let (trend, size) = shifts.first().map_or((Trend::Stays, 0.0), |first| (first.trend, first.size));
        Effect { row, trend, size, phrases: shifts.into_iter().map(|shift| shift.phrase).collect() }
    }
}

impl Trend {
    fn of(is_worse: bool) -> Self {
        if is_worse { Self::Loses } else { Self::Gains }
    }
}

fn amount_shift(name: &Name, row: &Row, cluster: &Quantities) -> Option<Shift> {
    let [before, after, total] =
        [&row.current.mean, &row.proposed.mean, cluster].map(|of| of.get(name).to_f64());
    let least = (NOTICEABLE_AMOUNT.0 * total).min(NOTICEABLE_AMOUNT.1 * before.max(after));
    let [from, to] = [before, after].map(|mean| show_mean(name, mean));
    if (after - before).abs() < least || from == to {
        return None;
    }
    let part = (after - before) / total;
    let phrase = format!("{name} {from} -> {to} ({:+.1}% of the cluster)", part * 100.0);
    Some(Shift { trend: Trend::of(after < before), size: part.abs(), phrase })
}

fn preemption_shift(current: &Figures, proposed: &Figures) -> Option<Shift> {
    let [before, after] = [current.preempted, proposed.preempted];
    let phrase = format!("tasks preempted {before} -> {after}");
    (before != after).then(|| Shift { trend: Trend::of(after > before), size: 0.0, phrase })
}

fn wait_shift(current: &Figures, proposed: &Figures, stretch: f64) -> Option<Shift> {
    let [before, after] = [current.waiting_seconds, proposed.waiting_seconds];
    let least = (NOTICEABLE_WAIT.0 * stretch).max(NOTICEABLE_WAIT.1 * before.max(after)).max(1.0);
    let [from, to] = [before, after].map(|seconds| show_seconds(seconds.round()));
    let phrase = format!("waiting {from} -> {to}");
    ((after - before).abs() >= least).then(|| Shift { trend: Trend::of(after > before), size: 0.0, phrase })
}

/// With no more digits than a replay can tell.
pub(crate) fn show_mean(name: &Name, mean: f64) -> String {
    let scale = if mean < 1.0 { 100.0 } else { 10.0 };
    show_amount(name.as_str(), (mean * scale).round() / scale)
}
