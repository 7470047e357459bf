//! How a framework's tasks fit its offers: in which order it gets to see them, and what it will take.

use std::time::Instant;

use super::outstanding::HeldBackOffer;
use crate::engine::packing::choice::Merit;
use crate::engine::shares::Place;
use crate::engine::shares::measure::Fraction;
use crate::engine::state::{Framework, State};
use crate::model::{Name, Offer, Quantities};

/// The lower comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    is_too_small: bool,
    last_declined: Option<Instant>,
    /// Set with `pack`.
    merit: Option<Merit>,
    /// How much its tasks would strand there.
    misfit: Fraction,
}

pub(super) fn sort_by_fit(state: &State, framework: &Framework, offers: &mut [HeldBackOffer]) {
    let need = framework.need();
    let shape = need.as_ref().unwrap_or(&framework.rule.limits);
    offers.sort_by_cached_key(|HeldBackOffer { offer, .. }| {
        let amounts = offer.resources.total();
        let note = framework.agent_notes.get(&offer.agent, &framework.role_of(offer));
        Fit {
            is_too_small: !framework.can_use(amounts),
            last_declined: note.and_then(|note| note.answer.declined_at()),
            merit: state.policy().sharing.pack.then(|| merit(state, framework, offer)).flatten(),
            misfit: misfit(shape, amounts, state.groups().total()).into(),
        }
    });
}

/// The lower comes first in an event. With no `pack`, like agents stay in the master's order: a job that fills gaps
/// first needs more offers for its tasks.
pub(super) fn merit(state: &State, framework: &Framework, offer: &Offer) -> Option<Merit> {
    let packs = state.policy().sharing.pack;
    if !packs && framework.known_task().is_none() {
        return None;
    }
    let role = framework.role_of(offer);
    let place = Place::new(state, framework, &role, &offer.agent)?;
    Some(if packs { Merit::of(place) } else { Merit::by_shape_alone(place) })
}

/// Whole tasks if any fit. It may use even a sliver, since its shape is only a guess, but hardly all the memory
/// that others have left beside a few cpus.
pub(super) fn expected_use(framework: &Framework, cost: &Quantities, total: &Quantities) -> Quantities {
    let in_tasks = framework.demand.shape().map(|shape| shape * cost.count(shape));
    in_tasks.filter(|tasks| !tasks.is_zero() || !cost.can_run_a_task()).unwrap_or_else(|| {
        cost.within(&total.scaled(cost.get(&Name::Cpus).fraction_of(total.get(&Name::Cpus))))
    })
}

/// From 0 to 1: the angle between a task and an offer, with each resource as a part of the cluster.
fn misfit(shape: &Quantities, amounts: &Quantities, total: &Quantities) -> f64 {
    if !shape.can_run_a_task() {
        return 0.0;
    }
    let wanted = shape.iter().map(|(name, _)| name).filter(|name| **name != Name::Gpus).chain([&Name::Gpus]);
    let mut product = 0.0;
    let mut task = 0.0;
    let mut offer = 0.0;
    for name in wanted {
        let part = |of: &Quantities| of.get(name).fraction_of(total.get(name));
        product += part(shape) * part(amounts);
        task += part(shape).powi(2);
        offer += part(amounts).powi(2);
    }
    if product > 0.0 { (1.0 - product / (task * offer).sqrt()).max(0.0) } else { 1.0 }
}
