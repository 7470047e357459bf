//! The order in which a framework gets to see its offers.

use crate::engine::tray::Waiting;
use crate::engine::{Engine, Key};
use crate::model::{Name, Quantities};

impl Engine {
    /// Agents that the framework has not declined lately come first, then those where its tasks
    /// fit, then those where they would strand the least.
    pub(super) fn sort_by_fit(&self, key: Key, waiting: &mut [Waiting]) {
        let framework = &self.frameworks[key];
        let need = framework.need();
        let shape = need.as_ref().unwrap_or(&framework.limits);
        waiting.sort_by_cached_key(|Waiting { offer, .. }| {
            let amounts = offer.resources.total();
            let pass = framework.demand.pass(&offer.agent, &framework.role_of(offer));
            let is_too_small = !framework.can_use(amounts);
            let declined = pass.filter(|pass| pass.count > 0).map(|pass| pass.at);
            (is_too_small, declined, misfit(shape, amounts, self.tree.total()).to_bits())
        });
    }
}

/// From 0 to 1: the angle between a task and an offer, with each resource as a part of the cluster.
fn misfit(shape: &Quantities, amounts: &Quantities, total: &Quantities) -> f64 {
    if !shape.can_run_a_task() {
        return 0.0;
    }
    let wanted = shape.iter().map(|(name, _)| name).filter(|name| **name != Name::Gpus).chain([&Name::Gpus]);
    let (mut product, mut task, mut offer) = (0.0, 0.0, 0.0);
    for name in wanted {
        let part = |of: &Quantities| of.get(name).fraction_of(total.get(name));
        product += part(shape) * part(amounts);
        task += part(shape).powi(2);
        offer += part(amounts).powi(2);
    }
    if product > 0.0 { (1.0 - product / (task * offer).sqrt()).max(0.0) } else { 1.0 }
}
