//! Lets past use count toward shares, by lowering the weight of whoever has had more than its siblings.
//!
//! Only a weight changes, and by a bounded factor. So nobody is shut out, what nobody else wants may still be
//! borrowed, and guarantees come first as before.

use std::collections::BTreeMap;

use slotmap::SecondaryMap;

use crate::engine::shares::measure;
use crate::engine::state::{Framework, NodeKey, State};
use crate::model::Payer;

#[derive(Default)]
pub(super) struct PastWeights {
    /// Frameworks of one job that run side by side bear its past in equal parts.
    namesakes: BTreeMap<Payer, u32>,
    /// Each node's parent, and its past share divided by its weight.
    levels: SecondaryMap<NodeKey, (NodeKey, f64)>,
    children: SecondaryMap<NodeKey, Siblings>,
}

#[derive(Clone, Copy)]
struct Siblings {
    lowest_past: f64,
    /// In the past or at present, so that a past which has faded counts for little.
    highest: f64,
}

impl PastWeights {
    pub(super) fn count(&mut self, state: &State, framework: &Framework) {
        let is_active = framework.is_listening() || !framework.ledger.usage().is_zero();
        if let Some(account) = &framework.meter.account
            && is_active
            && state.policy().sharing.half_life.is_some()
        {
            *self.namesakes.entry(account.job()).or_default() += 1;
        }
    }

    pub(super) fn weigh(&mut self, state: &State, key: NodeKey) {
        let groups = state.groups();
        let Some((node, &[.., parent, _])) = groups.get(key).map(|node| (node, groups.path(key))) else {
            return;
        };
        let payer = match node.framework {
            Some(framework) => state[framework].meter.account.as_ref().map(|account| account.job()),
            None => Some(Payer::Group(node.group.text())),
        };
        let past = payer.zip(state.policy().sharing.half_life).map_or(0.0, |(payer, half_life)| {
            let bearers = self.namesakes.get(&payer).copied().unwrap_or(1);
            state.past_use().past_share(&payer, groups.total(), half_life, state.now()) / f64::from(bearers)
        });
        let level = past / node.stated_weight;
        let highest = level.max(measure::dominant(&node.load.used, groups.total()) / node.stated_weight);
        let others = self.children.get(parent).copied().unwrap_or(Siblings { lowest_past: level, highest });
        let all =
            Siblings { lowest_past: others.lowest_past.min(level), highest: others.highest.max(highest) };
        self.children.insert(parent, all);
        self.levels.insert(key, (parent, level));
    }

    pub(super) fn nodes(&self) -> Vec<NodeKey> {
        self.levels.keys().collect()
    }

    pub(super) fn factor_of(&self, key: NodeKey) -> f64 {
        let lead = self.levels.get(key).and_then(|(parent, level)| {
            let siblings = self.children.get(*parent).filter(|siblings| siblings.highest > 0.0)?;
            Some((level - siblings.lowest_past) / siblings.highest)
        });
        measure::past_factor(lead.unwrap_or(0.0))
    }
}
