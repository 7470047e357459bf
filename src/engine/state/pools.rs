//! The agents that are in service, summed up by who can reach them.

use super::agent::{Agent, Kind};
use crate::model::Supply;

#[derive(Default)]
pub(crate) struct Pools(Vec<(Kind, Supply)>);

impl Pools {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Kind, Supply)> {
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
