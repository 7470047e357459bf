//! A parameter must earn its place: in some world the gate does clearly worse with it switched off.
//!
//! Three are shown elsewhere. Without `least_guess` a job waits too long in `fairness`, without `worth_of_freed_room`
//! short tasks gain nothing in `at_size`, and without `slack` opposite shapes lose work in `packing`.

use std::time::Duration;

use super::draw::Drawn;
use super::play::{Side, play};
use crate::engine::Tuning;

/// Its name, seeds that show its use, and how it is switched off.
type Case = (&'static str, &'static [u64], fn(&mut Tuning));

const CASES: [Case; 13] = [
    ("band", &[10745], |tuning| tuning.band = 0.0),
    ("lead_gain", &[10745], |tuning| tuning.lead_gain = 0.0),
    ("waste_for_turns", &[10764], |tuning| tuning.waste_for_turns = 1.0),
    ("waste_for_room", &[300700], |tuning| tuning.waste_for_room = 1.0),
    ("worth_of_gain", &[40052], |tuning| tuning.worth_of_gain = Duration::ZERO),
    ("most_held", &[40052], |tuning| tuning.most_held = 0.0),
    ("size_lead", &[10764, 20241, 10003], |tuning| tuning.size_lead = f64::NEG_INFINITY),
    ("larger_task", &[20169], |tuning| tuning.larger_task = f64::INFINITY),
    ("patience", &[40888, 300140], |tuning| tuning.patience = 0.0),
    ("halving_price", &[10977], |tuning| tuning.halving_price = 1e9),
    ("surcharge", &[10745, 10977, 10265], |tuning| tuning.surcharge = 0.0),
    ("cheap_run", &[19], |tuning| tuning.cheap_run = 0.0),
    ("worth_of_blocked_room", &[10745, 20169, 10265], |tuning| {
        tuning.worth_of_blocked_room = tuning.worth_of_freed_room
    }),
];

#[test]
fn each_parameter_prevents_a_loss() {
    let mut needless = Vec::new();
    for (name, seeds, switch_off) in CASES {
        let mut more_lost = 0.0;
        let mut more_cost: f64 = 0.0;
        for drawn in seeds.iter().copied().map(Drawn::from_seed) {
            let mut tuning = Tuning::default();
            let with = play(&drawn, Side::Gate, tuning.clone());
            switch_off(&mut tuning);
            let without = play(&drawn, Side::Gate, tuning);
            more_lost += (without.lost() - with.lost()).max(without.idle - with.idle);
            more_cost = more_cost.max(without.master / with.master);
        }
        println!("figures: {name} {more_lost:.3} {more_cost:.2}");
        if more_lost < 0.01 && more_cost < 1.3 {
            needless.push(name);
        }
    }
    assert!(needless.is_empty(), "these move no figure: {needless:?}");
}
