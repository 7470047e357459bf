//! Fair shares: the pouring from an empty cluster, onto the pools that each framework can reach.

use slotmap::SecondaryMap;
use smallvec::SmallVec;

use super::measure::chiefly;
use super::pouring::{Pouring, VesselId};
use super::reach::is_offered_kind;
use crate::engine::quotas::held_back_by_master;
use crate::engine::state::{Framework, Member, NodeKey, State};
use crate::model::{IndexMap, Name, Quantities, Role, Scalar, Supply};

/// Fair shares are exact to one part in this many of a cpu.
const DROPS_IN_A_CPU: f64 = 40.0;

/// What each group and framework is due.
pub(crate) type Portions = SecondaryMap<NodeKey, Quantities>;

/// It has all that it needs of the state, so it can be finished outside the engine's lock.
pub(crate) struct Division {
    pouring: Pouring,
    claimants: IndexMap<VesselId, Claimant>,
    pools: Vec<Supply>,
    /// The cluster less what those use who take no part.
    left: Quantities,
}

struct Claimant {
    /// A small part of its task. A fair share is not rounded to whole tasks, or it would jump with their size.
    drop: Quantities,
    /// Each with a role in which it reaches that pool. The last is tried first.
    pools: SmallVec<[(usize, Role); 2]>,
}

impl Division {
    /// One that takes part and does not want more is due at most what it uses.
    pub(crate) fn new(
        state: &State,
        takes_part: impl Fn(&Framework) -> bool,
        wants_more: impl Fn(Member<'_>) -> bool,
    ) -> Self {
        let mut pools = Vec::from_iter(state.agents().pools().iter());
        // What few can reach goes first, so that the rest is left for those who can reach nothing else.
        pools.sort_by_key(|(kind, _)| (kind.keepers.is_some(), kind.has_gpus, kind.is_remote));
        let others = state.members().filter(|member| !takes_part(member));
        let left = others.fold(state.groups().total().clone(), |left, other| left - &other.held());
        let left = left - &held_back_by_master(state, &wants_more);
        let mut division = Self {
            pouring: Pouring::new(state, left.clone()),
            claimants: IndexMap::default(),
            pools: pools.iter().map(|(_, supply)| supply.clone()).collect(),
            left,
        };
        for framework in state.members().filter(|member| takes_part(member)) {
            let used = without_tasks(framework.held());
            let leaf = division.pouring.add(state, framework, wants_more(framework));
            let task = if wants_more(framework) {
                typical_task(&framework, state.groups().total())
            } else {
                // Otherwise rounding in another resource could cost the last drop.
                division.pouring.limit(leaf, chiefly(&used));
                used
            };
            let mut reached = SmallVec::new();
            for (index, (kind, _)) in pools.iter().enumerate() {
                if kind.admits(framework.group()) && is_offered_kind(state, &framework, kind) {
                    reached.extend(framework.roles().iter().map(|role| (index, role.clone())));
                }
            }
            let drop = task.scaled((DROPS_IN_A_CPU * task.get(&Name::Cpus).to_f64().max(1.0)).recip());
            division.claimants.insert(leaf, Claimant { drop, pools: reached });
        }
        division.pouring.weigh_pools();
        let drops = division.claimants.iter().map(|(leaf, claimant)| (*leaf, claimant.drop.clone()));
        division.pouring.line_up(drops);
        division
    }

    pub(crate) fn size(&self) -> usize {
        self.claimants.len()
    }

    pub(crate) fn finish(mut self) -> Portions {
        self.pour(usize::MAX);
        self.pouring.holdings()
    }

    /// What is left of the cluster once all have what they want.
    pub(crate) fn unwanted(mut self) -> Quantities {
        self.pour(usize::MAX);
        self.left
    }

    /// Pours at most so many batches, and returns whether it is done.
    pub(crate) fn pour(&mut self, batches: usize) -> bool {
        for _ in 0..batches {
            let Some(leaf) = self.pouring.first() else { return true };
            match self.draw(leaf) {
                Some(amounts) => self.pouring.give(leaf, &amounts),
                None => self.pouring.retire(leaf),
            }
        }
        false
    }

    /// Takes the framework's next batch out of a pool.
    fn draw(&mut self, leaf: VesselId) -> Option<Quantities> {
        let Claimant { drop, pools } = self.claimants.get_mut(&leaf)?;
        let headroom = self.pouring.headroom(leaf);
        loop {
            let (index, role) = pools.last()?;
            let room = self.pools[*index].usable_by(role).within(&self.left);
            if room.within(&headroom).contains(drop) {
                let safe = self.pouring.safe_batch(leaf, &room).within(&headroom);
                let batch = &*drop * safe.count(drop).max(1);
                self.pools[*index].take(role, &batch);
                self.left -= &batch;
                return Some(batch);
            }
            pools.pop();
        }
    }
}

/// With nothing to go by, a cpu and its part of the cluster's memory.
fn typical_task(framework: &Framework, total: &Quantities) -> Quantities {
    framework.need().unwrap_or_else(|| {
        let cpus = total.get(&Name::Cpus).count(Scalar::ONE).unwrap_or(1).max(1);
        let memory = total.get(&Name::Mem).split(cpus).floor();
        [(Name::Cpus, Scalar::ONE), (Name::Mem, memory)].into_iter().collect()
    })
}

fn without_tasks(amounts: Quantities) -> Quantities {
    let resources = amounts.iter().filter(|(name, _)| **name != Name::Tasks);
    resources.map(|(name, amount)| (name.clone(), amount)).collect()
}
