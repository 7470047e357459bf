//! Checks who owns which reservations and volumes against what the agents have.

use std::collections::BTreeMap;

use super::ABSENCE;
use crate::engine::calls::Flight;
use crate::engine::holdings::Holdings;
use crate::engine::{Engine, Tick};
use crate::model::{AgentId, FrameworkId, Snapshot};

impl Engine {
    /// Drops the reservations and volumes that are gone, and adopts those that a label assigns.
    pub(super) fn merge_property(&mut self, snapshot: &Snapshot, with_property: &[AgentId], asked: Tick) {
        let mut existing: BTreeMap<&AgentId, Holdings> =
            with_property.iter().map(|id| (id, Holdings::existing(&snapshot.agents[id].resources))).collect();

        let absent_before = std::mem::take(&mut self.absent_agents);
        // Where two share a reservation, the one that acted last is the one whose call failed or gave it up.
        let mut owners: Vec<_> =
            self.frameworks.values_mut().filter(|framework| framework.ledger.has_property()).collect();
        owners.sort_by_key(|framework| framework.converted);
        for framework in
            owners.into_iter().filter(|f| f.converted < asked && !matches!(f.flight, Some(Flight::Answer(_))))
        {
            for id in &framework.ledger.agents_with_property() {
                if !snapshot.agents.contains_key(id) {
                    let since = absent_before.get(id).copied().unwrap_or(self.now);
                    self.absent_agents.insert(id.clone(), since);
                    if self.now < since + ABSENCE {
                        continue;
                    }
                }
                let mut nothing = Holdings::default();
                let there = existing.get_mut(id).unwrap_or(&mut nothing);
                framework.ledger.alter_property(id, |held| held.keep_owned_within(there));
            }
        }

        for (id, there) in &mut existing {
            let reservations = snapshot.agents[*id].resources.iter().filter_map(|r| r.reservation.as_ref());
            for (_, value) in reservations.flat_map(|reservation| &reservation.labels) {
                let Some(key) = self.by_id.get(&FrameworkId::from(value.as_str())) else { continue };
                let framework = &mut self.frameworks[*key];
                if framework.converted < asked && !matches!(framework.flight, Some(Flight::Answer(_))) {
                    framework.ledger.alter_property(id, |held| {
                        held.adopt(there, |r| r.labels.iter().any(|(_, v)| v == value))
                    });
                }
            }
        }
        let owners = self.frameworks.iter().filter(|(_, framework)| framework.ledger.has_property());
        Vec::from_iter(owners.map(|(key, _)| key)).into_iter().for_each(|key| self.refresh(key));
    }
}
