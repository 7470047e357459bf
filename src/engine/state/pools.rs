//! The agents that are in service, summed up by who can reach them.

use super::agent::Agent;
use crate::model::Supply;
use crate::policy::GroupPath;

/// What keeps some frameworks from an agent, whatever its name and attributes.
#[derive(Clone, Default, PartialEq)]
pub(in crate::engine) struct Kind {
    /// The groups that an `[[agents]]` rule keeps it for.
    pub keepers: Option<Vec<GroupPath>>,
    pub has_gpus: bool,
    /// Whether it is in another region than the master.
    pub is_remote: bool,
}

impl Kind {
    pub(in crate::engine) fn admits(&self, group: &GroupPath) -> bool {
        self.keepers.as_ref().is_none_or(|keepers| keepers.iter().any(|keeper| group.is_within(keeper)))
    }
}

#[derive(Default)]
pub(in crate::engine) struct Pools(Vec<(Kind, Supply)>);

impl Pools {
    pub(in crate::engine) fn iter(&self) -> impl Iterator<Item = &(Kind, Supply)> {
        self.0.iter()
    }

    pub(super) fn add(&mut self, agent: &Agent) {
        if agent.is_active {
            *self.pool_of(agent) += &agent.total;
        }
    }

    pub(super) fn remove(&mut self, agent: &Agent) {
        if agent.is_active {
            *self.pool_of(agent) -= &agent.total;
            self.0.retain(|(_, supply)| !supply.total().is_zero());
        }
    }

    fn pool_of(&mut self, agent: &Agent) -> &mut Supply {
        let position = self.0.iter().position(|(kind, _)| *kind == agent.kind).unwrap_or_else(|| {
            self.0.push((agent.kind.clone(), Supply::default()));
            self.0.len() - 1
        });
        &mut self.0[position].1
    }
}
