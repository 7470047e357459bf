//! Picks the agents on which room is kept free for groups. Others are then shown only the rest of those agents.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::hold::{HeldFor, Hold};
use crate::engine::shares::measure::{Fraction, part_of};
use crate::engine::state::{Agent, Edit, State};
use crate::engine::tuning::SAMPLE;
use crate::model::{AgentId, IndexMap, Name, Quantities, Role};
use crate::policy::{Amounts, GroupPath, Policy};

#[derive(Default)]
pub(crate) struct FreeRoom {
    /// The policy that the groups were last read from.
    policy: Option<Arc<Policy>>,
    groups: BTreeMap<GroupPath, Kept>,
}

#[derive(Default)]
struct Kept {
    wanted: Amounts,
    limits: Amounts,
    places: Vec<(AgentId, Quantities)>,
}

/// Offers that have come, and that nobody has been shown.
type Arrivals = IndexMap<AgentId, Quantities>;

impl FreeRoom {
    /// Groups and agents come and go.
    pub(crate) fn review(&mut self, state: &mut State) {
        self.read_groups(state);
        self.place_all(state, &Arrivals::default());
    }

    /// Comes before the framework's new offers are dispatched.
    pub(crate) fn take_from_offers(&mut self, edit: &mut Edit<'_>) {
        if self.policy.as_ref().is_none_or(|policy| !Arc::ptr_eq(policy, edit.policy())) {
            self.read_groups(edit);
        }
        if self.groups.is_empty() {
            return;
        }
        let mut arrivals = Arrivals::default();
        for held in edit.framework().offers.held_back() {
            *arrivals.entry(held.offer.agent.clone()).or_default() +=
                &held.offer.resources.supply().usable_by(&anyone());
        }
        self.place_all(edit, &arrivals);
    }

    /// A group that is named in full has its room even while it has no framework.
    fn read_groups(&mut self, state: &mut State) {
        let policy = self.policy.insert(state.policy().clone());
        let mut earlier = std::mem::take(&mut self.groups);
        let mut paths = Vec::new();
        if policy.keeps_free() {
            paths.extend(policy.named_groups());
            paths.extend(state.groups().groups().map(|node| &node.group));
        }
        for path in paths {
            let settings = policy.group(path);
            if !settings.keep_free.is_empty() && !self.groups.contains_key(path) {
                let places = earlier.remove(path).unwrap_or_default().places;
                self.groups.insert(
                    path.clone(),
                    Kept { wanted: settings.keep_free, limits: settings.limits, places },
                );
            }
        }
        for (path, mut kept) in earlier {
            kept.move_to(state, &path, Vec::new());
            state.keep_headroom_free(&path, &Quantities::default());
        }
    }

    fn place_all(&mut self, state: &mut State, arrivals: &Arrivals) {
        for (path, kept) in &mut self.groups {
            let total = state.groups().total();
            let used = state.groups().group(path).map(|node| node.load.used.clone()).unwrap_or_default();
            let wanted = kept.wanted.resolve(total).within(&(kept.limits.resolve(total) - &used));
            let is_spent = |path| state.groups().group(&path).is_some_and(|node| node.over_budget.is_some());
            let wanted = if path.lineage().any(is_spent) { Quantities::default() } else { wanted };
            state.keep_headroom_free(path, &wanted);
            let places = kept.best_places(state, path, wanted, arrivals);
            if places != kept.places {
                kept.move_to(state, path, places);
            }
        }
    }
}

impl Kept {
    /// The agents with the most room come first, so scattered room gathers as tasks end.
    fn best_places(
        &self,
        state: &State,
        path: &GroupPath,
        wanted: Quantities,
        arrivals: &Arrivals,
    ) -> Vec<(AgentId, Quantities)> {
        let room_on = |id: &AgentId| {
            let agent = state.agents().get(id).filter(|agent| suits(agent, path, &wanted))?;
            let own = agent.holds.kept_for(|keeper| keeper == path);
            let others = agent.holds.kept_for(|keeper| keeper != path);
            let unshown =
                agent.idle().usable_by(&anyone()) + arrivals.get(id).unwrap_or(&Quantities::default());
            let room = (unshown - &others).max(&own);
            Some((id.clone(), room.within(&(agent.unused().usable_by(&anyone()) - &others))))
        };
        let mut rooms: Arrivals = self.places.iter().filter_map(|(id, _)| room_on(id)).collect();
        if !rooms.values().any(|room| room.contains(&wanted)) {
            let open = state.agents().open_agents().take(SAMPLE).map(|(id, _)| id);
            rooms.extend(arrivals.keys().chain(open).filter_map(room_on));
        }
        rooms.sort_by_cached_key(|_, room| Reverse(Fraction::from(part_of(&wanted, room))));

        let mut left = wanted;
        let mut places = Vec::new();
        for (id, room) in rooms {
            let taken = left.scaled(part_of(&left, &room)).within(&room);
            if !taken.is_zero() {
                left -= &taken;
                places.push((id, taken));
            }
        }
        places
    }

    fn move_to(&mut self, state: &mut State, path: &GroupPath, places: Vec<(AgentId, Quantities)>) {
        let for_whom = HeldFor::KeepFree(path.clone());
        let earlier = std::mem::replace(&mut self.places, places);
        for (id, _) in &earlier {
            if let Some(agent) = state.agents_mut().get_mut(id) {
                agent.holds.lift(&for_whom);
            }
        }
        for (id, amounts) in &self.places {
            if let Some(agent) = state.agents_mut().get_mut(id) {
                agent.holds.place(Hold { for_whom: for_whom.clone(), amounts: amounts.clone() });
            }
        }
        state.request_round();
    }
}

/// The master keeps agents with GPUs or in other regions from most frameworks.
fn suits(agent: &Agent, path: &GroupPath, wanted: &Quantities) -> bool {
    let kind = agent.kind();
    let is_special = kind.is_remote || kind.has_gpus && wanted.get(&Name::Gpus).is_zero();
    agent.is_active() && agent.admits(path) && (!is_special || kind.keepers.is_some())
}

fn anyone() -> Role {
    Role::DEFAULT.into()
}
