//! Cuts an offer down to a bound.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use crate::engine::state::{Framework, Holdings};
use crate::model::{Name, Offer, Quantities, Resource, Scalar, View};

pub(super) struct Trimmed {
    pub view: View,
    /// What accepting all of the view would add to the framework's usage.
    pub cost: Quantities,
    /// Whether the view has something that the framework already pays for.
    pub has_own: bool,
    /// Whether a decline would bring another view.
    pub has_next: bool,
}

/// What is kept first of an offer: the lower.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct TrimRank {
    is_foreign: bool,
    is_other_entry: bool,
    is_other_pool: bool,
    is_whole: bool,
    is_revocable: bool,
    is_unreserved: bool,
}

/// Shows as much of `offer` as adds no more than `bound` to `holdings`.
///
/// Divisible resources come first, since volumes and whole disks are often another framework's and
/// would crowd out what this one can use. The entry at `preferred` comes before them, with its pool.
pub(super) fn trim(
    offer: &Arc<Offer>,
    bound: &Quantities,
    holdings: Option<Holdings>,
    preferred: Option<usize>,
) -> Trimmed {
    let resources = &offer.resources;
    let unowned =
        |view: View| Trimmed { cost: view.quantities().clone(), view, has_own: false, has_next: false };
    if holdings.is_none() && resources.total().is_within(bound) {
        return unowned(View::whole(offer));
    }
    if holdings.is_none() && resources.iter().all(Resource::is_divisible) && has_no_namesakes(resources) {
        let amounts = resources.iter().map(|resource| shrink(resource, bound.bound(&resource.name)));
        return unowned(View::new(offer.clone(), amounts));
    }

    let mut holdings = holdings.unwrap_or_default();
    let before = holdings.usage();
    let mut order: SmallVec<[usize; 8]> = (0..resources.len()).collect();
    order.sort_by_key(|index| {
        let resource = &resources[*index];
        TrimRank {
            is_foreign: holdings.credit(resource).is_zero(),
            is_other_entry: preferred != Some(*index),
            is_other_pool: preferred
                .is_some_and(|preferred| !resources[preferred].shares_pool_with(resource)),
            is_whole: !resource.is_divisible(),
            is_revocable: resource.revocable,
            is_unreserved: resource.role.is_none(),
        }
    });

    let mut amounts: SmallVec<[Option<Scalar>; 8]> = smallvec![None; resources.len()];
    for index in order {
        let resource = &resources[index];
        if amounts[index].is_some() {
            continue;
        }
        let room = bound.clone() - &(holdings.usage() - &before);
        if resource.is_divisible() {
            let most = room.bound(&resource.name).map(|room| room + holdings.credit(resource));
            let amount = shrink(resource, most);
            holdings.occupy([&Resource { amount, ..resource.clone() }]);
            amounts[index] = Some(amount);
            continue;
        }
        let together: Vec<usize> = (0..resources.len())
            .filter(|other| *other == index || belong_together(resource, &resources[*other]))
            .collect();
        let mut with = holdings.clone();
        with.occupy(together.iter().map(|index| &resources[*index]));
        let fits = (with.usage() - &holdings.usage()).is_within(&room);
        for index in together {
            amounts[index] = Some(if fits { resources[index].amount } else { Scalar::ZERO });
        }
        if fits {
            holdings = with;
        }
    }

    let view = View::new(offer.clone(), amounts.into_iter().flatten());
    let cost = holdings.usage() - &before;
    Trimmed { has_own: *view.quantities() != cost, has_next: false, view, cost }
}

fn shrink(resource: &Resource, most: Option<Scalar>) -> Scalar {
    let amount = most.map_or(resource.amount, |most| resource.amount.min(most));
    if resource.name == Name::Gpus { amount.floor() } else { amount }
}

/// If so, no entry takes room from another.
fn has_no_namesakes(resources: &[Resource]) -> bool {
    resources
        .iter()
        .enumerate()
        .all(|(index, one)| resources[..index].iter().all(|other| other.name != one.name))
}

/// The parts of one labelled reservation make no sense alone.
fn belong_together(one: &Resource, other: &Resource) -> bool {
    one.reservation.as_ref().is_some_and(|reservation| !reservation.labels.is_empty())
        && one.reservation == other.reservation
}

/// The bound that leaves `count` of the framework's `task` in `amounts`. As little as possible shrinks, since its next
/// task may have another shape.
pub(super) fn bound_for(
    framework: &Framework,
    amounts: &Quantities,
    task: &Quantities,
    count: u64,
) -> Quantities {
    let portion = task * count;
    let scarcest = task.iter().filter_map(|(name, some)| Some((amounts.get(name).count(some)?, name))).min();
    let Some((_, scarcest)) = scarcest.filter(|_| framework.known_task().is_some()) else { return portion };
    let mut bound = Quantities::of(scarcest.clone(), portion.get(scarcest));
    // A task that grows with its offer would take all the cpus, and the rival could use none of the rest.
    if !framework.demand.has_fixed_size() {
        let part = portion.get(scarcest).fraction_of(amounts.get(scarcest));
        let cpus = amounts.scaled(part).get(&Name::Cpus).floor();
        bound.set(&Name::Cpus, cpus.max(portion.get(&Name::Cpus)));
    }
    bound
}
