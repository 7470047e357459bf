//! Rebuilds all that is derived from the frameworks, and compares it with what was kept up to date.

use std::collections::BTreeMap;

use super::State;
use super::indexes::Indexes;
use super::ledger::ChargeState;
use crate::model::{AgentId, Supply};

impl State {
    /// While work is pending, some frameworks have yet to hear of a snapshot.
    pub(crate) fn check_invariants(&self, is_in_flux: bool) {
        assert_eq!(self.indexes, Indexes::rebuild(self.frameworks()));
        assert_eq!(
            self.by_id,
            self.frameworks().map(|framework| (framework.id.clone(), framework.key)).collect()
        );
        self.groups.check_invariants();

        let mut used = BTreeMap::<&AgentId, Supply>::new();
        let mut earmarks = BTreeMap::new();
        let mut promises = BTreeMap::new();
        let mut occupants = 0;
        for framework in self.frameworks() {
            assert!(is_in_flux || framework.is_eligible() == self.is_eligible(framework));
            for (node, load) in framework.loads() {
                assert_eq!(self.groups.node(node).load, load);
            }
            let used_by_role = framework.ledger.by_role().sum();
            assert!(
                used_by_role.contains(framework.ledger.usage())
                    && framework.ledger.usage().contains(&used_by_role)
            );
            earmarks.extend(framework.earmarks.all().iter().map(|earmark| (&earmark.agent, framework.key)));
            promises.extend(
                framework.trials.launches().iter().map(|launch| (&launch.trial.agent, framework.key)),
            );
            for (_, charge) in framework.ledger.charges() {
                occupants += usize::from(charge.state != ChargeState::Invalid);
                *used.entry(&charge.agent).or_default() += &Supply::of(charge.resources.iter());
            }
        }
        assert_eq!(
            occupants,
            self.agents.window(0, usize::MAX).map(|(_, agent)| agent.occupants.len()).sum::<usize>()
        );
        self.agents.check_invariants(&used, &earmarks, &promises);
    }
}
