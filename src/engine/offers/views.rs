//! The ways to cut one offer down to a bound. Which of them a framework can use is a guess, so a decline brings the next.

use std::sync::Arc;

use super::trim::{Trimmed, trim};
use crate::engine::state::{Framework, Holdings};
use crate::engine::tuning::MOST_VIEWS;
use crate::model::{Offer, Quantities, Resource, View};

/// The view that is next for this framework on the offer's agent.
pub(super) fn next_view(
    framework: &Framework,
    offer: &Arc<Offer>,
    bound: &Quantities,
    holdings: Option<Holdings>,
) -> Trimmed {
    let usual = trim(offer, bound, holdings.clone(), None);
    let (in_whole_tasks, left_out) =
        (in_whole_tasks(framework, &usual.view, bound), left_out(&usual.view, bound));
    let count = usize::from(in_whole_tasks.is_some()) + 1 + left_out.len();
    if count == 1 {
        return usual;
    }
    let decline = framework.declines.get(&offer.agent, &framework.role_of(offer));
    let (cursor, tried) = decline.map_or((0, 0), |decline| (decline.view % count, decline.views_tried));
    let view = match (cursor.checked_sub(count - left_out.len()), in_whole_tasks) {
        (Some(index), _) => trim(offer, bound, holdings, Some(left_out[index])),
        (None, Some(bound)) if cursor == 0 => trim(offer, &bound, holdings, None),
        (None, _) => usual,
    };
    Trimmed { has_next: tried + 1 < count.min(MOST_VIEWS), ..view }
}

/// A framework that collects offers before it launches must not have its headroom taken up by their remainders.
fn in_whole_tasks(framework: &Framework, view: &View, bound: &Quantities) -> Option<Quantities> {
    let need =
        framework.need().filter(|_| framework.rule.settings.is_hold_stated && !bound.is_unbounded())?;
    let tasks = Some(view.quantities().count(&need)).filter(|tasks| *tasks > 0)?;
    let rounded =
        bound.map(|name, most| if need.get(name).is_zero() { most } else { need.get(name) * tasks });
    (!view.quantities().is_within(&rounded)).then_some(rounded)
}

/// The entries of which another view could show more, with one standing for each pool of cpus and memory.
fn left_out(view: &View, bound: &Quantities) -> Vec<usize> {
    let mut found: Vec<usize> = Vec::new();
    for (index, (resource, shown)) in view.entries().enumerate() {
        let most = bound.bound(&resource.name).unwrap_or(resource.amount);
        let could_show =
            if resource.is_divisible() { resource.amount.min(most).floor() } else { resource.amount };
        let comes_along = |other: &usize| is_same_pool(&view.offer.resources[*other], resource);
        if shown < could_show && could_show <= most && !found.iter().any(comes_along) {
            found.push(index);
        }
    }
    found
}

/// Two entries of one name differ in something, such as the source of a disk.
fn is_same_pool(one: &Resource, other: &Resource) -> bool {
    one.name != other.name && one.shares_pool_with(other) && one.is_divisible() == other.is_divisible()
}
