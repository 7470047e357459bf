//! Much is free, and a framework's task fits none of it.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::ids::FrameworkKey;
use crate::engine::shares::Place;
use crate::engine::state::{Member, State};
use crate::model::{Name, Quantities};

/// With less than this part free of a resource that the task needs, the cluster is just full.
const LEAST_FREE: f64 = 0.1;

/// Of the agents that the framework may use, as far as they were searched.
#[derive(Default)]
pub(super) struct Fragments {
    pub need: Quantities,
    pub free: Quantities,
    pub agents: usize,
    /// How many of them lack each resource.
    pub lacking: BTreeMap<Name, usize>,
    /// What the others use of those resources there.
    pub users: BTreeMap<FrameworkKey, Quantities>,
}

impl Fragments {
    /// `None` if too little is free for that to be the cause.
    pub(super) fn search(state: &State, framework: Member<'_>, most_agents: usize) -> Option<Self> {
        let mut fragments = Self { need: framework.need()?, ..Self::default() };
        let mut total = Quantities::default();
        for (id, agent) in state.agents().window(0, most_agents).filter(|(_, agent)| agent.is_active()) {
            let Some(place) = Place::all(state, framework, id).find(|place| place.is_open()) else {
                continue;
            };
            total += &agent.capacity().usable_by(place.role);
            fragments.add(place);
        }
        let Self { need, free, .. } = &fragments;
        let needed = || need.iter().filter(|(_, amount)| !amount.is_zero());
        let is_much_free =
            needed().all(|(name, _)| free.get(name).fraction_of(total.get(name)) >= LEAST_FREE);
        (is_much_free && free.contains(need)).then_some(fragments)
    }

    /// The one with the most of what is lacking, and that amount.
    pub(super) fn main_user(&self, total: &Quantities) -> Option<(FrameworkKey, &Quantities)> {
        let share = |used: &Quantities| used.dominant_fraction(total);
        let largest = self.users.iter().max_by(|one, other| share(one.1).total_cmp(&share(other.1)));
        largest.map(|(key, used)| (*key, used))
    }

    fn add(&mut self, Place { state, framework, role, id, agent }: Place<'_>) {
        let free = agent.unused().usable_by(role);
        let lacking = self.need.clone() - &free;
        if lacking.is_zero() {
            return;
        }
        self.free += &free;
        self.agents += 1;
        let owners = BTreeSet::from_iter(agent.occupants().values().map(|occupant| occupant.owner));
        for (name, _) in lacking.iter().filter(|(_, amount)| !amount.is_zero()) {
            *self.lacking.entry(name.clone()).or_default() += 1;
            for owner in owners.iter().filter(|owner| **owner != framework.key) {
                let Some(held) = state.get(*owner).and_then(|owner| owner.ledger.holdings(id)) else {
                    continue;
                };
                self.users.entry(*owner).or_default().add_to(name, held.usage().get(name));
            }
        }
    }
}
