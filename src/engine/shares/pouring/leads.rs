//! How far each framework and group has lately been ahead of its siblings.
//!
//! A lead grows while its owner is ahead and shrinks while it is behind, so shares come right on average, whatever
//! biases the master's choice. It is never more than the owner's tasks will soon give back.

use slotmap::SecondaryMap;

use super::{Pouring, VesselId};
use crate::engine::shares::measure;
use crate::engine::state::NodeKey;
use crate::model::Quantities;

/// As parts of the cluster.
pub(in crate::engine::shares) type Leads = SecondaryMap<NodeKey, f64>;

#[derive(Clone, Copy, Default)]
struct Siblings {
    share: f64,
    weight: f64,
}

impl Pouring {
    pub(in crate::engine::shares) fn allow_lead(&mut self, leaf: VesselId, most: &Quantities) {
        for id in self.lineage(leaf) {
            self.vessels[id].longest_lead += most;
        }
    }

    /// Adds `part` of what each is ahead now to its `earlier` lead, and returns the new ones.
    pub(in crate::engine::shares) fn advance_leads(&mut self, earlier: &Leads, part: f64) -> Leads {
        let mut by_parent = vec![Siblings::default(); self.vessels.len()];
        for vessel in self.vessels.iter().filter(|vessel| !vessel.longest_lead.is_zero()) {
            by_parent[vessel.parent].share += measure::dominant(&vessel.held, &self.total);
            by_parent[vessel.parent].weight += vessel.weight;
        }
        let mut leads = Leads::new();
        for vessel in self.vessels.iter_mut().filter(|vessel| !vessel.longest_lead.is_zero()) {
            let Some(node) = vessel.node else { continue };
            let siblings = by_parent[vessel.parent];
            let due = siblings.share * vessel.weight / siblings.weight;
            let ahead = measure::dominant(&vessel.held, &self.total) - due;
            let lead = earlier.get(node).unwrap_or(&0.0) + ahead * part;
            let lead = lead.clamp(0.0, measure::dominant(&vessel.longest_lead, &self.total));
            vessel.handicap += lead;
            leads.insert(node, lead);
        }
        leads
    }
}
