//! What a share is, and every order that goes by shares. In each, the lower comes first.

use std::cmp::Reverse;

use crate::engine::ids::Tick;
use crate::model::{Name, Quantities, Scalar};

/// How many times past use can halve a weight.
const MOST_HALVINGS: f64 = 3.0;
/// A weight changes in so many steps for each halving, so that equals stay equal and are seldom ranked anew.
const STEPS_PER_HALVING: f64 = 8.0;

/// The largest part of any one resource of `total` that `held` is.
pub(crate) fn dominant(held: &Quantities, total: &Quantities) -> f64 {
    held.dominant_fraction(total)
}

pub(crate) fn cpus_and_memory(all: &Quantities) -> Quantities {
    [Name::Cpus, Name::Mem].map(|name| (name.clone(), all.get(&name))).into_iter().collect()
}

/// The cpus of some amounts, unless they are of other resources alone.
pub(crate) fn chiefly(amounts: &Quantities) -> Quantities {
    match amounts.get(&Name::Cpus) {
        Scalar::ZERO => amounts.clone(),
        cpus => Quantities::of(Name::Cpus, cpus),
    }
}

/// How much of `wanted`, in its proportions, fits in `room`: from 0 to 1.
pub(crate) fn part_of(wanted: &Quantities, room: &Quantities) -> f64 {
    1.0 - (wanted.clone() - room).dominant_fraction(wanted)
}

/// The share at which the first of `limits` is reached, if use grows in its present proportions.
pub(crate) fn cap(limits: &Quantities, used: &Quantities, total: &Quantities) -> Option<f64> {
    let caps = limits.iter().filter_map(|(name, most)| match used.get(name) {
        some if !some.is_zero() => Some(dominant(used, total) * most.fraction_of(some)),
        _ if used.is_zero() && matches!(name, Name::Cpus | Name::Mem) => {
            Some(most.fraction_of(total.get(name)))
        }
        _ => None,
    });
    caps.reduce(f64::min).map(|cap| cap.min(1.0))
}

pub(crate) fn weighted(held: &Quantities, total: &Quantities, weight: f64) -> Fraction {
    (dominant(held, total) / weight).into()
}

/// What a weight is multiplied by for a `lead` in past use over the lightest sibling, which is from 0 to 1.
pub(crate) fn past_factor(lead: f64) -> f64 {
    (-(lead * MOST_HALVINGS * STEPS_PER_HALVING).round() / STEPS_PER_HALVING).exp2()
}

/// How much of `guarantees` is met by `held`, going by the resources in `wanted`. `None` once it is met
/// in any of them, or a guarantee of much memory would be one of unlimited cpus.
pub(crate) fn unmet_guarantee(
    guarantees: &Quantities,
    held: &Quantities,
    wanted: &Quantities,
) -> Option<f64> {
    let relevant =
        guarantees.iter().filter(|(name, amount)| !amount.is_zero() && !wanted.get(name).is_zero());
    let met = relevant.map(|(name, amount)| held.get(name).fraction_of(amount)).reduce(f64::max)?;
    (met < 1.0).then_some(met)
}

/// A number that is not negative, and so can be sorted by its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Fraction(u64);

impl From<f64> for Fraction {
    fn from(number: f64) -> Self {
        Self(number.to_bits())
    }
}

impl From<Fraction> for f64 {
    fn from(fraction: Fraction) -> Self {
        Self::from_bits(fraction.0)
    }
}

/// The share that `held` is after `tasks` more of `task`, or `None` if it has nothing that the task needs. Only those
/// resources count. Otherwise a group that holds all the GPUs would never get a cpu for its other frameworks.
pub(super) fn in_resources_of(
    task: &Quantities,
    tasks: f64,
    held: &Quantities,
    total: &Quantities,
) -> Option<f64> {
    let needed = || task.iter().filter(|(_, amount)| !amount.is_zero());
    let shares = needed().map(|(name, amount)| {
        let whole = total.get(name);
        held.get(name).fraction_of(whole) + tasks * amount.fraction_of(whole)
    });
    needed().any(|(name, _)| !held.get(name).is_zero()).then(|| shares.fold(0.0, f64::max))
}

/// What is preempted first: executors with no task, the tasks of an idle framework, tasks beyond a budget, those of a
/// lower priority in the preemptor's own group, and work that has been lost least often. Then come the tasks of the
/// largest weighted share, youngest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct VictimRank {
    pub is_task: bool,
    pub is_working: bool,
    pub is_within_budget: bool,
    pub priority: i32,
    pub losses: u8,
    pub owner_share: Reverse<Fraction>,
    pub started: Reverse<Tick>,
}
