//! The judge: whole worlds drawn from a seed, each played with the gate and with Mesos tuned to the same policy.
//!
//! `benches/run worlds` plays fresh seeds, by setting `WORLDS` to a range such as `5000..6000`.

mod advice;
mod calibration;
mod draw;
mod parameters;
mod play;

use std::ops::Range;

use crate::engine::Tuning;
use draw::Drawn;
use play::{Score, Side, play};

const QUICK_SEEDS: Range<u64> = 0..16;
/// Each was found to need the mechanism that is named beside it.
const HARD_SEEDS: [(u64, &str); 14] = [
    (10751, "a run is started by one that its REVIVE does not harm"),
    (10764, "a role at its quota does not draw the memory of every agent"),
    (10531, "an offer that is too small is not withheld, and a hold for a guess is a look"),
    (10677, "a hold is open only to tasks that are at least as large"),
    (10846, "those who wait for their turn under a limit get no look"),
    (20169, "a large task takes large gaps before it gathers room"),
    (40685, "no room is gathered against tasks that use less only of what is plentiful"),
    (500112, "a task that grows with its offer is shown its share of the cpus where memory is scarcer"),
    (600746, "a decline of what a limit had cut does not rule an agent out for the whole task"),
    (600146, "one whose last task no longer fits under its group's limit still gets to see what is left"),
    (700242, "one that crowds others out comes back once it runs nothing, whatever that costs"),
    (900414, "the whole of a shared limit is not gathered for a guess"),
    (900182, "a place in an order is kept only for as many tasks as have ended"),
    (1000604, "a task that grows with its offer is poured with the cpus that it will take"),
];
/// As parts of the cluster: how much more the gate may lose in one world, and leave idle there.
const LOSS_MARGIN: f64 = 0.02;
const IDLE_MARGIN: f64 = 0.04;

struct Match {
    drawn: Drawn,
    gate: Score,
    mesos: Score,
}

impl Match {
    fn of(seed: u64, side: Side) -> Self {
        let drawn = Drawn::from_seed(seed);
        let gate = play(&drawn, side, Tuning::default());
        let mesos = play(&drawn, Side::TunedMesos, Tuning::default());
        Self { drawn, gate, mesos }
    }

    fn holds(&self) -> bool {
        let Self { gate, mesos, .. } = self;
        gate.lost() <= mesos.lost() + LOSS_MARGIN
            && gate.idle <= mesos.idle + IDLE_MARGIN
            && gate.master <= (1.5 * mesos.master).max(mesos.master + 0.1)
            && gate.wait.is_finite()
    }

    fn line(&self) -> String {
        let columns = |score: Score| {
            let [idle, misplaced, work, master] =
                [score.idle, score.misplaced, score.work, score.master].map(|part| 100.0 * part);
            format!("{idle:4.1} {misplaced:4.1} {work:4.1} {master:4.1} {:4.1}", score.wait)
        };
        let verdict = if self.holds() { "holds" } else { "short" };
        let Self { drawn, gate, mesos } = self;
        format!("{verdict} {:4} | {} | {} | {drawn}", drawn.seed, columns(*gate), columns(*mesos))
    }
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("WORLDS") else { return QUICK_SEEDS };
    let (first, end) = range.split_once("..").expect("WORLDS is a range such as 100..200");
    first.parse().unwrap()..end.parse().unwrap()
}

fn mean(figures: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = figures.len() as f64;
    figures.sum::<f64>() / count
}

fn print_scorecard(matches: &[Match]) {
    let row = |name: &str, figure: fn(Score) -> f64| {
        let cells = [|one: &Match| one.gate, |one: &Match| one.mesos].map(|side| {
            let figures = matches.iter().map(|one| figure(side(one)));
            format!("{:.1} | {:.1}", mean(figures.clone()), figures.fold(0.0, f64::max))
        });
        println!("| {name} | {} |", cells.join(" | "));
    };
    println!("| | Gate, mean | Gate, worst | Mesos, mean | Mesos, worst |\n|---|---|---|---|---|");
    row("Idle, %", |score| 100.0 * score.idle);
    row("Misplaced, %", |score| 100.0 * score.misplaced);
    row("Lost, %", |score| 100.0 * score.lost());
    row("The master's CPU, % of a core", |score| 100.0 * score.master);
    row("Longest wait in the quiet phase, s", |score| score.wait);
    let gains = Vec::from_iter(matches.iter().map(|one| 100.0 * (one.gate.work - one.mesos.work)));
    let least = gains.iter().copied().fold(f64::INFINITY, f64::min);
    println!(
        "The gate has {:+.1} points of the cluster in use on average, and {least:+.1} at worst.",
        mean(gains.into_iter())
    );
    println!("{} of {} worlds hold.", matches.iter().filter(|one| one.holds()).count(), matches.len());
}

#[test]
fn the_gate_is_never_worse_than_tuned_mesos() {
    judge(Side::Gate);
}

#[test]
fn nor_is_it_when_it_packs() {
    judge(Side::Packing);
}

fn judge(side: Side) {
    println!(
        "seed | idle, misplaced, in use, the master's CPU and the wait, with the gate | the same for Mesos"
    );
    let mut matches = Vec::new();
    for seed in seeds() {
        let one = Match::of(seed, side);
        println!("{}", one.line());
        matches.push(one);
    }
    print_scorecard(&matches);
    let short = Vec::from_iter(matches.iter().filter(|one| !one.holds()).map(|one| one.drawn.seed));
    assert!(short.is_empty(), "these seeds fall short: {short:?}");
    let lost = mean(matches.iter().map(|one| one.gate.lost()));
    let lost_by_mesos = mean(matches.iter().map(|one| one.mesos.lost()));
    assert!(lost <= lost_by_mesos * 2.0 / 3.0, "{lost:.3} is lost on average, against {lost_by_mesos:.3}");
}

#[test]
fn worlds_that_need_one_mechanism_hold() {
    for (seed, mechanism) in HARD_SEEDS {
        let one = Match::of(seed, Side::Gate);
        assert!(one.holds(), "{mechanism}: {}", one.line());
    }
}
