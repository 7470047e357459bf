//! A priority takes nothing from another group. So frameworks that may differ in their precedence compete with the
//! groups beside them as one *pool*, with the weight that they would have had between them.

use super::{Pouring, Vessel, VesselId};
use crate::engine::shares::measure;
use crate::engine::state::{Member, State};

impl Pouring {
    pub(super) fn add_to_pool(
        &mut self,
        state: &State,
        framework: Member<'_>,
        group: VesselId,
        wants_more: bool,
    ) -> VesselId {
        let pool = *self.pools.entry(group).or_insert_with(|| {
            self.vessels.push(Vessel { parent: group, ..Vessel::default() });
            self.vessels.len() - 1
        });
        let leaf = self.vessel_for(state, framework.node(), pool);
        self.vessels[leaf].precedence = state.precedence(framework);
        if !wants_more {
            self.vessels[leaf].settled_share = Some(measure::dominant(&framework.held(), &self.total));
        }
        self.vessels[pool].last_launch = self.vessels[pool].last_launch.max(self.vessels[leaf].last_launch);
        leaf
    }

    /// Once all frameworks are added. One that has all it wants lends the pool only the weight that it uses.
    pub(in crate::engine::shares) fn weigh_pools(&mut self) {
        if self.pools.is_empty() {
            return;
        }
        let mut below = vec![0.0; self.vessels.len()];
        for vessel in &self.vessels {
            below[vessel.parent] += vessel.weight;
        }
        for id in 0..self.vessels.len() {
            let Vessel { parent: pool, weight, settled_share, .. } = self.vessels[id];
            let group = self.vessels[pool].parent;
            if self.pools.get(&group) == Some(&pool) {
                let used = settled_share.map_or(weight, |share| share * (below[group] + below[pool]));
                self.vessels[pool].weight += weight.min(used).max(f64::EPSILON);
            }
        }
    }
}
