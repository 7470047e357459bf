//! The ways to cut one offer down to a bound. Which of them a framework can use is a guess, so a decline brings the next.

use std::cmp::Ordering;
use std::sync::Arc;

use super::agent_notes::ViewCursor;
use super::trim::{Trimmed, trim};
use crate::engine::state::{Framework, Holdings};
use crate::model::{Name, Offer, Quantities, Resource, Scalar, View};

/// How many views of one offer a framework gets to decline before its filter applies.
const MOST_VIEWS: usize = 8;

/// The view that is next for this framework on the offer's agent.
pub(super) fn next_view(
    framework: &Framework,
    offer: &Arc<Offer>,
    bound: &Quantities,
    holdings: Option<Holdings>,
) -> Trimmed {
    let usual = trim(offer, bound, holdings.clone(), None);
    let mut narrower = for_several_hosts(framework, &usual.view, bound);
    narrower.extend(in_whole_tasks(framework, &usual.view, bound));
    let left_out = left_out(&usual.view, bound);
    let count = narrower.len() + 1 + left_out.len();
    if count == 1 {
        return usual;
    }
    let note = framework.agent_notes.get(&offer.agent, &framework.role_of(offer));
    let ViewCursor { position, tried } = note.map(|note| note.views).unwrap_or_default();
    let cursor = position % count;
    let view = match cursor.cmp(&narrower.len()) {
        Ordering::Less => trim(offer, &narrower[cursor], holdings, None),
        Ordering::Equal => usual,
        Ordering::Greater => trim(offer, bound, holdings, Some(left_out[cursor - narrower.len() - 1])),
    };
    Trimmed { has_next: tried + 1 < count.min(MOST_VIEWS), ..view }
}

/// A gang of unknown size must not have its headroom taken up by its first hosts. So it sees equal parts of that, the
/// smallest first. If its tasks fit the headroom together, enough parts of the first size that it keeps do too.
fn for_several_hosts(framework: &Framework, view: &View, bound: &Quantities) -> Vec<Quantities> {
    let mut bounds = Vec::new();
    if !framework.rule.settings.gang || framework.need().is_some() || bound.bound(&Name::Cpus).is_none() {
        return bounds;
    }
    let shown = framework.offers.cost();
    let whole = bound.map(|name, left| left + shown.get(name));
    let mut least = Scalar::ONE;
    while let Some(hosts @ 2..) = whole.get(&Name::Cpus).count(least) {
        let part = whole.map(|name, all| if *name == Name::Tasks { all } else { all.split(hosts) });
        if part.get(&Name::Cpus) >= view.quantities().get(&Name::Cpus) {
            break;
        }
        while least <= part.get(&Name::Cpus) {
            least = least + Scalar::ONE.split(2);
        }
        bounds.push(part.within(bound));
    }
    bounds
}

/// A framework that collects offers before it launches must not have its headroom taken up by their remainders.
fn in_whole_tasks(framework: &Framework, view: &View, bound: &Quantities) -> Option<Quantities> {
    if !framework.rule.settings.is_hold_stated || bound.is_unbounded() {
        return None;
    }
    let need = framework.need()?;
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
